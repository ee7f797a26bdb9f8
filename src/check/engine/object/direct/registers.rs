//! Registers whose written values are distinct (the zones of Gibbons and Korach, 1997).
//!
//! Each read and each cas then names the update that it saw. A write, the cas operations that build on it and the reads
//! of them all form a *block*, such as `write 1, read 1, cas [1 2], read 2`. Any legal order keeps a block together and
//! in that order. All that is left to find is the order of the blocks, and sorting finds it.

use foldhash::{HashMap, HashMapExt};

use super::check_real_time;
use crate::check::engine::object::{Decision, Object};
use crate::check::model::{Effect, assigned};
use crate::kernel::history::{History, OpId, RESERVED_AHEAD};

/// The update that an operation saw, by its index among the object's. One past the last index is the initial state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::check::engine::object) enum Source {
    /// It overwrites the state, and so begins a block.
    None,
    /// It is the next update after this one.
    Extends(u32),
    /// It reads what this one left.
    Reads(u32),
    /// It needs a state that nothing leaves.
    Missing,
}

/// In place of an index.
const NONE: u32 = u32::MAX;

/// `None` unless every operation is a read of one state or an assignment of a new one.
pub(super) fn decide(Object { hinted, key, ops }: Object) -> Option<Decision> {
    let mut writer_of = HashMap::with_capacity(ops.len().min(RESERVED_AHEAD));
    writer_of.insert(hinted.machine(key).initial(), ops.len() as u32);
    for (&op, at) in ops.iter().zip(0..) {
        let effect = hinted.effect(op);
        if !matches!(effect, Effect::Sees(_)) && writer_of.insert(assigned(effect)?, at).is_some() {
            return None;
        }
    }
    let source = |&op: &OpId| match hinted.effect(op) {
        Effect::Sees(state) => writer_of.get(&state).map_or(Source::Missing, |&at| Source::Reads(at)),
        Effect::Swaps(state, _) => writer_of.get(&state).map_or(Source::Missing, |&at| Source::Extends(at)),
        _ => Source::None,
    };
    Some(order_blocks(hinted.history, ops, &ops.iter().map(source).collect::<Vec<_>>()))
}

/// The operations that took effect, linked into blocks. Each list has one more place, for the initial state.
struct Links {
    happened: Vec<bool>,
    next_update: Vec<u32>,
    /// The reads of an update are a linked list.
    first_read: Vec<u32>,
    next_read: Vec<u32>,
}

impl Links {
    /// Follows the sources back from each ok operation. A pending update took effect just if that reaches it.
    fn follow(history: &History, ops: &[OpId], sources: &[Source]) -> Result<Links, Decision> {
        let [next_update, first_read, next_read] = std::array::from_fn(|_| vec![NONE; ops.len() + 1]);
        let mut links = Links { happened: vec![false; ops.len() + 1], next_update, first_read, next_read };
        links.happened[ops.len()] = true;
        for start in (0..ops.len()).rev().filter(|&at| history.op(ops[at]).is_ok()) {
            let mut at = start;
            while !links.happened[at] {
                links.happened[at] = true;
                at = match sources[at] {
                    Source::None => break,
                    Source::Missing => return Err(Decision::refuted(ops[start], [])),
                    Source::Reads(source) => {
                        links.next_read[at] = std::mem::replace(&mut links.first_read[source as usize], at as u32);
                        source as usize
                    }
                    Source::Extends(source) => {
                        let rival = std::mem::replace(&mut links.next_update[source as usize], at as u32);
                        if rival != NONE {
                            return Err(Decision::refuted(ops[at.max(rival as usize)], [ops[at.min(rival as usize)]]));
                        }
                        source as usize
                    }
                };
            }
        }
        Ok(links)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Block {
    /// The earlier of its first return and its last call. If block A has a return before a call of block B, and not
    /// the reverse, then this is less for A. It is `None` for the block of the initial state, which goes first.
    time: Option<u32>,
    /// Where its operations are in the list of all blocks.
    start: u32,
    end: u32,
}

pub(super) fn order_blocks(history: &History, ops: &[OpId], sources: &[Source]) -> Decision {
    let links = match Links::follow(history, ops, sources) {
        Ok(links) => links,
        Err(refuted) => return refuted,
    };
    let initial = ops.len();
    let overwrites = (0..ops.len()).filter(|&at| links.happened[at] && sources[at] == Source::None);
    let (mut members, mut blocks) = (Vec::with_capacity(ops.len()), Vec::new());
    let mut is_in_a_block = vec![false; ops.len() + 1];
    for first in [initial].into_iter().chain(overwrites) {
        let (start, mut update) = (members.len(), first as u32);
        while update != NONE {
            members.extend(ops.get(update as usize));
            is_in_a_block[update as usize] = true;
            let mut read = links.first_read[update as usize];
            while read != NONE {
                members.push(ops[read as usize]);
                read = links.next_read[read as usize];
            }
            update = links.next_update[update as usize];
        }
        let own = members[start..].iter().map(|&op| history.op(op));
        let (first_return, last_call) = (own.clone().map(|op| op.deadline()).min(), own.map(|op| op.call).max());
        let time = if first == initial { None } else { first_return.min(last_call) };
        blocks.push(Block { time, start: start as u32, end: members.len() as u32 });
    }
    // Updates that no block reaches build on one another in a cycle.
    let is_in_a_cycle =
        |&at: &usize| links.happened[at] && !is_in_a_block[at] && matches!(sources[at], Source::Extends(_));
    if let Some(at) = (0..ops.len()).rfind(is_in_a_cycle) {
        return Decision::refuted(ops[at], []);
    }
    blocks.sort_unstable();
    let order = blocks.iter().flat_map(|block| &members[block.start as usize..block.end as usize]);
    check_real_time(history, order.copied().collect())
}
