//! Proves a violation whose counterexample was found by a model's hints, which the proof checker does not trust.
//!
//! The proof is a graph of all legal prefixes. It covers the whole history, less whatever can be cut by steps that are
//! sound for any model.

use super::graph;
use super::shrink::Reducer;
use crate::check::outcome::Finding;
use crate::check::workload::Workload;
use crate::kernel::budget::Budget;
use crate::kernel::events::write::write_jsonl;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::model::Entry;
use crate::kernel::objects::verify::{apply_all, excerpt_of};
use crate::kernel::objects::{Excerpt, ObjectStep};
use crate::kernel::value::Syntax;
use crate::kernel::verdict::Rejected;

/// Whether the proof checker, with no hints, makes `counterexample` of `history` by `steps`.
pub(super) fn are_allowed(
    history: &History,
    entry: &Entry,
    level: Level,
    steps: &[ObjectStep],
    counterexample: &History,
) -> bool {
    let text = |history: &History| {
        let mut text = Vec::new();
        write_jsonl(history, &mut text).map(|()| text).ok()
    };
    apply_all(history, entry, level, steps, &Budget::default())
        .is_ok_and(|derived| text(&derived) == text(counterexample))
}

/// The step that takes `counterexample` out of `history`, and what it leaves. An error means that a hint is false.
pub(super) fn prove(
    history: &History,
    workload: &Workload,
    level: Level,
    finding: &Finding,
    counterexample: &History,
    budget: &Budget,
) -> Result<(Excerpt, History), Rejected> {
    let entry = &workload.specification;
    let mut reducer = Reducer::new(history, workload, entry, level, finding, budget);
    reducer.keep_key();
    if level == Level::Linearizable {
        reducer.trim_tail();
        reducer.trim_start(|_, finding| finding.ops.last().copied());
    }
    let part = apply_all(history, entry, level, &reducer.steps, budget)?;
    let proof = graph::of_finding(&part, workload, level, &reducer.finding, budget);

    let (mut kept, mut reopened) = (Vec::new(), Vec::new());
    for op in &counterexample.ops {
        let id = history.ops.partition_point(|original| original.call < op.call) as OpId;
        kept.push(id);
        if op.status != history.op(id).status {
            reopened.push(id);
        }
    }
    let initial =
        counterexample.header.initial.map(|initial| counterexample.values.print(initial, Syntax::Json).to_string());
    let excerpt = Excerpt { steps: reducer.steps, proof, is_enumerated: false, kept, reopened, initial };
    let left = match excerpt.proof {
        Some(_) => {
            apply_all(history, entry, level, &[ObjectStep::Excerpt(Box::new(excerpt.clone()))], &Budget::default())?
        }
        None => excerpt_of(history, &excerpt)?,
    };
    Ok((excerpt, left))
}
