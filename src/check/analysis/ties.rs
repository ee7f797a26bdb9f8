//! Ties: a client's return and its own next call at the same time.
//!
//! Intervals are closed, so events at one time overlap. A client's own operations are the exception: if it writes over
//! `[1, 2]` and reads over `[2, 3]`, the write came first. Positions can say that by putting the return before the
//! call, with the other clients' calls before both and their returns after both.
//!
//! If two clients tie at one time, positions must also put one tie before the other, which the times do not say. That
//! guess only adds constraints, so a pass stands. [`super::tie_order`] looks into a violation.

use std::ops::Range;

use foldhash::HashMap;

use crate::kernel::history::{History, Op, OpId, Status};
use crate::kernel::value::Value;

/// A time at which some client ties.
pub(super) struct Instant {
    /// The positions of all the events at that time.
    positions: Range<u32>,
    /// For each client that ties, its operations that return or are called then, in its own order.
    pub chains: Vec<Vec<OpId>>,
}

/// The constraint that operation number `link` of the chain numbered `chain` returns before the later operations of
/// that chain are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Tie {
    pub chain: usize,
    pub link: usize,
}

impl Instant {
    /// All its ties, ordered by `rank` as far as each chain's own order allows. `rank` gets the operations of a chain
    /// from the one that returns.
    pub fn ties_by(&self, history: &History, rank: impl Fn(&[OpId]) -> u32) -> Vec<Tie> {
        let mut ranked = Vec::new();
        for (chain, ops) in self.chains.iter().enumerate() {
            let mut highest = 0;
            for link in (0..ops.len() - 1).filter(|&link| history.op(ops[link]).is_ok()) {
                highest = highest.max(rank(&ops[link..]));
                ranked.push((highest, Tie { chain, link }));
            }
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, tie)| tie).collect()
    }

    /// Writes in `moved_to` the new position of each of its events, so that `ties` hold, in that order, and no others.
    fn arrange(&self, ties: &[Tie], history: &History, is_return: &[bool], moved_to: &mut [u32]) {
        // The ties cut the instant into stages, and within a stage calls come before returns.
        let last_stage = ties.len();
        let unconstrained = |position: u32| if is_return[position as usize] { last_stage } else { 0 };
        let mut stages: Vec<usize> = self.positions.clone().map(unconstrained).collect();
        let mut set_stage = |position: u32, stage: usize| {
            if self.positions.contains(&position) {
                stages[(position - self.positions.start) as usize] = stage;
            }
        };
        // For each chain, the link after its latest tie so far.
        let mut starts = vec![0; self.chains.len()];
        for (stage, &Tie { chain, link }) in ties.iter().enumerate() {
            let ops = &self.chains[chain];
            for &earlier in ops[starts[chain]..=link].iter().filter(|&&id| history.op(id).is_ok()) {
                set_stage(history.op(earlier).ret, stage);
            }
            starts[chain] = link + 1;
        }
        // For each chain, the link after its earliest tie so far.
        let mut ends: Vec<usize> = self.chains.iter().map(Vec::len).collect();
        for (stage, &Tie { chain, link }) in ties.iter().enumerate().rev() {
            for &later in &self.chains[chain][link + 1..ends[chain]] {
                set_stage(history.op(later).call, stage + 1);
            }
            ends[chain] = link + 1;
        }
        let mut events: Vec<u32> = self.positions.clone().collect();
        events.sort_by_key(|&old| (stages[(old - self.positions.start) as usize], is_return[old as usize]));
        for (old, new) in events.into_iter().zip(self.positions.clone()) {
            moved_to[old as usize] = new;
        }
    }
}

/// Makes every tie hold, in a history whose events are in the order of their times.
pub(super) fn keep_clients_in_order(history: &mut History) {
    let instants = find(history);
    history.gaps.tie_order_is_guessed = instants.iter().any(|instant| instant.chains.len() > 1);
    if instants.is_empty() {
        return;
    }
    // Many recorders write their rows in the order of the calls.
    let by_row = |instant: &Instant| instant.ties_by(history, |ops| history.op(ops[1]).call_line);
    let ties: Vec<Vec<Tie>> = instants.iter().map(by_row).collect();
    let moved_to = new_positions(history, &instants, &ties);
    move_events(history, &moved_to);
}

/// The instants of a history whose events are in the order of their times, in that order.
pub(super) fn find(history: &History) -> Vec<Instant> {
    let times = &history.times;
    if !times.windows(2).any(|pair| pair[0] == pair[1]) {
        return Vec::new();
    }
    let mut by_client: HashMap<Value, Vec<OpId>> = HashMap::default();
    for (id, op) in history.numbered() {
        if !op.process.is_nil() && op.status != Status::Failed && !op.untimed {
            by_client.entry(op.process).or_default().push(id);
        }
    }
    let mut chains: Vec<(i64, Vec<OpId>)> = Vec::new();
    for mut ops in by_client.into_values() {
        if put_in_own_order(&mut ops, history) {
            add_chains(&ops, history, &mut chains);
        }
    }
    chains.sort_unstable();
    let mut instants: Vec<Instant> = Vec::new();
    let mut last_time = None;
    for (time, chain) in chains {
        if last_time.replace(time) != Some(time) {
            let positions =
                times.partition_point(|&it| it < time) as u32..times.partition_point(|&it| it <= time) as u32;
            instants.push(Instant { positions, chains: Vec::new() });
        }
        instants.last_mut().expect("the first chain adds one").chains.push(chain);
    }
    instants
}

/// The times of an operation's call and return. A pending one counts as returning at once.
fn interval(op: &Op, history: &History) -> (i64, i64) {
    let call = history.times[op.call as usize];
    (call, if op.is_ok() { history.times[op.ret as usize] } else { call })
}

/// Sorts one client's operations, and returns whether they have one order. Those of a client that overlaps itself have
/// none: it is several threads under one name, as where Porcupine's `ClientId` is left at 0.
fn put_in_own_order(ops: &mut Vec<OpId>, history: &History) -> bool {
    let interval_of = |id: OpId| interval(history.op(id), history);
    ops.sort_by_key(|&id| (interval_of(id), history.op(id).call_line));
    let overlaps = ops.windows(2).any(|pair| interval_of(pair[0]).1 > interval_of(pair[1]).0);
    // Only their rows can order two operations that took no time. If the rows are shuffled, those stay unordered.
    if !ops.is_sorted_by_key(|&id| history.op(id).call_line) {
        let alike = ops.chunk_by(|&first, &second| interval_of(first) == interval_of(second));
        *ops = alike.filter(|alike| alike.len() == 1).map(|alone| alone[0]).collect();
    }
    !overlaps
}

/// Adds each chain of one client's `ops`, with its time.
fn add_chains(ops: &[OpId], history: &History, chains: &mut Vec<(i64, Vec<OpId>)>) {
    let mut first = 0;
    while first < ops.len() {
        let op = history.op(ops[first]);
        let (_, time) = interval(op, history);
        let is_called_then = |&&id: &&OpId| interval(history.op(id), history).0 == time;
        let followers = if op.is_ok() { ops[first + 1..].iter().take_while(is_called_then).count() } else { 0 };
        if followers > 0 {
            chains.push((time, ops[first..=first + followers].to_vec()));
        }
        // The last of a chain may begin the next.
        first += followers.max(1);
    }
}

/// For each position, where its event goes so that, at each of `instants`, its `ties` hold and no others.
pub(super) fn new_positions(history: &History, instants: &[Instant], ties: &[Vec<Tie>]) -> Vec<u32> {
    let mut is_return = vec![false; history.times.len()];
    for op in history.ops.iter().filter(|op| op.ret != Op::NEVER) {
        is_return[op.ret as usize] = true;
    }
    let mut moved_to: Vec<u32> = (0..history.times.len() as u32).collect();
    for (instant, ties) in instants.iter().zip(ties) {
        instant.arrange(ties, history, &is_return, &mut moved_to);
    }
    moved_to
}

/// Moves each event to the position that `moved_to` has for its own. The operations get new numbers.
pub(super) fn move_events(history: &mut History, moved_to: &[u32]) {
    let History { ops, faults, nodes, .. } = history;
    for op in ops.iter_mut() {
        op.call = moved_to[op.call as usize];
        if op.ret != Op::NEVER {
            op.ret = moved_to[op.ret as usize];
        }
    }
    for fault in faults.iter_mut() {
        fault.position = moved_to[fault.position as usize];
    }
    for field in nodes.iter_mut() {
        field.position = moved_to[field.position as usize];
    }
    nodes.sort_by_key(|field| field.position);
    ops.sort_by_key(|op| op.call);
    faults.sort_by_key(|fault| fault.position);
    history.compact_steps();
}
