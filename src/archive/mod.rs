//! Finds histories on disk and opens them.

mod discover;
mod found;
mod layout;
mod location;
mod packed;
mod recorded;
mod stream;

pub use discover::{Discovery, Input, MissingInput, discover};
pub use found::{Content, Found, digest};
pub use layout::{EVIDENCE_DIR, LOCK_FILE, run_of};
pub use location::{Location, Opener, is_history_file};
pub use stream::{DEFAULT_MAX_SIZE, Loaded, Unread, load};
