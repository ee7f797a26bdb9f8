//! Which configuration the plain search works on next.
//!
//! As long as the search gets further, it is depth first and leaves pending operations alone. When it has been stuck
//! for a while, there are several possible reasons, and a queue for each of them takes turns with the others. This is
//! the alternation of Röger and Helmert (ICAPS 2010). The queues share their configurations, so whichever gets past the
//! obstacle does so for all.
//!
//! | Queue | Supposes that | Best first |
//! |---|---|---|
//! | `Deepest` | A recent choice was wrong | The furthest through the history |
//! | `FewestDiscrepancies` | An earlier one was | The fewest departures from the first try (Harvey and Ginsberg, 1995) |
//! | `RecentGuess` | One of the newest pending operations took effect | The furthest, with the newest |
//! | `OldGuess` | An older one did | The same |
//! | `SeveralGuesses` | More than one did | The same |
//!
//! A *guess* is the use of a pending operation that nothing has borne out yet. With one stack alone, 20 pending
//! operations would be tried in a million combinations before any earlier choice was taken back.

use std::collections::BinaryHeap;

/// The moves after which a search that has got no further counts as stuck.
const PATIENCE: u32 = 64;
/// A pending operation that is twice as far down the list is worth as much as going back this many operations.
const PENALTY_PER_DOUBLING: u32 = 4;
/// A discrepancy is worth as much as going back this many.
const PENALTY_PER_DISCREPANCY: i64 = 10;
/// How many of the newest pending operations count as recent.
const RECENT: u32 = 8;

/// The index of a configuration.
pub(super) type NodeId = u32;

/// The kind of move to try from a configuration.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Moves {
    Pending,
    Completed,
}

/// The greatest goes first, and among equal priorities that is the newest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    priority: i64,
    node: NodeId,
    moves: Moves,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Queue {
    #[default]
    Deepest,
    FewestDiscrepancies,
    RecentGuess,
    OldGuess,
    SeveralGuesses,
}

/// What the queues rank a configuration by.
#[derive(Clone, Copy, Default)]
pub(super) struct Score {
    /// How many operations return before the first that is still open.
    pub depth: u32,
    /// How many legal moves its order has passed over in favour of one that is tried later.
    pub discrepancies: u32,
    /// Which guesses its order has, and what they count against it.
    queue: Queue,
    penalty: u32,
}

impl Score {
    /// The score after using the pending operation that is number `rank` in the list, from 0.
    pub fn after_guess(self, rank: u32) -> Score {
        let queue = match self.queue {
            Queue::Deepest if rank < RECENT => Queue::RecentGuess,
            Queue::Deepest => Queue::OldGuess,
            _ => Queue::SeveralGuesses,
        };
        Score { queue, penalty: self.penalty + 1 + PENALTY_PER_DOUBLING * (rank + 1).ilog2(), ..self }
    }

    /// Guesses are borne out when they make a read legal, or lead further than any other order has got.
    pub fn confirm_guesses(&mut self) {
        (self.queue, self.penalty) = (Queue::Deepest, 0);
    }

    fn discrepancy_priority(self) -> i64 {
        i64::from(self.depth) - PENALTY_PER_DISCREPANCY * i64::from(self.discrepancies)
    }
}

#[derive(Default)]
pub(super) struct Agenda {
    queues: [BinaryHeap<Entry>; 5],
    /// The queue whose turn it is.
    current: usize,
    /// The greatest depth so far, and the moves since it was reached.
    record: u32,
    stalled: u32,
    /// Whether to finish each depth before the next, in one queue.
    is_breadth_first: bool,
}

impl Agenda {
    pub fn breadth_first() -> Agenda {
        Agenda { is_breadth_first: true, ..Agenda::default() }
    }

    pub fn record(&self) -> u32 {
        self.record
    }

    /// Lists the moves of ok operations from a new configuration.
    pub fn add(&mut self, node: NodeId, score: &mut Score) {
        if score.depth > self.record {
            (self.record, self.stalled) = (score.depth, 0);
            score.confirm_guesses();
        }
        self.push(node, Moves::Completed, *score);
        if !self.is_breadth_first && score.queue == Queue::Deepest {
            let entry = Entry { priority: score.discrepancy_priority(), node, moves: Moves::Completed };
            self.queues[Queue::FewestDiscrepancies as usize].push(entry);
        }
    }

    /// Takes note that the next move from what [`next`](Agenda::next) gave would have `score`.
    pub fn demote(&mut self, score: Score) {
        if self.current == Queue::FewestDiscrepancies as usize
            && let Some(mut entry) = self.queues[self.current].peek_mut()
        {
            entry.priority = score.discrepancy_priority();
        }
    }

    /// Lists the move of the pending operation that is number `rank` in the list.
    pub fn add_pending(&mut self, node: NodeId, score: Score, rank: u32) {
        self.push(node, Moves::Pending, score.after_guess(rank));
    }

    fn push(&mut self, node: NodeId, moves: Moves, score: Score) {
        let depth = i64::from(score.depth);
        let (queue, priority) = match self.is_breadth_first {
            // Those that have guessed least go first, since they tend to dominate the others.
            true => (Queue::Deepest, -(depth << u32::BITS) - i64::from(score.penalty)),
            false => (score.queue, depth - i64::from(score.penalty)),
        };
        self.queues[queue as usize].push(Entry { priority, node, moves });
    }

    /// What to try next. It stays listed until it is [removed](Agenda::remove).
    pub fn next(&mut self) -> Option<(NodeId, Moves)> {
        self.stalled = self.stalled.saturating_add(1);
        let first = if self.stalled > PATIENCE { self.current + 1 } else { Queue::Deepest as usize };
        for queue in (first..first + self.queues.len()).map(|queue| queue % self.queues.len()) {
            if let Some(entry) = self.queues[queue].peek() {
                self.current = queue;
                return Some((entry.node, entry.moves));
            }
        }
        None
    }

    /// Removes what [`next`](Agenda::next) gave.
    pub fn remove(&mut self) {
        self.queues[self.current].pop();
    }

    /// The configurations that may have moves left.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.queues.iter().flatten().map(|entry| entry.node)
    }

    /// Gives each configuration its new index, or drops it if it has none.
    pub fn renumber(&mut self, new_ids: &[Option<NodeId>]) {
        let renumbered = |entry: Entry| Some(Entry { node: new_ids[entry.node as usize]?, ..entry });
        for queue in &mut self.queues {
            *queue = queue.drain().filter_map(renumbered).collect();
        }
    }
}
