//! Linearizability of one object: which strategies apply, in what order, and with what share of the effort.

use std::cell::Cell;

use super::direct::{self, IMPOSSIBLE_RESULT, copy_counts, counter, element_counts, holders, versions};
use super::plain::{self, FirstTry};
use super::transactions::{self, AmbiguousReads};
use super::{Decision, Object, frontier, precedence, spaces};
use crate::check::engine::schedule::{self, Decided, Run, Selection, Strategy, Turn};
use crate::check::model::{Effect, Shape, assigned};
use crate::kernel::budget::Budget;
use crate::kernel::history::{Level, OpId};

/// The share of the search that is expected to decide. Its first turn is enough for nearly all histories.
const MAIN_SHARE: u64 = 100;

/// The shares of the three searches that apply to every model.
struct Shares {
    frontier: u64,
    plain: u64,
    plain_by_call: u64,
}

impl Shares {
    fn of(object: Object) -> Shares {
        let hinted = object.hinted;
        if hinted.is_opaque {
            // With no hints the frontier search has little to prune by, and takes more steps than the plain one.
            // The first turns are short, so that a tight budget still reaches every search.
            Shares { frontier: MAIN_SHARE / 16, plain: MAIN_SHARE / 2, plain_by_call: MAIN_SHARE / 32 }
        } else if hinted.counts || hinted.shape.is_container() {
            // These have searches of their own.
            Shares { frontier: MAIN_SHARE / 8, plain: MAIN_SHARE / 32, plain_by_call: MAIN_SHARE / 64 }
        } else {
            Shares { frontier: MAIN_SHARE, plain: MAIN_SHARE / 8, plain_by_call: MAIN_SHARE / 32 }
        }
    }
}

#[derive(Clone, Copy)]
struct Problem<'a> {
    object: Object<'a>,
    /// The position of the latest return that the plain searches have come up to.
    furthest: &'a Cell<u32>,
}

impl Problem<'_> {
    fn shape(self) -> Shape {
        self.object.hinted.shape
    }

    fn is_container(self) -> bool {
        self.shape().is_container()
    }

    fn is_counter(self) -> bool {
        self.object.hinted.counts
    }

    fn is_opaque(self) -> bool {
        self.object.hinted.is_opaque
    }

    /// The frontier search tries pending operations breadth first. That suits only those whose effect is known.
    fn plain_goes_first(self) -> bool {
        let Object { hinted, ops, .. } = self.object;
        let is_undescribed_pending =
            |&op: &OpId| !hinted.history.op(op).is_ok() && matches!(hinted.effect(op), Effect::Blind | Effect::Other);
        self.is_opaque() || (self.shape() == Shape::Opaque && ops.iter().any(is_undescribed_pending))
    }

    fn has_pending(self) -> bool {
        self.object.ops.iter().any(|&op| !self.object.hinted.history.op(op).is_ok())
    }

    fn has_assignments(self) -> bool {
        self.object.ops.iter().any(|&op| assigned(self.object.hinted.effect(op)).is_some())
    }
}

fn table<'a>(shares: Shares) -> [Strategy<'a, Problem<'a>, Decision>; 17] {
    let depth_first = || Run::Resuming {
        share: shares.plain,
        start: |it: Problem<'a>| plain::start(it.object, FirstTry::EarliestReturn, it.furthest),
    };
    let counter_sums =
        || Run::Resuming { share: MAIN_SHARE, start: |it: Problem<'a>| spaces::counter::start(it.object) };
    [
        Strategy {
            name: "distinct-values",
            applies: |_| true,
            run: Run::Once(|it, budget| direct::distinct_values(it.object, budget)),
        },
        Strategy {
            name: "version-clash",
            applies: |_| true,
            run: Run::Once(|Problem { object, .. }, _| {
                Ok(versions::find(object.hinted, Level::Linearizable, object.ops).map(Decision::shown_by))
            }),
        },
        Strategy {
            name: "transactions",
            applies: |it| it.shape() == Shape::Registers,
            run: Run::Once(|Problem { object, .. }, budget| {
                let reads = AmbiguousReads::best_for(object);
                transactions::decide(object.hinted, Level::Linearizable, object.ops, reads, budget)
            }),
        },
        Strategy {
            name: "element-counts",
            applies: Problem::is_container,
            run: Run::Once(|it, _| Ok(element_counts::refute(it.object))),
        },
        Strategy {
            name: "precedence",
            applies: Problem::is_container,
            run: Run::Restarting {
                share: MAIN_SHARE,
                attempt: |Problem { object, .. }, turn| {
                    precedence::decide(object.hinted, Level::Linearizable, object.ops, &mut turn.meter())
                },
            },
        },
        Strategy {
            name: "queue-elements",
            applies: |it| it.shape() == Shape::Queue,
            run: Run::Resuming { share: MAIN_SHARE, start: |it| spaces::queue::start(it.object) },
        },
        Strategy {
            name: "stack-sets",
            applies: |it| it.shape() == Shape::Stack,
            run: Run::Resuming { share: MAIN_SHARE, start: |it| spaces::stack::start(it.object) },
        },
        Strategy {
            name: "copy-counts",
            applies: Problem::is_container,
            run: Run::Once(|Problem { object, .. }, _| {
                Ok(copy_counts::first_imbalance(object.hinted, object.ops).map(Decision::shown_by))
            }),
        },
        Strategy {
            name: "counter-bounds",
            applies: Problem::is_counter,
            run: Run::Once(|it, _| Ok(counter::refute(it.object).map(|claim| Decision::refuted(claim.culprit(), [])))),
        },
        Strategy { name: "counter-sums", applies: |it| it.is_counter() && it.has_pending(), run: counter_sums() },
        Strategy { name: "depth-first", applies: Problem::plain_goes_first, run: depth_first() },
        Strategy {
            name: "window",
            applies: |it| it.is_opaque() && it.has_assignments(),
            run: Run::Restarting {
                share: shares.frontier,
                attempt: |it, turn| frontier::refute_window(it.object, it.furthest.get(), turn),
            },
        },
        Strategy {
            name: "frontier",
            applies: |_| true,
            run: Run::Resuming { share: shares.frontier, start: |it| frontier::start(it.object) },
        },
        // Most counters and locks are easy, and the frontier search gets through them sooner than these can be set up.
        Strategy { name: "counter-sums", applies: |it| it.is_counter() && !it.has_pending(), run: counter_sums() },
        Strategy { name: "holder-counts", applies: |_| true, run: Run::Once(|it, _| Ok(holders::refute(it.object))) },
        Strategy { name: "depth-first", applies: |it| !it.plain_goes_first(), run: depth_first() },
        Strategy {
            name: "depth-first-by-call",
            applies: |_| true,
            run: Run::Resuming {
                share: shares.plain_by_call,
                start: |it| plain::start(it.object, FirstTry::EarliestCall, it.furthest),
            },
        },
    ]
}

pub(super) fn decide(object: Object, selection: Selection, budget: &Budget) -> Turn<Decided<Decision>> {
    if let Some(refuted) = direct::impossible_result(object.hinted, object.ops) {
        return Ok(Some(Decided { answer: refuted, by: IMPOSSIBLE_RESULT, turns: 0 }));
    }
    let problem = Problem { object, furthest: &Cell::new(0) };
    schedule::run(&table(Shares::of(object)), problem, object.ops.len(), selection, budget)
}
