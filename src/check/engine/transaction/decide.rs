//! Decides one level: by direct anomalies, then by the graph of recorded edges, and then by `strategies`.

use std::cell::OnceCell;

use super::dependencies::{Dependencies, Shape};
use super::strategies::{self, Start};
use super::versions::Accesses;
use super::{cycles, naming, search, visibility, wording};
use crate::check::engine::graph::Node;
use crate::check::engine::schedule::Selection;
use crate::check::outcome::{Conclusion, GraphStats};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{OpId, Status};
use crate::kernel::transactions::{
    Case, Commits, DirectAnomaly, Isolation, Precedence, Refutation, StepId, TransactionProof, Transactions, Visibility,
};
use crate::kernel::verdict::{Reason, Undecided};

/// The two steps that every level begins with, as `decided_by` names them.
const DIRECT_ANOMALY: &str = "direct-anomaly";
const DEPENDENCY_GRAPH: &str = "dependency-graph";

/// The most cases that a proof is written with.
const MOST_CASES: usize = 200_000;

/// What shows that a level is broken.
#[derive(Clone, Debug)]
pub(super) enum Evidence {
    /// The first of this many anomalies of one name.
    Direct(DirectAnomaly, u32),
    Cycles(Refutation),
    /// These cases leave no execution out, but the splits that join them are too many to write down.
    Unsplit(Refutation),
}

impl Evidence {
    /// A proof by cases, whose last case supposes nothing.
    pub fn of_cases(mut cases: Vec<Case>) -> Evidence {
        if let [Case::SourcedAnomaly { anomaly, .. }] = cases[..] {
            Evidence::Direct(anomaly, 1)
        } else if cases.len() <= MOST_CASES {
            Evidence::Cycles(Refutation { cases })
        } else {
            cases.retain(|case| !case.is_split());
            Evidence::Unsplit(Refutation { cases })
        }
    }

    /// The steps that it names, with repeats.
    pub fn steps(&self) -> Vec<StepId> {
        match self {
            Evidence::Direct(anomaly, _) => anomaly.steps(),
            Evidence::Cycles(refutation) | Evidence::Unsplit(refutation) => refutation.steps(),
        }
    }

    /// Whether it shows by itself that another level is broken too.
    pub fn breaks(&self, recorded: &Transactions, isolation: Isolation) -> bool {
        match self {
            Evidence::Direct(anomaly, _) => isolation.forbids(anomaly),
            // The order of dirty lists rests on other grounds, and a read's possible sources depend on the level.
            Evidence::Cycles(refutation) | Evidence::Unsplit(refutation) => {
                !isolation.is_dirty()
                    && !refutation.supposes_sources()
                    && refutation.cycles().all(|cycle| isolation.forbids_cycle(recorded, cycle))
            }
        }
    }
}

/// Why a strategy gives no order.
#[derive(Debug)]
pub(super) enum NoOrder {
    Refuted(Evidence),
    Exhausted(Exhausted),
}

impl From<Exhausted> for NoOrder {
    fn from(exhausted: Exhausted) -> NoOrder {
        NoOrder::Exhausted(exhausted)
    }
}

#[derive(Clone, Debug)]
pub(super) enum Decision {
    /// There is no proof only if ambiguous reads were left out.
    Holds(Option<TransactionProof>),
    /// The evidence is complete only under [`Detail::Full`].
    Broken(Vec<Evidence>, GraphStats),
    Unknown(Undecided),
}

/// A decision, and the name of the strategy that reached it, if one did.
pub(super) struct Ruling {
    pub decision: Decision,
    pub by: Option<&'static str>,
}

impl Ruling {
    fn new(by: &'static str, decision: Decision) -> Ruling {
        Ruling { decision, by: Some(by) }
    }

    pub fn unknown(undecided: Undecided) -> Ruling {
        Ruling { decision: Decision::Unknown(undecided), by: None }
    }
}

/// A level to decide, and how.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub isolation: Isolation,
    pub detail: Detail,
    pub selection: Selection,
}

/// How much to find out about a broken level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Detail {
    Verdict,
    Full,
}

/// What to do with a read that several writes could explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ambiguity {
    Resolve,
    LeaveOut,
}

/// What the levels of one history share.
pub(super) struct Decider<'a> {
    pub dependencies: Dependencies<'a>,
    /// The same for lists under read-uncommitted.
    dirty: OnceCell<Dependencies<'a>>,
    /// The same with every pending transaction as committed, for the solver.
    with_pending: OnceCell<Dependencies<'a>>,
    pub ambiguity: Ambiguity,
}

impl<'a> Decider<'a> {
    /// An error is the conclusion at every level.
    pub fn new(
        recorded: &'a Transactions<'a>,
        ambiguity: Ambiguity,
        budget: &Budget,
    ) -> Result<Decider<'a>, Conclusion> {
        let versions = Accesses::of(recorded.history).versions(recorded, budget);
        let versions = versions.map_err(Conclusion::Unknown)?.map_err(Conclusion::Error)?;
        let dependencies = Dependencies::new(recorded, versions);
        Ok(Decider { dependencies, dirty: OnceCell::new(), with_pending: OnceCell::new(), ambiguity })
    }

    /// Whether a level takes the general solver: no faster method knows it, or reads need their sources chosen.
    pub fn needs_solver(&self, isolation: Isolation) -> bool {
        let has_own_method =
            isolation.is_scheduled() || isolation.visibility == Visibility::Committed || visibility::decides(isolation);
        !isolation.is_dirty() && (self.dependencies.versions.has_ambiguous_reads || !has_own_method)
    }

    /// Whether the level needs an order of versions that the history does not record.
    pub fn needs_search(&self, isolation: Isolation) -> bool {
        // The search lets no writers overlap and no read be stale, which is too strict for inserts and for phantoms.
        let suits_level = match self.dependencies.recorded.expansion {
            Some(_) => isolation.visibility == Visibility::Serial,
            None => isolation.is_scheduled(),
        };
        let layout = self.dependencies.shape(isolation).layout;
        suits_level && search::is_needed(&self.dependencies.versions, layout)
    }

    pub fn decide(&self, request: Request, budget: &Budget) -> Ruling {
        let mut evidence = self.direct(request.isolation);
        if !evidence.is_empty() {
            let mut stats = GraphStats::default();
            // The level is broken even if the budget ends before its cycles are found.
            if request.detail == Detail::Full
                && let Ok(Graphed::Cyclic(cycles, found)) = self.graph(request, budget)
            {
                evidence.extend(cycles);
                stats = found;
            }
            return Ruling::new(DIRECT_ANOMALY, Decision::Broken(evidence, stats));
        }
        let gap = match self.gap(request.isolation) {
            Some(gap) if request.detail == Detail::Verdict => return Ruling::unknown(gap),
            gap => gap,
        };
        let ruling = self.decide_by_order(request, budget).unwrap_or_else(Ruling::unknown);
        match (&ruling.decision, gap) {
            (Decision::Holds(_), Some(gap)) => Ruling::unknown(gap),
            _ => ruling,
        }
    }

    /// The first anomaly of each name that the level forbids, the gravest first.
    fn direct(&self, isolation: Isolation) -> Vec<Evidence> {
        let sightings = self.dependencies.versions.sightings.iter().filter(|it| isolation.forbids(&it.anomaly));
        let mut sightings: Vec<_> = sightings.collect();
        sightings.sort_by_key(|sighting| naming::gravity(&sighting.anomaly));
        let by_name = sightings.chunk_by(|a, b| a.anomaly.name() == b.anomaly.name());
        by_name.map(|all| Evidence::Direct(all[0].anomaly, all.iter().map(|sighting| sighting.count).sum())).collect()
    }

    /// Decides a level that no direct anomaly breaks.
    fn decide_by_order(&self, request: Request, budget: &Budget) -> Result<Ruling, Undecided> {
        let isolation = request.isolation;
        let start = match self.graph(request, budget)? {
            Graphed::Cyclic(cycles, stats) => {
                return Ok(Ruling::new(DEPENDENCY_GRAPH, Decision::Broken(cycles, stats)));
            }
            Graphed::Acyclic(start) => start,
        };
        if !self.needs_solver(isolation) && !self.needs_search(isolation) && !visibility::decides(isolation) {
            return Ok(Ruling::new(DEPENDENCY_GRAPH, Decision::Holds(Some(self.witness(isolation, &start.order)))));
        }
        match strategies::run(self, request, start, budget)? {
            Some(decided) => Ok(Ruling::new(decided.by, decided.answer)),
            None if self.ambiguity == Ambiguity::LeaveOut => Ok(Ruling { decision: Decision::Holds(None), by: None }),
            // Only a selection of strategies can leave out the last, which never gives up.
            None => Err(Exhausted::States.into()),
        }
    }

    /// Builds the graph of the edges that hold in every execution, and orders it or finds its cycles.
    fn graph(&self, request: Request, budget: &Budget) -> Result<Graphed, Undecided> {
        budget.check_time()?;
        let isolation = request.isolation;
        let dependencies = self.dependencies_for(isolation, budget)?;
        let shape = dependencies.shape(isolation);
        if shape.realtime && !shape.sessions && !self.needs_search(isolation) {
            // Real time would be half of the edges, and an order by completion keeps it without them if any does.
            let graph = dependencies.graph(Shape { realtime: false, ..shape });
            if let Some(order) = dependencies.order(&graph, shape.layout)
                && dependencies.keeps_realtime(&order, shape.layout)
            {
                return Ok(Graphed::Acyclic(Start { graph, order }));
            }
        }
        let graph = dependencies.graph(shape);
        let mut meter = budget.meter();
        meter.hold(dependencies.versions.bytes() + graph.bytes())?;
        if let Some(order) = dependencies.order(&graph, shape.layout) {
            return Ok(Graphed::Acyclic(Start { graph, order }));
        } else if request.detail == Detail::Verdict {
            return Ok(Graphed::Cyclic(Vec::new(), GraphStats::default()));
        }
        let (cycles, stats) = cycles::classify(dependencies, isolation, &graph, budget);
        Ok(Graphed::Cyclic(
            cycles.into_iter().map(|cycle| Evidence::of_cases(vec![Case::Cycle(cycle)])).collect(),
            stats,
        ))
    }

    pub fn dependencies_with_pending(&self, budget: &Budget) -> Result<&Dependencies<'a>, Undecided> {
        let Dependencies { recorded, versions, .. } = &self.dependencies;
        if let Some(dependencies) = self.with_pending.get() {
            return Ok(dependencies);
        }
        let mut ops = recorded.history.ops.iter().zip(&versions.committed);
        if ops.all(|(op, &is_committed)| is_committed || op.status == Status::Failed) {
            return Ok(&self.dependencies);
        }
        let versions = Accesses::of(recorded.history).versions_with_pending(recorded, budget)?;
        Ok(self.with_pending.get_or_init(|| Dependencies::new(recorded, versions)))
    }

    fn dependencies_for(&self, isolation: Isolation, budget: &Budget) -> Result<&Dependencies<'a>, Undecided> {
        let recorded = self.dependencies.recorded;
        if !recorded.lists || !isolation.is_dirty() {
            return Ok(&self.dependencies);
        }
        if let Some(dirty) = self.dirty.get() {
            return Ok(dirty);
        }
        let versions = Accesses::of(recorded.history).dirty_versions(recorded, budget)?;
        Ok(self.dirty.get_or_init(|| Dependencies::new(recorded, versions)))
    }

    pub fn witness(&self, isolation: Isolation, order: &[Node]) -> TransactionProof {
        let (committed, layout) = (&self.dependencies.versions.committed, self.dependencies.shape(isolation).layout);
        let mut ops: Vec<OpId> =
            order.iter().filter_map(|&node| layout.transaction(node)).filter(|&op| committed[op as usize]).collect();
        if isolation.is_dirty() {
            ops.retain(|&op| self.dependencies.op(op).is_ok());
        }
        if !isolation.is_scheduled() {
            TransactionProof::Commits(Commits { order: ops, sources: Vec::new() })
        } else if layout.is_split() {
            TransactionProof::Snapshots(ops)
        } else {
            TransactionProof::Serial(ops)
        }
    }

    /// The missing fact, if any, that keeps a level with no anomaly from being a pass.
    fn gap(&self, isolation: Isolation) -> Option<Undecided> {
        let Dependencies { recorded, versions, untimed, .. } = &self.dependencies;
        if let Some(read) = versions.unknown_source {
            return Some(Undecided::new(
                Reason::UnknownReadSource,
                wording::Wording::of(recorded).unknown_source(read),
            ));
        }
        let is_realtime_schedule = isolation.is_scheduled() && isolation.precedence == Precedence::Realtime;
        if recorded.needs_realtime_schedule(isolation) && !is_realtime_schedule {
            let cause = "the predicates leave out too many keys to check this level without real time, and the history \
                         was not shown to keep a stronger level that has it; use narrower predicates or shorter runs";
            return Some(Undecided::new(Reason::Memory, cause));
        }
        if isolation.precedence == Precedence::Realtime { untimed.map(|op| self.missing_interval(op)) } else { None }
    }

    pub fn missing_interval(&self, op: OpId) -> Undecided {
        Undecided::new(Reason::MissingInterval, wording::Wording::of(self.dependencies.recorded).missing_interval(op))
    }
}

/// What the graph of recorded edges shows.
enum Graphed {
    Acyclic(Start),
    /// The cycles are listed only under [`Detail::Full`].
    Cyclic(Vec<Evidence>, GraphStats),
}
