//! Enumerates the legal prefixes of an order, here called *beginnings*, for the state graph of `graph.rs`. This uses
//! the model's hints, so the proof checker works the prefixes out again by itself.

use foldhash::{HashMap, HashSet};

use crate::check::model::{Effect, HintedHistory, Machine, StateId, strings};
use crate::kernel::history::{Level, Op, OpId};
use crate::kernel::value::Value;

/// The ok operations that have taken effect, and the state of each key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Progress {
    /// How many ok operations there are, in the order of calls, up to and including the last that has taken effect.
    passed: usize,
    /// Those among them that have not.
    owed: Vec<OpId>,
    pub states: Vec<StateId>,
}

/// A legal prefix of an order, reduced to what decides how it can go on: which operations it has, and the states.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Beginning {
    pub progress: Progress,
    /// A bit for each pending operation, set if it has taken effect.
    spent: Vec<u64>,
}

impl Beginning {
    /// Whether this prefix dominates `other`: it has the same progress, and has used only pending operations that
    /// `other` has. No operation waits for a pending one, so whatever can follow `other` can follow this too.
    pub fn covers(&self, other: &Beginning) -> bool {
        self.spent.iter().zip(&other.spent).all(|(own, others)| own & !others == 0) && self.progress == other.progress
    }

    pub fn bytes(&self) -> usize {
        size_of::<Beginning>()
            + size_of_val(&*self.progress.owed)
            + size_of_val(&*self.progress.states)
            + size_of_val(&*self.spent)
    }

    fn has_spent(&self, nth: usize) -> bool {
        self.spent[nth / 64] >> (nth % 64) & 1 == 1
    }
}

/// The legal prefixes of an order, by the level's definition.
///
/// Strings that no read could tell apart are merged into one state. Otherwise every order of some appends would be a
/// node.
pub(super) struct Beginnings<'a> {
    hinted: &'a HintedHistory<'a>,
    level: Level,
    keys: HashMap<Value, usize>,
    machines: Vec<Box<dyn Machine + 'a>>,
    ok: Vec<OpId>,
    /// The pending operations that could have had an effect.
    pending: Vec<OpId>,
    /// For each of those, the index of the previous identical one. Identical ones are tried only in order, by symmetry.
    twins: Vec<Option<usize>>,
    /// At `causal`: the process whose reads count, and the write that each read saw.
    viewer: Option<(Value, HashMap<OpId, OpId>)>,
    pruned: bool,
}

impl<'a> Beginnings<'a> {
    /// `merges_strings` says that the proof checker knows which strings no read tells apart.
    pub fn new(
        hinted: &'a HintedHistory<'a>,
        level: Level,
        viewer: Option<OpId>,
        pruned: bool,
        merges_strings: bool,
    ) -> Self {
        let history = hinted.history;
        let (mut keys, mut machines) = (HashMap::default(), Vec::new());
        let (mut ok, mut pending, mut twins, mut latest) = (Vec::new(), Vec::new(), Vec::new(), HashMap::default());
        for (id, op) in history.numbered() {
            keys.entry(op.key).or_insert_with(|| {
                let ops = hinted.on_key(op.key).iter().copied();
                machines.push(if merges_strings {
                    strings::machine(hinted, op.key, ops)
                } else {
                    hinted.machine(op.key)
                });
                machines.len() - 1
            });
            if op.is_ok() {
                ok.push(id);
            } else if let Some(class) = hinted.class(id) {
                twins.push(latest.insert((op.key, class, lane(level, op)), pending.len()));
                pending.push(id);
            }
        }
        let viewer = viewer.map(|viewer| (history.op(viewer).process, sources(hinted)));
        Beginnings { hinted, level, keys, machines, ok, pending, twins, viewer, pruned }
    }

    pub fn root(&self) -> Beginning {
        let states = self.machines.iter().map(|machine| machine.initial()).collect();
        Beginning {
            progress: Progress { passed: 0, owed: Vec::new(), states },
            spent: vec![0; self.pending.len().div_ceil(64)],
        }
    }

    fn has(&self, beginning: &Beginning, id: OpId) -> bool {
        match self.ok.binary_search(&id) {
            Ok(nth) => nth < beginning.progress.passed && !beginning.progress.owed.contains(&id),
            Err(_) => self.pending.binary_search(&id).is_ok_and(|nth| beginning.has_spent(nth)),
        }
    }

    fn after(&self, beginning: &Beginning, id: OpId) -> Beginning {
        let Beginning { mut progress, mut spent } = beginning.clone();
        if let Ok(nth) = self.pending.binary_search(&id) {
            spent[nth / 64] |= 1 << (nth % 64);
        } else {
            let passed = progress.passed.max(self.ok.partition_point(|&ok| ok <= id));
            progress.owed.extend(&self.ok[progress.passed..passed]);
            progress.owed.retain(|&owed| owed != id);
            progress.passed = passed;
        }
        Beginning { progress, spent }
    }

    /// The operations that have not taken effect and wait for no other, by deadline.
    fn ready(&self, beginning: &Beginning) -> Vec<OpId> {
        let (history, timed) = (self.hinted.history, self.level == Level::Linearizable);
        let (mut soonest, mut ready) = (HashMap::<Value, u32>::default(), Vec::new());
        for &id in beginning.progress.owed.iter().chain(&self.ok[beginning.progress.passed..]) {
            // Whatever must precede an operation was called before it, so this loop has already seen it.
            let (op, deadline) = (history.op(id), soonest.entry(lane(self.level, history.op(id))).or_insert(u32::MAX));
            if op.call <= *deadline {
                ready.push(id);
                *deadline = op.ret.min(*deadline);
            } else if timed {
                break;
            }
        }
        ready.sort_unstable_by_key(|&id| history.op(id).ret);
        let is_first =
            |&nth: &usize| !beginning.has_spent(nth) && self.twins[nth].is_none_or(|twin| beginning.has_spent(twin));
        let waits = |op: &Op| soonest.get(&lane(self.level, op)).is_some_and(|&deadline| deadline < op.call);
        let pending = (0..self.pending.len()).filter(is_first).map(|nth| self.pending[nth]);
        ready.extend(pending.filter(|&id| !waits(history.op(id))));
        ready
    }

    /// Each operation that can come next, with the prefix that it leads to. One is left out only if a listed one can
    /// stand in for it: any complete order that continues with it can be rearranged to continue with the listed one.
    pub fn successors(&mut self, beginning: &Beginning) -> Vec<(OpId, Beginning)> {
        let (mut tried, mut all, mut states) = (HashSet::default(), Vec::new(), Vec::new());
        for id in self.ready(beginning) {
            let (op, Some(class)) = (self.hinted.history.op(id), self.hinted.class(id)) else { continue };
            // Of identical operations, try only the one that returns first, where swapping them breaks no ordering
            // constraint.
            let is_alike = !op.is_ok() || (self.pruned && self.level == Level::Linearizable);
            if is_alike && !tried.insert((op.key, class)) {
                continue;
            }
            let (key, is_read) = (self.keys[&op.key], self.hinted.is_read_only(id));
            match &self.viewer {
                Some((_, sources)) if sources.get(&id).is_some_and(|&source| !self.has(beginning, source)) => {}
                Some((viewer, _)) if op.process != *viewer && is_read => states.push(beginning.progress.states[key]),
                _ => states.extend(self.machines[key].step(beginning.progress.states[key], class)),
            }
            // A read that is legal now loses nothing by going first.
            if self.pruned && is_read && !states.is_empty() {
                return vec![(id, self.after(beginning, id))];
            }
            for state in states.drain(..) {
                let mut next = self.after(beginning, id);
                next.progress.states[key] = state;
                all.push((id, next));
            }
        }
        all.sort_by_key(|next| next.0);
        all
    }
}

/// Real-time order binds only operations of the same lane. There is one lane at `linearizable`, and otherwise one for
/// each process.
fn lane(level: Level, op: &Op) -> Value {
    if level == Level::Linearizable { Value::NIL } else { op.process }
}

/// The write that each read saw, where only one can have given its value.
fn sources(hinted: &HintedHistory) -> HashMap<OpId, OpId> {
    let (mut writers, mut reads) = (HashMap::default(), Vec::new());
    for (id, op) in hinted.history.numbered() {
        match hinted.effect(id) {
            Effect::Overwrites(state) => {
                let is_first = state != hinted.machine(op.key).initial() && !writers.contains_key(&(op.key, state));
                writers.insert((op.key, state), is_first.then_some(id));
            }
            Effect::Sees(state) => reads.push((id, (op.key, state))),
            _ => {}
        }
    }
    reads.into_iter().filter_map(|(read, seen)| Some((read, (*writers.get(&seen)?)?))).collect()
}
