//! Takes one history from its operations to its rows, for `check` and `sweep` alike.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::batch::advice;
use crate::batch::archive::{Loaded, Unread};
use crate::batch::evidence::Origin;
use crate::batch::pipeline::Settings;
use crate::batch::tables::{AnomalyRow, KeyRow, VerdictRow};
use crate::check::analysis::{Analysis, Answered, Further, Rest};
use crate::check::explain::quote::original_of;
use crate::check::explain::run::Whereabouts;
use crate::check::explain::{self, Case, Hosts, Scene};
use crate::check::faults::Faults;
use crate::check::format::{Format, ReadError};
use crate::check::outcome::{Conclusion, Finding};
use crate::check::reduce::{self, Reduction};
use crate::check::script::Scripting;
use crate::check::workload::{Registry, Sourced};
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, Op};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Undecided, Verdict};

/// A history that was read and analysed.
#[derive(Debug)]
pub struct Examined {
    /// How rows and messages name it.
    pub path: String,
    /// Its header says how it was checked.
    pub history: History,
    /// The format that it was read as.
    pub format: Format,
    /// Of the file as stored, if it was hashed.
    pub sha256: Option<String>,
    /// What was found.
    pub analysis: Analysis,
    scripting: Scripting,
    /// Computed on first use, since only a verdict that is drawn or has findings needs it.
    told_run: OnceLock<explain::Run>,
    origin: Origin,
    parse_time: Duration,
    check_time: Duration,
}

/// A violation that was reduced.
#[derive(Debug)]
pub struct Shrunk {
    /// The counterexample.
    pub reduction: Reduction,
    elapsed: Duration,
}

impl Examined {
    /// Analyses a history with what its reading left of `budget`.
    ///
    /// If there are several levels, `announce` is called with them first. Each may take a budget of its own, so the
    /// caller has to extend its time limit.
    pub fn new(
        path: String,
        loaded: Loaded,
        settings: &Settings,
        registry: &Registry,
        budget: &Budget,
        announce: impl FnOnce(&Sourced<Vec<Level>>),
    ) -> Examined {
        let Loaded { history, format, sha256, elapsed } = loaded;
        let start = Instant::now();
        let scripting = Scripting::of(&history.header, &settings.options, settings.limits, registry);
        let posed = scripting.pose(history, &settings.options, registry);
        if let Some(levels) = posed.levels().filter(|levels| levels.value.len() > 1) {
            announce(&levels);
        }
        let Answered { history, analysis } = scripting.answer(posed, &settings.options, registry, budget);
        Examined {
            path,
            history,
            format,
            sha256,
            analysis,
            scripting,
            origin: settings.origin.clone(),
            told_run: OnceLock::new(),
            parse_time: elapsed,
            check_time: start.elapsed(),
        }
    }

    /// Reduces the result numbered `index`, under a fresh budget, if it is a violation.
    ///
    /// If the kernel rejects the counterexample there is none, and the result has become `unknown`.
    pub fn reduce(&mut self, index: usize, settings: &Settings, registry: &Registry) -> Option<Shrunk> {
        let start = Instant::now();
        let registry = self.scripting.registry(registry);
        let reduction =
            self.analysis.results[index].shrink(&self.history, registry, &Budget::start(settings.limits))?;
        Some(Shrunk { reduction, elapsed: start.elapsed() })
    }

    /// Decides what else the history holds, under a fresh budget, if the result numbered `index` is a violation.
    pub fn rest(
        &self,
        index: usize,
        shrunk: Option<&Shrunk>,
        settings: &Settings,
        registry: &Registry,
    ) -> Option<Rest> {
        let (first, registry) = (shrunk.map(|shrunk| &shrunk.reduction), self.scripting.registry(registry));
        self.analysis.rest(&self.history, index, first, registry, &Budget::start(settings.limits))
    }

    /// What a bundle for the result numbered `index` is made from, if it can have one.
    pub fn case<'a>(&'a self, index: usize, reduction: Option<&'a Reduction>) -> Option<Case<'a>> {
        let case = self.shown_case(index, reduction);
        let is_proven = case.reduction.is_some() || case.result.outcome.conclusion.verdict() == Verdict::Consistent;
        (is_proven && self.sha256.is_some()).then_some(case)
    }

    /// What a reader is told of the history's run.
    pub fn told_run(&self) -> &explain::Run {
        self.told_run.get_or_init(|| self.origin.describe(&self.history))
    }

    /// What is drawn of the result numbered `index`, whatever its verdict.
    pub fn scene<'a>(&'a self, index: usize, shrunk: Option<&'a Shrunk>) -> Scene<'a> {
        Scene::of(self.shown_case(index, shrunk.map(|shrunk| &shrunk.reduction))).in_run(self.told_run())
    }

    fn shown_case<'a>(&'a self, index: usize, reduction: Option<&'a Reduction>) -> Case<'a> {
        Case {
            source: self.path.rsplit('/').next().unwrap_or_default(),
            sha256: self.sha256.as_deref().unwrap_or_default(),
            history: &self.history,
            result: &self.analysis.results[index],
            reduction,
        }
    }

    /// The row of the result numbered `index`, without what comes from the history's place in an archive.
    pub fn verdict_row(&self, index: usize, shrunk: Option<&Shrunk>) -> VerdictRow {
        let result = &self.analysis.results[index];
        let summary = self.analysis.summary;
        let mut row = VerdictRow {
            sha256: self.sha256.clone(),
            format: Some(self.format),
            model: self.analysis.model.clone(),
            level: result.level,
            level_source: self.analysis.question.as_ref().map(|question| question.levels.source.to_string()),
            strongest_level: self.analysis.strongest_level,
            verified: result.verified,
            operations: summary.operations,
            ok_operations: summary.ok_operations,
            failed_operations: summary.failed_operations,
            pending_operations: summary.pending_operations,
            processes: summary.processes,
            keys: summary.keys,
            max_concurrency: summary.max_concurrency,
            states: self.analysis.states,
            decided_by: result.outcome.decider().map(str::to_owned),
            ok_updates: result.outcome.keys.iter().map(|key| key.writes).reduce(u64::saturating_add),
            parse_ms: milliseconds(self.parse_time),
            check_ms: milliseconds(self.check_time),
            reduce_ms: shrunk.map(|shrunk| milliseconds(shrunk.elapsed)),
            ..blank_row(&self.path, result.outcome.conclusion.verdict())
        };
        match &result.outcome.conclusion {
            Conclusion::Unknown(undecided) => {
                (row.reason, row.message) = (Some(undecided.reason), Some(advice::message(undecided)));
            }
            Conclusion::Error(malformed) => row.message = Some(format!("{}: {malformed}", self.path)),
            Conclusion::Violation(_) => {
                row.assumed = result.level.and_then(|level| self.analysis.assumed.get(&level)).map(advice::message);
            }
            Conclusion::Consistent(_) => {}
        }
        let reduction = shrunk.map(|shrunk| &shrunk.reduction);
        row.anomalies = reduce::anomalies(result.outcome.conclusion.findings(), reduction);
        row.counterexample_operations = reduction.map(|reduction| reduction.counterexample.ops.len() as u64);
        row.minimal = reduction.map(|reduction| reduction.minimal);
        row
    }

    /// The findings of the result numbered `index`, without their path. The first is as its reduction shows it.
    pub fn anomaly_rows(&self, index: usize, shrunk: Option<&Shrunk>, hosts: Hosts) -> Vec<AnomalyRow> {
        let findings = self.analysis.results[index].outcome.conclusion.findings();
        if findings.is_empty() {
            return Vec::new();
        }
        let describer = self.describer(index, hosts);
        let reduced = shrunk.map(|shrunk| describer.reduced(&shrunk.reduction));
        let others = findings.iter().skip(usize::from(reduced.is_some()));
        reduced.into_iter().chain(others.map(|finding| describer.row(&self.history, finding))).collect()
    }

    /// The rows of further findings of the result numbered `index`, without their path.
    pub fn further_rows(&self, index: usize, further: &[Further], hosts: Hosts) -> Vec<AnomalyRow> {
        if further.is_empty() {
            return Vec::new();
        }
        let describer = self.describer(index, hosts);
        let row = |further: &Further| match &further.reduction {
            Some(reduction) => describer.reduced(reduction),
            None => describer.row(&self.history, &further.finding),
        };
        further.iter().map(row).collect()
    }

    fn describer(&self, index: usize, hosts: Hosts) -> FindingRows<'_> {
        let whereabouts = Whereabouts::new(&self.history, self.told_run().clone()).for_bundle(&self.history, hosts);
        let level = self.analysis.results[index].level;
        FindingRows { whole: &self.history, level, faults: Faults::of(&self.history), whereabouts }
    }

    /// The keys of the result numbered `index`, without their path.
    pub fn key_rows(&self, index: usize) -> impl Iterator<Item = KeyRow> {
        let result = &self.analysis.results[index];
        result.outcome.keys.iter().map(|key| KeyRow {
            path: String::new(),
            level: result.level,
            key: key.key.present().map(|key| self.history.values.label(key)),
            verdict: key.verdict,
            reads: key.reads,
            writes: key.writes,
            unknown_source_reads: key.unknown_source_reads,
            version_order_source: key.version_order_source,
            check_ms: key.check_ms,
        })
    }
}

/// Makes the rows of one history's findings at one level.
struct FindingRows<'a> {
    whole: &'a History,
    level: Option<Level>,
    faults: Faults,
    whereabouts: Whereabouts,
}

impl FindingRows<'_> {
    fn reduced(&self, Reduction { counterexample, finding, .. }: &Reduction) -> AnomalyRow {
        let size = counterexample.ops.len() as u64;
        AnomalyRow { counterexample_operations: Some(size), ..self.row(counterexample, finding) }
    }

    /// `finding` is about `history`, which is the whole one or a counterexample from it.
    fn row(&self, history: &History, finding: &Finding) -> AnomalyRow {
        let ops = finding.ops.iter().map(|&op| self.whole.op(original_of(self.whole, history.op(op))));
        let lines: BTreeSet<u32> = ops.clone().map(Op::line).collect();
        let nodes: BTreeSet<&str> = ops.clone().filter_map(|op| self.whereabouts.node(self.whole, op)).collect();
        let end = ops.clone().map(|op| if op.is_ok() { op.ret } else { op.call }).max();
        let elapsed = end.and_then(|position| self.whereabouts.elapsed(self.whole, position));
        AnomalyRow {
            level: self.level,
            anomaly: finding.name().to_owned(),
            signature: finding.signature.clone(),
            key: finding.key.and_then(Value::present).map(|key| history.values.label(key)),
            lines: lines.into_iter().collect(),
            active_faults: self.faults.during(ops),
            explanation: finding.explanation.clone(),
            nodes: nodes.into_iter().map(str::to_owned).collect(),
            elapsed_ms: elapsed.map(|nanoseconds| nanoseconds as f64 / 1e6),
            ..AnomalyRow::default()
        }
    }
}

/// The rows of a history that could not be read: `unknown` if its budget ran out, else `error`.
pub fn unread_rows(path: &str, settings: &Settings, unread: &Unread) -> Vec<VerdictRow> {
    let mut rows = match &unread.error {
        ReadError::Exhausted(exhausted) => undecided_rows(path, settings, &(*exhausted).into()),
        // The system refused the file, so no line of it is at fault.
        ReadError::Io { source, .. } if source.raw_os_error().is_some() || source.kind() == ErrorKind::IsADirectory => {
            error_rows(path, settings, source)
        }
        ReadError::Unrecognised => {
            let message = format!("{}; name one with --format, or give an --adapter", unread.error);
            error_rows(path, settings, message)
        }
        error => error_rows(path, settings, error),
    };
    for row in &mut rows {
        (row.sha256, row.parse_ms) = (unread.sha256.clone(), milliseconds(unread.elapsed));
    }
    rows
}

/// The rows of a history whose analysis gave no answer.
pub fn undecided_rows(path: &str, settings: &Settings, undecided: &Undecided) -> Vec<VerdictRow> {
    let (reason, message) = (Some(undecided.reason), Some(advice::message(undecided)));
    at_each_level(VerdictRow { reason, message, ..blank_row(path, Verdict::Unknown) }, settings)
}

pub(crate) fn error_rows(path: &str, settings: &Settings, cause: impl std::fmt::Display) -> Vec<VerdictRow> {
    let message = Some(format!("{path}: {cause}"));
    at_each_level(VerdictRow { message, ..blank_row(path, Verdict::Error) }, settings)
}

/// A copy of `row` for each level that was asked for, so that a query that filters by level still finds the histories
/// that were never analysed.
fn at_each_level(row: VerdictRow, settings: &Settings) -> Vec<VerdictRow> {
    let row = VerdictRow { format: settings.format, model: settings.options.model.clone(), ..row };
    match &*settings.options.levels {
        [] => vec![row],
        levels => levels.iter().map(|&level| VerdictRow { level: Some(level), ..row.clone() }).collect(),
    }
}

fn blank_row(path: &str, verdict: Verdict) -> VerdictRow {
    VerdictRow { path: path.into(), verdict, checker_version: crate::VERSION.into(), ..VerdictRow::default() }
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
