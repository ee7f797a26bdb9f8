//! Checks cycles edge by edge, and that a case split on version orders leaves no order out.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::ensure;
use super::facts::{Facts, reads_agree};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Case, Edge, Grounds, Isolation, Refutation, Rejected, StepId, Transactions, Visibility};

pub(super) fn check(recorded: &Transactions, isolation: Isolation, refutation: &Refutation) -> Result<(), Rejected> {
    let mut cited = refutation.observed.concat();
    cited.extend(refutation.cycles().flatten().flat_map(Edge::steps));
    let facts = Facts::about(recorded, &cited)?;
    let is_dirty = isolation.visibility == Visibility::Uncommitted;
    for &[write, read] in &refutation.observed {
        let is_seen = !is_dirty && facts.share_a_key(&[write, read]) && facts.saw(read, Some(write));
        ensure(is_seen, || format!("nothing shows that the transaction on line {} committed", facts.op(write).line()))?;
    }
    let observed = refutation.observed.iter().map(|[write, _]| write.op).collect();
    let mut judge = Judge { facts, is_dirty, observed, agreement: HashMap::default() };

    // What each case refutes: the version orders that it assumes.
    let mut assumed: Vec<BTreeSet<[StepId; 2]>> = Vec::new();
    for (number, case) in refutation.cases.iter().enumerate() {
        assumed.push(match *case {
            Case::Cycle(ref edges) => {
                judge.cycle(isolation, edges).map_err(|Rejected(fault)| Rejected(format!("case {number}: {fault}")))?;
                edges.iter().filter_map(Edge::assumption).collect()
            }
            Case::Split { writes: [first, second], cases } => {
                let rest = |case: u32, order| {
                    let mut rest = assumed.get(case as usize)?.clone();
                    rest.remove(&order).then_some(rest)
                };
                let both = rest(cases[0], [first, second]).zip(rest(cases[1], [second, first]));
                let (one, other) = both.ok_or_else(|| Rejected(format!("case {number} does not cover both orders")))?;
                &one | &other
            }
        });
    }
    ensure(assumed.last().is_some_and(BTreeSet::is_empty), || "an order of the versions is left unrefuted".into())
}

struct Judge<'a> {
    facts: Facts<'a>,
    is_dirty: bool,
    /// The pending transactions that are known to have committed.
    observed: HashSet<OpId>,
    agreement: HashMap<Value, bool>,
}

impl Judge<'_> {
    fn cycle(&mut self, isolation: Isolation, edges: &[Edge]) -> Result<(), Rejected> {
        let next = edges.iter().cycle().skip(1);
        let closes = edges.iter().zip(next).all(|(edge, next)| edge.ends()[1] == next.ends()[0]);
        ensure(closes && !edges.is_empty(), || "the path does not close".into())?;
        ensure(isolation.forbids_cycle(edges), || "this level allows such a cycle".into())?;
        edges.iter().try_for_each(|edge| ensure(self.edge(edge), || format!("the history does not give {edge:?}")))
    }

    fn edge(&mut self, edge: &Edge) -> bool {
        let (facts, recorded) = (&self.facts, self.facts.recorded);
        let is_committed = |op: OpId| {
            recorded.history.ops.get(op as usize).is_some_and(|it| it.is_ok() || self.observed.contains(&op))
        };
        let (steps, [from, to]) = (edge.steps(), edge.ends());
        if from == to || !steps.iter().map(|at| at.op).chain([from, to]).all(is_committed) || !facts.share_a_key(&steps)
        {
            return false;
        }
        let [first, second] = [from, to].map(|op| recorded.history.op(op));
        match *edge {
            Edge::Process { .. } => recorded.in_session_order(first, second),
            Edge::Realtime { .. } => recorded.in_realtime_order(first, second),
            Edge::Wr { write, read } => facts.saw(read, Some(write)),
            Edge::Ww { earlier, later, grounds } => self.precedes(earlier, later, grounds),
            Edge::Rw { read, seen: None, later, grounds } if recorded.lists => {
                grounds == Grounds::Listed(read)
                    && facts.is_read(read)
                    && facts.is_write(later)
                    && !facts.shows(read, later)
            }
            Edge::Rw { read, seen: None, later, grounds } => {
                grounds == Grounds::Initial && facts.saw(read, None) && facts.is_write(later)
            }
            Edge::Rw { read, seen: Some(seen), later, grounds } => {
                !recorded.lists
                    && seen.op != read.op
                    && facts.saw(read, Some(seen))
                    && self.precedes(seen, later, grounds)
            }
        }
    }

    /// Whether `grounds` put the version of one transaction's write before that of another's.
    fn precedes(&mut self, earlier: StepId, later: StepId, grounds: Grounds) -> bool {
        let (facts, recorded) = (&self.facts, self.facts.recorded);
        if earlier.op == later.op || facts.is_read(earlier) || facts.is_read(later) {
            return false;
        }
        let key = facts.step(earlier).key;
        let place = |order: &[Value], write| order.iter().position(|&value| value == facts.step(write).value);
        let is_sole = |write| facts.writes(write, facts.step(write).value) == [write];
        match grounds {
            Grounds::Initial => false,
            Grounds::Assumed => true,
            Grounds::Process => recorded.in_session_order(facts.op(earlier), facts.op(later)),
            Grounds::Realtime => recorded.in_realtime_order(facts.op(earlier), facts.op(later)),
            Grounds::Updated(read) => !self.is_dirty && read.op == later.op && facts.saw(read, Some(earlier)),
            Grounds::Asserted => {
                let [first, second] = [earlier, later].map(|write| place(recorded.asserted(key), write));
                is_sole(earlier) && is_sole(later) && first.is_some() && first < second
            }
            Grounds::Listed(read) if recorded.lists && facts.saw(read, Some(earlier)) => {
                let [first, second] = [earlier, later].map(|write| place(facts.added(read), write));
                let has_order = !self.is_dirty
                    || (is_sole(earlier) && *self.agreement.entry(key).or_insert_with(|| reads_agree(recorded, key)));
                has_order && (second.is_none() || first < second)
            }
            Grounds::Listed(_) => false,
        }
    }
}
