//! Finds histories on disk and opens them.

mod stream;

pub use stream::{DEFAULT_MAX_SIZE, Loaded, Unread, load, uncompressed_name};
