//! Windows for the levels that keep no real time: a stretch of operations, with every write that they could have read.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::super::objects::Objects;
use super::super::search::Search;
use super::stretches;
use crate::kernel::history::{History, Op, OpId, Status, Step, StepKind};
use crate::kernel::model::laws::{Leaves, Needs};
use crate::kernel::transactions::{StepId, Transactions};
use crate::kernel::value::{Value, Values};

/// Where values repeat, a read has many possible writes. A window is skipped if adding them makes it this many times as
/// large, since it would save no time.
pub(in super::super) const MOST_GROWTH: usize = 16;

pub(super) fn clear_transactions(search: &mut Search, size: usize) {
    let whole = search.whole;
    if whole.ops.len() <= size {
        return;
    }
    let mut writers = Writers::default();
    for (at, step) in StepId::all(whole).filter(|(_, step)| !step.kind.is_read()) {
        writers.entry([step.key, step.value]).or_default().push(at.op);
    }
    for stretch in stretches(whole.ops.len(), size) {
        let stretch = stretch.start as OpId..stretch.end as OpId;
        if let Some(sources) = sources_outside(whole, &writers, stretch.clone()) {
            search.clear_window(|search| Some(transactions(search, stretch.clone(), &sources)));
        }
    }
}

/// The transactions that write each value to each key, failed ones too.
type Writers = HashMap<[Value; 2], SmallVec<[OpId; 1]>>;

/// Each transaction outside `stretch` that a read in it could have seen, with the key of that read.
fn sources_outside(whole: &History, writers: &Writers, stretch: Range<OpId>) -> Option<BTreeSet<(OpId, Value)>> {
    let has_lists = whole.header.model.as_deref() == Some(Transactions::LISTS);
    let mut seen = foldhash::HashSet::default();
    for op in stretch.clone().map(|id| whole.op(id)).filter(|op| op.is_ok()) {
        for read in whole.steps_of(op).iter().filter(|step| step.kind == StepKind::Read) {
            let elements = if has_lists { whole.values.as_items(read.value) } else { None };
            let values = elements.unwrap_or(std::slice::from_ref(&read.value));
            seen.extend(values.iter().map(|&value| [read.key, value]));
        }
    }
    let mut sources = BTreeSet::new();
    for written @ [key, _] in &seen {
        let outside = writers.get(written).into_iter().flatten().filter(|id| !stretch.contains(id));
        sources.extend(outside.map(|&id| (id, *key)));
        if sources.len() > seen.len() + MOST_GROWTH * stretch.len() {
            return None;
        }
    }
    Some(sources)
}

/// The transactions of `stretch` without the reads that are set aside, and the writes of `sources` to their keys.
fn transactions(search: &Search, stretch: Range<OpId>, sources: &BTreeSet<(OpId, Value)>) -> History {
    let whole = search.whole;
    let mut ids: Vec<OpId> = sources.iter().map(|&(id, _)| id).chain(stretch.clone()).collect();
    ids.sort_unstable();
    ids.dedup();
    let mut window = whole.select([]);
    let mut kept = Vec::new();
    for id in ids {
        let op = whole.op(id);
        for (number, step) in (0..).zip(whole.steps_of(op)) {
            let is_kept = match (stretch.contains(&id), step.kind) {
                (true, StepKind::Read) => !search.aside.reads.contains(&StepId { op: id, step: number }),
                (false, StepKind::Read) => false,
                _ if search.struck.contains(&[step.key, step.value]) => false,
                (is_inside, _) => is_inside || sources.contains(&(id, step.key)),
            };
            if is_kept {
                let value = import_what_is_left(search, step, &mut window.values);
                kept.push(Step { key: window.values.import(&whole.values, step.key), value, ..*step });
            }
        }
        if !kept.is_empty() {
            let [process, f] = [op.process, op.f].map(|value| window.values.import(&whole.values, value));
            window.push(Op { process, f, ..*op }, kept.drain(..));
        }
    }
    window
}

/// The value of a step in the table `values`. A list that was read lacks the elements that are set aside.
fn import_what_is_left(search: &Search, step: &Step, values: &mut Values) -> Value {
    let source = &search.whole.values;
    match source.as_items(step.value) {
        Some(listed) if step.kind == StepKind::Read && !search.struck.is_empty() => {
            let left = listed.iter().filter(|&&element| !search.struck.contains(&[step.key, element]));
            let left: Vec<Value> = left.map(|&element| values.import(source, element)).collect();
            values.list(&left)
        }
        _ => values.import(source, step.value),
    }
}

/// For objects whose updates each leave a known state, such as registers.
pub(super) fn clear_registers(search: &mut Search, objects: &Objects, size: usize) {
    let (whole, facts) = (search.whole, objects.facts());
    let mut leaving = HashMap::<(Value, u32), Vec<OpId>>::default();
    for (id, op) in whole.numbered() {
        let footprint = facts.footprint(id);
        match (footprint.needs, footprint.leaves) {
            (_, Leaves::Unchanged) => {}
            (Needs::Unknown, _) | (_, Leaves::Unknown) => return,
            (_, Leaves::Only(state)) => leaving.entry((op.key, state)).or_default().push(id),
        }
    }
    for stretch in stretches(whole.ops.len(), size) {
        if let Some(ids) = with_sources(whole, objects, &leaving, stretch) {
            search.clear_window(|search| Some(whole.select(ids.iter().map(|&id| search.remaining(id)))));
        }
    }
}

/// The operations of `stretch`, the updates that leave the states which they need, and so on for those updates.
fn with_sources(
    whole: &History,
    objects: &Objects,
    leaving: &HashMap<(Value, u32), Vec<OpId>>,
    stretch: Range<usize>,
) -> Option<BTreeSet<OpId>> {
    let most = MOST_GROWTH * stretch.len();
    let mut unexamined: Vec<OpId> = stretch.map(|id| id as OpId).collect();
    let mut kept = BTreeSet::new();
    let mut needed = foldhash::HashSet::default();
    while let Some(id) = unexamined.pop() {
        let op = whole.op(id);
        match objects.facts().footprint(id).needs {
            // Such a read could have seen any update.
            Needs::Unknown if objects.facts().class(id).is_some() => continue,
            Needs::Only(state) if needed.insert((op.key, state)) => {
                unexamined.extend(leaving.get(&(op.key, state)).into_iter().flatten());
                // Keep one failed write of the value, so that the finding is `aborted-read` and not `garbage-read`.
                let attempts = objects.attempts_to_write(op.key, op.output).iter();
                kept.extend(attempts.filter(|&&attempt| whole.op(attempt).status == Status::Failed).take(1));
            }
            _ => {}
        }
        kept.insert(id);
        if kept.len() + unexamined.len() > most {
            return None;
        }
    }
    Some(kept)
}
