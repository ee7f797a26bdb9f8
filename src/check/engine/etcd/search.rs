//! An exact depth-first search for a legal order whose changes are what the watches delivered. The revisions in the
//! answers leave it few choices.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::gaps::Gaps;
use super::timeline::Timelines;
use crate::kernel::budget::{Budget, Exhausted, Meter};
use crate::kernel::etcd::{
    Action, Answer, Change, Deliveries, Exchange, FIRST_REVISION, Lease, Mark, Record, Refusal, Request, Revision,
    Store, Writers,
};
use crate::kernel::history::{Op, OpId};

/// How far the orders that were tried got.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// The highest revision of any.
    pub revision: Revision,
    /// Of the requests that one of them had to place next, the one that returned last.
    pub culprit: Option<OpId>,
}

impl Default for Progress {
    fn default() -> Self {
        Progress { revision: FIRST_REVISION, culprit: None }
    }
}

/// The moves from a point come in these groups, so that the costly ones are listed only if the others fail.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Answered,
    /// Pending writes, if a watch or an answer names a key that the next revision changed.
    SeenWrites,
    PendingOthers,
    /// Pending writes, if nothing does.
    UnseenWrites,
    Spent,
}

/// A point from which there is a choice.
struct Frame {
    mark: Mark,
    placed: usize,
    fingerprint: u128,
    stage: Stage,
    /// What is left to try of the last stage, the best last.
    moves: Vec<OpId>,
}

struct Search<'r, 'a> {
    writers: &'r Writers<'r, 'a>,
    record: &'r Record<'a>,
    deliveries: &'r Deliveries<'r, 'a>,
    gaps: Gaps<'r, 'a>,
    store: Store<'a>,
    order: Vec<OpId>,
    is_placed: Vec<bool>,
    waiting: Waiting,
    /// For each revision, how many operations that answered with it are yet to be placed.
    owed: HashMap<Revision, u32>,
    past_reads: HashMap<Revision, Vec<OpId>>,
    /// The pending grants, revokes and compactions.
    pending_others: Vec<OpId>,
    /// The leases of pending transactions with several writes, which may still change something when one put is void.
    leases_always_awaited: HashSet<Lease>,
    /// Of the store's keys and leases, and of the set of placed operations.
    fingerprint: u128,
    /// The points from which no order can be finished.
    dead_ends: HashSet<(u128, Revision, Revision)>,
    meter: Meter<'r>,
}

/// Finds the order, or that there is none. `progress` is kept up to date even if the budget ends first.
pub(super) fn run<'r, 'a>(
    writers: &'r Writers<'r, 'a>,
    timelines: &'r Timelines<'a>,
    deliveries: &'r Deliveries<'r, 'a>,
    progress: &mut Progress,
    budget: &'r Budget,
) -> Result<Option<Vec<OpId>>, Exhausted> {
    let record = writers.record;
    let mut search = Search {
        writers,
        record,
        deliveries,
        gaps: Gaps::of(writers, timelines, deliveries),
        store: Store::default(),
        order: Vec::new(),
        is_placed: vec![false; record.exchanges.len()],
        waiting: Waiting::of(record),
        owed: HashMap::default(),
        past_reads: HashMap::default(),
        pending_others: Vec::new(),
        leases_always_awaited: HashSet::default(),
        fingerprint: 0,
        dead_ends: HashSet::default(),
        meter: budget.meter(),
    };
    let used_leases: HashSet<Lease> = record.numbered().flat_map(|(_, _, exchange)| leases_used(exchange)).collect();
    for (id, op, exchange) in record.numbered() {
        if let Some(revision) = exchange.revision() {
            *search.owed.entry(revision).or_default() += 1;
        }
        if let Some(revision) = exchange.past_read() {
            search.past_reads.entry(revision).or_default().push(id);
        }
        if !op.is_ok() && exchange.possible_actions().filter_map(Action::target).count() > 1 {
            search.leases_always_awaited.extend(leases_used(exchange));
        }
        let may_matter = match exchange.request {
            Request::Range(..) | Request::Txn(_) => false,
            Request::Grant(lease) => used_leases.contains(&lease),
            Request::Revoke(_) | Request::Compact(_) => true,
        };
        if !op.is_ok() && may_matter {
            search.pending_others.push(id);
        }
    }
    search.run(progress)
}

/// The leases whose existence can change what a request does.
fn leases_used(exchange: &Exchange) -> Vec<Lease> {
    match exchange.request {
        Request::Revoke(lease) => vec![lease],
        _ => exchange.leases_of_puts().collect(),
    }
}

impl<'r, 'a> Search<'r, 'a> {
    fn exchange(&self, id: OpId) -> &'r Exchange<'a> {
        self.record.exchange(id).expect("only requests are placed")
    }

    fn run(&mut self, progress: &mut Progress) -> Result<Option<Vec<OpId>>, Exhausted> {
        if let Some(read) = self.wrong_past_read() {
            progress.culprit = Some(read);
            return Ok(None);
        }
        let mut frames: Vec<Frame> = Vec::new();
        loop {
            let urgent = self.place_observers()?;
            if urgent.is_none() && self.store.revision() >= self.deliveries.last_revision {
                return Ok(Some(std::mem::take(&mut self.order)));
            }
            progress.revision = progress.revision.max(self.store.revision());
            progress.culprit =
                progress.culprit.into_iter().chain(urgent).max_by_key(|&id| self.record.history.op(id).ret);
            if !self.dead_ends.contains(&self.point()) {
                let (mark, placed, fingerprint) = (self.store.mark(), self.order.len(), self.fingerprint);
                frames.push(Frame { mark, placed, fingerprint, stage: Stage::Answered, moves: Vec::new() });
            }
            loop {
                let Some(frame) = frames.last_mut() else { return Ok(None) };
                self.go_back(frame);
                if self.take_next_move(frame)? {
                    break;
                }
                frames.pop();
                self.dead_ends.insert(self.point());
                self.meter.hold(self.dead_ends.capacity() * size_of::<(u128, Revision, Revision)>())?;
            }
        }
    }

    fn point(&self) -> (u128, Revision, Revision) {
        let mark = self.store.mark();
        (self.fingerprint, mark.revision, mark.compacted)
    }

    /// Places every operation that is legal now and can change nothing, now or later: none loses by going first.
    ///
    /// Returns the operation that must come soonest of those that are left, if any is.
    fn place_observers(&mut self) -> Result<Option<OpId>, Exhausted> {
        let (mut urgent, mut deadline, mut next) = (None, Op::NEVER, self.waiting.first());
        while let Some(id) = next {
            let (op, exchange) = (self.record.history.op(id), self.exchange(id));
            if op.call > deadline {
                break;
            }
            next = self.waiting.after(id);
            let is_placed = exchange.only_reads_at(self.store.revision()) && self.try_place(id)?;
            if !is_placed && op.ret < deadline {
                (urgent, deadline) = (Some(id), op.ret);
            }
        }
        Ok(urgent)
    }

    /// Goes on from `frame` in a way that has not been tried, if there is one.
    fn take_next_move(&mut self, frame: &mut Frame) -> Result<bool, Exhausted> {
        loop {
            while let Some(id) = frame.moves.pop() {
                if self.try_place(id)? {
                    return Ok(true);
                }
            }
            if frame.stage == Stage::Spent {
                return Ok(false);
            }
            frame.moves = self.moves(frame.stage)?;
            frame.moves.reverse();
            frame.stage = match frame.stage {
                Stage::Answered => Stage::SeenWrites,
                Stage::SeenWrites => Stage::PendingOthers,
                Stage::PendingOthers => Stage::UnseenWrites,
                Stage::UnseenWrites | Stage::Spent => Stage::Spent,
            };
        }
    }

    fn moves(&mut self, stage: Stage) -> Result<Vec<OpId>, Exhausted> {
        let (history, now) = (self.record.history, self.store.revision());
        let (mut ready, mut deadline, mut next) = (Vec::new(), Op::NEVER, self.waiting.first());
        while let Some(id) = next.filter(|&id| history.op(id).call < deadline) {
            ready.push(id);
            deadline = deadline.min(history.op(id).ret);
            next = self.waiting.after(id);
        }
        let is_ready = |id: OpId| !self.is_placed[id as usize] && history.op(id).call < deadline;
        Ok(match stage {
            Stage::Answered => {
                ready.retain(|&id| {
                    self.exchange(id).revision().is_none_or(|revision| revision == now || revision == now + 1)
                });
                // A compaction can only get in the way of others, so it waits until it must come.
                ready.sort_by_key(|&id| (self.exchange(id).revision().unwrap_or(Revision::MAX), history.op(id).ret));
                ready
            }
            Stage::PendingOthers => {
                // A pending compaction serves only to explain a refusal, and can wait until just before it. A revoke
                // that deletes nothing can wait for a put that it voids, and any other is tried among the writes.
                let (mut may_compact, mut awaited) = (false, Vec::new());
                for exchange in ready.iter().map(|&id| self.exchange(id)) {
                    may_compact |= matches!(exchange.answer, Some(Answer::Refused(Refusal::Compacted)));
                    awaited.extend(leases_used(exchange));
                }
                let is_useful = |id| match self.exchange(id).request {
                    Request::Compact(_) => may_compact,
                    Request::Revoke(lease) => awaited.contains(&lease) || self.leases_always_awaited.contains(&lease),
                    _ => true,
                };
                self.pending_others.iter().rev().copied().filter(|&id| is_ready(id) && is_useful(id)).collect()
            }
            _ if self.is_owed(now) || self.writers.maker(now + 1).is_some() => Vec::new(),
            _ if self.gaps.changed_key(now + 1).is_some() != (stage == Stage::SeenWrites) => Vec::new(),
            _ => {
                let (moves, work) = self.gaps.candidates(&mut self.store, is_ready);
                self.meter.spend(work as u64)?;
                moves
            }
        })
    }

    fn is_owed(&self, revision: Revision) -> bool {
        self.owed.get(&revision).is_some_and(|&count| count > 0)
    }

    /// A range that was asked for the store's present revision later on, and shows something else.
    fn wrong_past_read(&self) -> Option<OpId> {
        let reads = self.past_reads.get(&self.store.revision())?;
        reads.iter().copied().find(|&id| !self.store.shows(self.exchange(id)))
    }

    /// Appends `id` to the order, if it is legal and does not plainly lead nowhere.
    fn try_place(&mut self, id: OpId) -> Result<bool, Exhausted> {
        self.meter.spend(1)?;
        let (exchange, before) = (self.exchange(id), self.store.mark());
        let mut fits = self.store.admits(exchange);
        if fits && self.store.revision() > before.revision {
            let is_certain = exchange.made().is_some();
            fits = !self.is_owed(before.revision)
                && self.wrong_past_read().is_none()
                && self.deliveries.agree_with(self.store.revision(), self.store.changes_since(before))
                && (is_certain || self.writers.maker(self.store.revision()).is_none())
                && (is_certain || self.gaps.agrees(&self.store, self.store.changes_since(before)));
        }
        // A pending operation that changes nothing may as well not have happened.
        if !fits || (exchange.answer.is_none() && self.store.mark() == before) {
            self.store.rewind(before);
            return Ok(false);
        }
        self.fingerprint ^= scatter(id);
        for change in self.store.changes_since(before) {
            self.fingerprint ^= match *change {
                Change::Key { key, before, after } => scatter((key, before)) ^ scatter((key, after)),
                Change::Lease(lease) => scatter((lease, "lease")),
            };
        }
        self.order.push(id);
        self.is_placed[id as usize] = true;
        if exchange.answer.is_some() {
            self.waiting.remove(id);
        }
        if let Some(owed) = exchange.revision().and_then(|revision| self.owed.get_mut(&revision)) {
            *owed -= 1;
        }
        Ok(true)
    }

    fn go_back(&mut self, frame: &Frame) {
        while self.order.len() > frame.placed {
            let id = self.order.pop().expect("it is not empty");
            let exchange = self.exchange(id);
            self.is_placed[id as usize] = false;
            if exchange.answer.is_some() {
                self.waiting.restore(id);
            }
            if let Some(owed) = exchange.revision().and_then(|revision| self.owed.get_mut(&revision)) {
                *owed += 1;
            }
        }
        self.store.rewind(frame.mark);
        self.fingerprint = frame.fingerprint;
    }
}

/// 128 bits that stand for `part` of a point. A point's fingerprint is their exclusive or, so a step updates it at once.
fn scatter(part: impl Hash) -> u128 {
    let half = |seed| u128::from(FixedState::with_seed(seed).hash_one(&part));
    half(0x9e37_79b9_7f4a_7c15) << 64 | half(0x2545_f491_4f6c_dd1d)
}

/// The answered operations that are yet to be placed, by call, in a ring whose last slot stands for both ends.
struct Waiting {
    next: Vec<OpId>,
    previous: Vec<OpId>,
}

impl Waiting {
    fn of(record: &Record) -> Waiting {
        let end = record.exchanges.len() as OpId;
        let mut waiting = Waiting { next: vec![end; end as usize + 1], previous: vec![end; end as usize + 1] };
        for (id, ..) in record.numbered().filter(|(_, op, _)| op.is_ok()) {
            waiting.previous[id as usize] = waiting.previous[end as usize];
            waiting.restore(id);
        }
        waiting
    }

    fn end(&self) -> OpId {
        self.next.len() as OpId - 1
    }

    fn first(&self) -> Option<OpId> {
        self.after(self.end())
    }

    fn after(&self, id: OpId) -> Option<OpId> {
        Some(self.next[id as usize]).filter(|&next| next != self.end())
    }

    fn remove(&mut self, id: OpId) {
        let (previous, next) = (self.previous[id as usize], self.next[id as usize]);
        (self.next[previous as usize], self.previous[next as usize]) = (next, previous);
    }

    /// Undoes the last removal that has not been undone.
    fn restore(&mut self, id: OpId) {
        let (previous, next) = (self.previous[id as usize], self.next[id as usize]);
        (self.next[previous as usize], self.previous[next as usize]) = (id, id);
    }
}
