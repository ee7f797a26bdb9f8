//! etcd's key-value store, as its robustness tests specify it.
//!
//! `record` is a history in the store's own terms, and `encode` and `decode` take that to values and back. `store` is
//! the sequential specification. `sighting` and `writers` say what one answer shows of one key and who can have brought
//! that about, and `watch` has the rules of watches.

mod decode;
pub(crate) mod encode;
mod record;
mod sighting;
mod store;
pub(crate) mod watch;
mod writers;

pub(crate) use record::*;
pub(crate) use sighting::{Seen, Sighting};
pub(crate) use store::{Change, Mark, Store, Stored};
pub(crate) use writers::{Need, Writers, within};

/// The revision of an empty store.
pub(crate) const FIRST_REVISION: Revision = 1;

/// The initial value of a history that may lack operations: an excerpt, or the record of a store that was in use.
pub(crate) const INCOMPLETE: &str = "incomplete";
