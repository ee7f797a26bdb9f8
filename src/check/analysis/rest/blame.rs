//! Chooses what to set aside for a finding: as little as makes it go away, in a form that cannot hide another
//! violation.
//!
//! | Finding | Set aside |
//! |---|---|
//! | About an element that a list should not hold, or holds out of order | The element, in every read of the list |
//! | Any other among transactions | The reads that its anomaly or cycle names. Their transactions' other steps stay |
//! | About an element of a collection that went in once | Every operation on that element |
//! | Any other | The result of the operation that cannot be explained, which becomes pending |
//!
//! Elements matter. If a dequeue that gave a duplicate became pending, it could later take an element that was really
//! lost. And if each read of a list that holds an aborted append were dropped, nothing more would be checked of it.

use super::objects::Objects;
use super::search::Search;
use crate::check::explain::quote::original_of;
use crate::check::outcome::Finding;
use crate::kernel::history::{History, OpId, StepKind};
use crate::kernel::model::{Family, Role};
use crate::kernel::transactions::{DirectAnomaly, Edge, Grounds, Isolation, StepId, TransactionProof, Transactions};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Proof};

/// The most other elements that one finding sets aside, such as those that were ahead of a dequeued element.
const MOST_OBSTACLES: usize = 2;

impl Search<'_> {
    /// Sets aside what `finding` blames. It is about `part`, whose operations have their positions in the whole.
    ///
    /// Returns false if all of that had been set aside already.
    pub(super) fn set_aside(&mut self, part: &History, finding: &Finding) -> bool {
        if self.has_rows() {
            return self.set_aside_rows(part, finding);
        } else if self.workload.specification.family == Family::Transaction {
            return self.set_aside_list_elements(part, finding) || self.set_aside_reads(part, finding);
        }
        let ops: Vec<OpId> = finding.ops.iter().map(|&id| original_of(self.whole, part.op(id))).collect();
        self.set_aside_elements(finding.anomaly, &ops) || self.set_aside_result(finding.anomaly, &ops)
    }

    fn set_aside_list_elements(&mut self, part: &History, finding: &Finding) -> bool {
        let has_lists = part.header.model.as_deref() == Some(Transactions::LISTS);
        if !has_lists || Isolation::of(self.level).is_none_or(Isolation::is_dirty) {
            return false;
        }
        let (whole, before) = (self.whole, self.struck.len());
        for (read, element) in blamed_list_elements(part, finding) {
            for at in self.same_reads(part, read) {
                let listed = whole.values.as_items(at.of(whole).value).unwrap_or_default();
                let Some(index) = listed.iter().rposition(|&own| is_same(whole, own, part, element)) else { continue };
                if self.struck.insert([at.of(whole).key, listed[index]]) {
                    self.aside.list_elements.insert((at, index as u32));
                }
            }
        }
        self.struck.len() > before
    }

    fn set_aside_reads(&mut self, part: &History, finding: &Finding) -> bool {
        let before = self.aside.reads.len();
        for read in blamed_reads(part, finding) {
            let same = self.same_reads(part, read);
            self.aside.reads.extend(same);
        }
        self.aside.reads.len() > before
    }

    /// The reads of the same key by the same transaction in the whole history. A part numbers its steps in its own way.
    fn same_reads(&self, part: &History, read: StepId) -> Vec<StepId> {
        let (whole, key) = (self.whole, read.of(part).key);
        let op = original_of(whole, part.op(read.op));
        let steps = (0..whole.op(op).step_count).map(|step| StepId { op, step });
        steps.filter(|at| at.of(whole).kind == StepKind::Read && is_same(whole, at.of(whole).key, part, key)).collect()
    }

    fn set_aside_elements(&mut self, anomaly: Anomaly, ops: &[OpId]) -> bool {
        let (Some(objects), Some((&culprit, witnesses))) = (self.objects.clone(), ops.split_last()) else {
            return false;
        };
        // Removing an element is sound only by the kernel's laws for a built-in model. A user's hints are not trusted
        // for it.
        if !self.workload.specification.has_laws() || !objects.facts().has_elements() || !objects.facts().starts_empty {
            return false;
        }
        // If this culprit has already had an element set aside and is blamed again, set its own result aside instead.
        if !self.blamed_once.insert(culprit) {
            return false;
        }
        let before = self.aside.elements.len();
        for id in blamed_elements(&objects, anomaly, culprit, witnesses) {
            if went_in_at_most_once(&objects, id) {
                self.aside.elements.insert(objects.on_element_of(id)[0]);
            }
        }
        self.aside.elements.len() > before
    }

    /// Forgets the result of the culprit, or failing that of the last other operation that still has one.
    fn set_aside_result(&mut self, anomaly: Anomaly, ops: &[OpId]) -> bool {
        let has_result = |id: &OpId| self.whole.op(*id).is_ok() && !self.aside.results.contains(id);
        let Some(blamed) = ops.iter().copied().rfind(has_result) else { return false };
        let Some(objects) = self.objects.as_ref().filter(|objects| objects.is_update(blamed)) else {
            return self.aside.results.insert(blamed);
        };
        let rival = self.rival(objects, anomaly, blamed, ops);
        // An update that is set aside becomes pending, and may explain operations until each client involved has made
        // its next update. After a double acquire, both holders go on to release the lock, and that is no second bug.
        let follow_ups = ops.iter().filter_map(|&id| objects.next_update_by_client(id));
        let until = follow_ups.fold(blamed + 1, OpId::max);
        for id in rival.into_iter().chain([blamed]) {
            self.aside.results.insert(id);
            self.excuses_until.insert(id, until);
        }
        self.news.has_pending_update = true;
        true
    }

    /// The earlier update that the update `blamed` conflicts with, if that earlier one is likely to be the faulty one,
    /// such as a write that was lost.
    ///
    /// It is set aside too. Otherwise every later operation that depends on `blamed` would be reported as well.
    fn rival(&self, objects: &Objects, anomaly: Anomaly, blamed: OpId, named: &[OpId]) -> Option<OpId> {
        let is_ok_update = |&id: &OpId| {
            id != blamed && self.whole.op(id).is_ok() && !self.aside.results.contains(&id) && objects.is_update(id)
        };
        let function = |id| self.whole.op(id).f;
        let rival = match named.iter().copied().rfind(is_ok_update) {
            Some(named) => named,
            None if self.workload.specification.has_laws() => {
                let on_key = objects.on_key(self.whole.op(blamed).key);
                let previous = on_key[..on_key.partition_point(|&id| id < blamed)].iter().copied().rfind(is_ok_update);
                previous
                    .filter(|&previous| anomaly == Anomaly::NoValidOrder && function(previous) == function(blamed))?
            }
            None => return None,
        };
        // A holder that goes on to release its lock did hold it. One that never does may have lost it unawares.
        let is_borne_out = objects.next_update_by_client(rival).is_some_and(|next| function(next) != function(rival));
        (anomaly == Anomaly::LostWrite || !is_borne_out).then_some(rival)
    }
}

/// An operation on each element that a finding about a collection blames.
fn blamed_elements(objects: &Objects, anomaly: Anomaly, culprit: OpId, witnesses: &[OpId]) -> Vec<OpId> {
    let facts = objects.facts();
    let other_element = |id: &OpId| facts.element(*id).is_some() && facts.element(*id) != facts.element(culprit);
    let mut others: Vec<OpId> = witnesses.iter().copied().filter(other_element).collect();
    // An element that never comes out is in the way of all that follow, so it is the likeliest cause.
    others.sort_by_key(|&id| objects.is_ever_removed(id));
    others.truncate(MOST_OBSTACLES);
    match facts.role(culprit) {
        Role::Lists => others,
        Role::TakeNothing => others.into_iter().filter(|&id| !objects.is_ever_removed(id)).collect(),
        _ if !facts.shape.is_container() || !objects.is_update(culprit) => Vec::new(),
        _ if anomaly == Anomaly::OutOfOrder => others.into_iter().chain([culprit]).collect(),
        _ => vec![culprit],
    }
}

/// Whether the element of `id` was inserted at most once. A repeated value covers much of the history, and setting it
/// aside would leave too much unchecked.
fn went_in_at_most_once(objects: &Objects, id: OpId) -> bool {
    let is_insertion =
        |other: &&OpId| objects.is_update(**other) && !matches!(objects.facts().role(**other), Role::Take(..));
    let on_element = objects.on_element_of(id);
    !on_element.is_empty() && on_element.iter().filter(is_insertion).nth(1).is_none()
}

/// Whether two histories' values are equal. Each has a table of its own.
pub(super) fn is_same(first: &History, of_first: Value, second: &History, of_second: Value) -> bool {
    match (of_first.as_small(), of_second.as_small()) {
        (None, None) => first.values.edn(of_first).to_string() == second.values.edn(of_second).to_string(),
        (first, second) => first == second,
    }
}

/// The list elements that cause `finding`, such as an aborted append, each with a read that contains it.
fn blamed_list_elements(part: &History, finding: &Finding) -> Vec<(StepId, Value)> {
    let Some(Proof::Transaction(proof)) = &finding.proof else { return Vec::new() };
    match proof {
        TransactionProof::Direct(anomaly) => match *anomaly {
            DirectAnomaly::Garbage { read, element: Some(index) }
            | DirectAnomaly::Duplicate { read, element: index } => {
                let listed = part.values.as_items(read.of(part).value).unwrap_or_default();
                Vec::from_iter(listed.get(index as usize).map(|&element| (read, element)))
            }
            DirectAnomaly::Aborted { read, write } | DirectAnomaly::DirtyUpdate { read, aborted: write, .. } => {
                vec![(read, write.of(part).value)]
            }
            _ => Vec::new(),
        },
        TransactionProof::Cycles(refutation) => {
            let cycle = refutation.sole_cycle().filter(|cycle| cycle.iter().all(|edge| read_of(edge).is_none()));
            let listed_first = |edge: &Edge| match *edge {
                Edge::Ww { earlier, grounds: Grounds::Listed(read), .. } => Some((read, earlier.of(part).value)),
                _ => None,
            };
            cycle.unwrap_or_default().iter().filter_map(listed_first).collect()
        }
        _ => Vec::new(),
    }
}

/// The reads that make a finding among transactions.
pub(super) fn blamed_reads(part: &History, finding: &Finding) -> Vec<StepId> {
    let named = match &finding.proof {
        Some(Proof::Transaction(TransactionProof::Direct(anomaly))) => anomaly.steps(),
        Some(Proof::Transaction(TransactionProof::Cycles(refutation))) => {
            // A read that only shows the order of two writes is blamed if the cycle has no other.
            let on_cycle: Vec<StepId> =
                refutation.sole_cycle().unwrap_or_default().iter().filter_map(read_of).collect();
            if on_cycle.is_empty() { refutation.steps() } else { on_cycle }
        }
        _ => {
            let steps_of = |&op: &OpId| (0..part.op(op).step_count).map(move |step| StepId { op, step });
            finding.ops.iter().flat_map(steps_of).collect()
        }
    };
    named.into_iter().filter(|at| at.of(part).kind.is_read() && part.op(at.op).is_ok()).collect()
}

fn read_of(edge: &Edge) -> Option<StepId> {
    match *edge {
        Edge::Wr { read, .. } | Edge::Rw { read, .. } => Some(read),
        _ => None,
    }
}
