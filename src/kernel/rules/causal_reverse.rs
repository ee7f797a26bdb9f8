//! Jepsen's causal-reverse test. Each write inserts a distinct value, and a read lists all the values that it finds.
//!
//! If `write 1` returned before `write 2` was called, a strict serial order has them in that order, so a read that
//! lists 2 must list 1. It is enough to check the listed write that was called last: whatever returned before another
//! listed write was called also returned before that one was.

use super::offers::Offers;
use super::{Breaches, Grounds, Key, Rule, require_a_read};
use crate::kernel::history::{Level, OpId, Status};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Reason, Undecided};

pub(crate) const RULE: Rule =
    Rule { level: Level::Invariant, admits: Some(|_, op| matches!(op.f, Value::READ | Value::WRITE)), scan };

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let history = key.history;
    let mut offers = Offers::new(key, "write", key.initial_elements()?);
    let writers = writers(key, &mut offers)?;
    let mut acknowledged: Vec<(u32, OpId)> = key.completed(&[Value::WRITE]).map(|(id, op)| (op.ret, id)).collect();
    acknowledged.sort_unstable();
    let reads = key.completed(&[Value::READ]);
    let mut seen_writes: Vec<OpId> = Vec::new();
    let mut last_seen_by = vec![None; writers.len()];
    for (id, read) in reads.clone() {
        let Some(elements) = key.listed(read.output) else {
            breaches.add_malformed(key, id);
            continue;
        };
        // Collect the writes of the values that the read lists, each once. `offers` numbers the values that anyone
        // tried to write, and `trace` itself reports a value whose write failed or does not exist.
        seen_writes.clear();
        offers.trace(id, elements, breaches, |number| {
            if last_seen_by[number].replace(id) != Some(id) {
                seen_writes.extend(writers[number]);
            }
        });
        // Operations are numbered in order of calls.
        let Some(&latest) = seen_writes.iter().max() else { continue };
        let called = history.op(latest).call;
        let required = &acknowledged[..acknowledged.partition_point(|&(returned, _)| returned < called)];
        let present = seen_writes.iter().filter(|&&write| history.op(write).deadline() < called).count();
        if present == required.len() || !breaches.wants(Anomaly::CausalReverse, id) {
            continue;
        }
        seen_writes.sort_unstable();
        let Some(&(_, missed)) = required.iter().rfind(|(_, write)| seen_writes.binary_search(write).is_err()) else {
            continue;
        };
        breaches.add(Anomaly::CausalReverse, &[missed, latest, id], || {
            let values = [missed, latest].map(|write| history.op(write).input);
            let account = format!(
                "{} has {} and lacks {}, though {} had completed before {} began.",
                key.mention(id),
                key.quote(values[1]),
                key.quote(values[0]),
                history.cite(missed),
                history.cite(latest)
            );
            (account, Grounds::of_elements(values))
        });
    }
    // A run often ends before its last key is read. That is no reason to doubt it, so a read of any key will do.
    require_a_read(reads.count() > 0 || history.ops.iter().any(|op| op.f == Value::READ && op.is_ok()))
}

/// For each value, by its number in `offers`, the one write of it that did not fail.
fn writers(key: &Key, offers: &mut Offers) -> Result<Vec<Option<OpId>>, Undecided> {
    let mut writers = vec![None; offers.all.len()];
    for (id, write) in key.calling(&[Value::WRITE]) {
        let number = offers.add(id, write);
        writers.resize(offers.all.len(), None);
        if write.status == Status::Failed {
            continue;
        }
        // `first` is `None` for a value that was there initially, so even one write repeats it.
        if writers[number].replace(id).is_some() || offers.all[number].first.is_none() {
            let (line, value) = (write.call_line, key.quote(write.input));
            let cause = format!(
                "line {line} writes {value} again, and causal-reverse needs distinct values; make the test write each value once"
            );
            return Err(Undecided::new(Reason::RepeatedValues, cause));
        }
    }
    Ok(writers)
}
