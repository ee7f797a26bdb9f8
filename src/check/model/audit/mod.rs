//! Tests a model's hints against its `step`, for the authors of models.
//!
//! It takes a history's first distinct operations as samples, and runs them in every order, breadth first, to reach a
//! few hundred states. In each state it checks what the hints claim. For example, an operation that is declared `Reads`
//! must leave the state as it was.

mod effects;
mod shapes;

use foldhash::HashSet;

use super::Hints;
use crate::kernel::history::{History, Op, OpId};
use crate::kernel::model::{Call, Entry, Mistake, ParseError, ParsedHistory};

/// Some hints are tested on each pair of operations in each state. These two limits keep that to a few million steps.
const MOST_OPERATIONS: usize = 48;
const MOST_STATES: usize = 300;

/// How much was tested. No false hint was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HintsTested {
    /// The distinct operations tried, counting the pending form of each completed one.
    pub operations: usize,
    /// The states that each was tried in.
    pub states: usize,
}

/// A hint that `step` contradicts, or a reason why none could be tested.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{method}` is wrong: {why}")]
pub struct FalseHint {
    /// The method of the model that is at fault.
    pub method: &'static str,
    /// The operations that show it.
    pub why: String,
}

impl From<Mistake> for FalseHint {
    fn from(mistake: Mistake) -> FalseHint {
        FalseHint { method: "step", why: mistake.0 }
    }
}

/// An operation of the history, parsed.
struct Sample<M: Hints> {
    recorded: Op,
    op: M::Op,
    /// How a message names it.
    name: String,
}

/// A state, with the samples that lead to it from the initial one.
struct Reached<M: Hints> {
    state: M::State,
    path: Vec<usize>,
}

struct Audit<'a, M: Hints> {
    model: &'a M,
    history: &'a History,
    samples: Vec<Sample<M>>,
    /// The nearest first, so that a message has the shortest path.
    reached: Vec<Reached<M>>,
}

pub(super) fn test<M: Hints>(entry: &Entry, history: &History) -> Result<HintsTested, FalseHint> {
    let parsed = entry.parse_as::<M>(history).map_err(|error| match error {
        ParseError::Initial(why) => FalseHint { method: "initial", why },
        ParseError::Op(id, unfit) => {
            FalseHint { method: "parse", why: format!("it refuses {}: {unfit:?}", history.cite(id)) }
        }
    })?;
    let mut audit = Audit { model: parsed.specification(), history, samples: Vec::new(), reached: Vec::new() };
    let usable = history.numbered().filter(|&(id, _)| parsed.class(id).is_some());
    let Some((_, first)) = usable.clone().next() else {
        return Err(FalseHint { method: "parse", why: "the history has no operation that it accepts".into() });
    };
    let mut completions = Vec::new();
    for (id, op) in usable {
        if audit.samples.len() < MOST_OPERATIONS
            && let Some(completed) = audit.sample(id, *op)
            && op.is_ok()
        {
            completions.push((completed, audit.sample(id, op.reopened())));
        }
    }
    audit.explore(parsed.start(first.key))?;
    for (completed, pending) in completions {
        audit.test_pending_form(completed, pending)?;
    }
    audit.test_effects()?;
    audit.test_shape()?;
    Ok(HintsTested { operations: audit.samples.len(), states: audit.reached.len() })
}

impl<M: Hints> Audit<'_, M> {
    /// The number of the sample that `recorded` parses to, which is added if it is new.
    fn sample(&mut self, id: OpId, recorded: Op) -> Option<usize> {
        let op = self.model.parse(&Call::of(self.history, &recorded)).ok()?;
        if let Some(known) = self.samples.iter().position(|sample| sample.op == op) {
            return Some(known);
        }
        let is_reopened = recorded.status != self.history.op(id).status;
        let name = format!("{}{}", self.history.cite(id), if is_reopened { " left pending" } else { "" });
        self.samples.push(Sample { recorded, op, name });
        Some(self.samples.len() - 1)
    }

    fn explore(&mut self, start: M::State) -> Result<(), FalseHint> {
        let mut seen = HashSet::from_iter([start.clone()]);
        self.reached.push(Reached { state: start, path: Vec::new() });
        let mut next = 0;
        while next < self.reached.len() && self.reached.len() < MOST_STATES {
            for number in 0..self.samples.len() {
                for state in self.outcomes(&self.reached[next].state, &self.samples[number])? {
                    if seen.insert(state.clone()) {
                        let path = [&self.reached[next].path[..], &[number]].concat();
                        self.reached.push(Reached { state, path });
                    }
                }
            }
            next += 1;
        }
        Ok(())
    }

    fn outcomes(&self, state: &M::State, sample: &Sample<M>) -> Result<Vec<M::State>, FalseHint> {
        Ok(self.model.step(state.clone(), &sample.op)?.into_iter().collect())
    }

    /// The states that `samples` can lead to, one after another.
    fn run(&self, state: &M::State, samples: &[&Sample<M>]) -> Result<HashSet<M::State>, FalseHint> {
        let mut states = HashSet::from_iter([state.clone()]);
        for sample in samples {
            for state in std::mem::take(&mut states) {
                states.extend(self.outcomes(&state, sample)?);
            }
        }
        Ok(states)
    }

    /// Fails unless `holds`. The message lists `path`, the operations that lead to the state.
    fn require(
        &self,
        holds: bool,
        method: &'static str,
        path: &[usize],
        what: impl Fn() -> String,
    ) -> Result<(), FalseHint> {
        if holds {
            return Ok(());
        }
        let names: Vec<&str> = path.iter().map(|&number| self.samples[number].name.as_str()).collect();
        let place =
            if path.is_empty() { "in the initial state".into() } else { format!("after {}", names.join(", then ")) };
        Err(FalseHint { method, why: format!("{place}, {}", what()) })
    }

    /// Checks that whatever an operation can do once it has completed, it can also do while pending. That is required
    /// of every `step`, with or without hints: shrinking cuts a history short, which leaves its last operations
    /// pending.
    fn test_pending_form(&self, completed: usize, pending: Option<usize>) -> Result<(), FalseHint> {
        let completed = &self.samples[completed];
        for Reached { state, path } in &self.reached {
            let possible = match pending {
                Some(pending) => self.outcomes(state, &self.samples[pending])?,
                None => Vec::new(),
            };
            let is_covered =
                self.outcomes(state, completed)?.iter().all(|next| next == state || possible.contains(next));
            self.require(is_covered, "step", path, || {
                format!("{} leads to a state that it cannot lead to when it is pending", completed.name)
            })?;
        }
        Ok(())
    }
}
