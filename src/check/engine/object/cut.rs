//! A set of operations that have taken effect, stored in the space of those in flight.

use smallvec::SmallVec;

use crate::kernel::history::{History, Op, OpId};

/// An operation with the positions between which it takes effect.
#[derive(Clone, Copy)]
pub(super) struct Timed {
    pub op: OpId,
    pub call: u32,
    /// [`Op::NEVER`] for a pending operation.
    pub deadline: u32,
}

impl Timed {
    pub fn of(history: &History, op: OpId) -> Timed {
        Timed { op, call: history.op(op).call, deadline: history.op(op).deadline() }
    }

    pub fn is_pending(&self) -> bool {
        self.deadline == Op::NEVER
    }
}

/// The operations of a prefix of an order that keeps real time, as indices into a list that is in order of calls.
///
/// For example, `ready: [7, 5], called: 8` says that 0 to 4 and 6 are done, and that 7 returns before 5 and before 8 is
/// called.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Cut {
    /// The operations that can come next, soonest deadline first. All others before `called` are done.
    pub ready: SmallVec<[u32; 16]>,
    pub called: u32,
}

impl Cut {
    /// The cut at which nothing is done.
    pub fn start(all: &[Timed]) -> Cut {
        let mut cut = Cut::default();
        cut.admit(all);
        cut
    }

    /// The position before which the next operation takes effect.
    pub fn due(&self, all: &[Timed]) -> u32 {
        self.ready.first().map_or(Op::NEVER, |&first| all[first as usize].deadline)
    }

    /// Marks a ready operation as done.
    pub fn finish(&mut self, done: u32, all: &[Timed]) {
        self.ready.retain(|other| *other != done);
        self.admit(all);
    }

    fn admit(&mut self, all: &[Timed]) {
        while let Some(next) = all.get(self.called as usize).filter(|next| next.call < self.due(all)) {
            let at = self.ready.partition_point(|&other| all[other as usize].deadline <= next.deadline);
            self.ready.insert(at, self.called);
            self.called += 1;
        }
    }

    /// The operations that are not done, in order of their calls.
    pub fn left(&self, all: &[Timed]) -> Vec<OpId> {
        let numbers = self.ready.iter().copied().chain(self.called..all.len() as u32);
        let mut left: Vec<OpId> = numbers.map(|number| all[number as usize].op).collect();
        left.sort_unstable();
        left
    }
}
