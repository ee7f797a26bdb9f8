//! Finds histories on disk and opens them.

mod ahead;
mod discover;
mod found;
mod layout;
mod location;
mod one;
mod packed;
mod parts;
mod report;
mod run;
mod sniff;
mod stream;
mod twins;

pub use ahead::WORTH_A_THREAD;
pub use discover::{Discovery, Input, MissingInput, PassedOver, discover};
pub use found::{Content, Found, digest};
pub use layout::{EVIDENCE_DIR, LOCK_FILE, run_of};
pub use location::{Location, Opener, quick_sha256};
pub use one::{find_one, other_histories_in, run_at};
pub use parts::{HISTORY_LABEL, LoadedTable, Spool, part_path, table_of};
pub use run::{Run, Setup};
pub use sniff::{Why, why_file_is_no_history, why_no_history};
pub use stream::{DEFAULT_MAX_SIZE, Loaded, Reading, Stored, Unread, is_named_as_compressed, load};
pub use twins::are_copies;
