//! The specifications that a proof can name.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use super::laws::{Laws, NoLaws};
use super::parsed::{AnySpecification, Specified};
use super::{Operations, ParseError, ParsedHistory, Specification};
use crate::kernel::history::Level::{self, *};
use crate::kernel::history::{Conventions, Dialect, History};
use crate::kernel::rules::Rule;
use crate::kernel::rules::custom::CustomRule;
use crate::kernel::value::{Value, Values};
use crate::kernel::{etcd, objects, rules, transactions};

/// The family of engines that decides a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// A concurrent object with a [`Specification`].
    Object,
    /// Transactions over lists or registers.
    Transaction,
    /// A workload whose results must keep an invariant.
    Invariant,
    /// A store whose answers name their revisions, with watches.
    Etcd,
    /// A rule of the user's own about a whole history.
    CustomRule,
}

/// A specification under its name.
#[derive(Clone)]
pub struct Entry {
    /// The name in options, headers and tables.
    pub name: Cow<'static, str>,
    /// The kind of proof that it has.
    pub family: Family,
    /// The levels that it can be checked at, strongest first.
    pub levels: &'static [Level],
    /// The format whose own definition of the name this is.
    pub dialect: Option<Dialect>,
    /// Whether the object is a map, so that its initial value is one too.
    is_map: bool,
    has_laws: bool,
    /// The specifications of the levels that need no order.
    rules: &'static [Rule],
    model: Option<Arc<dyn AnySpecification>>,
    custom_rule: Option<Arc<dyn CustomRule>>,
}

impl Entry {
    /// A model of the user's own, at the levels `linearizable` and `sequential`.
    pub fn custom(name: &str, specification: impl Specification) -> Entry {
        Entry { name: name.to_owned().into(), ..without_laws("", specification, ORDERS) }
    }

    /// A rule of the user's own, at the level `invariant`.
    pub(crate) fn of_custom_rule(name: &str, rule: Arc<dyn CustomRule>) -> Entry {
        let entry = without_model("", Family::CustomRule, &[Invariant]);
        Entry { name: name.to_owned().into(), custom_rule: Some(rule), ..entry }
    }

    pub(crate) fn custom_rule(&self) -> Option<&dyn CustomRule> {
        self.custom_rule.as_deref()
    }

    /// Whether this is what `name` means in files of `dialect`.
    pub fn answers_to(&self, name: &str, dialect: Dialect) -> bool {
        self.name == name && self.dialect.is_none_or(|own| own == dialect)
    }

    /// The history's operations as the specification understands them.
    pub(crate) fn parse<'a>(&'a self, history: &'a History) -> Result<Box<dyn ParsedHistory + 'a>, ParseError> {
        let model =
            self.model.as_ref().ok_or_else(|| ParseError::Initial(format!("{} is not an object", self.name)))?;
        model.parse(history, self.is_map)
    }

    /// The same with their types, for a caller who knows that the specification is an `S`.
    pub(crate) fn parse_as<'a, S: Specification>(
        &'a self,
        history: &'a History,
    ) -> Result<Operations<'a, S>, ParseError> {
        let other = || ParseError::Initial(format!("{} is not a {}", self.name, std::any::type_name::<S>()));
        Operations::parse(self.specified::<S>().ok_or_else(other)?, history, self.is_map)
    }

    fn specified<S: Specification>(&self) -> Option<&Specified<S>> {
        let model: &dyn Any = self.model.as_deref()?;
        model.downcast_ref()
    }

    /// The specification, if it is an `S`.
    pub(crate) fn specification<S: Specification>(&self) -> Option<&Arc<S>> {
        self.specified::<S>().map(|specified| &specified.specification)
    }

    /// The same entry under other laws. No catalogue may hold it unless they are the kernel's.
    pub(crate) fn under<S: Specification>(&self, specification: Arc<S>, laws: Arc<dyn Laws<S::State, S::Op>>) -> Entry {
        Entry { model: Some(Arc::new(Specified { specification, laws })), has_laws: true, ..self.clone() }
    }

    /// Whether the kernel knows more of the specification than its `step`.
    pub(crate) fn has_laws(&self) -> bool {
        self.has_laws
    }

    /// See [`Specification::spans_keys`].
    pub(crate) fn spans_keys(&self) -> bool {
        self.model.as_ref().is_some_and(|model| model.spans_keys())
    }

    /// Whether two initial values stand for one state.
    pub(crate) fn starts_alike(&self, given: [Option<Value>; 2], values: &Values, conventions: &Conventions) -> bool {
        let [first, second] = given;
        first == second || self.model.as_ref().is_some_and(|model| model.starts_alike(given, values, conventions))
    }

    /// The rule that decides `level`, if a scan does.
    pub(crate) fn rule(&self, level: Level) -> Option<&'static Rule> {
        self.rules.iter().find(|rule| rule.level == level)
    }

    pub(crate) fn with_rules(self, rules: &'static [Rule]) -> Entry {
        Entry { rules, ..self }
    }

    pub(crate) fn is_map(&self) -> bool {
        self.is_map
    }
}

/// The specifications that proofs are checked against. `Catalogue::default()` holds the built-in ones.
#[derive(Clone)]
pub struct Catalogue {
    entries: Vec<Entry>,
}

impl Catalogue {
    /// Adds a specification, in place of any of that name.
    pub fn add(&mut self, entry: Entry) {
        self.entries.retain(|known| known.name != entry.name);
        self.entries.push(entry);
    }

    /// Every specification.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The specification that a history's header names.
    pub fn of(&self, history: &History) -> Option<&Entry> {
        let name = history.header.model.as_deref()?;
        self.entries.iter().find(|entry| entry.answers_to(name, history.header.dialect))
    }
}

impl Default for Catalogue {
    fn default() -> Self {
        let entries = [objects::entries(), transactions::entries(), rules::entries(), etcd::entries()].concat();
        Catalogue { entries }
    }
}

pub(crate) const ORDERS: &[Level] = &[Linearizable, Sequential];
pub(crate) fn invariant(name: &'static str, rules: &'static [Rule]) -> Entry {
    without_model(name, Family::Invariant, &[Invariant]).with_rules(rules)
}

pub(crate) fn without_model(name: &'static str, family: Family, levels: &'static [Level]) -> Entry {
    Entry {
        name: name.into(),
        family,
        levels,
        dialect: None,
        is_map: false,
        has_laws: false,
        rules: &[],
        model: None,
        custom_rule: None,
    }
}

/// An object of which the kernel knows only `step`.
fn without_laws(name: &'static str, specification: impl Specification, levels: &'static [Level]) -> Entry {
    let specified = Specified { specification: Arc::new(specification), laws: Arc::new(NoLaws) };
    Entry { model: Some(Arc::new(specified)), ..without_model(name, Family::Object, levels) }
}

pub(crate) fn object<S: Specification + Laws<S::State, S::Op>>(
    name: &'static str,
    model: S,
    levels: &'static [Level],
) -> Entry {
    let model = Arc::new(model);
    without_model(name, Family::Object, levels).under(model.clone(), model)
}

pub(crate) fn keyed<S: Specification + Laws<S::State, S::Op>>(
    name: &'static str,
    model: S,
    levels: &'static [Level],
) -> Entry {
    Entry { is_map: true, ..object(name, model, levels) }
}

pub(crate) fn variant<S: Specification + Laws<S::State, S::Op>>(
    name: &'static str,
    dialect: Dialect,
    model: S,
) -> Entry {
    Entry { dialect: Some(dialect), ..object(name, model, ORDERS) }
}

/// Declares a function for each entry of one part of the kernel, and `entries`, which gives them all in this order.
macro_rules! entries {
    ($($name:ident = $entry:expr;)*) => {
        $(pub(crate) fn $name() -> $crate::kernel::model::Entry {
            $entry
        })*

        pub(crate) fn entries() -> Vec<$crate::kernel::model::Entry> {
            vec![$($name()),*]
        }
    };
}
pub(crate) use entries;
