//! Proofs by cases: however the versions are ordered, and whichever write each read saw, something is forbidden.
//!
//! For example, T1 writes 1 to the keys x and y, T2 writes 2 to both, and T3 reads x = 1 and y = 2.
//!
//! 0. Suppose that T1 commits before T2. Then T3 saw T2 on y and missed it on x, which is a cycle.
//! 1. Suppose that T2 commits before T1. Then T3 saw T1 on x and missed it on y, which is a cycle too.
//! 2. One of them commits first, so cases 0 and 1 leave no execution.
//!
//! This is resolution, as in a SAT solver's proof: each case is a clause, and each split resolves two on one variable.

use serde::{Deserialize, Serialize};

use super::{DirectAnomaly, Edge, StepId};

/// The write that a read of a register saw, or the append that put one element in a list that was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    /// The read. It may also be an insert, whose source is the version with no row that it directly follows.
    pub read: StepId,
    /// For a list, an index into what `read` returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub element: Option<u32>,
    /// `None` is a register's initial version.
    pub write: Option<StepId>,
}

/// Shows that some suppositions cannot all hold. A supposition is that two writes are in some order, or that a
/// [`Source`] is true, or that it is false.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Case {
    /// A forbidden cycle. It refutes the orders that its edges assume.
    Cycle(Vec<Edge>),
    /// Two writes of one key are in one order or the other, so this refutes the rest of what both cases suppose.
    Split {
        /// The writes.
        writes: [StepId; 2],
        /// The earlier cases that suppose them in this order, and in the opposite one.
        cases: [u32; 2],
    },
    /// A forbidden cycle whose edges hold if `sources` do. It refutes those and the orders that its edges assume.
    SourcedCycle {
        /// What it supposes.
        sources: Vec<Source>,
        /// The cycle.
        edges: Vec<Edge>,
    },
    /// An anomaly that there is if `sources` hold, which refutes them.
    SourcedAnomaly {
        /// What it supposes.
        sources: Vec<Source>,
        /// The anomaly.
        anomaly: DirectAnomaly,
    },
    /// Two sources of one read or element, or one append as the source of two elements. They cannot both hold.
    Rivals([Source; 2]),
    /// A read or an element has a source, so this refutes that all of its possible ones are false.
    Sourceless {
        /// The read.
        read: StepId,
        /// For a list, an index into what it returned.
        element: Option<u32>,
    },
    /// A pending transaction commits if one of its writes is seen. Its insert then has a source, like a read, so this
    /// refutes `sources` together with all of the insert's possible ones being false.
    SourcelessPendingInsert {
        /// The insert.
        insert: StepId,
        /// A read that saw a write of its transaction.
        seen: Source,
        /// What it supposes: `seen`, unless that read has no other possible source.
        sources: Vec<Source>,
    },
    /// A source is true or false, so this refutes the rest of what both cases suppose.
    SourceSplit {
        /// The source.
        source: Source,
        /// The earlier cases that suppose it true, and false.
        cases: [u32; 2],
    },
}

impl Case {
    /// The edges of its cycle, if it has one.
    pub fn cycle(&self) -> Option<&[Edge]> {
        match self {
            Case::Cycle(edges) | Case::SourcedCycle { edges, .. } => Some(edges),
            _ => None,
        }
    }

    /// The sources that it supposes true.
    pub fn sources(&self) -> &[Source] {
        match self {
            Case::SourcedCycle { sources, .. }
            | Case::SourcedAnomaly { sources, .. }
            | Case::SourcelessPendingInsert { sources, .. } => sources,
            Case::Rivals(sources) => sources,
            _ => &[],
        }
    }

    /// Whether it only joins two other cases.
    pub fn is_split(&self) -> bool {
        matches!(self, Case::Split { .. } | Case::SourceSplit { .. })
    }

    /// The steps that it names, with repeats. A split names none that its cases do not.
    pub fn steps(&self) -> Vec<StepId> {
        let mut steps = match self {
            Case::SourcedAnomaly { anomaly, .. } => anomaly.steps(),
            Case::Sourceless { read, .. } => vec![*read],
            Case::SourcelessPendingInsert { insert, seen, .. } => {
                seen.write.into_iter().chain([seen.read, *insert]).collect()
            }
            _ => self.cycle().unwrap_or_default().iter().flat_map(Edge::steps).collect(),
        };
        for source in self.sources() {
            steps.extend(source.write);
            steps.push(source.read);
        }
        steps
    }
}

/// A proof by cases.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refutation {
    /// The last one supposes nothing.
    pub cases: Vec<Case>,
}

impl Refutation {
    /// The cycles of all cases.
    pub fn cycles(&self) -> impl Iterator<Item = &[Edge]> {
        self.cases.iter().filter_map(Case::cycle)
    }

    /// The cycle, if that is the whole proof.
    pub fn sole_cycle(&self) -> Option<&[Edge]> {
        match &self.cases[..] {
            [Case::Cycle(edges)] => Some(edges),
            _ => None,
        }
    }

    /// Whether it goes through the possible sources of some read.
    pub fn supposes_sources(&self) -> bool {
        self.cases.iter().any(|case| !matches!(case, Case::Cycle(_) | Case::Split { .. }))
    }

    /// The steps that it names, with repeats.
    pub fn steps(&self) -> Vec<StepId> {
        self.cases.iter().flat_map(Case::steps).collect()
    }
}
