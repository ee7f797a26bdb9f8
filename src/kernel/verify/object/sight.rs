//! Which updates an operation could have seen.
//!
//! Take some updates out of a legal order. If no kept operation that depends on the state came directly after one of
//! them, each still finds the state that it found, and the order stays legal. Several registers are each taken by itself.

use std::collections::BTreeSet;

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::kernel::history::{Level, OpId, Step, StepKind};
use crate::kernel::model::{Bound, Effect, Shape, StateId, left, needed};
use crate::kernel::value::Value;

/// More strings than this are not searched for each update.
const FEW_READS: usize = 16;

/// What a cell holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Held {
    State(StateId),
    Value(Value),
    Unknown,
}

/// What an operation does to a cell: its object, or one register of its object.
#[derive(Clone, Copy)]
struct Access {
    cell: (Value, Value),
    needs: Option<Held>,
    leaves: Option<Held>,
}

fn accesses(bound: &Bound, id: OpId) -> SmallVec<[Access; 2]> {
    let (op, effect) = (bound.history.op(id), bound.effect(id));
    let step = |step: &Step| {
        let (held, is_read) = (Some(Held::Value(step.value)), step.kind == StepKind::Read);
        Access {
            cell: (op.key, step.key),
            needs: held.filter(|_| is_read && op.is_ok()),
            leaves: held.filter(|_| !is_read),
        }
    };
    let held = |state: Option<StateId>| Some(state.map_or(Held::Unknown, Held::State));
    // An update that can never change anything counts as a read. A collection has none, and its states are large.
    let is_idle = bound.is_read_only(id) || (bound.shape == Shape::Opaque && bound.is_absorbed(id));
    match bound.class(id) {
        None => SmallVec::new(),
        Some(_) if bound.shape == Shape::Registers => bound.history.steps_of(op).iter().map(step).collect(),
        Some(_) => smallvec![Access {
            cell: (op.key, Value::ABSENT),
            needs: held(needed(effect)).filter(|_| !matches!(effect, Effect::Overwrites(_))),
            leaves: held(left(effect)).filter(|_| !is_idle),
        }],
    }
}

/// Adds to `kept` each update that could come directly before a kept operation that depends on the state.
pub(crate) fn add_visible(bound: &Bound, level: Level, kept: &mut [bool]) {
    let (history, timed) = (bound.history, level == Level::Linearizable);
    // The updates that are not kept: by cell, by what they leave (and all of them under `None`), and by whether ok.
    let mut dropped = HashMap::<_, BTreeSet<OpId>>::default();
    // For each cell, its ok updates' returns, each with the latest call among those that have returned by then.
    let mut returns = HashMap::<_, Vec<(u32, u32)>>::default();
    let (mut latest_return, mut latest) = (vec![0; kept.len()], 0);
    for (id, op) in history.numbered() {
        for Access { cell, leaves, .. } in accesses(bound, id).into_iter().filter(|access| access.leaves.is_some()) {
            if op.is_ok() {
                returns.entry(cell).or_default().push((op.ret, op.call));
                latest = latest.max(op.ret);
            }
            for leaves in [leaves, None] {
                dropped.entry((cell, leaves, op.is_ok())).or_default().extend((!kept[id as usize]).then_some(id));
            }
        }
        latest_return[id as usize] = latest;
    }
    for returns in returns.values_mut() {
        returns.sort_unstable();
        (1..returns.len()).for_each(|at| returns[at].1 = returns[at].1.max(returns[at - 1].1));
    }
    // A string shows every update since the last put, so one whose text no kept read has was not seen.
    let text = |value| history.values.as_text(value).unwrap_or_default();
    let strings: Vec<_> = history
        .numbered()
        .filter(|(id, _)| kept[*id as usize] && bound.is_read_only(*id))
        .map(|(_, op)| text(op.output))
        .collect();
    let may_show = |update| {
        bound.shape != Shape::Text
            || strings.len() > FEW_READS
            || strings.iter().any(|seen| seen.contains(text(history.op(update).input)))
    };
    let mut work: Vec<OpId> = (0..kept.len() as OpId).filter(|&id| kept[id as usize]).collect();
    // A pending operation that comes after all the ok ones can be left out of the order.
    let horizon = |kept: &[bool]| {
        history.ops.iter().zip(kept).filter(|(op, kept)| **kept && op.is_ok()).map(|(op, _)| op.ret).max().unwrap_or(0)
    };
    let mut end = horizon(kept);
    while let Some(id) = work.pop() {
        let op = history.op(id);
        for Access { cell, needs, .. } in accesses(bound, id) {
            let groups = match needs {
                None => &[][..],
                Some(Held::Unknown) => &[None],
                known => &[known, Some(Held::Unknown)],
            };
            // An update that had returned before another was called, which had returned before this one, is too far back.
            let earlier = returns
                .get(&cell)
                .filter(|_| timed)
                .map_or(&[][..], |returns| &returns[..returns.partition_point(|update| update.0 < op.call)]);
            let barrier = earlier.last().map_or(0, |update| update.1);
            let called = history.ops.partition_point(|other| !timed || other.call < op.deadline().min(end)) as OpId;
            for (&leaves, is_ok) in groups.iter().flat_map(|leaves| [(leaves, true), (leaves, false)]) {
                let Some(group) = dropped.get_mut(&(cell, leaves, is_ok)) else { continue };
                let near = group
                    .range(..called)
                    .rev()
                    .take_while(|&&update| !is_ok || latest_return[update as usize] > barrier);
                for update in near
                    .copied()
                    .filter(|&update| history.op(update).deadline() > barrier && may_show(update))
                    .collect::<Vec<_>>()
                {
                    group.remove(&update);
                    work.extend((!std::mem::replace(&mut kept[update as usize], true)).then_some(update));
                }
            }
        }
        if work.is_empty() && horizon(kept) > end {
            end = horizon(kept);
            work.extend(history.numbered().filter(|(id, op)| kept[*id as usize] && !op.is_ok()).map(|(id, _)| id));
        }
    }
}
