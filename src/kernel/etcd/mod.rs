//! etcd's key-value store, as its robustness tests specify it.
//!
//! | Module | Holds |
//! |---|---|
//! | `record`, `encode`, `decode` | A history in the store's own terms, and its translation to values and back |
//! | `store` | The sequential specification of requests |
//! | `watch`, `deliveries` | The specification of watches: what each must keep by itself, and against the store |
//! | `sighting`, `writers`, `conflict` | Short proofs of a violation, from what one or two operations show of a key |
//! | `steps` | The general proof of a violation, by following every execution to its dead end |
//! | `proof`, `verify` | The proofs, and their checker |

pub(crate) mod conflict;
mod decode;
pub(crate) mod deliveries;
pub(crate) mod encode;
mod proof;
mod record;
mod sighting;
pub(crate) mod steps;
mod store;
pub(crate) mod verify;
pub(crate) mod watch;
mod writers;

use crate::kernel::history::Level::Linearizable;
use crate::kernel::model::Family;
use crate::kernel::model::catalogue::{entries, without_model};

pub(crate) use deliveries::Deliveries;
pub use proof::*;
pub(crate) use record::*;
pub(crate) use sighting::{Seen, Sighting};
pub(crate) use store::{Change, Mark, Store, Stored};
pub(crate) use writers::{Need, Writers, within};

/// The revision of an empty store.
pub(crate) const FIRST_REVISION: Revision = 1;

/// The initial value of a history that may lack operations: an excerpt, or the record of a store that was in use.
pub(crate) const INCOMPLETE: &str = "incomplete";

entries! {
    etcd = without_model("etcd", Family::Etcd, &[Linearizable]);
}
