//! Sets aside what earlier findings blame, so that the rest of a history can be decided.
//!
//! Nothing here can turn a consistent history into a violation, so a violation in the rest is one in the history.
//! Operations keep their numbers: one that is taken out stays in place as an operation that failed.

use foldhash::HashSet;

use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, Op, OpId, Status};
use crate::kernel::model::{Entry, Family, Role};
use crate::kernel::objects::verify::Subject;
use crate::kernel::transactions::{Expansion, Isolation, StepId, Transactions};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Rejected, SetAside};

/// What is left of `history` without `aside`, if that is allowed at `level`.
pub(crate) fn apply(history: &History, entry: &Entry, level: Level, aside: &SetAside) -> Result<History, Rejected> {
    let SetAside { results, elements, reads, list_elements } = aside;
    let readers = reads.iter().chain(list_elements.iter().map(|(read, _)| read)).map(|read| &read.op);
    let mut named = results.iter().chain(elements).chain(readers);
    if let Some(id) = named.find(|&&id| id as usize >= history.ops.len()) {
        return invalid(format!("there is no operation {id}"));
    }
    // Under a rule, removing an operation can create a violation. For example, if the last read of a set is removed, an
    // earlier read becomes the final one, and may lack elements.
    if entry.rule(level).is_some() || level == Level::Invariant {
        return invalid(format!("nothing can be set aside at the level {level}"));
    }
    let is_of_transactions = entry.family == Family::Transaction;
    let suits_model = if is_of_transactions {
        // A transaction normally loses single reads, not its whole result. The exception is a history of rows or of an
        // ordered map. There an insert, for example, implies a read of its key, but has no read step to remove.
        (results.is_empty() || Expansion::is_needed(history)) && elements.is_empty()
    } else {
        reads.is_empty() && list_elements.is_empty()
    };
    if !suits_model {
        return invalid(format!("what is set aside is not of a kind that {} has", entry.name));
    }

    let mut rest = history.clone();
    // A pending operation can do whatever it did when it was ok.
    for &id in results {
        let op = &mut rest.ops[id as usize];
        if op.is_ok() {
            *op = op.without_result();
        }
    }
    if !elements.is_empty() {
        let elements: Vec<OpId> = elements.iter().copied().collect();
        Subject::with(history, entry, level, &Budget::default(), |whole| drop_elements(whole, &elements, &mut rest))?;
    }
    if is_of_transactions {
        drop_steps(history, level, aside, &mut rest)?;
    }
    Ok(rest)
}

/// Each of `ids` names an element on one key. Removes all operations on those elements, and removes the elements from
/// the results that list the collection.
///
/// The [`Shape`](crate::kernel::model::Shape) of a collection allows that if it starts empty. Read-only operations that
/// may depend on any element must be removed too, such as a put that was refused because a bounded queue was full.
fn drop_elements(whole: Subject, ids: &[OpId], rest: &mut History) -> Result<(), Rejected> {
    let (history, parsed) = (whole.history, whole.ordered()?);
    let facts = parsed.facts();
    if !facts.has_elements() || !facts.starts_empty {
        return invalid("elements can be set aside only from a collection that starts empty");
    }
    let dropped: HashSet<[Value; 2]> =
        ids.iter().filter_map(|&id| Some([history.op(id).key, facts.element(id)?])).collect();
    let keys: HashSet<Value> = dropped.iter().map(|&[key, _]| key).collect();
    for (id, op) in history.numbered() {
        if !keys.contains(&op.key) || facts.class(id).is_none() {
            continue;
        }
        let left = &mut rest.ops[id as usize];
        match facts.role(id) {
            Role::Put(element, _) | Role::Take(element, _) | Role::About(element) => {
                if dropped.contains(&[op.key, element]) {
                    take_out(left);
                }
            }
            Role::Lists => {
                if let Some(listed) = history.values.as_items(op.output).filter(|_| left.is_ok()) {
                    let is_kept = |element: &Value| !dropped.contains(&[op.key, *element]);
                    let kept: Vec<Value> = listed.iter().copied().filter(is_kept).collect();
                    left.output = rest.values.list(&kept);
                }
            }
            Role::Other if facts.only_reads(id) => take_out(left),
            Role::Other => return invalid("an update concerns no one element"),
            Role::TakeNothing | Role::TakeAnything => {}
        }
    }
    Ok(())
}

/// Removes `aside.reads` from their transactions. Removes `aside.list_elements` from the lists that were read, together
/// with every append of them.
///
/// This is sound because any legal execution of `history` is also a legal execution of `rest`, with the same order of
/// commits and fewer dependencies.
fn drop_steps(history: &History, level: Level, aside: &SetAside, rest: &mut History) -> Result<(), Rejected> {
    let expansion = Expansion::of(history).or_else(|undecided| invalid(undecided.cause))?;
    let recorded = Transactions::expanded(&expansion).or_else(|malformed| invalid(malformed.to_string()))?;
    let read_at = |at: StepId| match history.steps_of(history.op(at.op)).get(at.step as usize) {
        Some(step) if step.kind.is_read() && history.op(at.op).is_ok() => Ok(*step),
        _ => invalid(format!("step {} of operation {} is not a read with a result", at.step, at.op)),
    };
    let keys_read: HashSet<Value> =
        aside.reads.iter().map(|&at| Ok(read_at(at)?.key)).collect::<Result<_, Rejected>>()?;
    // Under read-uncommitted, reads of a list that disagree leave its appends unordered. Dropping a part of what they
    // saw could give the appends an order, so there every read of the key goes.
    let drops_whole_keys = recorded.lists && Isolation::of(level).is_some_and(Isolation::is_dirty);
    let mut removed_items = HashSet::default();
    for &(at, index) in &aside.list_elements {
        let read = read_at(at)?;
        match recorded.elements(read.value).get(index as usize) {
            Some(&element) if recorded.lists && !drops_whole_keys => removed_items.insert([read.key, element]),
            _ => return invalid(format!("element {index} of the read on line {} cannot go", history.op(at.op).line())),
        };
    }
    let shortened: HashSet<Value> = removed_items.iter().map(|&[key, _]| key).collect();

    rest.steps.clear();
    rest.step_lines.clear();
    for (id, op) in (0..).zip(&mut rest.ops) {
        let own = history.steps_of(op);
        let line = |number| history.step_line(history.op(id), number);
        op.first_step = rest.steps.len() as u32;
        for (number, mut step) in (0..).zip(own.iter().copied()) {
            if !step.kind.is_read() {
                if !removed_items.contains(&[step.key, step.value]) {
                    rest.steps.push(step);
                    rest.step_lines.extend(line(number));
                }
                continue;
            }
            let is_named = || aside.reads.contains(&StepId { op: id, step: number });
            if keys_read.contains(&step.key) && (drops_whole_keys || is_named()) {
                continue;
            }
            if op.is_ok() && shortened.contains(&step.key) && !step.value.is_nil() {
                // The initial list is nobody's append, and stays whole.
                let (list, added) = (recorded.elements(step.value), recorded.added(step.key, step.value));
                let kept = added.iter().filter(|&&element| !removed_items.contains(&[step.key, element]));
                let left: Vec<Value> = list[..list.len() - added.len()].iter().chain(kept).copied().collect();
                step.value = rest.values.list(&left);
            }
            rest.steps.push(step);
            rest.step_lines.extend(line(number));
        }
        op.step_count = rest.steps.len() as u32 - op.first_step;
        if op.step_count == 0 && !own.is_empty() {
            take_out(op);
        }
    }
    Ok(())
}

fn take_out(op: &mut Op) {
    op.status = Status::Failed;
    op.output = Value::ABSENT;
}

fn invalid<T>(cause: impl Into<String>) -> Result<T, Rejected> {
    Err(Rejected::Invalid(cause.into()))
}
