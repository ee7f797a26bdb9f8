//! A depth-first search of every sequential order, with a cache of the configurations that lead nowhere.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::prefix::{NextOperations, Prefix, Step};
use crate::check::engine::object::Decision;
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{Op, OpId};

/// Memory is looked at once in this many configurations.
const ACCOUNTING_INTERVAL: usize = 256;
/// Roughly what the cache takes for a configuration, beyond the configuration itself.
const BYTES_PER_ENTRY: usize = 128;
/// Copying this many words of a configuration takes the time of one search state.
const WORDS_PER_STATE: u64 = 16;

/// A prefix on the current path, and the updates that are yet to be tried after it.
struct Frame {
    length: usize,
    next: NextOperations,
    /// How many of `next.heads`, from the first, have not had their updates listed. The best head is last.
    unlisted: usize,
    /// The updates of the head that is being tried.
    untried: Vec<Step>,
}

impl Frame {
    fn new(prefix: &mut Prefix) -> Frame {
        let mut next = prefix.next_operations();
        // Real systems stay close to real time. So the most overdue operation is tried first, then the other ok ones
        // in order of their calls, and then the pending ones.
        let most_overdue = next.most_overdue.op;
        next.heads.sort_unstable_by_key(|head| Reverse((head.op != most_overdue, head.is_pending(), head.op)));
        Frame { length: prefix.len(), unlisted: next.heads.len(), next, untried: Vec::new() }
    }

    /// The next update to try after `prefix`, which must be this frame's. The first usually leads on, so the model is
    /// asked about a head only when its turn comes.
    fn next_update(&mut self, prefix: &mut Prefix) -> Option<Step> {
        while self.untried.is_empty() && self.unlisted > 0 {
            self.unlisted -= 1;
            prefix.list_updates(&self.next.heads[self.unlisted], &mut self.untried);
        }
        self.untried.pop()
    }

    fn bytes(&self) -> usize {
        size_of_val(&*self.next.heads) + size_of_val(&*self.untried)
    }
}

/// The configurations from which no order can be finished.
#[derive(Default)]
struct DeadEnds {
    by_hash: HashMap<u64, Vec<Box<[u64]>>>,
    bytes: usize,
}

impl DeadEnds {
    fn insert(&mut self, prefix: &Prefix) {
        self.by_hash.entry(prefix.hash()).or_default().push(prefix.configuration().into());
        self.bytes += size_of_val(prefix.configuration()) + BYTES_PER_ENTRY;
    }

    fn contains(&self, prefix: &Prefix) -> bool {
        self.by_hash.get(&prefix.hash()).is_some_and(|all| all.iter().any(|it| **it == *prefix.configuration()))
    }
}

/// A refutation blames the operation that was most overdue after the longest prefix.
pub(super) fn search(mut prefix: Prefix, budget: &Budget) -> Result<Decision, Exhausted> {
    let mut meter = budget.meter();
    let (mut path, mut dead_ends) = (Vec::<Frame>::new(), DeadEnds::default());
    let mut longest: (usize, OpId) = (0, 0);
    for visited in 0usize.. {
        if prefix.is_whole() {
            break;
        }
        let frame = Frame::new(&mut prefix);
        longest = longest.max((frame.length, frame.next.most_overdue.op));
        meter.spend(frame.next.heads.len() as u64 / 2)?;
        if visited.is_multiple_of(ACCOUNTING_INTERVAL) || frame.next.heads.len() > ACCOUNTING_INTERVAL {
            meter.hold(prefix.bytes() + path.len() * frame.bytes() + dead_ends.bytes)?;
        }
        path.push(frame);
        // Goes back until some frame has an update that leads to a new configuration.
        loop {
            let Some(frame) = path.last_mut() else { return Ok(Decision::refuted(longest.1, [])) };
            prefix.truncate(frame.length);
            meter.spend(1 + prefix.take_work())?;
            let Some(step) = frame.next_update(&mut prefix) else {
                meter.spend(prefix.configuration().len() as u64 / WORDS_PER_STATE)?;
                dead_ends.insert(&prefix);
                path.pop();
                continue;
            };
            if prefix.try_update(step, &frame.next, Op::NEVER) && !dead_ends.contains(&prefix) {
                break;
            }
        }
    }
    Ok(Decision::Order(prefix.order()))
}
