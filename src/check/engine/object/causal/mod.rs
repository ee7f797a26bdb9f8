//! Causal memory (Ahamad et al. 1995) for registers.
//!
//! Each process needs a *view*: a legal order of all writes and its own reads that respects the causal order. The
//! causal order is the transitive closure of each process's own order and of reads-from. A read's *source* is the write
//! that it read from. Given the sources, `views` decides whether the views exist.
//!
//! Where values repeat, a read has several possible sources, and the history is consistent if any choice works. The
//! ambiguous reads are first left out. That only removes constraints, so a violation among the others is real.
//! Otherwise `guess` proposes their sources. If the guess fails, a backtracking search fixes the source of one more
//! read and guesses again.

mod guess;
mod views;

use foldhash::{HashMap, HashSet};

use super::sessions::Sessions;
use super::{Refutation, explain, parts, sequential};
use crate::check::engine::schedule::{self, Decided, Run, Selection, Strategy, Turn};
use crate::check::model::{Effect, HintedHistory, StateId};
use crate::check::outcome::{Conclusion, Finding};
use crate::kernel::budget::{Budget, Exhausted, Meter};
use crate::kernel::history::{Level, OpId};
use crate::kernel::objects::ObjectProof;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Proof, Reason, Remedy, Setting, Undecided};
use views::Views;

/// The length of the first turn of the search for a sequential order, in search states for each operation.
const SEQUENTIAL_SHARE: u64 = 20;

/// What a read saw.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// It has yet to be chosen, or the operation is no read.
    Open,
    Initial,
    Write(OpId),
}

/// A history of reads and writes.
struct Memory<'a> {
    hinted: &'a HintedHistory<'a>,
    all: Vec<OpId>,
    sessions: Sessions,
    /// For each operation, the one before it in its process.
    previous: Vec<Option<OpId>>,
    initials: HashMap<Value, StateId>,
    /// The writes of each key and state, in order of their calls.
    writers: HashMap<(Value, StateId), Vec<OpId>>,
}

/// Whether every update is a write of a value that its key never had, so that [`decide`] needs no search.
pub(crate) fn has_distinct_writes(hinted: &HintedHistory) -> bool {
    let (mut keys, mut held) = (HashSet::default(), HashSet::default());
    for (id, op) in hinted.history.numbered().filter(|&(id, _)| !hinted.is_read_only(id)) {
        let Effect::Overwrites(state) = hinted.effect(id) else { return false };
        if keys.insert(op.key) {
            held.insert((op.key, hinted.machine(op.key).initial()));
        }
        if !held.insert((op.key, state)) {
            return false;
        }
    }
    true
}

/// The strategies for `causal`. Sequential consistency implies causal consistency, so a sequential order also proves a
/// pass. Finding that one order can be cheaper than building a view for each process.
fn table<'a>() -> [Strategy<'a, &'a HintedHistory<'a>, Conclusion>; 3] {
    [
        Strategy { name: "causal", applies: |_| true, run: Run::Restarting { share: 4, attempt: decide } },
        // With distinct values the views are sure to be found, so the shortcut gets only one turn.
        Strategy {
            name: "sequential-order",
            applies: |hinted| has_distinct_writes(hinted),
            run: Run::Once(|hinted, budget| {
                let states = schedule::first_turn(SEQUENTIAL_SHARE, hinted.history.ops.len());
                Ok(budget.attempt(states, |turn| find_sequential_order(hinted, turn))?.flatten())
            }),
        },
        Strategy {
            name: "sequential-order",
            applies: |hinted| !has_distinct_writes(hinted),
            run: Run::Restarting { share: SEQUENTIAL_SHARE, attempt: find_sequential_order },
        },
    ]
}

pub(super) fn check(
    hinted: &HintedHistory,
    selection: Selection,
    budget: &Budget,
) -> Result<Option<Decided<Conclusion>>, Undecided> {
    let decided = schedule::run(&table(), hinted, hinted.history.ops.len(), selection, budget);
    if !matches!(decided, Ok(Some(_))) {
        // If the level is not defined for these operations, that is the reason to give.
        Memory::new(hinted, parts::all(hinted))?;
    }
    Ok(decided?)
}

fn find_sequential_order(hinted: &HintedHistory, budget: &Budget) -> Turn<Conclusion> {
    match sequential::check(hinted, Selection::default(), budget) {
        Ok(Some(Decided { answer: pass @ Conclusion::Consistent(_), .. })) => Ok(Some(pass)),
        Err(undecided) if undecided.reason == Reason::States => Err(Exhausted::States),
        _ => Ok(None),
    }
}

/// `None` if the level is not defined for the history.
pub(super) fn decide(hinted: &HintedHistory, budget: &Budget) -> Turn<Conclusion> {
    let all = parts::all(hinted);
    if let Some(&op) = all.iter().find(|&&op| hinted.is_impossible(op)) {
        return Ok(Some(Conclusion::Violation(vec![Finding::malformed(hinted.history, op)])));
    }
    let Ok(memory) = Memory::new(hinted, all) else { return Ok(None) };
    memory.search(&mut budget.meter()).map(Some)
}

/// Each of `reads` that saw a write, with that write.
fn chosen(reads: &[OpId], sources: &[Source]) -> Vec<(OpId, OpId)> {
    let with_write =
        |&read: &OpId| if let Source::Write(write) = sources[read as usize] { Some((read, write)) } else { None };
    reads.iter().filter_map(with_write).collect()
}

/// A read whose source has been fixed, and those that are left to try, the likeliest last.
struct Choice {
    read: OpId,
    untried: Vec<Source>,
}

impl<'a> Memory<'a> {
    fn new(hinted: &'a HintedHistory<'a>, all: Vec<OpId>) -> Result<Memory<'a>, Undecided> {
        let sessions = Sessions::new(hinted, &all)?;
        let (mut initials, mut writers) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        for &op in &all {
            let key = hinted.history.op(op).key;
            initials.entry(key).or_insert_with(|| hinted.machine(key).initial());
            match hinted.effect(op) {
                Effect::Overwrites(state) => writers.entry((key, state)).or_default().push(op),
                Effect::Sees(_) => {}
                _ => {
                    let why = Undecided::new(Reason::UnsupportedLevel, "causal is defined for reads and writes only");
                    return Err(why.or(Remedy::set(Setting::Level, Level::Sequential)));
                }
            }
        }
        let mut previous = vec![None; hinted.history.ops.len()];
        for session in &sessions.all {
            let mut last = session.predecessor(&sessions.all);
            for &op in &session.ops {
                previous[op as usize] = last.replace(op);
            }
        }
        Ok(Memory { hinted, all, sessions, previous, initials, writers })
    }

    /// Whether a read saw the value that its key starts with, and the writes of the value that it saw.
    fn possible_sources(&self, read: OpId) -> (bool, &[OpId]) {
        let Effect::Sees(state) = self.hinted.effect(read) else { return (false, &[]) };
        let key = self.hinted.history.op(read).key;
        (self.initials[&key] == state, self.writers.get(&(key, state)).map_or(&[], Vec::as_slice))
    }

    fn reads(&self) -> impl Iterator<Item = OpId> {
        self.all.iter().copied().filter(|&op| self.hinted.is_read_only(op))
    }

    fn unexplained(&self, culprit: OpId) -> Finding {
        explain::refutation(self.hinted, Level::Causal, &self.all, &Refutation { culprit, related: Vec::new() })
    }

    fn search(&self, meter: &mut Meter) -> Result<Conclusion, Exhausted> {
        let violation = |finding| Ok(Conclusion::Violation(vec![finding]));
        let holds = |proof| Ok(Conclusion::Consistent(Some(Proof::Object(proof))));
        let (mut sources, mut ambiguous) = (vec![Source::Open; self.previous.len()], Vec::new());
        for read in self.reads() {
            match self.possible_sources(read) {
                (false, []) => return violation(self.unexplained(read)),
                (true, []) => sources[read as usize] = Source::Initial,
                (false, &[write]) => sources[read as usize] = Source::Write(write),
                _ => ambiguous.push(read),
            }
        }
        let views = Views::new(self);
        match views.find(&sources, meter)? {
            Err(flaw) => return violation(views.describe(&sources, flaw)),
            Ok(found) if ambiguous.is_empty() => return holds(ObjectProof::Views(found)),
            Ok(_) => {}
        }
        let mut choices = Vec::new();
        loop {
            let trouble = match guess::complete(self, &sources, meter)? {
                Ok(guessed) => match views.find(&guessed, meter)? {
                    Ok(views) => {
                        return holds(ObjectProof::ChosenViews { sources: chosen(&ambiguous, &guessed), views });
                    }
                    Err(flaw) => flaw.read,
                },
                Err(stuck) => stuck,
            };
            let mut open = ambiguous.iter().copied().filter(|&read| sources[read as usize] == Source::Open);
            let read = open.clone().rfind(|&read| read <= trouble).or(open.next());
            choices.push(self.choice(read.expect("the sources that are fixed have no flaw")));
            let first = choices[0].read;
            if !Self::choose_next(&views, &mut choices, &mut sources, meter)? {
                return violation(self.unexplained(first));
            }
        }
    }

    /// The sources that are nearest in time are tried first.
    fn choice(&self, read: OpId) -> Choice {
        let (may_be_initial, writes) = self.possible_sources(read);
        let mut writes = writes.to_vec();
        writes.sort_by_key(|write| std::cmp::Reverse(write.abs_diff(read)));
        let untried = writes.into_iter().map(Source::Write).chain(may_be_initial.then_some(Source::Initial)).collect();
        Choice { read, untried }
    }

    /// Moves on to the next choices that leave no flaw, and says whether there are any.
    fn choose_next(
        views: &Views,
        choices: &mut Vec<Choice>,
        sources: &mut [Source],
        meter: &mut Meter,
    ) -> Result<bool, Exhausted> {
        while let Some(choice) = choices.last_mut() {
            let source = choice.untried.pop();
            sources[choice.read as usize] = source.unwrap_or(Source::Open);
            if source.is_none() {
                choices.pop();
            } else if views.find(sources, meter)?.is_ok() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
