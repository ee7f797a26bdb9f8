//! The driver of a sweep.
