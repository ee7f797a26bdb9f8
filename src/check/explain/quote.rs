//! Quotes a counterexample's operations as the source has them.
//!
//! Reduction drops elements from results and steps from transactions, and forgets completions. A reader who looks a
//! line up must find what was quoted, so everything shown comes from the source, with `…` where something is left out.

use foldhash::HashSet;

use crate::kernel::history::{History, Op, OpId, Step};
use crate::kernel::value::{Value, View};

/// A collection of up to this many elements is quoted whole, if they are short.
const FEW_ELEMENTS: usize = 10;
/// Of a longer one, this many are quoted at each end.
const END_ELEMENTS: usize = 2;
/// Between its ends, at most this many that the counterexample speaks of.
const MOST_PICKED: usize = 6;
/// A longer quotation gives way to the value's start and end.
const MOST_CHARACTERS: usize = 100;
/// The most steps of one transaction that are quoted.
const MOST_STEPS: usize = 24;

/// A counterexample beside the history that it came from.
pub(crate) struct Quoter<'a> {
    whole: &'a History,
    part: &'a History,
    /// The values and elements that the counterexample kept, as text, since the two histories number them apart.
    kept: HashSet<String>,
}

impl<'a> Quoter<'a> {
    pub fn new(whole: &'a History, part: &'a History) -> Quoter<'a> {
        let of_operations = part.ops.iter().flat_map(|op| [op.input, op.output]);
        let mut kept = HashSet::default();
        for value in of_operations.chain(part.steps.iter().map(|step| step.value)).filter_map(Value::present) {
            let elements = part.values.as_items(value).unwrap_or(std::slice::from_ref(&value));
            kept.extend(elements.iter().map(|&element| part.values.brief(element)));
        }
        Quoter { whole, part, kept }
    }

    /// A value of the source. Of a long collection it shows the ends, and the elements that the counterexample kept.
    pub fn value(&self, value: Value) -> String {
        let values = &self.whole.values;
        let (opening, items, closing) = match values.view(value) {
            View::List(items) => ("[", items.to_vec(), "]"),
            View::Set(items) => ("#{", values.sorted(items), "}"),
            _ => return values.brief(value),
        };
        let (mut shown, mut picked) = (Vec::new(), 0);
        for (index, &item) in items.iter().enumerate() {
            let text = values.brief(item);
            if items.len() <= FEW_ELEMENTS || index < END_ELEMENTS || index + END_ELEMENTS >= items.len() {
                shown.push(text);
            } else if picked < MOST_PICKED && self.kept.contains(&text) {
                picked += 1;
                shown.push(text);
            } else {
                mark_omission(&mut shown);
            }
        }
        let quoted = format!("{opening}{}{closing}", shown.join(" "));
        if quoted.chars().count() <= MOST_CHARACTERS { quoted } else { values.brief(value) }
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
        let action = |history: &History, step: &Step| format!("{} {}", step.kind, history.values.brief(step.key));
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

fn mark_omission(shown: &mut Vec<String>) {
    if shown.last().is_none_or(|last| last != "…") {
        shown.push("…".to_owned());
    }
}

/// The number in `whole` of an operation of its counterexample, which has kept its position.
pub(crate) fn original_of(whole: &History, op: &Op) -> OpId {
    whole.ops.partition_point(|other| other.call < op.call) as OpId
}
