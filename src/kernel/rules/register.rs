//! A register at `eventual`: its final reads must agree on a value that was written, and no read may see a failed
//! write.
//!
//! Any write may win, however early it was. So a final read is stale only if it returns the initial value after some
//! write was acknowledged.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Breaches, Grounds, Key, Rule, require_a_final_read};
use crate::kernel::history::{Level, Op, OpId, Status};
use crate::kernel::model::reads_register;
use crate::kernel::objects::Claim;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, DATA_INCONSISTENCY, Undecided};

pub(crate) const RULE: Rule = Rule { level: Level::Eventual, admits: None, scan };

/// The operations that write one value if they take effect.
#[derive(Default)]
struct Writes {
    /// The writes that did not fail, in order of calls. Each comes with the position by which it and all before it had
    /// returned.
    possible: SmallVec<[(OpId, u32); 1]>,
    first_failed: Option<OpId>,
}

struct Register<'a> {
    key: &'a Key<'a>,
    initial: Value,
    /// Only for the values that a final read saw or that a failed operation would have written.
    writes: HashMap<Value, Writes>,
}

/// The old and the new value of a compare-and-set that was not answered with false.
fn swap(key: &Key, op: &Op) -> Option<[Value; 2]> {
    if op.f == Value::CAS && op.output != Value::FALSE { key.history.values.as_pair(op.input) } else { None }
}

fn written(key: &Key, op: &Op) -> Option<Value> {
    match op.f {
        Value::WRITE | Value::PUT | Value::W => Some(op.input),
        _ => swap(key, op).map(|[_, new]| new),
    }
}

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let history = key.history;
    let finals = history.final_reads(key.ops, |op| reads_register(history.op(op).f));
    let register = Register::of(key, &finals);
    for (id, op) in key.all().filter(|(_, op)| op.is_ok()) {
        if reads_register(op.f) {
            register.find_failed_source(id, op.output, breaches);
        } else if let Some([old, _]) = swap(key, op) {
            register.find_failed_source(id, old, breaches);
        }
    }
    register.find_unwritten(&finals, breaches);
    register.find_divergence(&finals, breaches);
    require_a_final_read(!finals.is_empty())
}

impl<'a> Register<'a> {
    fn of(key: &'a Key<'a>, finals: &[OpId]) -> Register<'a> {
        let mut writes = HashMap::<Value, Writes>::default();
        for &read in finals {
            writes.entry(key.history.op(read).output).or_default();
        }
        for (id, op) in key.all().filter(|(_, op)| op.status == Status::Failed) {
            if let Some(value) = written(key, op) {
                writes.entry(value).or_default().first_failed.get_or_insert(id);
            }
        }
        for (id, op) in key.all().filter(|(_, op)| op.status != Status::Failed) {
            if let Some(Writes { possible, .. }) = written(key, op).and_then(|value| writes.get_mut(&value)) {
                let latest = possible.last().map_or(0, |&(_, deadline)| deadline);
                possible.push((id, latest.max(op.deadline())));
            }
        }
        Register { key, initial: key.initial.unwrap_or(Value::NIL), writes }
    }

    /// The last write that can have given `observer` its `value`, and the position by which all such writes were over.
    fn source(&self, observer: OpId, value: Value) -> Option<(OpId, u32)> {
        let (history, possible) = (self.key.history, &self.writes.get(&value)?.possible);
        let begun = possible.partition_point(|&(write, _)| history.op(write).call < history.op(observer).ret);
        possible[..begun].last().copied()
    }

    /// A failed write of `value`, if nothing else can have given `observer` that value.
    fn failed_source(&self, observer: OpId, value: Value) -> Option<OpId> {
        let (history, failed) = (self.key.history, self.writes.get(&value)?.first_failed?);
        let had_begun = history.op(failed).call < history.op(observer).ret;
        (had_begun && value != self.initial && self.source(observer, value).is_none()).then_some(failed)
    }

    fn find_failed_source(&self, observer: OpId, value: Value, breaches: &mut Breaches) {
        let Some(failed) = self.failed_source(observer, value) else { return };
        breaches.add(Anomaly::AbortedRead, &[failed, observer], || {
            let [observer, failed] = [observer, failed].map(|op| self.key.history.cite(op));
            (format!("{observer} saw a value that comes from {failed}."), Grounds::default())
        });
    }

    /// Finds the final reads whose value no write explains: a garbage value, or the initial value after a write.
    fn find_unwritten(&self, finals: &[OpId], breaches: &mut Breaches) {
        let (key, history) = (self.key, self.key.history);
        let updates = key.all().filter(|(_, op)| written(key, op).is_some());
        let first_acknowledged = updates.clone().map(|(_, update)| update.deadline()).min().unwrap_or(Op::NEVER);
        for &id in finals {
            let read = history.op(id);
            if self.source(id, read.output).is_some() {
                continue;
            }
            if read.output != self.initial {
                let has_failed_source = self.failed_source(id, read.output).is_some();
                let anomaly = if has_failed_source { Anomaly::AbortedRead } else { Anomaly::GarbageRead };
                breaches.add_claim(anomaly, Claim::Invented(id), || {
                    let account =
                        format!("{} saw a value that nobody had written. {DATA_INCONSISTENCY}", history.cite(id));
                    (account, Grounds::default())
                });
            } else if first_acknowledged < read.call
                && breaches.wants(Anomaly::LostWrite, id)
                && let Some((write, _)) = updates.clone().rfind(|(_, update)| update.deadline() < read.call)
            {
                breaches.add_claim(Anomaly::LostWrite, Claim::Lost(write, id), || {
                    let [read, write] = [id, write].map(|op| history.cite(op));
                    (
                        format!("{read} is final and saw the initial value, but {write} had completed."),
                        Grounds::default(),
                    )
                });
            }
        }
    }

    /// Finds two final reads that differ. A write that had not returned when the final reads began may take effect
    /// between two of them, so a read of its value is not compared.
    fn find_divergence(&self, finals: &[OpId], breaches: &mut Breaches) {
        let history = self.key.history;
        let Some(start) = finals.first().map(|&first| history.op(first).call) else { return };
        let source = |read: OpId| self.source(read, history.op(read).output);
        let mut settled = finals.iter().copied().filter(|&read| source(read).is_none_or(|(_, over)| over < start));
        let Some(first) = settled.next() else { return };
        for other in settled.filter(|&other| history.op(other).output != history.op(first).output) {
            breaches.add_claim(Anomaly::Divergence, Claim::Diverged(first, other), || {
                let account =
                    format!("{} and {} are both final, and differ.", history.cite(first), history.cite(other));
                (account, Grounds::of_ops([first, other].into_iter().filter_map(source).map(|(write, _)| write)))
            });
        }
    }
}
