//! What the laws say of each operation of one history, with states as numbers.

use foldhash::HashMap;

use super::{Concern, Footprint, Leaves, Needs, Structure};
use crate::kernel::history::OpId;
use crate::kernel::model::states::{States, fingerprint};
use crate::kernel::model::{Class, IGNORED, IMPOSSIBLE, Operations, Specification};
use crate::kernel::value::Value;

/// What the laws say of each operation of one history.
pub(crate) struct Facts {
    pub structure: Structure,
    pub is_first_in_first_out: bool,
    /// Whether every key starts as an empty collection.
    pub starts_empty: bool,
    /// By operation. A pending read has none: no order needs it.
    classes: Vec<Class>,
    /// By class.
    footprints: Vec<Footprint<u32>>,
    concerns: Vec<Concern>,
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
        for op in parsed.ops() {
            let Footprint { needs, leaves } = match parsed.specification().overwrite(op) {
                Some(state) => Footprint::overwrites(state),
                None => laws.footprint(op),
            };
            let needs = match needs {
                Needs::Nothing => Needs::Nothing,
                Needs::Only(state) => Needs::Only(number(&mut states, state)),
                Needs::Unknown => Needs::Unknown,
            };
            let leaves = match leaves {
                Leaves::Unchanged => Leaves::Unchanged,
                Leaves::Only(state) => Leaves::Only(number(&mut states, state)),
                Leaves::Unknown => Leaves::Unknown,
            };
            footprints.push(Footprint { needs, leaves });
        }

        let mut classes = parsed.classes().to_vec();
        for &id in parsed.pending() {
            if footprints[classes[id as usize] as usize].leaves == Leaves::Unchanged {
                classes[id as usize] = IGNORED;
            }
        }

        let (mut absorbed, mut initial_states) = (vec![false; classes.len()], HashMap::default());
        // Other states are large, and no law looks at them.
        if laws.structure() == Structure::Whole {
            for (id, op) in history.numbered() {
                let start = *initial_states.entry(op.key).or_insert_with(|| number(&mut states, parsed.start(op.key)));
                let class = classes[id as usize];
                absorbed[id as usize] = class < IMPOSSIBLE && laws.absorbs(states.get(start), parsed.op(class));
            }
        }
        Facts {
            structure: laws.structure(),
            is_first_in_first_out: laws.is_first_in_first_out(),
            starts_empty: parsed.keys_with_own_start().into_iter().all(|key| laws.is_empty(&parsed.start(key))),
            classes,
            footprints,
            concerns: parsed.ops().iter().map(|op| laws.concern(op)).collect(),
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
        self.class(op).map_or(Footprint::READS, |class| self.footprints[class as usize])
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
    pub fn concern(&self, op: OpId) -> Concern {
        self.class(op).map_or(Concern::Other, |class| self.concerns[class as usize])
    }

    /// The one element of a collection that an operation concerns.
    pub fn element(&self, op: OpId) -> Option<Value> {
        match self.concern(op) {
            Concern::Adds(element) | Concern::Removes(element) | Concern::About(element) => Some(element),
            _ => None,
        }
    }

    /// Whether the state is made of elements.
    pub fn has_elements(&self) -> bool {
        matches!(self.structure, Structure::Container | Structure::Set)
    }
}

fn number<State: Eq + std::hash::Hash>(states: &mut States<State>, state: State) -> u32 {
    let print = fingerprint(&state);
    states.intern(state, print)
}
