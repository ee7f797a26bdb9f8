//! Checks that a graph holds every legal beginning of an order, and that none is a whole order.

use foldhash::{HashMap, HashSet};

use super::{Subject, numbered, require};
use crate::kernel::history::{Level, Op, OpId};
use crate::kernel::model::{Bound, Effect, Machine, StateId, strings};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Closure, Rejected};

/// The ok operations that have taken effect, and the state of each key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    /// How many ok operations there are up to the last that has taken effect.
    passed: usize,
    /// Those among them that have not.
    owed: Vec<OpId>,
    pub states: Vec<StateId>,
}

/// A legal beginning of an order, as far as it matters to the rest.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Point {
    pub place: Place,
    /// A bit for each pending operation, set if it has taken effect.
    spent: Vec<u64>,
}

impl Point {
    /// Whether every way to go on from `other` is open from here too, since no operation waits for a pending one.
    pub fn covers(&self, other: &Point) -> bool {
        self.spent.iter().zip(&other.spent).all(|(own, others)| own & !others == 0) && self.place == other.place
    }

    pub fn bytes(&self) -> usize {
        size_of::<Point>()
            + size_of_val(&*self.place.owed)
            + size_of_val(&*self.place.states)
            + size_of_val(&*self.spent)
    }

    fn has_spent(&self, nth: usize) -> bool {
        self.spent[nth / 64] >> (nth % 64) & 1 == 1
    }
}

/// The legal beginnings of an order, by the level's definition.
///
/// Strings that no read could tell apart are one state, or every order of some appends would be a node.
pub(crate) struct Space<'a> {
    subject: Subject<'a>,
    bound: &'a Bound<'a>,
    keys: HashMap<Value, usize>,
    machines: Vec<Box<dyn Machine + 'a>>,
    ok: Vec<OpId>,
    /// Those that could have had an effect.
    pending: Vec<OpId>,
    /// For each of those, the one before it that is identical.
    twins: Vec<Option<usize>>,
    /// At `causal`: the process whose reads count, and the write that each read saw.
    viewer: Option<(Value, HashMap<OpId, OpId>)>,
    pruned: bool,
}

impl<'a> Space<'a> {
    pub fn new(subject: Subject<'a>, viewer: Option<OpId>, pruned: bool) -> Result<Space<'a>, Rejected> {
        let (history, bound) = (subject.history, subject.ordered()?);
        let (mut keys, mut machines) = (HashMap::default(), Vec::new());
        let (mut ok, mut pending, mut twins, mut latest) = (Vec::new(), Vec::new(), Vec::new(), HashMap::default());
        for (id, op) in history.numbered() {
            keys.entry(op.key).or_insert_with(|| {
                machines.push(strings::machine(bound, op.key, bound.on_key(op.key).iter().copied()));
                machines.len() - 1
            });
            if op.is_ok() {
                ok.push(id);
            } else if let Some(class) = bound.class(id) {
                twins.push(latest.insert((op.key, class, subject.lane(op)), pending.len()));
                pending.push(id);
            }
        }
        let mut space = Space { subject, bound, keys, machines, ok, pending, twins, viewer: None, pruned };
        require(
            viewer.is_some() == (subject.level == Level::Causal),
            "a proof has a viewer just when its level is causal",
        )?;
        if let Some(viewer) = viewer {
            require(!pruned, "a graph with a viewer cannot be pruned")?;
            space.viewer = Some((numbered(history, viewer)?.process, space.sources()?));
        }
        Ok(space)
    }

    fn sources(&self) -> Result<HashMap<OpId, OpId>, Rejected> {
        let (history, mut writers) = (self.bound.history, HashMap::default());
        for (id, op) in history.numbered().filter(|(id, _)| !self.bound.is_read_only(*id)) {
            let initial = self.machines[self.keys[&op.key]].initial();
            let distinct = matches!(self.bound.effect(id), Effect::Overwrites(state) if state != initial && writers.insert((op.key, state), id).is_none());
            require(distinct, "causal needs writes of distinct values")?;
        }
        let source = |(id, op): (OpId, &Op)| match self.bound.effect(id) {
            Effect::Sees(state) => Some((id, *writers.get(&(op.key, state))?)),
            _ => None,
        };
        Ok(history.numbered().filter_map(source).collect())
    }

    pub fn root(&self) -> Point {
        let states = self.machines.iter().map(|machine| machine.initial()).collect();
        Point { place: Place { passed: 0, owed: Vec::new(), states }, spent: vec![0; self.pending.len().div_ceil(64)] }
    }

    fn is_final(&self, Point { place, .. }: &Point) -> bool {
        place.passed == self.ok.len() && place.owed.is_empty()
    }

    fn has(&self, point: &Point, id: OpId) -> bool {
        match self.ok.binary_search(&id) {
            Ok(nth) => nth < point.place.passed && !point.place.owed.contains(&id),
            Err(_) => self.pending.binary_search(&id).is_ok_and(|nth| point.has_spent(nth)),
        }
    }

    fn after(&self, point: &Point, id: OpId) -> Point {
        let Point { mut place, mut spent } = point.clone();
        if let Ok(nth) = self.pending.binary_search(&id) {
            spent[nth / 64] |= 1 << (nth % 64);
        } else {
            let passed = place.passed.max(self.ok.partition_point(|&ok| ok <= id));
            place.owed.extend(&self.ok[place.passed..passed]);
            place.owed.retain(|&owed| owed != id);
            place.passed = passed;
        }
        Point { place, spent }
    }

    /// The operations that have not taken effect and wait for no other, by deadline.
    fn ready(&self, point: &Point) -> Vec<OpId> {
        let (history, timed) = (self.bound.history, self.subject.level == Level::Linearizable);
        let (mut soonest, mut ready) = (HashMap::<Value, u32>::default(), Vec::new());
        for &id in point.place.owed.iter().chain(&self.ok[point.place.passed..]) {
            // Whatever precedes an operation was called before it, and so has been met.
            let (op, deadline) = (history.op(id), soonest.entry(self.subject.lane(history.op(id))).or_insert(u32::MAX));
            if op.call <= *deadline {
                ready.push(id);
                *deadline = op.ret.min(*deadline);
            } else if timed {
                break;
            }
        }
        ready.sort_unstable_by_key(|&id| history.op(id).ret);
        let is_first = |&nth: &usize| !point.has_spent(nth) && self.twins[nth].is_none_or(|twin| point.has_spent(twin));
        let waits = |op: &Op| soonest.get(&self.subject.lane(op)).is_some_and(|&deadline| deadline < op.call);
        let pending = (0..self.pending.len()).filter(is_first).map(|nth| self.pending[nth]);
        ready.extend(pending.filter(|&id| !waits(history.op(id))));
        ready
    }

    /// Each operation that can come next, with where it leads. One that is left out could change places, in any whole
    /// order that goes on with it, with one that is listed.
    pub fn successors(&mut self, point: &Point) -> Vec<(OpId, Point)> {
        let (mut tried, mut all, mut states) = (HashSet::default(), Vec::new(), Vec::new());
        for id in self.ready(point) {
            let (op, Some(class)) = (self.bound.history.op(id), self.bound.class(id)) else { continue };
            // Of identical operations the most urgent will do, if that keeps every other in its place.
            let is_alike = !op.is_ok() || (self.pruned && self.subject.level == Level::Linearizable);
            if is_alike && !tried.insert((op.key, class)) {
                continue;
            }
            let (key, is_read) = (self.keys[&op.key], self.bound.is_read_only(id));
            match &self.viewer {
                Some((_, sources)) if sources.get(&id).is_some_and(|&source| !self.has(point, source)) => {}
                Some((viewer, _)) if op.process != *viewer && is_read => states.push(point.place.states[key]),
                _ => self.machines[key].step(point.place.states[key], class, &mut states),
            }
            // A read that is legal now loses nothing by going first.
            if self.pruned && is_read && !states.is_empty() {
                return vec![(id, self.after(point, id))];
            }
            for state in states.drain(..) {
                let mut next = self.after(point, id);
                next.place.states[key] = state;
                all.push((id, next));
            }
        }
        all.sort_by_key(|next| next.0);
        all
    }
}

pub(super) fn check(subject: Subject, closure: &Closure) -> Result<(), Rejected> {
    let mut space = Space::new(subject, closure.viewer, closure.pruned)?;
    let mut points = vec![None; closure.nodes.len()];
    *points.first_mut().ok_or(Rejected("the graph has no root".into()))? = Some(space.root());
    let mut numbers = HashMap::default();
    for (at, node) in closure.nodes.iter().enumerate() {
        let point = points[at].clone().ok_or_else(|| Rejected(format!("no earlier node leads to node {at}")))?;
        let fresh = numbers.len() as u32;
        require(
            *numbers.entry(point.place.states.clone()).or_insert(fresh) == node.state,
            format_args!("node {at} has the wrong state"),
        )?;
        require(!space.is_final(&point), format_args!("node {at} is a whole legal order"))?;
        let successors = space.successors(&point);
        require(
            successors.iter().map(|next| next.0).eq(node.next.iter().map(|next| next.0)),
            format_args!("node {at} does not list just the operations that can come next"),
        )?;
        for ((_, reached), &(_, target)) in successors.into_iter().zip(&node.next) {
            let known = points.get_mut(target as usize).map(|known| &*known.get_or_insert_with(|| reached.clone()));
            let fits = known.is_some_and(|known| *known == reached || (closure.pruned && known.covers(&reached)));
            require(fits, format_args!("a step from node {at} does not lead to node {target}"))?;
        }
    }
    Ok(())
}
