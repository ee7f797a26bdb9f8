//! Workloads that a scan decides.
