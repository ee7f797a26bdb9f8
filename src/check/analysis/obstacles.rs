//! Adds to the message of an `unknown` what the history and its model say about the obstacle.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use crate::check::outcome::{Conclusion, KeyOutcome, LevelResult};
use crate::check::words::{counted, thousands};
use crate::check::workload::Question;
use crate::kernel::history::{History, Level, Op, Status};
use crate::kernel::model::Family;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Reason, Undecided, Verdict};

/// From this many operations in flight at once, their number is worth a word of advice.
const MANY_AT_ONCE: u64 = 10;

pub(super) fn describe(result: &mut LevelResult, history: &History, question: &Question) {
    let Conclusion::Unknown(undecided) = &mut result.outcome.conclusion else { return };
    let workload = &question.workload.value;
    match undecided.reason {
        Reason::Timeout | Reason::States | Reason::Memory => {
            let are_keys_apart =
                workload.specification.family == Family::Object && result.level == Some(Level::Linearizable);
            describe_search(undecided, history, if are_keys_apart { &result.outcome.keys } else { &[] });
        }
        Reason::UnsupportedWorkload if !workload.summary.is_empty() => {
            undecided.cause += &format!(" ({} has {})", workload.name(), workload.summary);
        }
        _ => {}
    }
}

/// Says what made a search large, and what would make it smaller. `keys` are those that were searched one by one.
fn describe_search(undecided: &mut Undecided, history: &History, keys: &[KeyOutcome]) {
    let open: Vec<Value> =
        keys.iter().filter(|key| key.verdict == Verdict::Unknown).filter_map(|key| key.key.present()).collect();
    let (subject, load) = match hardest_key(history, &open) {
        Some((key, load)) if open.len() == 1 => (format!("key {}, which has", history.values.brief(key)), load),
        Some((key, load)) => {
            let keys = counted(open.len() as u64, "key");
            (format!("{keys}, among them key {} with", history.values.brief(key)), load)
        }
        None => ("a history of".to_owned(), Load::of(history.ops.iter())),
    };
    undecided.cause += &format!(
        " on {subject} {}, {} pending and up to {} in flight at once",
        counted(load.operations, "operation"),
        thousands(load.pending),
        thousands(load.most_at_once)
    );

    let mut changes = Vec::new();
    if load.pending > 0 {
        changes.push("record an operation that surely had no effect as failed, so that fewer are pending");
    }
    if load.most_at_once >= MANY_AT_ONCE {
        changes.push("use fewer clients for each key");
    }
    changes.push("keep runs short, or move on to fresh keys");
    if let Some(remedy) = undecided.remedies.last_mut().filter(|remedy| remedy.condition.is_none()) {
        remedy.condition = Some(format!("or make the test easier to check: {}", changes.join("; ")));
    }
}

/// Of `keys`, the one with the most pending operations, since each of those can double a search.
fn hardest_key(history: &History, keys: &[Value]) -> Option<(Value, Load)> {
    let mut ops_by_key: HashMap<Value, Vec<&Op>> = keys.iter().map(|&key| (key, Vec::new())).collect();
    for op in &history.ops {
        if let Some(ops) = ops_by_key.get_mut(&op.key) {
            ops.push(op);
        }
    }
    let loads = keys.iter().map(|key| (*key, Load::of(ops_by_key[key].iter().copied())));
    loads.max_by_key(|(_, load)| (load.pending, load.most_at_once, load.operations))
}

/// What the cost of a search depends on.
#[derive(Default)]
struct Load {
    operations: u64,
    pending: u64,
    /// The most that were between their call and their completion at one time.
    most_at_once: u64,
}

impl Load {
    /// `ops` are in the order of their calls.
    fn of<'a>(ops: impl Iterator<Item = &'a Op>) -> Load {
        let mut load = Load::default();
        let mut returns = BinaryHeap::new();
        for op in ops {
            load.operations += 1;
            load.pending += u64::from(op.status == Status::Pending);
            while returns.peek().is_some_and(|&Reverse(ret)| ret < op.call) {
                returns.pop();
            }
            if op.ret != Op::NEVER {
                returns.push(Reverse(op.ret));
            }
            load.most_at_once = load.most_at_once.max(returns.len() as u64);
        }
        load
    }
}
