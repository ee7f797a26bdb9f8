//! Which updates an operation could have seen, and so which a counterexample must keep.
//!
//! Take some reads and updates out of a legal order. If no kept operation that depends on the state came directly after
//! one of those updates, each still finds the state that it found, and the order stays legal. In `write 1; write 2;
//! read → 2`, the write of 1 may go, since the write of 2 must come between it and the read. The write of 2 may not.
//!
//! The registers of a `multi-register` are judged one by one. In a ranked register, such as a `max-register`, a read
//! depends on just the write that it saw, however long ago that was.

use std::collections::BTreeSet;

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::kernel::history::{History, Level, OpId, StepKind};
use crate::kernel::model::laws::{Facts, Footprint, Leaves, Needs};
use crate::kernel::model::{Role, Shape};
use crate::kernel::value::Value;

/// `may_show` searches the kept reads of a string for an update's text. That is slow, so it is skipped if there are
/// more reads than this.
const FEW_READS: usize = 16;

/// An object, or one register of an object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Location {
    key: Value,
    register: Value,
}

/// What a location holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Content {
    State(u32),
    Value(Value),
    Unknown,
}

/// What an operation does to a location.
#[derive(Clone, Copy)]
struct Access {
    location: Location,
    /// What it must find there. `None` if it does not depend on the location.
    needs: Option<Content>,
    /// What it leaves there. `None` if it does not change the location.
    leaves: Option<Content>,
}

/// Some of the updates of one location: those that leave one content, and are either all ok or all pending.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Group {
    location: Location,
    /// `None` for all of them, whatever they leave.
    leaves_content: Option<Content>,
    are_ok: bool,
}

/// The return of an ok update, with the latest call among its location's updates that had returned by then.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Return {
    at: u32,
    latest_call: u32,
}

/// The updates of a history, indexed so as to find those that could come directly before an operation.
struct Updates<'a> {
    history: &'a History,
    facts: &'a Facts,
    keeps_real_time: bool,
    /// The updates that are not kept so far. One that has been taken from a group may still stand in others.
    dropped: HashMap<Group, BTreeSet<OpId>>,
    /// For each location, the returns of its ok updates in order.
    returns: HashMap<Location, Vec<Return>>,
    /// For each operation, the latest return among the ok updates up to it.
    latest_return_so_far: Vec<u32>,
    /// For a string, what the kept reads returned, if they are few.
    strings_read: Option<Vec<&'a str>>,
}

/// Adds to `kept` each update that could come directly before a kept operation that depends on the state.
pub(crate) fn add_visible(history: &History, facts: &Facts, level: Level, kept: &mut [bool]) {
    let mut updates = Updates::new(history, facts, level, kept);
    let mut unexamined: Vec<OpId> = (0..kept.len() as OpId).filter(|&id| kept[id as usize]).collect();
    // A pending operation that comes after all the ok ones can be left out of the order.
    let mut end = last_return(history, kept);
    while let Some(id) = unexamined.pop() {
        for update in updates.take_possible_predecessors(id, end) {
            if !kept[update as usize] {
                kept[update as usize] = true;
                unexamined.push(update);
            }
        }
        if unexamined.is_empty() && last_return(history, kept) > end {
            end = last_return(history, kept);
            let kept_pending = history.numbered().filter(|(id, op)| kept[*id as usize] && !op.is_ok());
            unexamined.extend(kept_pending.map(|(id, _)| id));
        }
    }
}

fn last_return(history: &History, kept: &[bool]) -> u32 {
    history.ops.iter().zip(kept).filter(|(op, kept)| **kept && op.is_ok()).map(|(op, _)| op.ret).max().unwrap_or(0)
}

fn accesses(history: &History, facts: &Facts, id: OpId) -> SmallVec<[Access; 2]> {
    let op = history.op(id);
    if facts.class(id).is_none() {
        return SmallVec::new();
    }
    if facts.shape == Shape::Registers {
        let mut accesses = SmallVec::new();
        for step in history.steps_of(op) {
            let (location, content) = (Location { key: op.key, register: step.key }, Some(Content::Value(step.value)));
            if step.kind != StepKind::Read {
                accesses.push(Access { location, needs: None, leaves: content });
            } else if op.is_ok() {
                accesses.push(Access { location, needs: content, leaves: None });
            }
        }
        return accesses;
    }
    let location = Location { key: op.key, register: Value::ABSENT };
    if facts.shape == Shape::Ranked {
        return match facts.role(id) {
            Role::Put(..) if facts.is_absorbed(id) => SmallVec::new(),
            Role::Put(value, _) => smallvec![Access { location, needs: None, leaves: Some(Content::Value(value)) }],
            Role::About(value) => smallvec![Access { location, needs: Some(Content::Value(value)), leaves: None }],
            _ => SmallVec::new(),
        };
    }
    let Footprint { needs, leaves } = facts.footprint(id);
    let needs = match needs {
        Needs::Nothing => None,
        Needs::Only(state) => Some(Content::State(state)),
        Needs::Unknown => Some(Content::Unknown),
    };
    let leaves = match leaves {
        _ if facts.is_absorbed(id) => None,
        Leaves::Unchanged => None,
        Leaves::Only(state) => Some(Content::State(state)),
        Leaves::Unknown => Some(Content::Unknown),
    };
    smallvec![Access { location, needs, leaves }]
}

impl<'a> Updates<'a> {
    fn new(history: &'a History, facts: &'a Facts, level: Level, kept: &[bool]) -> Updates<'a> {
        let mut dropped = HashMap::<_, BTreeSet<_>>::default();
        let mut returns = HashMap::<_, Vec<Return>>::default();
        let (mut latest_return_so_far, mut latest) = (Vec::with_capacity(kept.len()), 0);
        let mut strings_read = Vec::new();
        for (id, op) in history.numbered() {
            for Access { location, leaves, .. } in accesses(history, facts, id) {
                if leaves.is_some() && op.is_ok() {
                    returns.entry(location).or_default().push(Return { at: op.ret, latest_call: op.call });
                    latest = op.ret.max(latest);
                }
                if leaves.is_some() && !kept[id as usize] {
                    for leaves_content in [leaves, None] {
                        dropped.entry(Group { location, leaves_content, are_ok: op.is_ok() }).or_default().insert(id);
                    }
                }
            }
            latest_return_so_far.push(latest);
            if facts.shape == Shape::Text && kept[id as usize] && facts.only_reads(id) {
                strings_read.push(history.values.as_text(op.output).unwrap_or_default());
            }
        }
        for returns in returns.values_mut() {
            returns.sort_unstable();
            for at in 1..returns.len() {
                returns[at].latest_call = returns[at].latest_call.max(returns[at - 1].latest_call);
            }
        }
        let strings_read = (facts.shape == Shape::Text && strings_read.len() <= FEW_READS).then_some(strings_read);
        let keeps_real_time = level == Level::Linearizable;
        Updates { history, facts, keeps_real_time, dropped, returns, latest_return_so_far, strings_read }
    }

    /// An update that returned before the position that this gives was surely overwritten before `call`: another began
    /// after it and returned before `call`. It is 0 where real time proves nothing.
    fn overwritten_before(&self, location: Location, call: u32) -> u32 {
        if !self.keeps_real_time || self.facts.shape == Shape::Ranked {
            return 0;
        }
        let Some(returns) = self.returns.get(&location) else { return 0 };
        returns[..returns.partition_point(|update| update.at < call)].last().map_or(0, |update| update.latest_call)
    }

    /// Whether a kept read can have seen `update`. A string contains the text of every update since the last put, so if
    /// no kept read contains this update's text, none saw it. Dropping it may change the string that later updates
    /// find, but puts and appends are legal in any state.
    fn may_show(&self, update: OpId) -> bool {
        let Some(strings_read) = &self.strings_read else { return true };
        let text = self.history.values.as_text(self.history.op(update).input).unwrap_or_default();
        strings_read.iter().any(|seen| seen.contains(text))
    }

    /// Takes out the dropped updates that could come directly before `id` in an order that ends by `end`.
    fn take_possible_predecessors(&mut self, id: OpId, end: u32) -> Vec<OpId> {
        let (history, op) = (self.history, self.history.op(id));
        let mut taken = Vec::new();
        for Access { location, needs, .. } in accesses(history, self.facts, id) {
            let useful_contents = match needs {
                None => continue,
                Some(Content::Unknown) => &[None][..],
                known => &[known, Some(Content::Unknown)],
            };
            let overwritten_before = self.overwritten_before(location, op.call);
            let called =
                history.ops.partition_point(|other| !self.keeps_real_time || other.call < op.deadline().min(end));
            for group in useful_contents
                .iter()
                .flat_map(|&leaves_content| [true, false].map(|are_ok| Group { location, leaves_content, are_ok }))
            {
                let Some(updates) = self.dropped.get(&group) else { continue };
                let before = taken.len();
                for &update in updates.range(..called as OpId).rev() {
                    if group.are_ok && self.latest_return_so_far[update as usize] <= overwritten_before {
                        break;
                    }
                    if history.op(update).deadline() > overwritten_before && self.may_show(update) {
                        taken.push(update);
                    }
                }
                let updates = self.dropped.entry(group).or_default();
                for update in &taken[before..] {
                    updates.remove(update);
                }
            }
        }
        taken
    }
}
