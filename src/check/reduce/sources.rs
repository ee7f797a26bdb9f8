//! Finds the writes that a counterexample among transactions has to keep, besides the steps that its proof cites.
//!
//! Without them a read would seem to come from nowhere, or from another write than it did. The kernel checks the result.

use foldhash::{HashMap, HashSet};

use crate::kernel::history::{OpId, Status, Step, StepKind};
use crate::kernel::transactions::{DirectAnomaly, Isolation, StepId, Transactions};
use crate::kernel::value::Value;

/// The writes to some keys.
pub(crate) struct Writes<'a> {
    recorded: &'a Transactions<'a>,
    isolation: Isolation,
    by_key: HashMap<Value, KeyWrites>,
}

/// The writes to one key, and the ok transactions among their writers. Both lists are sorted.
#[derive(Default)]
struct KeyWrites {
    all: Vec<StepId>,
    ok_writers: Vec<OpId>,
}

impl<'a> Writes<'a> {
    pub fn to_keys(recorded: &'a Transactions<'a>, isolation: Isolation, keys: impl Iterator<Item = Value>) -> Self {
        let history = recorded.history;
        let mut by_key: HashMap<Value, KeyWrites> = keys.map(|key| (key, KeyWrites::default())).collect();
        for (at, step) in StepId::all(history).filter(|(_, step)| !step.kind.is_read()) {
            if let Some(writes) = by_key.get_mut(&step.key) {
                writes.all.push(at);
                if history.op(at.op).is_ok() {
                    writes.ok_writers.push(at.op);
                }
            }
        }
        Writes { recorded, isolation, by_key }
    }

    /// The `cited` steps and the writes that they need, in ascending order, or `None` if that is over `most` writes.
    /// `anomaly` is the proof that cites them, if it is a direct one.
    pub fn with_sources(&self, anomaly: Option<&DirectAnomaly>, cited: &[StepId], most: usize) -> Option<Vec<StepId>> {
        let recorded = self.recorded;
        let mut cited = cited.to_vec();
        cited.sort_unstable();
        cited.dedup();

        let mut needed: Vec<StepId> = cited.iter().copied().filter(|&at| !self.step(at).kind.is_read()).collect();
        if anomaly.is_some() || recorded.lists || self.isolation.is_dirty() {
            needed.extend(self.of_cited_values(anomaly, &cited));
        } else {
            for &at in &cited {
                let kind = self.step(at).kind;
                if kind.is_read() || kind == StepKind::Insert {
                    needed.extend(self.visible_to(at));
                    needed.extend(self.that_rule_out_others(at));
                }
            }
        }

        let mut kept = HashSet::default();
        while let Some(write) = needed.pop() {
            if !kept.insert(write) {
                continue;
            } else if kept.len() > most {
                return None;
            }
            // Keep its transaction's later writes to the key. Without them, an intermediate write would become the
            // final one.
            if !recorded.lists {
                needed.extend(self.next_by_same_transaction(write));
            }
            needed.extend(recorded.insert_before(write));
            if self.step(write).kind == StepKind::Insert {
                needed.extend(self.visible_to(write));
            }
        }
        cited.extend(kept);
        cited.sort_unstable();
        cited.dedup();
        Some(cited)
    }

    fn step(&self, at: StepId) -> Step {
        at.of(self.recorded.history)
    }

    fn on_key_of(&self, at: StepId) -> &KeyWrites {
        &self.by_key[&self.step(at).key]
    }

    fn next_by_same_transaction(&self, write: StepId) -> Option<StepId> {
        let all = &self.on_key_of(write).all;
        all.get(all.partition_point(|&other| other <= write)).copied().filter(|next| next.op == write.op)
    }

    /// Every write of a value that one of `cited` has. Of a list that was read, only the elements that `anomaly` is
    /// about count: the others can be left out of the list.
    fn of_cited_values(&self, anomaly: Option<&DirectAnomaly>, cited: &[StepId]) -> Vec<StepId> {
        let recorded = self.recorded;
        let (mut found, mut wanted) = (Vec::new(), HashSet::default());
        for &at in cited {
            let Step { kind, key, value } = self.step(at);
            let values = match anomaly {
                _ if kind.is_partial_read() => {
                    found.extend(self.fitting(at));
                    &[]
                }
                _ if !recorded.lists || !kind.is_read() => std::slice::from_ref(&value),
                Some(
                    &(DirectAnomaly::Garbage { element: Some(index), .. }
                    | DirectAnomaly::Duplicate { element: index, .. }),
                ) => recorded.elements(value).get(index as usize..=index as usize).unwrap_or_default(),
                Some(_) => recorded.elements(value),
                None => &[],
            };
            wanted.extend(values.iter().map(|&value| [key, value]));
        }
        let keys: HashSet<Value> = cited.iter().map(|&at| self.step(at).key).collect();
        let all = keys.iter().flat_map(|key| &self.by_key[key].all);
        found.extend(all.filter(|&&at| wanted.contains(&[self.step(at).key, self.step(at).value])));
        found
    }

    /// The writes whose values would explain a read of a register, or an insert.
    fn fitting(&self, read: StepId) -> impl DoubleEndedIterator<Item = StepId> + Clone {
        let step = self.step(read);
        self.on_key_of(read).all.iter().copied().filter(move |&write| self.recorded.fits(&step, self.step(write).value))
    }

    /// The last transaction whose write to the key the level obliges `read` to see.
    fn obliged(&self, read: StepId) -> Option<OpId> {
        self.recorded.last_obliged(self.isolation, &self.on_key_of(read).ok_writers, read.op)
    }

    fn could_see(&self, read: StepId, write: StepId, obliged: Option<OpId>) -> bool {
        self.recorded.could_see(self.isolation.precedence, read.op, Some(write.op), obliged)
    }

    /// The writes that `read` could have seen.
    fn visible_to(&self, read: StepId) -> impl Iterator<Item = StepId> {
        let obliged = self.obliged(read);
        let has_failed = |write: StepId| self.recorded.history.op(write.op).status == Status::Failed;
        self.fitting(read).filter(move |&write| !has_failed(write) && self.could_see(read, write, obliged))
    }

    /// The writes that show why `read` is stale: the write that it was obliged to see, and one committed write of its
    /// value that it could not have seen. With no write of its value at all, a stale read would look like garbage.
    fn that_rule_out_others(&self, read: StepId) -> Vec<StepId> {
        let (recorded, step, obliged) = (self.recorded, self.step(read), self.obliged(read));
        let ruled_out = self.fitting(read).filter(|&write| !self.could_see(read, write, obliged));
        let mut found = Vec::new();
        if ruled_out.clone().next().is_some() || recorded.fits(&step, recorded.initial(step.key)) {
            found.extend(self.on_key_of(read).all.iter().rfind(|write| Some(write.op) == obliged));
        }
        let is_version =
            |&write: &StepId| recorded.history.op(write.op).is_ok() && self.next_by_same_transaction(write).is_none();
        let mut versions = ruled_out.filter(is_version);
        found.extend(versions.clone().rfind(|write| write.op < read.op).or_else(|| versions.next()));
        found
    }
}
