//! Sets that only grow and are read whole. Reads are ordered by size, and each add goes before the first that has it.

use foldhash::HashMap;

use crate::check::engine::object::Decision;
use crate::check::model::{HintedHistory, Role};
use crate::kernel::history::OpId;

/// The one legal order that could keep real time or each process's order, or a refutation if none is legal.
pub(in crate::check::engine::object) fn only_order(hinted: &HintedHistory, ops: &[OpId]) -> Option<Decision> {
    const UNSEEN: usize = usize::MAX;
    let history = hinted.history;
    // Each element's add, and the size of the smallest read that has it.
    let (mut adds, mut reads) = (HashMap::default(), Vec::new());
    for &op in ops {
        match hinted.role(op) {
            Role::Put(element, _) if adds.insert(element, (op, UNSEEN)).is_none() => {}
            Role::Lists => {
                let mut items = history.values.as_items(history.op(op).output).unwrap_or_default().to_vec();
                items.sort_unstable();
                items.dedup();
                reads.push((items, op));
            }
            _ => return None,
        }
    }
    reads.sort_by_key(|(items, _)| items.len());
    let (mut seen, mut smaller) = (0, None);
    for (items, read) in &reads {
        for element in items {
            match adds.get_mut(element) {
                Some((_, size @ UNSEEN)) => (*size, seen) = (items.len(), seen + 1),
                Some(_) => {}
                None => return Some(Decision::refuted(*read, [])),
            }
        }
        if seen > items.len() {
            return Some(Decision::refuted(*read, smaller));
        }
        smaller = Some(*read);
    }
    let happened = adds.into_values().filter(|&(add, size)| size != UNSEEN || history.op(add).is_ok());
    let mut places: Vec<_> = happened.map(|(add, size)| (size, false, add)).collect();
    places.extend(reads.iter().map(|(items, read)| (items.len(), true, *read)));
    places.sort_unstable();
    Some(Decision::Order(places.into_iter().map(|(.., op)| op).collect()))
}
