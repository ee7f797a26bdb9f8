//! Finds histories on disk and opens them.

mod discover;
mod found;
mod layout;
mod location;
mod packed;
mod recorded;
mod sniff;
mod stream;

pub use discover::{Discovery, Input, MissingInput, discover};
pub use found::{Content, Found, digest};
pub use layout::{EVIDENCE_DIR, LOCK_FILE, run_of};
pub use location::{Location, Opener, quick_sha256};
pub use sniff::is_history_file;
pub use stream::{DEFAULT_MAX_SIZE, Loaded, Unread, load};
