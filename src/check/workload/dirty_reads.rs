//! Recognises and generates Jepsen's dirty-reads tests, in which reads look for writes that may have failed.

use foldhash::HashSet;

use super::{Fit, Survey, Workload};
use crate::check::generate::object::{Client, Draw, Fault, Request, Simulated, Simulation, Simulator, request};
use crate::kernel;
use crate::kernel::history::{Level, Op, Status};
use crate::kernel::rules::dirty_reads::FUNCTIONS;
use crate::kernel::value::{Value, Values, View};
use crate::kernel::verdict::{Reason, Remedy, Setting, Undecided};

const NAMES: &[&str] = &["dirty-reads", "dirty-read"];
/// Recognition looks at this many reads, and at this many items of each.
const SAMPLE: usize = 1000;
/// How many clients end a generated history with a `strong-read`.
const STRONG_READERS: usize = 3;
/// One generated write in this many fails.
const FAILING_WRITES: i64 = 5;

pub(super) fn workload() -> Workload {
    Workload {
        aliases: &NAMES[1..],
        recognise,
        generator: Some(simulation().into()),
        ..Workload::of_invariant(kernel::rules::dirty_reads(), "write v, read of every row; or read v and strong-read")
    }
}

fn recognise(survey: &Survey) -> Fit {
    if survey.calls_only(FUNCTIONS) && (survey.calls_any(&["strong-read"]) || looks_rows_up(survey)) {
        return survey.fit_if(true);
    }
    let Some(listings) = Listings::of(survey) else { return Fit::No };
    if listings.repeating > 0 || survey.is_named(NAMES) {
        return survey.fit_if(true);
    }
    if !listings.shows_a_write {
        return Fit::No;
    }
    let doubt = Undecided::new(Reason::AmbiguousModel, "no read shows whether a write adds a row or replaces one");
    Fit::Ambiguous(
        doubt.or(Remedy::set(Setting::Model, "causal-reverse")).or(Remedy::set(Setting::Model, "dirty-reads")),
    )
}

/// Whether each read names a row, and fails if the row is not there.
///
/// A run that ended before its strong reads looks much like a register whose reads were logged with their results as
/// arguments. Failed reads and distinct writes tell the two apart.
pub(super) fn looks_rows_up(survey: &Survey) -> bool {
    let history = survey.history;
    let mut reads = history.ops.iter().filter(|op| op.f == Value::READ);
    let names_a_row =
        |read: &Op| history.values.as_int(read.input).is_some() && (!read.is_ok() || read.output == read.input);
    if !reads.clone().all(names_a_row) || !reads.any(|read| read.status == Status::Failed || survey.is_named(NAMES)) {
        return false;
    }
    let writes = history.ops.iter().filter(|op| op.f == Value::WRITE);
    let rows: HashSet<Value> = writes.clone().map(|write| write.input).collect();
    rows.len() == writes.count()
}

/// Counts the kinds of result in a history that writes single values and reads collections. They tell this test from
/// causal-reverse.
#[derive(Default)]
pub(super) struct Listings {
    pub sets: usize,
    /// Lists of several items that all differ.
    pub distinct: usize,
    /// Lists with an item twice.
    pub repeating: usize,
    /// Whether some read has a value that was written.
    pub shows_a_write: bool,
    pub are_empty: bool,
}

impl Listings {
    pub fn of(survey: &Survey) -> Option<Listings> {
        let (ops, values) = (&survey.history.ops, &survey.history.values);
        if !survey.calls_only(&["read", "write"]) || !survey.calls_any(&["write"]) || !survey.reads_collections() {
            return None;
        }
        let written: HashSet<Value> = ops.iter().filter(|op| op.f == Value::WRITE).map(|op| op.input).collect();
        if !written.iter().all(|&value| matches!(values.view(value), View::Int(_) | View::Text(_))) {
            return None;
        }
        let mut listings = Listings { are_empty: true, ..Listings::default() };
        for result in survey.results() {
            let items = values.as_items(result)?;
            listings.are_empty &= items.is_empty();
            listings.shows_a_write = listings.shows_a_write || items.iter().any(|item| written.contains(item));
            if listings.sets + listings.distinct + listings.repeating < SAMPLE {
                listings.count(values.view(result));
            }
        }
        Some(listings)
    }

    fn count(&mut self, result: View) {
        match result {
            View::Set(_) => self.sets += 1,
            View::List(items) if items.len() > 1 => {
                let sample = &items[..items.len().min(SAMPLE)];
                if sample.iter().collect::<HashSet<_>>().len() == sample.len() {
                    self.distinct += 1;
                } else {
                    self.repeating += 1;
                }
            }
            _ => {}
        }
    }
}

fn simulation() -> Simulation {
    // Each fault only records its operations. None puts its row in the simulated table, so the strong reads miss it.
    let script = |name, write: Status, is_read: bool| {
        Fault::new(name, &[Level::Invariant], move |run, client| {
            let row = run.draw.values.int(-1);
            match write {
                Status::Ok => run.record(client, 0, request("write", row), Some(row)),
                Status::Failed => run.record(client, 0, request("write", row), None),
                Status::Pending => run.record_timeout(client, 0, request("write", row)),
            }
            if is_read {
                run.record(client, 0, request("read", row), Some(row));
            }
        })
    };
    let faults = vec![
        script("aborted-read", Status::Failed, true),
        script("dirty-read", Status::Pending, true),
        script("lost-write", Status::Ok, false),
    ];
    Simulation { closing: Some(strong_reads), ..Simulation::new(|_| Table::default(), faults) }
}

fn strong_reads(run: &mut Simulator, clients: &mut [Client], key: u32) {
    for client in clients.iter_mut().take(STRONG_READERS) {
        run.perform(client, key, request("strong-read", Value::NIL));
    }
}

#[derive(Default)]
struct Table {
    last_row: i64,
    rows: HashSet<Value>,
}

impl Simulated for Table {
    fn request(&mut self, draw: &mut Draw) -> Request {
        let writes = draw.rng.bool();
        self.last_row += i64::from(writes);
        request(if writes { "write" } else { "read" }, draw.values.int(self.last_row))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        match request.f {
            "write" if values.as_int(request.input)? % FAILING_WRITES == 0 => None,
            "write" => {
                self.rows.insert(request.input);
                Some(request.input)
            }
            "read" => self.rows.get(&request.input).copied(),
            _ => Some(values.set(self.rows.iter().copied().collect())),
        }
    }
}
