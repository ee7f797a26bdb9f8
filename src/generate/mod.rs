//! Seeded histories, consistent or with a named fault.

mod transaction;

use crate::history::{History, Level};

/// What to generate. The same settings always give the same history.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The model's name.
    pub model: String,
    /// The level that the simulated system keeps; `None` is the model's default.
    pub level: Option<Level>,
    /// Client processes, which step in random order.
    pub clients: u32,
    /// The most operations in flight at once; `None` is one for each client.
    pub concurrency: Option<u32>,
    /// Operations or transactions.
    pub operations: u32,
    /// How many values are written: `Some(0)` makes them all distinct, and `None` is the model's default.
    pub values: Option<u32>,
    /// Keys; for transactions, how many are live at once. `None` is one unnamed object, or ten live keys.
    pub keys: Option<u32>,
    /// For transactions, the writes after which a key is retired.
    pub writes_per_key: u32,
    /// The share of operations that time out, from 0 to 1.
    pub pending: f64,
    /// The name of a fault to plant, which makes the history a violation at the level.
    pub fault: Option<String>,
    /// Where to plant it, from 0 (the start) to 1 (the very end).
    pub fault_at: f64,
    /// The seed.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            model: "cas-register".into(),
            level: None,
            clients: 5,
            concurrency: None,
            operations: 1000,
            values: None,
            keys: None,
            writes_per_key: 32,
            pending: 0.0,
            fault: None,
            fault_at: 1.0,
            seed: 0,
        }
    }
}

/// The names of the faults that can be planted in a history of `model` at `level`.
pub fn faults(model: &str, level: Option<Level>) -> Vec<&'static str> {
    transaction::faults(model, level)
}

/// Generates a history whose header names its model and level. An error is a message for the user.
pub fn generate(settings: &Settings) -> Result<History, String> {
    transaction::generate(settings)
}
