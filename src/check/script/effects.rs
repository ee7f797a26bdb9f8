//! What each operation does, found by trying it in every state that the operations can reach.
//!
//! That needs no trust, and makes a script with few states as fast as a built-in model.

use super::datum::Datum;
use super::model::{Machine, Met, Operation};
use super::program::Outcomes;
use crate::check::model::Effect;

/// Trying takes a few microseconds a step, and must stay a small part of any check.
const MOST_STEPS: usize = 20_000;

/// A step that is only tried, to learn its effect, is given up after this many turns of loops and calls.
pub(super) const MOST_TICKS: u64 = 10_000;

/// The effects of the operations that had been met when they were last asked for.
#[derive(Default)]
pub(super) struct Explored {
    effects: Vec<Effect<Datum>>,
    starts: usize,
    /// There were too many states, or a step failed in one, which the history may never reach. More operations will not
    /// mend either.
    is_given_up: bool,
}

impl Explored {
    pub const MOST_STATES: usize = 128;

    /// The effect of `op` in every state that any order of the operations in `met` leads to, if those are few.
    pub fn effect(&mut self, machine: &Machine, met: &Met, op: &Operation) -> Option<Effect<Datum>> {
        if !self.is_given_up && (self.effects.len(), self.starts) != (met.operations.len(), met.starts.len()) {
            let effects = explore(machine, met);
            *self = Explored {
                is_given_up: effects.is_none(),
                effects: effects.unwrap_or_default(),
                starts: met.starts.len(),
            };
        }
        self.effects.get(op.number).cloned()
    }
}

fn explore(machine: &Machine, met: &Met) -> Option<Vec<Effect<Datum>>> {
    let mut states = met.starts.clone();
    // For each operation, its outcomes in each state.
    let mut table = vec![Vec::new(); met.operations.len()];
    let mut visited = 0;
    while let Some(state) = states.get(visited).cloned() {
        for (op, row) in met.operations.iter().zip(&mut table) {
            if states.len() > Explored::MOST_STATES || states.len() * met.operations.len() > MOST_STEPS {
                return None;
            }
            let outcomes = machine.step(&state, op, MOST_TICKS).ok()?;
            for outcome in outcomes.iter().take(Explored::MOST_STATES + 1) {
                if !states.contains(outcome) {
                    states.push(outcome.clone());
                }
            }
            row.push(outcomes);
        }
        visited += 1;
    }
    Some(met.operations.iter().zip(&table).map(|(op, row)| effect(&states, row, op.fields.is_pending())).collect())
}

/// The effect of an operation that has the outcomes `row` in `states`.
fn effect(states: &[Datum], row: &[Outcomes], is_pending: bool) -> Effect<Datum> {
    let mut moves = Vec::new();
    for (from, outcomes) in states.iter().zip(row) {
        moves.extend(outcomes.iter().map(|to| (from, to)));
    }
    let changes: Vec<_> = moves.iter().filter(|(from, to)| from != to).collect();
    match (&*moves, &*changes) {
        (&[(only, _)], []) => Effect::Sees(only.clone()),
        (_, []) => Effect::Reads,
        (&[(from, to)], _) => Effect::Swaps(from.clone(), to.clone()),
        (_, &[&(_, left), ..]) if moves.iter().all(|&(_, to)| to == left) => {
            if moves.len() == states.len() {
                Effect::Overwrites(left.clone())
            } else {
                Effect::Leaves(left.clone())
            }
        }
        // Where a pending operation changes nothing, it may as well not happen.
        (_, &[&(from, to)]) if is_pending => Effect::Swaps(from.clone(), to.clone()),
        _ => Effect::Other,
    }
}
