//! States as numbers, so that each engine is compiled once for all models.

use std::cell::{Cell, RefCell};

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::hinted::Typed;
use super::{Class, Effect, Hints};
use crate::kernel::model::states::{States, fingerprint};

/// A state's number. For a counter it is the count itself.
pub(crate) type StateId = u64;
/// An [`Effect`] over numbered states.
pub(crate) type Move = Effect<StateId>;
/// The states that a step can lead to. There are none if it is illegal.
pub(crate) type Outcomes = SmallVec<[StateId; 2]>;

/// Copying this many bytes of states takes as long as one search state, and a call of `step` as long as copying so many.
const BYTES_PER_STATE: u64 = 512;
const BYTES_PER_STEP: u64 = 128;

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
    /// The states that an operation of `class` can lead to.
    fn step(&mut self, state: StateId, class: Class) -> Outcomes;
    /// Whether an operation of `class` is legal in `state`.
    fn allows(&self, state: StateId, class: Class) -> bool;

    /// Forgets the states that were met, except `live`. Their numbers will be used again.
    fn retain(&mut self, _live: &mut dyn Iterator<Item = StateId>) {}

    /// The memory that the states hold.
    fn bytes(&self) -> usize {
        0
    }

    /// What calling the model and copying states have cost since the last call, in search states.
    fn take_work(&self) -> u64 {
        0
    }
}

impl dyn Machine + '_ {
    /// [`Machine::step`], which is not called if `effect` tells the outcome.
    #[inline(always)]
    pub fn apply(&mut self, state: StateId, class: Class, effect: Move) -> Outcomes {
        match effect {
            Effect::Overwrites(next) => smallvec![next],
            Effect::Swaps(needed, next) if needed == state => smallvec![next],
            Effect::Swaps(..) => Outcomes::new(),
            Effect::Adds(amount) => smallvec![state.wrapping_add_signed(amount)],
            _ => self.step(state, class),
        }
    }

    /// [`Machine::allows`] for a read, which is not called if `effect` tells the answer.
    #[inline(always)]
    pub fn sees(&self, state: StateId, class: Class, effect: Move) -> bool {
        if let Effect::Sees(needed) = effect { needed == state } else { self.allows(state, class) }
    }
}

/// What is known of one step.
#[derive(Clone, Copy)]
enum Known {
    Illegal,
    /// Its outcomes were not asked for.
    Legal,
    LeadsTo(StateId),
}

/// The latest steps, each in the one slot that it hashes to.
///
/// A search meets the same state with the same operation many times, in configurations that differ in something else.
/// A hit spares a call of the model, and copying and hashing a state.
#[derive(Default)]
struct StepCache {
    slots: Vec<Option<(StateId, Class, Known)>>,
    insertions: usize,
}

impl StepCache {
    /// Most keys take only a few steps, so the cache starts empty and grows with use.
    const FEWEST_SLOTS: usize = 64;
    const MOST_SLOTS: usize = 4096;

    fn slot(&self, state: StateId, class: Class) -> usize {
        let mixed = (state.rotate_left(u32::BITS) ^ u64::from(class)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed.checked_shr(u64::BITS - self.slots.len().max(1).ilog2()).unwrap_or(0) as usize
    }

    fn get(&self, state: StateId, class: Class) -> Option<Known> {
        let (cached_state, cached_class, known) = (*self.slots.get(self.slot(state, class))?)?;
        ((cached_state, cached_class) == (state, class)).then_some(known)
    }

    fn insert(&mut self, state: StateId, class: Class, known: Known) {
        self.insertions += 1;
        if self.insertions.is_power_of_two() && (Self::FEWEST_SLOTS..=Self::MOST_SLOTS).contains(&self.insertions) {
            self.slots = vec![None; self.insertions];
        }
        let at = self.slot(state, class);
        if let Some(slot) = self.slots.get_mut(at) {
            *slot = Some((state, class, known));
        }
    }
}

/// The machine of any model: it numbers states as it meets them.
pub(super) struct Numbering<'a, M: Hints> {
    typed: &'a Typed<'a, M>,
    /// States that no effect names, numbered after those that one does.
    met: States<M::State>,
    by_count: HashMap<StateId, M::State>,
    initial: StateId,
    cache: RefCell<StepCache>,
    /// Work that has not been reported yet, in bytes copied.
    work: Cell<u64>,
}

impl<'a, M: Hints> Numbering<'a, M> {
    pub fn new(typed: &'a Typed<'a, M>, start: M::State) -> Self {
        let (met, by_count, cache, work) = Default::default();
        let mut machine = Numbering { typed, met, by_count, initial: 0, cache, work };
        machine.initial = machine.number(start);
        machine
    }

    /// A copy of a state, to give to the model's `step`.
    fn copy(&self, state: StateId) -> M::State {
        if self.typed.counts {
            return self.by_count[&state].clone();
        }
        let (states, id) = match state.checked_sub(self.typed.named.len() as StateId) {
            Some(id) => (&self.met, id as u32),
            None => (&self.typed.named, state as u32),
        };
        self.work.set(self.work.get() + states.size(id).max(BYTES_PER_STEP));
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

    fn step(&mut self, state: StateId, class: Class) -> Outcomes {
        match self.cache.get_mut().get(state, class) {
            Some(Known::Illegal) => return Outcomes::new(),
            Some(Known::LeadsTo(next)) => return smallvec![next],
            Some(Known::Legal) | None => {}
        }
        let typed = self.typed;
        let mut outcomes = Outcomes::new();
        for next in typed.step(self.copy(state), class) {
            outcomes.push(self.number(next));
        }
        let known = match outcomes[..] {
            [] => Known::Illegal,
            [next] => Known::LeadsTo(next),
            _ => Known::Legal,
        };
        self.cache.get_mut().insert(state, class, known);
        outcomes
    }

    fn allows(&self, state: StateId, class: Class) -> bool {
        let mut cache = self.cache.borrow_mut();
        if let Some(known) = cache.get(state, class) {
            return !matches!(known, Known::Illegal);
        }
        let is_legal = self.typed.step(self.copy(state), class).next().is_some();
        cache.insert(state, class, if is_legal { Known::Legal } else { Known::Illegal });
        is_legal
    }

    fn retain(&mut self, live: &mut dyn Iterator<Item = StateId>) {
        if !self.typed.counts {
            let named = self.typed.named.len() as StateId;
            self.met.retain(live.chain([self.initial]).filter_map(|id| id.checked_sub(named)).map(|id| id as u32));
            self.cache.get_mut().slots.fill(None);
        }
    }

    fn bytes(&self) -> usize {
        self.met.bytes() + self.by_count.len() * 32
    }

    fn take_work(&self) -> u64 {
        self.work.replace(self.work.get() % BYTES_PER_STATE) / BYTES_PER_STATE
    }
}
