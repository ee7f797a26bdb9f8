//! Decides one level: direct anomalies, then cycles of recorded edges, then what must be inferred or searched.

use std::cell::OnceCell;

use super::dependencies::{Dependencies, Link, Shape};
use super::search::{Problem, Stop};
use super::solver::Solution;
use super::versions::Accesses;
use super::{cases, cycles, search, solver, visibility, wording};
use crate::check::engine::graph::{Hop, Node};
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, OpId, Status};
use crate::kernel::verdict::{
    Case, Commits, Conclusion, DirectAnomaly, GraphStats, Isolation, Precedence, Reason, Refutation, StepId,
    TransactionProof, Transactions, Undecided, Visibility,
};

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
    /// The steps that it names, with repeats.
    pub fn steps(&self) -> Vec<StepId> {
        match self {
            Evidence::Direct(anomaly, _) => anomaly.steps(),
            Evidence::Cycles(refutation) | Evidence::Unsplit(refutation) => refutation.steps(),
        }
    }

    /// Whether it shows by itself that another level is broken too.
    pub fn breaks(&self, history: &History, isolation: Isolation) -> bool {
        match self {
            Evidence::Direct(anomaly, _) => isolation.forbids(anomaly),
            // The order of dirty lists rests on other grounds, and a read's possible sources depend on the level.
            Evidence::Cycles(refutation) | Evidence::Unsplit(refutation) => {
                !isolation.is_dirty()
                    && !refutation.supposes_sources()
                    && refutation.cycles().all(|cycle| isolation.forbids_cycle(history, cycle))
            }
        }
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
    ambiguity: Ambiguity,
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

    pub fn decide(&self, isolation: Isolation, detail: Detail, budget: &Budget) -> Decision {
        let mut breach = Breach { evidence: self.direct(isolation), stats: GraphStats::default() };
        let gap = self.gap(isolation);
        if detail == Detail::Verdict {
            if !breach.evidence.is_empty() {
                return Decision::Broken(breach.evidence, breach.stats);
            } else if let Some(gap) = gap {
                return Decision::Unknown(gap);
            }
        }
        let order = match self.examine(isolation, detail, budget, &mut breach) {
            Ok(Some(order)) => order,
            Err(undecided) if breach.evidence.is_empty() => return Decision::Unknown(undecided),
            _ => return Decision::Broken(breach.evidence, breach.stats),
        };
        let decision = if !self.needs_solver(isolation) {
            Decision::Holds(Some(self.witness(isolation, &order)))
        } else if self.ambiguity == Ambiguity::LeaveOut {
            Decision::Holds(None)
        } else {
            self.solve(isolation, &order, budget).unwrap_or_else(Decision::Unknown)
        };
        match (decision, gap) {
            (Decision::Holds(_), Some(gap)) => Decision::Unknown(gap),
            (decision, _) => decision,
        }
    }

    /// The first anomaly of each name that the level forbids, the gravest first.
    fn direct(&self, isolation: Isolation) -> Vec<Evidence> {
        let sightings = self.dependencies.versions.sightings.iter().filter(|it| isolation.forbids(&it.anomaly));
        let mut sightings: Vec<_> = sightings.collect();
        sightings.sort_by_key(|sighting| wording::gravity(&sighting.anomaly));
        let by_name = sightings.chunk_by(|a, b| a.anomaly.name() == b.anomaly.name());
        by_name.map(|all| Evidence::Direct(all[0].anomaly, all.iter().map(|sighting| sighting.count).sum())).collect()
    }

    /// Decides the level as far as the unambiguous reads and the methods for the commonest levels go. Adds to
    /// `breach` and gives `None` if it is broken; else gives an order of the nodes that keeps it so far.
    fn examine(
        &self,
        isolation: Isolation,
        detail: Detail,
        budget: &Budget,
        breach: &mut Breach,
    ) -> Result<Option<Vec<Node>>, Undecided> {
        budget.check_time()?;
        let dependencies = self.dependencies_for(isolation, budget)?;
        let shape = dependencies.shape(isolation);
        let needs_search = isolation.is_scheduled() && search::is_needed(&dependencies.versions, shape.layout);
        if shape.realtime && !shape.sessions && !needs_search && breach.evidence.is_empty() {
            // Real time would be half of the edges, and an order by completion keeps it without them if any does.
            let order = dependencies.order(&dependencies.graph(Shape { realtime: false, ..shape }, &[]), shape.layout);
            if order.as_ref().is_some_and(|order| dependencies.keeps_realtime(order, shape.layout)) {
                return Ok(order);
            }
        }
        let graph = dependencies.graph(shape, &[]);
        let mut meter = budget.meter();
        meter.hold(dependencies.versions.bytes() + graph.bytes())?;
        let Some(order) = dependencies.order(&graph, shape.layout) else {
            if detail == Detail::Full {
                let cycles;
                (cycles, breach.stats) = cycles::classify(dependencies, isolation, &graph, budget);
                for cycle in cycles {
                    breach.evidence.push(Evidence::Cycles(Refutation { cases: vec![Case::Cycle(cycle)] }));
                }
            }
            return Ok(None);
        };
        if !breach.evidence.is_empty() {
            return Ok(None);
        }
        let is_paced = dependencies.untimed.is_some() && dependencies.recorded.has_sessions();
        if is_paced && self.needs_solver(isolation) && self.ambiguity == Ambiguity::Resolve {
            // A search without the ambiguous reads would have too little to go by, and drift from the true order.
            return Ok(Some(solver::pace::reorder(dependencies, &graph, shape.layout, &order)));
        }
        let problem = Problem { dependencies, layout: shape.layout, graph: &graph };
        let order = if visibility::decides(isolation) {
            visibility::commit_order(dependencies, isolation, order, budget)
        } else if needs_search {
            search::schedule(problem, order, budget)
        } else {
            Ok(order)
        };
        match order {
            Ok(order) => return Ok(Some(order)),
            Err(Stop::Exhausted(exhausted)) => return Err(exhausted.into()),
            Err(Stop::Refuted(cycles)) if detail == Detail::Full => {
                let cycles = if needs_search { search::plainer(cycles, problem, budget) } else { cycles };
                breach.evidence.push(self.split(&cycles, isolation));
            }
            Err(Stop::Refuted(_)) => {}
        }
        Ok(None)
    }

    /// Decides the level with the general solver, starting from `order`.
    fn solve(&self, isolation: Isolation, order: &[Node], budget: &Budget) -> Result<Decision, Undecided> {
        let dependencies = self.dependencies_with_pending(budget)?;
        Ok(match solver::solve(dependencies, isolation, order, budget)? {
            Solution::Refuted(evidence) => Decision::Broken(vec![evidence], GraphStats::default()),
            Solution::Execution(proof) => {
                let mut untimed = None;
                if isolation.precedence == Precedence::Realtime && dependencies.untimed.is_some() {
                    let order = proof.commit_order().unwrap_or_default();
                    untimed = order.into_iter().find(|&op| !dependencies.recorded.is_timed(dependencies.op(op)));
                }
                untimed.map_or(Decision::Holds(Some(proof)), |op| Decision::Unknown(self.missing_interval(op)))
            }
        })
    }

    fn dependencies_with_pending(&self, budget: &Budget) -> Result<&Dependencies<'a>, Undecided> {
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

    fn witness(&self, isolation: Isolation, order: &[Node]) -> TransactionProof {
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

    fn split(&self, cycles: &[Vec<Hop<Link>>], isolation: Isolation) -> Evidence {
        let cycles: Vec<_> = cycles.iter().map(|cycle| self.dependencies.edges(cycle, isolation.precedence)).collect();
        match cases::split(&cycles) {
            Some(cases) => Evidence::Cycles(Refutation { cases }),
            None => Evidence::Unsplit(Refutation { cases: cycles.into_iter().map(Case::Cycle).collect() }),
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
        if isolation.precedence == Precedence::Realtime { untimed.map(|op| self.missing_interval(op)) } else { None }
    }

    fn missing_interval(&self, op: OpId) -> Undecided {
        Undecided::new(Reason::MissingInterval, wording::Wording::of(self.dependencies.recorded).missing_interval(op))
    }
}

/// What has been found against a level so far.
struct Breach {
    evidence: Vec<Evidence>,
    stats: GraphStats,
}
