//! Seeded histories, consistent or with a named fault.

mod etcd;
pub(crate) mod object;
mod partitions;
mod transaction;

use crate::kernel::history::{History, Level};
use crate::kernel::model::Entry;
use object::{Mishap, Simulation};

/// The most operations that can be generated; they take about 5 GB of memory.
pub const MAX_OPERATIONS: u32 = 50_000_000;
/// The most clients, keys or values.
pub const MAX_COUNT: u32 = 1_000_000;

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
    /// For `rw-register`: treat the keys as a table, with inserts, deletes and range scans. No key is then retired.
    pub rows: bool,
    /// The share of operations that time out, from 0 to 1.
    pub pending: f64,
    /// Whether the network is partitioned for half of the run, in five bursts. A tenth of the operations then time out,
    /// and some of those take effect long after. Latencies have a long tail throughout.
    pub partitions: bool,
    /// The name of a fault to plant, which makes the history a violation at the level. For an object it can also be
    /// `split-brain` or `dropped-updates`, which use ordinary values and so may be excused by other operations.
    ///
    /// Several names, with commas between, are planted in turn. For an object each goes to the next key, if it has one.
    pub fault: Option<String>,
    /// How often to plant each. They are spread evenly, and the last goes where `fault_at` says.
    pub fault_repeats: u32,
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
            rows: false,
            pending: 0.0,
            partitions: false,
            fault: None,
            fault_repeats: 1,
            fault_at: 1.0,
            seed: 0,
        }
    }
}

/// One fault to plant.
struct Planting<'a> {
    name: &'a str,
    /// Its place in the list of names.
    number: u32,
    /// How many ordinary operations come before it.
    after: u32,
}

impl Settings {
    fn fault_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.fault.iter().flat_map(|names| names.split(','))
    }

    /// The faults to plant, in order.
    fn plantings(&self) -> impl Iterator<Item = Planting<'_>> {
        let count = self.fault_names().count() as u64 * u64::from(self.fault_repeats);
        let last = (f64::from(self.operations) * self.fault_at) as u64;
        let in_turn = (0..).zip(self.fault_names()).cycle();
        (1..=count).zip(in_turn).map(move |(nth, (number, name))| Planting {
            name,
            number,
            after: (last * nth / count) as u32,
        })
    }
}

/// How a workload's histories are made.
pub enum Generator {
    /// Clients step against a simulated object.
    Object(Simulation),
    /// Clients run transactions against a simulated database.
    Transactions {
        /// Whether keys hold lists, and not registers.
        lists: bool,
    },
    /// Clients and a watcher use a simulated etcd.
    Etcd,
}

impl From<Simulation> for Generator {
    fn from(simulation: Simulation) -> Generator {
        Generator::Object(simulation)
    }
}

impl Generator {
    /// The names of the faults that are sure to make a generated history a violation at `level`.
    pub(crate) fn faults(&self, level: Level) -> Vec<&'static str> {
        match self {
            Generator::Object(simulation) => {
                let breaking = simulation.faults.iter().filter(|fault| fault.levels.contains(&level));
                breaking.map(|fault| fault.name).collect()
            }
            Generator::Transactions { lists } => transaction::faults(*lists, level),
            Generator::Etcd => etcd::FAULTS.into(),
        }
    }
}

/// Generates a history of `specification` that keeps `level`. An error is a message for the user.
pub(crate) fn run(
    generator: &Generator,
    specification: &Entry,
    level: Level,
    settings: &Settings,
) -> Result<History, String> {
    let counts = [
        ("clients", Some(settings.clients)),
        ("concurrency", settings.concurrency),
        ("keys", settings.keys),
        ("fault-repeats", Some(settings.fault_repeats)),
        ("writes-per-key", Some(settings.writes_per_key)),
    ];
    if let Some((name, _)) =
        counts.iter().find(|(_, count)| count.is_some_and(|count| !(1..=MAX_COUNT).contains(&count)))
    {
        return Err(format!("{name} must be from 1 to {MAX_COUNT}"));
    } else if settings.operations > MAX_OPERATIONS || settings.values > Some(MAX_COUNT) {
        return Err(format!("there can be at most {MAX_OPERATIONS} operations, and {MAX_COUNT} values"));
    } else if ![settings.pending, settings.fault_at].iter().all(|share| (0.0..=1.0).contains(share)) {
        return Err("the share that is pending, and the place of the fault, must be from 0 to 1".into());
    }
    if settings.rows && !matches!(generator, Generator::Transactions { lists: false }) {
        return Err(format!("only rw-register has rows, and {} does not", settings.model));
    }
    let mut known = generator.faults(level);
    if matches!(generator, Generator::Object(_)) {
        known.extend(Mishap::NAMES);
    } else if matches!(generator, Generator::Transactions { .. }) {
        known.push(transaction::DROPPED_UPDATES);
    }
    if let Some(fault) = settings.fault_names().find(|fault| !known.contains(fault)) {
        let choices = if known.is_empty() { "it has none".into() } else { format!("use one of: {}", known.join(", ")) };
        return Err(format!("{fault:?} is not a fault of {} at {level}; {choices}", settings.model));
    }
    let is_scripted = |fault: &str| generator.faults(level).contains(&fault);
    if let Some(fault) = settings.fault_names().find(|fault| !is_scripted(fault))
        && settings.plantings().nth(1).is_some()
    {
        return Err(format!("{fault} can be planted only once, and by itself"));
    }
    // Clients that can never get a turn would only slow the simulation.
    let clients = settings
        .clients
        .min(settings.operations.max(1))
        .min(settings.concurrency.map_or(u32::MAX, |most| most.saturating_mul(64)));
    let settings = Settings { level: Some(level), clients, ..settings.clone() };
    let mut history = match generator {
        Generator::Object(simulation) => object::generate(&settings, specification, simulation, level),
        Generator::Transactions { lists } => transaction::generate(&settings, *lists, level)?,
        Generator::Etcd => etcd::generate(&settings),
    };
    (history.header.model, history.header.level) = (Some(settings.model), Some(level));
    Ok(history)
}
