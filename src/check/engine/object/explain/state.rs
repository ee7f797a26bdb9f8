//! Stories of an operation that needs a state that the object did not have.

use super::{Story, Suspect};
use crate::check::model::{StateId, left, needed};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;
use crate::kernel::verdict::Anomaly;

/// The most operations that a sentence lists.
const MOST_LISTED: usize = 5;
/// How many updates back the story of an outdated read may begin.
const RECENT_UPDATES: usize = 64;

/// What an operation that needs one state is doing.
#[derive(Clone, Copy)]
enum Purpose {
    Read(Value),
    /// An update, such as a cas, that succeeds only on this value.
    Swap(Value),
    Acquire,
    Release,
}

impl Suspect<'_> {
    /// The suspect is legal only in `state`, in a model whose updates each leave a known state.
    pub(super) fn observation(&self, state: StateId) -> Option<Story> {
        let (hinted, purpose) = (self.hinted, self.purpose()?);
        if self.others.iter().any(|&op| !hinted.is_read_only(op) && left(hinted.effect(op)).is_none()) {
            return None;
        }
        let sources = self.those(|op| left(hinted.effect(op)) == Some(state));
        let timely: Vec<OpId> = sources.iter().copied().filter(|&source| !self.precedes(self.id, source)).collect();
        if timely.is_empty() && hinted.machine(self.op.key).initial() != state {
            return Some(match purpose {
                Purpose::Read(value) | Purpose::Swap(value) => self.unsourced(value, &sources, "written"),
                Purpose::Acquire => Story::new(
                    Anomaly::DoubleAcquire,
                    sources,
                    "succeeded, but the lock was held and nobody had released it.",
                ),
                Purpose::Release => {
                    Story::new(Anomaly::UnheldRelease, sources, "succeeded, but nobody had acquired the lock.")
                }
            });
        }

        let in_between = |witness| -> Vec<OpId> {
            timely.iter().copied().filter(|&source| !self.precedes(source, witness)).collect()
        };
        let witness = self.sign_of_change(state, |witness| in_between(witness).is_empty())?;
        let rescuers = in_between(witness);
        // Unless another operation needs the same state, nothing simple keeps a rescuer from explaining this one.
        let competes =
            |&op: &OpId| self.history.op(op).is_ok() && self.shown(op) == Some(state) && !self.precedes(witness, op);
        if !rescuers.is_empty() && !self.others.iter().any(competes) {
            return None;
        }
        let anomaly = match purpose {
            Purpose::Read(_) => Anomaly::StaleRead,
            Purpose::Swap(_) => Anomaly::LostWrite,
            Purpose::Acquire => Anomaly::DoubleAcquire,
            Purpose::Release => Anomaly::UnheldRelease,
        };
        let source = timely.iter().copied().rfind(|&source| self.precedes(source, witness));
        let predicate = format!("{} {}", self.conflict(purpose, witness), self.no_rescue(purpose, &rescuers));
        Some(Story {
            is_direct: rescuers.is_empty(),
            ..Story::new(anomaly, source.into_iter().chain([witness]), predicate)
        })
    }

    /// `None` for a refused acquire or removal, whose `false` is no value that anyone writes.
    fn purpose(&self) -> Option<Purpose> {
        let (op, values) = (self.op, &self.history.values);
        if self.hinted.is_read_only(self.id) {
            let can_be_refused = matches!(&*values.label(op.f), "acquire" | "lock" | "remove" | "delete");
            return (!can_be_refused || op.output != Value::FALSE).then_some(Purpose::Read(op.output));
        }
        if op.input.is_nil() && op.output != Value::FALSE {
            let releases = matches!(&*values.label(op.f), "release" | "unlock");
            return Some(if releases { Purpose::Release } else { Purpose::Acquire });
        }
        match values.as_pair(op.input) {
            Some([expected, _]) if op.f == Value::CAS => Some(Purpose::Swap(expected)),
            _ => Some(Purpose::Swap(op.output)),
        }
    }

    /// The state that the object has just after `op`, if that is known.
    fn shown(&self, op: OpId) -> Option<StateId> {
        left(self.hinted.effect(op)).or(needed(self.hinted.effect(op)))
    }

    /// An earlier operation which shows that the object was not in `state`, if possible one that `is_conclusive`.
    ///
    /// An update makes the plainest story. Failing that, a read shows as well that the state had moved on.
    fn sign_of_change(&self, state: StateId, is_conclusive: impl Fn(OpId) -> bool) -> Option<OpId> {
        let signs = self.those(|op| self.shown(op).is_some_and(|other| other != state) && self.precedes(op, self.id));
        let last = signs.last().copied();
        let last_update = signs.iter().copied().rfind(|&op| !self.hinted.is_read_only(op));
        last_update.into_iter().chain(last).find(|&sign| is_conclusive(sign)).or(last)
    }

    fn conflict(&self, purpose: Purpose, witness: OpId) -> String {
        let before = format!("{} had completed before it began.", self.cite(witness));
        match purpose {
            Purpose::Read(_) if self.hinted.is_read_only(witness) => {
                format!("disagrees with {}, which had completed before it began.", self.cite(witness))
            }
            Purpose::Read(_) => format!("is stale: {before}"),
            Purpose::Swap(value) => {
                format!(
                    "succeeded, but was bound to fail: it needs the value {}, and {before}",
                    self.history.values.brief(value)
                )
            }
            Purpose::Acquire => format!("succeeded while the lock was held: {before}"),
            Purpose::Release => format!("succeeded, but was bound to fail: {before}"),
        }
    }

    /// Why nothing brought back the state that the suspect needs. `rescuers` might have, going by their times alone.
    fn no_rescue(&self, purpose: Purpose, rescuers: &[OpId]) -> String {
        let rescue = match purpose {
            Purpose::Read(value) | Purpose::Swap(value) => format!("write of {}", self.history.values.brief(value)),
            Purpose::Acquire => "release".to_owned(),
            Purpose::Release => "acquire".to_owned(),
        };
        if rescuers.is_empty() {
            return format!("No {rescue} could have come between the two.");
        }
        let mut listed: Vec<String> = rescuers.iter().take(MOST_LISTED).map(|&op| self.cite(op)).collect();
        if rescuers.len() > MOST_LISTED {
            listed.push(format!("one of {} more", rescuers.len() - MOST_LISTED));
        }
        format!(
            "It would be legal if {} had come between the two, but every order that allows that leaves another result unexplained.",
            listed.join(" or ")
        )
    }

    /// A read, in any model, that the start or some update alone would explain, but for a later update.
    pub(super) fn outdated_read(&self) -> Option<Story> {
        let hinted = self.hinted;
        if !hinted.is_read_only(self.id) {
            return None;
        }
        let read = hinted.class(self.id)?;
        let updates = self.those(|op| !hinted.is_read_only(op) && self.precedes(op, self.id));
        let updates = &updates[updates.len().saturating_sub(RECENT_UPDATES)..];
        let mut machine = hinted.machine(self.op.key);
        let initial = machine.initial();
        let start = machine.allows(initial, read).then_some(Origin { update: None, state: initial });
        let mut after = |state, update| {
            let mut next = Vec::new();
            machine.step(state, hinted.class(update)?, &mut next);
            let state = *next.first()?;
            Some(After { state, explains_read: machine.allows(state, read) })
        };

        let mut origins = Vec::new();
        for &update in updates.iter().rev() {
            if let Some(After { state, explains_read: true }) = after(initial, update) {
                origins.push(Origin { update: Some(update), state });
            }
        }
        for origin in origins.into_iter().chain(start) {
            for &missed in updates.iter().rev() {
                let is_later = origin.update.is_none_or(|update| self.precedes(update, missed));
                if is_later && after(origin.state, missed).is_some_and(|after| !after.explains_read) {
                    let predicate = format!(
                        "is stale: {} had completed before it began, and no order of the others brings back what it saw.",
                        self.cite(missed)
                    );
                    return Some(Story::new(Anomaly::StaleRead, origin.update.into_iter().chain([missed]), predicate));
                }
            }
        }
        None
    }
}

/// A state in which the read would be legal: the initial one, or what one update makes of that.
struct Origin {
    update: Option<OpId>,
    state: StateId,
}

struct After {
    state: StateId,
    explains_read: bool,
}
