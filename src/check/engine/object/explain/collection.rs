//! Stories of an operation on a queue, stack, set or other collection.

use foldhash::HashSet;

use super::{Story, Suspect};
use crate::check::model::{Role, Shape};
use crate::kernel::history::{Level, OpId};
use crate::kernel::value::Value;
use crate::kernel::verdict::Anomaly;

impl Suspect<'_> {
    /// The suspect took `element`.
    pub(super) fn removal(&self, element: Value, related: &[OpId]) -> Option<Story> {
        let hinted = self.hinted;
        if !hinted.starts_empty {
            return None;
        }
        let puts = self.those(|op| self.put_by(op) == Some(element));
        if puts.iter().all(|&put| self.precedes(self.id, put)) {
            return Some(self.unsourced(element, &puts, "put in"));
        }
        let takes = self.those(|op| matches!(hinted.role(op), Role::Take(taken, _) if taken == element));
        if let Some(&other) = takes.last()
            && takes.len() >= puts.len()
        {
            let predicate =
                format!("took the same element as {}, so it came out more often than it went in.", self.cite(other));
            return Some(Story::new(Anomaly::Duplicate, [puts[0], other], predicate));
        }
        let is_ahead = |other: OpId| match hinted.shape {
            Shape::Queue => puts.iter().all(|&put| self.precedes(other, put)),
            Shape::Stack => puts.iter().all(|&put| self.precedes(put, other)),
            _ => true,
        };
        let mut staying = self.certainly_inside(related);
        staying.retain(|&other| self.put_by(other) != Some(element) && is_ahead(other));
        let source = self.cite(puts[0]);
        let predicate = match (staying.as_slice(), hinted.shape) {
            (&[ahead, ..], Shape::Queue | Shape::Stack) => format!(
                "took the element of {source} out of turn: that of {} went in {}, and nothing had removed it.",
                self.cite(ahead),
                if hinted.shape == Shape::Queue { "earlier" } else { "on top of it" }
            ),
            (&[ahead], _) if puts.len() == 1 => {
                format!("took the element of {source} out of turn, while that of {} was still there.", self.cite(ahead))
            }
            _ => format!(
                "took {} out of turn: no order that explains the other results makes it the next to leave.",
                self.history.values.brief(element)
            ),
        };
        Some(Story::new(Anomaly::OutOfOrder, [puts[0]], predicate))
    }

    /// The suspect found the collection empty.
    pub(super) fn empty_removal(&self, related: &[OpId]) -> Option<Story> {
        if let Some(&put) = self.certainly_inside(related).first() {
            let predicate = format!(
                "found nothing, but {} had completed before it began, and nothing had removed that element.",
                self.cite(put)
            );
            return Some(Story::new(Anomaly::LostElement, [put], predicate));
        }
        let is_earlier_put = |op| self.put_by(op).is_some() && self.precedes(op, self.id);
        let put = related.iter().copied().find(|&op| is_earlier_put(op)).or(self.those(is_earlier_put).pop())?;
        let predicate = format!(
            "found nothing, but {} had completed before it began, and no order of the removals takes out all that had \
             gone in by then.",
            self.cite(put)
        );
        Some(Story::new(Anomaly::LostElement, [put], predicate))
    }

    /// The suspect listed the elements.
    pub(super) fn listing(&self) -> Option<Story> {
        let hinted = self.hinted;
        let listed = self.history.values.as_items(self.op.output).unwrap_or_default();
        // An element that some update other than its insertion concerns may have been removed.
        let mut excused: HashSet<Value> = listed.iter().copied().collect();
        for &op in &self.others {
            match hinted.role(op) {
                Role::About(element) | Role::Take(element, _) if !hinted.is_read_only(op) => {
                    _ = excused.insert(element)
                }
                Role::TakeAnything => return None,
                _ => {}
            }
        }
        let is_missed =
            |op| self.put_by(op).is_some_and(|element| !excused.contains(&element)) && self.precedes(op, self.id);
        let missed = self.those(is_missed).pop()?;
        let predicate = format!("lacks the element of {}, which had completed before it began.", self.cite(missed));
        Some(Story::new(Anomaly::StaleRead, [missed], predicate))
    }

    fn put_by(&self, op: OpId) -> Option<Value> {
        if let Role::Put(element, _) = self.hinted.role(op) { Some(element) } else { None }
    }

    /// The insertions before the suspect whose elements no operation can have removed before it, `related` ones first.
    fn certainly_inside(&self, related: &[OpId]) -> Vec<OpId> {
        let mut removed = HashSet::default();
        for &op in &self.others {
            let is_too_late = self.level == Level::Linearizable && self.precedes(self.id, op);
            match self.hinted.role(op) {
                _ if is_too_late || self.hinted.is_read_only(op) => {}
                Role::Put(..) => {}
                Role::Take(element, _) | Role::About(element) => _ = removed.insert(element),
                _ => return Vec::new(),
            }
        }
        let stays =
            |op| self.put_by(op).is_some_and(|element| !removed.contains(&element)) && self.precedes(op, self.id);
        let related: HashSet<OpId> = related.iter().copied().collect();
        let mut puts = self.those(stays);
        puts.sort_by_key(|put| !related.contains(put));
        puts
    }
}
