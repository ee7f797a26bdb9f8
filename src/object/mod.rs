//! Consistency of concurrent objects.
