//! The hints of the built-in specifications.
//!
//! They are stated apart from the kernel's laws on purpose: a slip in one is then caught by the other.

mod container;
mod counter;
mod lock;
mod map;
mod owned_lock;
mod register;
mod set;
mod versioned;
