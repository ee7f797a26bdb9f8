//! The counterexample of a rule of the user's own: the operations that the violation cites.
//!
//! A counterexample must fail by itself, and the cited operations may not. A rule that cites only a stale read passes
//! that read alone, for example. Then enough of the other operations are kept for the rule to report it again.

use std::collections::BTreeSet;

use super::Reduction;
use crate::check::outcome::Finding;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::rules::custom::CustomRule;
use crate::kernel::rules::{Cited, RuleDerivation, RuleProof};
use crate::kernel::verdict::{Derivation, Proof, Rejected};

/// The work that shrinking may do, counted in operations given to the rule: this many for each operation of the
/// history, plus `LEAST_ALLOWANCE`.
const ALLOWANCE_PER_OPERATION: usize = 8;
const LEAST_ALLOWANCE: usize = 20_000;

pub(super) fn reduce(
    history: &History,
    rule: &dyn CustomRule,
    level: Level,
    finding: &Finding,
    budget: &Budget,
) -> Result<Reduction, Rejected> {
    let Some(Proof::Rule(RuleProof::Violation(violation))) = &finding.proof else {
        return Err(Rejected::Invalid("the finding is not one of a rule".into()));
    };
    let allowance = ALLOWANCE_PER_OPERATION * history.ops.len() + LEAST_ALLOWANCE;
    let mut shrinker = Shrinker { history, rule, violation, budget, allowance };
    let (context, minimal) = shrinker.context();
    let kept = shrinker.with_cited(&context);

    let mut counterexample = history.select(kept.iter().map(|&id| *history.op(id)));
    counterexample.header.level = Some(level);
    let ops = renumbered(&violation.ops, &kept);
    let key = finding.key.map(|_| counterexample.op(ops[0]).key);
    // The proof is of the whole history, and the derivation holds it.
    let finding = Finding { ops, key, proof: None, ..finding.clone() };
    let derivation = Derivation::Rule(RuleDerivation { violation: violation.clone(), kept });
    Ok(Reduction { counterexample, derivation, finding, arrows: Vec::new(), legal_prefix: Vec::new(), minimal })
}

struct Shrinker<'a> {
    history: &'a History,
    rule: &'a dyn CustomRule,
    violation: &'a Cited,
    budget: &'a Budget,
    /// How many more operations the rule may be run on.
    allowance: usize,
}

impl Shrinker<'_> {
    /// The operations that the violation needs besides those that it cites, and whether no single one of them can go.
    ///
    /// This is delta debugging: it drops halves, then quarters, and so on.
    fn context(&mut self) -> (Vec<OpId>, bool) {
        if self.still_fails(&[]) {
            return (Vec::new(), true);
        }
        let cited: BTreeSet<OpId> = self.violation.ops.iter().copied().collect();
        let mut context: Vec<OpId> =
            self.history.numbered().map(|(id, _)| id).filter(|id| !cited.contains(id)).collect();
        let mut length = context.len();
        while length > 1 {
            length = length.min(context.len()).div_ceil(2);
            let mut start = 0;
            while start < context.len() {
                if self.allowance == 0 || self.budget.check_time().is_err() {
                    return (context, false);
                }
                let end = context.len().min(start + length);
                let without = [&context[..start], &context[end..]].concat();
                if self.still_fails(&without) {
                    context = without;
                } else {
                    start = end;
                }
            }
        }
        (context, true)
    }

    /// Whether the rule reports the same anomaly of the same operation, given only the cited ones and `context`.
    fn still_fails(&mut self, context: &[OpId]) -> bool {
        let kept = self.with_cited(context);
        self.allowance = self.allowance.saturating_sub(kept.len());
        let mut part = self.history.select(kept.iter().map(|&id| *self.history.op(id)));
        // `times` is indexed by position, and the selected operations have kept their positions.
        part.times.clone_from(&self.history.times);
        let culprit = renumbered(&self.violation.ops, &kept).pop();
        let is_same = |found: &Cited| found.anomaly == self.violation.anomaly && found.ops.last() == culprit.as_ref();
        self.rule.judge(&part).is_ok_and(|ruling| ruling.violations.iter().any(|found| is_same(&found.cited)))
    }

    fn with_cited(&self, context: &[OpId]) -> Vec<OpId> {
        let mut kept = [context, &self.violation.ops].concat();
        kept.sort_unstable();
        kept
    }
}

/// The places of `ids` among `kept`.
fn renumbered(ids: &[OpId], kept: &[OpId]) -> Vec<OpId> {
    ids.iter().map(|id| kept.partition_point(|other| other < id) as OpId).collect()
}
