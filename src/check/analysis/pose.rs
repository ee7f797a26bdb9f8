//! Settles the question: from the options, else the file's header, else what the run states, else the operations.

use std::sync::Arc;

use super::order::{Order, sort_by_time};
use super::{Options, in_doubt, keys, levels, rows, tidy, ties};
use crate::check::format::{defaults, tuples};
use crate::check::outcome::Conclusion;
use crate::check::workload::{Question, Registry, Source, Sourced, Survey, Workload};
use crate::kernel::history::{Header, History, Level};
use crate::kernel::model::Family;
use crate::kernel::text::parse_value;
use crate::kernel::transactions::Expansion;
use crate::kernel::value::{Syntax, Value, Values};
use crate::kernel::verdict::{Malformed, Reason, Setting, Undecided};

/// A history with what is asked of it.
#[derive(Debug)]
pub struct Posed {
    /// Where there is a question, its keys are split and its header states the question, so it is self-describing.
    pub history: History,
    /// The question, or the conclusion (`unknown` or `error`) if none could be posed.
    pub question: Result<Question, Conclusion>,
    /// The levels that the caller named. Each gets a result even if there is no question.
    pub(super) named_levels: Vec<Level>,
}

impl Posed {
    /// The levels that will each get a result, if a model was found.
    pub fn levels(&self) -> Option<Sourced<Vec<Level>>> {
        let levels = &self.question.as_ref().ok()?.levels;
        let rows = if levels.value.any_suffices { 1 } else { usize::MAX };
        Sourced::from(levels.source, Some(levels.value.known.iter().copied().take(rows).collect()))
    }
}

/// Chooses the workload, levels and parameters, without checking anything.
pub fn pose(mut history: History, options: &Options, registry: &Registry) -> Posed {
    let question = settle(&mut history, options, registry, tidy::unify_acknowledgements);
    Posed { history, question, named_levels: options.levels.clone() }
}

/// Moves each key out of its tuple, as [`pose`] does. A result such as `OK` keeps its spelling, which a model of the
/// user's own may expect.
pub fn with_split_keys(mut history: History, registry: &Registry) -> History {
    // Stating an initial value stops `settle` from moving an `init` operation into the header. It must stay a
    // transaction, since a table has no place for initial rows.
    let options = Options { initial: Some("null".to_owned()), ..Options::default() };
    _ = settle(&mut history, &options, registry, |_| {});
    history
}

/// The history with the pending transactions made ok that were seen to commit. Only a table of statements has their
/// reads, so this must be done before it is written in another format.
pub fn with_observed_commits(history: History, registry: &Registry) -> History {
    if !history.gaps.pending_reads_are_recorded {
        return history;
    }
    let header = history.header.clone();
    let posed = pose(history, &Options::default(), registry).history;
    History { header: Header { initial: posed.header.initial, ..header }, ..posed }
}

/// Works out the question, and rewrites `history` in place into the form that is checked. `respell` normalises the
/// spelling of results such as `OK`.
fn settle(
    history: &mut History,
    options: &Options,
    registry: &Registry,
    respell: fn(&mut History),
) -> Result<Question, Conclusion> {
    let conventions = history.conventions();
    put_in_order(history, options).map_err(Conclusion::Error)?;
    let named = named_workload(history, options, registry).map_err(Conclusion::Unknown)?;
    // A model of the user's own has its own meaning for every function.
    let is_built_in = named.as_ref().is_none_or(|named| registry.is_built_in(&named.value));
    let follows_conventions = conventions.is_raw_record && is_built_in;
    if follows_conventions && !history.header.keys_split {
        respell(history);
        tidy::tidy(history);
    }
    keys::find(history, named.as_ref().map(|named| &named.value.specification))?;
    if is_built_in && history.has_row_steps() {
        rows::settle_set_up(history, options.initial.is_some() || history.header.initial.is_some());
    }
    if follows_conventions {
        respell(history);
    }
    let (workload, why) = match named {
        Some(named) if named.source == Source::Header => (named, "the file names it".to_owned()),
        Some(named) => (named, "it was asked for".to_owned()),
        None => recognise(history, options, registry).map_err(Conclusion::Unknown)?,
    };
    let levels = levels::choose(history, options, &workload);
    let initial = stated_initial(history, options, &workload.value).map_err(Conclusion::Error)?;
    let pending = Sourced::from(options.source_of(Setting::Pending), options.pending)
        .or(Sourced::from(Source::Header, history.header.pending));

    history.header.model = Some(workload.value.name().to_owned());
    history.header.initial = initial.as_ref().map(|initial| initial.value);
    history.header.pending = pending.as_ref().map(|pending| pending.value);
    defaults::adapt(history);
    if workload.value.specification.family == Family::Transaction && Expansion::is_needed(history) {
        rows::restore_numeric_keys(history);
    }
    if is_built_in {
        in_doubt::settle_observed_commits(history);
    }
    if follows_conventions {
        tidy::for_model(history, workload.value.name(), &levels.value.known);
    }
    keys::settle(history, &workload.value.specification);
    if workload.value.specification.spans_keys() {
        history.join_keys();
    }
    let initial_source = initial.map_or(Source::Assumed, |initial| initial.source);
    Ok(Question {
        workload,
        why,
        levels,
        initial: Sourced::from(initial_source, history.header.initial),
        pending: pending.unwrap_or(Sourced::assumed(conventions.pending)),
        run_passed: options.run.passed == Some(true),
        run_failed: options.run.passed == Some(false),
        run_died: options.run.died,
    })
}

fn may_have_ties(history: &History) -> bool {
    history.header.from_table && history.times.is_sorted()
}

/// Whether some client returns and calls again at one time, so that [`pose`] would choose an order for those events.
pub fn has_ties(history: &History) -> bool {
    may_have_ties(history) && !ties::find(history).is_empty()
}

fn put_in_order(history: &mut History, options: &Options) -> Result<(), Malformed> {
    if options.order == Some(Order::Time) {
        sort_by_time(history)?;
    } else if may_have_ties(history) && !history.gaps.keeps_tie_order {
        ties::keep_clients_in_order(history);
    }
    history.gaps.times_contradict_positions &= options.order.is_none();
    Ok(())
}

fn named_workload(
    history: &History,
    options: &Options,
    registry: &Registry,
) -> Result<Option<Sourced<Arc<Workload>>>, Undecided> {
    let name = Sourced::from(options.source_of(Setting::Model), options.model.as_deref())
        .or(Sourced::from(Source::Header, history.header.model.as_deref()));
    let Some(Sourced { value: name, source }) = name else { return Ok(None) };
    Ok(Some(Sourced { value: registry.get(name, history.header.dialect)?.clone(), source }))
}

fn stated_initial(
    history: &mut History,
    options: &Options,
    workload: &Workload,
) -> Result<Option<Sourced<Value>>, Malformed> {
    let given = parse_initial(options.initial.as_deref(), &mut history.values)?;
    let claimed = parse_initial((workload.claims)(&options.run).initial.as_deref(), &mut history.values)?;
    Ok(Sourced::from(options.source_of(Setting::Initial), given)
        .or(Sourced::from(Source::Header, history.header.initial))
        .or(Sourced::from(Source::Run, claimed)))
}

fn parse_initial(json: Option<&str>, values: &mut Values) -> Result<Option<Value>, Malformed> {
    let parsed = json.map(|json| parse_value(json.as_bytes(), Syntax::Json, values));
    parsed.transpose().map_err(|bad| Malformed::new(1, format!("the initial value is not JSON: {}", bad.cause)))
}

/// Infers the workload from the operations. The run's name for it counts only where they could fit several.
fn recognise(
    history: &History,
    options: &Options,
    registry: &Registry,
) -> Result<(Sourced<Arc<Workload>>, String), Undecided> {
    let conventions = history.conventions();
    if let Some(named) = defaults::model(history) {
        let (name, why) = named?;
        return Ok((Sourced::assumed(registry.get(name, history.header.dialect)?.clone()), why));
    }
    if history.ops.is_empty() && conventions.is_raw_record {
        return Err(nothing_observed());
    }
    let claimed = levels::stated_isolation(&options.run).map(|levels| levels.value.known).unwrap_or_default();
    let asked = if options.levels.is_empty() { &claimed } else { &options.levels };
    let survey = Survey::of(history, asked, &options.run);
    let (workload, why) = registry.recognise(&survey)?;
    let source = survey.source_naming(workload).unwrap_or(Source::Assumed);
    Ok((Sourced { value: workload.clone(), source }, why))
}

pub(super) fn nothing_observed() -> Undecided {
    Undecided::new(
        Reason::NothingObserved,
        "no operation completed ok, so nothing was checked; look at why the run failed",
    )
}

/// The history with what `options` say in its header, where they win over what the file said.
pub fn with_options(mut history: History, options: &Options) -> Result<History, Malformed> {
    put_in_order(&mut history, options)?;
    let initial = parse_initial(options.initial.as_deref(), &mut history.values)?;
    let stated = history.header;
    history.header = Header {
        initial: initial.or(stated.initial),
        model: options.model.clone().or(stated.model),
        level: options.levels.first().copied().or(stated.level),
        pending: options.pending.or(stated.pending),
        ..stated
    };
    Ok(history)
}

/// Whether the header says anything that could not be inferred from the operations.
pub fn needs_header(history: &History, registry: &Registry) -> bool {
    let header = &history.header;
    if (Header { model: None, level: None, keys_split: false, ..header.clone() }) != Header::default() {
        return true;
    }
    if header.keys_split && tuples::are_tuples(history, false) {
        return true;
    }
    if header.model.is_none() && header.level.is_none() {
        return false;
    }
    let bare = History { header: Header::default(), ..history.clone() };
    let Ok(told) = pose(bare, &Options::default(), registry).question else { return true };
    header.model.as_deref().is_some_and(|model| model != told.workload.value.name())
        || header.level.is_some_and(|level| told.levels.value.known != [level])
}
