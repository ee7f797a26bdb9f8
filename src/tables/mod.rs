//! The results directory's tables. This is the only module that sees Arrow.

mod row;

pub use row::*;
