//! A register converges: its final reads agree, on a value that was written.

use super::Key;
use crate::history::{Op, Status};
use crate::model::{reads_register, written};
use crate::value::Value;
use crate::verdict::{Claim, DATA_INCONSISTENCY, Finding, Judgement};

pub(super) fn judge(key: &Key) -> Judgement {
    let history = key.history;
    let finals = history.final_reads(key.ops, |op| reads_register(history.op(op).f));
    let attempts = key.ops.iter().map(|&id| (id, history.op(id))).filter(|(_, op)| op.status != Status::Failed);
    let updates: Vec<_> = attempts.filter_map(|(id, op)| Some((id, op, written(history, op)?))).collect();
    let writers = |read: &Op| {
        let (value, end) = (read.output, read.ret);
        updates.iter().filter(move |update| update.2 == value && update.1.call < end)
    };
    let broken =
        |anomaly, claim, account: String| Judgement::Broken(Finding::claimed(history, anomaly, claim, &account));
    for &id in finals.iter().filter(|&&id| writers(history.op(id)).next().is_none()) {
        let read = history.op(id);
        if read.output != key.initial.unwrap_or(Value::NIL) {
            return broken(
                "garbage-read",
                Claim::Invented(id),
                format!("{} saw a value that nobody had written. {DATA_INCONSISTENCY}", history.cite(id)),
            );
        } else if let Some(&(write, ..)) = updates.iter().rfind(|update| update.1.deadline() < read.call) {
            return broken(
                "lost-write",
                Claim::Lost(write, id),
                format!(
                    "{} is final and saw the initial value, but {} had completed.",
                    history.cite(id),
                    history.cite(write)
                ),
            );
        }
    }
    // A write that had not completed when the final reads began may land between two of them.
    let start = finals.first().map_or(0, |&first| history.op(first).call);
    let mut settled =
        finals.iter().copied().filter(|&id| writers(history.op(id)).all(|update| update.1.deadline() < start));
    if let Some(first) = settled.next()
        && let Some(other) = settled.find(|&id| history.op(id).output != history.op(first).output)
    {
        return broken(
            "divergence",
            Claim::Diverged(first, other),
            format!("{} and {} are both final, and differ.", history.cite(first), history.cite(other)),
        );
    }
    if finals.is_empty() { Judgement::no_final_read() } else { Judgement::Holds }
}
