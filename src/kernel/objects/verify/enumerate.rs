//! Follows every legal order of one object's operations through time, until none is left.
//!
//! This shows that a history is not linearizable under a model of which only `step` is known. It is recomputed and
//! needs no certificate: a graph of the same orders would be as slow to check, and large to store.
//!
//! A *configuration* stands for some legal orders of the operations so far. It holds the state that they leave, and
//! what has become of each operation in flight. Take a register that holds 0, with `write 1` and `read → 1` in flight:
//!
//! | State | Applied | Explained |
//! |---|---|---|
//! | 0 | | |
//! | 1 | `write 1` | `write 1`, `read → 1` |
//!
//! When an operation returns, the configurations that have not explained it are dropped. If none is left, no order is
//! legal. Three rules keep the configurations few, and each leaves some configuration for every legal order:
//!
//! - An operation that is legal and leaves the state as it is counts as explained, and can still be applied later. So
//!   reads need no branching, and nothing has to say which operations are reads.
//! - A configuration is dropped if another in the same state has applied no more and explained no less. The other can
//!   go on in every way that it can.
//! - Of identical pending operations, the first is applied first. Nothing waits for them, so they can change places.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::steps::{require_one_key, require_real_time};
use super::{Subject, require};
use crate::kernel::budget::Meter;
use crate::kernel::history::OpId;
use crate::kernel::model::{Class, Stepper};
use crate::kernel::verdict::Rejected;

/// Unused states are collected when the memory of all states exceeds twice what survived the last collection, plus
/// this.
const SPARE_STATE_BYTES: usize = 4 << 20;

/// One change of state in a legal order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Update {
    pub op: OpId,
    /// Which of the states that `step` gives it led to.
    pub outcome: u32,
}

/// The first operation by whose return no order is legal.
pub(crate) struct DeadEnd<'a> {
    pub culprit: OpId,
    /// The states that were possible just before it returned, each once, as `stepper` numbers them.
    pub states: Vec<u32>,
    /// The updates of a legal order that leads to the first of those. It uses as few pending operations as any does.
    pub updates: Vec<Update>,
    pub stepper: Box<dyn Stepper + 'a>,
}

/// Operations in the order of their calls.
type Ops = SmallVec<[OpId; 6]>;

#[derive(Clone)]
struct Configuration {
    state: u32,
    /// The operations in flight that have changed the state.
    applied: Ops,
    /// The ok operations in flight that have a place in the order, whether they changed the state or not.
    explained: Ops,
    /// The last of the updates that led here, as an index into [`Enumeration::trail`].
    last_update: Option<u32>,
}

impl Configuration {
    /// Whether this configuration dominates `other`, which must have the same state: it has applied no more operations,
    /// and explained no fewer.
    fn covers(&self, other: &Configuration) -> bool {
        let is_subset = |part: &Ops, whole: &Ops| part.iter().all(|op| whole.binary_search(op).is_ok());
        is_subset(&self.applied, &other.applied) && is_subset(&other.explained, &self.explained)
    }
}

fn insert(ops: &mut Ops, op: OpId) {
    if let Err(place) = ops.binary_search(&op) {
        ops.insert(place, op);
    }
}

#[derive(Clone, Copy)]
struct InFlight {
    op: OpId,
    class: Class,
    is_pending: bool,
    /// The last pending operation before this one that is identical to it.
    twin: Option<OpId>,
}

struct Enumeration<'a> {
    stepper: Box<dyn Stepper + 'a>,
    in_flight: Vec<InFlight>,
    /// The configurations, by state. They are closed under the operations in flight: each step leads to a configuration
    /// that one of these covers.
    configurations: HashMap<u32, Vec<Configuration>>,
    steps_taken: HashMap<(u32, Class), SmallVec<[u32; 2]>>,
    /// Each update that led to a configuration, with the one before it. It serves only to explain a dead end.
    trail: Vec<(Update, Option<u32>)>,
    live_state_bytes: usize,
}

/// Succeeds if the subject has no legal order.
pub(super) fn require_dead_end(subject: Subject) -> Result<(), Rejected> {
    let end = dead_end(subject, &mut subject.budget.side(u64::MAX).meter())?;
    require(end.is_some(), "the operations have a legal order")
}

/// Where the subject's last legal order ends, or `None` if the history is linearizable.
pub(crate) fn dead_end<'a>(subject: Subject<'a>, meter: &mut Meter) -> Result<Option<DeadEnd<'a>>, Rejected> {
    require_real_time(subject)?;
    let (history, parsed) = (subject.history, subject.ordered()?);
    require_one_key(history)?;
    let Some(first) = history.ops.first() else { return Ok(None) };
    let all: Vec<OpId> = history.numbered().map(|(id, _)| id).collect();
    let mut by_return: Vec<OpId> = all.iter().copied().filter(|&id| history.op(id).is_ok()).collect();
    by_return.sort_unstable_by_key(|&id| history.op(id).ret);

    let mut enumeration = Enumeration::start(parsed.stepper(first.key, &all));
    let mut uncalled = history.numbered().peekable();
    for returning in by_return {
        let first_new = enumeration.in_flight.len();
        while let Some((id, op)) = uncalled.next_if(|(_, op)| op.call < history.op(returning).ret) {
            if let Some(class) = parsed.class(id) {
                enumeration.call(id, class, !op.is_ok());
            }
        }
        enumeration.extend(first_new, meter)?;
        subject.require_no_mistake()?;
        if !enumeration.all().any(|configuration| configuration.explained.contains(&returning)) {
            return Ok(Some(enumeration.into_dead_end(returning, subject)));
        }
        enumeration.complete(returning);
        enumeration.forget_unused_states();
    }
    Ok(None)
}

impl<'a> Enumeration<'a> {
    fn start(stepper: Box<dyn Stepper + 'a>) -> Self {
        let initial = Configuration { state: 0, applied: Ops::new(), explained: Ops::new(), last_update: None };
        Enumeration {
            stepper,
            in_flight: Vec::new(),
            configurations: HashMap::from_iter([(initial.state, vec![initial])]),
            steps_taken: HashMap::default(),
            trail: Vec::new(),
            live_state_bytes: 0,
        }
    }

    fn all(&self) -> impl Iterator<Item = &Configuration> {
        self.configurations.values().flatten()
    }

    fn call(&mut self, op: OpId, class: Class, is_pending: bool) {
        let is_twin = |other: &&InFlight| is_pending && other.is_pending && other.class == class;
        let twin = self.in_flight.iter().rfind(is_twin).map(|twin| twin.op);
        self.in_flight.push(InFlight { op, class, is_pending, twin });
    }

    /// Adds all that can follow now that the operations from `first_new` on are in flight too.
    fn extend(&mut self, first_new: usize, meter: &mut Meter) -> Result<(), Rejected> {
        if first_new == self.in_flight.len() {
            return Ok(());
        }
        // The known configurations have tried the older operations already.
        let mut known: Vec<Configuration> = self.configurations.drain().flat_map(|(_, alike)| alike).collect();
        // A hash table's order differs from run to run, and the explanation must not.
        known.sort_unstable_by_key(|configuration| configuration.last_update);
        let mut waiting: VecDeque<_> = known.into_iter().map(|configuration| (configuration, first_new)).collect();
        // Breadth first, a configuration tends to come before those that it covers.
        while let Some((mut configuration, first_untried)) = waiting.pop_front() {
            let explained_before = configuration.explained.len();
            let mut successors = self.try_operations(&mut configuration, first_untried);
            // If a new read is explained in this state, retry the older updates too: their successors must now count it
            // as explained.
            if first_untried > 0 && configuration.explained.len() > explained_before {
                successors = self.try_operations(&mut configuration, 0);
            }
            let alike = self.configurations.entry(configuration.state).or_default();
            meter.spend((self.in_flight.len() + alike.len()) as u64)?;
            if alike.iter().any(|other| other.covers(&configuration)) {
                continue;
            }
            alike.retain(|other| !configuration.covers(other));
            alike.push(configuration.clone());
            for (operation, outcome, state) in successors {
                waiting.push_back((self.after(&configuration, operation, outcome, state), 0));
            }
            let bytes = (self.configurations.len() + waiting.len()) * size_of::<Configuration>();
            meter.hold(bytes + self.stepper.bytes() + size_of_val(&*self.trail))?;
        }
        Ok(())
    }

    /// Marks the operations that the configuration's state explains as it is. Returns the steps that change the state,
    /// each with the number of its outcome and the state that it leaves.
    fn try_operations(&mut self, from: &mut Configuration, first: usize) -> SmallVec<[(InFlight, u32, u32); 4]> {
        let mut changes = SmallVec::new();
        for &operation in &self.in_flight[first..] {
            let waits_for_twin = operation.twin.is_some_and(|twin| !from.applied.contains(&twin));
            if waits_for_twin || from.applied.contains(&operation.op) {
                continue;
            }
            let outcomes = self.steps_taken.entry((from.state, operation.class)).or_insert_with(|| {
                let mut outcomes = Vec::new();
                self.stepper.step(from.state, operation.class, &mut outcomes);
                SmallVec::from_slice(&outcomes)
            });
            for (outcome, &state) in (0..).zip(&*outcomes) {
                if state != from.state {
                    changes.push((operation, outcome, state));
                } else if !operation.is_pending {
                    insert(&mut from.explained, operation.op);
                }
            }
        }
        changes
    }

    fn after(&mut self, from: &Configuration, operation: InFlight, outcome: u32, state: u32) -> Configuration {
        let mut next = Configuration { state, last_update: Some(self.trail.len() as u32), ..from.clone() };
        self.trail.push((Update { op: operation.op, outcome }, from.last_update));
        insert(&mut next.applied, operation.op);
        if !operation.is_pending {
            insert(&mut next.explained, operation.op);
        }
        next
    }

    /// Keeps the configurations that have explained `op`, which is then in flight no more.
    fn complete(&mut self, op: OpId) {
        self.in_flight.retain(|operation| operation.op != op);
        self.configurations.retain(|_, alike| {
            alike.retain_mut(|configuration| {
                let is_explained = configuration.explained.contains(&op);
                configuration.explained.retain(|other| *other != op);
                configuration.applied.retain(|other| *other != op);
                is_explained
            });
            !alike.is_empty()
        });
    }

    fn forget_unused_states(&mut self) {
        let bytes = self.stepper.bytes() + self.steps_taken.len() * size_of::<((u32, Class), SmallVec<[u32; 2]>)>();
        if bytes > 2 * self.live_state_bytes + SPARE_STATE_BYTES {
            self.stepper.retain(&mut self.configurations.keys().copied());
            self.steps_taken.clear();
            self.live_state_bytes = self.stepper.bytes();
        }
    }

    fn into_dead_end(self, culprit: OpId, subject: Subject) -> DeadEnd<'a> {
        let pending_applied = |configuration: &Configuration| {
            configuration.applied.iter().filter(|&&op| !subject.history.op(op).is_ok()).count()
        };
        let mut survivors: Vec<&Configuration> = self.all().collect();
        survivors.sort_by_key(|survivor| (pending_applied(survivor), survivor.applied.len(), survivor.last_update));
        let mut listed = HashSet::default();
        let states = survivors.iter().map(|survivor| survivor.state).filter(|&state| listed.insert(state)).collect();

        let (mut updates, mut next) = (Vec::new(), survivors[0].last_update);
        while let Some(index) = next {
            let (update, before) = self.trail[index as usize];
            updates.push(update);
            next = before;
        }
        updates.reverse();
        DeadEnd { culprit, states, updates, stepper: self.stepper }
    }
}
