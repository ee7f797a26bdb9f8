//! Tests `shape` and `role`, by running the collection that they describe beside the model.

use std::collections::{BTreeMap, VecDeque};

use super::{Audit, FalseHint, Reached, Sample};
use crate::check::model::{Effect, End, Hints, Role, Shape};
use crate::kernel::history::StepKind;
use crate::kernel::value::Value;

/// What a collection of the declared shape holds.
#[derive(Clone, Default)]
struct Contents {
    elements: VecDeque<Value>,
    text: String,
    registers: BTreeMap<Value, Value>,
}

/// What the declared shape says of an operation.
enum Expected {
    Legal,
    Illegal,
    /// It may be refused for a reason that the shape does not know, such as a capacity.
    Either,
    /// The shape does not say what the collection holds afterwards, so the test stops here.
    Unspecified,
}

impl Expected {
    fn legal_if(is_legal: bool) -> Expected {
        if is_legal { Expected::Legal } else { Expected::Illegal }
    }
}

impl<M: Hints> Audit<'_, M> {
    pub(super) fn element(&self, sample: &Sample<M>) -> Option<Value> {
        match self.model.role(&sample.op) {
            Role::Put(element, _) | Role::Take(element, _) | Role::About(element) => Some(element),
            _ => None,
        }
    }

    pub(super) fn test_shape(&self) -> Result<(), FalseHint> {
        let shape = self.model.shape();
        let initial = self.history.header.initial.filter(|initial| !initial.is_nil());
        // Only the model knows what its initial value means, except that a bare number is a capacity.
        let starts_empty = initial.is_none_or(|initial| self.history.values.as_int(initial).is_some());
        for reached in &self.reached {
            match shape {
                Shape::Opaque | Shape::Ranked => {}
                Shape::Set => self.test_independence(reached)?,
                _ if starts_empty => self.test_against_contents(reached)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// In a set, an operation on one element neither allows nor forbids one on another.
    fn test_independence(&self, Reached { state, path }: &Reached<M>) -> Result<(), FalseHint> {
        for first in self.samples.iter().filter(|first| self.element(first).is_some()) {
            for after in self.outcomes(state, first)?.iter().filter(|&after| after != state) {
                for second in &self.samples {
                    if self.element(second).is_some_and(|element| Some(element) != self.element(first)) {
                        let holds =
                            self.outcomes(state, second)?.is_empty() == self.outcomes(after, second)?.is_empty();
                        self.require(holds, "shape", path, || format!("{} depends on {}", second.name, first.name))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn test_against_contents(&self, Reached { state, path }: &Reached<M>) -> Result<(), FalseHint> {
        let mut contents = Contents::default();
        for &step in path {
            if let Expected::Unspecified = self.apply(&mut contents, &self.samples[step]) {
                return Ok(());
            }
        }
        for sample in &self.samples {
            let outcomes = self.outcomes(state, sample)?;
            let (holds, does) = match self.apply(&mut contents.clone(), sample) {
                Expected::Legal => (!outcomes.is_empty(), "is not legal, as it would be"),
                Expected::Illegal => (outcomes.is_empty(), "is legal, as it would not be"),
                Expected::Either | Expected::Unspecified => continue,
            };
            self.require(holds, "shape", path, || format!("{} {does} in a `{:?}`", sample.name, self.model.shape()))?;
        }
        Ok(())
    }

    fn apply(&self, contents: &mut Contents, sample: &Sample<M>) -> Expected {
        match self.model.shape() {
            Shape::Text => self.apply_to_text(&mut contents.text, sample),
            Shape::Registers => self.apply_to_registers(&mut contents.registers, sample),
            shape => self.apply_to_container(shape, &mut contents.elements, sample),
        }
    }

    fn apply_to_text(&self, text: &mut String, sample: &Sample<M>) -> Expected {
        let string = |value| self.history.values.as_text(value).unwrap_or_default();
        match self.model.effect(&sample.op) {
            Effect::Sees(_) => return Expected::legal_if(text == string(sample.recorded.output)),
            Effect::Overwrites(_) => *text = string(sample.recorded.input).to_owned(),
            Effect::Blind => text.push_str(string(sample.recorded.input)),
            _ => return Expected::Unspecified,
        }
        Expected::Legal
    }

    fn apply_to_registers(&self, registers: &mut BTreeMap<Value, Value>, sample: &Sample<M>) -> Expected {
        for step in self.history.steps_of(&sample.recorded) {
            if step.kind != StepKind::Read {
                registers.insert(step.key, step.value);
            } else if sample.recorded.is_ok() && step.value != *registers.get(&step.key).unwrap_or(&Value::NIL) {
                return Expected::Illegal;
            }
        }
        Expected::Legal
    }

    fn apply_to_container(&self, shape: Shape, elements: &mut VecDeque<Value>, sample: &Sample<M>) -> Expected {
        let values = &self.history.values;
        // If a priority is given separately from its element, only the model knows the order.
        let is_own_priority = |element| self.samples.iter().any(|put| put.recorded.input == element);
        let next = |elements: &VecDeque<Value>, end| match (shape, end) {
            (Shape::Queue, _) | (Shape::Sequence, Some(End::Front)) => Some(0),
            (Shape::Stack, _) | (Shape::Sequence, Some(End::Back)) => Some(elements.len().saturating_sub(1)),
            (Shape::PriorityQueue, _) if elements.iter().all(|&element| is_own_priority(element)) => {
                (0..elements.len()).min_by(|&first, &second| values.compare(elements[first], elements[second]))
            }
            _ => None,
        };
        match self.model.role(&sample.op) {
            Role::Put(element, end) => {
                if shape == Shape::Sequence && end == End::Front {
                    elements.push_front(element);
                } else {
                    elements.push_back(element);
                }
                if shape == Shape::Sequence { Expected::Either } else { Expected::Legal }
            }
            Role::Take(element, end) => {
                let Some(anywhere) = elements.iter().position(|&held| held == element) else {
                    return Expected::Illegal;
                };
                match next(elements, Some(end)) {
                    Some(place) => Expected::legal_if(elements.remove(place) == Some(element)),
                    None => {
                        elements.remove(anywhere);
                        if shape == Shape::Bag { Expected::Legal } else { Expected::Either }
                    }
                }
            }
            Role::TakeNothing => Expected::legal_if(elements.is_empty()),
            Role::TakeAnything => match next(elements, None).and_then(|place| elements.remove(place)) {
                Some(_) => Expected::Legal,
                None => Expected::Unspecified,
            },
            Role::About(_) | Role::Lists | Role::Other => Expected::Unspecified,
        }
    }
}
