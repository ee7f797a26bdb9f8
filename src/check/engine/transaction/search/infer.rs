//! Infers forced orders of versions, to a fixed point.
//!
//! If `x` followed `y`, its writer would begin after the writer of `y` commits, and commit after every reader of
//! `y` begins. So a path the other way, in either case, puts `x` before `y`.

use foldhash::HashSet;

use super::choices::{Choices, Cycle, Pair};
use super::{Problem, Stop};
use crate::check::engine::graph::{Hop, NONE, Node, Tag};
use crate::check::engine::transaction::dependencies::Link;
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::history::OpId;
use crate::kernel::verdict::EdgeKind;

/// Forces every order that a path among the `reach` nearest ancestors of a node shows. No pair may be tentative.
pub(super) fn saturate(choices: &mut Choices, reach: usize) -> Result<(), Stop> {
    let Problem { dependencies, layout, graph } = choices.problem;
    let (versions, accesses) = (&dependencies.versions, dependencies.versions.by_transaction());
    let mut finder =
        Finder { reach, visits: Vec::new(), is_visited: vec![false; graph.count()], known: HashSet::default() };
    loop {
        let before = finder.known.len();
        for &op in dependencies.likely_order() {
            for (kind, accessed) in [(EdgeKind::Rw, &accesses.reads[op]), (EdgeKind::Ww, &accesses.writes[op])] {
                let loose = accessed.iter().copied().filter(|&version| version >= versions.key_of(version).loose.start);
                for wanted in loose.collect::<Vec<_>>().chunks(u64::BITS as usize) {
                    let start = if kind == EdgeKind::Rw { op } else { layout.commit(op) };
                    for (pair, reason) in finder.forced(choices, start, kind, wanted) {
                        choices.force(pair, reason)?;
                    }
                    choices.charge(finder.visits.len() as u64, finder.known.capacity() * 9)?;
                    finder.visits.drain(..).for_each(|visit| finder.is_visited[visit.hop.from as usize] = false);
                }
            }
        }
        if finder.known.len() == before {
            return Ok(());
        }
    }
}

struct Visit {
    hop: Hop<(Link, Tag)>,
    /// The index of the visit that `hop` leads to.
    onward: u32,
    /// A bit for each wanted version whose key has no writer on the way here. What precedes such a writer is
    /// ordered from there.
    open: u64,
}

struct Finder {
    reach: usize,
    visits: Vec<Visit>,
    is_visited: Vec<bool>,
    known: HashSet<Pair>,
}

impl Finder {
    /// The new pairs that the ancestors of `start` force, each with its reason. `start` reads the `wanted`
    /// versions if `kind` is `rw`, and commits them if it is `ww`.
    fn forced(&mut self, choices: &Choices, start: Node, kind: EdgeKind, wanted: &[VersionId]) -> Vec<(Pair, Cycle)> {
        let Problem { dependencies, layout, .. } = choices.problem;
        let (versions, accesses) = (&dependencies.versions, dependencies.versions.by_transaction());
        let head = |op: OpId| if kind == EdgeKind::Rw { layout.commit(op) } else { op };
        let hop = Hop { from: start, to: NONE, label: (Link::RELAY, Tag::Given) };
        self.visits.push(Visit { hop, onward: NONE, open: u64::MAX >> (u64::BITS as usize - wanted.len()) });
        let mut forced = Vec::new();
        for index in 0.. {
            let Some(&Visit { hop: Hop { from: node, .. }, mut open, .. }) = self.visits.get(index) else { break };
            let writer =
                layout.transaction(node).filter(|&op| head(op) == node && Some(op) != layout.transaction(start));
            for (bit, &later) in wanted.iter().enumerate().filter(|_| writer.is_some()) {
                let written = &accesses.writes[writer.unwrap_or_default()];
                let earlier = versions.first_of_key(written, later, versions.key_of(later).loose.start);
                let Some(earlier) = earlier.filter(|_| open >> bit & 1 == 1) else { continue };
                open &= !(1 << bit);
                // A writer that nobody read, and that precedes the other already, gains no edge.
                let is_news = kind == EdgeKind::Rw || layout.is_split() || !versions.readers[earlier].is_empty();
                if earlier != later && is_news && self.known.insert([earlier, later]) {
                    let path = std::iter::successors(self.visits.get(index), |it| self.visits.get(it.onward as usize));
                    let closing = Hop { from: start, to: node, label: (Link::new(kind, later), Tag::Given) };
                    let path = path.map(|visit| if visit.onward == NONE { closing } else { visit.hop });
                    forced.push(([earlier, later], path.collect()));
                }
            }
            if open != 0 && self.visits.len() < self.reach {
                for hop in choices.order.incoming(node) {
                    if !std::mem::replace(&mut self.is_visited[hop.from as usize], true) {
                        self.visits.push(Visit { hop, onward: index as u32, open });
                    }
                }
            }
        }
        forced
    }
}
