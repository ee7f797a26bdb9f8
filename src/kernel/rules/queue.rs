//! A queue at `eventual`: it gives only what was enqueued, and once it is found empty it has given all of that.
//!
//! As in Jepsen's `total-queue`, order does not matter and an element may be delivered twice. The queue is drained if a
//! `drain`, or a `dequeue` that found nothing, began after every acknowledged `enqueue`. A pending `dequeue` can have
//! taken one element, and a pending `drain` any number.

use foldhash::HashSet;

use super::offers::Offers;
use super::{Breaches, Grounds, Key, Rule, require_a_final_read};
use crate::kernel::history::{Level, Op, OpId, Status};
use crate::kernel::model::Call;
use crate::kernel::objects::Claim;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Reason, Undecided};

/// A `drain` is no single operation of the model, so the rule says for itself what it admits.
pub(crate) const RULE: Rule = Rule {
    level: Level::Eventual,
    admits: Some(|_, op| matches!(op.f, Value::ENQUEUE | Value::DEQUEUE | Value::DRAIN | Value::PEEK)),
    scan,
};

const TAKING: [Value; 2] = [Value::DEQUEUE, Value::DRAIN];

/// The elements that an ok operation gave.
enum Given<'a> {
    One([Value; 1]),
    Many(&'a [Value]),
}

impl Given<'_> {
    fn elements(&self) -> &[Value] {
        match self {
            Given::One(element) => element,
            Given::Many(elements) => elements,
        }
    }
}

/// `None` if the result is of no form that the function gives.
fn given<'a>(key: &Key<'a>, op: &Op) -> Option<Given<'a>> {
    if op.f == Value::DRAIN {
        return key.listed(op.output).map(Given::Many);
    }
    match Call::of(key.history, op).taken().ok()?.flatten() {
        Some(element) => Some(Given::One([element])),
        None => Some(Given::Many(&[])),
    }
}

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let initial = key.initial_elements()?;
    let mut offers = Offers::new(key, "enqueue", initial);
    for (id, enqueue) in key.calling(&[Value::ENQUEUE]) {
        offers.add(id, enqueue);
    }
    let mut deliveries = vec![0; offers.all.len()];
    let mut last_emptied = None;
    for (id, op) in key.completed(&[Value::DEQUEUE, Value::DRAIN, Value::PEEK]) {
        let Some(given) = given(key, op) else {
            breaches.add_malformed(key, id);
            let cause = format!("nobody can say what {} took, nor therefore what is lost", key.mention(id));
            return Err(Undecided::new(Reason::PendingOperations, cause));
        };
        let takes = op.f != Value::PEEK;
        offers.trace(id, given.elements(), breaches, |number| deliveries[number] += u32::from(takes));
        if op.f == Value::DRAIN || (takes && given.elements().is_empty()) {
            last_emptied = Some(id);
        }
    }
    let last_enqueued = key.completed(&[Value::ENQUEUE]).map(|(_, enqueue)| enqueue.ret).max();
    match last_emptied {
        Some(drain) if Some(key.history.op(drain).call) > last_enqueued => {
            find_losses(key, &offers, deliveries, drain, breaches)
        }
        _ => require_a_final_read(false),
    }
}

/// Matches each delivery with a copy of its element that was surely in the queue. The unmatched copies are lost, unless
/// pending removals can have taken them.
fn find_losses(
    key: &Key,
    offers: &Offers,
    mut deliveries: Vec<u32>,
    drain: OpId,
    breaches: &mut Breaches,
) -> Result<(), Undecided> {
    let mut spend_delivery = |element| match offers.number(element) {
        Some(number) if deliveries[number] > 0 => {
            deliveries[number] -= 1;
            true
        }
        _ => false,
    };
    let (mut lost, mut lost_initial) = (Vec::new(), Vec::new());
    for (id, enqueue) in key.completed(&[Value::ENQUEUE]) {
        if !spend_delivery(enqueue.input) {
            lost.push(id);
        }
    }
    for &element in key.initial_elements()? {
        if !spend_delivery(element) {
            lost_initial.push(element);
        }
    }
    let pending: Vec<OpId> =
        key.calling(&TAKING).filter(|(_, op)| op.status == Status::Pending).map(|(id, _)| id).collect();
    let count = lost.len() + lost_initial.len();
    if count <= pending.len() {
        return Ok(());
    }
    if let Some(&unfinished) = pending.iter().find(|&&id| key.history.op(id).f == Value::DRAIN) {
        let cause = format!("{count} elements were not delivered, but {} may have taken them", key.mention(unfinished));
        return Err(Undecided::new(Reason::PendingOperations, cause));
    }
    // The counterexample needs only one more lost element than the pending dequeues can have taken.
    lost.truncate(pending.len() + 1);
    lost_initial.truncate(pending.len() + 1 - lost.len());
    breaches.add_claim(Anomaly::LostElement, Claim::Undelivered(lost.clone(), drain), || {
        let example = match lost.first() {
            Some(&enqueue) => format!("that of {}", key.history.cite(enqueue)),
            None => format!("the initial {}", key.quote(lost_initial[0])),
        };
        let loss = match (count, pending.len()) {
            (1, _) => format!("an element was never delivered: {example}"),
            (_, 0) => format!("at least {count} elements were never delivered, such as {example}"),
            (_, excuses) => format!(
                "at least {count} elements were never delivered, such as {example}, and pending dequeues can have taken \
                 only {excuses}"
            ),
        };
        let elements = lost.iter().map(|&id| key.history.op(id).input).chain(lost_initial).collect();
        (format!("{} emptied the queue, but {loss}.", key.mention(drain)), grounds(key, elements))
    });
    Ok(())
}

/// The operations that a counterexample keeps: all that surely enqueued one of `elements`, and all that may have taken
/// one.
fn grounds(key: &Key, elements: HashSet<Value>) -> Grounds {
    let concerns = |op: &Op| match (op.f, op.status) {
        (Value::ENQUEUE, Status::Ok) => elements.contains(&op.input),
        (Value::DEQUEUE | Value::DRAIN, Status::Pending) => true,
        (Value::DEQUEUE | Value::DRAIN, Status::Ok) => {
            given(key, op).is_some_and(|given| given.elements().iter().any(|element| elements.contains(element)))
        }
        _ => false,
    };
    let ops: Vec<OpId> = key.all().filter(|(_, op)| concerns(op)).map(|(id, _)| id).collect();
    Grounds::of_elements(elements).and_ops(ops)
}
