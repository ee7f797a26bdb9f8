//! What a history holds, in figures and words.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{History, Op, Status};
use crate::kernel::value::Value;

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
        self.steps.iter().for_each(|step| keys.insert(step.key));
        Summary { processes: processes.count(), keys: keys.count(), ..summary }
    }

    /// An operation for a sentence: "process 3's read → 2 (line 812)".
    pub fn cite(&self, id: super::OpId) -> String {
        let op = self.op(id);
        let who =
            if op.process.is_nil() { "the".into() } else { format!("process {}'s", self.values.brief(op.process)) };
        let state = match op.status {
            Status::Ok => "",
            Status::Failed => "failed ",
            Status::Pending => "pending ",
        };
        format!("{who} {state}{} (line {})", self.describe(op), op.line())
    }

    /// An operation in a few words: `write 4`, `read → 2`, `[r 1 nil] [w 1 5]`.
    pub fn describe(&self, op: &Op) -> String {
        let brief = |value| self.values.brief(value);
        if op.input == Value::ABSENT {
            let step = |step: &super::Step| format!("[{} {} {}]", step.kind, brief(step.key), brief(step.value));
            return self.steps_of(op).iter().map(step).collect::<Vec<_>>().join(" ");
        }
        let mut text = self.values.label(op.f).escape_debug().to_string();
        let observes = op.is_ok()
            && op.output != Value::ABSENT
            && (op.input.is_nil() || op.output != op.input || op.f == Value::READ);
        if !op.input.is_nil() && op.f != Value::READ {
            text += &format!(" {}", brief(op.input));
        }
        let is_update = (!op.input.is_nil() && op.f != Value::READ) || matches!(op.f, Value::ACQUIRE | Value::RELEASE);
        if observes && !(is_update && matches!(op.output, Value::NIL | Value::OK)) {
            text += &format!(" → {}", brief(op.output));
        }
        text
    }
}
