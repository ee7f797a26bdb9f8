//! The driver of a sweep.

mod examine;

pub use examine::{CHECKER_VERSION, Examined, Shrunk, undecided_rows, unread_rows};
