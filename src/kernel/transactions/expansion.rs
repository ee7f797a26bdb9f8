//! Rewrites predicate reads as reads of single keys, which is all that the engines and the proofs deal with.
//!
//! A predicate read is a read of every key. The rows that it returns are ordinary reads. Each key that it leaves out
//! was read too, at some version that does not match (Adya 1999 calls these versions its version set). For example, if
//! keys 1, 2 and 3 hold an odd value at some time, and key 4 never does:
//!
//! ```text
//! [:rp [:mod 2 1] {2 5}]   becomes   [:r 2 5] [:unmatched 1] [:unmatched 3]
//! ```
//!
//! Key 4 gets no step, since any version of it would do. The steps that proofs and derivations name are those of the
//! expansion. The transactions keep their numbers.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::StepId;
use super::lifetimes::Lifetimes;
use super::predicate::{Condition, KNOWN_PREDICATES, Predicate};
use super::recorded::Transactions;
use super::row_index::{Incomparable, RowIndex};
use super::statement::{Statement, Verb};
use crate::kernel::history::{History, Op, Status, Step, StepKind};
use crate::kernel::value::{Value, Values, View};
use crate::kernel::verdict::{Reason, Undecided};

/// An expansion is abridged if it would have more than this many steps, and some more for each step and returned row
/// of its source. Proofs name the steps of an expansion, so to change these is to change the format of bundles.
const LEAST_UNABRIDGED_STEPS: usize = 4_000_000;
const UNABRIDGED_STEPS_PER_ITEM: usize = 8;
/// The most steps that even an abridged expansion may have.
const MOST_STEPS: usize = 200_000_000;

/// A history in which every step is about one key.
#[derive(Debug)]
pub struct Expansion<'a> {
    /// The history before its predicate reads were expanded. The calls of an ordered map are steps here already.
    source: Cow<'a, History>,
    /// `None` if the source has only reads, writes and appends.
    expanded: Option<Expanded>,
}

#[derive(Debug)]
struct Expanded {
    history: History,
    /// For each step: the place in its transaction of the source's step that it came from.
    origins: Vec<u32>,
    /// The condition of each predicate that an [`StepKind::Unmatched`] step has as its value.
    conditions: HashMap<Value, Condition>,
    is_abridged: bool,
}

impl<'a> Expansion<'a> {
    /// Fails if a step has no meaning here, as with an aggregate or an unknown predicate.
    pub fn of(history: &'a History) -> Result<Expansion<'a>, Undecided> {
        let source = match history.header.model.as_deref() {
            Some(Transactions::ORDERED_MAP) => Cow::Owned(calls_as_transactions(history)?),
            Some(Transactions::LISTS) => return Ok(Expansion { source: Cow::Borrowed(history), expanded: None }),
            _ => Cow::Borrowed(history),
        };
        let expanded = if source.has_row_steps() { Some(expand(&source)?) } else { None };
        Ok(Expansion { source, expanded })
    }

    /// Whether the steps of the expansion of `history` may differ from its own.
    pub fn is_needed(history: &History) -> bool {
        history.header.model.as_deref() == Some(Transactions::ORDERED_MAP) || history.has_row_steps()
    }

    /// The expanded history.
    pub fn history(&self) -> &History {
        self.expanded.as_ref().map_or(&self.source, |expanded| &expanded.history)
    }

    /// Whether the source has inserts, deletes or predicate reads.
    pub fn has_rows(&self) -> bool {
        self.expanded.is_some()
    }

    /// Whether reads were left out that follow from the others in real time. [`Lifetimes`] says which.
    pub fn is_abridged(&self) -> bool {
        self.expanded.as_ref().is_some_and(|expanded| expanded.is_abridged)
    }

    /// For each step of a transaction: the place of the source's step that it came from.
    fn origins(&self, at: StepId) -> Option<&[u32]> {
        let Expanded { history, origins, .. } = self.expanded.as_ref()?;
        let op = history.op(at.op);
        Some(&origins[op.first_step as usize..][..op.step_count as usize])
    }

    /// The step of the source that a step came from.
    pub fn origin(&self, at: StepId) -> StepId {
        self.origins(at).map_or(at, |origins| StepId { step: origins[at.step as usize], ..at })
    }

    /// The predicate of the predicate read that a step is part of, if it is part of one.
    pub fn predicate(&self, at: StepId) -> Option<Value> {
        let origin = self.origin(at).of(&self.source);
        (origin.kind == StepKind::Predicate).then_some(origin.key)
    }

    /// The values of all the rows that a predicate read returned for the key of its step `at`.
    pub fn values_returned(&self, at: StepId) -> Vec<Value> {
        let (key, mut rows) = (at.of(self.history()).key, Vec::new());
        list_rows(self.origin(at).of(&self.source).value, &self.source.values, &mut rows);
        rows.iter().filter(|row| row[0] == key).map(|row| row[1]).collect()
    }

    /// The last step of the predicate read that `at` is part of, or else `at` itself.
    pub fn end_of_predicate_read(&self, at: StepId) -> StepId {
        match self.origins(at) {
            Some(origins) if self.predicate(at).is_some() => {
                let end = origins.partition_point(|&origin| origin <= origins[at.step as usize]);
                StepId { step: end as u32 - 1, ..at }
            }
            _ => at,
        }
    }

    /// The condition that the key of an [`StepKind::Unmatched`] step did not satisfy.
    #[inline]
    pub(super) fn condition(&self, unmatched: &Step) -> Option<Condition> {
        self.expanded.as_ref()?.conditions.get(&unmatched.value).copied()
    }
}

fn unsupported(line: u32, cause: String) -> Undecided {
    Undecided::new(Reason::UnsupportedWorkload, format!("line {line}: {cause}"))
}

/// Makes each call of an ordered map a transaction of its own.
fn calls_as_transactions(map: &History) -> Result<History, Undecided> {
    let mut history = History { values: map.values.clone(), header: map.header.clone(), ..History::default() };
    let mut steps = Vec::new();
    for op in &map.ops {
        // A counterexample has steps already.
        steps.extend(map.steps_of(op));
        if op.input != Value::ABSENT {
            let verb = map.values.as_text(op.f).and_then(|f| f.to_ascii_lowercase().parse().ok());
            match verb {
                Some(verb @ (Verb::Select | Verb::Put | Verb::Delete | Verb::Scan)) => {
                    let output = op.output.present().unwrap_or(Value::NIL);
                    let statement = Statement { verb, key: op.key, input: op.input, output };
                    statement.add_steps(&map.values, &mut steps).map_err(|cause| unsupported(op.line(), cause))?;
                }
                _ if op.status == Status::Failed => {}
                _ => return Err(Undecided::foreign_function(map, op)),
            }
        }
        let transaction = Op { f: Value::TXN, key: Value::ABSENT, input: Value::ABSENT, output: Value::ABSENT, ..*op };
        history.push(transaction, steps.drain(..));
    }
    Ok(history)
}

fn expand(source: &History) -> Result<Expanded, Undecided> {
    let values = &source.values;
    let mut size = source.steps.len();
    let mut has_predicates = false;
    for read in source.steps.iter().filter(|step| step.kind == StepKind::Predicate) {
        has_predicates = true;
        size += values.as_map(read.value).map(<[_]>::len).or(values.as_items(read.value).map(<[_]>::len)).unwrap_or(0);
    }
    if has_predicates && source.header.initial.is_some_and(|it| !it.is_nil() && values.as_map(it).is_none()) {
        let cause = "a predicate ranges over all keys, so the initial value must be a map that lists the rows";
        return Err(Undecided::new(Reason::InitialValue, cause));
    }

    let mut index = RowIndex::of(source);
    let most_unabridged = MOST_STEPS.min(LEAST_UNABRIDGED_STEPS + UNABRIDGED_STEPS_PER_ITEM * size);
    if let Some(expanded) = Expander::new(source, size, &mut index, None).run(most_unabridged)? {
        return Ok(expanded);
    }
    Expander::new(source, size, &mut index, Some(Lifetimes::of(source))).run(MOST_STEPS)?.ok_or_else(|| {
        let cause = format!(
            "the predicate reads leave out more than {MOST_STEPS} keys that they match at another time; \
             use narrower predicates or shorter runs"
        );
        Undecided::new(Reason::Memory, cause)
    })
}

struct Expander<'a, 'b> {
    source: &'a History,
    index: &'b mut RowIndex<'a>,
    /// Present if the expansion is abridged.
    lifetimes: Option<Lifetimes>,
    steps: Vec<Step>,
    origins: Vec<u32>,
    conditions: HashMap<Value, Condition>,
    /// Buffers for one predicate read: the rows that it returned, and the keys that it could have.
    rows: Vec<[Value; 2]>,
    candidates: Vec<Value>,
}

impl<'a, 'b> Expander<'a, 'b> {
    /// `size` counts the steps of the source and the rows that they return.
    fn new(source: &'a History, size: usize, index: &'b mut RowIndex<'a>, lifetimes: Option<Lifetimes>) -> Self {
        // A scan of a table that is half full leaves out as many keys as it returns.
        let likely_steps = 2 * size;
        Expander {
            source,
            index,
            lifetimes,
            steps: Vec::with_capacity(likely_steps),
            origins: Vec::with_capacity(likely_steps),
            conditions: HashMap::default(),
            rows: Vec::new(),
            candidates: Vec::new(),
        }
    }

    /// `None` if that takes more than `most_steps`.
    fn run(mut self, most_steps: usize) -> Result<Option<Expanded>, Undecided> {
        let source = self.source;
        let (mut ops, mut step_lines) = (Vec::with_capacity(source.ops.len()), Vec::new());
        for op in &source.ops {
            let first_step = self.steps.len();
            self.add_transaction(op)?;
            if self.steps.len() > most_steps {
                return Ok(None);
            }
            ops.push(Op { first_step: first_step as u32, step_count: (self.steps.len() - first_step) as u32, ..*op });
            step_lines.extend(self.origins[first_step..].iter().filter_map(|&origin| source.step_line(op, origin)));
        }
        let (values, header) = (source.values.clone(), source.header.clone());
        let history = History { values, header, ops, steps: self.steps, step_lines, ..History::default() };
        let is_abridged = self.lifetimes.is_some();
        Ok(Some(Expanded { history, origins: self.origins, conditions: self.conditions, is_abridged }))
    }

    fn add_transaction(&mut self, op: &Op) -> Result<(), Undecided> {
        let steps = self.source.steps_of(op);
        let tracks_writes = steps.iter().skip(1).any(|step| step.kind == StepKind::Insert);
        let mut written = HashSet::default();
        for (&step, origin) in steps.iter().zip(0..) {
            let line = self.source.step_line(op, origin).unwrap_or(op.line());
            let is_rewrite = tracks_writes && !step.kind.is_read() && !written.insert(step.key);
            match step.kind {
                // What a transaction read is known only if it completed.
                StepKind::Predicate if !op.is_ok() => {}
                StepKind::Predicate => {
                    let earlier = &steps[..origin as usize];
                    self.add_predicate_read(op, step, earlier).map_err(|cause| unsupported(line, cause))?;
                }
                StepKind::Insert if step.value == Value::NIL && op.is_ok() => {
                    return Err(unsupported(line, "an insert of nil has no meaning, as nil stands for no row".into()));
                }
                // Whether the key has a row depends on the transaction's own write, as it would for a read.
                StepKind::Insert if is_rewrite => {
                    self.steps.push(Step { kind: StepKind::Read, value: Value::NIL, ..step });
                    self.steps.push(Step { kind: StepKind::Write, ..step });
                }
                _ => self.steps.push(step),
            }
            self.origins.resize(self.steps.len(), origin);
        }
        Ok(())
    }

    /// Adds a read of each row that was returned, and then one of each key that was left out.
    fn add_predicate_read(&mut self, op: &Op, read: Step, earlier: &[Step]) -> Result<(), String> {
        let values = &self.source.values;
        let spelled = || values.brief(read.key);
        let predicate = Predicate::parse(read.key, values)
            .ok_or_else(|| format!("the predicate {} is not known; there are {KNOWN_PREDICATES}", spelled()))?;
        list_rows(read.value, values, &mut self.rows).ok_or_else(|| {
            let result = values.brief(read.value);
            format!(
                "the read of {} gave {result}, not its rows as [key value] pairs; aggregates cannot be checked",
                spelled()
            )
        })?;
        self.find_candidates(op, read.key, &predicate).map_err(|Incomparable(item)| {
            format!("the predicate {} cannot be applied to {}, which has another type", spelled(), values.brief(item))
        })?;

        let first_row = self.steps.len();
        for &[key, value] in &self.rows {
            let is_among = predicate.among.is_none_or(|among| among.contains(&key));
            let matches = is_among && predicate.covers(key, values) && predicate.condition.admits(value, values);
            if !matches && let Some(cause) = predicate.likely_misspelling(key, value, values) {
                return Err(format!("the read of {} gave key {}, but {cause}", spelled(), values.brief(key)));
            }
            self.steps.push(Step { kind: if matches { StepKind::Read } else { StepKind::Mismatched }, key, value });
        }
        let (kind, value) = match predicate.condition {
            Condition::Keys(_) => (StepKind::Absent, Value::NIL),
            condition => {
                self.conditions.insert(read.key, condition);
                (StepKind::Unmatched, read.key)
            }
        };
        self.rows.sort_unstable();
        if self.rows.windows(2).any(|pair| pair[0][0] == pair[1][0]) {
            self.mark_repeated_keys(first_row, earlier);
        }
        for &key in &self.candidates {
            if self.rows.binary_search_by_key(&key, |row| row[0]).is_err() {
                self.steps.push(Step { kind, key, value });
                if let Some(lifetimes) = &mut self.lifetimes {
                    lifetimes.note_left_out(op, read.key, key);
                }
            }
        }
        Ok(())
    }

    /// Makes one [`StepKind::Mismatched`] step of the rows from `first_row` on that share a key. PostgreSQL does return
    /// two rows for a key that the transaction has inserted again, so one that its `earlier` steps wrote is left alone.
    #[cold]
    fn mark_repeated_keys(&mut self, first_row: usize, earlier: &[Step]) {
        let written: HashSet<Value> = earlier.iter().filter(|step| !step.kind.is_read()).map(|step| step.key).collect();
        let mut places: HashMap<Value, usize> = HashMap::default();
        for row in self.steps.split_off(first_row) {
            match places.get(&row.key) {
                Some(&place) if !written.contains(&row.key) => self.steps[place].kind = StepKind::Mismatched,
                _ => {
                    places.insert(row.key, self.steps.len());
                    self.steps.push(row);
                }
            }
        }
    }

    /// Finds the keys that need a step if a read of `predicate`, which is `written` so, did not return them.
    fn find_candidates(&mut self, op: &Op, written: Value, predicate: &Predicate) -> Result<(), Incomparable> {
        if let Some(among) = predicate.among {
            self.candidates.clear();
            self.candidates.extend(among.iter().filter(|&&key| predicate.covers(key, &self.source.values)));
            return Ok(());
        }
        match &mut self.lifetimes {
            None => self.index.find(predicate, &mut self.candidates),
            Some(lifetimes) => {
                lifetimes.find_live(op, written, &mut self.candidates, |all| self.index.find(predicate, all))
            }
        }
    }
}

/// Puts the rows of a result in `rows`. `None` unless it is a map, a collection of pairs, or nil.
pub fn list_rows(result: Value, values: &Values, rows: &mut Vec<[Value; 2]>) -> Option<()> {
    rows.clear();
    let view = values.view(result);
    match view {
        View::Nil => {}
        View::Map(pairs) => rows.extend(pairs),
        View::List(items) | View::Set(items) => {
            for &item in items {
                rows.push(values.as_pair(item)?);
            }
        }
        _ => return None,
    }
    if !matches!(view, View::List(_)) {
        // Their order in memory differs from one reading of a file to the next, and the steps' must not.
        rows.sort_by(|a, b| values.compare(a[0], b[0]).then_with(|| values.compare(a[1], b[1])));
    }
    Some(())
}
