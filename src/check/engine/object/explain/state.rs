//! Stories of an operation that needs a state that the object did not have.

use foldhash::{HashMap, HashSet};

use super::{NearMiss, Story, Suspect};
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

/// The suspect needs one state, and an earlier operation shows that the object was in another.
///
/// In `write 1; write 2; read → 1`, the `source` is the first write and the `witness` is the second.
struct Conflict {
    purpose: Purpose,
    /// An update that left the needed state before the witness, if there is one.
    source: Option<OpId>,
    witness: OpId,
    /// The updates that leave the needed state, and whose times let them come between the witness and the suspect.
    restorers: Vec<OpId>,
}

impl Conflict {
    fn story(&self, predicate: String) -> Story {
        let anomaly = match self.purpose {
            Purpose::Read(_) => Anomaly::StaleRead,
            Purpose::Swap(_) => Anomaly::LostWrite,
            Purpose::Acquire => Anomaly::DoubleAcquire,
            Purpose::Release => Anomaly::UnheldRelease,
        };
        let witnesses = self.source.into_iter().chain([self.witness]);
        Story { is_direct: self.restorers.is_empty(), ..Story::new(anomaly, witnesses, predicate) }
    }
}

impl Suspect<'_> {
    /// The suspect is legal only in `state`, in a model whose updates each leave a known state.
    pub(super) fn observation(&self, state: StateId) -> Option<Story> {
        let (purpose, sources) = (self.purpose()?, self.sources(state)?);
        let are_all_too_late = sources.iter().all(|&source| self.precedes(self.id, source));
        if are_all_too_late && self.hinted.machine(self.op.key).initial() != state {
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
        let conflict = self.conflict(state)?;
        Some(conflict.story(format!("{} {}", self.contradiction(&conflict), self.why_not_restored(&conflict))))
    }

    /// As [`Suspect::observation`], with the updates that would make the suspect legal. `search` is given the witness.
    pub(super) fn near_miss(&self, search: impl FnOnce(OpId) -> Option<NearMiss>) -> Option<Story> {
        let conflict = self.conflict(needed(self.hinted.effect(self.id))?)?;
        if !self.can_be_restored(&conflict) {
            return None;
        }
        let NearMiss { mut between, wronged, overtaken_by } = search(conflict.witness)?;
        between.retain(|&op| self.history.op(op).key == self.op.key && !self.hinted.is_read_only(op));
        let updates = self.shortest_legal_end(conflict.witness, &between)?;
        let cited: Vec<String> = updates.iter().map(|&op| self.cite(op)).collect();
        let obstacle = match overtaken_by {
            Some(later) => {
                let (wronged, later) = (self.cite(wronged), self.cite(later));
                format!("that order puts {wronged} after {later}, which began only after it had completed")
            }
            None => format!("that leaves {} unexplained", self.cite(wronged)),
        };
        Some(conflict.story(format!(
            "{} It would be legal if {} had come between the two, but {obstacle}.",
            self.contradiction(&conflict),
            cited.join(" and then ")
        )))
    }

    /// The fewest last ones of `updates` that the model takes from the state after `witness` to one that allows the
    /// suspect. `None` if they are too many to list.
    fn shortest_legal_end<'u>(&self, witness: OpId, updates: &'u [OpId]) -> Option<&'u [OpId]> {
        let (start, mut machine) = (self.shown(witness)?, self.hinted.machine(self.op.key));
        for count in 1..=updates.len().min(MOST_LISTED) {
            let end = &updates[updates.len() - count..];
            let mut states = vec![start];
            for &op in end.iter().chain([&self.id]) {
                for state in std::mem::take(&mut states) {
                    states.extend(machine.step(state, self.hinted.class(op)?));
                }
            }
            if !states.is_empty() {
                return Some(end);
            }
        }
        None
    }

    /// The updates that leave `state`. `None` if some update leaves a state that is not known.
    fn sources(&self, state: StateId) -> Option<Vec<OpId>> {
        let hinted = self.hinted;
        if self.others.iter().any(|&op| !hinted.is_read_only(op) && left(hinted.effect(op)).is_none()) {
            return None;
        }
        Some(self.those(|op| left(hinted.effect(op)) == Some(state)))
    }

    fn conflict(&self, state: StateId) -> Option<Conflict> {
        let (purpose, mut sources) = (self.purpose()?, self.sources(state)?);
        sources.retain(|&source| !self.precedes(self.id, source));
        let sources_after =
            |witness| -> Vec<OpId> { sources.iter().copied().filter(|&it| !self.precedes(it, witness)).collect() };
        let witness = self.sign_of_change(state, |witness| sources_after(witness).is_empty())?;
        let restorers = sources_after(witness);
        // Unless another operation shows the same state, nothing simple keeps a restorer from explaining this one.
        let competes =
            |&op: &OpId| self.history.op(op).is_ok() && self.shown(op) == Some(state) && !self.precedes(witness, op);
        if !restorers.is_empty() && !self.others.iter().any(competes) {
            return None;
        }
        let source = sources.iter().copied().rfind(|&source| self.precedes(source, witness));
        Some(Conflict { purpose, source, witness, restorers })
    }

    /// Whether the updates that may come between the witness and the suspect can lead to the state that it needs.
    ///
    /// A pending `cas [2 3]` cannot restore 3 if the witness wrote 1 and nothing writes 2. This may say yes where no
    /// order does it, but never no where one does.
    fn can_be_restored(&self, conflict: &Conflict) -> bool {
        let mut reachable = Vec::from_iter(self.shown(conflict.witness));
        let mut successors: HashMap<StateId, Vec<StateId>> = HashMap::default();
        for op in self.those(|op| !self.precedes(op, conflict.witness) && !self.precedes(self.id, op)) {
            match (needed(self.hinted.effect(op)), left(self.hinted.effect(op))) {
                (Some(from), Some(to)) => successors.entry(from).or_default().push(to),
                (None, Some(to)) => reachable.push(to),
                (_, None) => {}
            }
        }
        let mut reached = HashSet::default();
        while let Some(state) = reachable.pop() {
            reached.insert(state);
            reachable.extend(successors.remove(&state).unwrap_or_default());
        }
        needed(self.hinted.effect(self.id)).is_some_and(|state| reached.contains(&state))
    }

    /// `None` for a refused acquire or removal, whose `false` is no value that anyone writes, and for an update
    /// with no argument that is not a lock's.
    fn purpose(&self) -> Option<Purpose> {
        let (op, values) = (self.op, &self.history.values);
        if self.hinted.is_read_only(self.id) {
            let can_be_refused = matches!(&*values.label(op.f), "acquire" | "lock" | "remove" | "delete");
            return (!can_be_refused || op.output != Value::FALSE).then_some(Purpose::Read(op.output));
        }
        if op.input.is_nil() && op.output != Value::FALSE {
            return match &*values.label(op.f) {
                "release" | "unlock" => Some(Purpose::Release),
                "acquire" | "lock" => Some(Purpose::Acquire),
                _ => None,
            };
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

    fn contradiction(&self, &Conflict { purpose, witness, .. }: &Conflict) -> String {
        let before = format!("{} had completed before it began.", self.cite(witness));
        match purpose {
            Purpose::Read(_) if self.hinted.is_read_only(witness) => {
                format!("disagrees with {}, which had completed before it began.", self.cite(witness))
            }
            Purpose::Read(_) => format!("is stale: {before}"),
            Purpose::Swap(value) => {
                let needed = self.history.values.brief(value);
                format!("succeeded, but was bound to fail: it needs the value {needed}, and {before}")
            }
            Purpose::Acquire => format!("succeeded while the lock was held: {before}"),
            Purpose::Release => format!("succeeded, but was bound to fail: {before}"),
        }
    }

    /// Why nothing brought back the state that the suspect needs.
    fn why_not_restored(&self, conflict: &Conflict) -> String {
        let update = match conflict.purpose {
            Purpose::Read(value) | Purpose::Swap(value) => format!("write of {}", self.history.values.brief(value)),
            Purpose::Acquire => "release".to_owned(),
            Purpose::Release => "acquire".to_owned(),
        };
        let restorers = &conflict.restorers;
        if restorers.is_empty() {
            return format!("No {update} could have come between the two.");
        }
        let mut listed: Vec<String> = restorers.iter().take(MOST_LISTED).map(|&op| self.cite(op)).collect();
        if restorers.len() > MOST_LISTED {
            listed.push(format!("one of {} more", restorers.len() - MOST_LISTED));
        }
        let obstacle = if self.can_be_restored(conflict) {
            "no legal order of all the operations has it there"
        } else {
            "it could not have succeeded there: nothing could have supplied the value that it needs"
        };
        format!("The only {update} that may have run between the two is {}, but {obstacle}.", listed.join(" or "))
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
            let state = *machine.step(state, hinted.class(update)?).first()?;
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
