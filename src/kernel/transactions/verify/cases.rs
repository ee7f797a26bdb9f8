//! Checks that a proof by cases leaves no execution out.
//!
//! Each case refutes a set of suppositions: it shows that no legal execution makes them all true. If one case refutes
//! {A, B} and another {not A, C}, then together they refute {B, C}, since A is either true or false. That is a split.
//! The last case must refute the empty set, which means that there is no legal execution at all.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::cycles::DirtyOrders;
use super::dirty::DirtyList;
use super::facts::Facts;
use super::{cycles, direct, ensure};
use crate::kernel::transactions::{Case, Edge, Isolation, Refutation, Source, StepId, Transactions};
use crate::kernel::verdict::Rejected;

/// The most suppositions that all cases together may have. Splits can make them grow with the square of a proof.
const MOST_SUPPOSITIONS: usize = 50_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Supposition {
    /// The first write's transaction commits before the second's.
    Order([StepId; 2]),
    True(Source),
    False(Source),
}

type Suppositions = BTreeSet<Supposition>;

pub(super) fn check(recorded: &Transactions, isolation: Isolation, refutation: &Refutation) -> Result<(), Rejected> {
    let cited = refutation.steps();
    let mut facts = Facts::about(recorded, isolation, &cited)?;
    let dirty_orders = dirty_orders(&facts, &cited);

    // A case's suppositions are dropped after the last split that needs them.
    let mut uses = vec![0u32; refutation.cases.len()];
    for case in &refutation.cases {
        if let Case::Split { cases, .. } | Case::SourceSplit { cases, .. } = case {
            for &case in cases {
                *uses.get_mut(case as usize).ok_or_else(|| Rejected::Invalid(format!("there is no case {case}")))? += 1;
            }
        }
    }
    let mut checked = Checked { refuted: Vec::new(), uses };
    let mut total = 0;
    for (number, case) in refutation.cases.iter().enumerate() {
        let refuted = facts.suppose(case.sources()).and_then(|()| checked.refuted_by(case, &facts, &dirty_orders));
        let refuted = refuted.map_err(|fault| Rejected::Invalid(format!("case {number}: {fault}")))?;
        total += refuted.len();
        ensure(total <= MOST_SUPPOSITIONS, || "the case split is too large to check".into())?;
        checked.refuted.push(refuted);
    }
    ensure(checked.refuted.last().is_some_and(BTreeSet::is_empty), || "some execution is left unrefuted".into())
}

fn dirty_orders(facts: &Facts, cited: &[StepId]) -> DirtyOrders {
    if !facts.isolation.is_dirty() || !facts.recorded.lists {
        return DirtyOrders::default();
    }
    let keys: HashSet<_> = cited.iter().map(|&at| facts.step(at).key).collect();
    let lists = DirtyList::gather(facts.recorded, |key| keys.contains(&key));
    lists.into_iter().filter_map(|(key, list)| Some((key, list.order()?))).collect()
}

/// The cases so far.
struct Checked {
    /// By case: what it refutes.
    refuted: Vec<Suppositions>,
    /// By case: how many splits have yet to use it.
    uses: Vec<u32>,
}

impl Checked {
    fn refuted_by(&mut self, case: &Case, facts: &Facts, dirty_orders: &DirtyOrders) -> Result<Suppositions, Rejected> {
        let mut refuted: Suppositions = case.sources().iter().copied().map(Supposition::True).collect();
        match *case {
            Case::Cycle(ref edges) | Case::SourcedCycle { ref edges, .. } => {
                cycles::check(facts, dirty_orders, edges)?;
                refuted.extend(edges.iter().filter_map(Edge::assumption).map(Supposition::Order));
            }
            Case::SourcedAnomaly { ref anomaly, .. } => direct::check(facts, anomaly)?,
            Case::Rivals([one, other]) => ensure(are_rivals(one, other), || "both sources can hold".into())?,
            Case::Sourceless { read, element } => {
                ensure(facts.op(read).is_ok(), || "the transaction may have aborted".into())?;
                refuted.extend(all_sources_false(facts, read, element)?);
            }
            Case::SourcelessPendingInsert { insert, seen, .. } => {
                let is_seen = seen.write.is_some_and(|write| write.op == insert.op && seen.read.op != insert.op)
                    && facts.share_a_key(&[seen.read, seen.write.unwrap_or(insert)])
                    && facts.saw(seen.read, seen.write);
                ensure(facts.is_insert(insert) && is_seen, || "the transaction may have aborted".into())?;
                refuted.extend(all_sources_false(facts, insert, None)?);
            }
            // An edge that assumes this order has been checked to join two transactions that commit.
            Case::Split { writes: [first, second], cases } => {
                refuted = self.rest(cases[0], Supposition::Order([first, second]))?;
                refuted.extend(self.rest(cases[1], Supposition::Order([second, first]))?);
            }
            Case::SourceSplit { source, cases } => {
                refuted = self.rest(cases[0], Supposition::True(source))?;
                refuted.extend(self.rest(cases[1], Supposition::False(source))?);
            }
        }
        Ok(refuted)
    }

    /// What an earlier case supposes besides `supposition`. Fails if it does not suppose that.
    fn rest(&mut self, case: u32, supposition: Supposition) -> Result<Suppositions, Rejected> {
        let uncovered = || Rejected::Invalid("it does not cover both sides".into());
        let refuted = self.refuted.get_mut(case as usize).ok_or_else(uncovered)?;
        self.uses[case as usize] -= 1;
        let mut rest = if self.uses[case as usize] == 0 { std::mem::take(refuted) } else { refuted.clone() };
        if rest.remove(&supposition) { Ok(rest) } else { Err(uncovered()) }
    }
}

/// The suppositions that a read, or an element of it, came from none of the writes that it could have.
fn all_sources_false(facts: &Facts, read: StepId, element: Option<u32>) -> Result<Vec<Supposition>, Rejected> {
    let value = facts.sourced_value(read, element).ok_or_else(|| Rejected::Invalid("it names no read".into()))?;
    let may_come_from_outside = facts.recorded.is_window() && facts.sources(read, value).next().is_none();
    ensure(!may_come_from_outside, || "the read's source may lie outside the history".into())?;
    let is_false = |write| Supposition::False(Source { read, element, write });
    Ok(facts.possible_sources(read, value).into_iter().map(is_false).collect())
}

/// A read or an element has one source, and an append stands once in a list.
fn are_rivals(one: Source, other: Source) -> bool {
    let (same_place, same_write) = (one.element == other.element, one.write == other.write);
    one.read == other.read && same_place != same_write
}
