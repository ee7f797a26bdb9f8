//! Checks that a graph holds every legal beginning of an order, and that none is a whole order.

use foldhash::{HashMap, HashSet};

use super::{Subject, numbered, require};
use crate::history::{Level, OpId};
use crate::model::{Bound, Effect, Machine, StateId, strings};
use crate::value::Value;
use crate::verdict::{Closure, Rejected};

/// The operations that have taken effect, and the state of each key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Point {
    done: Vec<u64>,
    pub states: Vec<StateId>,
}

impl Point {
    fn has(&self, op: OpId) -> bool {
        self.done[op as usize / 64] >> (op % 64) & 1 == 1
    }
}

/// The legal beginnings of an order, by the level's definition and with no pruning but one symmetry.
///
/// Strings that no read could tell apart are one state, or every order of some appends would be a node.
pub(crate) struct Space<'a> {
    subject: Subject<'a>,
    bound: &'a Bound<'a>,
    keys: HashMap<Value, usize>,
    machines: Vec<Box<dyn Machine + 'a>>,
    /// At `causal`: the process whose reads count, and the write that each read saw.
    viewer: Option<(Value, HashMap<OpId, OpId>)>,
}

impl<'a> Space<'a> {
    pub fn new(subject: Subject<'a>, viewer: Option<OpId>) -> Result<Space<'a>, Rejected> {
        let (history, bound) = (subject.history, subject.ordered()?);
        let (mut keys, mut machines) = (HashMap::default(), Vec::new());
        for op in &history.ops {
            keys.entry(op.key).or_insert_with(|| {
                machines.push(strings::machine(bound, op.key, bound.on_key(op.key).iter().copied()));
                machines.len() - 1
            });
        }
        let mut space = Space { subject, bound, keys, machines, viewer: None };
        require(
            viewer.is_some() == (subject.level == Level::Causal),
            "a proof has a viewer just when its level is causal",
        )?;
        if let Some(viewer) = viewer {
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
        let source = |(id, op): (OpId, &crate::history::Op)| match self.bound.effect(id) {
            Effect::Sees(state) => Some((id, *writers.get(&(op.key, state))?)),
            _ => None,
        };
        Ok(history.numbered().filter_map(source).collect())
    }

    pub fn root(&self) -> Point {
        Point {
            done: vec![0; self.bound.history.ops.len().div_ceil(64)],
            states: self.machines.iter().map(|machine| machine.initial()).collect(),
        }
    }

    pub fn is_final(&self, point: &Point) -> bool {
        self.bound.history.numbered().all(|(id, op)| !op.is_ok() || point.has(id))
    }

    /// Each operation that can come next, with where it leads.
    pub fn successors(&mut self, point: &Point) -> Vec<(OpId, Point)> {
        let (mut soonest, mut pending_classes, mut all, mut states) =
            (HashMap::<Value, u32>::default(), HashSet::default(), Vec::new(), Vec::new());
        for (id, op) in self.bound.history.numbered().filter(|(id, _)| !point.has(*id)) {
            // Whatever precedes an operation was called before it, and so has been met.
            let deadline = soonest.entry(self.subject.lane(op)).or_insert(u32::MAX);
            let waits = *deadline < op.call;
            *deadline = op.deadline().min(*deadline);
            if waits && self.subject.level == Level::Linearizable {
                break;
            }
            let Some(class) = self.bound.class(id).filter(|_| !waits) else { continue };
            // Of identical pending operations that are ready, any one will do.
            if !op.is_ok() && !pending_classes.insert((op.key, class)) {
                continue;
            }
            let key = self.keys[&op.key];
            match &self.viewer {
                Some((_, sources)) if sources.get(&id).is_some_and(|&source| !point.has(source)) => {}
                Some((viewer, _)) if op.process != *viewer && self.bound.is_read_only(id) => {
                    states.push(point.states[key])
                }
                _ => self.machines[key].step(point.states[key], class, &mut states),
            }
            for state in states.drain(..) {
                let mut next = point.clone();
                next.done[id as usize / 64] |= 1 << (id % 64);
                next.states[key] = state;
                all.push((id, next));
            }
        }
        all
    }
}

pub(super) fn check(subject: Subject, closure: &Closure) -> Result<(), Rejected> {
    let mut space = Space::new(subject, closure.viewer)?;
    let mut points = vec![None; closure.nodes.len()];
    *points.first_mut().ok_or(Rejected("the graph has no root".into()))? = Some(space.root());
    let mut numbers = HashMap::default();
    for (at, node) in closure.nodes.iter().enumerate() {
        let point = points[at].clone().ok_or_else(|| Rejected(format!("no earlier node leads to node {at}")))?;
        let fresh = numbers.len() as u32;
        require(
            *numbers.entry(point.states.clone()).or_insert(fresh) == node.state,
            format!("node {at} has the wrong state"),
        )?;
        require(!space.is_final(&point), format!("node {at} is a whole legal order"))?;
        let successors = space.successors(&point);
        require(
            successors.iter().map(|next| next.0).eq(node.next.iter().map(|next| next.0)),
            format!("node {at} does not list just the operations that can come next"),
        )?;
        for ((_, reached), &(_, target)) in successors.into_iter().zip(&node.next) {
            let known = points.get_mut(target as usize).map(|known| &*known.get_or_insert_with(|| reached.clone()));
            require(known == Some(&reached), format!("a step from node {at} does not lead to node {target}"))?;
        }
    }
    Ok(())
}
