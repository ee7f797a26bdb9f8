//! The floor under the heuristics: a depth-first search that remembers where it has been (Wing and Gong; Lowe).
//!
//! It has no insight, but it can be lucky where a beam is not, and a history that it decides quickly must not be left
//! undecided. So the other searches give it a share of their time.

use foldhash::HashSet;

use super::cut::{Cut, Timed};
use super::{Decision, Object};
use crate::check::model::{HintedHistory, Machine, StateId, strings};
use crate::kernel::budget::{Budget, Exhausted, Meter};
use crate::kernel::history::{Op, OpId};

/// Past this much memory it has missed its chance, and leaves the rest to the others.
const MOST_BYTES: usize = 256 << 20;

/// Which of the operations that can come next is tried first. Each is lucky on other histories.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Preference {
    EarliestDeadline,
    EarliestCall,
}

/// Both searches, which go on from where they stopped.
pub(super) struct Floor<'a> {
    object: Object<'a>,
    /// `None` until they are first needed.
    searches: Option<Vec<DepthFirst<'a>>>,
    /// The states that each has been given.
    given: u64,
}

impl<'a> Floor<'a> {
    pub fn new(object: Object<'a>) -> Floor<'a> {
        Floor { object, searches: None, given: 0 }
    }

    /// Lets each search go on until it has had `states` in all.
    pub fn raise_to(&mut self, states: u64, budget: &Budget) -> Result<Option<Decision>, Exhausted> {
        if states <= self.given {
            return Ok(None);
        }
        let more = states - std::mem::replace(&mut self.given, states);
        let start = |preference| DepthFirst::new(self.object, preference);
        let searches = self
            .searches
            .get_or_insert_with(|| [Preference::EarliestDeadline, Preference::EarliestCall].map(start).into());
        for search in searches.iter_mut() {
            match budget.attempt(more, |side| search.run(&mut side.meter())) {
                Ok(None) => {}
                Err(Exhausted::Memory) => {
                    searches.clear();
                    break;
                }
                decided => return decided,
            }
        }
        Ok(None)
    }
}

/// An operation taking effect, by its number in the search, and the state that it leaves.
#[derive(Clone, Copy)]
struct Move {
    number: u32,
    state: StateId,
}

struct Frame {
    cut: Cut,
    /// The operation that led here.
    last: Option<OpId>,
    /// The one to try first is last.
    untried: Vec<Move>,
}

struct DepthFirst<'a> {
    hinted: &'a HintedHistory<'a>,
    machine: Box<dyn Machine + 'a>,
    preference: Preference,
    all: Vec<Timed>,
    path: Vec<Frame>,
    seen: HashSet<(Cut, StateId)>,
    bytes: usize,
    /// The operation with the latest deadline that has held up any order.
    furthest: Option<Timed>,
}

impl<'a> DepthFirst<'a> {
    fn new(Object { hinted, key, ops }: Object<'a>, preference: Preference) -> Self {
        let mut search = DepthFirst {
            hinted,
            machine: strings::machine(hinted, key, ops.iter().copied()),
            preference,
            all: ops.iter().map(|&op| Timed::of(hinted.history, op)).collect(),
            path: Vec::new(),
            seen: HashSet::default(),
            bytes: 0,
            furthest: None,
        };
        search.enter(Cut::start(&search.all), search.machine.initial(), None);
        search
    }

    fn run(&mut self, meter: &mut Meter) -> Result<Decision, Exhausted> {
        while let Some(frame) = self.path.last_mut() {
            if frame.cut.due(&self.all) == Op::NEVER {
                return Ok(Decision::Order(self.path.iter().filter_map(|frame| frame.last).collect()));
            }
            let Some(Move { number, state }) = frame.untried.pop() else {
                self.path.pop();
                continue;
            };
            let mut cut = frame.cut.clone();
            cut.finish(number, &self.all);
            if !self.seen.insert((cut.clone(), state)) {
                continue;
            }
            let breadth = cut.ready.len();
            self.bytes += 2 * size_of::<(Cut, StateId)>() + size_of_val(&*cut.ready);
            self.enter(cut, state, Some(self.all[number as usize].op));
            meter.spend(1 + breadth as u64 / 16 + self.machine.overtime())?;
            if self.seen.len().is_multiple_of(256) {
                let bytes = self.bytes + self.machine.bytes();
                if bytes > MOST_BYTES {
                    return Err(Exhausted::Memory);
                }
                meter.hold(bytes)?;
            }
        }
        Ok(Decision::refuted(self.furthest.expect("only an ok operation can hold up an order").op, []))
    }

    fn enter(&mut self, cut: Cut, state: StateId, last: Option<OpId>) {
        if let Some(due) = cut.ready.first().map(|&first| self.all[first as usize])
            && self.furthest.is_none_or(|furthest| furthest.deadline < due.deadline)
        {
            self.furthest = Some(due);
        }
        let mut untried = self.moves(&cut, state);
        if self.preference == Preference::EarliestCall {
            untried.sort_by_key(|next| next.number);
        }
        untried.reverse();
        self.path.push(Frame { cut, last, untried });
    }

    /// By deadline.
    fn moves(&mut self, cut: &Cut, state: StateId) -> Vec<Move> {
        let (mut moves, mut classes, mut states) = (Vec::new(), Vec::new(), Vec::new());
        for &number in &cut.ready {
            let op = self.all[number as usize].op;
            // Of identical operations, the one due soonest can stand in for the others.
            let Some(class) = self.hinted.class(op).filter(|class| !classes.contains(class)) else { continue };
            classes.push(class);
            if !self.hinted.is_read_only(op) {
                self.machine.step(state, class, &mut states);
                moves.extend(states.drain(..).map(|state| Move { number, state }));
            } else if self.machine.allows(state, class) {
                // A read changes nothing, so there is never a reason to put it off.
                return vec![Move { number, state }];
            }
        }
        moves
    }
}
