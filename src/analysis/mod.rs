//! Chooses the model and the engine for a history, and has each proof checked.

mod doubts;
mod engines;
mod infer;
mod keys;

use serde::{Deserialize, Serialize};

use crate::budget::Budget;
use crate::format::parse_value;
use crate::history::{Dialect, Header, History, Level, Pending, Summary};
use crate::model::{Entry, Registry};
use crate::value::Syntax;
use crate::verdict::{Conclusion, Malformed, Outcome, Reason, Undecided, Verdict};

pub(crate) use engines::object_outcome;

/// How to check a history. What is left out comes from the file, else from its operations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Options {
    /// The model's name.
    pub model: Option<String>,
    /// The levels to decide; none means the default one.
    pub levels: Vec<Level>,
    /// The initial state, as JSON text.
    pub initial: Option<String>,
    /// What pending operations mean.
    pub pending: Option<Pending>,
}

/// The model and levels chosen for a history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The model's name.
    pub model: String,
    /// At least one level.
    pub levels: Vec<Level>,
    /// Why, in words.
    pub why: String,
}

/// The result at one level.
#[derive(Clone, Debug)]
pub struct LevelResult {
    /// `None` only when no model was found and no level was asked for.
    pub level: Option<Level>,
    /// What the engine found.
    pub outcome: Outcome,
    /// Whether the proof checker accepted a proof of the verdict.
    pub verified: bool,
}

impl LevelResult {
    fn plain(level: Option<Level>, conclusion: Conclusion) -> LevelResult {
        LevelResult { level, outcome: conclusion.into(), verified: false }
    }

    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        self.outcome.conclusion.verdict()
    }

    fn holds(&self) -> bool {
        self.verdict() == Verdict::Consistent
    }

    fn is_violation(&self) -> bool {
        self.verdict() == Verdict::Violation
    }

    /// Replaces the verdict, and that of each key that shared it, with `unknown`.
    fn withdraw(&mut self, undecided: Undecided) {
        let verdict = self.verdict();
        self.outcome
            .keys
            .iter_mut()
            .filter(|key| key.verdict == verdict)
            .for_each(|key| key.verdict = Verdict::Unknown);
        (self.outcome.conclusion, self.verified) = (Conclusion::Unknown(undecided), false);
    }
}

/// All that was found out about one history.
#[derive(Clone, Debug)]
pub struct Analysis {
    /// Its size and shape.
    pub summary: Summary,
    /// The model, if one was found.
    pub model: Option<String>,
    /// At least one result.
    pub results: Vec<LevelResult>,
    /// The strongest level that is known to hold.
    pub strongest_level: Option<Level>,
    /// Search states, over all levels.
    pub states: u64,
}

/// Writes what `options` say into the history's header, where they win over what the file said.
pub fn describe(history: &mut History, options: &Options) -> Result<(), Conclusion> {
    let header = &mut history.header;
    if let Some(json) = &options.initial {
        let not_json =
            |bad: Malformed| Conclusion::Error(Malformed::new(1, format!("--initial is not JSON: {}", bad.cause)));
        header.initial = Some(parse_value(json.as_bytes(), Syntax::Json, &mut history.values).map_err(not_json)?);
    }
    header.model = options.model.clone().or(header.model.take());
    header.level = options.levels.first().copied().or(header.level);
    header.pending = options.pending.or(header.pending);
    Ok(())
}

/// Whether the header says anything that would not be inferred from the operations.
pub fn needs_header(history: &mut History, registry: &Registry) -> bool {
    let header = std::mem::take(&mut history.header);
    let inferred = if header.model.is_some() || header.level.is_some() {
        choose(&mut history.clone(), &Options::default(), registry).ok()
    } else {
        None
    };
    let model = header.model.clone().filter(|model| inferred.as_ref().is_none_or(|choice| choice.model != *model));
    let level = header.level.filter(|level| inferred.as_ref().is_none_or(|choice| choice.levels != [*level]));
    let keys_split = header.keys_split && keys::are_tuples(history, false);
    let needed = Header { model, level, keys_split, ..header.clone() } != Header::default();
    history.header = header;
    needed
}

/// Chooses the model and levels without checking, and records the choice in the history's header.
///
/// Where there is no choice to make, the error is the conclusion: `unknown` or `error`.
pub fn choose(history: &mut History, options: &Options, registry: &Registry) -> Result<Choice, Conclusion> {
    let unsupported = |message: String| Conclusion::Unknown(Undecided::new(Reason::UnsupportedWorkload, message));
    let dialect = history.header.dialect;
    let (named_by_file, own_level) = (options.model.is_none(), history.header.level);
    describe(history, &Options { levels: Vec::new(), ..options.clone() })?;
    let given = history
        .header
        .model
        .clone()
        .map(|name| (name, if named_by_file { "the file names it" } else { "it was asked for" }));
    let is_map = given.as_ref().and_then(|(name, _)| registry.get(name, dialect)).is_some_and(Entry::is_map);
    if dialect == Dialect::Jepsen && keys::are_tuples(history, is_map) {
        keys::split(history).map_err(Conclusion::Error)?;
    } else {
        keys::all_or_none(history).map_err(Conclusion::Unknown)?;
    }
    history.header.keys_split = true;
    let (model, why) = match given {
        Some((name, why)) => (name, why.to_owned()),
        None if history.ops.is_empty() && dialect == Dialect::Jepsen => return Err(nothing_observed()),
        None => infer::model(history, &options.levels)
            .map(|(name, why)| (name.to_owned(), why))
            .map_err(Conclusion::Unknown)?,
    };
    let entry = registry
        .get(&model, dialect)
        .ok_or_else(|| unsupported(format!("there is no model {model:?}; `histsweep models` lists them")))?;
    history.header.model = Some(model.clone());
    if dialect == Dialect::Lincheck {
        infer::adapt_lincheck(history);
    }

    keys::settle(history, entry);
    let mut levels = Vec::new();
    options.levels.iter().for_each(|level| levels.extend((!levels.contains(level)).then_some(*level)));
    if levels.is_empty() {
        levels.push(
            own_level
                .filter(|level| named_by_file || entry.levels.contains(level))
                .unwrap_or_else(|| infer::level(history, entry)),
        );
    }
    Ok(Choice { model, levels, why })
}

fn nothing_observed() -> Conclusion {
    Conclusion::Unknown(Undecided::new(
        Reason::NothingObserved,
        "no operation completed ok, so nothing was checked; look at why the run failed",
    ))
}

/// Decides a history. Afterwards its header says how it was checked, so it is self-describing.
pub fn analyse(history: &mut History, options: &Options, registry: &Registry, budget: &Budget) -> Analysis {
    let inferred = options.model.is_none() && history.header.model.is_none();
    let choice = choose(history, options, registry);
    let summary = history.summary();
    let is_void = history.header.dialect == Dialect::Jepsen && summary.ok_operations == 0;
    let (results, strongest_level) = match (&choice, registry.of(history)) {
        (Ok(choice), _) if is_void => engines::all(&choice.levels, nothing_observed()),
        (Ok(choice), Some(entry)) => decide(history, entry, inferred, &choice.levels, summary, budget),
        (choice, _) => {
            let conclusion = choice.as_ref().err().filter(|_| !is_void).cloned().unwrap_or_else(nothing_observed);
            if options.levels.is_empty() {
                (vec![LevelResult::plain(None, conclusion)], None)
            } else {
                engines::all(&options.levels, conclusion)
            }
        }
    };
    Analysis {
        summary,
        model: choice.ok().map(|choice| choice.model),
        results,
        strongest_level,
        states: budget.states(),
    }
}

fn decide(
    history: &mut History,
    entry: &Entry,
    inferred: bool,
    levels: &[Level],
    summary: Summary,
    budget: &Budget,
) -> engines::Decided {
    let supported: Vec<_> = levels.iter().copied().filter(|level| entry.levels.contains(level)).collect();
    let mut decided =
        if supported.is_empty() { (Vec::new(), None) } else { engines::decide(history, entry, &supported, budget) };
    doubts::review(history, entry, inferred, &supported, budget, &mut decided);
    let (mut results, mut strongest) = decided;
    let default = if matches!(history.header.dialect, Dialect::Jepsen | Dialect::Plume) {
        Pending::Resolve
    } else {
        Pending::Unknown
    };
    if history.header.pending.unwrap_or(default) == Pending::Unknown && summary.pending_operations > 0 {
        let advice = format!(
            "{} operations have no recorded outcome; --pending resolve accepts any outcome that fits",
            summary.pending_operations
        );
        results
            .iter_mut()
            .filter(|result| result.holds())
            .for_each(|result| result.withdraw(Undecided::new(Reason::PendingOperations, &advice)));
        strongest = None;
    }
    for result in results.iter_mut().filter(|_| inferred) {
        // The function's name was all that suggested the model, and its arguments say otherwise.
        if let (
            Conclusion::Error(malformed),
            Some(Err(crate::model::BindError::Op(_, crate::model::Unfit::Argument(_)))),
        ) = (&result.outcome.conclusion, (result.verdict() == Verdict::Error).then(|| entry.bind(history)))
        {
            result.withdraw(infer::unsupported(&malformed.to_string()));
        }
    }
    for (at, &level) in levels.iter().enumerate().filter(|(_, level)| !supported.contains(level)) {
        let advice = level.refusal(&entry.name, entry.levels);
        results.insert(
            at,
            LevelResult::plain(Some(level), Conclusion::Unknown(Undecided::new(Reason::UnsupportedLevel, advice))),
        );
    }
    (results, strongest)
}
