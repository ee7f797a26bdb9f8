//! Every way in which an execution can go on, for the proof that none explains the whole history.
//!
//! A [`Point`] is the store after some requests, with those that are left. [`Steps::legal`] gives the points that one
//! more request leads to. It leaves a request out only where a comment says why no execution is lost by that.

use foldhash::{HashMap, HashSet};

use super::FIRST_REVISION;
use super::deliveries::Deliveries;
use super::record::*;
use super::store::Store;
use super::writers::Writers;
use crate::kernel::history::{Op, OpId};

/// The state after some requests have been served.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Point<'a> {
    pub store: Store<'a>,
    /// The answered requests that real time allows to come next, by call.
    pub ready: Vec<OpId>,
    /// How many of the answered requests have been served or are ready.
    called: usize,
    /// How many of those that were served have a revision in their answer.
    served_with_revision: usize,
    /// The pending requests that were served, sorted. Empty if they may repeat.
    spent: Vec<OpId>,
}

/// The requests of a record, arranged to find those that can come next.
pub(crate) struct Steps<'r, 'a> {
    writers: &'r Writers<'r, 'a>,
    deliveries: &'r Deliveries<'r, 'a>,
    /// Whether a pending request may be served any number of times. That adds executions and merges many points.
    repeats_pending: bool,
    /// No real execution gets further, since each request makes at most one revision.
    highest_revision: Revision,
    /// By call.
    answered: Vec<OpId>,
    /// The revisions of all answers, sorted.
    answered_revisions: Vec<Revision>,
    past_reads: HashMap<Revision, Vec<&'r Exchange<'a>>>,
    /// The pending transactions that may write, and the pending revokes.
    pending_writes: Vec<OpId>,
    pending_compactions: Vec<OpId>,
    /// The pending grants and revokes of each lease.
    pending_by_lease: HashMap<Lease, Vec<OpId>>,
    /// Those of them that can change what a pending transaction does.
    affecting_pending: Vec<OpId>,
}

impl<'r, 'a> Steps<'r, 'a> {
    pub fn new(writers: &'r Writers<'r, 'a>, deliveries: &'r Deliveries<'r, 'a>, repeats_pending: bool) -> Self {
        let mut steps = Steps {
            writers,
            deliveries,
            repeats_pending,
            highest_revision: FIRST_REVISION
                + writers.record.numbered().filter(|(.., it)| it.may_write()).count() as i64,
            answered: Vec::new(),
            answered_revisions: Vec::new(),
            past_reads: HashMap::default(),
            pending_writes: Vec::new(),
            pending_compactions: Vec::new(),
            pending_by_lease: HashMap::default(),
            affecting_pending: Vec::new(),
        };
        for (id, op, exchange) in writers.record.numbered() {
            if op.is_ok() {
                steps.answered.push(id);
                steps.answered_revisions.extend(exchange.revision());
                if let Some(revision) = exchange.past_read() {
                    steps.past_reads.entry(revision).or_default().push(exchange);
                }
                continue;
            }
            if exchange.may_write() {
                steps.pending_writes.push(id);
            }
            match exchange.request {
                Request::Grant(lease) | Request::Revoke(lease) => {
                    steps.pending_by_lease.entry(lease).or_default().push(id)
                }
                Request::Compact(_) => steps.pending_compactions.push(id),
                Request::Range(..) | Request::Txn(_) => {}
            }
        }
        steps.answered_revisions.sort_unstable();
        steps.affecting_pending = steps.lease_requests_affecting_pending();
        steps
    }

    /// A revoke can only turn a put into nothing. If that is a transaction's one write, it may as well not be served.
    fn lease_requests_affecting_pending(&self) -> Vec<OpId> {
        let mut affecting = Vec::new();
        for txn in self.pending_writes.iter().map(|&id| self.exchange(id)) {
            let has_other_writes = txn.possible_actions().filter_map(Action::target).count() > 1;
            for id in self.lease_requests_of(txn) {
                if has_other_writes || matches!(self.exchange(id).request, Request::Grant(_)) {
                    affecting.push(id);
                }
            }
        }
        affecting.sort_unstable();
        affecting.dedup();
        affecting
    }

    /// The pending grants and revokes of the leases that a transaction may put keys with.
    fn lease_requests_of(&self, txn: &Exchange<'a>) -> impl Iterator<Item = OpId> {
        txn.leases_of_puts().filter_map(|lease| self.pending_by_lease.get(&lease)).flatten().copied()
    }

    fn exchange(&self, id: OpId) -> &'r Exchange<'a> {
        self.writers.record.exchange(id).expect("only requests are listed")
    }

    /// Where every execution begins. `None` if a range at the first revision shows a key.
    pub fn start(&self) -> Option<Point<'a>> {
        let store = Store::default();
        let mut point = Point { store, ready: Vec::new(), called: 0, served_with_revision: 0, spent: Vec::new() };
        self.serve_reads(&mut point);
        self.past_reads_agree(&point.store).then_some(point)
    }

    /// Whether an execution that gets here explains the whole history.
    pub fn is_end(&self, point: &Point) -> bool {
        point.ready.is_empty() && point.store.revision() >= self.deliveries.last_revision
    }

    /// Whether every request that was answered with the point's revision has been served.
    pub fn has_finished_revision(&self, point: &Point) -> bool {
        let revision = point.store.revision();
        point.served_with_revision == self.answered_revisions.partition_point(|&answered| answered <= revision)
    }

    /// The requests that may come next, legal or not, in ascending order.
    pub fn candidates(&self, point: &Point) -> Vec<OpId> {
        // A pending request that changes no key can be put off until just before a request whose outcome it changes.
        let mut pending = self.affecting_pending.clone();
        for exchange in point.ready.iter().map(|&id| self.exchange(id)) {
            pending.extend(self.lease_requests_of(exchange));
            if matches!(exchange.answer, Some(Answer::Refused(Refusal::Compacted))) {
                pending.extend(&self.pending_compactions);
            }
        }
        // Any other makes the next revision. It cannot if an answer claims that, and must change what a watch saw change.
        let next = point.store.revision() + 1;
        if next <= self.highest_revision && self.has_finished_revision(point) && self.writers.maker(next).is_none() {
            match self.deliveries.at(next).first() {
                Some(delivery) => pending.extend(self.writers.pending(delivery.events[0].key)),
                None => pending.extend(&self.pending_writes),
            }
        }
        let deadline = self.deadline(point);
        pending.retain(|id| self.op(*id).call < deadline && point.spent.binary_search(id).is_err());
        pending.extend(&point.ready);
        pending.sort_unstable();
        pending.dedup();
        pending
    }

    /// Each of the [`Steps::candidates`] that is legal, with the point that it leads to.
    pub fn legal(&self, point: &Point<'a>, candidates: &[OpId]) -> Vec<(OpId, Point<'a>)> {
        let (mut store, before) = (point.store.clone(), point.store.mark());
        let mut steps = Vec::new();
        for &id in candidates {
            let exchange = self.exchange(id);
            let mut is_legal = store.admits(exchange);
            if store.revision() > before.revision {
                is_legal = is_legal
                    && self.has_finished_revision(point)
                    && self.deliveries.agree_with(store.revision(), store.changes_since(before))
                    && self.past_reads_agree(&store);
            } else if exchange.answer.is_none() {
                is_legal = store.mark() != before && self.may_come_unseen(point, id);
            }
            if is_legal {
                let mut next = point.with_store(store.snapshot());
                self.note_served(&mut next, id);
                self.serve_reads(&mut next);
                steps.push((id, next));
            }
            store.rewind(before);
        }
        steps
    }

    /// False for a pending revoke that deletes nothing and that no transaction is waiting for.
    fn may_come_unseen(&self, point: &Point, id: OpId) -> bool {
        let Request::Revoke(lease) = self.exchange(id).request else { return true };
        self.affecting_pending.binary_search(&id).is_ok()
            || point.ready.iter().any(|&ready| self.exchange(ready).leases_of_puts().any(|used| used == lease))
    }

    /// Serves each ready request that is legal now and, by its answer, changes nothing wherever it comes. Any execution
    /// from here stays legal with such a request moved to its front.
    fn serve_reads(&self, point: &mut Point<'a>) {
        let mut index = 0;
        loop {
            self.admit_calls(point);
            let Some(&id) = point.ready.get(index) else { return };
            let (exchange, before) = (self.exchange(id), point.store.mark());
            if exchange.only_reads_at(before.revision) && point.store.admits(exchange) {
                self.note_served(point, id);
            } else {
                point.store.rewind(before);
                index += 1;
            }
        }
    }

    fn note_served(&self, point: &mut Point, id: OpId) {
        point.ready.retain(|&ready| ready != id);
        point.served_with_revision += usize::from(self.exchange(id).revision().is_some());
        if !self.op(id).is_ok() && !self.repeats_pending {
            point.spent.push(id);
            point.spent.sort_unstable();
        }
    }

    /// Makes ready each answered request that was called before any that is left had returned.
    fn admit_calls(&self, point: &mut Point) {
        let mut deadline = self.deadline(point);
        while let Some(&id) = self.answered.get(point.called).filter(|&&id| self.op(id).call < deadline) {
            point.ready.push(id);
            point.called += 1;
            deadline = deadline.min(self.op(id).ret);
        }
    }

    fn deadline(&self, point: &Point) -> u32 {
        point.ready.iter().map(|&id| self.op(id).ret).min().unwrap_or(Op::NEVER)
    }

    fn op(&self, id: OpId) -> &'a Op {
        self.writers.record.history.op(id)
    }

    fn past_reads_agree(&self, store: &Store) -> bool {
        self.past_reads.get(&store.revision()).is_none_or(|reads| reads.iter().all(|read| store.shows(read)))
    }
}

impl<'a> Point<'a> {
    /// How many answered requests have been served.
    pub fn served(&self) -> usize {
        self.called - self.ready.len()
    }

    fn with_store(&self, store: Store<'a>) -> Point<'a> {
        Point { store, ready: self.ready.clone(), spent: self.spent.clone(), ..*self }
    }
}

/// Hands out every point that is added to it once, revision by revision. Revisions never fall, so it remembers the
/// points of only two.
pub(crate) struct Frontier<'a> {
    current: Layer<'a>,
    next: Layer<'a>,
}

/// The points of one revision.
#[derive(Default)]
struct Layer<'a> {
    seen: HashSet<Point<'a>>,
    unvisited: Vec<Point<'a>>,
}

impl<'a> Frontier<'a> {
    pub fn new(start: Option<Point<'a>>) -> Self {
        let current = Layer { seen: start.iter().cloned().collect(), unvisited: start.into_iter().collect() };
        Frontier { current, next: Layer::default() }
    }

    /// Adds a point that one step leads to from `parent`, the last that was handed out.
    pub fn add(&mut self, parent: &Point, point: Point<'a>) {
        let layer = if point.store.revision() > parent.store.revision() { &mut self.next } else { &mut self.current };
        if layer.seen.insert(point.clone()) {
            layer.unvisited.push(point);
        }
    }

    pub fn pop(&mut self) -> Option<Point<'a>> {
        if self.current.unvisited.is_empty() {
            self.current = std::mem::take(&mut self.next);
        }
        self.current.unvisited.pop()
    }

    /// How many points it remembers.
    pub fn count(&self) -> usize {
        self.current.seen.len() + self.next.seen.len()
    }
}
