//! What is known of a container's elements and ends.

use foldhash::{HashMap, HashMapExt, HashSet};

use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// The elements that a container of no capacity holds at the start, front first, if they are known.
pub(super) fn initial(hinted: &HintedHistory, key: Value) -> Option<Vec<Value>> {
    let is_empty =
        hinted.starts_empty && matches!(hinted.shape, Shape::Queue | Shape::Stack | Shape::PriorityQueue | Shape::Bag);
    hinted.initial_elements(key).or(is_empty.then(Vec::new))
}

/// The end of a container that a peek looks at or a pending removal takes from, if it is known.
pub(super) fn end(hinted: &HintedHistory, op: OpId) -> Option<End> {
    match (hinted.role(op), hinted.shape) {
        (Role::TakeAnything, Shape::Queue | Shape::PriorityQueue | Shape::Bag) => Some(End::Front),
        (Role::TakeAnything, Shape::Stack) => Some(End::Back),
        _ => hinted.end(op),
    }
}

/// By key and element: how many times it enters its collection. `initial_of` gives the elements that a key starts with,
/// and the result is `None` if it does not know them.
pub(super) fn count_entries(
    hinted: &HintedHistory,
    ops: &[OpId],
    initial_of: impl Fn(Value) -> Option<Vec<Value>>,
) -> Option<HashMap<(Value, Value), u32>> {
    let mut entries = HashMap::with_capacity(ops.len() / 2);
    let mut keys = HashSet::default();
    for &op in ops {
        let key = hinted.history.op(op).key;
        if keys.insert(key) {
            for element in initial_of(key)? {
                *entries.entry((key, element)).or_default() += 1;
            }
        }
        if let Role::Put(element, _) = hinted.role(op) {
            *entries.entry((key, element)).or_default() += 1;
        }
    }
    Some(entries)
}
