//! Runs a portfolio of strategies on one problem, and records which of them decided it.
//!
//! An engine describes its portfolio as a table of [`Strategy`] rows. The first round goes down the table. A strategy
//! that needs no search runs to its end there, and a search gets one turn. Each later round gives the searches that are
//! left a turn four times as long as the last.
//!
//! For example, take searches with shares of 100 and 25, on a history of 9,000 operations. Their turns are 1,000,000 and
//! 250,000 states, then 4,000,000 and 1,000,000, and so on. The ratio is the same in every round and at any length. So
//! the portfolio is never more than a constant factor slower than the best of its strategies would have been alone.
//!
//! Turns are counted in search states and never in time, so a result is the same on every machine.

use crate::kernel::budget::{Budget, Exhausted};

/// How much longer each turn is than the last. A search that restarts then wastes at most a third of its last turn.
const GROWTH: u64 = 4;
/// Short histories can be hard too, so every history counts as this many operations longer than it is.
const EXTRA_OPERATIONS: u64 = 1000;

/// How a turn ends.
///
/// | Value | Meaning |
/// |---|---|
/// | `Ok(Some(answer))` | The problem is decided |
/// | `Ok(None)` | This strategy cannot decide it, and gets no more turns |
/// | `Err(Exhausted::States)` | It needs a longer turn |
/// | `Err(Exhausted::Memory)` | It is dropped, and the others go on |
/// | `Err(Exhausted::Time)` | Everything stops |
pub type Turn<A> = Result<Option<A>, Exhausted>;

/// A search that keeps its progress between turns. Each call is one turn.
pub type Search<'a, A> = Box<dyn FnMut(&Budget) -> Turn<A> + 'a>;

/// One row of a table, for problems of type `P` and answers of type `A`.
pub struct Strategy<'a, P, A> {
    /// What the column `decided_by` says. Rows can share a name, to give one strategy another place or share.
    pub name: &'static str,
    /// Asked when the first round reaches the row.
    pub applies: fn(P) -> bool,
    pub run: Run<'a, P, A>,
}

/// How a strategy is run. A `share` is the length of its first turn, in states for each operation.
pub enum Run<'a, P, A> {
    /// Once, to its end. This is for algorithms whose time is close to linear.
    Once(fn(P, &Budget) -> Turn<A>),
    /// From the start at each turn.
    Restarting { share: u64, attempt: fn(P, &Budget) -> Turn<A> },
    /// From where its last turn ended.
    Resuming { share: u64, start: fn(P) -> Search<'a, A> },
}

/// An answer, and how it was reached.
pub struct Decided<A> {
    pub answer: A,
    /// The name of the strategy.
    pub by: &'static str,
    /// The turns that all strategies took together, which tells a hard problem from an easy one.
    pub turns: u32,
}

/// The strategies that may run.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "internals"), expect(dead_code, reason = "only tests and benchmarks leave strategies out"))]
pub enum Selection {
    All,
    /// For testing one strategy by itself.
    Only(&'static str),
    /// For measuring what is lost without some. Commas separate their names.
    Without(&'static str),
}

impl Default for Selection {
    #[cfg(not(feature = "internals"))]
    fn default() -> Selection {
        Selection::All
    }

    /// A build for our own benchmarks leaves out the strategies that `HISTSWEEP_WITHOUT` names.
    #[cfg(feature = "internals")]
    fn default() -> Selection {
        static NAMES: std::sync::OnceLock<Option<String>> = std::sync::OnceLock::new();
        match NAMES.get_or_init(|| std::env::var("HISTSWEEP_WITHOUT").ok()) {
            Some(names) => Selection::Without(names),
            None => Selection::All,
        }
    }
}

impl Selection {
    pub fn includes(self, name: &str) -> bool {
        match self {
            Selection::All => true,
            Selection::Only(only) => name == only,
            Selection::Without(names) => !names.split(',').any(|left_out| left_out == name),
        }
    }
}

/// The length of a first turn, in states.
pub fn first_turn(share: u64, operations: usize) -> u64 {
    share.saturating_mul(operations as u64 + EXTRA_OPERATIONS)
}

/// A search that is owed another turn.
struct Waiting<'a, A> {
    name: &'static str,
    /// The length of its next turn.
    states: u64,
    search: Search<'a, A>,
}

/// Decides `problem`, which has so many `operations`. The result is `None` if every strategy gives up.
pub fn run<'a, P: Copy + 'a, A: 'a>(
    table: &[Strategy<'a, P, A>],
    problem: P,
    operations: usize,
    selection: Selection,
    budget: &Budget,
) -> Turn<Decided<A>> {
    let mut scheduler = Scheduler { budget, waiting: Default::default(), turns: 0, lacked_memory: false };
    for Strategy { name, applies, run } in table {
        if !selection.includes(name) || !applies(problem) {
            continue;
        }
        let decided = match *run {
            Run::Once(decide) => scheduler.record(name, decide(problem, budget))?,
            Run::Restarting { share, attempt } => {
                let search = Box::new(move |turn: &Budget| attempt(problem, turn));
                scheduler.give_turn(Waiting { name, states: first_turn(share, operations), search })?
            }
            Run::Resuming { share, start } => {
                scheduler.give_turn(Waiting { name, states: first_turn(share, operations), search: start(problem) })?
            }
        };
        if decided.is_some() {
            return Ok(decided);
        }
    }
    while let Some(mut next) = scheduler.waiting.pop_front() {
        if scheduler.waiting.is_empty() {
            // Nothing else is left to run, so there is no reason to interrupt it.
            next.states = u64::MAX;
        }
        if let Some(decided) = scheduler.give_turn(next)? {
            return Ok(Some(decided));
        }
    }
    if scheduler.lacked_memory { Err(Exhausted::Memory) } else { Ok(None) }
}

struct Scheduler<'a, 'b, A> {
    budget: &'b Budget,
    waiting: std::collections::VecDeque<Waiting<'a, A>>,
    turns: u32,
    /// Whether some strategy was dropped for want of memory.
    lacked_memory: bool,
}

impl<'a, A> Scheduler<'a, '_, A> {
    fn give_turn(&mut self, mut next: Waiting<'a, A>) -> Turn<Decided<A>> {
        match self.budget.attempt(next.states, &mut next.search).transpose() {
            Some(ended) => self.record(next.name, ended),
            None => {
                self.turns += 1;
                next.states = next.states.saturating_mul(GROWTH);
                self.waiting.push_back(next);
                Ok(None)
            }
        }
    }

    /// Takes note of a strategy's last turn. An error here is of the whole budget.
    fn record(&mut self, name: &'static str, ended: Turn<A>) -> Turn<Decided<A>> {
        self.turns += 1;
        if let Err(Exhausted::Memory) = ended {
            self.lacked_memory = true;
            return Ok(None);
        }
        Ok(ended?.map(|answer| Decided { answer, by: name, turns: self.turns }))
    }
}
