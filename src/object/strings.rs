//! States for a string under `get`, `put` and `append` that tell apart only what some read could.

use foldhash::HashMap;

use crate::history::OpId;
use crate::model::{Bound, Class, Effect, Machine, Shape, StateId, initial_for};
use crate::value::Value;

/// Every string that begins none that was read. No read is legal until the next put.
pub(super) const UNREADABLE: StateId = StateId::MAX;
/// Marks a state that is the index of a string that was read, and the length of a beginning of it.
const PREFIX: StateId = 1 << 62;

/// The machine for `ops`, which are those on `key`.
pub(super) fn machine<'a>(bound: &'a Bound, key: Value, ops: impl Iterator<Item = OpId>) -> Box<dyn Machine + 'a> {
    if bound.shape != Shape::Text {
        return bound.machine(key);
    }
    let history = bound.history;
    let text = |value| history.values.as_text(value).unwrap_or_default().as_bytes();
    let mut strings = Strings {
        read: Vec::new(),
        named: HashMap::default(),
        appended: HashMap::default(),
        put: HashMap::default(),
        initial: 0,
    };
    for op in ops {
        match (bound.effect(op), history.op(op)) {
            (Effect::Sees(state), op)
                if strings.named.insert(state, (text(op.output), true)).is_none_or(|known| !known.1) =>
            {
                strings.read.push((text(op.output), state))
            }
            (Effect::Overwrites(state), put) => {
                strings.named.entry(state).or_insert((text(put.input), false));
                strings.put.extend(bound.class(op).map(|class| (class, state)));
            }
            (Effect::Blind, append) => {
                strings.appended.extend(bound.class(op).map(|class| (class, text(append.input))))
            }
            _ => {}
        }
    }
    strings.read.sort_unstable();
    strings.initial = strings.state(&[], initial_for(history, true)(key).map_or(&[], text));
    Box::new(strings)
}

struct Strings<'a> {
    /// The strings that were read, sorted, each with the state that its reads need.
    read: Vec<(&'a [u8], StateId)>,
    /// The strings of the states that reads and puts name, and whether each was read.
    named: HashMap<StateId, (&'a [u8], bool)>,
    appended: HashMap<Class, &'a [u8]>,
    put: HashMap<Class, StateId>,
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
        let start = match state {
            _ if let Some(&put) = self.put.get(&class) => return next.push(put),
            UNREADABLE => return next.push(UNREADABLE),
            PREFIX.. => &self.read[((state - PREFIX) >> 32) as usize].0[..state as u32 as usize],
            _ => self.named[&state].0,
        };
        next.push(self.state(start, self.appended[&class]));
    }

    /// Every read of a string names the state that it needs, so none is asked about.
    fn allows(&self, _: StateId, _: Class) -> bool {
        false
    }

    fn retain(&mut self, _: &mut dyn Iterator<Item = StateId>) {}

    fn bytes(&self) -> usize {
        0
    }

    fn overtime(&self) -> u64 {
        0
    }
}
