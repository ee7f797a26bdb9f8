//! Bundles on disk. A bundle is a folder with one verdict's operations, proof and explanation. This module writes,
//! opens, verifies and replays them, and renders the HTML page that each one holds.

mod cycle;
mod files;
mod neighbourhood;
mod open;
mod page;
mod replay;
mod run;
mod timeline;
mod verify;
mod write;

pub use open::{find_bundles, open};
pub use replay::replay;
pub use run::Origin;
pub use verify::verify;
pub use write::write;

pub(crate) use files::link_or_copy;
pub(crate) use page::script_json;
pub(crate) use run::logs_in;
