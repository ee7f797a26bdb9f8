//! The operations that are open at one moment.

use super::mask::Mask;
use super::task::{Slotted, Task};
use crate::check::model::{Class, Effect, Move};
use crate::kernel::history::OpId;

/// The operation that a slot holds.
#[derive(Clone)]
pub(super) struct OpenOp<M> {
    pub op: OpId,
    pub class: Class,
    pub effect: Move,
    deadline: u32,
    /// The open updates that go before it: identical ones that return earlier, those that it overrules, and those that
    /// the guide names.
    pub predecessors: M,
}

/// The open operations by slot, and which slots hold each kind.
#[derive(Clone)]
pub(super) struct Window<M> {
    pub slots: Vec<OpenOp<M>>,
    pub reads: M,
    pub updates: M,
    pub overwrites: M,
    /// Updates that are always legal, and so can hide just before an overwrite.
    pub blind: M,
    pub commuting: M,
    /// Updates that are neither blind nor optional.
    pub rigid: M,
    /// Operations whose effect does not name the state that they need.
    pub opaque: M,
}

impl<M: Mask> Window<M> {
    pub fn new(slots: usize) -> Self {
        let none = M::empty(slots);
        let vacant = OpenOp { op: 0, class: 0, effect: Effect::Reads, deadline: 0, predecessors: none.clone() };
        let [reads, updates, overwrites, blind, commuting, rigid, opaque] = std::array::from_fn(|_| none.clone());
        Window { slots: vec![vacant; slots], reads, updates, overwrites, blind, commuting, rigid, opaque }
    }

    #[inline(always)]
    pub fn open(&mut self, task: &Task, Slotted { timed, slot }: Slotted) {
        let (class, effect) = (task.hinted.class(timed.op).unwrap_or_default(), task.hinted.effect(timed.op));
        let reads = matches!(effect, Effect::Reads | Effect::Sees(_));
        let overwrites = matches!(effect, Effect::Overwrites(_));
        let own = &mut self.slots[slot as usize];
        (own.op, own.class, own.effect, own.deadline) = (timed.op, class, effect, timed.deadline);
        if !reads {
            for other_slot in self.updates.clone().slots() {
                let other = &mut self.slots[other_slot as usize];
                // Swapping two identical operations keeps an order legal, and the one due later fits the later place.
                let (goes_first, goes_second) = match &task.guide {
                    _ if other.class == class => (timed.deadline < other.deadline, other.deadline <= timed.deadline),
                    Some(guide) => (guide.precedes(timed.op, other.op), guide.precedes(other.op, timed.op)),
                    // An update that is overruled can move to just before the one that overrules it.
                    None if effect == Effect::Other => {
                        (task.hinted.overrules(other.class, class), task.hinted.overrules(class, other.class))
                    }
                    None => (false, false),
                };
                other.predecessors.set(slot, goes_first);
                self.slots[slot as usize].predecessors.set(other_slot, goes_second);
            }
        }
        self.reads.set(slot, reads);
        self.updates.set(slot, !reads);
        self.overwrites.set(slot, overwrites);
        self.commuting.set(slot, matches!(effect, Effect::Adds(_) | Effect::Commutes));
        let blind = overwrites || effect == Effect::Blind;
        self.blind.set(slot, blind);
        self.rigid.set(slot, !reads && !blind && !task.is_optional(timed));
        self.opaque.set(slot, !overwrites && !matches!(effect, Effect::Sees(_) | Effect::Swaps(..)));
    }

    #[inline(always)]
    pub fn close(&mut self, slot: u32) {
        self.updates.set(slot, false);
    }
}
