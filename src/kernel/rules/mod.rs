//! The rules of the levels that need no search for an order: `eventual`, `bounded` and `invariant`.
//!
//! A [`Rule`] scans one key's operations and reports each violation, which is called a [`Breach`] here. The scan is the
//! definition of the level, just as `step` is the definition of a model, so the checker and the proof checker both run
//! it. A pass is verified if the scan reports nothing, and a violation if the scan reports the same claim.
//!
//! To add a workload that has only a rule, write a file here, and name it among the modules and the entries below.

pub(crate) mod bank;
pub(crate) mod causal_reverse;
pub(crate) mod counter;
pub(crate) mod custom;
pub(crate) mod dirty_reads;
pub(crate) mod echo;
pub(crate) mod g2;
pub(crate) mod kafka;
pub(crate) mod long_fork;
pub(crate) mod queue;
pub(crate) mod register;
pub(crate) mod sequential_keys;
pub(crate) mod set;
pub(crate) mod unique_ids;

mod breach;
mod offers;
mod proof;
mod sums;
pub(crate) mod verify;

use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, Op, OpId, Status};
use crate::kernel::model::catalogue::{entries, invariant};
use crate::kernel::model::initial_items;
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Reason, Undecided};

pub(crate) use breach::{Breach, Breaches, Grounds};
pub use proof::*;

entries! {
    bank = invariant("bank", &[bank::RULE]);
    unique_ids = invariant("unique-ids", &[unique_ids::RULE]);
    long_fork = invariant("long-fork", &[long_fork::RULE]);
    echo = invariant("echo", &[echo::RULE]);
    causal_reverse = invariant("causal-reverse", &[causal_reverse::RULE]);
    sequential_keys = invariant("sequential-keys", &[sequential_keys::RULE]);
    dirty_reads = invariant("dirty-reads", &[dirty_reads::RULE]);
    g2 = invariant("g2", &[g2::RULE]);
    kafka = invariant("kafka", &[kafka::RULE]);
}

/// What one model requires of a history at one level.
pub(crate) struct Rule {
    pub level: Level,
    /// Whether an operation is one of the workload's. `None` leaves that to its model.
    pub admits: Option<fn(&History, &Op) -> bool>,
    /// Reports each breach. It returns an error if it cannot tell, for example because no read completed. A breach that
    /// it did report still stands.
    pub scan: fn(&Key, &mut Breaches) -> Result<(), Undecided>,
}

impl Rule {
    /// The first operation that may have happened and that the rule does not admit.
    pub fn first_foreign<'a>(&self, history: &'a History) -> Option<&'a Op> {
        let admits = self.admits?;
        history.ops.iter().find(|op| op.status != Status::Failed && !admits(history, op))
    }
}

/// One key's operations in order of calls, failed ones too, and its initial value.
pub(crate) struct Key<'a> {
    pub history: &'a History,
    pub ops: &'a [OpId],
    pub initial: Option<Value>,
    pub budget: &'a Budget,
}

impl<'a> Key<'a> {
    pub fn all(&self) -> impl DoubleEndedIterator<Item = (OpId, &'a Op)> + Clone + use<'a> {
        let history = self.history;
        self.ops.iter().map(move |&id| (id, history.op(id)))
    }

    /// The operations whose function is one of `functions`.
    fn calling(&self, functions: &[Value]) -> impl DoubleEndedIterator<Item = (OpId, &'a Op)> + Clone {
        self.all().filter(move |(_, op)| functions.contains(&op.f))
    }

    /// The ok ones among them.
    fn completed(&self, functions: &[Value]) -> impl DoubleEndedIterator<Item = (OpId, &'a Op)> + Clone {
        self.calling(functions).filter(|(_, op)| op.is_ok())
    }

    /// The elements of a result that lists some, where nil lists none. `None` if it has another shape.
    fn listed(&self, result: Value) -> Option<&'a [Value]> {
        if result.is_nil() { Some(&[]) } else { self.history.values.as_items(result) }
    }

    /// The elements that a collection starts with.
    fn initial_elements(&self) -> Result<&'a [Value], Undecided> {
        initial_items(self.initial, &self.history.values).map_err(bad_initial_value)
    }

    /// Names an operation without quoting its values, which a counterexample may have only a part of.
    fn mention(&self, id: OpId) -> String {
        let op = self.history.op(id);
        self.history.cite_as(op, &self.history.values.brief_label(op.f))
    }

    fn quote(&self, value: Value) -> String {
        self.history.values.brief(value)
    }
}

/// The name of an operation's function.
pub(crate) fn function<'a>(history: &'a History, op: &Op) -> &'a str {
    history.values.as_text(op.f).unwrap_or_default()
}

/// The position at which the last of `updates` ended, ignoring failed ones. One that never returned counts as ending at
/// its call.
fn quiet_since<'a>(updates: impl Iterator<Item = &'a Op>) -> Option<u32> {
    let attempts = updates.filter(|update| update.status != Status::Failed);
    attempts.map(|update| if update.ret == Op::NEVER { update.call } else { update.ret }).max()
}

/// Turns `"7"` into `7`. JSON has to quote a number where it is the key of a map, so one account can be spelled both
/// ways.
fn unquoted(name: Value, values: &Values) -> Value {
    let Some(text) = values.as_text(name) else { return name };
    let is_plain = !text.starts_with('+') && (text == "0" || !text.trim_start_matches('-').starts_with('0'));
    match text.parse() {
        Ok(number) if is_plain => Value::small(number).unwrap_or(name),
        _ => name,
    }
}

fn bad_initial_value(cause: String) -> Undecided {
    Undecided::new(Reason::InitialValue, cause)
}

/// A history without reads would pass any rule about reads, so its verdict is `unknown`.
fn require_a_read(has_read: bool) -> Result<(), Undecided> {
    if has_read {
        Ok(())
    } else {
        Err(Undecided::new(
            Reason::NothingObserved,
            "no read completed, so nothing was checked; look at why the reads failed",
        ))
    }
}

/// The same, for a rule about final reads.
fn require_a_final_read(has_final_read: bool) -> Result<(), Undecided> {
    let advice = "no read completed after the last update ended; end the test with one, marked :final? true";
    if has_final_read { Ok(()) } else { Err(Undecided::new(Reason::NoFinalRead, advice)) }
}
