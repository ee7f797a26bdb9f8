//! What a history looks like, gathered once for every workload to recognise it by.

use crate::kernel::history::{History, Level};
use crate::kernel::value::Value;
use crate::kernel::verdict::Undecided;

/// No workload has this many functions, so counting further would tell nothing.
const MOST_FUNCTIONS: usize = 16;

/// Whether a history is of some workload.
pub enum Fit {
    /// It is not.
    No,
    /// It is, for this reason.
    Yes(String),
    /// It may be, and may as well be of another.
    Ambiguous(Undecided),
}

/// A history whose keys are split, with the names of its functions.
pub struct Survey<'a> {
    /// The history.
    pub history: &'a History,
    /// The levels that were asked for, if any.
    pub levels: &'a [Level],
    /// Whether some operation is a list of steps.
    pub has_transactions: bool,
    /// Sorted.
    functions: Vec<String>,
}

impl<'a> Survey<'a> {
    /// Looks through `history`.
    pub fn of(history: &'a History, levels: &'a [Level]) -> Survey<'a> {
        let mut distinct = Vec::new();
        let mut has_transactions = false;
        for op in &history.ops {
            has_transactions |= op.input == Value::ABSENT;
            if !distinct.contains(&op.f) && distinct.len() < MOST_FUNCTIONS {
                distinct.push(op.f);
            }
        }
        let mut functions: Vec<String> = distinct.iter().map(|&f| history.values.label(f)).collect();
        functions.sort();
        Survey { history, levels, has_transactions, functions }
    }

    /// Whether every operation is a plain call of one of `names`.
    pub fn calls_only(&self, names: &[&str]) -> bool {
        !self.has_transactions && self.functions.iter().all(|function| names.contains(&function.as_str()))
    }

    /// Whether some operation calls one of `names`.
    pub fn calls_any(&self, names: &[&str]) -> bool {
        self.functions.iter().any(|function| names.contains(&function.as_str()))
    }

    /// Whether every level that was asked for is one of `levels`, as it is when none was.
    pub fn asks_only(&self, levels: &[Level]) -> bool {
        self.levels.iter().all(|level| levels.contains(level))
    }

    /// What the completed reads returned, but for nil, which has no shape.
    pub fn results(&self) -> impl Iterator<Item = Value> + 'a {
        let reads = self.history.ops.iter().filter(|op| op.is_ok() && matches!(op.f, Value::READ | Value::GET));
        reads.map(|op| op.output).filter(|&output| output != Value::NIL)
    }

    /// Whether the first result is a list or a set.
    pub fn reads_collections(&self) -> bool {
        self.results().next().is_some_and(|result| self.history.values.as_items(result).is_some())
    }

    /// The functions, for a sentence.
    pub fn describe(&self) -> String {
        format!("its functions are {}", self.functions.join(", "))
    }

    /// A fit on the grounds of the functions, if `fits`.
    pub fn fit_if(&self, fits: bool) -> Fit {
        if fits { Fit::Yes(self.describe()) } else { Fit::No }
    }
}
