//! Decides one level: direct anomalies, then cycles of recorded edges, then what must be inferred or searched.

use std::cell::OnceCell;

use super::dependencies::{Dependencies, Layout, Link, Shape};
use super::search::{Problem, Stop};
use super::versions::Accesses;
use super::{cases, cycles, explain, search, visibility};
use crate::check::engine::graph::{Hop, Node};
use crate::kernel::budget::Budget;
use crate::kernel::history::OpId;
use crate::kernel::verdict::{
    Case, Conclusion, DirectAnomaly, Edge, GraphStats, Isolation, Precedence, Reason, Refutation, TransactionProof,
    Transactions, Undecided, Visibility,
};

/// What shows that a level is broken.
#[derive(Clone, Debug)]
pub(super) enum Evidence {
    /// The first of this many anomalies of one name.
    Direct(DirectAnomaly, u32),
    Cycles(Refutation),
    /// Each order of the versions closes one of these cycles, but the case split is too large to write down.
    Unsplit(Vec<Vec<Edge>>),
}

impl Evidence {
    pub fn breaks(&self, isolation: Isolation) -> bool {
        let forbids = |cycle: &[Edge]| isolation.forbids_cycle(cycle);
        match self {
            Evidence::Direct(anomaly, _) => isolation.forbids(anomaly),
            // The order of dirty lists rests on other grounds.
            _ if isolation.visibility == Visibility::Uncommitted => false,
            Evidence::Cycles(refutation) => refutation.cycles().all(forbids),
            Evidence::Unsplit(cycles) => cycles.iter().all(|cycle| forbids(cycle)),
        }
    }
}

/// A schedule, at the levels that have one.
type Witness = Option<TransactionProof>;

#[derive(Clone, Debug)]
pub(super) enum Decision {
    Holds(Witness),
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

/// What the levels of one history share.
pub(super) struct Decider<'a> {
    pub dependencies: Dependencies<'a>,
    /// The same for lists under read-uncommitted.
    dirty: OnceCell<Dependencies<'a>>,
}

impl<'a> Decider<'a> {
    /// An error is the conclusion at every level.
    pub fn new(recorded: &'a Transactions<'a>, budget: &Budget) -> Result<Decider<'a>, Conclusion> {
        let versions = Accesses::of(recorded.history).versions(recorded, budget);
        let versions = versions.map_err(Conclusion::Unknown)?.map_err(Conclusion::Error)?;
        Ok(Decider { dependencies: Dependencies::new(recorded, versions), dirty: OnceCell::new() })
    }

    pub fn decide(&self, isolation: Isolation, detail: Detail, budget: &Budget) -> Decision {
        let mut evidence = self.direct(isolation);
        if detail == Detail::Verdict {
            if !evidence.is_empty() {
                return Decision::Broken(evidence, GraphStats::default());
            } else if let Some(gap) = self.gap(isolation) {
                return Decision::Unknown(gap);
            }
        }
        let mut stats = GraphStats::default();
        match self.examine(isolation, detail, budget, &mut evidence, &mut stats) {
            Ok(Some(proof)) => self.gap(isolation).map_or(Decision::Holds(proof), Decision::Unknown),
            Err(undecided) if evidence.is_empty() => Decision::Unknown(undecided),
            _ => Decision::Broken(evidence, stats),
        }
    }

    /// The first anomaly of each name that the level forbids, the gravest first.
    fn direct(&self, isolation: Isolation) -> Vec<Evidence> {
        let sightings = self.dependencies.versions.sightings.iter().filter(|it| isolation.forbids(&it.anomaly));
        let mut sightings: Vec<_> = sightings.collect();
        sightings.sort_by_key(|sighting| explain::gravity(&sighting.anomaly));
        let by_name = sightings.chunk_by(|a, b| a.anomaly.name() == b.anomaly.name());
        by_name.map(|all| Evidence::Direct(all[0].anomaly, all.iter().map(|sighting| sighting.count).sum())).collect()
    }

    /// Adds to `evidence` and gives `None` if the level is broken; else gives its witness.
    fn examine(
        &self,
        isolation: Isolation,
        detail: Detail,
        budget: &Budget,
        evidence: &mut Vec<Evidence>,
        stats: &mut GraphStats,
    ) -> Result<Option<Witness>, Undecided> {
        budget.check_time()?;
        let dependencies = self.dependencies_for(isolation, budget)?;
        let shape = dependencies.shape(isolation);
        let needs_search = isolation.is_scheduled() && search::is_needed(&dependencies.versions, shape.layout);
        if shape.realtime && !shape.sessions && !needs_search && evidence.is_empty() {
            // Real time would be half of the edges, and an order by completion keeps it without them if any does.
            let order = dependencies.order(&dependencies.graph(Shape { realtime: false, ..shape }, &[]), shape.layout);
            if let Some(order) = order.filter(|order| dependencies.keeps_realtime(order, shape.layout)) {
                return Ok(Some(Some(self.witness(shape.layout, &order))));
            }
        }
        let graph = dependencies.graph(shape, &[]);
        let mut meter = budget.meter();
        meter.hold(dependencies.versions.bytes() + graph.bytes())?;
        let Some(order) = dependencies.order(&graph, shape.layout) else {
            if detail == Detail::Full {
                let cycles;
                (cycles, *stats) = cycles::classify(dependencies, isolation, &graph, budget);
                evidence.extend(cycles.into_iter().map(|cycle| self.refutation(vec![Case::Cycle(cycle)])));
            }
            return Ok(None);
        };
        if !evidence.is_empty() {
            return Ok(None);
        }
        let problem = Problem { dependencies, layout: shape.layout, graph: &graph };
        let witness = match isolation.visibility {
            Visibility::Uncommitted | Visibility::Committed => Ok(None),
            Visibility::Atomic | Visibility::Causal => {
                visibility::check(dependencies, isolation, budget).map(|()| None)
            }
            _ if !needs_search => Ok(Some(self.witness(shape.layout, &order))),
            _ => search::schedule(problem, order, budget).map(|order| Some(self.witness(shape.layout, &order))),
        };
        match witness {
            Ok(witness) => return Ok(Some(witness)),
            Err(Stop::Exhausted(exhausted)) => return Err(exhausted.into()),
            Err(Stop::Refuted(cycles)) if detail == Detail::Full => {
                let cycles = if needs_search { search::plainer(cycles, problem, budget) } else { cycles };
                evidence.push(self.split(&cycles, isolation));
            }
            Err(Stop::Refuted(_)) => {}
        }
        Ok(None)
    }

    fn dependencies_for(&self, isolation: Isolation, budget: &Budget) -> Result<&Dependencies<'a>, Undecided> {
        let recorded = self.dependencies.recorded;
        if !recorded.lists || isolation.visibility != Visibility::Uncommitted {
            return Ok(&self.dependencies);
        }
        if let Some(dirty) = self.dirty.get() {
            return Ok(dirty);
        }
        let versions = Accesses::of(recorded.history).dirty_versions(recorded, budget)?;
        Ok(self.dirty.get_or_init(|| Dependencies::new(recorded, versions)))
    }

    fn witness(&self, layout: Layout, order: &[Node]) -> TransactionProof {
        let committed = &self.dependencies.versions.committed;
        let ops = order.iter().filter_map(|&node| layout.transaction(node)).filter(|&op| committed[op as usize]);
        if layout.is_split() {
            TransactionProof::Snapshots(ops.collect())
        } else {
            TransactionProof::Serial(ops.collect())
        }
    }

    fn split(&self, cycles: &[Vec<Hop<Link>>], isolation: Isolation) -> Evidence {
        let cycles: Vec<_> = cycles.iter().map(|cycle| self.dependencies.edges(cycle, isolation.precedence)).collect();
        cases::split(cycles.clone()).map_or(Evidence::Unsplit(cycles), |cases| self.refutation(cases))
    }

    fn refutation(&self, cases: Vec<Case>) -> Evidence {
        let mut refutation = Refutation { cases, observed: Vec::new() };
        let edges = refutation.cycles().flatten();
        let mut ops: Vec<OpId> =
            edges.flat_map(|edge| edge.steps().into_iter().map(|at| at.op).chain(edge.ends())).collect();
        ops.sort_unstable();
        ops.dedup();
        refutation.observed =
            ops.iter().filter_map(|op| self.dependencies.versions.observed.get(op)).copied().collect();
        Evidence::Cycles(refutation)
    }

    /// The missing fact, if any, that keeps a level with no anomaly from being a pass.
    fn gap(&self, isolation: Isolation) -> Option<Undecided> {
        let Dependencies { recorded, versions, untimed, .. } = &self.dependencies;
        let ambiguous = match isolation.visibility {
            Visibility::Uncommitted if !recorded.lists => None,
            Visibility::Uncommitted => versions.ambiguous.or_else(|| self.dirty.get()?.versions.ambiguous),
            _ => versions.ambiguous,
        };
        let untimed = untimed.filter(|_| isolation.precedence == Precedence::Realtime);
        let teller = explain::Teller::of(recorded);
        (versions.unknown_source.map(|read| Undecided::new(Reason::UnknownReadSource, teller.unknown_source(read))))
            .or_else(|| untimed.map(|op| Undecided::new(Reason::MissingInterval, teller.missing_interval(op))))
            .or_else(|| ambiguous.map(|read| Undecided::new(Reason::RepeatedValues, teller.ambiguous(read))))
    }
}
