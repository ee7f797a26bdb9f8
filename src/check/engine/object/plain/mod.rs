//! The plain search: depth first, with a cache of the configurations that it has seen (Wing and Gong; Lowe).
//!
//! This is Porcupine's algorithm, and needs nothing but the model's `step`. A *configuration* is a state, together with
//! the operations that are *open*: called, and yet to take effect. A move applies one open operation. Operations that
//! are called before the first open one returns are then opened in turn.
//!
//! ```text
//! write 1  |-------|              1. write 1, write 2: the state is 2, and the read is stuck.
//! write 2    |-------|            2. Go back. write 2, write 1, read 1: done.
//! read 1               |-----|
//! ```
//!
//! - A read is applied as soon as it is legal. It changes nothing, so no order is lost.
//! - If the model does not say which operations are reads, one that is legal and changes nothing is applied too, but
//!   stays open as *optional*. It can then be dropped when it returns, or moved to a later state that it does change.
//! - Of two identical open operations, only the one that returns first is tried.
//! - The operation that must take effect soonest is tried first. Lists in results can tell more; see [`results`].
//! - Pending operations are tried only once the search is stuck; see [`agenda`].
//! - A configuration is as large as the operations in flight, and those far behind are forgotten with their states. If
//!   the search then runs out of moves, it starts again breadth first, where nothing that is left behind is needed.

mod agenda;
mod results;

use std::cell::Cell;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashSet;
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::cut::Timed;
use super::pending::{Cursor, Ledger, Pools, Usage};
use super::trail::{Link, Placed, ROOT, Trail};
use super::{Decision, Object};
use crate::check::engine::schedule::Search;
use crate::check::model::{Class, Effect, HintedHistory, Machine, Outcomes, StateId, strings};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::OpId;
use agenda::{Agenda, Moves, NodeId, Score};

/// The memory at which old configurations are first forgotten.
const FIRST_COLLECTION_BYTES: usize = 4 << 20;
/// How far back the search can then still go, in operations.
const KEPT_DEPTH: u32 = 512;
/// The search holds its memory while other strategies run, so it may take only one part in this many of the budget.
const MEMORY_SHARE: u64 = 4;
/// A move costs one more search state for each this many open operations.
const OPEN_PER_STATE: u64 = 16;

/// Which open operation is tried first. Each is lucky on other histories.
#[derive(Clone, Copy)]
pub(super) enum FirstTry {
    EarliestReturn,
    EarliestCall,
}

/// After each turn, `furthest` is at least the position of the latest return that the search has come up to.
pub(super) fn start<'a>(object: Object<'a>, first_try: FirstTry, furthest: &'a Cell<u32>) -> Search<'a, Decision> {
    let mut search = Plain::new(object, first_try);
    Box::new(move |budget| {
        let ended = search.run(budget);
        if let Some(obstacle) = search.operations.get(search.agenda.record() as usize) {
            furthest.set(furthest.get().max(obstacle.timed.deadline));
        }
        ended.map(Some)
    })
}

/// An ok operation.
struct Operation {
    timed: Timed,
    class: Class,
    is_read: bool,
    /// Moves are tried in order of this.
    rank: u32,
}

#[derive(Clone, Copy)]
struct Open {
    /// An index into [`Plain::operations`].
    index: u32,
    /// It has been applied in a state that it did not change.
    is_optional: bool,
}

#[derive(Clone)]
struct Configuration {
    state: StateId,
    /// In order of their returns.
    open: SmallVec<[Open; 6]>,
    /// How many operations have been opened.
    called: u32,
    used: Usage,
    /// The order that led here.
    trail: Link,
    score: Score,
}

/// A configuration, and how far its moves have been tried.
struct Node {
    configuration: Configuration,
    hash: u64,
    /// The moves of a lower [rank](Plain::rank) have been tried.
    next_rank: u64,
    /// How many of those were legal.
    legal_moves: u32,
    /// The pools that are left to try, and how many have been.
    pools: Option<Cursor>,
    pools_tried: u32,
}

struct Plain<'a> {
    hinted: &'a HintedHistory<'a>,
    machine: Box<dyn Machine + 'a>,
    /// In order of their returns.
    operations: Vec<Operation>,
    /// Their indices in order of their calls.
    by_call: Vec<u32>,
    pools: Pools,
    /// The classes that have been seen to change a state. `None` if the model says which operations are reads.
    known_updates: Option<HashSet<Class>>,

    nodes: Vec<Node>,
    seen: HashTable<NodeId>,
    agenda: Agenda,
    ledger: Ledger,
    trail: Trail,
    /// The end of a legal order of all operations, once one is found.
    found: Option<Link>,
    /// Whether some move was forgotten before it was tried.
    has_forgotten_moves: bool,
    kept_depth: u32,
    collect_at: usize,
    /// The memory that long lists of open operations take.
    spilled_bytes: usize,
}

impl<'a> Plain<'a> {
    fn new(Object { hinted, key, ops }: Object<'a>, first_try: FirstTry) -> Plain<'a> {
        let all = ops.iter().map(|&op| Timed::of(hinted.history, op));
        let (pending, completed): (Vec<Timed>, Vec<Timed>) = all.partition(Timed::is_pending);
        let mut by_return: Vec<u32> = (0..completed.len() as u32).collect();
        by_return.sort_by_key(|&at| completed[at as usize].deadline);
        let mut by_call = vec![0; completed.len()];
        let mut operations = Vec::with_capacity(completed.len());
        for at in by_return {
            let timed = completed[at as usize];
            let class = hinted.class(timed.op).expect("an impossible result is refuted before any search");
            let index = operations.len() as u32;
            by_call[at as usize] = index;
            let rank = match first_try {
                FirstTry::EarliestReturn => index,
                FirstTry::EarliestCall => at,
            };
            operations.push(Operation { timed, class, is_read: hinted.is_read_only(timed.op), rank });
        }
        if let FirstTry::EarliestReturn = first_try
            && hinted.is_opaque
            && let Some(order) = results::likely_order(hinted.history, &completed)
        {
            for (at, rank) in order.into_iter().zip(0..) {
                operations[by_call[at] as usize].rank = rank;
            }
        }
        let declares_reads = operations.iter().any(|operation| operation.is_read);
        let mut search = Plain {
            hinted,
            machine: strings::machine(hinted, key, ops.iter().copied()),
            pools: Pools::new(hinted, &pending, operations.iter().map(|operation| operation.timed)),
            operations,
            by_call,
            known_updates: if declares_reads { None } else { Some(HashSet::default()) },
            nodes: Vec::new(),
            seen: HashTable::new(),
            agenda: Agenda::default(),
            ledger: Ledger::default(),
            trail: Trail::default(),
            found: None,
            has_forgotten_moves: false,
            kept_depth: KEPT_DEPTH,
            collect_at: FIRST_COLLECTION_BYTES,
            spilled_bytes: 0,
        };
        search.enter_initial_state();
        search
    }

    fn enter_initial_state(&mut self) {
        let (open, used, score) = Default::default();
        let start = Configuration { state: self.machine.initial(), open, called: 0, used, trail: ROOT, score };
        self.open_more_and_store(start, self.trail.len());
    }

    fn run(&mut self, budget: &Budget) -> Result<Decision, Exhausted> {
        let mut meter = budget.meter();
        loop {
            if let Some(end) = self.found {
                return Ok(Decision::Order(self.order(end)));
            }
            let Some((node, moves)) = self.agenda.next() else {
                if !self.has_forgotten_moves {
                    return Ok(Decision::refuted(self.operations[self.agenda.record() as usize].timed.op, []));
                }
                self.restart_breadth_first();
                continue;
            };
            let breadth = self.nodes[node as usize].configuration.open.len() as u64;
            match moves {
                Moves::Completed => self.try_completed(node),
                Moves::Pending => self.try_pending(node),
            }
            if self.bytes() > self.collect_at {
                self.forget_old_nodes();
                let most_bytes = (budget.limits().max_memory / MEMORY_SHARE) as usize;
                if self.bytes() > most_bytes / 2 {
                    return Err(Exhausted::Memory);
                }
                self.collect_at = self.collect_at.max(2 * self.bytes());
            }
            meter.spend(1 + breadth / OPEN_PER_STATE + self.machine.take_work())?;
        }
    }

    /// Makes the next untried move of an ok operation.
    fn try_completed(&mut self, node: NodeId) {
        let Some((rank, at)) = self.next_move(&self.nodes[node as usize]) else { return self.agenda.remove() };
        let Node { configuration: from, next_rank, legal_moves, .. } = &mut self.nodes[node as usize];
        *next_rank = rank + 1;
        let Open { index, is_optional } = from.open[at];
        let Operation { timed, class, .. } = self.operations[index as usize];
        let mut states = Outcomes::new();
        if rank != DROP {
            states = self.machine.apply(from.state, class, self.hinted.effect(timed.op));
            states.retain(|state| !is_optional || *state != from.state);
            if states.is_empty() {
                return;
            }
        }
        let mut next = from.clone();
        next.open.remove(at);
        next.score.discrepancies += *legal_moves;
        *legal_moves += 1;
        let mut score_of_next_move = next.score;
        score_of_next_move.discrepancies += 1;
        self.agenda.demote(score_of_next_move);
        if rank == DROP {
            return self.open_more_and_store(next, self.trail.len());
        }
        for state in states {
            self.enter(timed, Configuration { state, ..next.clone() });
        }
    }

    /// The untried move of the lowest rank, with the place of its operation among the open ones.
    fn next_move(&self, node: &Node) -> Option<(u64, usize)> {
        let open = &node.configuration.open;
        let mut least_rank = node.next_rank;
        if least_rank == DROP && open[0].is_optional {
            return Some((DROP, 0));
        }
        loop {
            let updates = open.iter().zip(0..).filter(|(it, _)| !self.operations[it.index as usize].is_read);
            let ranked = updates.map(|(&it, at)| (self.rank(it), at));
            let (rank, at) = ranked.filter(|&(rank, _)| rank >= least_rank).min()?;
            if !open[..at].iter().any(|&earlier| self.can_stand_in(earlier, open[at])) {
                return Some((rank, at));
            }
            least_rank = rank + 1;
        }
    }

    /// Moves are tried in order of rank. An optional operation is most likely a read, so it comes last.
    fn rank(&self, open: Open) -> u64 {
        let rank = DROP + 1 + u64::from(self.operations[open.index as usize].rank);
        if open.is_optional { rank + self.operations.len() as u64 } else { rank }
    }

    /// Whether an order that has `later` next stays legal if the two change places.
    fn can_stand_in(&self, earlier: Open, later: Open) -> bool {
        self.operations[earlier.index as usize].class == self.operations[later.index as usize].class
            && (later.is_optional || !earlier.is_optional)
    }

    /// Makes the next untried move of a pending operation.
    fn try_pending(&mut self, id: NodeId) {
        self.agenda.remove();
        let node = &mut self.nodes[id as usize];
        let Configuration { state: before, used, score, ref open, .. } = node.configuration;
        let now = self.operations[open[0].index as usize].timed.deadline;
        let cursor = node.pools.get_or_insert_with(|| self.pools.live_at(now));
        let Some(number) = self.pools.next(cursor) else { return };
        let rank = node.pools_tried;
        node.pools_tried += 1;
        self.agenda.add_pending(id, score, rank + 1);

        let pool = &self.pools.all[number as usize];
        let Some(&unused) = pool.ops.get(self.ledger.count(used, number) as usize) else { return };
        // An identical ok operation can go in its place, and the pending one keeps for later.
        if unused.call >= now || open.iter().any(|it| self.operations[it.index as usize].class == pool.class) {
            return;
        }
        for state in self.machine.apply(before, pool.class, pool.effect) {
            if state != before {
                let (used, score) = (self.ledger.plus(used, number), score.after_guess(rank));
                let next = Configuration { state, used, score, ..self.nodes[id as usize].configuration.clone() };
                self.enter(unused, next);
            }
        }
    }

    /// Goes on to a configuration whose state `update` has just left, and applies the reads that are legal in it.
    fn enter(&mut self, update: Timed, mut next: Configuration) {
        let trail_length = self.trail.len();
        next.trail = self.trail.push(next.trail, update.op, Placed::Last);
        let mut at = 0;
        while at < next.open.len() {
            let applied = self.apply_if_read(&mut next, at);
            if applied != Applied::No && update.is_pending() {
                next.score.confirm_guesses();
            }
            if applied != Applied::Closed {
                at += 1;
            }
        }
        self.open_more_and_store(next, trail_length);
    }

    /// Applies the open operation at `at`, if it is legal and leaves the state as it is.
    fn apply_if_read(&mut self, configuration: &mut Configuration, at: usize) -> Applied {
        let (Open { index, is_optional }, state) = (configuration.open[at], configuration.state);
        let Operation { timed, class, is_read, .. } = self.operations[index as usize];
        let effect = self.hinted.effect(timed.op);
        let applied = if is_read && self.machine.sees(state, class, effect) {
            configuration.open.remove(at);
            Applied::Closed
        } else if let Some(known_updates) = &mut self.known_updates
            && effect == Effect::Other
            && !is_optional
            && !known_updates.contains(&class)
        {
            let outcomes = self.machine.apply(state, class, effect);
            if outcomes.iter().any(|&outcome| outcome != state) {
                known_updates.insert(class);
            }
            if !outcomes.contains(&state) {
                return Applied::No;
            }
            configuration.open[at].is_optional = true;
            Applied::Optional
        } else {
            return Applied::No;
        };
        configuration.trail = self.trail.push(configuration.trail, timed.op, Placed::Last);
        applied
    }

    /// Opens every operation that is called before the first open one returns. If the result is nothing new, the trail
    /// is cut back to `trail_length`.
    fn open_more_and_store(&mut self, mut next: Configuration, trail_length: usize) {
        while let Some(&index) = self.by_call.get(next.called as usize) {
            let call = self.operations[index as usize].timed.call;
            if next.open.first().is_some_and(|first| self.operations[first.index as usize].timed.deadline < call) {
                break;
            }
            let at = next.open.partition_point(|other| other.index < index);
            next.open.insert(at, Open { index, is_optional: false });
            next.called += 1;
            self.apply_if_read(&mut next, at);
        }
        if next.open.is_empty() {
            self.found = Some(next.trail);
        } else if !self.store(next) {
            self.trail.truncate(trail_length);
        }
    }

    /// Stores a configuration and lists its moves, unless one that has been seen dominates it.
    fn store(&mut self, mut configuration: Configuration) -> bool {
        let hash = self.hash(&configuration);
        let is_dominated = self.seen.iter_hash(hash).any(|&other| {
            let other = &self.nodes[other as usize].configuration;
            owes_no_more(&self.operations, other, &configuration)
                && self.ledger.is_within(other.used, configuration.used)
        });
        if is_dominated {
            return false;
        }
        let (id, first) = (self.nodes.len() as NodeId, configuration.open[0].index);
        configuration.score.depth = first;
        self.agenda.add(id, &mut configuration.score);
        if self.pools.any_called(self.operations[first as usize].timed.deadline) {
            self.agenda.add_pending(id, configuration.score, 0);
        }
        self.spilled_bytes += spilled_bytes(&configuration);
        self.nodes.push(Node { configuration, hash, next_rank: DROP, legal_moves: 0, pools: None, pools_tried: 0 });
        self.seen.insert_unique(hash, id, |&id| self.nodes[id as usize].hash);
        true
    }

    /// A hash of all that two configurations share if one dominates the other.
    fn hash(&self, configuration: &Configuration) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        (configuration.state, configuration.called).hash(&mut hasher);
        for open in &configuration.open {
            if !self.operations[open.index as usize].is_read {
                open.index.hash(&mut hasher);
            }
        }
        hasher.finish()
    }

    /// The operations on the trail up to `end`. One that was moved to a later state is on it twice.
    fn order(&self, end: Link) -> Vec<OpId> {
        let mut order = self.trail.order(end);
        if self.known_updates.is_some() {
            let mut placed = HashSet::default();
            order.reverse();
            order.retain(|&op| placed.insert(op));
            order.reverse();
        }
        order
    }

    fn bytes(&self) -> usize {
        // The cache and the agenda take about as much again as the nodes.
        let nodes = 2 * size_of_val(&*self.nodes) + self.spilled_bytes;
        nodes + self.machine.bytes() + self.trail.bytes() + self.ledger.bytes()
    }

    /// Forgets the configurations that are far behind, and the states and orders that only they refer to.
    fn forget_old_nodes(&mut self) {
        let depth_of = |node: NodeId| self.nodes[node as usize].configuration.score.depth;
        let shallowest_listed = self.agenda.nodes().map(depth_of).min().unwrap_or(0);
        let horizon = shallowest_listed.max(self.agenda.record().saturating_sub(self.kept_depth));
        self.has_forgotten_moves |= horizon > shallowest_listed;

        let mut new_ids = Vec::with_capacity(self.nodes.len());
        let mut kept = 0;
        self.nodes.retain(|node| {
            let is_kept = node.configuration.score.depth >= horizon;
            new_ids.push(is_kept.then_some(kept));
            kept += NodeId::from(is_kept);
            is_kept
        });
        self.agenda.renumber(&new_ids);
        self.seen.clear();
        for (node, id) in self.nodes.iter().zip(0..) {
            self.seen.insert_unique(node.hash, id, |&id| self.nodes[id as usize].hash);
        }
        self.spilled_bytes = self.nodes.iter().map(|node| spilled_bytes(&node.configuration)).sum();
        self.machine.retain(&mut self.nodes.iter().map(|node| node.configuration.state));
        let ends = self.nodes.iter_mut().map(|node| &mut node.configuration.trail).chain(&mut self.found);
        self.trail.compact(ends.collect());
    }

    fn restart_breadth_first(&mut self) {
        self.nodes.clear();
        self.seen.clear();
        self.agenda = Agenda::breadth_first();
        (self.has_forgotten_moves, self.kept_depth) = (false, u32::MAX);
        self.enter_initial_state();
    }
}

/// The rank of the move that drops the first open operation, if that is optional.
const DROP: u64 = 0;

#[derive(PartialEq, Eq)]
enum Applied {
    No,
    Optional,
    Closed,
}

/// Whether `first` differs from `second` only in having applied more operations that changed nothing.
fn owes_no_more(operations: &[Operation], first: &Configuration, second: &Configuration) -> bool {
    if first.state != second.state || first.called != second.called {
        return false;
    }
    let mut own = first.open.iter().peekable();
    for other in &second.open {
        let is_no_worse = match own.next_if(|own| own.index == other.index) {
            Some(own) => own.is_optional || !other.is_optional,
            None => operations[other.index as usize].is_read,
        };
        if !is_no_worse {
            return false;
        }
    }
    own.next().is_none()
}

fn spilled_bytes(configuration: &Configuration) -> usize {
    if configuration.open.spilled() { configuration.open.capacity() * size_of::<Open>() } else { 0 }
}
