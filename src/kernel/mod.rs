//! What a verdict rests on. Nothing here searches, believes a hint, opens a file, or imports from `check` or `batch`.
//!
//! To audit a verdict, read the core and the one part that its model belongs to.
//!
//! | Core | Holds |
//! |---|---|
//! | `value`, `history` | Values, operations, levels, and what each format means |
//! | `text`, `events` | The reader and writer of a bundle's histories |
//! | `model` | What a specification is, the replay of an order, and the catalogue of names |
//! | `verdict`, `verify` | Verdicts, and the way from a proof to the part that checks it |
//! | `bundle` | A bundle's files |
//! | `budget`, `grouped`, `names`, `printable` | Helpers |
//!
//! | Part | Holds the specification, the proofs and their checker for |
//! |---|---|
//! | `objects` | Registers, sets, counters, containers and locks |
//! | `rules` | Levels and workloads that need no order, such as `bank`. Built-in rules use the claims of `objects` |
//! | `transactions` | Isolation levels |
//! | `etcd` | etcd's store and its watches |

pub mod budget;
pub mod bundle;
pub mod etcd;
pub mod events;
pub mod grouped;
pub mod history;
pub mod model;
pub mod names;
pub mod objects;
pub mod printable;
pub mod rules;
pub mod text;
pub mod transactions;
pub mod value;
pub mod verdict;
pub mod verify;
