//! Applies the steps of a reduction, and refuses any step that could turn a consistent history into a violation.
//!
//! The comment on each step is its soundness argument. It starts from a legal order of the whole history, and shows how
//! to get a legal order of what the step leaves. So if what is left has no legal order, neither has the whole.

use foldhash::{HashMap, HashSet};

use super::{Subject, add_visible, claim, closure, enumerate, numbered, require};
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, Op, OpId, Status};
use crate::kernel::model::laws::Needs;
use crate::kernel::model::{Entry, ParsedHistory, Role, Shape, initial_for, initials_by_key};
use crate::kernel::objects::{Excerpt, ObjectStep};
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value, Values};
use crate::kernel::verdict::Rejected;

/// The history that `steps` leave, one after another.
pub(crate) fn apply_all(
    history: &History,
    entry: &Entry,
    level: Level,
    steps: &[ObjectStep],
    budget: &Budget,
) -> Result<History, Rejected> {
    let mut derived = None;
    for step in steps {
        let last = derived.as_ref().unwrap_or(history);
        derived = Some(Subject::with(last, entry, level, budget, |subject| {
            let left = apply(subject, step);
            subject.require_no_mistake().and(left)
        })?);
    }
    Ok(derived.unwrap_or_else(|| history.select(history.ops.iter().copied())))
}

/// The history that `step` leaves.
pub(crate) fn apply(subject: Subject, step: &ObjectStep) -> Result<History, Rejected> {
    match step {
        ObjectStep::KeepKey(id) => keep_key(subject, *id),
        ObjectStep::Keep(ids) => keep(subject, ids),
        ObjectStep::KeepElements(ids) => keep_elements(subject, ids),
        ObjectStep::CutAfter(id) => cut_after(subject, *id),
        ObjectStep::StartAt(id) => start_at(subject, *id),
        ObjectStep::FoldBefore(id) => fold_before(subject, *id),
        ObjectStep::Isolate(claim) => claim::isolate(subject, claim),
        ObjectStep::Excerpt(excerpt) => {
            require_violation(subject, excerpt)?;
            excerpt_of(subject.history, excerpt)
        }
    }
}

/// An excerpt may keep any operations, because it is allowed only once the whole history is proved to be a violation.
/// This checks that proof.
fn require_violation(subject: Subject, excerpt: &Excerpt) -> Result<(), Rejected> {
    let Subject { history, entry, level, budget, .. } = subject;
    require(!excerpt.steps.iter().any(|step| matches!(step, ObjectStep::Excerpt(_))), "an excerpt rests on another")?;
    let part = apply_all(history, entry, level, &excerpt.steps, budget)?;
    Subject::with(&part, entry, level, budget, |part| {
        let checked = match &excerpt.proof {
            Some(graph) => closure::check(part, graph),
            None if excerpt.is_enumerated => enumerate::require_dead_end(part),
            None => Err(Rejected::Invalid("the model's hints alone lead to the counterexample".into())),
        };
        part.require_no_mistake().and(checked)
    })
}

/// The operations and the initial value that an excerpt names, with nothing checked but that they exist.
pub(crate) fn excerpt_of(history: &History, excerpt: &Excerpt) -> Result<History, Rejected> {
    require(excerpt.kept.is_sorted_by(|first, second| first < second), "an excerpt's operations are out of order")?;
    let mut ops = Vec::new();
    for id in &excerpt.kept {
        let op = numbered(history, *id)?;
        ops.push(if excerpt.reopened.binary_search(id).is_ok() { op.reopened() } else { *op });
    }
    let mut part = history.select(ops);
    part.header.initial = parse_initial(excerpt.initial.as_deref(), &mut part.values)?;
    Ok(part)
}

fn parse_initial(json: Option<&str>, values: &mut Values) -> Result<Option<Value>, Rejected> {
    let parsed = json.map(|json| parse_value(json.as_bytes(), Syntax::Json, values)).transpose();
    parsed.map_err(|malformed| Rejected::Invalid(format!("the new initial value is not JSON: {}", malformed.cause)))
}

/// Keys do not affect one another, so the order without the other keys is legal.
fn keep_key(subject: Subject, id: OpId) -> Result<History, Rejected> {
    subject.ordered()?;
    let key = numbered(subject.history, id)?.key;
    select(subject, subject.history.ops.iter().filter(|op| op.key == key).copied(), None)
}

/// See [`add_visible`].
fn keep(subject: Subject, ids: &[OpId]) -> Result<History, Rejected> {
    let history = subject.history;
    let mut kept = vec![false; history.ops.len()];
    for &id in ids {
        numbered(history, id)?;
        kept[id as usize] = true;
    }
    let listed = kept.clone();
    add_visible(history, subject.ordered()?.facts(), subject.level, &mut kept);
    require(kept == listed, "an update is dropped that a kept operation could have seen")?;
    select(subject, history.numbered().filter(|&(id, _)| kept[id as usize]).map(|(_, op)| *op), None)
}

/// Ends the history when the operation `id` returns. Operations that are still open become pending.
///
/// Cut the legal order after the last of the operations that had returned by then. Everything before that point had
/// been called by then, and a pending operation can do whatever it did when it was ok.
fn cut_after(subject: Subject, id: OpId) -> Result<History, Rejected> {
    require_real_time(subject)?;
    let end = ok_operation(subject.history, id)?.ret;
    let cut = |op: &Op| if op.ret > end && op.status != Status::Failed { op.reopened() } else { *op };
    select(subject, subject.history.ops.iter().filter(|op| op.call < end).map(cut), None)
}

/// Starts the history at the operation `id`, which leaves the same state whatever came before, as a write does.
///
/// Cut the legal order just before it. It leaves the state that it left before, so the rest stays legal. An update that
/// overlaps it becomes pending, since it may have been in the part that was cut. Reads that overlap it are dropped.
fn start_at(subject: Subject, id: OpId) -> Result<History, Rejected> {
    require_real_time(subject)?;
    let (history, parsed) = (subject.history, subject.ordered()?);
    let (facts, first) = (parsed.facts(), ok_operation(history, id)?);
    require_one_key(history)?;
    let start = parsed.start_for(id);
    require(start.is_some() || facts.footprint(id).needs == Needs::Nothing, "the operation does not settle the state")?;
    if facts.shape == Shape::Set {
        let is_alike = |other| facts.class(other).is_none() || facts.element(other) == facts.element(id);
        require(history.numbered().all(|(other, _)| is_alike(other)), "the operation settles only its own element")?;
    }
    let mut later = Vec::new();
    for (other, op) in history.numbered() {
        if other == id || op.call > first.ret {
            later.push(*op);
        } else if op.deadline() > first.call && !facts.only_reads(other) {
            later.push(Op { ret: op.ret, ret_line: op.ret_line, ..op.reopened() });
        }
    }
    select(subject, later.into_iter(), start)
}

/// Replaces the updates that returned before the call of `id` by a new initial state, such as the sum of a counter's
/// adds.
///
/// Split the legal order at the moment of that call. The first part holds all the operations that had returned, and
/// some that were open. The model's `fold` law guarantees that those open updates can be run after the new initial
/// state instead. Open reads are dropped.
fn fold_before(subject: Subject, id: OpId) -> Result<History, Rejected> {
    require_real_time(subject)?;
    let (history, parsed) = (subject.history, subject.ordered()?);
    let (facts, first) = (parsed.facts(), numbered(history, id)?);
    require_one_key(history)?;
    let (settled, open): (Vec<OpId>, Vec<OpId>) = (0..id).partition(|&other| history.op(other).deadline() < first.call);
    let start = parsed.fold(first.key, &settled, &open);
    require(start.is_some(), "the state after these operations depends on their order")?;
    let open_updates = open.iter().filter(|&&other| !facts.only_reads(other)).map(|&other| history.op(other));
    select(subject, open_updates.chain(&history.ops[id as usize..]).copied(), start)
}

/// Keeps only the elements of a collection that `ids` concern.
///
/// Take every operation on the other elements out of the legal order. By the collection's [`Shape`], what remains
/// is legal.
fn keep_elements(subject: Subject, ids: &[OpId]) -> Result<History, Rejected> {
    let (history, parsed) = (subject.history, subject.ordered()?);
    let facts = parsed.facts();
    require(facts.has_elements(), "the model is not a collection")?;
    let mut elements = HashSet::default();
    for &id in ids {
        numbered(history, id)?;
        elements.extend(facts.element(id));
    }
    let mut listings = HashSet::default();
    let mut surplus = HashMap::<_, i64>::default();
    // A container's initial value stays whole, so its elements are all kept.
    let initial = initial_elements(history, parsed);
    for &(key, element) in initial.iter().flatten() {
        elements.insert(element);
        *surplus.entry((key, element)).or_default() += 1;
    }
    for (id, op) in history.numbered() {
        match facts.role(id) {
            Role::Put(element, _) if elements.contains(&element) => *surplus.entry((op.key, element)).or_default() += 1,
            Role::Take(element, _) if elements.contains(&element) => {
                *surplus.entry((op.key, element)).or_default() -= 1
            }
            Role::Lists => _ = listings.insert(op.call),
            Role::Other => require(facts.only_reads(id), "an update concerns no one element")?,
            _ => {}
        }
    }
    // The initial value stays whole, so nothing that is kept may see the other elements in it.
    let sees_one_element = facts.shape == Shape::Set && listings.is_empty();
    require(facts.starts_empty || sees_one_element || initial.is_some(), "the collection does not start empty")?;

    // A pending removal can only have taken a copy that no ok one took.
    let untaken: i64 = surplus.values().map(|&copies| copies.max(0)).sum();
    let mut removals = HashMap::<_, i64>::default();
    let mut kept = Vec::new();
    for (id, op) in history.numbered() {
        let is_kept = match facts.role(id) {
            Role::TakeNothing | Role::Lists => true,
            // At `linearizable`, an earlier pending removal can do whatever an identical later one can, so keep the first few.
            Role::TakeAnything if subject.level == Level::Linearizable => {
                let count = removals.entry((op.key, facts.class(id))).or_default();
                *count += 1;
                *count <= untaken
            }
            Role::TakeAnything => untaken > 0,
            // A failed attempt constrains nothing, but it helps the reader to see one on a kept element.
            Role::Other => parsed.is_impossible(id) || (op.status == Status::Failed && elements.contains(&op.input)),
            Role::Put(element, _) | Role::Take(element, _) | Role::About(element) => elements.contains(&element),
        };
        if is_kept {
            kept.push(*op);
        }
    }
    let mut part = select(subject, kept.into_iter(), None)?;
    narrow(&mut part, history, &elements, |op| listings.contains(&op.call));
    Ok(part)
}

/// Each key with each element that it starts with, if the keys are containers that start from plain lists.
fn initial_elements(history: &History, parsed: &dyn ParsedHistory) -> Option<Vec<(Value, Value)>> {
    if !parsed.facts().shape.is_container() {
        return None;
    }
    let mut elements = Vec::new();
    for key in history.ops.iter().map(|op| op.key).collect::<HashSet<_>>() {
        let Some(initial) = parsed.initial(key).filter(|initial| !initial.is_nil()) else { continue };
        for &item in history.values.as_items(initial)? {
            // A priority queue's item can be a map of an element and its priority.
            if history.values.as_map(item).is_some() {
                return None;
            }
            elements.push((key, item));
        }
    }
    Some(elements)
}

pub(super) fn require_real_time(subject: Subject) -> Result<(), Rejected> {
    require(subject.level == Level::Linearizable, "only a level that keeps real time allows this step")
}

pub(super) fn require_one_key(history: &History) -> Result<(), Rejected> {
    require(history.ops.iter().all(|op| op.key == history.ops[0].key), "the step needs a history of one key")
}

fn ok_operation(history: &History, id: OpId) -> Result<&Op, Rejected> {
    let op = numbered(history, id)?;
    require(op.is_ok(), "the step needs an ok operation")?;
    Ok(op)
}

/// A history of `ops`. It starts from the JSON `start` if that is given, else each key starts as it did.
///
/// An initial value that is a map may be read as one value for every key or as a value by key, depending on the keys
/// that the history has. So this tries several spellings, and keeps the first that gives each key the intended start.
pub(super) fn select(
    subject: Subject,
    ops: impl Iterator<Item = Op>,
    start: Option<String>,
) -> Result<History, Rejected> {
    let (history, is_map) = (subject.history, subject.entry.is_map());
    let ops: Vec<Op> = ops.collect();
    let mut part = history.select(ops.iter().copied());
    if start.is_none() && history.header.initial.is_none() {
        return Ok(part);
    }
    let mut source_keys: Vec<Value> = ops.iter().map(|op| op.key).collect();
    source_keys.sort_unstable();
    source_keys.dedup();
    let start = parse_initial(start.as_deref(), &mut part.values)?;
    let initial_of = initial_for(history, is_map);
    let mut intended = HashMap::default();
    for key in source_keys {
        let initial = start.or_else(|| initial_of(key).map(|initial| part.values.import(&history.values, initial)));
        intended.insert(part.values.import(&history.values, key), initial);
    }

    let whole = start.or(part.header.initial);
    let mut by_key = Vec::new();
    for (&key, &initial) in &intended {
        by_key.extend(key.present().zip(initial).map(<[Value; 2]>::from));
    }
    let prefers_keys = match start {
        Some(start) => !by_key.is_empty() && (is_map || part.values.as_map(start).is_some()),
        None => initials_by_key(history, is_map).is_some() && history.ops.iter().any(|op| op.key != Value::ABSENT),
    };
    let by_key = Some(if by_key.is_empty() && !is_map { Value::NIL } else { part.values.map(by_key) });
    for header in [if prefers_keys { by_key } else { whole }, whole, None] {
        part.header.initial = header;
        let read_back = initial_for(&part, is_map);
        let starts_as_intended = |(&key, &initial): (&Value, &Option<Value>)| {
            subject.entry.starts_alike([read_back(key), initial], &part.values, part.conventions())
        };
        if intended.iter().all(starts_as_intended) {
            drop(read_back);
            return Ok(part);
        }
    }
    Err(Rejected::Invalid("no initial value gives each key that is kept its own start".into()))
}

/// Removes all but `elements` from the results of the operations of `part` that are listings. `elements` are values of
/// `source`.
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
