//! Sequential consistency: one legal order of all objects together that keeps the order of each process.
//!
//! Unlike linearizability it is not local: each key can have an order while the whole history has none. So a search of
//! one key can only refute, and a witness takes a search of all keys together.

mod exhaustive;
mod lookahead;
pub(super) mod prefix;

use super::sessions::Sessions;
use super::transactions::{self, AmbiguousReads};
use super::{Decision, causal, direct, explain, parts, precedence, spaces};
use crate::check::engine::schedule::{self, Decided, Run, Search, Selection, Strategy, Turn};
use crate::check::model::{HintedHistory, Shape};
use crate::check::outcome::{Conclusion, Finding};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{Groups, Level, OpId};
use crate::kernel::objects::ObjectProof;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Proof, Undecided};
use prefix::Prefix;

/// The states for each operation that go on looking for a causal violation.
const CAUSAL_SHARE: u64 = 2;
/// When the objects share a turn, each counts as this many operations larger, since a small one can be hard too.
const EXTRA_OPERATIONS_PER_OBJECT: u64 = 100;

struct Problem<'a> {
    hinted: &'a HintedHistory<'a>,
    /// Every operation that matters, in order of their calls.
    ops: Vec<OpId>,
    sessions: Sessions,
    objects: std::cell::OnceCell<Groups<(Value, Value)>>,
}

fn table<'p, 'a: 'p>() -> [Strategy<'p, &'p Problem<'a>, Conclusion>; 11] {
    [
        // A counter that is only read looks like a register, but has reasons of its own to give.
        Strategy {
            name: "causal",
            applies: |it| !it.hinted.counts && causal::has_distinct_writes(it.hinted),
            run: Run::Once(Problem::find_causal_violation),
        },
        Strategy {
            name: "counter-bounds",
            applies: |it| it.hinted.counts,
            run: Run::Once(|it, _| Ok(direct::counter::fell_in_session(it.hinted, &it.sessions.all).map(violation))),
        },
        Strategy {
            name: "version-clash",
            applies: |_| true,
            run: Run::Once(|it, _| Ok(direct::versions::find(it.hinted, Level::Sequential, &it.ops).map(violation))),
        },
        Strategy {
            name: "element-counts",
            applies: |it| it.hinted.shape.has_elements(),
            run: Run::Once(|it, _| it.conclude(direct::element_counts::taken_too_often(it.hinted, &it.ops))),
        },
        Strategy {
            name: "distinct-values",
            applies: |it| it.hinted.shape == Shape::Set && it.hinted.starts_empty,
            run: Run::Once(|it, _| it.conclude(direct::growing_set::decide_sequential(it.hinted))),
        },
        Strategy {
            name: "transactions",
            applies: |it| !it.hinted.shape.has_elements(),
            run: Run::Once(|it, budget| {
                it.conclude(transactions::decide(
                    it.hinted,
                    Level::Sequential,
                    &it.ops,
                    AmbiguousReads::LeaveOut,
                    budget,
                )?)
            }),
        },
        Strategy {
            name: "ranked-writes",
            applies: |it| it.ops.iter().any(|&op| it.hinted.class(op).is_some_and(|class| it.hinted.is_ranked(class))),
            run: Run::Once(|it, budget| it.conclude(direct::ranked::decide(it.hinted, &mut budget.meter())?)),
        },
        Strategy {
            name: "precedence",
            applies: |it| it.hinted.shape.is_container(),
            run: Run::Restarting {
                share: 512,
                attempt: |it, turn| {
                    it.conclude(precedence::decide(it.hinted, Level::Sequential, &it.ops, &mut turn.meter())?)
                },
            },
        },
        Strategy {
            name: "each-object",
            applies: |it| it.objects().labels.len() > 1,
            run: Run::Resuming { share: 8, start: Problem::refute_each_object },
        },
        Strategy {
            name: "depth-first",
            applies: |_| true,
            run: Run::Restarting {
                share: 16,
                attempt: |it, turn| it.conclude(Some(exhaustive::search(it.empty_prefix(), turn)?)),
            },
        },
        Strategy {
            name: "least-lag",
            applies: |_| true,
            run: Run::Resuming { share: 128, start: Problem::start_beam },
        },
    ]
}

pub(super) fn check(
    hinted: &HintedHistory,
    selection: Selection,
    budget: &Budget,
) -> Result<Option<Decided<Conclusion>>, Undecided> {
    let ops = parts::all(hinted);
    let sessions = Sessions::new(hinted, &ops)?;
    let problem = Problem { hinted, ops, sessions, objects: Default::default() };
    if let Some(answer) = problem.conclude(direct::impossible_result(hinted, &problem.ops))? {
        return Ok(Some(Decided { answer, by: direct::IMPOSSIBLE_RESULT, turns: 0 }));
    }
    Ok(schedule::run(&table(), &problem, problem.ops.len(), selection, budget)?)
}

fn violation(finding: Finding) -> Conclusion {
    Conclusion::Violation(vec![finding])
}

impl<'a> Problem<'a> {
    fn objects(&self) -> &Groups<(Value, Value)> {
        self.objects.get_or_init(|| parts::by_object(self.hinted))
    }

    fn empty_prefix(&self) -> Prefix<'_> {
        Prefix::new(self.hinted, &self.sessions.all, self.objects().iter())
    }

    fn conclude(&self, decision: Option<Decision>) -> Turn<Conclusion> {
        Ok(decision.map(|decision| match decision {
            Decision::Order(order) => Conclusion::Consistent(Some(Proof::Object(ObjectProof::Order(order)))),
            Decision::Refuted(why) => violation(explain::refutation(self.hinted, Level::Sequential, &self.ops, &why)),
        }))
    }

    /// A causal violation is a sequential one too, and its name says which session guarantee broke.
    fn find_causal_violation(&self, budget: &Budget) -> Turn<Conclusion> {
        let states = schedule::first_turn(CAUSAL_SHARE, self.ops.len());
        let conclusion = budget.attempt(states, |turn| causal::decide(self.hinted, turn))?.flatten();
        Ok(conclusion.filter(|conclusion| matches!(conclusion, Conclusion::Violation(_))))
    }

    fn start_beam(&self) -> Search<'_, Conclusion> {
        let mut search = spaces::sequential::start(self.empty_prefix());
        Box::new(move |turn| self.conclude(search(turn)?.map(Decision::Order)))
    }

    /// An order of all objects gives an order of each, so an object that has none by itself is a violation.
    fn refute_each_object(&self) -> Search<'_, Conclusion> {
        let mut undecided: Vec<_> = self.objects().iter().collect();
        let weight = |ops: &[OpId]| ops.len() as u64 + EXTRA_OPERATIONS_PER_OBJECT;
        Box::new(move |turn| {
            let total_weight: u64 = undecided.iter().map(|(_, ops)| weight(ops)).sum();
            let states_per_weight = turn.limits().max_states.unwrap_or(u64::MAX).div_ceil(total_weight);
            let mut still_undecided = Vec::new();
            for &(label, ops) in &undecided {
                let sessions = Sessions::of_part(self.hinted, ops);
                let prefix = Prefix::new(self.hinted, &sessions.all, [(label, ops)].into_iter());
                let part = turn.side(states_per_weight.saturating_mul(weight(ops)));
                let searched = exhaustive::search(prefix, &part);
                turn.count(part.states());
                match searched {
                    Ok(refuted @ Decision::Refuted(_)) => return self.conclude(Some(refuted)),
                    Ok(Decision::Order(_)) | Err(Exhausted::Memory) => turn.check_time()?,
                    Err(Exhausted::States) => still_undecided.push((label, ops)),
                    Err(Exhausted::Time) => return Err(Exhausted::Time),
                }
            }
            undecided = still_undecided;
            if undecided.is_empty() { Ok(None) } else { Err(Exhausted::States) }
        })
    }
}
