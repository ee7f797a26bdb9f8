//! Decides whether a violation is real, where several clients [tie](super::ties) at one time and their order is guessed.
//!
//! Say A returns from `write x` and calls `read y` at time 5, and so does B with `write y` and `read x`. One of the two
//! ties came first, so one read must see the other's write, but either may. The history passes if it does under some
//! order of the ties at each instant. That is found by lazy constraints, with the engines as they are:
//!
//! 1. Start with no tie enforced at such instants. A violation then is one under every order.
//! 2. If the history passes, enforce the ties that its witness breaks, and decide again. If it breaks none, it is done.
//! 3. If it fails, bisect for the first instant whose order brings the failure, and try the other orders there and at
//!    the instants just before. If all fail with no other order enforced, the violation is real.

use foldhash::HashSet;

use super::engines::{self, Decided};
use super::ties::{self, Instant, Tie};
use crate::check::outcome::{Conclusion, LevelResult};
use crate::check::workload::Question;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::objects::ObjectProof;
use crate::kernel::transactions::{Isolation, Precedence, TransactionProof};
use crate::kernel::verdict::{Proof, Reason, Remedy, Setting, Undecided, Verdict};

/// The total size, in operations, of all the checks that the search may run: some seconds of work. Each check counts as
/// at least [`LEAST_COST`] operations.
const MOST_WORK: usize = 50_000_000;
const LEAST_COST: usize = 500;

/// Every order of some instants' ties is tried if there are no more than this. Otherwise a few are drawn at random.
const MOST_ORDERS: usize = 720;
const DRAWN_ORDERS: usize = 16;

/// Re-examines each violation that may be due to the guessed order of ties. Also returns the history that the results
/// refer to, whose events may have been reordered.
pub(super) fn review(
    mut history: History,
    question: &Question,
    mut decided: Decided,
    budget: &Budget,
) -> (History, Decided) {
    if !history.gaps.tie_order_is_guessed {
        return (history, decided);
    }
    let mut undecided = Vec::new();
    for index in 0..decided.results.len() {
        let result = &decided.results[index];
        let Some(level) = result.level.filter(|&level| result.is_violation() && keeps_real_time(level)) else {
            continue;
        };
        match Search::new(&history, question, level, budget).run() {
            Ok(trial) if trial.result.holds() => {
                history = trial.history;
                decided = engines::decide(&history, &question.workload, &question.levels.value.known, budget);
            }
            // The violation is real, and this trial's proof depends on no guess. Adopt its history only if there is one
            // level, since the other levels' proofs would not fit it.
            Ok(trial) if decided.results.len() == 1 => {
                history = trial.history;
                decided.results[index] = trial.result;
            }
            Ok(trial) => keep_confirmed_keys(&mut decided.results[index], &trial.result),
            Err(why) => undecided.push((index, why)),
        }
    }
    for (index, why) in undecided {
        decided.results[index].withdraw(why);
    }
    (history, decided)
}

/// Drops the findings of `guessed` on keys that fail only under the guess. `real` is a violation under every order.
fn keep_confirmed_keys(guessed: &mut LevelResult, real: &LevelResult) {
    let Conclusion::Violation(findings) = &mut guessed.outcome.conclusion else { return };
    let real_keys: HashSet<_> = real.outcome.conclusion.findings().iter().map(|finding| finding.key).collect();
    if findings.iter().any(|finding| real_keys.contains(&finding.key)) {
        findings.retain(|finding| real_keys.contains(&finding.key));
        for key in guessed.outcome.keys.iter_mut().filter(|key| !real_keys.contains(&key.key.present())) {
            if key.verdict == Verdict::Violation {
                key.verdict = Verdict::Unknown;
            }
        }
    }
}

/// Whether a verdict on `history` at `level` may depend on the order of its ties.
pub(super) fn matters(history: &History, level: Level) -> bool {
    history.gaps.tie_order_is_guessed && keeps_real_time(level)
}

/// Whether the positions put one client's tie before another's, which the times do not say.
pub(super) fn has_guess(history: &History) -> bool {
    ties::find(history).iter().any(|Instant { chains, .. }| {
        let precedes = |first: &[OpId], second: &[OpId]| {
            history.op(first[0]).deadline() < history.op(second[second.len() - 1]).call
        };
        chains.iter().any(|first| chains.iter().any(|second| first != second && precedes(first, second)))
    })
}

/// Succeeds if `history` passes under some order of its ties, whichever order its positions have now.
pub(super) fn require_pass(
    mut history: History,
    question: &Question,
    level: Level,
    budget: &Budget,
) -> Result<History, Undecided> {
    ties::keep_clients_in_order(&mut history);
    let trial = Search::new(&history, question, level, budget).run()?;
    if trial.result.holds() { Ok(trial.history) } else { Err(further_violation()) }
}

/// Says that the rest of a history fails, by a finding whose proof would depend on the order of its ties.
pub(super) fn further_violation() -> Undecided {
    let cause = "it holds a further violation, which cannot be shown apart because several clients return and call \
                 again at one time; record finer times";
    Undecided::new(Reason::AmbiguousOrder, cause)
}

/// Whether `level` depends on real-time order. The others use only each client's own order, which is not guessed.
fn keeps_real_time(level: Level) -> bool {
    match Isolation::of(level) {
        Some(isolation) => isolation.precedence == Precedence::Realtime,
        None => level != Level::Sequential,
    }
}

/// For each instant, the ties that are enforced, in their order.
type Enforced = Vec<Vec<Tie>>;

/// The history with some ties enforced, and its result, which is a pass or a violation.
struct Trial {
    history: History,
    /// For each of its operations, the number that it has in [`Search::history`].
    original: Vec<OpId>,
    result: LevelResult,
}

struct Search<'a> {
    history: &'a History,
    question: &'a Question,
    level: Level,
    budget: &'a Budget,
    instants: Vec<Instant>,
    enforced: Enforced,
    work: usize,
    random: fastrand::Rng,
}

impl<'a> Search<'a> {
    fn new(history: &'a History, question: &'a Question, level: Level, budget: &'a Budget) -> Search<'a> {
        let instants = ties::find(history);
        let certain = |instant: &Instant| match instant.chains.len() {
            1 => instant.ties_by(history, |_| 0),
            _ => Vec::new(),
        };
        let enforced = instants.iter().map(certain).collect();
        Search { history, question, level, budget, instants, enforced, work: 0, random: fastrand::Rng::with_seed(0) }
    }

    /// A pass with every tie enforced, or a violation that no order of the ties avoids.
    fn run(mut self) -> Result<Trial, Undecided> {
        loop {
            let trial = self.decide(&self.enforced.clone())?;
            if trial.result.holds() {
                if !self.enforce_more(&trial) {
                    return Ok(trial);
                }
            } else if let Some(violation) = self.reorder(trial)? {
                return Ok(violation);
            }
        }
    }

    fn decide(&mut self, enforced: &Enforced) -> Result<Trial, Undecided> {
        self.work += self.history.ops.len().max(LEAST_COST);
        if self.work > MOST_WORK || self.budget.check_time().is_err() {
            return Err(too_coarse());
        }
        let moved_to = ties::new_positions(self.history, &self.instants, enforced);
        let mut original: Vec<OpId> = (0..self.history.ops.len() as OpId).collect();
        original.sort_by_key(|&id| moved_to[self.history.op(id).call as usize]);
        let mut history = self.history.clone();
        ties::move_events(&mut history, &moved_to);
        let result =
            engines::decide(&history, &self.question.workload, &[self.level], self.budget).results.swap_remove(0);
        match result.outcome.conclusion {
            Conclusion::Consistent(_) | Conclusion::Violation(_) => Ok(Trial { history, original, result }),
            Conclusion::Unknown(undecided) => Err(undecided),
            Conclusion::Error(_) => Err(too_coarse()),
        }
    }

    /// Enforces the ties that the witness of `pass` breaks, or all if it breaks none. False if all are enforced already.
    fn enforce_more(&mut self, pass: &Trial) -> bool {
        let spans = spans_in_witness(pass);
        let end_of = |id: OpId| spans[id as usize].map_or(self.history.op(id).ret, |[_, end]| end);
        let is_broken = |instant: &Instant, tie: &Tie| {
            let ops = &instant.chains[tie.chain][tie.link..];
            ops[1..].iter().any(|&later| spans[later as usize].is_some_and(|[start, _]| start < end_of(ops[0])))
        };
        let all: Enforced = self.instants.iter().map(|it| it.ties_by(self.history, |ops| end_of(ops[0]))).collect();
        let mut has_broken = false;
        for ((instant, enforced), all) in self.instants.iter().zip(&mut self.enforced).zip(&all) {
            if all.iter().any(|tie| !enforced.contains(tie) && is_broken(instant, tie)) {
                *enforced =
                    all.iter().copied().filter(|tie| enforced.contains(tie) || is_broken(instant, tie)).collect();
                has_broken = true;
            }
        }
        if has_broken {
            return true;
        }
        let lacks_some = self.enforced.iter().zip(&all).any(|(enforced, all)| enforced.len() < all.len());
        self.enforced = all;
        lacks_some
    }

    /// Changes the order at the instants that are to blame for `violation`, unless it turns out to be real.
    fn reorder(&mut self, mut violation: Trial) -> Result<Option<Trial>, Undecided> {
        let is_guess = |ties: &[Tie]| ties.iter().any(|tie| tie.chain != ties[0].chain);
        let guesses: Vec<usize> = (0..self.enforced.len()).filter(|&at| is_guess(&self.enforced[at])).collect();
        // Bisect. The history fails with the first `failing` guesses enforced, and passes with fewer than `passing`.
        let (mut passing, mut failing) = (0, guesses.len());
        while passing < failing {
            let middle = if passing == 0 { 0 } else { passing.midpoint(failing) };
            let trial = self.decide(&self.without(&guesses[middle..]))?;
            if trial.result.holds() {
                passing = middle + 1;
            } else {
                failing = middle;
                violation = trial;
            }
        }
        if failing == 0 {
            return Ok(Some(violation));
        }
        let up_to_failure = self.without(&guesses[failing..]);
        let mut width = 1;
        loop {
            let (before, window) = guesses[..failing].split_at(failing - width);
            let every_order = self.every_order(window);
            let orders = every_order.clone().unwrap_or_else(|| self.drawn_orders(window));
            match self.first_pass(up_to_failure.clone(), window, &orders)? {
                Tried::Passed(order) => {
                    self.enforced = with_order(std::mem::take(&mut self.enforced), window, order);
                    return Ok(None);
                }
                Tried::AllFailed(_) if every_order.is_none() => {}
                Tried::AllFailed(_) => {
                    let alone = self.without(&[before, &guesses[failing..]].concat());
                    if let Tried::AllFailed(violation) = self.first_pass(alone, window, &orders)? {
                        return Ok(Some(*violation));
                    }
                }
            }
            if width == failing {
                return Err(too_coarse());
            }
            width = failing.min(2 * width);
        }
    }

    /// What is enforced, but for the ties at the instants numbered `released`.
    fn without(&self, released: &[usize]) -> Enforced {
        let mut enforced = self.enforced.clone();
        for &instant in released {
            enforced[instant].clear();
        }
        enforced
    }

    fn first_pass<'o>(
        &mut self,
        mut enforced: Enforced,
        window: &[usize],
        orders: &'o [Enforced],
    ) -> Result<Tried<'o>, Undecided> {
        let mut last = None;
        for order in orders {
            enforced = with_order(enforced, window, order);
            let trial = self.decide(&enforced)?;
            if trial.result.holds() {
                return Ok(Tried::Passed(order));
            }
            last = Some(trial);
        }
        Ok(Tried::AllFailed(Box::new(last.expect("there is always an order"))))
    }

    /// Every way to order the enforced ties at the instants of `window`, unless there are too many.
    fn every_order(&self, window: &[usize]) -> Option<Vec<Enforced>> {
        let mut orders = vec![Vec::new()];
        for &instant in window {
            let own = interleavings(&self.enforced[instant]).filter(|own| own.len() * orders.len() <= MOST_ORDERS)?;
            let extended = |order: &Enforced| {
                own.iter().map(|ties| [&order[..], std::slice::from_ref(ties)].concat()).collect::<Vec<_>>()
            };
            orders = orders.iter().flat_map(extended).collect();
        }
        Some(orders)
    }

    fn drawn_orders(&mut self, window: &[usize]) -> Vec<Enforced> {
        let mut draw = |&instant: &usize| {
            let ties = &self.enforced[instant];
            let mut chains: Vec<usize> = ties.iter().map(|tie| tie.chain).collect();
            self.random.shuffle(&mut chains);
            let mut left = ties.clone();
            let next_of = |chain| left.remove(left.iter().position(|tie| tie.chain == chain).expect("it has as many"));
            chains.into_iter().map(next_of).collect()
        };
        (0..DRAWN_ORDERS).map(|_| window.iter().map(&mut draw).collect()).collect()
    }
}

/// What came of trying some orders.
enum Tried<'a> {
    Passed(&'a Enforced),
    /// Holds the last trial.
    AllFailed(Box<Trial>),
}

/// `order` has the ties for each instant of `window`.
fn with_order(mut enforced: Enforced, window: &[usize], order: &Enforced) -> Enforced {
    for (&instant, ties) in window.iter().zip(order) {
        enforced[instant].clone_from(ties);
    }
    enforced
}

/// Every order of `ties` that keeps each chain's own, unless there are too many.
fn interleavings(ties: &[Tie]) -> Option<Vec<Vec<Tie>>> {
    let mut orders = vec![Vec::new()];
    for &tie in ties {
        let mut longer = Vec::new();
        for order in &orders {
            let earliest = order.iter().rposition(|other: &Tie| other.chain == tie.chain).map_or(0, |last| last + 1);
            longer.extend((earliest..=order.len()).map(|at| [&order[..at], &[tie], &order[at..]].concat()));
        }
        if longer.len() > MOST_ORDERS {
            return None;
        }
        orders = longer;
    }
    Some(orders)
}

/// For each operation of [`Search::history`], the first and last place that it has in the witness, if it has any.
fn spans_in_witness(pass: &Trial) -> Vec<Option<[u32; 2]>> {
    let order: &[OpId] = match &pass.result.outcome.conclusion {
        Conclusion::Consistent(Some(Proof::Object(ObjectProof::Order(order)))) => order,
        Conclusion::Consistent(Some(Proof::Transaction(proof))) => match proof {
            TransactionProof::Serial(order) | TransactionProof::Snapshots(order) => order,
            TransactionProof::Commits(commits) => &commits.order,
            _ => &[],
        },
        _ => &[],
    };
    let mut spans = vec![None; pass.original.len()];
    for (&id, place) in order.iter().zip(0..) {
        spans[pass.original[id as usize] as usize].get_or_insert([place; 2])[1] = place;
    }
    spans
}

fn too_coarse() -> Undecided {
    let cause = "the clock is too coarse: several clients often return and call again at one time, and no order of \
                 those was found that passes; record finer times";
    let remedy = Remedy::set(Setting::Columns, "ignore=client").when("to let a client's own operations overlap there");
    Undecided::new(Reason::AmbiguousOrder, cause).or(remedy)
}
