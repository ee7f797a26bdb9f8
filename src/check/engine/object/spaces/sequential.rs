//! Looks for a sequential order among those that stay closest to real time.
//!
//! A node is a prefix of an order, and a step is one update with the reads that it makes legal. A wrong step shows as a
//! process that cannot go on while the others do. So nodes are ranked by *lag*: how far each process is behind real
//! time, squared and summed. A depth-first search would instead try every order of all that came after the mistake.
//!
//! Updates that are far ahead of real time are not tried, so this search finds witnesses and never refutes.

use foldhash::HashSet;
use smallvec::SmallVec;

use crate::check::engine::beam::{Beam, Ending, Layer, LinkId, Path, Space};
use crate::check::engine::object::sequential::prefix::{Prefix, Step};
use crate::check::engine::schedule::Search;
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;

/// How far ahead of the slowest process an update may be called, in typical latencies. A wider beam allows more.
const LEAST_SKEW: u32 = 4;
/// A process lags if its next operation returns less than this many typical latencies after that of the slowest.
const LAG_HORIZON: u32 = 2;
const WIDEST: usize = 1 << 16;

#[derive(Clone, Default)]
struct Node {
    lag: u64,
    /// A hash of the prefix's configuration.
    hash: u64,
    is_goal: bool,
}

type Steps = SmallVec<[Step; 2]>;

struct Orders<'a> {
    /// It is moved to each node in turn, since a copy would be as large as all the objects' states.
    prefix: Prefix<'a>,
    /// The links that it has gone through, each with its length after that link.
    followed: Vec<(LinkId, usize)>,
    /// In events.
    latency: u32,
    /// The position that lag is measured back from. It is the same for a whole layer.
    horizon: Option<u32>,
}

pub(in crate::check::engine::object) fn start<'a>(prefix: Prefix<'a>) -> Search<'a, Vec<OpId>> {
    let start = Node { is_goal: prefix.is_whole(), ..Node::default() };
    let followed = vec![(Path::<Steps>::START, prefix.len())];
    let mut beam = Beam::new(Orders { followed, latency: prefix.typical_latency(), prefix, horizon: None }, start);
    Box::new(move |budget| match beam.run(&mut budget.meter())? {
        Ending::Found(goal) => {
            let (orders, path) = beam.path_to(goal);
            orders.follow(path);
            Ok(Some(orders.prefix.order()))
        }
        Ending::Exhausted => Ok(None),
    })
}

impl Orders<'_> {
    /// Takes the prefix back to where it meets `path`, and on to the end of that.
    fn follow(&mut self, Path { links, last: mut at }: Path<Steps>) {
        let mut missing: SmallVec<[LinkId; 16]> = SmallVec::new();
        while let Some(&(link, length)) = self.followed.last() {
            if link > at {
                self.followed.pop();
            } else if link < at {
                missing.push(at);
                at = links[at as usize].parent;
            } else {
                self.prefix.truncate(length);
                break;
            }
        }
        for link in missing.into_iter().rev() {
            links[link as usize].step.iter().for_each(|&step| self.prefix.push(step));
            self.followed.push((link, self.prefix.len()));
        }
    }

    /// Grows by one each time that the width grows fourfold.
    fn widenings(width: usize) -> u32 {
        (width / Self::NARROW).ilog2() / 2
    }
}

impl Space for Orders<'_> {
    type Node = Node;
    type Step = Steps;

    const NARROW: usize = 8;

    fn retreat(&self, width: usize) -> usize {
        (2 * self.latency as usize) << Self::widenings(width)
    }

    fn is_goal(&self, node: &Node) -> bool {
        node.is_goal
    }

    fn expand(
        &mut self,
        _: &Node,
        path: Path<Steps>,
        layer: &mut Layer<Node, Steps>,
        meter: &mut Meter,
    ) -> Result<(), Exhausted> {
        self.follow(path);
        let prefix = &mut self.prefix;
        let (length, next) = (prefix.len(), prefix.next_operations());
        let horizon =
            *self.horizon.get_or_insert(next.most_overdue.deadline.saturating_add(LAG_HORIZON * self.latency));
        let skew = self.latency.saturating_mul(LEAST_SKEW + Self::widenings(layer.width));
        // The layer is never really complete, but the search gives up if even the widest beam dies.
        layer.is_complete = layer.width >= WIDEST;

        let mut steps = Vec::new();
        let mut lagging: SmallVec<[u32; 32]> = SmallVec::new();
        for head in &next.heads {
            if head.call < next.most_overdue.deadline.saturating_add(skew) {
                prefix.list_updates(head, &mut steps);
            }
            if head.deadline < horizon {
                lagging.push(head.place.session);
            }
        }
        for step in steps {
            if prefix.try_update(step, &next, skew) {
                let lags = lagging.iter().map(|&session| u64::from(horizon.saturating_sub(prefix.deadline(session))));
                let lag = lags.map(|lag| lag * lag).fold(0, u64::saturating_add);
                let node = Node { lag, hash: prefix.hash(), is_goal: prefix.is_whole() };
                layer.push(node, prefix.steps_since(length, step).collect());
            }
            prefix.truncate(length);
        }
        meter.spend(prefix.take_work())
    }

    fn rank(&mut self, layer: &mut Layer<Node, Steps>, _: &mut Meter) -> Result<(), Exhausted> {
        self.horizon = None;
        layer.candidates.sort_by_key(|candidate| candidate.node.lag);
        let mut seen = HashSet::default();
        layer.candidates.retain(|candidate| seen.len() < layer.width && seen.insert(candidate.node.hash));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.prefix.bytes()
    }
}
