//! The defaults of each family of file formats, such as what a pending operation means and which level to check.
//!
//! They are applied after reading and not by the readers, for two reasons. They depend on the model, which the caller
//! may name. And a history keeps its dialect when it is converted or put in a bundle.

use crate::kernel::history::{Dialect, History, Level, Pending};
use crate::kernel::model::{Entry, Family};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Reason, Remedy, Setting, Undecided};

/// A model's name, and why it is that one.
type Named = Result<(&'static str, String), Undecided>;

/// The defaults of one family of files.
pub(crate) struct Conventions {
    /// What pending operations mean.
    pub pending: Pending,
    /// Whether the file is the raw record of a test, and not an input that was written for a checker. In a raw record:
    ///
    /// - values may be `[key value]` tuples;
    /// - the level is the one that the workload's usual test checks;
    /// - a run in which nothing succeeded is `unknown`;
    /// - a violation that rests on an assumption is checked under the alternatives too.
    pub is_raw_record: bool,
    /// Tells the model, where the format's own tool has a way of its own.
    pub recognise: Option<fn(&History) -> Named>,
    /// Fits the operations and the start to the model that the header names.
    pub adapt: fn(&mut History),
}

impl Conventions {
    pub fn of(dialect: Dialect) -> Conventions {
        let question = Conventions { pending: Pending::Unknown, is_raw_record: false, recognise: None, adapt: |_| {} };
        match dialect {
            Dialect::Jepsen => Conventions { pending: Pending::Resolve, is_raw_record: true, ..question },
            Dialect::Lincheck => Conventions { recognise: Some(recognise_lincheck), adapt: adapt_lincheck, ..question },
            Dialect::Plume => Conventions { pending: Pending::Resolve, ..question },
            Dialect::Historycheck | Dialect::TxnV1 => question,
        }
    }

    /// The level that the tools of the formats other than Jepsen's check.
    pub fn tools_level(entry: &Entry) -> Level {
        if entry.family == Family::Transaction { Level::Serializable } else { entry.levels[0] }
    }
}

/// The format's tool takes `register` unless told otherwise, and its sets and queues differ only in what `Pop` returns.
fn recognise_lincheck(history: &History) -> Named {
    let pop = history.ops.iter().find(|op| op.f == Value::POP && op.is_ok());
    match pop.map(|pop| matches!(pop.output, Value::TRUE | Value::FALSE)) {
        Some(true) => Ok(("set", "its Pop returns a boolean".into())),
        Some(false) => Ok(("queue", "its Pop returns an element".into())),
        None if history.ops.iter().all(|op| !matches!(op.f, Value::APPEND | Value::POP)) => {
            Ok(("register", "that is the format's default".into()))
        }
        None => Err(Undecided::new(
            Reason::AmbiguousModel,
            "no Pop completed, so Append could be adding to a set or to a queue",
        )
        .or(Remedy::set(Setting::Model, "set"))
        .or(Remedy::set(Setting::Model, "queue"))),
    }
}

/// Gives a `lincheck` history the start at 0 and the function names that its model expects.
fn adapt_lincheck(history: &mut History) {
    match history.header.model.as_deref() {
        Some("queue") => history.ops.iter_mut().for_each(|op| {
            op.f = match op.f {
                Value::APPEND => Value::ENQUEUE,
                Value::POP => Value::DEQUEUE,
                other => other,
            }
        }),
        Some("register" | "cas-register" | "counter") => {
            history.header.initial = history.header.initial.or(Value::small(0))
        }
        _ => {}
    }
}
