//! States for a string under `get`, `put` and `append` that tell apart only what some read could.

use foldhash::HashMap;

use super::{Class, Effect, HintedHistory, Machine, Move, Shape, StateId, needed};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// Every string that begins none that was read. No read is legal until the next put.
pub(crate) const UNREADABLE: StateId = StateId::MAX;
/// Marks a state that is the index of a string that was read, and the length of a beginning of it.
const PREFIX: StateId = 1 << 62;

/// The machine for `ops`, which are those on `key`.
pub(crate) fn machine<'a>(
    bound: &'a HintedHistory,
    key: Value,
    ops: impl Iterator<Item = OpId>,
) -> Box<dyn Machine + 'a> {
    if bound.shape != Shape::Text {
        return bound.machine(key);
    }
    let history = bound.history;
    let text = |value| history.values.as_text(value).unwrap_or_default().as_bytes();
    let mut strings = Strings {
        read: Vec::new(),
        named: HashMap::default(),
        appended: HashMap::default(),
        effects: HashMap::default(),
        initial: 0,
    };
    for op in ops {
        strings.effects.extend(bound.class(op).map(|class| (class, bound.effect(op))));
        match (bound.effect(op), history.op(op)) {
            (Effect::Sees(state), op)
                if strings.named.insert(state, (text(op.output), true)).is_none_or(|known| !known.1) =>
            {
                strings.read.push((text(op.output), state))
            }
            (Effect::Overwrites(state), put) => {
                strings.named.entry(state).or_insert((text(put.input), false));
            }
            (Effect::Blind, append) => {
                strings.appended.extend(bound.class(op).map(|class| (class, text(append.input))))
            }
            _ => {}
        }
    }
    strings.read.sort_unstable();
    strings.initial = strings.state(&[], bound.initial(key).map_or(&[], text));
    Box::new(strings)
}

struct Strings<'a> {
    /// The strings that were read, sorted, each with the state that its reads need.
    read: Vec<(&'a [u8], StateId)>,
    /// The strings of the states that reads and puts name, and whether each was read.
    named: HashMap<StateId, (&'a [u8], bool)>,
    appended: HashMap<Class, &'a [u8]>,
    /// What each class does.
    effects: HashMap<Class, Move>,
    initial: StateId,
}

impl Strings<'_> {
    /// The state of `start` followed by `more`.
    fn state(&self, start: &[u8], more: &[u8]) -> StateId {
        let at =
            self.read.partition_point(|(seen, _)| seen.strip_prefix(start).map_or(*seen < start, |rest| rest < more));
        match self.read.get(at).and_then(|&(seen, state)| Some((seen.strip_prefix(start)?.strip_prefix(more)?, state)))
        {
            Some(([], state)) => state,
            Some(_) => PREFIX | (at as StateId) << 32 | (start.len() + more.len()) as StateId,
            None => UNREADABLE,
        }
    }
}

impl Machine for Strings<'_> {
    fn initial(&self) -> StateId {
        self.initial
    }

    fn step(&mut self, state: StateId, class: Class, next: &mut Vec<StateId>) {
        next.extend(match (self.effects[&class], state) {
            (Effect::Sees(_), _) => self.allows(state, class).then_some(state),
            (Effect::Overwrites(put), _) => Some(put),
            (_, UNREADABLE) => Some(UNREADABLE),
            (_, PREFIX..) => Some(self.state(
                &self.read[((state - PREFIX) >> 32) as usize].0[..state as u32 as usize],
                self.appended[&class],
            )),
            _ => Some(self.state(self.named[&state].0, self.appended[&class])),
        });
    }

    fn allows(&self, state: StateId, class: Class) -> bool {
        needed(self.effects[&class]).is_none_or(|needed| needed == state)
    }

    fn retain(&mut self, _: &mut dyn Iterator<Item = StateId>) {}

    fn bytes(&self) -> usize {
        0
    }

    fn overtime(&self) -> u64 {
        0
    }
}
