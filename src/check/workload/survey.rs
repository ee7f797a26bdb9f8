//! What a history looks like, gathered once for every workload to recognise it by.

use super::{Source, Statement, Workload};
use crate::kernel::history::{History, Level, Op};
use crate::kernel::value::{Value, Values, View};
use crate::kernel::verdict::Undecided;

/// No workload has this many functions, so counting further would tell nothing.
const MOST_FUNCTIONS: usize = 16;

/// How many arguments, and how many entries of a map, are sampled to compare shapes.
const SAMPLE: usize = 8;
/// Shapes are compared only to this depth of nesting.
const SHAPE_DEPTH: u32 = 3;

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
    /// The levels that were asked for or claimed, if any.
    pub levels: &'a [Level],
    /// What the run says about itself.
    pub run: &'a Statement,
    /// Whether some operation is a list of steps.
    pub has_transactions: bool,
    /// Sorted.
    functions: Vec<String>,
}

impl<'a> Survey<'a> {
    /// Looks through `history`.
    pub fn of(history: &'a History, levels: &'a [Level], run: &'a Statement) -> Survey<'a> {
        let mut distinct = Vec::new();
        let mut has_transactions = false;
        for op in &history.ops {
            has_transactions |= op.input == Value::ABSENT;
            // Not `any`: functions come in random order, so the branch of an early exit would be mispredicted.
            let is_known = distinct.iter().fold(false, |is_known, &f| is_known | (f == op.f));
            if !is_known && distinct.len() < MOST_FUNCTIONS {
                distinct.push(op.f);
            }
        }
        let mut functions: Vec<String> = distinct.iter().map(|&f| history.values.brief_label(f)).collect();
        functions.sort();
        Survey { history, levels, run, has_transactions, functions }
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

    /// Whether what the calls of `removals` returned can be what those of `insertions` put in; see [`Self::echoes`].
    pub fn gives_back(&self, insertions: &[&str], removals: &[&str]) -> bool {
        let handles = |names: &[&str]| -> Vec<Value> {
            names.iter().filter_map(|name| self.history.values.find_text(name)).collect()
        };
        let removals = handles(removals);
        let removed = self.history.ops.iter().filter(|op| op.is_ok() && removals.contains(&op.f));
        self.echoes(&handles(insertions), removed.map(|op| op.output))
    }

    /// Whether the elements of the collections that were read can be what the calls of `updates` put there.
    pub fn lists_what_is_added(&self, updates: &[Value]) -> bool {
        let elements = self.results().flat_map(|read| self.history.values.as_items(read).unwrap_or_default());
        self.echoes(updates, elements.copied())
    }

    /// Whether the first result is a list or a set.
    pub fn reads_collections(&self) -> bool {
        self.results().next().is_some_and(|result| self.history.values.as_items(result).is_some())
    }

    /// Whether the completion of `op` only says that it was done.
    pub fn is_acknowledged(&self, op: &Op) -> bool {
        op.output == op.input || matches!(op.output, Value::NIL | Value::OK | Value::TRUE | Value::FALSE)
    }

    /// Whether `observed` could be values that the calls of `updates` put there. That is so if there is nothing to
    /// compare, or if some observed value has the shape of an argument.
    ///
    /// One value of the wrong shape among others is a violation. If all have the wrong shape, the history is of another
    /// workload.
    pub fn echoes(&self, updates: &[Value], observed: impl Iterator<Item = Value>) -> bool {
        let updates = self.history.ops.iter().filter(|op| updates.contains(&op.f));
        // An update with no argument and a result, such as one that returns a generated id, is of another workload.
        let learns_its_value = |op: &Op| op.is_ok() && op.input.is_nil() && !self.is_acknowledged(op);
        if updates.clone().take(SAMPLE).any(learns_its_value) {
            return false;
        }
        let has_no_updates = updates.clone().next().is_none();
        let written: Vec<Value> = updates.map(|op| op.input).filter(|input| !input.is_nil()).take(SAMPLE).collect();
        let mut observed = observed.filter(|value| !value.is_nil()).peekable();
        has_no_updates
            || observed.peek().is_none()
            || observed.any(|seen| written.iter().any(|&put| resembles(seen, put, SHAPE_DEPTH, &self.history.values)))
    }

    /// Whether the run calls its workload one of `names`.
    pub fn is_named(&self, names: &[&str]) -> bool {
        self.run.workload.iter().chain(&self.run.names).any(|name| names.contains(&name.as_str()))
    }

    /// Where the run calls its workload by a name of `workload`, if it does.
    pub(crate) fn source_naming(&self, workload: &Workload) -> Option<Source> {
        let is_its_name = |name: &String| name == workload.name() || workload.aliases.contains(&name.as_str());
        if self.run.workload.iter().any(is_its_name) {
            return Some(Source::Run);
        }
        self.run.names.iter().any(is_its_name).then_some(Source::Name)
    }

    /// The functions, for a sentence.
    pub fn describe(&self) -> String {
        format!("its functions are {}", self.functions.join(", "))
    }

    /// `Fit::Yes` if `fits`, with the list of functions as its reason.
    pub fn fit_if(&self, fits: bool) -> Fit {
        if fits { Fit::Yes(self.describe()) } else { Fit::No }
    }
}

/// Whether two values have one shape. Nil and empty collections have any.
fn resembles(seen: Value, put: Value, depth: u32, values: &Values) -> bool {
    let inner = |seen, put| depth == 0 || resembles(seen, put, depth - 1, values);
    match (values.view(seen), values.view(put)) {
        (View::Nil, _) | (_, View::Nil) | (View::Bool(_), View::Bool(_)) | (View::Text(_), View::Text(_)) => true,
        (View::Int(_) | View::Number(_), View::Int(_) | View::Number(_)) => true,
        // A client that does not decode what it reads is still testing this workload.
        (View::Text(text), View::Int(_)) | (View::Int(_), View::Text(text)) => text.parse::<i64>().is_ok(),
        (View::List(seen) | View::Set(seen), View::List(put) | View::Set(put)) => {
            seen.first().zip(put.first()).is_none_or(|(&seen, &put)| inner(seen, put))
        }
        (View::Map(seen), View::Map(put)) => {
            let matches =
                |seen: &[Value; 2]| put.iter().take(SAMPLE).any(|put| inner(seen[0], put[0]) && inner(seen[1], put[1]));
            seen.is_empty() || put.is_empty() || seen.iter().take(SAMPLE).any(matches)
        }
        _ => false,
    }
}
