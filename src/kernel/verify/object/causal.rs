//! Causal memory: each process can order all writes and its own reads legally, keeping the causal order.
//!
//! The causal order is that of each process's own operations, and of each write before the reads that saw it.

use foldhash::HashMap;

use super::require;
use crate::kernel::history::{History, OpId};
use crate::kernel::model::laws::{Facts, Footprint, Leaves, Needs};
use crate::kernel::verdict::Rejected;

/// The write that each read saw, in a history whose updates are all writes of values that their key never had.
pub(super) struct Sources(Vec<Option<OpId>>);

impl Sources {
    pub fn of(history: &History, facts: &Facts) -> Result<Sources, Rejected> {
        let mut writers = HashMap::default();
        for (id, op) in history.numbered().filter(|&(id, _)| !facts.only_reads(id)) {
            let is_distinct = match facts.footprint(id) {
                Footprint { needs: Needs::Nothing, leaves: Leaves::Only(state) } => {
                    facts.initial_state(op.key).is_some_and(|initial| initial != state)
                        && writers.insert((op.key, state), id).is_none()
                }
                _ => false,
            };
            require(is_distinct, "causal needs writes of distinct values")?;
        }
        let mut sources = vec![None; history.ops.len()];
        for (id, op) in history.numbered() {
            if let Needs::Only(state) = facts.footprint(id).needs {
                sources[id as usize] = writers.get(&(op.key, state)).copied();
            }
        }
        Ok(Sources(sources))
    }

    /// `None` for a write, and for a read of a value that nobody wrote.
    pub fn of_read(&self, read: OpId) -> Option<OpId> {
        self.0[read as usize]
    }
}
