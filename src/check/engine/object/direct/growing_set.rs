//! Sets that only grow and are read whole.
//!
//! Each read must hold all that a smaller one does, so the reads go in order of size. Each add goes just before the first
//! read that has its element. For example, the reads `#{1}` and `#{1 2}` allow only add 1, read, add 2, read.

use foldhash::HashMap;

use crate::check::engine::object::{Decision, parts};
use crate::check::model::{HintedHistory, Role};
use crate::kernel::history::OpId;

/// Any set can refute sequential consistency, and an only set can also give a witness.
pub(in crate::check::engine::object) fn decide_sequential(hinted: &HintedHistory) -> Option<Decision> {
    let keys = parts::by_key(hinted);
    for (_, ops) in keys.iter() {
        let order = match only_order(hinted, ops) {
            Some(Decision::Order(order)) => order,
            Some(refuted) => return Some(refuted),
            None => continue,
        };
        // Operations are numbered in order of their calls.
        let mut latest_of_process = HashMap::default();
        for &id in &order {
            let op = hinted.history.op(id);
            let latest = latest_of_process.entry(op.process).or_insert(id);
            if op.is_ok() && id < *latest {
                return Some(Decision::refuted(*latest, [id]));
            }
            *latest = id.max(*latest);
        }
        if keys.labels.len() == 1 {
            return Some(Decision::Order(order));
        }
    }
    None
}

/// The one legal order that could keep real time or each process's order, or a refutation if none is legal.
pub(super) fn only_order(hinted: &HintedHistory, ops: &[OpId]) -> Option<Decision> {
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
