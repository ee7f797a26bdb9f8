//! Parses each operation of a history once, into the type that a model's `step` takes.

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::laws::{Facts, Laws};
use super::recent::Recent;
use super::replay::{KeyStepper, Stepper, Unreplayable};
use super::{Call, Mistake, Specification, Unfit};
use crate::kernel::budget::Meter;
use crate::kernel::history::{Conventions, History, Op, OpId, RESERVED_AHEAD, Status};
use crate::kernel::value::{Value, Values, spread};

/// The number of a distinct parsed operation. Every `write 3` in a history has the same class, whichever process called
/// it and when, so a search can treat them as interchangeable.
pub(crate) type Class = u32;

/// Stands for the class of an operation that cannot have had any effect, such as one that failed.
pub(crate) const IGNORED: Class = Class::MAX;
/// Stands for the class of an ok operation whose result is illegal in every state, such as a counter's read of `"a"`.
pub(crate) const IMPOSSIBLE: Class = Class::MAX - 1;

/// Why a specification cannot be applied to a history.
#[derive(Debug)]
pub(crate) enum ParseError {
    /// The initial value is missing or wrong.
    Initial(String),
    Op(OpId, Unfit),
}

/// [`Operations`] as a trait object, so that the proof checker is compiled once and not once for each model.
pub(crate) trait ParsedHistory: Sync {
    /// `None` for an operation that failed, or whose result is impossible.
    fn class(&self, op: OpId) -> Option<Class>;
    /// Whether no state gives the operation's result.
    fn is_impossible(&self, op: OpId) -> bool;
    /// The initial value of `key`, if one was given.
    fn initial(&self, key: Value) -> Option<Value>;
    /// The first error that `step` raised, which only a script can do. The search took that step for illegal, so its
    /// verdict must not be trusted.
    fn mistake(&self) -> Option<ParseError>;

    /// Runs `order`, taking the first outcome of each step. An error is the position of the first illegal operation.
    fn follow(&self, order: &[OpId]) -> Result<(), usize>;
    /// Runs `order`, keeping every outcome of each step.
    fn follow_all(&self, order: &[OpId], meter: &mut Meter) -> Result<(), Unreplayable>;
    /// A [`Stepper`] for `key`. `ops` must be all of that key's operations.
    fn stepper(&self, key: Value, ops: &[OpId]) -> Box<dyn Stepper + '_>;

    /// What the specification's laws say of each operation.
    fn facts(&self) -> &Facts;
    /// Whether the laws know a state that the operation could start from. Unlike [`start_for`](Self::start_for), this
    /// is quick.
    fn has_start(&self, op: OpId) -> bool;
    /// See [`Laws::start_for`].
    fn start_for(&self, op: OpId) -> Option<String>;
    /// See [`Laws::fold`].
    fn fold(&self, key: Value, settled: &[OpId], open: &[OpId]) -> Option<String>;
}

/// A specification with its laws.
pub(super) struct Specified<S: Specification> {
    pub specification: Arc<S>,
    pub laws: Arc<dyn Laws<S::State, S::Op>>,
}

/// [`Specified`] as a trait object.
pub(super) trait AnySpecification: Any + Send + Sync {
    fn parse<'a>(&'a self, history: &'a History, is_map: bool) -> Result<Box<dyn ParsedHistory + 'a>, ParseError>;
    /// Whether the two `given` initial values are valid and give the same initial state.
    fn starts_alike(&self, given: [Option<Value>; 2], values: &Values, conventions: &Conventions) -> bool;
    fn spans_keys(&self) -> bool;
}

impl<S: Specification> AnySpecification for Specified<S> {
    fn parse<'a>(&'a self, history: &'a History, is_map: bool) -> Result<Box<dyn ParsedHistory + 'a>, ParseError> {
        Ok(Box::new(Operations::parse(self, history, is_map)?))
    }

    fn starts_alike(&self, given: [Option<Value>; 2], values: &Values, conventions: &Conventions) -> bool {
        let [first, second] = given.map(|given| self.specification.initial(given, values, conventions));
        first.is_ok() && first == second
    }

    fn spans_keys(&self) -> bool {
        self.specification.spans_keys()
    }
}

/// The entries of the initial value, if that is a map from key to value and not one value for every key.
///
/// `is_map` says that the model is a map itself.
pub(crate) fn initials_by_key(history: &History, is_map: bool) -> Option<HashMap<Value, Value>> {
    let entries: HashMap<_, _> =
        history.values.as_map(history.header.initial?)?.iter().map(|&[key, value]| (key, value)).collect();
    (is_map || history.ops.iter().any(|op| entries.contains_key(&op.key))).then_some(entries)
}

/// Gives the initial value of each key.
pub(crate) fn initial_for(history: &History, is_map: bool) -> impl Fn(Value) -> Option<Value> + Send + Sync + '_ {
    let by_key = initials_by_key(history, is_map);
    move |key| match (&by_key, history.header.initial) {
        (Some(entries), _) if key != Value::ABSENT => entries.get(&key).copied(),
        // A map that starts as nil has no entries; it does not hold nil under every key.
        (_, Some(Value::NIL)) if is_map => None,
        (_, initial) => initial,
    }
}

/// The operations of one history, each parsed by the specification `S`.
pub(crate) struct Operations<'a, S: Specification> {
    pub(super) history: &'a History,
    pub(super) laws: &'a dyn Laws<S::State, S::Op>,
    specification: &'a S,
    /// By class.
    ops: Vec<S::Op>,
    /// By operation.
    classes: Vec<Class>,
    pending: Vec<OpId>,
    initial: Box<dyn Fn(Value) -> Option<Value> + Send + Sync + 'a>,
    mistake: OnceLock<(Class, Mistake)>,
    facts: OnceLock<Facts>,
}

impl<'a, S: Specification> Operations<'a, S> {
    pub(super) fn parse(specified: &'a Specified<S>, history: &'a History, is_map: bool) -> Result<Self, ParseError> {
        let reserved = history.ops.len().min(RESERVED_AHEAD);
        let mut parsed = Operations {
            history,
            laws: &*specified.laws,
            specification: &*specified.specification,
            ops: Vec::with_capacity(reserved),
            classes: Vec::with_capacity(history.ops.len()),
            pending: Vec::new(),
            initial: Box::new(initial_for(history, is_map)),
            mistake: OnceLock::new(),
            facts: OnceLock::new(),
        };
        let mut keys = parsed.keys_with_own_start();
        if keys.is_empty() && !is_map {
            keys.push(Value::ABSENT);
        }
        for key in keys {
            parsed.state_of((parsed.initial)(key), &history.values).map_err(ParseError::Initial)?;
        }
        let (mut index, mut recent) = (HashTable::with_capacity(reserved), Recent::new(history.ops.len()));
        for (id, op) in history.numbered() {
            let mut classify = || parsed.classify(op, &mut index);
            let class = if S::SEES_PROCESS { classify() } else { recent.class(op, classify) };
            let class = class.map_err(|unfit| ParseError::Op(id, unfit))?;
            parsed.classes.push(class);
            if op.status == Status::Pending && class < IMPOSSIBLE {
                parsed.pending.push(id);
            }
        }
        Ok(parsed)
    }

    /// The keys whose initial states may differ: all of them if the history gives an initial value, and otherwise any
    /// one.
    pub(super) fn keys_with_own_start(&self) -> Vec<Value> {
        let wanted = if self.history.header.initial.is_some() { usize::MAX } else { 1 };
        let mut keys: Vec<_> = self.history.ops.iter().take(wanted).map(|op| op.key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The class of `op`. `index` holds each class with the hash of its operation.
    #[inline]
    fn classify(&mut self, op: &Op, index: &mut HashTable<(u32, Class)>) -> Result<Class, Unfit> {
        if op.status == Status::Failed {
            return Ok(IGNORED);
        }
        let parsed = match self.specification.parse(&Call::of(self.history, op)) {
            Ok(parsed) => parsed,
            Err(Unfit::Result) => return Ok(if op.is_ok() { IMPOSSIBLE } else { IGNORED }),
            Err(unfit) => return Err(unfit),
        };
        let hash = FixedState::default().hash_one(&parsed) as u32;
        if let Some(found) = index.find(spread(hash), |known| known.0 == hash && *self.op(known.1) == parsed) {
            return Ok(found.1);
        }
        let class = self.ops.len() as Class;
        index.insert_unique(spread(hash), (hash, class), |known| spread(known.0));
        self.ops.push(parsed);
        Ok(class)
    }

    pub fn specification(&self) -> &'a S {
        self.specification
    }

    /// The distinct operations, by class.
    pub fn ops(&self) -> &[S::Op] {
        &self.ops
    }

    #[inline]
    pub fn op(&self, class: Class) -> &S::Op {
        &self.ops[class as usize]
    }

    /// Each operation's class, [`IGNORED`] or [`IMPOSSIBLE`].
    pub fn classes(&self) -> &[Class] {
        &self.classes
    }

    /// The pending operations that have a class.
    pub fn pending(&self) -> &[OpId] {
        &self.pending
    }

    pub(super) fn state_of(&self, given: Option<Value>, values: &Values) -> Result<S::State, String> {
        self.specification.initial(given, values, self.history.conventions())
    }

    /// The initial state of a key of the history.
    pub fn start(&self, key: Value) -> S::State {
        self.state_of((self.initial)(key), &self.history.values).expect("parsing has tried each initial value")
    }

    /// The states that an operation of `class` can lead to.
    #[inline]
    pub fn step(&self, state: S::State, class: Class) -> impl Iterator<Item = S::State> {
        self.outcomes(class, self.specification.step(state, self.op(class)))
    }

    /// The outcomes of a step. One that failed has none, and is remembered as the [mistake](ParsedHistory::mistake).
    #[inline]
    pub fn outcomes<I: IntoIterator>(&self, class: Class, step: Result<I, Mistake>) -> Outcomes<I::IntoIter> {
        match step {
            Ok(states) => Outcomes(Some(states.into_iter())),
            Err(mistake) => {
                self.mistake.get_or_init(|| (class, mistake));
                Outcomes(None)
            }
        }
    }
}

/// The states that a step leads to. `Flatten` would do, but moves large states about more.
pub(crate) struct Outcomes<I>(Option<I>);

impl<I: Iterator> Iterator for Outcomes<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.0.as_mut()?.next()
    }
}

impl<S: Specification> ParsedHistory for Operations<'_, S> {
    #[inline]
    fn class(&self, op: OpId) -> Option<Class> {
        Some(self.classes[op as usize]).filter(|&class| class < IMPOSSIBLE)
    }

    fn is_impossible(&self, op: OpId) -> bool {
        self.classes[op as usize] == IMPOSSIBLE
    }

    fn initial(&self, key: Value) -> Option<Value> {
        (self.initial)(key)
    }

    fn mistake(&self) -> Option<ParseError> {
        let (class, mistake) = self.mistake.get()?;
        let first = self.classes.iter().position(|known| known == class)?;
        Some(ParseError::Op(first as OpId, Unfit::Mistake(mistake.clone())))
    }

    fn follow(&self, order: &[OpId]) -> Result<(), usize> {
        super::replay::follow(self, order)
    }

    fn follow_all(&self, order: &[OpId], meter: &mut Meter) -> Result<(), Unreplayable> {
        super::replay::follow_all(self, order, meter)
    }

    fn stepper(&self, key: Value, ops: &[OpId]) -> Box<dyn Stepper + '_> {
        Box::new(KeyStepper::new(self, key, ops))
    }

    fn facts(&self) -> &Facts {
        self.facts.get_or_init(|| Facts::of(self))
    }

    fn has_start(&self, op: OpId) -> bool {
        self.class(op).is_some_and(|class| self.laws.start_for(self.op(class), &self.history.values).is_some())
    }

    fn start_for(&self, op: OpId) -> Option<String> {
        super::laws::checked_start(self, op)
    }

    fn fold(&self, key: Value, settled: &[OpId], open: &[OpId]) -> Option<String> {
        super::laws::checked_fold(self, key, settled, open)
    }
}
