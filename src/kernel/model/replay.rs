//! Runs operations through a specification's `step`.

use foldhash::{HashMap, HashSet};

use super::laws::Merger;
use super::states::{States, fingerprint};
use super::{Class, Operations, ParsedHistory, Role, Shape, Specification};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// Why an order could not be run to its end.
pub(crate) enum Unreplayable {
    /// The operation at this position is legal in no state that those before it can leave.
    Illegal(usize),
    Exhausted(Exhausted),
}

pub(super) fn follow<S: Specification>(parsed: &Operations<S>, order: &[OpId]) -> Result<(), usize> {
    // A state is moved into `step`, which leaves `None` in its place until the step returns.
    let mut objects = HashMap::<Value, Option<S::State>>::default();
    for (position, &id) in order.iter().enumerate() {
        let (key, class) = (parsed.history.op(id).key, parsed.class(id).ok_or(position)?);
        let object = objects.entry(key).or_default();
        let state = object.take().unwrap_or_else(|| parsed.start(key));
        *object = Some(parsed.step(state, class).next().ok_or(position)?);
    }
    Ok(())
}

pub(super) fn follow_all<S: Specification>(
    parsed: &Operations<S>,
    order: &[OpId],
    meter: &mut Meter,
) -> Result<(), Unreplayable> {
    let mut objects = HashMap::<Value, Vec<S::State>>::default();
    let mut reached = HashSet::default();
    for (position, &id) in order.iter().enumerate() {
        let (key, class) = (parsed.history.op(id).key, parsed.class(id).ok_or(Unreplayable::Illegal(position))?);
        let states = objects.entry(key).or_insert_with(|| vec![parsed.start(key)]);
        let mut bytes = 0;
        for next in states.drain(..).flat_map(|state| parsed.step(state, class)) {
            let size = fingerprint(&next).1 as usize;
            if reached.insert(next) {
                bytes += size;
            }
            meter.spend(1).and(meter.hold(bytes)).map_err(Unreplayable::Exhausted)?;
        }
        if reached.is_empty() {
            return Err(Unreplayable::Illegal(position));
        }
        states.extend(reached.drain());
    }
    Ok(())
}

/// Runs the model on one key, and numbers the states as it meets them. The initial state is number 0.
pub(crate) trait Stepper {
    /// Puts in `next` the states that an operation of `class` can lead to, in the order that `step` gives them.
    fn step(&mut self, state: u32, class: Class, next: &mut Vec<u32>);
    /// How many states it has met.
    fn count(&self) -> u32;
    /// Roughly the memory that they hold.
    fn bytes(&self) -> usize;
    /// Forgets every state but `live` and the initial one. Their numbers will be used again.
    fn retain(&mut self, live: &mut dyn Iterator<Item = u32>);
    /// See [`Specification::describe`].
    fn describe(&self, state: u32) -> Option<String>;
    /// See [`Specification::to_initial`].
    fn to_initial(&self, state: u32) -> Option<String>;
}

pub(super) struct KeyStepper<'a, S: Specification> {
    parsed: &'a Operations<'a, S>,
    states: States<S::State>,
    merger: Option<Merger<S::State>>,
}

impl<'a, S: Specification> KeyStepper<'a, S> {
    pub fn new(parsed: &'a Operations<'a, S>, key: Value, ops: &[OpId]) -> Self {
        let ops: Vec<_> = ops.iter().filter_map(|&id| parsed.class(id)).map(|class| parsed.op(class)).collect();
        let mut stepper = KeyStepper { parsed, states: States::default(), merger: parsed.laws.merger(&ops) };
        stepper.number(parsed.start(key));
        stepper
    }

    fn number(&mut self, state: S::State) -> u32 {
        let state = match &self.merger {
            Some(merge) => merge(state),
            None => state,
        };
        let hash_and_size = fingerprint(&state);
        self.states.intern(state, hash_and_size)
    }
}

impl<S: Specification> Stepper for KeyStepper<'_, S> {
    fn step(&mut self, state: u32, class: Class, next: &mut Vec<u32>) {
        let parsed = self.parsed;
        // One outcome of a pending removal from a bag is enough. More elements make no operation illegal but one that
        // finds the bag empty. So each such removal can move to just before the next of those, or out of the order if
        // there is none. There they take all that is left, whichever each takes.
        let takes_any = parsed.laws.shape() == Shape::Bag && parsed.laws.role(parsed.op(class)) == Role::TakeAnything;
        let wanted = if takes_any { 1 } else { usize::MAX };
        next.clear();
        for outcome in parsed.step(self.states.get(state).clone(), class).take(wanted) {
            next.push(self.number(outcome));
        }
    }

    fn count(&self) -> u32 {
        self.states.len() as u32
    }

    fn bytes(&self) -> usize {
        self.states.bytes()
    }

    fn retain(&mut self, live: &mut dyn Iterator<Item = u32>) {
        self.states.retain(live.chain([0]));
    }

    fn describe(&self, state: u32) -> Option<String> {
        self.parsed.specification().describe(self.states.get(state))
    }

    fn to_initial(&self, state: u32) -> Option<String> {
        self.parsed.specification().to_initial(self.states.get(state))
    }
}
