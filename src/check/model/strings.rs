//! The states of a string under `get`, `put` and `append`, without building any string.
//!
//! Appends only make a string longer. So unless it is a prefix of a string that some `get` returned, no `get` is legal
//! until the next `put`. All such strings behave alike, and are one state. Every other string is a prefix of a result,
//! and is known by that result and its length.
//!
//! For example, if the only result is `"abc"`, the states are `""`, `"a"`, `"ab"`, `"abc"` and [`UNREADABLE`]. The six
//! orders of three concurrent appends then lead to two states, not six.

use foldhash::{HashMap, HashSet};
use smallvec::smallvec;

use super::machine::Outcomes;
use super::{Class, Effect, HintedHistory, Machine, Move, Shape, StateId, needed};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// The state of every string that is not a prefix of any result.
pub(crate) const UNREADABLE: StateId = StateId::MAX;

/// The machine for `ops`, which are those on `key`. It is the model's own unless the object is a string.
pub(crate) fn machine<'a>(
    hinted: &'a HintedHistory,
    key: Value,
    ops: impl Iterator<Item = OpId>,
) -> Box<dyn Machine + 'a> {
    match hinted.shape {
        Shape::Text => Box::new(Strings::new(hinted, key, ops)),
        _ => hinted.machine(key),
    }
}

/// The first `length` bytes of the result that has this `index` in [`Strings::results`].
struct Prefix {
    index: usize,
    length: usize,
}

impl Prefix {
    /// The states of prefixes are numbered from here, far above those that the model's hints name.
    const FIRST_STATE: StateId = 1 << 62;

    fn state(self) -> StateId {
        Prefix::FIRST_STATE + ((self.index as StateId) << u32::BITS) + self.length as StateId
    }

    fn of_state(state: StateId) -> Option<Prefix> {
        let number = state.checked_sub(Prefix::FIRST_STATE)?;
        Some(Prefix { index: (number >> u32::BITS) as usize, length: number as u32 as usize })
    }
}

#[derive(Default)]
struct Strings<'a> {
    /// The strings that were read, sorted, each with the state that its reads need.
    results: Vec<(&'a [u8], StateId)>,
    /// The string of each state that a `get` needs or a `put` leaves.
    named: HashMap<StateId, &'a [u8]>,
    /// What each `append` adds.
    suffixes: HashMap<Class, &'a [u8]>,
    effects: HashMap<Class, Move>,
    initial: StateId,
}

impl<'a> Strings<'a> {
    fn new(hinted: &'a HintedHistory, key: Value, ops: impl Iterator<Item = OpId>) -> Strings<'a> {
        let history = hinted.history;
        let text = |value| history.values.as_text(value).unwrap_or_default().as_bytes();
        let mut strings = Strings::default();
        let mut read_states = HashSet::default();
        for id in ops {
            let Some(class) = hinted.class(id) else { continue };
            let (op, effect) = (history.op(id), hinted.effect(id));
            strings.effects.insert(class, effect);
            match effect {
                Effect::Sees(state) => {
                    strings.named.insert(state, text(op.output));
                    if read_states.insert(state) {
                        strings.results.push((text(op.output), state));
                    }
                }
                Effect::Overwrites(state) => {
                    strings.named.entry(state).or_insert(text(op.input));
                }
                Effect::Blind => {
                    strings.suffixes.insert(class, text(op.input));
                }
                _ => {}
            }
        }
        strings.results.sort_unstable();
        strings.initial = strings.concatenation(&[], hinted.initial(key).map_or(&[], text));
        strings
    }

    /// The state of `start` followed by `suffix`.
    fn concatenation(&self, start: &[u8], suffix: &[u8]) -> StateId {
        // If any result begins with the concatenation, then the first one that does not sort before it does.
        let index = self.results.partition_point(|&(result, _)| match result.strip_prefix(start) {
            Some(rest) => rest < suffix,
            None => result < start,
        });
        let Some(&(result, state)) = self.results.get(index) else { return UNREADABLE };
        match result.strip_prefix(start).and_then(|rest| rest.strip_prefix(suffix)) {
            Some([]) => state,
            Some(_) => Prefix { index, length: start.len() + suffix.len() }.state(),
            None => UNREADABLE,
        }
    }

    fn append(&self, state: StateId, class: Class) -> StateId {
        if state == UNREADABLE {
            return UNREADABLE;
        }
        let start = match Prefix::of_state(state) {
            Some(Prefix { index, length }) => &self.results[index].0[..length],
            None => self.named[&state],
        };
        self.concatenation(start, self.suffixes[&class])
    }
}

impl Machine for Strings<'_> {
    fn initial(&self) -> StateId {
        self.initial
    }

    fn step(&mut self, state: StateId, class: Class) -> Outcomes {
        match self.effects[&class] {
            Effect::Sees(needed) if needed == state => smallvec![state],
            Effect::Sees(_) => Outcomes::new(),
            Effect::Overwrites(next) => smallvec![next],
            _ => smallvec![self.append(state, class)],
        }
    }

    fn allows(&self, state: StateId, class: Class) -> bool {
        needed(self.effects[&class]).is_none_or(|needed| needed == state)
    }
}
