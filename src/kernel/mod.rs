//! What a verdict rests on: values, histories, plain specifications, levels, proofs, and the checker of proofs.
//!
//! Nothing here searches, believes a hint, opens a file, or imports from `check` or `batch`.

pub mod budget;
pub mod bundle;
pub(crate) mod etcd;
pub mod events;
pub mod grouped;
pub mod history;
pub mod model;
pub mod names;
pub mod printable;
pub mod text;
pub mod value;
pub mod verdict;
pub mod verify;
