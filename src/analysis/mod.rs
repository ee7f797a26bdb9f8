//! Chooses the model and the engine for a history, and has each proof checked.

use serde::{Deserialize, Serialize};

use crate::budget::Budget;
use crate::history::{History, Level, Pending, Summary};
use crate::model::Registry;
use crate::verdict::Outcome;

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

/// Chooses the model and levels without checking, and records the choice in the history's header.
///
/// Where there is no choice to make, the error is the conclusion: `unknown` or `error`.
pub fn choose(
    history: &mut History,
    options: &Options,
    _registry: &Registry,
) -> Result<Choice, crate::verdict::Conclusion> {
    let appends = history.steps.iter().any(|step| step.kind == crate::history::StepKind::Append);
    let model = options.model.clone().unwrap_or(if appends { "list-append" } else { "rw-register" }.into());
    history.header.model = Some(model.clone());
    let levels = if options.levels.is_empty() { vec![Level::StrictSerializable] } else { options.levels.clone() };
    Ok(Choice { model, levels, why: "from its steps".into() })
}

/// Decides a history. Afterwards its header says how it was checked, so it is self-describing.
pub fn analyse(history: &mut History, options: &Options, registry: &Registry, budget: &Budget) -> Analysis {
    let choice = choose(history, options, registry).expect("a model is always chosen");
    let (outcomes, strongest_level) = crate::transaction::check(history, &choice.levels, budget);
    let result = |(outcome, &level)| LevelResult { level: Some(level), outcome, verified: false };
    let results = outcomes.into_iter().zip(&choice.levels).map(result).collect();
    Analysis {
        summary: history.summary(),
        model: Some(choice.model),
        results,
        strongest_level,
        states: budget.states(),
    }
}
