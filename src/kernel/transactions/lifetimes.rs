//! Abridges an expansion that would be quadratic, by using real time.
//!
//! Think of a job queue: each job is inserted under a fresh key and soon deleted, and workers scan the whole table.
//! Every scan then leaves out nearly every key of the run. For a key that starts with no row, two kinds of these reads
//! say nothing new in a schedule that keeps real time:
//!
//! - If the reader returns before any writer of the key is called, the key has no row yet.
//! - Once all its writers have returned, the key never changes again. So of the later reads of one predicate that leave
//!   it out, the first speaks for all.
//!
//! To drop reads only removes constraints, so a violation of the abridged history is one of the whole at any level. A
//! pass stands if its schedule keeps real time, or if the level allows phantoms: the initial version then explains
//! each read that was dropped.

use foldhash::{HashMap, HashSet};

use super::row_index::Incomparable;
use crate::kernel::history::{History, Op, Status};
use crate::kernel::value::Value;

/// The positions between which a key's writers run.
#[derive(Clone, Copy)]
struct Lifetime {
    first_call: u32,
    last_return: u32,
}

/// For a key that starts with a row, or has a writer with no times.
const ALWAYS: Lifetime = Lifetime { first_call: 0, last_return: Op::NEVER };

/// The keys that one predicate ever matches, as far as the reads so far have come.
#[derive(Default)]
struct Progress {
    /// Those that no writer has touched yet, the last to be written first.
    unborn: Vec<Value>,
    live: Vec<Value>,
    /// Those of `live` that the last read left out after their last write.
    settled: HashSet<Value>,
}

pub(super) struct Lifetimes {
    by_key: HashMap<Value, Lifetime>,
    by_predicate: HashMap<Value, Progress>,
}

impl Lifetimes {
    pub fn of(history: &History) -> Lifetimes {
        let initial = history.header.initial.and_then(|initial| history.values.as_map(initial)).unwrap_or_default();
        let mut by_key: HashMap<Value, Lifetime> = initial.iter().map(|&[key, _]| (key, ALWAYS)).collect();
        for op in history.ops.iter().filter(|op| op.status != Status::Failed) {
            let own = if op.untimed { ALWAYS } else { Lifetime { first_call: op.call, last_return: op.deadline() } };
            for write in history.steps_of(op).iter().filter(|step| !step.kind.is_read()) {
                let lifetime = by_key.entry(write.key).or_insert(own);
                lifetime.first_call = lifetime.first_call.min(own.first_call);
                lifetime.last_return = lifetime.last_return.max(own.last_return);
            }
        }
        Lifetimes { by_key, by_predicate: HashMap::default() }
    }

    /// Puts in `found` the keys that still matter to a read of `predicate` by `reader`. Readers must come in the order
    /// of their calls. `find_all` gives every key that the predicate ever matches.
    pub fn find_live(
        &mut self,
        reader: &Op,
        predicate: Value,
        found: &mut Vec<Value>,
        find_all: impl FnOnce(&mut Vec<Value>) -> Result<(), Incomparable>,
    ) -> Result<(), Incomparable> {
        let first_call = |key: &Value| self.by_key[key].first_call;
        let is_new = !self.by_predicate.contains_key(&predicate);
        let Progress { unborn, live, settled } = self.by_predicate.entry(predicate).or_default();
        if is_new {
            find_all(unborn)?;
            unborn.sort_by_key(|key| std::cmp::Reverse(first_call(key)));
        }
        live.retain(|key| !settled.remove(key));
        while let Some(key) = unborn.pop_if(|key| reader.untimed || first_call(key) < reader.ret) {
            live.push(key);
        }
        found.clone_from(live);
        Ok(())
    }

    /// Notes that a read of `predicate` by `reader` did not return `key`.
    pub fn note_left_out(&mut self, reader: &Op, predicate: Value, key: Value) {
        if let Some(progress) = self.by_predicate.get_mut(&predicate)
            && !reader.untimed
            && self.by_key[&key].last_return < reader.call
        {
            progress.settled.insert(key);
        }
    }
}
