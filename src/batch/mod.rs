//! Whole archives: finding runs, checking them in workers, and storing, comparing and reporting the results.
//!
//! Nothing here knows one workload from another.

pub mod advice;
pub mod archive;
pub mod compare;
pub mod evidence;
pub mod examine;
pub mod machine;
pub mod operations;
pub mod pipeline;
pub mod report;
pub mod sweep;
pub mod tables;
