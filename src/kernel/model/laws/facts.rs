//! What the laws say of each operation of one history, with states as numbers.

use foldhash::HashMap;

use crate::kernel::history::OpId;
use crate::kernel::model::states::{States, fingerprint};
use crate::kernel::model::{Class, Effect, IGNORED, IMPOSSIBLE, Operations, Role, Shape, Specification};
use crate::kernel::value::Value;

/// What the laws say of each operation of one history.
pub(crate) struct Facts {
    pub shape: Shape,
    /// Whether every key starts as an empty collection.
    pub starts_empty: bool,
    /// By operation. A pending read has none: no order needs it.
    classes: Vec<Class>,
    /// By class.
    footprints: Vec<Footprint<u32>>,
    roles: Vec<Role>,
    /// By operation: whether its key's initial state absorbs it.
    absorbed: Vec<bool>,
    /// The number of each key's initial state, if the state is a whole.
    initial_states: HashMap<Value, u32>,
}

impl Facts {
    pub(in crate::kernel::model) fn of<S: Specification>(parsed: &Operations<S>) -> Facts {
        let (laws, history) = (parsed.laws, parsed.history);
        let mut states = States::default();
        let mut footprints = Vec::with_capacity(parsed.ops().len());
        let keys = parsed.keys_with_own_start();
        let starts = || keys.iter().map(|&key| parsed.start(key));
        let mut known_effects = parsed.specification().known_effects(parsed.ops(), starts()).into_iter();
        for op in parsed.ops() {
            let effect = match known_effects.next() {
                None | Some(Effect::Other) => laws.effect(op),
                Some(known) => known,
            };
            footprints.push(Footprint::of(effect, |state| number(&mut states, state)));
        }

        let mut classes = parsed.classes().to_vec();
        for &id in parsed.pending() {
            if footprints[classes[id as usize] as usize].leaves == Leaves::Unchanged {
                classes[id as usize] = IGNORED;
            }
        }

        let (mut absorbed, mut initial_states) = (vec![false; classes.len()], HashMap::default());
        // Other states are large, and no law looks at them.
        if laws.shape() == Shape::Opaque {
            for (id, op) in history.numbered() {
                let start = *initial_states.entry(op.key).or_insert_with(|| number(&mut states, parsed.start(op.key)));
                let class = classes[id as usize];
                absorbed[id as usize] = class < IMPOSSIBLE && laws.absorbs(states.get(start), parsed.op(class));
            }
        }
        Facts {
            shape: laws.shape(),
            starts_empty: starts().all(|start| laws.is_empty(&start)),
            classes,
            footprints,
            roles: parsed.ops().iter().map(|op| laws.role(op)).collect(),
            absorbed,
            initial_states,
        }
    }

    /// `None` for an operation that cannot have had any effect, or whose result is impossible.
    #[inline]
    pub fn class(&self, op: OpId) -> Option<Class> {
        Some(self.classes[op as usize]).filter(|&class| class < IMPOSSIBLE)
    }

    /// An operation without a class only reads.
    #[inline]
    pub fn footprint(&self, op: OpId) -> Footprint<u32> {
        self.class(op).map_or(Footprint { needs: Needs::Unknown, leaves: Leaves::Unchanged }, |class| {
            self.footprints[class as usize]
        })
    }

    #[inline]
    pub fn only_reads(&self, op: OpId) -> bool {
        self.footprint(op).leaves == Leaves::Unchanged
    }

    /// Whether it is an update that can change nothing, given where its key starts.
    pub fn is_absorbed(&self, op: OpId) -> bool {
        self.absorbed[op as usize]
    }

    /// The number that footprints give the initial state of `key`, if the state is a whole.
    pub fn initial_state(&self, key: Value) -> Option<u32> {
        self.initial_states.get(&key).copied()
    }

    #[inline]
    pub fn role(&self, op: OpId) -> Role {
        self.class(op).map_or(Role::Other, |class| self.roles[class as usize])
    }

    /// The one element of a collection that an operation concerns.
    pub fn element(&self, op: OpId) -> Option<Value> {
        match self.role(op) {
            Role::Put(element, _) | Role::Take(element, _) | Role::About(element) => Some(element),
            _ => None,
        }
    }

    /// Whether the state is made of elements.
    pub fn has_elements(&self) -> bool {
        self.shape.has_elements()
    }
}

fn number<State: Eq + std::hash::Hash>(states: &mut States<State>, state: State) -> u32 {
    let print = fingerprint(&state);
    states.intern(state, print)
}

/// An [`Effect`] taken apart: what an operation needs of the state, and what it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Footprint<State> {
    pub needs: Needs<State>,
    pub leaves: Leaves<State>,
}

/// What an operation needs of the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Needs<State> {
    /// It is legal in every state, and does the same in each.
    Nothing,
    /// It is legal in no other state.
    Only(State),
    Unknown,
}

/// What an operation leaves, wherever it is legal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leaves<State> {
    /// The state that it found.
    Unchanged,
    Only(State),
    Unknown,
}

impl Footprint<u32> {
    fn of<State: PartialEq>(effect: Effect<State>, mut number: impl FnMut(State) -> u32) -> Footprint<u32> {
        let (needs, leaves) = match effect {
            Effect::Reads => (Needs::Unknown, Leaves::Unchanged),
            Effect::Sees(state) => (Needs::Only(number(state)), Leaves::Unchanged),
            Effect::Swaps(old, new) if old == new => (Needs::Only(number(old)), Leaves::Unchanged),
            Effect::Swaps(old, new) => (Needs::Only(number(old)), Leaves::Only(number(new))),
            Effect::Overwrites(state) => (Needs::Nothing, Leaves::Only(number(state))),
            Effect::Leaves(state) => (Needs::Unknown, Leaves::Only(number(state))),
            Effect::Adds(_) | Effect::Commutes | Effect::Blind | Effect::Other => (Needs::Unknown, Leaves::Unknown),
        };
        Footprint { needs, leaves }
    }
}
