//! The models and workloads that can be named.

use std::borrow::Cow;
use std::sync::Arc;

use super::bound::AnyModel;
use super::container::{Bag, PriorityQueue, Sequence};
use super::counter::Counter;
use super::lock::{Mutex, RwLock, Semaphore};
use super::map::{Slot, Text};
use super::register::{BestWins, Flag, MultiRegister, Register};
use super::set::{Membership, OrSet, SmallSet};
use super::{BindError, Bound, Model, Scan};
use crate::history::Level::{self, *};
use crate::history::{Dialect, History};

/// The family of engines that decides a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// A concurrent object with a [`Model`].
    Object,
    /// Transactions over lists or registers.
    Transaction,
    /// A workload whose results must keep an invariant.
    Invariant,
}

/// A model under its name.
#[derive(Clone)]
pub struct Entry {
    /// What `--model` takes.
    pub name: Cow<'static, str>,
    /// Its operations, in a line.
    pub summary: Cow<'static, str>,
    /// The engines that decide it.
    pub family: Family,
    /// The levels that it can be checked at, strongest first.
    pub levels: &'static [Level],
    /// The format whose own definition of the name this is.
    dialect: Option<Dialect>,
    /// Whether the object is a map, so that its initial value is one too.
    is_map: bool,
    scan: Option<Scan>,
    model: Option<Arc<dyn AnyModel>>,
}

impl Entry {
    /// The level that Jepsen's tests of this model claim.
    pub fn default_level(&self) -> Level {
        let claimed = match &*self.name {
            "g-set" => Eventual,
            "counter" => Bounded,
            _ => self.levels[0],
        };
        if self.levels.contains(&claimed) { claimed } else { self.levels[0] }
    }

    pub(crate) fn bind<'a>(&'a self, history: &'a History) -> Result<Bound<'a>, BindError> {
        let model = self.model.as_ref().ok_or_else(|| BindError::Initial(format!("{} is not an object", self.name)))?;
        model.bind(history, self.is_map)
    }

    /// The rule that decides `level`, if a scan does.
    pub(crate) fn scan(&self, level: Level) -> Option<Scan> {
        self.scan.filter(|_| matches!(level, Eventual | Invariant))
    }

    fn scanned(self, scan: Scan) -> Entry {
        Entry { scan: Some(scan), ..self }
    }

    pub(crate) fn is_map(&self) -> bool {
        self.is_map
    }
}

/// The models that can be named. `Registry::default()` holds the built-in ones.
#[derive(Clone)]
pub struct Registry {
    entries: Vec<Entry>,
}

const ORDERS: &[Level] = &[Linearizable, Sequential];
const CONVERGING: &[Level] = &[Linearizable, Sequential, Eventual];
const MEMORY: &[Level] = &[Linearizable, Sequential, Causal, Eventual];
const COUNTING: &[Level] = &[Linearizable, Sequential, Bounded, Eventual];

fn workload(name: &'static str, family: Family, levels: &'static [Level], summary: &'static str) -> Entry {
    Entry {
        name: name.into(),
        summary: summary.into(),
        family,
        levels,
        dialect: None,
        is_map: false,
        scan: None,
        model: None,
    }
}

fn object(name: &'static str, model: impl Model, levels: &'static [Level], summary: &'static str) -> Entry {
    Entry { model: Some(Arc::new(model)), ..workload(name, Family::Object, levels, summary) }
}

fn map(name: &'static str, model: impl Model, levels: &'static [Level], summary: &'static str) -> Entry {
    Entry { is_map: true, ..object(name, model, levels, summary) }
}

fn variant(name: &'static str, dialect: Dialect, model: impl Model) -> Entry {
    Entry { dialect: Some(dialect), ..object(name, model, ORDERS, "") }
}

impl Default for Registry {
    fn default() -> Self {
        let entries = vec![
            variant("counter", Dialect::Lincheck, BestWins::Greatest),
            variant("set", Dialect::Lincheck, SmallSet),
            variant("or-set", Dialect::Historycheck, OrSet { shared_tags: true }),
            object("register", Register { cas: false }, MEMORY, "read, write v").scanned(Scan::Register),
            object("cas-register", Register { cas: true }, MEMORY, "read, write v, cas [old new]")
                .scanned(Scan::Register),
            map("kv-register", Register { cas: true }, MEMORY, "a cas-register for each key").scanned(Scan::Register),
            object("multi-register", MultiRegister, ORDERS, "txn of [read k v] and [write k v]"),
            object("max-register", BestWins::Greatest, ORDERS, "read, write n; the greatest stays"),
            object("min-register", BestWins::Least, ORDERS, "read, write n; the least stays"),
            object("lww-register", BestWins::Latest, ORDERS, "read, write [v timestamp]; the latest stays"),
            object("flag", Flag, ORDERS, "read, set, clear"),
            map("kv", Text, ORDERS, "get, put s, append s, on a string for each key"),
            map("map", Slot, ORDERS, "get, put v, remove, for each key"),
            map("lww-map", BestWins::LatestEntry, ORDERS, "get, put [v timestamp], for each key"),
            object("set", Membership::Plain, ORDERS, "add v, remove v, contains v, read"),
            object("g-set", Membership::Growing, CONVERGING, "add v (or broadcast v), contains v, read")
                .scanned(Scan::Set),
            object("two-phase-set", Membership::TwoPhase, ORDERS, "a set whose removals are for ever"),
            object(
                "lww-set",
                Membership::LastWriter,
                ORDERS,
                "add [v timestamp], remove [v timestamp], contains v, read",
            ),
            object("or-set", OrSet { shared_tags: false }, ORDERS, "add [v tag], remove [v tag], contains v"),
            object("multiset", Membership::Counted, ORDERS, "add v, remove v, count v, contains v, read"),
            object("counter", Counter, COUNTING, "add n, read"),
            object("pn-counter", Counter, COUNTING, "add n, increment n, decrement n, read"),
            object("queue", Sequence::Queue, CONVERGING, "enqueue v, dequeue, peek; drain at eventual")
                .scanned(Scan::Queue),
            object("unordered-queue", Bag, CONVERGING, "enqueue v, dequeue, in any order").scanned(Scan::Queue),
            object(
                "bounded-queue",
                Sequence::BoundedQueue,
                ORDERS,
                "a queue whose enqueue answers false when it is full",
            ),
            object("stack", Sequence::Stack, ORDERS, "push v, pop, peek"),
            object("deque", Sequence::Deque, ORDERS, "push-front v, push-back v, pop-front, pop-back"),
            object("priority-queue", PriorityQueue, ORDERS, "insert v, poll, peek; least first"),
            object("mutex", Mutex, ORDERS, "acquire, release"),
            object("semaphore", Semaphore, ORDERS, "acquire, release, with several permits"),
            object("rw-lock", RwLock, ORDERS, "acquire-read, release-read, acquire-write, release-write"),
            workload("list-append", Family::Transaction, Level::ISOLATION, "txn of [r k list] and [append k v]"),
            workload("rw-register", Family::Transaction, Level::ISOLATION, "txn of [r k v] and [w k v]"),
            workload("bank", Family::Invariant, &[Invariant], "transfer, read of every balance").scanned(Scan::Bank),
            workload("unique-ids", Family::Invariant, &[Invariant], "generate").scanned(Scan::UniqueIds),
            workload("long-fork", Family::Invariant, &[Invariant], "write of one key once, read of several")
                .scanned(Scan::LongFork),
        ];
        Registry { entries }
    }
}

impl Registry {
    /// Adds a model of your own, at the levels `linearizable` and `sequential`. It replaces any of that name.
    pub fn register(&mut self, name: &str, summary: &str, model: impl Model) -> &mut Registry {
        self.entries.retain(|entry| entry.name != name);
        self.entries.push(Entry {
            name: name.to_owned().into(),
            summary: summary.to_owned().into(),
            ..object("", model, ORDERS, "")
        });
        self
    }

    /// Every model, without the other formats' variants.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.dialect.is_none())
    }

    /// The model that `name` means in files of `dialect`.
    pub fn get(&self, name: &str, dialect: Dialect) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name && entry.dialect.is_none_or(|own| own == dialect))
    }

    /// The model that a history's header names.
    pub fn of(&self, history: &History) -> Option<&Entry> {
        self.get(history.header.model.as_deref()?, history.header.dialect)
    }

    /// Fails with a message for the user unless `model` exists and supports each of `levels`.
    pub fn validate(&self, model: Option<&str>, levels: &[Level]) -> Result<(), String> {
        let Some(name) = model else { return Ok(()) };
        let Some(entry) = self.get(name, Dialect::Jepsen) else {
            let nearest = self.entries().min_by_key(|entry| strsim::damerau_levenshtein(&entry.name, name));
            let nearest = nearest.map_or("", |entry| &entry.name);
            return Err(format!(
                "there is no model {name:?}; the nearest is {nearest}, and `histsweep models` lists them all"
            ));
        };
        levels
            .iter()
            .find(|level| !entry.levels.contains(level))
            .map_or(Ok(()), |level| Err(level.refusal(name, entry.levels)))
    }
}
