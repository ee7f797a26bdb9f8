//! Windows of a collection: the operations on a few dozen elements, and the reads that could have seen them.

use super::super::objects::Objects;
use super::super::search::Search;
use super::stretches;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::model::Role;
use crate::kernel::objects::ObjectStep;
use crate::kernel::objects::verify::{Subject, apply};
use crate::kernel::value::Value;

/// One key's operations, by what they have to do with its elements. Each list is in order of calls.
#[derive(Default)]
struct Collection {
    /// The first operation on each element.
    elements: Vec<OpId>,
    /// The operations that observe the whole collection: reads of all its elements, and those that find it empty.
    surveys: Vec<OpId>,
    /// The pending removals, which may have taken any element.
    blind_removals: Vec<OpId>,
}

pub(super) fn clear(search: &mut Search, objects: &Objects, key: Value, size: usize) {
    let mut collection = Collection::default();
    for &id in objects.on_key(key) {
        match objects.facts().role(id) {
            Role::Lists | Role::TakeNothing => collection.surveys.push(id),
            Role::TakeAnything => collection.blind_removals.push(id),
            _ if objects.on_element_of(id).first() == Some(&id) => collection.elements.push(id),
            _ => {}
        }
    }
    // Most elements have two operations: one puts them in, and one takes them out.
    for stretch in stretches(collection.elements.len(), size / 2) {
        search.clear_window(|search| collection.window(search, objects, &collection.elements[stretch.clone()]));
    }
}

impl Collection {
    fn window(&self, search: &Search, objects: &Objects, elements: &[OpId]) -> Option<History> {
        let kept = elements.iter().filter(|first| !search.aside.elements.contains(first));
        let mut ids: Vec<OpId> = kept.flat_map(|&first| objects.on_element_of(first)).copied().collect();
        let (first, last) = (*ids.first()?, *ids.iter().max()?);

        // Include one read of the whole collection after the last operation, to show whether an element was lost.
        let surveys = &self.surveys[self.surveys.partition_point(|&id| id < first)..];
        let mut lists_elements = false;
        for &id in surveys.iter().filter(|id| !search.aside.results.contains(id)) {
            ids.push(id);
            lists_elements |= objects.facts().role(id) == Role::Lists;
            if id > last {
                break;
            }
        }
        let end = ids.iter().map(|&id| search.whole.op(id)).filter(|op| op.is_ok()).map(|op| op.ret).max()?;
        let is_in_time = |id: &&OpId| search.level != Level::Linearizable || search.whole.op(**id).call < end;
        ids.extend(self.blind_removals.iter().take_while(is_in_time));
        ids.sort_unstable();

        let window = search.whole.select(ids.iter().map(|&id| search.remaining(id)));
        if !lists_elements && self.blind_removals.is_empty() && objects.facts().starts_empty {
            return Some(window);
        }
        // The kernel's step cuts the lists down to these elements, and drops the removals that none of them needs.
        let step = ObjectStep::KeepElements((0..window.ops.len() as OpId).collect());
        Subject::with(&window, objects.entry, search.level, search.budget, |subject| apply(subject, &step)).ok()
    }
}
