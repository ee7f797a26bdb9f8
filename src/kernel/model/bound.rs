//! A model applied to one history, with its types erased so that each engine is compiled once.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::OnceLock;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::recent::Recent;
use super::states::{States, fingerprint};
use super::{Call, Effect, Model, Role, Shape, Unfit};
use crate::kernel::history::{History, Op, OpId, Status};
use crate::kernel::value::{Value, spread};

/// A state's number. For a counter it is the count itself.
pub(crate) type StateId = u64;
/// What operations have in common when the model parses them alike.
pub(crate) type Class = u32;
/// An [`Effect`] over numbered states.
pub(crate) type Move = Effect<StateId>;

const IGNORED: Class = Class::MAX;
const IMPOSSIBLE: Class = Class::MAX - 1;

/// Why a model cannot be applied to a history.
#[derive(Debug)]
pub(crate) enum BindError {
    /// The initial value is missing or wrong.
    Initial(String),
    Op(OpId, Unfit),
}

pub(super) trait AnyModel: Send + Sync {
    fn bind<'a>(&'a self, history: &'a History, is_map: bool) -> Result<Bound<'a>, BindError>;
}

/// Takes one key's states through operations.
pub(crate) trait Machine {
    fn initial(&self) -> StateId;
    /// Adds to `next` the states that an operation of `class` can lead to.
    fn step(&mut self, state: StateId, class: Class, next: &mut Vec<StateId>);
    /// Whether an operation of `class` is legal in `state`.
    fn allows(&self, state: StateId, class: Class) -> bool;
    /// Forgets the states that were met, but for `live`.
    fn retain(&mut self, live: &mut dyn Iterator<Item = StateId>);
    fn bytes(&self) -> usize;
    /// What copying large states has cost since the last call, in ordinary states' worth of time.
    fn overtime(&self) -> u64;
}

trait Parsed: Sync {
    fn machine(&self, key: Value) -> Box<dyn Machine + '_>;
    fn role(&self, class: Class) -> Role;
    fn replay(&self, steps: &mut dyn Iterator<Item = (Value, Class)>) -> Result<(), usize>;
    fn fold(&self, key: Value, classes: [Vec<Class>; 2]) -> Option<String>;
    fn is_absorbed(&self, key: Value, class: Class) -> bool;
    fn start_for(&self, class: Class) -> Option<String>;
    fn overrules(&self, winner: Class, loser: Class) -> bool;
    fn initial(&self, key: Value) -> Option<Value>;
}

/// A history whose operations a model has parsed.
pub(crate) struct Bound<'a> {
    pub history: &'a History,
    pub shape: Shape,
    /// Whether the model is a counter, whose states are their own numbers.
    pub counts: bool,
    /// Whether the initial value, of a collection, names no element.
    pub starts_empty: bool,
    has_impossible: bool,
    classes: Vec<Class>,
    /// By class, and last for the operations that have none, so that looking one up needs no branch.
    moves: Vec<Move>,
    parsed: Box<dyn Parsed + 'a>,
    by_key: OnceLock<HashMap<Value, Vec<OpId>>>,
}

impl Bound<'_> {
    /// `None` for an operation that cannot have had any effect, or whose result is impossible.
    #[inline]
    pub fn class(&self, op: OpId) -> Option<Class> {
        Some(self.classes[op as usize]).filter(|&class| class < IMPOSSIBLE)
    }

    /// Whether no state gives the operation's result.
    #[inline]
    pub fn is_impossible(&self, op: OpId) -> bool {
        self.has_impossible && self.classes[op as usize] == IMPOSSIBLE
    }

    /// What an operation does. One without a class only reads.
    #[inline]
    pub fn effect(&self, op: OpId) -> Move {
        self.moves[(self.classes[op as usize] as usize).min(self.moves.len() - 1)]
    }

    #[inline]
    pub fn is_read_only(&self, op: OpId) -> bool {
        matches!(self.effect(op), Effect::Reads | Effect::Sees(_))
    }

    #[inline]
    pub fn role(&self, op: OpId) -> Role {
        self.class(op).map_or(Role::Other, |class| self.parsed.role(class))
    }

    /// The one element of a collection that an operation concerns.
    pub fn element(&self, op: OpId) -> Option<Value> {
        match self.role(op) {
            Role::Put(element, _) | Role::Take(element, _) | Role::About(element) => Some(element),
            _ => None,
        }
    }

    /// Every operation on `key`, failed ones too.
    pub fn on_key(&self, key: Value) -> &[OpId] {
        let by_key = self.by_key.get_or_init(|| {
            let mut by_key = HashMap::<_, Vec<_>>::default();
            self.history.numbered().for_each(|(id, op)| by_key.entry(op.key).or_default().push(id));
            by_key
        });
        by_key.get(&key).map_or(&[], Vec::as_slice)
    }

    /// Roughly the memory that the parsed operations hold.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.classes) + 3 * size_of_val(&*self.moves)
    }

    pub fn machine(&self, key: Value) -> Box<dyn Machine + '_> {
        self.parsed.machine(key)
    }

    /// Runs `order` through [`Model::step`] alone. An error is the position of the first illegal operation.
    pub fn replay(&self, order: &[OpId]) -> Result<(), usize> {
        self.parsed.replay(&mut order.iter().map(|&id| (self.history.op(id).key, self.classes[id as usize])))
    }

    /// See [`Model::fold`].
    pub fn fold(&self, key: Value, ops: &[OpId], others: &[OpId]) -> Option<String> {
        self.parsed.fold(key, [ops, others].map(|ops| ops.iter().filter_map(|&op| self.class(op)).collect()))
    }

    /// Whether the initial state [absorbs](Model::absorbs) the operation.
    pub fn is_absorbed(&self, op: OpId) -> bool {
        self.class(op).is_some_and(|class| self.parsed.is_absorbed(self.history.op(op).key, class))
    }

    /// See [`Model::overrules`].
    pub fn overrules(&self, winner: Class, loser: Class) -> bool {
        self.parsed.overrules(winner, loser)
    }

    /// The initial value of `key`, if one was given.
    pub fn initial(&self, key: Value) -> Option<Value> {
        self.parsed.initial(key)
    }

    /// See [`Model::start_for`].
    pub fn start_for(&self, op: OpId) -> Option<String> {
        self.parsed.start_for(self.class(op)?)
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
    move |key| match &by_key {
        Some(entries) if key != Value::ABSENT => entries.get(&key).copied(),
        _ => history.header.initial,
    }
}

/// The one state in which an operation is legal, if it has one.
pub(crate) fn needed(effect: Move) -> Option<StateId> {
    if let Effect::Sees(state) | Effect::Swaps(state, _) = effect { Some(state) } else { None }
}

/// The state that an update always leaves, if it has one and is legal in just one state or in all.
pub(crate) fn assigned(effect: Move) -> Option<StateId> {
    if let Effect::Overwrites(state) | Effect::Swaps(_, state) = effect { Some(state) } else { None }
}

/// The state that an update always leaves, if it has one.
pub(crate) fn left(effect: Move) -> Option<StateId> {
    if let Effect::Leaves(state) = effect { Some(state) } else { assigned(effect) }
}

/// Whether a counter that starts at `initial` can never fall under `effects`, not even by wrapping.
pub(crate) fn only_grows(initial: StateId, mut effects: impl Iterator<Item = Move>) -> bool {
    // No history has enough of these adds to get from such a start to 2^63.
    initial as i64 <= 1 << 61
        && effects.all(|effect| matches!(effect, Effect::Adds(0..0x1_0000_0000) | Effect::Sees(_)))
}

struct Typed<'a, M: Model> {
    model: &'a M,
    history: &'a History,
    ops: Vec<M::Op>,
    /// The states that effects name, which have the same numbers in every machine.
    named: States<M::State>,
    counts: bool,
    initial: Box<dyn Fn(Value) -> Option<Value> + Send + Sync + 'a>,
}

impl<M: Model> AnyModel for M {
    fn bind<'a>(&'a self, history: &'a History, is_map: bool) -> Result<Bound<'a>, BindError> {
        let initial = Box::new(initial_for(history, is_map));
        let mut typed =
            Typed { model: self, history, ops: Vec::new(), named: States::default(), counts: false, initial };
        let mut keys: Vec<_> = history
            .ops
            .iter()
            .take(if history.header.initial.is_some() { usize::MAX } else { 1 })
            .map(|op| op.key)
            .collect();
        keys.sort_unstable();
        keys.dedup();
        for key in keys.iter().copied().chain((keys.is_empty() && !is_map).then_some(Value::ABSENT)) {
            let state = self.initial((typed.initial)(key), &history.values).map_err(BindError::Initial)?;
            typed.counts = self.count(&state).is_some();
        }
        let (mut classes, mut moves) = (Vec::with_capacity(history.ops.len()), Vec::new());
        let (mut index, mut recent) = (HashTable::<(u32, Class)>::new(), Recent::new(history.ops.len()));
        for (id, op) in history.numbered() {
            let class = recent.class(op, || typed.classify(op, &mut index, &mut moves));
            classes.push(class.map_err(|unfit| BindError::Op(id, unfit))?);
        }
        moves.push(Effect::Reads);
        let (values, shape) = (&history.values, self.shape());
        let is_empty = |initial: Value| initial.is_nil() || values.as_items(initial).is_some_and(<[_]>::is_empty);
        // A bare number is a bounded queue's capacity.
        let is_capacity = |initial| {
            shape == Shape::Sequence
                && (values.as_int(initial).is_some()
                    || values.field(initial, "capacity").and(values.field(initial, "items")).is_some_and(is_empty))
        };
        let starts_empty = history.header.initial.is_none_or(|initial| is_empty(initial) || is_capacity(initial));
        Ok(Bound {
            history,
            shape,
            starts_empty,
            counts: typed.counts,
            has_impossible: classes.contains(&IMPOSSIBLE),
            classes,
            moves,
            parsed: Box::new(typed),
            by_key: OnceLock::new(),
        })
    }
}

impl<M: Model> Typed<'_, M> {
    #[inline]
    fn classify(
        &mut self,
        op: &Op,
        index: &mut HashTable<(u32, Class)>,
        moves: &mut Vec<Move>,
    ) -> Result<Class, Unfit> {
        let class = match (op.status != Status::Failed).then(|| self.model.parse(&Call::of(self.history, op))) {
            Some(Ok(parsed)) => self.intern(parsed, index, moves),
            Some(Err(Unfit::Result)) if op.is_ok() => return Ok(IMPOSSIBLE),
            None | Some(Err(Unfit::Result)) => return Ok(IGNORED),
            Some(Err(unfit)) => return Err(unfit),
        };
        let is_idle = !op.is_ok() && matches!(moves[class as usize], Effect::Reads | Effect::Sees(_));
        Ok(if is_idle { IGNORED } else { class })
    }

    #[inline]
    fn intern(&mut self, op: M::Op, index: &mut HashTable<(u32, Class)>, moves: &mut Vec<Move>) -> Class {
        let hash = FixedState::default().hash_one(&op) as u32;
        if let Some(found) = index.find(spread(hash), |found| found.0 == hash && self.ops[found.1 as usize] == op) {
            return found.1;
        }
        let class = self.ops.len() as Class;
        index.insert_unique(spread(hash), (hash, class), |entry| spread(entry.0));
        moves.push(match self.model.effect(&op) {
            Effect::Sees(state) => Effect::Sees(self.name(state)),
            Effect::Swaps(old, new) if old == new => Effect::Sees(self.name(old)),
            Effect::Swaps(old, new) => Effect::Swaps(self.name(old), self.name(new)),
            Effect::Overwrites(state) => Effect::Overwrites(self.name(state)),
            Effect::Leaves(state) => Effect::Leaves(self.name(state)),
            Effect::Reads => Effect::Reads,
            Effect::Adds(amount) if self.counts => Effect::Adds(amount),
            Effect::Adds(_) | Effect::Commutes => Effect::Commutes,
            Effect::Blind => Effect::Blind,
            Effect::Other => Effect::Other,
        });
        self.ops.push(op);
        class
    }

    fn name(&mut self, state: M::State) -> StateId {
        match self.model.count(&state) {
            Some(count) => count as StateId,
            None => {
                let print = fingerprint(&state);
                self.named.intern(state, print).into()
            }
        }
    }

    fn start(&self, key: Value) -> M::State {
        self.model.initial((self.initial)(key), &self.history.values).expect("binding has tried each initial value")
    }
}

impl<M: Model> Parsed for Typed<'_, M> {
    fn machine(&self, key: Value) -> Box<dyn Machine + '_> {
        let mut machine = Stepper {
            typed: self,
            met: States::default(),
            by_count: HashMap::default(),
            initial: 0,
            copied: Cell::new(0),
        };
        machine.initial = machine.number(self.start(key));
        Box::new(machine)
    }

    fn role(&self, class: Class) -> Role {
        self.model.role(&self.ops[class as usize])
    }

    fn replay(&self, steps: &mut dyn Iterator<Item = (Value, Class)>) -> Result<(), usize> {
        // A model that is not deterministic can be in several states; `others` holds all but the first.
        let mut objects = HashMap::<Value, (Option<M::State>, Vec<M::State>)>::default();
        for (position, (key, class)) in steps.enumerate() {
            let op = self.ops.get(class as usize).ok_or(position)?;
            let (first, others) = match objects.entry(key) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert((Some(self.start(key)), Vec::new())),
            };
            for state in first.take().into_iter().chain(std::mem::take(others)) {
                for next in self.model.step(state, op) {
                    match first {
                        None => *first = Some(next),
                        Some(known) if *known == next || others.contains(&next) => {}
                        Some(_) => others.push(next),
                    }
                }
            }
            if first.is_none() {
                return Err(position);
            }
        }
        Ok(())
    }

    fn fold(&self, key: Value, classes: [Vec<Class>; 2]) -> Option<String> {
        let [ops, others] =
            classes.map(|classes| classes.iter().map(|&class| &self.ops[class as usize]).collect::<Vec<_>>());
        self.model.fold(self.start(key), &ops, &others, &self.history.values)
    }

    fn overrules(&self, winner: Class, loser: Class) -> bool {
        self.model.overrules(&self.ops[winner as usize], &self.ops[loser as usize])
    }

    fn initial(&self, key: Value) -> Option<Value> {
        (self.initial)(key)
    }

    fn is_absorbed(&self, key: Value, class: Class) -> bool {
        self.model.absorbs(&self.start(key), &self.ops[class as usize])
    }

    fn start_for(&self, class: Class) -> Option<String> {
        self.model.start_for(&self.ops[class as usize], &self.history.values)
    }
}

struct Stepper<'a, M: Model> {
    typed: &'a Typed<'a, M>,
    /// States that no effect names, numbered after those that one does.
    met: States<M::State>,
    by_count: HashMap<StateId, M::State>,
    initial: StateId,
    /// Bytes of states copied and not yet accounted for.
    copied: Cell<u64>,
}

impl<M: Model> Stepper<'_, M> {
    fn state(&self, state: StateId) -> M::State {
        let (states, id) = match state.checked_sub(self.typed.named.len() as StateId) {
            _ if self.typed.counts => return self.by_count[&state].clone(),
            Some(id) => (&self.met, id as u32),
            None => (&self.typed.named, state as u32),
        };
        self.copied.set(self.copied.get() + states.size(id));
        states.get(id).clone()
    }

    fn number(&mut self, state: M::State) -> StateId {
        if let Some(count) = self.typed.model.count(&state) {
            self.by_count.insert(count as StateId, state);
            return count as StateId;
        }
        let print = fingerprint(&state);

        match self.typed.named.find(&state, print.0) {
            Some(id) => id.into(),
            None => self.typed.named.len() as StateId + StateId::from(self.met.intern(state, print)),
        }
    }
}

impl<M: Model> Machine for Stepper<'_, M> {
    fn initial(&self) -> StateId {
        self.initial
    }

    fn step(&mut self, state: StateId, class: Class, next: &mut Vec<StateId>) {
        let typed = self.typed;
        for successor in typed.model.step(self.state(state), &typed.ops[class as usize]) {
            next.push(self.number(successor));
        }
    }

    fn allows(&self, state: StateId, class: Class) -> bool {
        self.typed.model.step(self.state(state), &self.typed.ops[class as usize]).into_iter().next().is_some()
    }

    fn retain(&mut self, live: &mut dyn Iterator<Item = StateId>) {
        if !self.typed.counts {
            let named = self.typed.named.len() as StateId;
            self.met.retain(live.chain([self.initial]).filter_map(|id| id.checked_sub(named)).map(|id| id as u32));
        }
    }

    fn bytes(&self) -> usize {
        self.met.bytes() + self.by_count.len() * 32
    }

    fn overtime(&self) -> u64 {
        self.copied.replace(self.copied.get() % 512) / 512
    }
}
