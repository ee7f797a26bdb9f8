//! Registers in which each observation names the update that it saw (Gibbons and Korach's zones).
//!
//! An overwrite, the updates that build on it and the reads of them all form a block that any legal order keeps
//! together and in one order. All that is left to find is the order of the blocks.

use foldhash::{HashMap, HashMapExt};

use super::keeps_real_time;
use crate::check::engine::object::Decision;
use crate::check::model::{Effect, HintedHistory, assigned};
use crate::kernel::history::{History, OpId, RESERVED_AHEAD};
use crate::kernel::value::Value;

/// What an operation comes after: the index of an update, or one past the last index for the initial state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::check::engine::object) enum Link {
    /// Nothing: it begins a block.
    Head,
    /// It is the next update after this one.
    Extends(u32),
    /// It reads what this one left.
    Reads(u32),
    /// It needs a state that nothing leaves.
    Broken,
}

pub(super) fn of_assignments(hinted: &HintedHistory, key: Value, ops: &[OpId]) -> Option<Decision> {
    let mut source = HashMap::with_capacity(ops.len().min(RESERVED_AHEAD));
    source.insert(hinted.machine(key).initial(), ops.len() as u32);
    for (&op, at) in ops.iter().zip(0..) {
        let effect = hinted.effect(op);
        if !matches!(effect, Effect::Sees(_)) && source.insert(assigned(effect)?, at).is_some() {
            return None;
        }
    }
    let link = |&op: &OpId| match hinted.effect(op) {
        Effect::Sees(state) => source.get(&state).map_or(Link::Broken, |&at| Link::Reads(at)),
        Effect::Swaps(state, _) => source.get(&state).map_or(Link::Broken, |&at| Link::Extends(at)),
        _ => Link::Head,
    };
    Some(decide(hinted.history, ops, &ops.iter().map(link).collect::<Vec<_>>()))
}

pub(super) fn decide(history: &History, ops: &[OpId], links: &[Link]) -> Decision {
    const NONE: u32 = u32::MAX;
    // A pending update took effect just if something that did builds on it.
    let mut happened = vec![false; ops.len() + 1];
    happened[ops.len()] = true;
    let (mut successor, mut first_read, mut next_read) =
        (vec![NONE; ops.len() + 1], vec![NONE; ops.len() + 1], vec![NONE; ops.len()]);
    for start in (0..ops.len()).rev().filter(|&at| history.op(ops[at]).is_ok()) {
        let mut at = start;
        while !std::mem::replace(&mut happened[at], true) {
            at = match links[at] {
                Link::Head => break,
                Link::Broken => return Decision::refuted(ops[start], []),
                Link::Reads(source) => {
                    next_read[at] = std::mem::replace(&mut first_read[source as usize], at as u32);
                    source as usize
                }
                Link::Extends(source) => match std::mem::replace(&mut successor[source as usize], at as u32) {
                    NONE => source as usize,
                    rival => return Decision::refuted(ops[at.max(rival as usize)], [ops[at.min(rival as usize)]]),
                },
            };
        }
    }
    let (mut members, mut blocks, mut placed) = (Vec::with_capacity(ops.len()), Vec::new(), vec![false; ops.len() + 1]);
    for head in [ops.len()].into_iter().chain((0..ops.len()).filter(|&at| happened[at] && links[at] == Link::Head)) {
        let (start, mut update) = (members.len(), head as u32);
        while update != NONE {
            members.extend(ops.get(update as usize));
            placed[update as usize] = true;
            let mut read = first_read[update as usize];
            while read != NONE {
                members.push(ops[read as usize]);
                read = next_read[read as usize];
            }
            update = successor[update as usize];
        }
        // If A has a return before a call of B and not the reverse, then A's key is the smaller.
        let block = members[start..].iter().map(|&op| history.op(op));
        let key = block.clone().map(|op| op.deadline()).min().min(block.map(|op| op.call).max());
        blocks.push((key.filter(|_| head < ops.len()), start as u32, members.len() as u32));
    }
    // Updates that no head leads to build on one another in a circle.
    if let Some(at) = (0..ops.len()).rfind(|&at| happened[at] && !placed[at] && matches!(links[at], Link::Extends(_))) {
        return Decision::refuted(ops[at], []);
    }
    blocks.sort_unstable();
    keeps_real_time(
        history,
        blocks.iter().flat_map(|&(_, start, end)| &members[start as usize..end as usize]).copied().collect(),
    )
}
