//! What a history holds, in figures and words.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{History, Op, OpId, Recorded, Status, Step, StepKind};
use crate::kernel::value::Value;

/// The most steps of a transaction that its description spells out.
const MOST_STEPS: usize = 24;

/// The size and shape of a history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Client operations.
    pub operations: u64,
    /// Those that happened.
    pub ok_operations: u64,
    /// Those that did not.
    pub failed_operations: u64,
    /// Those that may have.
    pub pending_operations: u64,
    /// Distinct processes.
    pub processes: u64,
    /// Distinct keys; a history of one unnamed object has one.
    pub keys: u64,
    /// The most operations between call and completion at one time.
    pub max_concurrency: u64,
}

/// Counts distinct values, small natural numbers by a bit each since nearly all keys and processes are.
#[derive(Default)]
struct Distinct {
    naturals: Vec<u64>,
    others: HashSet<Value>,
}

impl Distinct {
    #[inline]
    fn insert(&mut self, value: Value) {
        let Some(n @ 0..0x10_0000) = value.as_small() else {
            self.others.insert(value);
            return;
        };
        let word = n as usize / 64;
        if word >= self.naturals.len() {
            self.naturals.resize(word + 1, 0);
        }
        self.naturals[word] |= 1 << (n % 64);
    }

    fn count(&self) -> u64 {
        self.others.len() as u64 + self.naturals.iter().map(|word| u64::from(word.count_ones())).sum::<u64>()
    }
}

impl History {
    /// Counts what the history holds.
    pub fn summary(&self) -> Summary {
        let mut summary = Summary { operations: self.ops.len() as u64, ..Summary::default() };
        let (mut processes, mut keys) = (Distinct::default(), Distinct::default());
        // A bit for each position of a return, and the number of returns in the words that calls have passed.
        let mut returns = vec![0u64; self.ops.last().map_or(0, |last| last.call as usize / 64 + 1)];
        let (mut passed, mut returned) = (0, 0);
        for (op, called) in self.ops.iter().zip(1..) {
            summary.ok_operations += u64::from(op.is_ok());
            summary.failed_operations += u64::from(op.status == Status::Failed);
            processes.insert(op.process);
            if op.input != Value::ABSENT {
                keys.insert(op.key);
            }
            if let Some(word) = returns.get_mut(op.ret as usize / 64) {
                *word |= 1 << (op.ret % 64);
            }
            while passed < op.call as usize / 64 {
                returned += returns[passed].count_ones();
                passed += 1;
            }
            let open = called - returned - (returns[passed] & !(u64::MAX << (op.call % 64))).count_ones();
            summary.max_concurrency = summary.max_concurrency.max(open.into());
        }
        summary.pending_operations = summary.operations - summary.ok_operations - summary.failed_operations;
        self.steps.iter().filter(|step| step.kind != StepKind::Predicate).for_each(|step| keys.insert(step.key));
        Summary { processes: processes.count(), keys: keys.count(), ..summary }
    }

    /// An operation for a sentence: "process 3's read → 2 (line 812)".
    pub fn cite(&self, id: OpId) -> String {
        self.cite_as(self.op(id), &self.describe(self.op(id)))
    }

    /// As [`History::cite`], with `description` for what the operation did.
    pub(crate) fn cite_as(&self, op: &Op, description: &str) -> String {
        let owner = match op.process {
            Value::NIL => "the".to_owned(),
            process => format!("process {}'s", self.values.brief(process)),
        };
        let state = match op.status {
            Status::Ok => "",
            Status::Failed => "failed ",
            Status::Pending => "pending ",
        };
        let noun = if op.process.is_nil() && op.input == Value::ABSENT { "transaction " } else { "" };
        format!("{owner} {state}{noun}{description} ({})", self.locate(op))
    }

    /// Where the source holds an operation: `line 812`, or `event 57` in a file that is all one line.
    pub(crate) fn locate(&self, op: &Op) -> String {
        if self.is_one_line() {
            format!("event {}", if op.is_ok() { op.ret } else { op.call })
        } else {
            format!("line {}", op.line())
        }
    }

    /// Whether the source is a list of events with no line breaks, so that only their positions tell them apart.
    pub(crate) fn is_one_line(&self) -> bool {
        let [first, .., last] = self.ops.as_slice() else { return false };
        self.conventions().is_raw_record && first.call_line == last.call_line
    }

    /// An operation in a few words: `write 4`, `read → 2`, `[r 1 nil] [w 1 5]`.
    pub fn describe(&self, op: &Op) -> String {
        self.describe_with(op, |value| self.values.brief(value))
    }

    /// As [`History::describe`], where `quote` spells each argument and result.
    pub(crate) fn describe_with(&self, op: &Op, quote: impl Fn(Value) -> String) -> String {
        if op.input == Value::ABSENT {
            let steps = self.steps_of(op);
            let mut shown: Vec<_> =
                steps.iter().take(MOST_STEPS).map(|step| self.describe_step(step, &quote)).collect();
            if steps.len() > MOST_STEPS {
                shown.push("…".to_owned());
            }
            return shown.join(" ");
        }
        let mut text = self.values.brief_label(op.f);
        let Recorded { key, input } =
            Recorded::kept_in(op.input, &self.values).unwrap_or(Recorded { key: Value::NIL, input: op.input });
        // A built-in model ignores what a read was invoked with, but a script may take it for a range.
        let is_read = op.f == Value::READ;
        let has_argument = !input.is_nil() && (!is_read || self.header.own_script().is_some());
        if has_argument {
            text += &format!(" {}", quote(input));
        }
        if !key.is_nil() {
            text += &format!(" on key {}", self.values.brief(key));
        }
        let is_update = (has_argument && !is_read) || matches!(op.f, Value::ACQUIRE | Value::RELEASE);
        let only_acknowledges = is_update && (op.output == input || matches!(op.output, Value::NIL | Value::OK));
        if op.is_ok() && op.output != Value::ABSENT && !only_acknowledges {
            text += &format!(" → {}", quote(op.output));
        }
        text
    }

    /// A transaction's step, where `quote` spells its value: `[w 1 5]`.
    pub(crate) fn describe_step(&self, step: &Step, quote: impl Fn(Value) -> String) -> String {
        let key = self.values.brief(step.key);
        match step.kind {
            StepKind::Delete | StepKind::Exists => format!("[{} {key}]", step.kind),
            kind => format!("[{kind} {key} {}]", quote(step.value)),
        }
    }
}
