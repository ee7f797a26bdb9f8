//! Whether each process has a view, given what each read saw.
//!
//! The rule is from Bouajjani et al. (2017). If a read `r` of the process read from the write `w`, and another write
//! `v` to that key precedes `r`, then `v` must precede `w`. These edges are added to the causal order up to a fixed
//! point. The process has a view if and only if there is then no cycle.

use foldhash::HashMap;

use super::{Memory, Source};
use crate::check::outcome::Finding;
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;
use crate::kernel::verdict::Anomaly;

/// A view takes in this many operations in the time of one search state.
const OPERATIONS_PER_STATE: u64 = 16;
/// The `due` of an operation that precedes none of the process's.
const UNRELATED: u32 = u32::MAX;

pub(super) struct Views<'a> {
    memory: &'a Memory<'a>,
    /// For each key, its writes in each session.
    writes: HashMap<Value, Vec<Vec<OpId>>>,
}

/// A read that has no place in its process's view.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Flaw {
    pub read: OpId,
    /// The write that it should have seen. `None` if the read causally precedes its own source.
    missed: Option<OpId>,
}

/// An operation that must come before another.
#[derive(Clone, Copy)]
struct Predecessor {
    op: OpId,
    /// The read from which the module's rule derived this edge. `None` for an edge of session order or reads-from.
    implied_by: Option<OpId>,
}

/// One process's view.
struct View<'a> {
    previous: &'a [Option<OpId>],
    sources: &'a [Source],
    /// For each operation, the index of the first of the process's operations that it precedes.
    due: Vec<u32>,
    /// For each write, the writes that the rule puts before it.
    implied: HashMap<OpId, Vec<Predecessor>>,
}

impl<'a> Views<'a> {
    pub fn new(memory: &'a Memory<'a>) -> Views<'a> {
        let mut writes = HashMap::<_, Vec<_>>::default();
        for session in &memory.sessions.all {
            let mut own = HashMap::<_, Vec<_>>::default();
            for &write in session.ops.iter().filter(|&&op| !memory.hinted.is_read_only(op)) {
                own.entry(memory.hinted.history.op(write).key).or_default().push(write);
            }
            for (key, own) in own {
                writes.entry(key).or_default().push(own);
            }
        }
        Views { memory, writes }
    }

    /// The view of each process that reads, as the proof checker takes them, or the flaw of the first that has none.
    pub fn find(&self, sources: &[Source], meter: &mut Meter) -> Result<Result<Vec<Vec<OpId>>, Flaw>, Exhausted> {
        let sessions = &self.memory.sessions.all;
        let (mut views, mut listed) = (Vec::new(), 0);
        for session in sessions {
            if session.ops.iter().all(|&op| sources[op as usize] == Source::Open) {
                continue;
            }
            meter.spend(1 + (sources.len() + session.ops.len() * sessions.len()) as u64 / OPERATIONS_PER_STATE)?;
            let view = match self.view_of(&session.ops, sources) {
                Ok(view) => view,
                Err(flaw) => return Ok(Err(flaw)),
            };
            listed += view.len();
            meter.hold(listed * size_of::<OpId>())?;
            views.push(view);
        }
        Ok(Ok(views))
    }

    fn view_of(&self, own: &[OpId], sources: &[Source]) -> Result<Vec<OpId>, Flaw> {
        let due = vec![UNRELATED; sources.len()];
        let mut view = View { previous: &self.memory.previous, sources, due, implied: HashMap::default() };
        for (index, &op) in (0..).zip(own) {
            view.require_before(op, index);
        }
        // A read only moves writes that already precede it, so going backwards settles each read once.
        for (index, &read) in own.iter().enumerate().rev().filter(|(_, op)| sources[**op as usize] != Source::Open) {
            for writes in self.writes.get(&self.memory.hinted.history.op(read).key).into_iter().flatten() {
                let before = &writes[..writes.partition_point(|&write| view.due[write as usize] as usize <= index)];
                let Some(&write) = before.last() else { continue };
                let Source::Write(source) = sources[read as usize] else {
                    return Err(Flaw { read, missed: Some(write) });
                };
                if write != source {
                    view.implied.entry(source).or_default().push(Predecessor { op: write, implied_by: Some(read) });
                    view.require_before(write, view.due[source as usize]);
                }
            }
        }
        view.sort(own)
    }

    pub fn describe(&self, sources: &[Source], Flaw { read, missed }: Flaw) -> Finding {
        let history = self.memory.hinted.history;
        let source_of = |op: OpId| if let Source::Write(write) = sources[op as usize] { Some(write) } else { None };
        let Some(missed) = missed else {
            let source = source_of(read).expect("a circle of causes goes through a read of a write");
            let account = format!("{} saw {}, which it caused itself.", history.cite(read), history.cite(source));
            return Finding::about(history, Anomaly::FutureRead, vec![source, read], &account);
        };
        let (reader, writer) = (history.op(read).process, history.op(missed).process);
        let earlier_read_of = |is_wanted: &dyn Fn(OpId) -> bool| {
            (0..read).find(|&op| history.op(op).process == reader && source_of(op).is_some_and(is_wanted))
        };
        let (anomaly, via, why) = if writer == reader {
            (Anomaly::ReadYourWrites, None, "which is its own".into())
        } else if let Some(seen) = earlier_read_of(&|source| source == missed) {
            (Anomaly::MonotonicReads, Some(seen), format!("which {} had already seen", history.cite(seen)))
        } else if let Some(seen) = earlier_read_of(&|source| history.op(source).process == writer && source > missed) {
            let why = format!("though {} had seen a later write of that process", history.cite(seen));
            (Anomaly::MonotonicWrites, Some(seen), why)
        } else {
            (Anomaly::WritesFollowReads, None, "though its process had seen a write that depends on it".into())
        };
        let account = format!("{} misses {}, {why}.", history.cite(read), history.cite(missed));
        Finding::about(history, anomaly, [missed].into_iter().chain(via).chain([read]).collect(), &account)
    }
}

/// An operation on the path of a depth-first search, and how many of its predecessors have been followed.
struct Visit {
    op: OpId,
    followed: usize,
}

impl View<'_> {
    /// The causes of `op`, and then what the rule puts before it.
    fn predecessors(&self, op: OpId) -> impl Iterator<Item = Predecessor> {
        let source = if let Source::Write(write) = self.sources[op as usize] { Some(write) } else { None };
        let causes = self.previous[op as usize].into_iter().chain(source);
        let implied = self.implied.get(&op).map_or(&[][..], Vec::as_slice);
        causes.map(|op| Predecessor { op, implied_by: None }).chain(implied.iter().copied())
    }

    /// Records that `op`, and so all that precedes it, must come before the process's operation number `due`.
    fn require_before(&mut self, op: OpId, due: u32) {
        let mut stack = vec![op];
        while let Some(op) = stack.pop() {
            if self.due[op as usize] > due {
                self.due[op as usize] = due;
                stack.extend(self.predecessors(op).map(|earlier| earlier.op));
            }
        }
    }

    /// Marks the process's own operations, and the writes whose order matters. Whatever is due earlier comes earlier
    /// anyway, so those are the writes that the rule orders and that are due together.
    fn worth_listing(&self, own: &[OpId]) -> Vec<bool> {
        let mut is_listed = vec![false; self.due.len()];
        for (&later, earlier_ones) in &self.implied {
            for earlier in
                earlier_ones.iter().filter(|earlier| self.due[earlier.op as usize] == self.due[later as usize])
            {
                (is_listed[earlier.op as usize], is_listed[later as usize]) = (true, true);
            }
        }
        for &op in own {
            is_listed[op as usize] = true;
        }
        is_listed
    }

    /// Puts the operations that are worth listing in order, each as late as it can be, unless there is a cycle.
    fn sort(&self, own: &[OpId]) -> Result<Vec<OpId>, Flaw> {
        let (last, is_listed, mut sorted) = (own[own.len() - 1], self.worth_listing(own), Vec::new());
        let (mut is_entered, mut is_left) = (vec![false; self.due.len()], vec![false; self.due.len()]);
        let mut path = vec![Visit { op: last, followed: 0 }];
        is_entered[last as usize] = true;
        while let Some(visit) = path.last_mut() {
            let Some(earlier) = self.predecessors(visit.op).nth(visit.followed) else {
                is_left[visit.op as usize] = true;
                if is_listed[visit.op as usize] {
                    sorted.push(visit.op);
                }
                path.pop();
                continue;
            };
            visit.followed += 1;
            if !std::mem::replace(&mut is_entered[earlier.op as usize], true) {
                path.push(Visit { op: earlier.op, followed: 0 });
            } else if !is_left[earlier.op as usize] {
                let start = path.iter().position(|visit| visit.op == earlier.op).expect("it was entered and not left");
                return Err(self.blame(&path[start..]).expect("a process's own order has no cycle"));
            }
        }
        Ok(sorted)
    }

    /// The read to report for a cycle: the latest from which the rule derived one of its edges. If no edge was derived,
    /// the causal order itself is cyclic, and a read whose reads-from edge is on the cycle is reported.
    fn blame(&self, cycle: &[Visit]) -> Option<Flaw> {
        let (mut implied, mut circular) = (None, None);
        for visit in cycle {
            let earlier = self.predecessors(visit.op).nth(visit.followed - 1)?;
            if let Some(read) = earlier.implied_by {
                implied = implied.max(Some(Flaw { read, missed: Some(earlier.op) }));
            } else if Some(earlier.op) != self.previous[visit.op as usize] {
                circular = circular.or(Some(Flaw { read: visit.op, missed: None }));
            }
        }
        implied.or(circular)
    }
}
