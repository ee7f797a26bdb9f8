//! What to sweep and how: flags and pipeline files, resolved for each history.

mod settings;

pub use settings::{Overrides, Settings, parse_duration, parse_initial, parse_size};
