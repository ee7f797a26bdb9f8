//! The three families of engine, and the graphs that they share. The kernel checks what they find.

mod beam;
pub mod custom_rule;
pub mod etcd;
pub mod graph;
pub mod object;
pub mod order;
pub mod scan;
pub mod schedule;
pub mod transaction;
