//! Checks that a schedule runs each ok transaction once, in the order that the level keeps.

use foldhash::HashMap;

use super::blame;
use crate::kernel::history::{Op, OpId, Status};
use crate::kernel::transactions::{Precedence, Transactions};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    Begun,
    Committed,
}

/// How far a schedule has got.
///
/// If T1 must precede T2, then T2 must not begin before T1 commits. It is enough to test this, at each commit, against
/// the latest call among the transactions that have begun: if any of them must follow, that one must.
pub(super) struct Progress<'a> {
    recorded: &'a Transactions<'a>,
    precedence: Precedence,
    /// By transaction.
    stages: Vec<Stage>,
    latest_call: u32,
    latest_call_by_process: HashMap<Value, u32>,
}

impl<'a> Progress<'a> {
    pub fn new(recorded: &'a Transactions<'a>, precedence: Precedence) -> Progress<'a> {
        let stages = vec![Stage::Waiting; recorded.history.ops.len()];
        Progress { recorded, precedence, stages, latest_call: 0, latest_call_by_process: HashMap::default() }
    }

    #[inline]
    pub fn has_begun(&self, id: OpId) -> bool {
        self.stages.get(id as usize) == Some(&Stage::Begun)
    }

    #[inline]
    pub fn begin(&mut self, id: OpId) -> Result<&'a Op, Rejected> {
        let recorded = self.recorded;
        let Some(op) = recorded.history.ops.get(id as usize) else {
            return Err(Rejected::Invalid(format!("there is no transaction {id}")));
        };
        if self.stages[id as usize] != Stage::Waiting {
            return Err(blame(op, "is scheduled twice"));
        } else if op.status == Status::Failed {
            return Err(blame(op, "failed"));
        }
        self.stages[id as usize] = Stage::Begun;
        match self.precedence {
            Precedence::Realtime if !recorded.is_timed(op) => return Err(blame(op, "has no interval")),
            Precedence::Realtime => self.latest_call = self.latest_call.max(op.call),
            Precedence::Session if recorded.has_sessions() => {
                let latest = self.latest_call_by_process.entry(op.process).or_default();
                *latest = op.call.max(*latest);
            }
            _ => {}
        }
        Ok(op)
    }

    /// Commits a transaction that has begun.
    #[inline]
    pub fn commit(&mut self, id: OpId) -> Result<&'a Op, Rejected> {
        let op = self.recorded.history.op(id);
        self.stages[id as usize] = Stage::Committed;
        let is_overtaken = match self.precedence {
            Precedence::None => false,
            Precedence::Session => op.is_ok() && self.latest_call_by_process.get(&op.process) > Some(&op.call),
            Precedence::Realtime => op.deadline() < self.latest_call,
        };
        if is_overtaken { Err(blame(op, "commits after one that must follow it has begun")) } else { Ok(op) }
    }

    pub fn finish(self) -> Result<(), Rejected> {
        for (op, stage) in self.recorded.history.ops.iter().zip(self.stages) {
            if stage == Stage::Begun || (stage == Stage::Waiting && op.is_ok()) {
                return Err(blame(op, "never commits"));
            }
        }
        Ok(())
    }
}
