//! Builds an execution at any level from read-committed up, choosing each read's writer as well as the order.
//!
//! It runs on [`order`](crate::check::engine::order). The candidate execution is a topological order of the dependency
//! graph. It is replayed, and the first fault is repaired by deciding a variable: that a read saw a certain write, or
//! that one version precedes another. The replay then resumes from the first transaction that moved. The search ends
//! with an execution, or with a proof by cases.
//!
//! For example, T1 and T2 both write `x = 1`, T3 writes `x = 2`, and the order is T1, T3, T4, T2. If T4 read 1, the
//! replay fails there. The solver supposes that T4 saw T2's write, which is nearest, and the `wr` edge moves T2 before T4.
//!
//! | Module | Job |
//! |---|---|
//! | `pace` | The first order, for a history with sessions and no times |
//! | `tables`, `timeline` | The reads, and the writes that each could have seen |
//! | `theory` | The variables, the edges that they add, and the cases of a proof |
//! | `registers`, `lists` | Whether one transaction's steps fit the order, and how to repair them |
//! | `obligations` | The same for the writes that a level obliges a read to see |
//!
//! Without times, the reads of registers are taken up in stages, those with the fewest possible sources first. They
//! are the likeliest to be guessed right, and they constrain the order for the rest.
//!
//! A pending transaction that no read is sure to have seen starts asleep: the replay passes over it, as if it had
//! aborted. It wakes when it is supposed to be a source, and may sleep again once it is not.

mod lists;
mod obligations;
pub(super) mod pace;
mod registers;
mod tables;
mod theory;
mod timeline;

use super::decide::Evidence;
use super::dependencies::{Dependencies, Link, Shape};
use super::versions::{VersionId, Versions};
use crate::check::engine::graph::{NONE, Node, topological_order};
use crate::check::engine::order::{Backtracking, IncrementalOrder, OrderSolver, Stop, Theory};
use crate::kernel::budget::{Budget, Exhausted, Meter};
use crate::kernel::history::{OpId, Status};
use crate::kernel::transactions::{Commits, Isolation, MustSee, TransactionProof, Visibility};
use tables::{ChoiceId, Tables, WriteId};
use theory::{Claim, Premise};

/// What the search ends with.
pub(super) enum Solution {
    Execution(TransactionProof),
    Refuted(Evidence),
}

/// Why the replay does not go on to the next transaction.
enum Interruption {
    /// Something changed, and it must resume from its cursor.
    Repaired,
    Stopped(Stop),
}

impl From<Stop> for Interruption {
    fn from(stop: Stop) -> Interruption {
        Interruption::Stopped(stop)
    }
}

impl From<Exhausted> for Interruption {
    fn from(exhausted: Exhausted) -> Interruption {
        Interruption::Stopped(exhausted.into())
    }
}

/// Waking a pending transaction counts as moving another this many places: more than concurrency usually explains.
const WAKING_COST: u32 = 200;
/// One place more for every so many transactions since its call, as a timeout seldom takes effect much later.
const CALLS_PER_PLACE: u32 = 16;

/// A source that is ruled out only by earlier guesses is tried again if it is this many places nearer than any other.
const REOPENING_MARGIN: u32 = 100;
/// Weighing this many possible sources counts as one search state.
const CANDIDATES_PER_STATE: u64 = 8;
/// Each stage takes up reads with at least one part in this many more possible sources than the one before.
const STAGE_GROWTH_DIVISOR: usize = 5;

/// Decides `isolation`, which must forbid no direct anomaly here. `dependencies` must count every pending
/// transaction as committed. The search starts near `start`, a topological order of the level's recorded edges.
pub(super) fn solve(
    dependencies: &Dependencies,
    isolation: Isolation,
    start: &[Node],
    budget: &Budget,
) -> Result<Solution, Exhausted> {
    let shape = dependencies.shape(isolation);
    let graph = dependencies.graph(shape);
    let order = topological_order(&graph, with_pending(dependencies, shape, start).into_iter());
    let order = order.expect("no edge leaves a pending transaction that nobody saw, so it closes no cycle");
    let tables = Tables::new(dependencies, isolation);
    let mut meter = budget.meter();
    meter.hold(graph.bytes() + tables.bytes() + dependencies.versions.bytes())?;
    let backtracking = if is_staged(dependencies, isolation) || shape.realtime {
        Backtracking::Backjumping
    } else {
        Backtracking::Chronological
    };
    let search = OrderSolver::new(&graph, order, backtracking);
    let mut solver = Solver::new(dependencies, isolation, &tables, search, budget);
    loop {
        match solver.replay() {
            Ok(()) => match solver.least_deferred.take() {
                Some(ambiguity) => {
                    solver.most_ambiguity =
                        ambiguity.max(solver.most_ambiguity + solver.most_ambiguity / STAGE_GROWTH_DIVISOR);
                    solver.rewind(0);
                }
                None => return Ok(Solution::Execution(solver.witness())),
            },
            Err(Interruption::Repaired) => {}
            Err(Interruption::Stopped(Stop::Refuted(contradiction))) => {
                return Ok(Solution::Refuted(solver.evidence(contradiction)));
            }
            Err(Interruption::Stopped(Stop::Exhausted(exhausted))) => return Err(exhausted),
        }
    }
}

/// Whether the reads are taken up in stages.
fn is_staged(dependencies: &Dependencies, isolation: Isolation) -> bool {
    dependencies.untimed.is_some() && !dependencies.recorded.lists && isolation.reads_snapshots()
}

/// The nodes of `start`, with each pending transaction that nobody saw put where it was called.
fn with_pending(dependencies: &Dependencies, shape: Shape, start: &[Node]) -> Vec<Node> {
    let is_unseen =
        |id: &OpId| dependencies.op(*id).status == Status::Pending && !dependencies.versions.observed.contains(id);
    let mut unseen = (0..dependencies.versions.committed.len() as OpId).filter(is_unseen).peekable();
    let mut nodes = Vec::with_capacity(start.len());
    for &node in start {
        let Some(op) = shape.layout.transaction(node).filter(|&op| dependencies.op(op).is_ok()) else { continue };
        nodes.push(node);
        while let Some(pending) = unseen.next_if(|&pending| pending < op) {
            nodes.push(shape.layout.commit(pending));
        }
    }
    nodes
}

struct Solver<'a> {
    dependencies: &'a Dependencies<'a>,
    versions: &'a Versions,
    tables: &'a Tables,
    isolation: Isolation,
    must_see: Option<MustSee>,
    shape: Shape,
    search: OrderSolver<'a, Self>,
    /// By choice: the write that is supposed to be its source.
    chosen: Vec<Option<WriteId>>,
    /// By transaction: of how many choices it is the supposed source.
    times_chosen: Vec<u32>,
    /// The place in the order up to which the replay holds.
    cursor: u32,
    /// The most possible sources that a read which is replayed at this stage has.
    most_ambiguity: usize,
    /// The fewest among those of the reads that this stage has passed over.
    least_deferred: Option<usize>,
    store: Store,
    /// By read that has been replayed: the version that it saw.
    seen: Vec<VersionId>,
    /// By transaction: it failed, or is pending and taken as aborted for now.
    is_asleep: Vec<bool>,
    walk: obligations::Walk,
    meter: Meter<'a>,
}

/// The versions that the replay has installed.
struct Store {
    /// By key, the initial version first.
    logs: Vec<Vec<VersionId>>,
    /// By version: its index in its key's log, or [`NONE`].
    places: Vec<u32>,
    /// All but the initial ones, in order.
    installed: Vec<VersionId>,
    /// By key that holds a list: its appends.
    appends: Vec<Vec<WriteId>>,
    /// By installed version of a list: how many appends precede it.
    offsets: Vec<u32>,
}

impl<'a> Solver<'a> {
    fn new(
        dependencies: &'a Dependencies<'a>,
        isolation: Isolation,
        tables: &'a Tables,
        search: OrderSolver<'a, Self>,
        budget: &'a Budget,
    ) -> Solver<'a> {
        let versions = &dependencies.versions;
        let mut places = vec![NONE; versions.all.len()];
        for key in &versions.keys {
            places[key.initial as usize] = 0;
        }
        let store = Store {
            logs: versions.keys.iter().map(|key| vec![key.initial]).collect(),
            places,
            installed: Vec::new(),
            appends: vec![Vec::new(); versions.keys.len()],
            offsets: vec![0; versions.all.len()],
        };
        let is_asleep = versions.committed.iter().zip(&tables.may_sleep).map(|(&commits, &may)| may || !commits);
        Solver {
            dependencies,
            versions,
            tables,
            isolation,
            must_see: isolation.must_see(),
            shape: dependencies.shape(isolation),
            search,
            chosen: vec![None; tables.choices.len()],
            times_chosen: vec![0; tables.may_sleep.len()],
            cursor: 0,
            most_ambiguity: if is_staged(dependencies, isolation) { 1 } else { usize::MAX },
            least_deferred: None,
            store,
            seen: vec![NONE; tables.reads.len()],
            is_asleep: is_asleep.collect(),
            walk: obligations::Walk::new(versions.committed.len()),
            meter: budget.meter(),
        }
    }

    #[inline]
    fn order(&self) -> &IncrementalOrder<'a, Link> {
        &self.search.order
    }

    /// Replays from the cursor to the end, unless it meets a fault.
    fn replay(&mut self) -> Result<(), Interruption> {
        self.rewind(NONE);
        while let Some(&version) = self.store.installed.last()
            && self.commit_position(version) >= self.cursor
        {
            let key = self.versions.get(version).key as usize;
            self.store.installed.pop();
            self.store.logs[key].pop();
            self.store.places[version as usize] = NONE;
            self.store.appends[key].truncate(self.store.offsets[version as usize] as usize);
        }
        self.charge()?;
        self.meter.hold(self.search.bytes())?;
        while let Some(&node) = self.order().nodes().get(self.cursor as usize) {
            if let Some(op) = self.shape.layout.transaction(node)
                && node == self.shape.layout.commit(op)
                && !self.is_asleep[op as usize]
            {
                self.meter.spend(1)?;
                self.run(op)?;
            }
            self.cursor += 1;
        }
        Ok(())
    }

    /// Checks a whole transaction where it commits. All that committed before its snapshot has been replayed.
    fn run(&mut self, op: OpId) -> Result<(), Interruption> {
        let lists = self.dependencies.recorded.lists;
        for &version in &self.versions.by_transaction().writes[op] {
            let log = &mut self.store.logs[self.versions.get(version).key as usize];
            let previous = log[log.len() - 1];
            self.store.places[version as usize] = log.len() as u32;
            log.push(version);
            self.store.installed.push(version);
            if lists {
                self.append(version)?;
            }
            let must_see_previous =
                self.isolation.visibility == Visibility::Snapshot && !self.tables.is_new_row[version as usize];
            if must_see_previous && !self.is_in_snapshot(previous, op) {
                self.put_to_sleep(previous)?;
                self.put_to_sleep(version)?;
                return self.impose(self.overwrite(previous, version));
            }
        }
        for read in self.tables.reads_of(op) {
            if lists {
                self.seen[read] = self.read_list(read)?;
                continue;
            }
            let ambiguity = self.tables.ambiguity(read as ChoiceId);
            if ambiguity <= self.most_ambiguity {
                self.seen[read] = self.read_register(read)?;
            } else if self.least_deferred.is_none_or(|least| ambiguity < least) {
                self.least_deferred = Some(ambiguity);
            }
        }
        self.check_obligations(op)
    }

    /// Makes the replay resume no later than `position`, or than the first node that has moved.
    fn rewind(&mut self, position: u32) {
        self.cursor = self.cursor.min(position).min(self.search.order.take_first_moved());
    }

    /// Where a version that is not an initial one commits.
    #[inline]
    fn commit_position(&self, version: VersionId) -> u32 {
        self.order().position(self.shape.layout.commit(self.versions.writer(version)))
    }

    /// Whether `version` commits before the node `reader`, which is a transaction's snapshot or its commit.
    #[inline]
    fn is_in_snapshot(&self, version: VersionId, reader: Node) -> bool {
        self.versions.writer(version) == NONE || self.commit_position(version) < self.order().position(reader)
    }

    fn is_installed(&self, version: VersionId) -> bool {
        self.store.places[version as usize] != NONE
    }

    /// The version that follows an installed one, unless that is the last so far or `reader` wrote it.
    fn first_missed(&self, version: VersionId, reader: OpId) -> Option<VersionId> {
        let log = &self.store.logs[self.versions.get(version).key as usize];
        let next = *log.get(self.store.places[version as usize] as usize + 1)?;
        (self.versions.writer(next) != reader).then_some(next)
    }

    /// That `earlier` precedes `later`. For a list both must be installed in that order.
    fn overwrite(&self, earlier: VersionId, later: VersionId) -> Claim {
        let listed = if self.dependencies.recorded.lists { self.listed_order(earlier, later) } else { None };
        listed.unwrap_or_else(|| self.unlisted_order(earlier, later))
    }

    /// That `read` saw `version`, which for a list must be installed.
    fn sight(&self, read: usize, version: VersionId) -> Claim {
        if self.dependencies.recorded.lists {
            self.list_sight(read, version)
        } else {
            self.register_sight(read, version)
        }
    }

    /// That `read`, which saw the version `seen`, missed the later one `missed`.
    fn miss(&self, read: usize, seen: VersionId, missed: VersionId) -> Claim {
        if self.dependencies.recorded.lists {
            self.list_miss(read, missed)
        } else {
            self.register_miss(read, seen, missed)
        }
    }

    /// Supposes the source of `choice` that is cheapest by `cost`, among those that have not been ruled out. If one
    /// that has is much cheaper, the earlier guesses give way to it: a far-fetched source disturbs the order for good.
    fn choose(&mut self, choice: ChoiceId, cost: impl Fn(&Self, WriteId) -> u32) -> Interruption {
        let candidates = self.tables.candidates(self.dependencies, self.isolation, choice);
        let (mut best, mut least) = (None, u32::MAX);
        let (mut barred, mut least_barred) = (None, u32::MAX);
        let now = self.shape.layout.transaction(self.order().nodes()[self.cursor as usize]).unwrap_or(0);
        // The latest is usually the cheapest, so starting there spares most of the lookups below.
        for &write in candidates.iter().rev() {
            let writer = self.tables.writes[write as usize].at.op;
            let cost = match self.is_asleep.get(writer as usize) {
                Some(true) => WAKING_COST + now.abs_diff(writer) / CALLS_PER_PLACE,
                _ => cost(self, write),
            };
            if cost > least {
                continue;
            } else if self.value(Premise::Source(choice, write)) != Some(false) {
                (best, least) = (Some(write), cost);
            } else if cost <= least_barred && self.may_reopen(Premise::Source(choice, write)) {
                (barred, least_barred) = (Some(write), cost);
            }
        }
        if let Some(write) = barred
            && least.saturating_sub(least_barred) > REOPENING_MARGIN
        {
            let literal = self.literal(Premise::Source(choice, write));
            if self.reopen(literal) {
                best = Some(write);
            }
        }
        if let Err(exhausted) = self.meter.spend(candidates.len() as u64 / CANDIDATES_PER_STATE) {
            return exhausted.into();
        }
        match best {
            Some(write) => self.suppose(&[Premise::Source(choice, write)]).err().unwrap_or(Interruption::Repaired),
            None => self.refute_sourceless(choice, &candidates),
        }
    }

    /// Takes the writer of `version` as aborted, if it is pending and nothing is supposed to have seen it.
    fn put_to_sleep(&mut self, version: VersionId) -> Result<(), Interruption> {
        let op = self.versions.writer(version);
        if self.tables.may_sleep.get(op as usize) != Some(&true) || self.times_chosen[op as usize] > 0 {
            return Ok(());
        }
        self.is_asleep[op as usize] = true;
        self.rewind(self.commit_position(version));
        Err(Interruption::Repaired)
    }

    /// Has `op` commit, if it is asleep: just before the node at `position`, if it is free to move there.
    fn wake(&mut self, op: OpId, position: u32) {
        if self.is_asleep.get(op as usize) != Some(&true) {
            return;
        }
        self.is_asleep[op as usize] = false;
        self.rewind(NONE);
        let commit = self.shape.layout.commit(op);
        let has_successors = self.order().has_added_successors(op) || self.order().has_added_successors(commit);
        if !has_successors && self.order().position(commit) < position {
            let mut before = position;
            for node in if commit == op { vec![op] } else { vec![commit, op] } {
                // The replay passed over the node, so it still holds for those that close the gap.
                self.cursor -= u32::from(self.order().position(node) < self.cursor);
                before = self.search.order.postpone(node, before);
            }
        }
        self.rewind(self.order().position(commit));
    }

    fn witness(&self) -> TransactionProof {
        let layout = self.shape.layout;
        let mut order = Vec::new();
        for &node in self.order().nodes() {
            if let Some(op) = layout.transaction(node)
                && !self.is_asleep[op as usize]
                && (node == layout.commit(op) || self.isolation.is_scheduled())
            {
                order.push(op);
            }
        }
        if self.isolation.visibility == Visibility::Snapshot {
            return TransactionProof::Snapshots(order);
        } else if self.isolation.is_scheduled() {
            return TransactionProof::Serial(order);
        }
        let mut sources = Vec::new();
        if !self.dependencies.recorded.lists {
            for (choice, &version) in (0..).zip(&self.seen) {
                let is_read = self.tables.reads[choice as usize].kind.is_read();
                if is_read && self.tables.choices[choice as usize].sole.is_none() {
                    sources.push(self.tables.source(choice, version));
                }
            }
        }
        TransactionProof::Commits(Commits { order, sources })
    }
}
