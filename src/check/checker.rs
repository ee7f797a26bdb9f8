//! Checks one history in a test.

use std::fmt::{self, Display};

use crate::check::analysis::{self, Analysis, Answered, Options};
use crate::check::explain;
use crate::check::model::{Custom, FalseHint, Hints, HintsTested, Model};
use crate::check::outcome::Conclusion;
use crate::check::reduce::Reduction;
use crate::check::workload::Registry;
use crate::kernel::budget::{Budget, Limits};
use crate::kernel::history::{History, Level};
use crate::kernel::verdict::Verdict;

/// A model with a level and a budget.
#[derive(Clone)]
pub struct Checker {
    registry: Registry,
    options: Options,
    limits: Limits,
}

/// What a [`Checker`] found. Its `Display` is the verdict with the counterexample's timeline.
#[derive(Clone, Debug)]
pub struct Checked {
    /// The history, with its header filled in.
    pub history: History,
    /// The verdict and its grounds.
    pub analysis: Analysis,
    /// The counterexample of a violation.
    pub reduction: Option<Reduction>,
}

impl Checker {
    /// Checks against the built-in model `name`.
    pub fn named(name: &str) -> Checker {
        Checker {
            registry: Registry::default(),
            options: Options { model: Some(name.into()), ..Options::default() },
            limits: Limits::default(),
        }
    }

    /// Checks against a model of your own.
    pub fn new(model: impl Model) -> Checker {
        Checker::of_specification(Custom(model))
    }

    pub(crate) fn of_specification(specification: impl Hints) -> Checker {
        let mut checker = Checker::named("custom");
        checker.registry.register_specification("custom", "", specification);
        checker
    }

    /// Checks at `level` and not at the model's default.
    pub fn level(mut self, level: Level) -> Checker {
        self.options.levels = vec![level];
        self
    }

    /// Starts from this state.
    pub fn initial(mut self, initial: impl Into<serde_json::Value>) -> Checker {
        self.options.initial = Some(initial.into().to_string());
        self
    }

    /// Allows this much for the check, and as much again for shrinking a violation.
    pub fn limits(mut self, limits: Limits) -> Checker {
        self.limits = limits;
        self
    }

    /// Tests the model's hints against its `step`, on the operations of `history` in any order.
    ///
    /// It tries the first few dozen distinct operations in the few hundred states nearest the initial one, so a short
    /// history with each kind of operation and result serves best. It need not be consistent.
    pub fn test_hints(&self, history: History) -> Result<HintsTested, FalseHint> {
        self.registry.test_hints(history, &self.options)
    }

    /// Decides `history`, and shrinks it if it is a violation.
    pub fn check(&self, history: History) -> Checked {
        let posed = analysis::pose(history, &self.options, &self.registry);
        let Answered { history, mut analysis } = posed.answer(&self.registry, &Budget::start(self.limits));
        let reduction = analysis.results[0].shrink(&history, &self.registry, &Budget::start(self.limits));
        Checked { history, analysis, reduction }
    }
}

impl Checked {
    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        self.analysis.results[0].verdict()
    }

    /// # Panics
    /// With the counterexample, unless the verdict is `consistent`. An `unknown` is not a pass.
    #[track_caller]
    pub fn assert_consistent(&self) {
        assert!(self.verdict() == Verdict::Consistent, "{self}");
    }
}

impl Display for Checked {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.verdict())?;
        match (&self.analysis.results[0].outcome.conclusion, &self.reduction) {
            (_, Some(reduction)) => write!(out, "\n{}", explain::text(&self.history, reduction, 100)),
            (Conclusion::Violation(findings), None) => write!(out, ": {}", findings[0].explanation),
            (Conclusion::Unknown(undecided), _) => write!(out, " ({}): {undecided}", undecided.reason),
            (Conclusion::Error(malformed), _) => write!(out, ": {malformed}"),
            (Conclusion::Consistent(_), _) => Ok(()),
        }
    }
}
