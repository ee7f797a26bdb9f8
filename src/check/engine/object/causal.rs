//! Causal memory (Ahamad et al. 1995) for registers whose written values are distinct.
//!
//! Each process must be able to order all writes and its own reads legally, keeping the causal order. Following
//! Bouajjani et al. (2017): a write that comes before one of its reads, on the same key, comes before the write that
//! the read saw. The process has an order just when that rule, taken to a fixed point, makes no cycle.

use foldhash::HashMap;

use super::sessions::Sessions;
use super::{Refutation, explain, parts};
use crate::check::model::{Effect, HintedHistory};
use crate::kernel::budget::Budget;
use crate::kernel::history::{Level, OpId};
use crate::kernel::value::Value;
use crate::kernel::verdict::Anomaly;
use crate::kernel::verdict::{Conclusion, Finding, ObjectProof, Proof, Reason, Undecided};
use crate::kernel::verdict::{Remedy, Setting};

const NONE: u32 = u32::MAX;

struct Order<'a> {
    bound: &'a HintedHistory<'a>,
    /// Each operation's causal predecessors: the one before it in its process, and the write that it read.
    causes: Vec<[OpId; 2]>,
    /// For each key, its writes in each session.
    writes: HashMap<Value, Vec<Vec<OpId>>>,
}

/// A read with the write that it should have seen; with none if causes form a circle.
type Miss = (OpId, Option<OpId>);

/// One process's view.
struct View {
    /// For each operation, the index of the first of the process's operations that it precedes.
    due: Vec<u32>,
    /// For each write, the writes that must come before it, each with the read that says so.
    implied: HashMap<OpId, Vec<(OpId, OpId)>>,
}

pub(super) fn check(bound: &HintedHistory, budget: &Budget) -> Result<Conclusion, Undecided> {
    let (history, all) = (bound.history, parts::all(bound));
    let sessions = Sessions::new(bound, &all)?;
    let violation = |finding| Ok(Conclusion::Violation(vec![finding]));

    let unexplained = |culprit| {
        violation(explain::refutation(bound, Level::Causal, &all, &Refutation { culprit, related: Vec::new() }))
    };
    let (mut writers, mut initials) = (HashMap::default(), HashMap::default());
    for &op in &all {
        let key = history.op(op).key;
        let initial = *initials.entry(key).or_insert_with(|| bound.machine(key).initial());
        match bound.effect(op) {
            _ if bound.is_impossible(op) => return unexplained(op),
            Effect::Overwrites(state) if state != initial && writers.insert((key, state), op).is_none() => {}
            Effect::Overwrites(_) => {
                let advice = format!(
                    "line {} writes a value that its key had before; causal needs distinct values",
                    history.op(op).call_line
                );
                return Err(Undecided::new(Reason::RepeatedValues, advice));
            }
            Effect::Sees(_) => {}
            _ => {
                return Err(Undecided::new(Reason::UnsupportedLevel, "causal is defined for reads and writes only")
                    .or(Remedy::set(Setting::Level, Level::Sequential)));
            }
        }
    }
    let mut order = Order { bound, causes: vec![[NONE; 2]; history.ops.len()], writes: HashMap::default() };
    for session in &sessions.all {
        let (mut previous, mut written) =
            (session.after.map(|(parent, count)| sessions.all[parent].ops[count - 1]), HashMap::<_, Vec<_>>::default());
        for &op in &session.ops {
            let key = history.op(op).key;
            order.causes[op as usize][0] = previous.replace(op).unwrap_or(NONE);
            match bound.effect(op) {
                Effect::Sees(state) if state == initials[&key] => {}
                Effect::Sees(state) if let Some(&writer) = writers.get(&(key, state)) => {
                    order.causes[op as usize][1] = writer
                }
                Effect::Sees(_) => return unexplained(op),
                _ => written.entry(key).or_default().push(op),
            }
        }
        written.into_iter().for_each(|(key, ops)| order.writes.entry(key).or_default().push(ops));
    }
    let (mut meter, mut views, mut listed) = (budget.meter(), Vec::new(), 0);
    for session in sessions.all.iter().filter(|session| session.ops.iter().any(|&op| bound.is_read_only(op))) {
        meter.spend((history.ops.len() + session.ops.len() * sessions.all.len()) as u64 / 16)?;
        match order.view(&session.ops) {
            Ok(view) => {
                listed += view.len();
                meter.hold(listed * size_of::<OpId>())?;
                views.push(view);
            }
            Err((read, missed)) => return violation(order.describe(&session.ops, read, missed)),
        }
    }
    Ok(Conclusion::Consistent(Some(Proof::Object(ObjectProof::Views(views)))))
}

impl Order<'_> {
    /// The process's view, as [`ObjectProof::Views`] lists it.
    fn view(&self, own: &[OpId]) -> Result<Vec<OpId>, Miss> {
        let mut view = View { due: vec![NONE; self.causes.len()], implied: HashMap::default() };
        own.iter().zip(0..).for_each(|(&op, index)| self.hasten(&mut view, op, index));
        // A read only moves writes that already precede it, so going backwards settles each read once.
        for (index, &read) in own.iter().enumerate().rev().filter(|(_, op)| self.bound.is_read_only(**op)) {
            let source = self.causes[read as usize][1];
            for writes in self.writes.get(&self.bound.history.op(read).key).into_iter().flatten() {
                let before = &writes[..writes.partition_point(|&write| view.due[write as usize] as usize <= index)];
                match before.last() {
                    Some(&write) if source == NONE => return Err((read, Some(write))),
                    Some(&write) if write != source => {
                        view.implied.entry(source).or_default().push((write, read));
                        let due = view.due[source as usize];
                        self.hasten(&mut view, write, due);
                    }
                    _ => {}
                }
            }
        }
        // Whatever is due earlier comes earlier anyway, so only writes that are due together need listing.
        let mut is_listed = vec![false; self.causes.len()];
        for (&later, earlier_ones) in &view.implied {
            for &(earlier, _) in
                earlier_ones.iter().filter(|edge| view.due[edge.0 as usize] == view.due[later as usize])
            {
                (is_listed[earlier as usize], is_listed[later as usize]) = (true, true);
            }
        }
        for &op in own {
            is_listed[op as usize] = true;
        }
        self.sort(&view, own[own.len() - 1], &is_listed)
    }

    /// The `nth` predecessor of `op`, which may be `NONE`, with the read that implies it if it is not a cause.
    fn predecessor(&self, view: &View, op: OpId, nth: usize) -> Option<(OpId, Option<OpId>)> {
        match self.causes[op as usize].get(nth) {
            Some(&cause) => Some((cause, None)),
            None => view.implied.get(&op)?.get(nth - 2).map(|&(write, read)| (write, Some(read))),
        }
    }

    fn hasten(&self, view: &mut View, op: OpId, due: u32) {
        let mut stack = vec![op];
        while let Some(op) = stack.pop() {
            if op != NONE && view.due[op as usize] > due {
                view.due[op as usize] = due;
                stack.extend((0..).map_while(|nth| self.predecessor(view, op, nth)).map(|(earlier, _)| earlier));
            }
        }
    }

    /// Puts the listed operations up to `last` in order, each as late as it can be. If there is a cycle, it blames the
    /// latest read that implies one of its edges.
    fn sort(&self, view: &View, last: OpId, is_listed: &[bool]) -> Result<Vec<OpId>, Miss> {
        let mut sorted = Vec::new();
        let (mut entered, mut left, mut path) =
            (vec![false; self.causes.len()], vec![false; self.causes.len()], vec![(last, 0)]);
        entered[last as usize] = true;
        while let Some((op, nth)) = path.pop() {
            let Some((earlier, _)) = self.predecessor(view, op, nth) else {
                left[op as usize] = true;
                if is_listed[op as usize] {
                    sorted.push(op);
                }
                continue;
            };
            path.push((op, nth + 1));
            if earlier == NONE || left[earlier as usize] {
                continue;
            } else if !std::mem::replace(&mut entered[earlier as usize], true) {
                path.push((earlier, 0));
                continue;
            }
            let cycle = &path[path.iter().position(|step| step.0 == earlier).expect("it was entered and not left")..];
            let implied = cycle
                .iter()
                .filter_map(|&(op, next)| self.predecessor(view, op, next - 1))
                .filter_map(|(write, read)| Some((read?, Some(write))));
            let miss = implied.max().or(cycle.iter().find(|step| step.1 == 2).map(|step| (step.0, None)));
            return Err(miss.expect("a process's own order has no cycle"));
        }
        Ok(sorted)
    }

    fn describe(&self, own: &[OpId], read: OpId, missed: Option<OpId>) -> Finding {
        let history = self.bound.history;
        let Some(missed) = missed else {
            let source = self.causes[read as usize][1];
            let account = format!("{} saw {}, which it caused itself.", history.cite(read), history.cite(source));
            return Finding::about(history, Anomaly::FutureRead, vec![source, read], &account);
        };
        let writer = history.op(missed).process;
        let earlier = || {
            own.iter()
                .copied()
                .filter(|&op| op < read)
                .map(|op| (op, self.causes[op as usize][1]))
                .filter(|&(_, source)| source != NONE)
        };
        let (anomaly, via, why) = if writer == history.op(read).process {
            (Anomaly::ReadYourWrites, None, "which is its own".into())
        } else if let Some((seen, _)) = earlier().find(|&(_, source)| source == missed) {
            (Anomaly::MonotonicReads, Some(seen), format!("which {} had already seen", history.cite(seen)))
        } else if let Some((seen, _)) =
            earlier().find(|&(_, source)| history.op(source).process == writer && source > missed)
        {
            (
                Anomaly::MonotonicWrites,
                Some(seen),
                format!("though {} had seen a later write of that process", history.cite(seen)),
            )
        } else {
            (Anomaly::WritesFollowReads, None, "though its process had seen a write that depends on it".into())
        };
        let account = format!("{} misses {}, {why}.", history.cite(read), history.cite(missed));
        Finding::about(history, anomaly, [missed].into_iter().chain(via).chain([read]).collect(), &account)
    }
}
