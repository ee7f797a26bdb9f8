//! Decides registers and strings with the transaction engine, which is at its best where each read names its write.
//!
//! Each operation becomes a transaction: `cas [1 2]` is a read of 1 and a write of 2. Linearizability is then strict
//! serializability, and sequential consistency is strong session serializability.
//!
//! That engine ignores the reads of a pending transaction, and can be told to ignore reads that several writes could
//! explain. So its refutations always hold, and its orders hold if the model accepts them.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use super::direct::registers::Source;
use super::direct::strings::{self, Parsed};
use super::{Decision, Object, parts};
use crate::check::engine::{schedule, transaction};
use crate::check::model::{Effect, HintedHistory, Shape, assigned, needed};
use crate::check::outcome::Conclusion;
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{History, Level, Op, OpId, Status, Step, StepKind};
use crate::kernel::transactions::Transactions;
use crate::kernel::value::Value;
use crate::kernel::verdict::Reason;

/// The states for each operation that the transaction engine gets before the object searches take over.
const SHARE: u64 = 1000;
/// With more registers than this, copying all of them at each step makes the object searches the slower ones.
const MOST_COPIED_REGISTERS: usize = 64;

/// What to do with a read that several writes could explain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AmbiguousReads {
    /// Search for its source.
    Resolve,
    /// Give up unless the other reads refute the history.
    LeaveOut,
}

impl AmbiguousReads {
    /// The object searches choose among repeated values faster, unless the state is large or pending operations
    /// multiply the states.
    pub fn best_for(Object { hinted, ops, .. }: Object) -> AmbiguousReads {
        let mut registers = HashSet::default();
        for op in ops.iter().map(|&id| hinted.history.op(id)) {
            registers.extend(hinted.history.steps_of(op).iter().map(|step| step.key));
            if !op.is_ok() || registers.len() > MOST_COPIED_REGISTERS {
                return AmbiguousReads::Resolve;
            }
        }
        AmbiguousReads::LeaveOut
    }
}

/// `None` if the operations are not those of registers, or the answer is not conclusive.
///
/// `level` is `linearizable` or `sequential`, and `ops` are in order of their calls.
pub(super) fn decide(
    hinted: &HintedHistory,
    level: Level,
    ops: &[OpId],
    ambiguous_reads: AmbiguousReads,
    budget: &Budget,
) -> Result<Option<Decision>, Exhausted> {
    let transactions = match hinted.shape {
        Shape::Opaque => of_assignments(hinted, ops),
        Shape::Registers => Some(of_steps(hinted, ops)),
        Shape::Text => match of_strings(hinted, ops, budget)? {
            Some(Err(refuted)) => return Ok(Some(refuted)),
            other => other.and_then(Result::ok),
        },
        _ => None,
    };
    let Some(mut transactions) = transactions else { return Ok(None) };
    transactions.header.model = Some(Transactions::REGISTERS.into());
    let level = if level == Level::Linearizable { Level::StrictSerializable } else { Level::StrongSessionSerializable };
    loop {
        let decide = |side: &Budget| match transaction::conclude(&transactions, level, side) {
            Conclusion::Consistent(None) if ambiguous_reads == AmbiguousReads::Resolve => {
                transaction::decide_level(&transactions, level, side)
            }
            conclusion => conclusion,
        };
        let conclude = |side: &Budget| match decide(side) {
            Conclusion::Unknown(why) if why.reason == Reason::States => Err(Exhausted::States),
            conclusion => Ok(conclusion),
        };
        let order = match budget.attempt(schedule::first_turn(SHARE, ops.len()), conclude)? {
            Some(Conclusion::Violation(findings)) => {
                return Ok(Some(blame(hinted, ops, findings[0].ops.iter().map(|&at| ops[at as usize]).collect())));
            }
            Some(Conclusion::Consistent(Some(proof))) => proof.order().unwrap_or_default(),
            _ => return Ok(None),
        };
        let own: Vec<_> = order.iter().map(|&at| ops[at as usize]).collect();
        if hinted.replay(&own).is_ok() {
            return Ok(Some(Decision::Order(own)));
        } else if !confirm_pending(&mut transactions, &order) {
            return Ok(None);
        }
    }
}

/// Blames the last ok operation that is `cited` and could be illegal, or else one that saw a cited pending update.
fn blame(hinted: &HintedHistory, ops: &[OpId], cited: Vec<OpId>) -> Decision {
    let history = hinted.history;
    let observes = |&op: &OpId| {
        history.op(op).is_ok()
            && !matches!(hinted.effect(op), Effect::Overwrites(_) | Effect::Blind)
            && (history.op(op).step_count == 0
                || history.steps_of(history.op(op)).iter().any(|step| step.kind == StepKind::Read))
    };
    let saw = |op: OpId, update: OpId| {
        history.op(op).key == history.op(update).key
            && needed(hinted.effect(op)).is_some_and(|state| Some(state) == assigned(hinted.effect(update)))
    };
    let saw_pending =
        |op: &OpId| observes(op) && cited.iter().any(|&update| !history.op(update).is_ok() && saw(*op, update));
    let culprit = cited.iter().copied().filter(observes).max().or_else(|| ops.iter().copied().find(saw_pending));
    Decision::refuted(culprit.unwrap_or(cited[cited.len() - 1]), cited)
}

/// Marks as ok the pending operations in `order`, so that their reads count, and says whether there were any.
///
/// Each was seen, so it happened. It must still precede nothing: it never returns, and has to be its process's last.
fn confirm_pending(transactions: &mut History, order: &[OpId]) -> bool {
    let last: HashMap<_, _> = transactions.numbered().map(|(at, op)| (op.process, at)).collect();
    let mut any = false;
    for &at in order {
        let op = &mut transactions.ops[at as usize];
        if !op.is_ok() && last[&op.process] == at {
            (op.status, any) = (Status::Ok, true);
        }
    }
    any
}

/// Transactions under construction, over registers of the type `R` that hold an `S`.
struct Builder<R, S> {
    transactions: History,
    /// Each register's number and initial state.
    registers: HashMap<R, (Value, S)>,
    states: HashMap<S, Value>,
}

impl<R: Hash + Eq + Copy, S: Hash + Eq + Copy> Builder<R, S> {
    fn new() -> Self {
        Builder { transactions: History::default(), registers: HashMap::default(), states: HashMap::default() }
    }

    fn add(&mut self, op: &Op, accesses: impl IntoIterator<Item = (StepKind, R, S)>, initial: impl Fn(R) -> S) {
        let number = |count: usize| Value::small(count as i64).expect("a history holds fewer than 2^30 of anything");
        let step = |(kind, register, state)| {
            let [key, value] = [self.registers.len(), self.states.len()].map(number);
            let &mut (key, initial) = self.registers.entry(register).or_insert_with(|| (key, initial(register)));
            Step {
                kind,
                key,
                value: if state == initial { Value::NIL } else { *self.states.entry(state).or_insert(value) },
            }
        };
        let (key, input, output) = (Value::ABSENT, Value::ABSENT, Value::ABSENT);
        self.transactions.push(Op { key, input, output, ret: op.deadline(), ..*op }, accesses.into_iter().map(step));
    }
}

fn of_assignments(hinted: &HintedHistory, ops: &[OpId]) -> Option<History> {
    let mut builder = Builder::new();
    for (&id, op) in ops.iter().map(|id| (id, hinted.history.op(*id))) {
        let states = match hinted.effect(id) {
            Effect::Reads => [None, None],
            Effect::Sees(state) => [Some(state), None],
            Effect::Overwrites(state) | Effect::Leaves(state) => [None, Some(state)],
            Effect::Swaps(old, new) => [Some(old), Some(new)],
            _ => return None,
        };
        builder.add(op, accesses(op.key, states), |key| hinted.machine(key).initial());
    }
    Some(builder.transactions)
}

/// The read and then the write of one register.
fn accesses<S>(key: Value, states: [Option<S>; 2]) -> impl Iterator<Item = (StepKind, Value, S)> {
    [StepKind::Read, StepKind::Write].into_iter().zip(states).filter_map(move |(kind, state)| Some((kind, key, state?)))
}

fn of_steps(hinted: &HintedHistory, ops: &[OpId]) -> History {
    let (history, mut builder) = (hinted.history, Builder::new());
    let initial = |(key, register)| {
        let entries = hinted.initial(key).and_then(|map| history.values.as_map(map)).unwrap_or_default();
        entries.binary_search_by_key(&register, |entry| entry[0]).map_or(Value::NIL, |at| entries[at][1])
    };
    for op in ops.iter().map(|&id| history.op(id)) {
        let known = history.steps_of(op).iter().filter(|step| op.is_ok() || step.kind == StepKind::Write);
        builder.add(op, known.map(|step| (step.kind, (op.key, step.key), step.value)), initial);
    }
    builder.transactions
}

/// A string is known by the update that made it.
fn of_strings(
    hinted: &HintedHistory,
    ops: &[OpId],
    budget: &Budget,
) -> Result<Option<Result<History, Decision>>, Exhausted> {
    const INITIAL: OpId = OpId::MAX;
    let (mut sources, mut builder) = (HashMap::default(), Builder::new());
    for (key, own) in parts::by_key(hinted).iter() {
        let links = match strings::parse(Object { hinted, key, ops: own }, &mut budget.meter())? {
            Parsed::Sources(links) => links,
            Parsed::Refuted(refuted) => return Ok(Some(Err(refuted))),
            Parsed::Ambiguous => return Ok(None),
        };
        for (&op, link) in own.iter().zip(links) {
            if let Source::Reads(source) | Source::Extends(source) = link {
                sources.insert(op, own.get(source as usize).copied().unwrap_or(INITIAL));
            }
        }
    }
    for (&id, op) in ops.iter().map(|id| (id, hinted.history.op(*id))) {
        let states = [sources.get(&id).copied(), (!hinted.is_read_only(id)).then_some(id)];
        builder.add(op, accesses(op.key, states), |_| INITIAL);
    }
    Ok(Some(Ok(builder.transactions)))
}
