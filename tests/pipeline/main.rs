//! Runs the binary on archives made for each test.

mod adapters;
mod archives;
mod check;
mod crash_safety;
mod discovery;
mod elle;
mod gate;
mod incremental;
mod isolation;
mod moving;
mod pipelines;
mod rules;
mod runaway;
mod runs;
mod sandbox;
mod shards;
mod tables;
mod tables_as_input;
