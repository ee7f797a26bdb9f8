//! Finds histories on disk and opens them.

mod ahead;
mod discover;
mod found;
mod layout;
mod location;
mod one;
mod packed;
mod report;
mod run;
mod sniff;
mod stream;

pub use ahead::WORTH_A_THREAD;
pub use discover::{Discovery, Input, MissingInput, discover};
pub use found::{Content, Found, digest};
pub use layout::{EVIDENCE_DIR, LOCK_FILE, run_of};
pub use location::{Location, Opener, quick_sha256};
pub use one::{find_one, run_at};
pub use run::{Run, Setup};
pub use sniff::is_history_file;
pub use stream::{DEFAULT_MAX_SIZE, Loaded, Reading, Unread, load};
