//! The hints of the built-in models: what the engines may assume of each operation in order to search less.
//!
//! The kernel's laws state much the same for the proof checker. The two are kept apart on purpose, so that a mistake in
//! a hint makes a proof fail instead of making a verdict wrong.

mod container;
mod counter;
mod lock;
mod map;
mod owned_lock;
mod register;
mod set;
mod versioned;
