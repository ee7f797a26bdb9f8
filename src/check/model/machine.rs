//! States as numbers, so that each engine is compiled once for all models.

use std::cell::Cell;

use foldhash::HashMap;

use super::hinted::Typed;
use super::{Class, Effect, Hints};
use crate::kernel::model::states::{States, fingerprint};

/// A state's number. For a counter it is the count itself.
pub(crate) type StateId = u64;
/// An [`Effect`] over numbered states.
pub(crate) type Move = Effect<StateId>;

/// The one state in which an operation is legal, if it has one.
pub(crate) fn needed(effect: Move) -> Option<StateId> {
    if let Effect::Sees(state) | Effect::Swaps(state, _) = effect { Some(state) } else { None }
}

/// The state that an update always leaves, if it has one and is legal in just one state or in all.
pub(crate) fn assigned(effect: Move) -> Option<StateId> {
    if let Effect::Overwrites(state) | Effect::Swaps(_, state) = effect { Some(state) } else { None }
}

/// The state that an update always leaves, if it has one.
pub(crate) fn left(effect: Move) -> Option<StateId> {
    if let Effect::Leaves(state) = effect { Some(state) } else { assigned(effect) }
}

/// Whether a counter that starts at `initial` can never fall under `effects`, not even by wrapping.
pub(crate) fn only_grows(initial: StateId, mut effects: impl Iterator<Item = Move>) -> bool {
    // No history has enough of these adds to get from such a start to 2^63.
    initial as i64 <= 1 << 61
        && effects.all(|effect| matches!(effect, Effect::Adds(0..0x1_0000_0000) | Effect::Sees(_)))
}

/// Takes one key's states through operations.
pub(crate) trait Machine {
    fn initial(&self) -> StateId;
    /// Adds to `next` the states that an operation of `class` can lead to.
    fn step(&mut self, state: StateId, class: Class, next: &mut Vec<StateId>);
    /// Whether an operation of `class` is legal in `state`.
    fn allows(&self, state: StateId, class: Class) -> bool;
    /// Forgets the states that were met, but for `live`.
    fn retain(&mut self, live: &mut dyn Iterator<Item = StateId>);
    fn bytes(&self) -> usize;
    /// What copying large states has cost since the last call, in ordinary states' worth of time.
    fn overtime(&self) -> u64;
}

/// The machine of any model: it numbers states as it meets them.
pub(super) struct Numbering<'a, M: Hints> {
    typed: &'a Typed<'a, M>,
    /// States that no effect names, numbered after those that one does.
    met: States<M::State>,
    by_count: HashMap<StateId, M::State>,
    initial: StateId,
    /// Bytes of states copied and not yet accounted for.
    copied: Cell<u64>,
}

impl<'a, M: Hints> Numbering<'a, M> {
    pub fn new(typed: &'a Typed<'a, M>, start: M::State) -> Self {
        let mut machine =
            Numbering { typed, met: States::default(), by_count: HashMap::default(), initial: 0, copied: Cell::new(0) };
        machine.initial = machine.number(start);
        machine
    }

    fn state(&self, state: StateId) -> M::State {
        let (states, id) = match state.checked_sub(self.typed.named.len() as StateId) {
            _ if self.typed.counts => return self.by_count[&state].clone(),
            Some(id) => (&self.met, id as u32),
            None => (&self.typed.named, state as u32),
        };
        self.copied.set(self.copied.get() + states.size(id));
        states.get(id).clone()
    }

    fn number(&mut self, state: M::State) -> StateId {
        if let Some(count) = self.typed.model().count(&state) {
            self.by_count.insert(count as StateId, state);
            return count as StateId;
        }
        let print = fingerprint(&state);

        match self.typed.named.find(&state, print.0) {
            Some(id) => id.into(),
            None => self.typed.named.len() as StateId + StateId::from(self.met.intern(state, print)),
        }
    }
}

impl<M: Hints> Machine for Numbering<'_, M> {
    fn initial(&self) -> StateId {
        self.initial
    }

    fn step(&mut self, state: StateId, class: Class, next: &mut Vec<StateId>) {
        let typed = self.typed;
        for successor in typed.step(self.state(state), class) {
            next.push(self.number(successor));
        }
    }

    fn allows(&self, state: StateId, class: Class) -> bool {
        self.typed.step(self.state(state), class).next().is_some()
    }

    fn retain(&mut self, live: &mut dyn Iterator<Item = StateId>) {
        if !self.typed.counts {
            let named = self.typed.named.len() as StateId;
            self.met.retain(live.chain([self.initial]).filter_map(|id| id.checked_sub(named)).map(|id| id as u32));
        }
    }

    fn bytes(&self) -> usize {
        self.met.bytes() + self.by_count.len() * 32
    }

    fn overtime(&self) -> u64 {
        self.copied.replace(self.copied.get() % 512) / 512
    }
}
