//! Why a history has no verdict, and which settings would give it one.

use std::fmt::{self, Display};

use crate::kernel::budget::Exhausted;
use crate::kernel::history::{History, Level, Op};
use crate::kernel::names::named_enum;

named_enum! {
    /// Why a verdict is `unknown`.
    pub enum Reason {
        Timeout = "timeout",
        Memory = "memory",
        States = "states",
        Crashed = "crashed",
        /// An engine's proof was rejected, which is a fault in this program.
        InternalError = "internal-error",
        NothingObserved = "nothing-observed",
        NoHistory = "no-history",
        UnsupportedWorkload = "unsupported-workload",
        UnsupportedLevel = "unsupported-level",
        AmbiguousModel = "ambiguous-model",
        UnstatedLevel = "unstated-level",
        AmbiguousOrder = "ambiguous-order",
        CutFile = "cut-file",
        InitialValue = "initial-value",
        PendingOperations = "pending-operations",
        UnknownReadSource = "unknown-read-source",
        MissingInterval = "missing-interval",
        RepeatedValues = "repeated-values",
        NoFinalRead = "no-final-read",
        /// The verdict depends on a field that the file's format has no place for.
        UnrecordedField = "unrecorded-field",
        /// A rule of the user's own answered `unknown`.
        UndecidedByRule = "undecided-by-rule",
    }
}

named_enum! {
    /// Something that the caller chooses about a check.
    pub enum Setting {
        Model = "model",
        Level = "level",
        Initial = "initial",
        Pending = "pending",
        Order = "order",
        Columns = "columns",
        Adapter = "adapter",
        Timeout = "timeout",
        MaxMemory = "max-memory",
        MaxStates = "max-states",
    }
}

impl Setting {
    /// Whether it is a budget, which can only be too low.
    pub fn is_limit(self) -> bool {
        matches!(self, Setting::Timeout | Setting::MaxMemory | Setting::MaxStates)
    }

    fn noun(self) -> &'static str {
        match self {
            Setting::Model => "the model",
            Setting::Level => "the level",
            Setting::Initial => "the initial value",
            Setting::Pending => "the meaning of pending operations",
            Setting::Order => "the order of events",
            Setting::Columns => "the columns",
            Setting::Adapter => "an adapter",
            Setting::Timeout => "the time limit",
            Setting::MaxMemory => "the memory limit",
            Setting::MaxStates => "the limit on states",
        }
    }
}

/// A change of one setting. It is data, so that the library and the command line can each spell it their own way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remedy {
    /// What to change.
    pub setting: Setting,
    /// What to change it to, if there is one answer.
    pub value: Option<String>,
    /// When it is the right thing to do, as the end of the sentence.
    pub condition: Option<String>,
}

impl Remedy {
    /// The setting must be named or raised.
    pub fn change(setting: Setting) -> Remedy {
        Remedy { setting, value: None, condition: None }
    }

    /// The setting must have this value.
    pub fn set(setting: Setting, value: impl Display) -> Remedy {
        Remedy { setting, value: Some(value.to_string()), condition: None }
    }

    /// The same, with the words that end its sentence.
    pub fn when(self, condition: impl Into<String>) -> Remedy {
        Remedy { condition: Some(condition.into()), ..self }
    }

    pub(crate) fn in_plain_words(&self) -> String {
        let noun = self.setting.noun();
        match &self.value {
            Some(value) => format!("set {noun} to {value}"),
            None if self.setting.is_limit() => format!("raise {noun}"),
            None => format!("name {noun}"),
        }
    }

    /// `cause`, followed by `remedies` as `spell` words each.
    pub fn advise(cause: &str, remedies: &[Remedy], spell: fn(&Remedy) -> String) -> String {
        let mut text = cause.to_owned();
        for (index, remedy) in remedies.iter().enumerate() {
            text += if index == 0 { "; " } else { ", or " };
            text += &spell(remedy);
            if let Some(condition) = &remedy.condition {
                text += " ";
                text += condition;
            }
        }
        text
    }
}

/// Why there is no answer, and what would give one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undecided {
    /// Why, as tables have it.
    pub reason: Reason,
    /// Why, in words.
    pub cause: String,
    /// Any one of these would decide it.
    pub remedies: Vec<Remedy>,
}

impl Undecided {
    /// Pairs a reason with its words.
    pub fn new(reason: Reason, cause: impl Into<String>) -> Undecided {
        Undecided { reason, cause: cause.into(), remedies: Vec::new() }
    }

    /// The same with one more remedy.
    pub fn or(mut self, remedy: Remedy) -> Undecided {
        self.remedies.push(remedy);
        self
    }

    /// The history's model has no such function as `op` calls.
    pub(crate) fn foreign_function(history: &History, op: &Op) -> Undecided {
        let model = history.header.model.as_deref().unwrap_or_default();
        let function = history.values.brief(op.f);
        let cause = format!("line {} calls {function}, which is not an operation of {model}", op.call_line);
        Undecided::new(Reason::UnsupportedWorkload, cause).or(Remedy::change(Setting::Model).when("if another fits"))
    }

    /// `model` has only the levels `known`, and `level` is not one of them.
    pub(crate) fn foreign_level(level: impl Display, model: &str, known: &[Level]) -> Undecided {
        let known: Vec<_> = known.iter().map(|level| level.name()).collect();
        Undecided::new(Reason::UnsupportedLevel, format!("{model} has no level {level}"))
            .or(Remedy::change(Setting::Level).when(format!("with one of: {}", known.join(", "))))
    }
}

impl Display for Undecided {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&Remedy::advise(&self.cause, &self.remedies, Remedy::in_plain_words))
    }
}

impl From<Exhausted> for Undecided {
    fn from(exhausted: Exhausted) -> Undecided {
        let (reason, setting) = match exhausted {
            Exhausted::Time => (Reason::Timeout, Setting::Timeout),
            Exhausted::Memory => (Reason::Memory, Setting::MaxMemory),
            Exhausted::States => (Reason::States, Setting::MaxStates),
        };
        Undecided::new(reason, exhausted.to_string()).or(Remedy::change(setting))
    }
}
