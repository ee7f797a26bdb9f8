//! Settles the question: from the options, else the file's header, else the operations.

use std::sync::Arc;

use super::{Options, Question, Source, Sourced, keys};
use crate::check::format::Conventions;
use crate::check::workload::{Registry, Survey, Workload};
use crate::kernel::history::{Header, History, Level};
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value, Values};
use crate::kernel::verdict::{Conclusion, Malformed, Reason, Undecided};

/// A history with what is asked of it.
#[derive(Debug)]
pub struct Posed {
    /// Where there is a question, its keys are split and its header states the question, so it is self-describing.
    pub history: History,
    /// Where there is none to ask, the conclusion: `unknown` or `error`.
    pub question: Result<Question, Conclusion>,
    /// The levels that the caller named. Each gets a result even if there is no question.
    pub(super) named_levels: Vec<Level>,
}

/// Chooses the workload, levels and parameters, without checking anything.
pub fn pose(mut history: History, options: &Options, registry: &Registry) -> Posed {
    let question = settle(&mut history, options, registry);
    Posed { history, question, named_levels: options.levels.clone() }
}

fn settle(history: &mut History, options: &Options, registry: &Registry) -> Result<Question, Conclusion> {
    let dialect = history.header.dialect;
    let conventions = Conventions::of(dialect);
    let given_initial = given_initial(options, &mut history.values).map_err(Conclusion::Error)?;
    let initial =
        Sourced::from(Source::Option, given_initial).or(Sourced::from(Source::Header, history.header.initial));
    let pending =
        Sourced::from(Source::Option, options.pending).or(Sourced::from(Source::Header, history.header.pending));
    let name = Sourced::from(Source::Option, options.model.clone())
        .or_else(|| Sourced::from(Source::Header, history.header.model.clone()));

    let named = match name {
        Some(Sourced { value, source }) => {
            Some(Sourced { value: registry.get(&value, dialect).map_err(Conclusion::Unknown)?.clone(), source })
        }
        None => None,
    };
    keys::find(history, named.as_ref().is_some_and(|named| named.value.specification.is_map()))?;
    let (workload, why) = match named {
        Some(named) if named.source == Source::Header => (named, "the file names it".to_owned()),
        Some(named) => (named, "it was asked for".to_owned()),
        None => {
            let (recognised, why) = recognise(history, options, registry).map_err(Conclusion::Unknown)?;
            (Sourced::assumed(recognised.clone()), why)
        }
    };
    let levels = levels(history, options, &workload);

    history.header.model = Some(workload.value.name().to_owned());
    history.header.initial = initial.as_ref().map(|initial| initial.value);
    history.header.pending = pending.as_ref().map(|pending| pending.value);
    (conventions.adapt)(history);
    keys::settle(history, &workload.value.specification);
    let initial_source = initial.map_or(Source::Assumed, |initial| initial.source);
    Ok(Question {
        workload,
        why,
        levels,
        initial: Sourced::from(initial_source, history.header.initial),
        pending: pending.unwrap_or(Sourced::assumed(conventions.pending)),
    })
}

fn given_initial(options: &Options, values: &mut Values) -> Result<Option<Value>, Malformed> {
    let parsed = options.initial.as_ref().map(|json| parse_value(json.as_bytes(), Syntax::Json, values));
    parsed.transpose().map_err(|bad| Malformed::new(1, format!("the initial value is not JSON: {}", bad.cause)))
}

fn recognise<'a>(
    history: &History,
    options: &Options,
    registry: &'a Registry,
) -> Result<(&'a Arc<Workload>, String), Undecided> {
    let conventions = Conventions::of(history.header.dialect);
    if let Some(recognise) = conventions.recognise {
        let (name, why) = recognise(history)?;
        return Ok((registry.get(name, history.header.dialect)?, why));
    }
    if history.ops.is_empty() && conventions.is_raw_record {
        return Err(nothing_observed());
    }
    registry.recognise(&Survey::of(history, &options.levels))
}

fn levels(history: &History, options: &Options, workload: &Sourced<Arc<Workload>>) -> Sourced<Vec<Level>> {
    if !options.levels.is_empty() {
        let mut distinct = Vec::new();
        for &level in &options.levels {
            if !distinct.contains(&level) {
                distinct.push(level);
            }
        }
        return Sourced { value: distinct, source: Source::Option };
    }
    // The header's level was meant for the header's model, and need not suit one that the caller put in its place.
    if let Some(level) = history.header.level
        && (workload.source != Source::Option || workload.value.levels().contains(&level))
    {
        return Sourced { value: vec![level], source: Source::Header };
    }
    if Conventions::of(history.header.dialect).is_raw_record {
        Sourced::assumed(vec![(workload.value.default_level)(history)])
    } else {
        Sourced::assumed(vec![Conventions::tools_level(&workload.value.specification)])
    }
}

pub(super) fn nothing_observed() -> Undecided {
    Undecided::new(
        Reason::NothingObserved,
        "no operation completed ok, so nothing was checked; look at why the run failed",
    )
}

/// The history with what `options` say in its header, where they win over what the file said.
pub fn with_options(mut history: History, options: &Options) -> Result<History, Malformed> {
    let initial = given_initial(options, &mut history.values)?;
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

/// Whether the header says anything that would not be told from the operations.
pub fn needs_header(history: &History, registry: &Registry) -> bool {
    let header = &history.header;
    if (Header { model: None, level: None, keys_split: false, ..header.clone() }) != Header::default() {
        return true;
    }
    if header.keys_split && keys::are_tuples(history, false) {
        return true;
    }
    if header.model.is_none() && header.level.is_none() {
        return false;
    }
    let bare = History { header: Header::default(), ..history.clone() };
    let Ok(told) = pose(bare, &Options::default(), registry).question else { return true };
    header.model.as_deref().is_some_and(|model| model != told.workload.value.name())
        || header.level.is_some_and(|level| told.levels.value != [level])
}
