//! The order of each process's operations, which the levels without real time keep.

use foldhash::HashMap;

use crate::check::model::HintedHistory;
use crate::kernel::history::OpId;
use crate::kernel::verdict::{Reason, Undecided};

/// Operations that take effect in order.
pub(super) struct Session {
    pub ops: Vec<OpId>,
    /// For a pending operation: the session that it comes after, and how many of its operations.
    pub after: Option<(usize, usize)>,
}

impl Session {
    /// The operation of another of `all` that comes directly before its first.
    pub fn predecessor(&self, all: &[Session]) -> Option<OpId> {
        self.after.map(|(parent, count)| all[parent].ops[count - 1])
    }
}

/// Each process's ok operations, and each pending operation by itself, since it precedes nothing.
pub(super) struct Sessions {
    pub all: Vec<Session>,
}

impl Sessions {
    /// The sessions of `ops`, which are in order of their calls and all matter to the model.
    pub fn new(hinted: &HintedHistory, ops: &[OpId]) -> Result<Sessions, Undecided> {
        let (history, mut all, mut numbers) = (hinted.history, Vec::<Session>::new(), HashMap::<_, usize>::default());
        for (id, op) in ops.iter().map(|&id| (id, history.op(id))) {
            let own = numbers.get(&op.process).copied();
            if own.and_then(|own| all[own].ops.last()).is_some_and(|&last| history.op(last).ret > op.call) {
                let advice = format!(
                    "line {} overlaps another operation of its process, so the process has no order; give each concurrent client its own process, or check a level that does not need clients, such as linearizable",
                    op.call_line
                );
                return Err(Undecided::new(Reason::UnsupportedLevel, advice));
            }
            match own {
                Some(own) if op.is_ok() => all[own].ops.push(id),
                _ => {
                    numbers.extend(op.is_ok().then_some((op.process, all.len())));
                    all.push(Session { ops: vec![id], after: own.map(|own| (own, all[own].ops.len())) });
                }
            }
        }
        Ok(Sessions { all })
    }

    /// The sessions of some of the operations of a history that is known to have sessions.
    pub fn of_part(hinted: &HintedHistory, ops: &[OpId]) -> Sessions {
        Sessions::new(hinted, ops).expect("operations that do not overlap in the whole do not in a part")
    }
}
