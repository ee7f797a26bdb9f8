//! A history under a model and its hints, with their types erased.

use std::any::Any;
use std::sync::OnceLock;

use foldhash::HashMap;

use super::machine::Numbering;
use super::{Class, Effect, End, Hints, Machine, Move, Role, Shape, StateId};
use crate::kernel::history::{History, OpId, RESERVED_AHEAD};
use crate::kernel::model::states::{States, fingerprint};
use crate::kernel::model::{Entry, IGNORED, IMPOSSIBLE, Operations, ParseError, ParsedHistory};
use crate::kernel::value::Value;

/// A history whose operations a model has parsed, with all that its hints say of them.
pub(crate) struct HintedHistory<'a> {
    pub history: &'a History,
    pub shape: Shape,
    /// Whether the model is a counter. If so, a state's [`StateId`] is the count itself.
    pub counts: bool,
    /// Whether the initial value, of a collection, names no element.
    pub starts_empty: bool,
    /// Whether it is a user's model with too few hints to prune a search by. Its shape is [`Shape::Opaque`], some
    /// effect is [`Effect::Other`], and the hints fail to mark any read or fail to describe any update.
    pub is_opaque: bool,
    has_impossible: bool,
    /// Each operation's [`Class`], as the kernel assigned it. The exception is a pending operation that only reads: it
    /// constrains nothing, so here it is `IGNORED`.
    classes: Vec<Class>,
    /// The effect of each class. An extra last entry serves the operations with no class, so a lookup needs no branch.
    moves: Vec<Move>,
    /// The role of each class. Only collections need it.
    roles: OnceLock<Vec<Role>>,
    typed: Box<dyn Untyped + 'a>,
    by_key: OnceLock<HashMap<Value, Vec<OpId>>>,
}

/// The type-erased interface of [`Typed`]: the queries that need the model's own `State` and `Op` types.
trait Untyped: Sync {
    fn parsed(&self) -> &dyn ParsedHistory;
    fn machine(&self, key: Value) -> Box<dyn Machine + '_>;
    fn roles(&self) -> Vec<Role>;
    fn overrules(&self, winner: Class, loser: Class) -> bool;
    fn end(&self, class: Class) -> Option<End>;
    /// The specification and one of its operations.
    fn typed_op(&self, class: Class) -> (&dyn Any, &dyn Any);
    fn initial_elements(&self, key: Value) -> Option<Vec<Value>>;
}

impl<'a> HintedHistory<'a> {
    /// Applies `entry`, whose specification is an `M`, to `history`.
    pub(super) fn new<M: Hints>(entry: &'a Entry, history: &'a History) -> Result<Self, ParseError> {
        let operations = entry.parse_as::<M>(history)?;
        let (model, ops) = (operations.specification(), operations.ops());
        let counts = history.ops.first().is_some_and(|first| model.count(&operations.start(first.key)).is_some());
        let mut named = States::with_capacity(ops.len().min(RESERVED_AHEAD));
        let mut moves = Vec::with_capacity(ops.len() + 1);
        for op in ops {
            moves.push(number_states(model, model.effect(op), counts, &mut named));
        }
        moves.push(Effect::Reads);

        let mut classes = operations.classes().to_vec();
        for &id in operations.pending() {
            let class = &mut classes[id as usize];
            if matches!(moves[*class as usize], Effect::Reads | Effect::Sees(_)) {
                *class = IGNORED;
            }
        }
        let effects = &moves[..ops.len()];
        let names_reads = effects.iter().any(|effect| matches!(effect, Effect::Reads | Effect::Sees(_)));
        let describes_updates = effects.iter().any(|effect| !matches!(effect, Effect::Reads | Effect::Other));
        let is_undescribed = effects.contains(&Effect::Other) && !(names_reads && describes_updates);
        Ok(HintedHistory {
            history,
            shape: model.shape(),
            counts,
            starts_empty: starts_empty(history, model.shape()),
            is_opaque: !entry.has_laws() && model.shape() == Shape::Opaque && is_undescribed,
            has_impossible: classes.contains(&IMPOSSIBLE),
            classes,
            moves,
            roles: OnceLock::new(),
            typed: Box::new(Typed { operations, named, counts }),
            by_key: OnceLock::new(),
        })
    }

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
        let roles = self.roles.get_or_init(|| self.typed.roles());
        self.class(op).map_or(Role::Other, |class| roles[class as usize])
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
        2 * size_of_val(&*self.classes) + 3 * size_of_val(&*self.moves)
    }

    pub fn machine(&self, key: Value) -> Box<dyn Machine + '_> {
        self.typed.machine(key)
    }

    /// The history as the kernel parsed it, which knows nothing of the hints.
    pub fn parsed(&self) -> &dyn ParsedHistory {
        self.typed.parsed()
    }

    /// Runs `order` through the specification, taking the first outcome of each step. An error is the position of the
    /// first illegal operation.
    pub fn replay(&self, order: &[OpId]) -> Result<(), usize> {
        self.parsed().follow(order)
    }

    /// See [`Model::overrules`](super::Model::overrules).
    pub fn overrules(&self, winner: Class, loser: Class) -> bool {
        self.typed.overrules(winner, loser)
    }

    /// See [`Hints::end`].
    pub fn end(&self, op: OpId) -> Option<End> {
        self.typed.end(self.class(op)?)
    }

    /// The model and its own form of the operations of `class`, if the model is an `M`.
    pub fn typed_op<M: Hints>(&self, class: Class) -> Option<(&M, &M::Op)> {
        let (model, op) = self.typed.typed_op(class);
        model.downcast_ref().zip(op.downcast_ref())
    }

    /// The [contents](Hints::contents) of the state that `key` starts in.
    pub fn initial_elements(&self, key: Value) -> Option<Vec<Value>> {
        self.typed.initial_elements(key)
    }

    /// The initial value of `key`, if one was given.
    pub fn initial(&self, key: Value) -> Option<Value> {
        self.parsed().initial(key)
    }
}

fn starts_empty(history: &History, shape: Shape) -> bool {
    let (Some(initial), values) = (history.header.initial, &history.values) else { return true };
    let is_empty = |list: Value| list.is_nil() || values.as_items(list).is_some_and(<[_]>::is_empty);
    // A bounded queue starts from its capacity, alone or with its items.
    let is_capacity = values.as_int(initial).is_some()
        || values.field(initial, "capacity").and(values.field(initial, "items")).is_some_and(is_empty);
    is_empty(initial) || (shape == Shape::Sequence && is_capacity)
}

/// Replaces each state in `effect` by its [`StateId`]. A counter's state is its own id. Any other is interned in
/// `named`.
#[inline]
fn number_states<M: Hints>(model: &M, effect: Effect<M::State>, counts: bool, named: &mut States<M::State>) -> Move {
    let mut number = |state: M::State| match model.count(&state) {
        Some(count) => count as StateId,
        None => {
            let print = fingerprint(&state);
            named.intern(state, print).into()
        }
    };
    match effect {
        Effect::Sees(state) => Effect::Sees(number(state)),
        Effect::Swaps(old, new) if old == new => Effect::Sees(number(old)),
        Effect::Swaps(old, new) => Effect::Swaps(number(old), number(new)),
        Effect::Overwrites(state) => Effect::Overwrites(number(state)),
        Effect::Leaves(state) => Effect::Leaves(number(state)),
        Effect::Reads => Effect::Reads,
        Effect::Adds(amount) if counts => Effect::Adds(amount),
        Effect::Adds(_) | Effect::Commutes => Effect::Commutes,
        Effect::Blind => Effect::Blind,
        Effect::Other => Effect::Other,
    }
}

pub(super) struct Typed<'a, M: Hints> {
    operations: Operations<'a, M>,
    /// The states that effects name, which have the same numbers in every machine.
    pub named: States<M::State>,
    pub counts: bool,
}

impl<M: Hints> Typed<'_, M> {
    pub fn model(&self) -> &M {
        self.operations.specification()
    }

    #[inline]
    pub fn step(&self, state: M::State, class: Class) -> impl Iterator<Item = M::State> {
        self.operations.outcomes(class, self.model().search_step(state, self.operations.op(class)))
    }
}

impl<M: Hints> Untyped for Typed<'_, M> {
    fn parsed(&self) -> &dyn ParsedHistory {
        &self.operations
    }

    fn machine(&self, key: Value) -> Box<dyn Machine + '_> {
        Box::new(Numbering::new(self, self.operations.start(key)))
    }

    fn roles(&self) -> Vec<Role> {
        self.operations.ops().iter().map(|op| self.model().role(op)).collect()
    }

    fn overrules(&self, winner: Class, loser: Class) -> bool {
        self.model().overrules(self.operations.op(winner), self.operations.op(loser))
    }

    fn end(&self, class: Class) -> Option<End> {
        self.model().end(self.operations.op(class))
    }

    fn typed_op(&self, class: Class) -> (&dyn Any, &dyn Any) {
        (self.model(), self.operations.op(class))
    }

    fn initial_elements(&self, key: Value) -> Option<Vec<Value>> {
        self.model().contents(&self.operations.start(key))
    }
}
