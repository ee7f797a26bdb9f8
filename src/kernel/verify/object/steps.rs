//! Applies the steps of a reduction, each only where it cannot turn a consistent history into a violation.

use foldhash::{HashMap, HashSet};

use super::{Subject, add_visible, claim, numbered, require};
use crate::kernel::history::{History, Level, Op, OpId, Status};
use crate::kernel::model::{Bound, Effect, Role, Shape, initials_by_key};
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value};
use crate::kernel::verdict::{ObjectStep, Rejected};

/// The history that `step` leaves.
pub(crate) fn apply(subject: Subject, step: &ObjectStep) -> Result<History, Rejected> {
    let history = subject.history;
    if let ObjectStep::Isolate(claim) = step {
        return claim::isolate(subject, claim);
    }
    let bound = subject.ordered()?;
    let timed = || require(subject.level == Level::Linearizable, "only a level that keeps real time allows this step");
    let ok =
        |id| numbered(history, id).and_then(|op| require(op.is_ok(), "the step needs an ok operation").map(|()| op));
    match *step {
        ObjectStep::KeepKey(id) => {
            let key = numbered(history, id)?.key;
            Ok(select(subject, history.ops.iter().filter(|op| op.key == key).copied(), None))
        }
        ObjectStep::Keep(ref ids) => {
            let mut kept = vec![false; history.ops.len()];
            ids.iter().try_for_each(|&id| numbered(history, id).map(|_| kept[id as usize] = true))?;
            let listed = kept.clone();
            add_visible(bound, subject.level, &mut kept);
            require(kept == listed, "an update is dropped that a kept operation could have seen")?;
            Ok(select(subject, history.ops.iter().zip(kept).filter(|(_, kept)| *kept).map(|(op, _)| *op), None))
        }
        ObjectStep::KeepElements(ref ids) => keep_elements(subject, bound, ids),
        ObjectStep::CutAfter(id) => {
            let end = timed().and(ok(id))?.ret;
            let cut = |op: &Op| if op.ret > end && op.status != Status::Failed { op.reopened() } else { *op };
            Ok(select(subject, history.ops.iter().filter(|op| op.call < end).map(cut), None))
        }
        ObjectStep::StartAt(id) => {
            let first = timed().and(one_key(history)).and(ok(id))?;
            let start = bound.start_for(id);
            require(
                start.is_some() || matches!(bound.effect(id), Effect::Overwrites(_)),
                "the operation does not settle the state",
            )?;
            let own =
                |(other, _): (OpId, &Op)| bound.class(other).is_none() || bound.element(other) == bound.element(id);
            require(
                bound.shape != Shape::Set || history.numbered().all(own),
                "the operation settles only its own element",
            )?;
            // What overlaps it may have come before it, and is then left out of the order.
            let later = history.numbered().filter(|(other, op)| {
                *other == id || op.call > first.ret || (op.deadline() > first.call && !bound.is_read_only(*other))
            });
            Ok(select(
                subject,
                later.map(|(other, op)| {
                    if other != id && op.call < first.ret {
                        Op { ret: op.ret, ret_line: op.ret_line, ..op.reopened() }
                    } else {
                        *op
                    }
                }),
                start,
            ))
        }
        ObjectStep::FoldBefore(id) => {
            let first = timed().and(one_key(history)).and(numbered(history, id))?;
            let settled: Vec<_> =
                history.numbered().filter(|(_, op)| op.deadline() < first.call).map(|(id, _)| id).collect();
            let open: Vec<_> = (0..id).filter(|&other| history.op(other).deadline() > first.call).collect();
            let start = bound
                .fold(first.key, &settled, &open)
                .ok_or(Rejected("the state after these operations depends on their order".into()))?;
            let later = history
                .numbered()
                .filter(|(id, op)| op.call >= first.call || (op.deadline() > first.call && !bound.is_read_only(*id)));
            Ok(select(subject, later.map(|(_, op)| *op), Some(start)))
        }
        ObjectStep::Isolate(_) => unreachable!("handled above"),
    }
}

fn one_key(history: &History) -> Result<(), Rejected> {
    require(history.ops.iter().all(|op| op.key == history.ops[0].key), "the step needs a history of one key")
}

/// A history of `ops`. It starts from the JSON `start` if that is given, else each key starts as it did.
pub(super) fn select(subject: Subject, ops: impl Iterator<Item = Op>, start: Option<String>) -> History {
    let (history, is_map) = (subject.history, subject.entry.is_map());
    let mut part = history.select(ops);
    let keys: HashSet<Value> = part.ops.iter().filter_map(|op| op.key.present()).collect();
    let values = &mut part.values;
    if let Some(start) = start.and_then(|json| parse_value(json.as_bytes(), Syntax::Json, values).ok()) {
        let by_key = keys.iter().next().filter(|_| is_map || values.as_map(start).is_some());
        part.header.initial = Some(by_key.map_or(start, |&key| values.map(vec![[key, start]])));
    } else if initials_by_key(history, is_map).is_some() && history.ops.iter().any(|op| op.key != Value::ABSENT) {
        let entries = part.header.initial.and_then(|map| values.as_map(map)).unwrap_or_default();
        let entries: Vec<_> = entries.iter().filter(|entry| keys.contains(&entry[0])).copied().collect();
        part.header.initial = Some(if entries.is_empty() && !is_map { Value::NIL } else { values.map(entries) });
    }
    part
}

/// Leaves in the results of `ops`, numbered in `part`, only the `elements` of `source`.
pub(super) fn narrow(
    part: &mut History,
    source: &History,
    elements: &HashSet<Value>,
    is_listing: impl Fn(&Op) -> bool,
) {
    let elements: HashSet<_> = elements.iter().map(|&element| part.values.import(&source.values, element)).collect();
    for op in part.ops.iter_mut().filter(|op| op.is_ok() && is_listing(op)) {
        if let Some(items) = part.values.as_items(op.output) {
            let items: Vec<_> = items.iter().filter(|item| elements.contains(item)).copied().collect();
            op.output = part.values.list(&part.values.sorted(&items));
        }
    }
}

fn keep_elements(subject: Subject, bound: &Bound, ids: &[OpId]) -> Result<History, Rejected> {
    let history = subject.history;
    let mut elements = HashSet::default();
    ids.iter().try_for_each(|&id| numbered(history, id).map(|_| elements.extend(bound.element(id))))?;
    require(bound.shape.has_elements(), "the model is not a collection")?;
    let listings: HashSet<_> =
        history.numbered().filter(|(id, _)| bound.role(*id) == Role::Lists).map(|(_, op)| op.call).collect();
    require(
        bound.starts_empty || (bound.shape == Shape::Set && listings.is_empty()),
        "the collection does not start empty",
    )?;
    // A pending removal can only have taken an element that no ok one took.
    let mut surplus = HashMap::<_, i64>::default();
    for (id, op) in history.numbered() {
        match bound.role(id) {
            Role::Put(element, _) if elements.contains(&element) => *surplus.entry((op.key, element)).or_default() += 1,
            Role::Take(element, _) if elements.contains(&element) => {
                *surplus.entry((op.key, element)).or_default() -= 1
            }
            Role::Other => require(bound.is_read_only(id), "an update concerns no one element")?,
            _ => {}
        }
    }
    let (staying, mut removals) =
        (surplus.values().map(|&left| left.max(0)).sum::<i64>(), HashMap::<_, i64>::default());
    let kept = history.numbered().filter(|&(id, op)| match bound.role(id) {
        Role::TakeNothing | Role::Lists => true,
        // In real time, the earliest of identical ones can stand in for any others.
        Role::TakeAnything if subject.level == Level::Linearizable => {
            *removals.entry((op.key, bound.class(id))).and_modify(|count| *count += 1).or_insert(1) <= staying
        }
        Role::TakeAnything => staying > 0,
        Role::Other => bound.is_impossible(id) || (op.status == Status::Failed && elements.contains(&op.input)),
        _ => bound.element(id).is_some_and(|element| elements.contains(&element)),
    });
    let mut part = select(subject, kept.map(|(_, op)| *op), None);
    narrow(&mut part, history, &elements, |op| listings.contains(&op.call));
    Ok(part)
}
