//! Tests the hints about single operations and pairs of them.

use foldhash::HashMap;

use super::{Audit, FalseHint, Reached, Sample};
use crate::check::model::believed::state_spelled;
use crate::check::model::{Effect, Hints, Shape};

/// `fold` is tested in only this many states, because each try copies the table of values.
const FOLDED_STATES: usize = 8;

impl<M: Hints> Audit<'_, M> {
    pub(super) fn test_effects(&self) -> Result<(), FalseHint> {
        self.test_counts()?;
        for sample in &self.samples {
            for reached in &self.reached {
                self.test_effect(reached, sample)?;
                self.test_absorption(reached, sample)?;
            }
            self.test_start(sample)?;
        }
        for first in &self.samples {
            for second in &self.samples {
                self.test_commutation(first, second)?;
                self.test_overruling(first, second)?;
                self.test_fold(first, second)?;
            }
        }
        Ok(())
    }

    fn test_effect(&self, Reached { state, path }: &Reached<M>, sample: &Sample<M>) -> Result<(), FalseHint> {
        let outcomes = self.outcomes(state, sample)?;
        let is_legal = !outcomes.is_empty();
        let leaves = |expected: &M::State| outcomes.iter().all(|next| next == expected);
        let (declared, holds) = match self.model.effect(&sample.op) {
            Effect::Reads => ("Reads", leaves(state)),
            Effect::Sees(seen) => ("Sees", is_legal == (*state == seen) && leaves(state)),
            Effect::Overwrites(new) => ("Overwrites", is_legal && leaves(&new)),
            Effect::Swaps(old, new) => ("Swaps", is_legal == (*state == old) && leaves(&new)),
            Effect::Leaves(new) => ("Leaves", leaves(&new)),
            Effect::Adds(amount) => {
                let sum = self.model.count(state).map(|count| count.wrapping_add(amount));
                ("Adds", is_legal && outcomes.iter().all(|next| self.model.count(next) == sum))
            }
            Effect::Commutes => ("Commutes", is_legal),
            Effect::Blind => ("Blind", is_legal),
            Effect::Other => ("Other", true),
        };
        self.require(holds, "effect", path, || {
            let does = if !is_legal {
                "is not legal"
            } else if leaves(state) {
                "leaves the state as it was"
            } else {
                "changes the state"
            };
            format!("{} {does}, which its `{declared}` rules out", sample.name)
        })
    }

    /// The engines treat a count as the whole state, so no two states may have the same count.
    fn test_counts(&self) -> Result<(), FalseHint> {
        let has_counts = self.model.count(&self.reached[0].state).is_some();
        let mut by_count = HashMap::default();
        for Reached { state, path } in &self.reached {
            let count = self.model.count(state);
            self.require(count.is_some() == has_counts, "count", path, || "only some states have a count".into())?;
            let is_unique = count.is_none_or(|count| by_count.insert(count, state).is_none());
            self.require(is_unique, "count", path, || "the count is that of another state".into())?;
        }
        if !has_counts {
            return Ok(());
        }
        for sample in &self.samples {
            let fits = match self.model.effect(&sample.op) {
                Effect::Adds(_) | Effect::Sees(_) => true,
                Effect::Reads => !sample.recorded.is_ok(),
                _ => false,
            };
            self.require(fits, "count", &[], || format!("{} neither `Adds` nor `Sees`", sample.name))?;
        }
        Ok(())
    }

    fn test_commutation(&self, first: &Sample<M>, second: &Sample<M>) -> Result<(), FalseHint> {
        let commutes = |sample: &Sample<M>| matches!(self.model.effect(&sample.op), Effect::Commutes | Effect::Adds(_));
        if !commutes(first) || !commutes(second) {
            return Ok(());
        }
        for Reached { state, path } in &self.reached {
            let holds = self.run(state, &[first, second])? == self.run(state, &[second, first])?;
            self.require(holds, "effect", path, || format!("{} and {} do not commute", first.name, second.name))?;
        }
        Ok(())
    }

    /// Whether `update` changes nothing in `state`, nor in the states one step from it.
    fn never_changes(&self, state: &M::State, update: &Sample<M>) -> Result<bool, FalseHint> {
        let mut states = vec![state.clone()];
        for sample in &self.samples {
            states.extend(self.outcomes(state, sample)?);
        }
        for state in &states {
            if self.outcomes(state, update)?.iter().any(|next| next != state) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn test_absorption(&self, Reached { state, path }: &Reached<M>, sample: &Sample<M>) -> Result<(), FalseHint> {
        let holds = !self.model.absorbs(state, &sample.op) || self.never_changes(state, sample)?;
        self.require(holds, "absorbs", path, || format!("{} can still change the state", sample.name))
    }

    fn test_overruling(&self, winner: &Sample<M>, loser: &Sample<M>) -> Result<(), FalseHint> {
        if !self.model.overrules(&winner.op, &loser.op) {
            return Ok(());
        }
        for Reached { state, path } in &self.reached {
            let won = self.run(state, &[winner])?;
            let mut holds = !won.is_empty() && self.run(state, &[loser, winner])? == won;
            for state in &won {
                holds &= self.never_changes(state, loser)?;
            }
            self.require(holds, "overrules", path, || format!("{} leaves a trace of {}", winner.name, loser.name))?;
        }
        Ok(())
    }

    /// The state that `method` returned as JSON.
    fn parse_state(&self, method: &'static str, json: &str) -> Result<M::State, FalseHint> {
        state_spelled(self.model, json, &self.history.values)
            .map_err(|cause| FalseHint { method, why: format!("`initial` refuses {json}: {cause}") })
    }

    fn test_start(&self, sample: &Sample<M>) -> Result<(), FalseHint> {
        let Some(json) = self.model.start_for(&sample.op, &self.history.values) else { return Ok(()) };
        let settled = self.outcomes(&self.parse_state("start_for", &json)?, sample)?;
        if settled.is_empty() {
            return Err(FalseHint { method: "start_for", why: format!("{} is not legal in {json}", sample.name) });
        }
        let element = self.element(sample);
        for Reached { state, path } in &self.reached {
            if self.model.shape() != Shape::Set || path.iter().all(|&step| self.element(&self.samples[step]) == element)
            {
                let holds = self.outcomes(state, sample)?.iter().all(|next| settled.contains(next));
                self.require(holds, "start_for", path, || {
                    format!("{} leaves another state than in {json}", sample.name)
                })?;
            }
        }
        Ok(())
    }

    /// Tests `fold` on two operations: once with both completed, and once with the second still open, so that it may
    /// have come before the first.
    fn test_fold(&self, first: &Sample<M>, second: &Sample<M>) -> Result<(), FalseHint> {
        if !first.recorded.is_ok() || !second.recorded.is_ok() {
            return Ok(());
        }
        let values = &self.history.values;
        for Reached { state, path } in self.reached.iter().take(FOLDED_STATES) {
            let mut ends = self.run(state, &[first, second])?;
            ends.extend(self.run(state, &[second, first])?);
            let why = || format!("{} and {} can lead to a state that the folded one does not", first.name, second.name);
            if !ends.is_empty()
                && let Some(json) = self.model.fold(state.clone(), &[&first.op, &second.op], &[], values)
            {
                let folded = self.parse_state("fold", &json)?;
                self.require(ends.iter().all(|end| *end == folded), "fold", path, why)?;
            }
            let is_update = !matches!(self.model.effect(&second.op), Effect::Reads | Effect::Sees(_));
            if is_update
                && !ends.is_empty()
                && let Some(json) = self.model.fold(state.clone(), &[&first.op], &[&second.op], values)
            {
                self.require(
                    ends.is_subset(&self.run(&self.parse_state("fold", &json)?, &[second])?),
                    "fold",
                    path,
                    why,
                )?;
            }
        }
        Ok(())
    }
}
