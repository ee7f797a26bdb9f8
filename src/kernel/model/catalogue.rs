//! The specifications that a proof can name.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use super::container::{Bag, PriorityQueue, Sequence};
use super::counter::Counter;
use super::laws::{Laws, NoLaws};
use super::lock::{Mutex, RwLock, Semaphore};
use super::lww_set::LwwSet;
use super::map::{Slot, Text};
use super::owned_lock::OwnedLock;
use super::parsed::{AnySpecification, Specified};
use super::register::{BestWins, Flag, MultiRegister, Register};
use super::rule::custom::CustomRule;
use super::rule::{self, Rule};
use super::set::{Membership, OrSet, SmallSet};
use super::versioned::VersionedRegister;
use super::{Operations, ParseError, ParsedHistory, Specification};
use crate::kernel::history::Level::{self, *};
use crate::kernel::history::{Conventions, Dialect, History};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Transactions;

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

    fn with_rules(self, rules: &'static [Rule]) -> Entry {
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
        // A format's own meaning of a name comes before the general one.
        let entries = vec![
            lincheck_counter(),
            lincheck_set(),
            historycheck_or_set(),
            register(),
            cas_register(),
            kv_register(),
            multi_register(),
            versioned_register(),
            max_register(),
            min_register(),
            lww_register(),
            flag(),
            kv(),
            map(),
            lww_map(),
            set(),
            g_set(),
            two_phase_set(),
            lww_set(),
            or_set(),
            multiset(),
            counter(),
            pn_counter(),
            queue(),
            unordered_queue(),
            bounded_queue(),
            stack(),
            deque(),
            priority_queue(),
            mutex(),
            semaphore(),
            rw_lock(),
            owned_lock(),
            reentrant_lock(),
            fenced_lock(),
            list_append(),
            rw_register(),
            ordered_map(),
            bank(),
            unique_ids(),
            long_fork(),
            etcd(),
            echo(),
            causal_reverse(),
            sequential_keys(),
            dirty_reads(),
            g2(),
            kafka(),
        ];
        Catalogue { entries }
    }
}

const ORDERS: &[Level] = &[Linearizable, Sequential];
const CONVERGING: &[Level] = &[Linearizable, Sequential, Eventual];
const MEMORY: &[Level] = &[Linearizable, Sequential, Causal, Eventual];
const COUNTING: &[Level] = &[Linearizable, Sequential, Bounded, Eventual];

fn invariant(name: &'static str, rules: &'static [Rule]) -> Entry {
    without_model(name, Family::Invariant, &[Invariant]).with_rules(rules)
}

fn without_model(name: &'static str, family: Family, levels: &'static [Level]) -> Entry {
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

fn object<S: Specification + Laws<S::State, S::Op>>(name: &'static str, model: S, levels: &'static [Level]) -> Entry {
    let model = Arc::new(model);
    without_model(name, Family::Object, levels).under(model.clone(), model)
}

fn keyed<S: Specification + Laws<S::State, S::Op>>(name: &'static str, model: S, levels: &'static [Level]) -> Entry {
    Entry { is_map: true, ..object(name, model, levels) }
}

fn variant<S: Specification + Laws<S::State, S::Op>>(name: &'static str, dialect: Dialect, model: S) -> Entry {
    Entry { dialect: Some(dialect), ..object(name, model, ORDERS) }
}

pub(crate) fn lincheck_counter() -> Entry {
    variant("counter", Dialect::Lincheck, BestWins::Greatest)
}

pub(crate) fn lincheck_set() -> Entry {
    variant("set", Dialect::Lincheck, SmallSet)
}

pub(crate) fn historycheck_or_set() -> Entry {
    variant("or-set", Dialect::Historycheck, OrSet { shared_tags: true })
}

pub(crate) fn register() -> Entry {
    object("register", Register { cas: false }, MEMORY).with_rules(&[rule::register::RULE])
}

pub(crate) fn cas_register() -> Entry {
    object("cas-register", Register { cas: true }, MEMORY).with_rules(&[rule::register::RULE])
}

pub(crate) fn kv_register() -> Entry {
    keyed("kv-register", Register { cas: true }, MEMORY).with_rules(&[rule::register::RULE])
}

pub(crate) fn multi_register() -> Entry {
    object("multi-register", MultiRegister, ORDERS)
}

pub(crate) fn max_register() -> Entry {
    object("max-register", BestWins::Greatest, ORDERS)
}

pub(crate) fn min_register() -> Entry {
    object("min-register", BestWins::Least, ORDERS)
}

pub(crate) fn lww_register() -> Entry {
    object("lww-register", BestWins::Latest, ORDERS)
}

pub(crate) fn flag() -> Entry {
    object("flag", Flag, ORDERS)
}

pub(crate) fn kv() -> Entry {
    keyed("kv", Text, ORDERS)
}

pub(crate) fn map() -> Entry {
    keyed("map", Slot, ORDERS)
}

pub(crate) fn lww_map() -> Entry {
    keyed("lww-map", BestWins::LatestEntry, ORDERS)
}

pub(crate) fn set() -> Entry {
    object("set", Membership::Plain, ORDERS)
}

pub(crate) fn g_set() -> Entry {
    object("g-set", Membership::Growing, CONVERGING).with_rules(&[rule::set::RULE])
}

pub(crate) fn two_phase_set() -> Entry {
    object("two-phase-set", Membership::TwoPhase, ORDERS)
}

pub(crate) fn lww_set() -> Entry {
    object("lww-set", LwwSet, ORDERS)
}

pub(crate) fn or_set() -> Entry {
    object("or-set", OrSet { shared_tags: false }, ORDERS)
}

pub(crate) fn multiset() -> Entry {
    object("multiset", Membership::Counted, ORDERS)
}

pub(crate) fn counter() -> Entry {
    object("counter", Counter, COUNTING).with_rules(&[rule::counter::BOUNDED, rule::counter::EVENTUAL])
}

pub(crate) fn pn_counter() -> Entry {
    object("pn-counter", Counter, COUNTING).with_rules(&[rule::counter::BOUNDED, rule::counter::EVENTUAL])
}

pub(crate) fn queue() -> Entry {
    object("queue", Sequence::Queue, CONVERGING).with_rules(&[rule::queue::RULE])
}

pub(crate) fn unordered_queue() -> Entry {
    object("unordered-queue", Bag, CONVERGING).with_rules(&[rule::queue::RULE])
}

pub(crate) fn bounded_queue() -> Entry {
    object("bounded-queue", Sequence::BoundedQueue, ORDERS)
}

pub(crate) fn stack() -> Entry {
    object("stack", Sequence::Stack, ORDERS)
}

pub(crate) fn deque() -> Entry {
    object("deque", Sequence::Deque, ORDERS)
}

pub(crate) fn priority_queue() -> Entry {
    object("priority-queue", PriorityQueue, ORDERS)
}

pub(crate) fn mutex() -> Entry {
    object("mutex", Mutex, ORDERS)
}

pub(crate) fn semaphore() -> Entry {
    object("semaphore", Semaphore, ORDERS)
}

pub(crate) fn rw_lock() -> Entry {
    object("rw-lock", RwLock, ORDERS)
}

pub(crate) fn owned_lock() -> Entry {
    object("owned-lock", OwnedLock::Plain, ORDERS)
}

pub(crate) fn reentrant_lock() -> Entry {
    object("reentrant-lock", OwnedLock::Reentrant, ORDERS)
}

pub(crate) fn fenced_lock() -> Entry {
    object("fenced-lock", OwnedLock::Fenced, ORDERS)
}

pub(crate) fn versioned_register() -> Entry {
    object("versioned-register", VersionedRegister, ORDERS)
}

pub(crate) fn list_append() -> Entry {
    without_model("list-append", Family::Transaction, Level::ISOLATION)
}

pub(crate) fn rw_register() -> Entry {
    without_model("rw-register", Family::Transaction, Level::ISOLATION)
}

pub(crate) fn ordered_map() -> Entry {
    without_model(Transactions::ORDERED_MAP, Family::Transaction, Transactions::LEVELS_OF_MAP)
}

pub(crate) fn bank() -> Entry {
    invariant("bank", &[rule::bank::RULE])
}

pub(crate) fn unique_ids() -> Entry {
    invariant("unique-ids", &[rule::unique_ids::RULE])
}

pub(crate) fn long_fork() -> Entry {
    invariant("long-fork", &[rule::long_fork::RULE])
}

pub(crate) fn echo() -> Entry {
    invariant("echo", &[rule::echo::RULE])
}

pub(crate) fn causal_reverse() -> Entry {
    invariant("causal-reverse", &[rule::causal_reverse::RULE])
}

pub(crate) fn sequential_keys() -> Entry {
    invariant("sequential-keys", &[rule::sequential_keys::RULE])
}

pub(crate) fn dirty_reads() -> Entry {
    invariant("dirty-reads", &[rule::dirty_reads::RULE])
}

pub(crate) fn g2() -> Entry {
    invariant("g2", &[rule::g2::RULE])
}

pub(crate) fn kafka() -> Entry {
    invariant("kafka", &[rule::kafka::RULE])
}

pub(crate) fn etcd() -> Entry {
    without_model("etcd", Family::Etcd, &[Linearizable])
}
