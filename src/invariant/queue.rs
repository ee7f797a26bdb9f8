//! A drained queue has delivered all that it acknowledged, and nothing that nobody tried to enqueue.
//!
//! As in Jepsen's `total-queue`, delivering an element twice is allowed.

use foldhash::HashMap;

use super::Key;
use crate::history::{Op, OpId, Status};
use crate::model::delivered;
use crate::value::Value;
use crate::verdict::{Claim, DATA_INCONSISTENCY, Finding, Judgement, Reason, Undecided};

const TAKING: [Value; 2] = [Value::DEQUEUE, Value::DRAIN];

pub(super) fn judge(key: &Key) -> Judgement {
    let (history, values) = (key.history, &key.history.values);
    // Each element's first attempt, and how often it was delivered.
    let initial = key.initial.and_then(|list| values.as_items(list)).unwrap_or_default();
    let mut elements: HashMap<Value, (u32, u32)> = initial.iter().map(|&element| (element, (0, 0))).collect();
    key.calling(&[Value::ENQUEUE]).for_each(|(_, op)| _ = elements.entry(op.input).or_insert((op.call, 0)));
    // The operation that last found the queue empty.
    let mut emptied: Option<(OpId, &Op)> = None;
    for (id, op) in key.completed(&TAKING) {
        let Some(items) = delivered(history, op) else { return Judgement::Broken(Finding::malformed(history, id)) };
        if items.is_empty() || op.f == Value::DRAIN {
            emptied = Some((id, op));
        }
        for item in values.sorted(&items) {
            let Some((_, deliveries)) = elements.get_mut(&item).filter(|element| element.0 < op.ret) else {
                let account = format!(
                    "{} gave {}, which nobody had tried to enqueue. {DATA_INCONSISTENCY}",
                    history.cite(id),
                    values.brief(item)
                );
                return Judgement::Broken(Finding::claimed(history, "garbage-read", Claim::Invented(id), &account));
            };
            *deliveries += 1;
        }
    }
    let drained = emptied.filter(|(_, last)| key.completed(&[Value::ENQUEUE]).all(|(_, op)| op.ret < last.call));
    let Some((drain, _)) = drained else { return Judgement::no_final_read() };
    let mut undelivered = |op: &Op| {
        elements
            .get_mut(&op.input)
            .is_some_and(|element| element.1.checked_sub(1).map(|left| element.1 = left).is_none())
    };
    let mut lost: Vec<OpId> =
        key.completed(&[Value::ENQUEUE]).filter(|(_, op)| undelivered(op)).map(|(id, _)| id).collect();
    let pending: Vec<_> = key.calling(&TAKING).filter(|(_, op)| op.status == Status::Pending).collect();
    if lost.len() <= pending.len() {
        return Judgement::Holds;
    } else if let Some((id, _)) = pending.iter().find(|(_, op)| op.f == Value::DRAIN) {
        let advice =
            format!("{} elements were not delivered, but {} may have taken them", lost.len(), history.cite(*id));
        return Judgement::Open(Undecided::new(Reason::PendingOperations, advice));
    }
    let excuse =
        if pending.is_empty() { String::new() } else { format!(", and only {} dequeues are pending", pending.len()) };
    let account = format!(
        "{} emptied the queue, but {} acknowledged elements were never delivered{excuse}. The first is that of {}.",
        history.cite(drain),
        lost.len(),
        history.cite(lost[0])
    );
    lost.truncate(pending.len() + 1);
    Judgement::Broken(Finding::claimed(history, "lost-element", Claim::Undelivered(lost, drain), &account))
}
