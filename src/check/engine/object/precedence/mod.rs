//! Containers of distinct elements, at `linearizable` or `sequential`: queues, stacks, deques, priority queues and bags,
//! with peeks, initial elements and pending operations.
//!
//! A step of such a container is illegal just when one other element is in its way, and that depends on the order of
//! at most five operations. So no states are searched, only orders, with [`order`](crate::check::engine::order).
//!
//! For example, the order `enqueue 1`, `enqueue 2`, `dequeue → 2`, `dequeue → 1` is illegal because 1 is in the way of
//! the first dequeue. That gives the clause "`enqueue 2` precedes `enqueue 1`, or `dequeue → 1` precedes `dequeue → 2`".
//! The order is repaired to satisfy it and replayed again, until it is legal or the clauses contradict each other. A
//! wrong choice costs only the few operations that it concerns, however much later it shows.
//!
//! An element that nobody saw leave gets an optional removal, and a clause limits those to the pending removals that
//! have been called so far.
//!
//! | Module | Job |
//! |---|---|
//! | `layout` | The operations as nodes |
//! | `spans` | The edges of real time and sessions |
//! | `replay` | A clause for each element that is in the way |
//! | `theory`, `heuristic` | Repairs the order to satisfy the clauses |

mod heuristic;
mod layout;
mod replay;
mod spans;
mod theory;

use foldhash::HashSet;
use smallvec::smallvec;

use super::{Decision, elements};
use crate::check::engine::graph::Node;
use crate::check::engine::order::Stop;
use crate::check::model::{HintedHistory, Role};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::{Level, Op, OpId};
use crate::kernel::value::Value;
use layout::{Before, Event, Layout, Unfit};
use replay::Replay;
use theory::Precedence;

/// At `sequential`, the search first assumes that real time nearly holds: an operation must precede those that are
/// called more than *skew* events after its return. This is the first skew, in typical latencies, and it grows after
/// each failure. With no limit, the search would move an operation across the whole history before it undid a nearby
/// choice.
const FIRST_SKEW: u32 = 2;
const SKEW_GROWTH: u32 = 3;
/// A replay takes this many steps in the time of one search state.
const STEPS_PER_STATE: u64 = 4;

/// An element's key and value.
type Name = (Value, Value);

/// `None` if the operations are not a container's, or if values repeat and the other elements are legal by themselves.
pub(super) fn decide(
    hinted: &HintedHistory,
    level: Level,
    ops: &[OpId],
    meter: &mut Meter,
) -> Result<Option<Decision>, Exhausted> {
    let Some(repeated) = repeated_elements(hinted, ops) else { return Ok(None) };
    let layout = match Layout::new(hinted, level, ops, |key, value| !repeated.contains(&(key, value))) {
        Ok(layout) => layout,
        Err(Unfit::Foreign) => return Ok(None),
        Err(Unfit::Baseless(op)) => return Ok(Some(Decision::refuted(op, []))),
    };
    let mut skew = if layout.is_timed { 0 } else { FIRST_SKEW.saturating_mul(layout.typical_latency()) };
    loop {
        let conflict = match search(&layout, skew, meter)? {
            Ok(order) => return Ok(repeated.is_empty().then_some(Decision::Order(order))),
            Err(conflict) => conflict,
        };
        if layout.is_timed || skew == Op::NEVER {
            return Ok(Some(conflict.blame(&layout)));
        }
        if let Some(refuted) = refute_untimed(hinted, ops, &layout, &conflict, meter)? {
            return Ok(Some(refuted));
        }
        skew = skew.saturating_mul(SKEW_GROWTH);
        if skew as usize > 2 * hinted.history.ops.len() {
            skew = Op::NEVER;
        }
    }
}

/// The elements that enter more than once. `None` unless the objects are containers whose initial elements are known.
fn repeated_elements(hinted: &HintedHistory, ops: &[OpId]) -> Option<HashSet<Name>> {
    let entries = elements::count_entries(hinted, ops, |key| elements::initial(hinted, key))?;
    Some(entries.into_iter().filter(|&(_, count)| count > 1).map(|(name, _)| name).collect())
}

/// Tries the few elements of a conflict by themselves with no limit on skew, since the limit may have been its cause.
fn refute_untimed(
    hinted: &HintedHistory,
    ops: &[OpId],
    layout: &Layout,
    conflict: &Conflict,
    meter: &mut Meter,
) -> Result<Option<Decision>, Exhausted> {
    let values: HashSet<Value> =
        conflict.nodes.iter().filter_map(|&node| Some(layout.element_of(node)?.value)).collect();
    let involved: HashSet<OpId> = conflict.nodes.iter().filter_map(|&node| layout.ops[node as usize]).collect();
    let is_kept = |&op: &OpId| hinted.role(op) != Role::TakeNothing || involved.contains(&op);
    let ops: Vec<OpId> = ops.iter().copied().filter(is_kept).collect();
    let repeated = repeated_elements(hinted, &ops).unwrap_or_default();
    let wanted = |key, value| values.contains(&value) && !repeated.contains(&(key, value));
    let Ok(few) = Layout::new(hinted, Level::Sequential, &ops, wanted) else { return Ok(None) };
    Ok(search(&few, Op::NEVER, meter)?.err().map(|conflict| conflict.blame(&few)))
}

/// Nodes that have no legal order, and the illegal step that could not be repaired.
struct Conflict {
    nodes: Vec<Node>,
    step: Node,
}

impl Conflict {
    /// Blames the illegal step if it is a peek or removal with a recorded result. Otherwise, as for a `Vanish`, it
    /// blames the conflict's latest operation that is one.
    fn blame(&self, layout: &Layout) -> Decision {
        let observes =
            |&node: &Node| matches!(layout.events[node as usize], Event::Peek(..) | Event::Take(..) | Event::Empty(_));
        let latest = self.nodes.iter().copied().filter(observes).max_by_key(|&node| layout.ops[node as usize]);
        let culprit = Some(self.step).filter(observes).or(latest).and_then(|node| layout.ops[node as usize]);
        let mut related = Vec::new();
        // An element's insertion is part of the story even where the clauses needed only its other operations.
        for &node in &self.nodes {
            related.extend(layout.element_of(node).and_then(|element| layout.ops[element.put? as usize]));
        }
        related.extend(self.nodes.iter().filter(|node| observes(node)).filter_map(|&node| layout.ops[node as usize]));
        let any = layout.ops.iter().flatten().max().copied();
        Decision::refuted(culprit.or(any).expect("there is no conflict without operations"), related)
    }
}

fn search(layout: &Layout, skew: u32, meter: &mut Meter) -> Result<Result<Vec<OpId>, Conflict>, Exhausted> {
    let graph = spans::graph(&layout.spans, skew);
    let mut search = Precedence::new(layout, &graph, skew, meter);
    let given = |&before: &Before| replay::Complaint { node: before.second, alternatives: smallvec![before] };
    let mut complaints: Vec<_> = layout.given.iter().map(given).collect();
    loop {
        for complaint in complaints {
            match search.require(complaint.alternatives) {
                Ok(()) => {}
                Err(Stop::Refuted(contradiction)) => {
                    let mut nodes = search.core(contradiction);
                    nodes.push(complaint.node);
                    return Ok(Err(Conflict { nodes, step: complaint.node }));
                }
                Err(Stop::Exhausted(exhausted)) => return Err(exhausted),
            }
        }
        search.meter.spend(layout.events.len() as u64 / STEPS_PER_STATE)?;
        let replay = Replay::run(layout, search.order());
        if replay.complaints.is_empty() {
            return Ok(Ok(replay.ops));
        }
        complaints = replay.complaints;
    }
}
