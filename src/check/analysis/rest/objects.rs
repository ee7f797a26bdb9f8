//! What setting aside and windows need to know of a history of objects. Each index is built when it is first used.

use std::cell::OnceCell;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::check::workload::Workload;
use crate::kernel::history::{History, OpId};
use crate::kernel::model::laws::Facts;
use crate::kernel::model::{Entry, ParsedHistory, Role};
use crate::kernel::value::Value;

/// Operations in order of their calls, by a key and a value.
type ByValue = HashMap<[Value; 2], SmallVec<[OpId; 2]>>;

pub(super) struct Objects<'a> {
    history: &'a History,
    /// The specification, with the model's hints in place of laws if the kernel has none.
    pub entry: &'a Entry,
    parsed: Box<dyn ParsedHistory + 'a>,
    by_key: OnceCell<HashMap<Value, Vec<OpId>>>,
    by_element: OnceCell<ByValue>,
    by_argument: OnceCell<ByValue>,
    next_of_client: OnceCell<Vec<Option<OpId>>>,
}

/// The specification of a user's model, with its unverified hints trusted as if they were the kernel's laws. That is
/// safe for windows, since no verdict rests on a window. `None` for a model that has laws.
pub(super) fn believed(workload: &Workload) -> Option<Entry> {
    if workload.specification.has_laws() { None } else { workload.hints?.believe(&workload.specification) }
}

impl<'a> Objects<'a> {
    pub fn of(history: &'a History, entry: &'a Entry) -> Option<Objects<'a>> {
        Some(Objects {
            history,
            entry,
            parsed: entry.parse(history).ok()?,
            by_key: OnceCell::new(),
            by_element: OnceCell::new(),
            by_argument: OnceCell::new(),
            next_of_client: OnceCell::new(),
        })
    }

    pub fn facts(&self) -> &Facts {
        self.parsed.facts()
    }

    /// Whether an operation may change its object.
    pub fn is_update(&self, id: OpId) -> bool {
        !self.facts().only_reads(id)
    }

    /// Every operation on `key`, failed ones too.
    pub fn on_key(&self, key: Value) -> &[OpId] {
        let by_key = self.by_key.get_or_init(|| {
            let mut by_key = HashMap::<Value, Vec<OpId>>::default();
            for (id, op) in self.history.numbered() {
                by_key.entry(op.key).or_default().push(id);
            }
            by_key
        });
        by_key.get(&key).map_or(&[], Vec::as_slice)
    }

    /// The operations on the same element of a collection as `id`, which is among them. None if it has no element.
    pub fn on_element_of(&self, id: OpId) -> &[OpId] {
        let by_element = self.by_element.get_or_init(|| {
            let mut by_element = ByValue::default();
            for (id, op) in self.history.numbered() {
                if let Some(element) = self.facts().element(id) {
                    by_element.entry([op.key, element]).or_default().push(id);
                }
            }
            by_element
        });
        let Some(element) = self.facts().element(id) else { return &[] };
        by_element.get(&[self.history.op(id).key, element]).map_or(&[], SmallVec::as_slice)
    }

    /// Whether some operation took the element of `id` out of its container.
    pub fn is_ever_removed(&self, id: OpId) -> bool {
        self.on_element_of(id).iter().any(|&other| matches!(self.facts().role(other), Role::Take(..)))
    }

    /// The operations on `key` that tried to write `value`, by a write or a compare-and-set, whatever became of them.
    pub fn attempts_to_write(&self, key: Value, value: Value) -> &[OpId] {
        let by_argument = self.by_argument.get_or_init(|| {
            let mut by_argument = ByValue::default();
            for (id, op) in self.history.numbered().filter(|(_, op)| !op.input.is_nil()) {
                let swapped = if op.f == Value::CAS { self.history.values.as_pair(op.input) } else { None };
                let written = swapped.map_or(op.input, |[_, new]| new);
                by_argument.entry([op.key, written]).or_default().push(id);
            }
            by_argument
        });
        by_argument.get(&[key, value]).map_or(&[], SmallVec::as_slice)
    }

    /// The next update that the client of `id` made to the same key.
    pub fn next_update_by_client(&self, id: OpId) -> Option<OpId> {
        let next_of_client = self.next_of_client.get_or_init(|| {
            let mut next = vec![None; self.history.ops.len()];
            let mut earliest = HashMap::<[Value; 2], OpId>::default();
            for (id, op) in self.history.numbered().rev() {
                next[id as usize] = earliest.get(&[op.key, op.process]).copied();
                if self.is_update(id) {
                    earliest.insert([op.key, op.process], id);
                }
            }
            next
        });
        next_of_client[id as usize]
    }
}
