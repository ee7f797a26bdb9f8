//! Quotes a counterexample's operations as the source has them.
//!
//! Reduction drops elements from results and steps from transactions, and forgets completions. A reader who looks a
//! line up must find what was quoted, so everything shown comes from the source, with `…` where something is left out.

use foldhash::HashSet;

use super::keys::keys_of;
use crate::kernel::history::{History, Op, OpId, Step, StepKind};
use crate::kernel::transactions::Predicate;
use crate::kernel::value::{Member, Value, Values};

/// About the most characters that one value is quoted in.
const MOST_CHARACTERS: usize = 100;
/// The most steps of one transaction that are quoted.
const MOST_STEPS: usize = 24;

/// A counterexample beside the history that it came from.
pub(crate) struct Quoter<'a> {
    whole: &'a History,
    part: &'a History,
    kept: Kept,
}

/// What the counterexample kept of the source's values. It is held as text, since the two histories number their
/// values differently.
#[derive(Default)]
struct Kept {
    /// The keys of its maps and of its operations.
    keys: HashSet<String>,
    /// Each value or element, after the key of the map entry that it is in, if it is in one.
    elements: HashSet<(Option<String>, String)>,
}

impl Kept {
    fn add(&mut self, values: &Values, value: Value, under: Option<Value>) {
        self.elements.insert((under.map(|key| values.brief_label(key)), values.brief(value)));
        for &element in values.as_items(value).unwrap_or_default() {
            self.add(values, element, under);
        }
        for &[key, entry] in values.as_map(value).unwrap_or_default() {
            self.keys.insert(values.brief_label(key));
            self.add(values, entry, Some(key));
        }
    }

    /// Whether a member of one of the source's collections was kept, in whole or in part.
    fn has(&self, values: &Values, member: Member) -> bool {
        let has_key = |key: Value| self.keys.contains(&values.brief_label(key));
        match member {
            Member::Entry(key) => has_key(key),
            Member::Element { under, element } => {
                // A step such as `[:poll {...}]` may have kept only some entries of its map.
                let maps = values.as_items(element).unwrap_or_default().iter().filter_map(|&item| values.as_map(item));
                self.elements.contains(&(under.map(|key| values.brief_label(key)), values.brief(element)))
                    || maps.flatten().any(|&[key, _]| has_key(key))
            }
        }
    }
}

impl<'a> Quoter<'a> {
    pub fn new(whole: &'a History, part: &'a History) -> Quoter<'a> {
        let mut kept = Kept::default();
        let of_operations = part.ops.iter().flat_map(|op| [op.input, op.output]);
        for value in of_operations.chain(part.steps.iter().map(|step| step.value)).filter_map(Value::present) {
            kept.add(&part.values, value, None);
        }
        kept.keys.extend(part.ops.iter().flat_map(|op| keys_of(part, op)).map(|key| part.values.brief_label(key)));
        Quoter { whole, part, kept }
    }

    /// A value of the source. Of a long collection it shows the ends, and the elements that the counterexample kept.
    pub fn value(&self, value: Value) -> String {
        let values = &self.whole.values;
        values.abridged(value, MOST_CHARACTERS, &|member| self.kept.has(values, member))
    }

    /// What the source's operation `original` did, which is `id` in the counterexample.
    pub fn operation(&self, id: OpId, original: &Op) -> String {
        if original.input != Value::ABSENT {
            return self.whole.describe_with(original, |value| self.value(value));
        }
        self.steps(id, original).join(" ")
    }

    /// Those of a transaction's steps that do the same to the same key as one that the counterexample kept.
    pub fn steps(&self, id: OpId, original: &Op) -> Vec<String> {
        let kept_steps = self.part.steps_of(self.part.op(id));
        let kept_actions: HashSet<String> = kept_steps.iter().map(|step| action(self.part, step)).collect();
        let mut shown = Vec::new();
        for step in self.whole.steps_of(original) {
            if shown.len() < MOST_STEPS && kept_actions.contains(&action(self.whole, step)) {
                shown.push(self.whole.describe_step(step, |value| self.value(value)));
            } else {
                mark_omission(&mut shown);
            }
        }
        shown
    }
}

/// What a step does to which key, in words that are the same in a counterexample and in its source.
fn action(history: &History, step: &Step) -> String {
    let values = &history.values;
    match step.kind {
        StepKind::Predicate => format!("{} {}", step.kind, values.brief(Predicate::unnarrowed(step.key, values))),
        // A counterexample may give an insert as a read and a write.
        StepKind::Insert => format!("{} {}", StepKind::Write, values.brief(step.key)),
        kind => format!("{kind} {}", values.brief(step.key)),
    }
}

fn mark_omission(shown: &mut Vec<String>) {
    if shown.last().is_none_or(|last| last != "…") {
        shown.push("…".to_owned());
    }
}

/// The number in `whole` of an operation of its counterexample, which has kept its position.
pub(crate) fn original_of(whole: &History, op: &Op) -> OpId {
    whole.ops.partition_point(|other| other.call < op.call) as OpId
}
