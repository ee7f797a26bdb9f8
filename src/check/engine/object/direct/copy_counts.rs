//! Finds an operation on a container that the counts of its elements rule out, and puts the count into words.
//!
//! For example, the third `dequeue → 1` of a queue takes the third 1 that entered. If five 2s had entered before that
//! one, and only four can have left, it came out of turn. The kernel does the counting, since it checks the claim too.

use crate::check::model::HintedHistory;
use crate::check::outcome::Finding;
use crate::check::words::{counted, thousands};
use crate::kernel::history::{History, OpId};
use crate::kernel::objects::Claim;
use crate::kernel::objects::verify::stock::{Backlog, Imbalance, Stock, Surplus};
use crate::kernel::verdict::Anomaly;

/// Each operation is tried against each distinct element. Where there are more, dropping elements shrinks a history well.
const MOST_ELEMENTS: usize = 64;
/// The most elements whose counts are spelled out.
const MOST_TOLD: usize = 5;

const CANCELLED: &str =
    "The counts are from the start of the history. Insertions and removals that cancel out are not shown.";

/// The first such operation to return among one key's `ops`, with a claim for its proof.
pub(crate) fn first_imbalance(hinted: &HintedHistory, ops: &[OpId]) -> Option<Finding> {
    let history = hinted.history;
    let stock = Stock::of(history, ops, hinted.parsed().facts())?;
    if stock.distinct_elements() > MOST_ELEMENTS {
        return None;
    }
    let mut by_return = ops.to_vec();
    by_return.sort_unstable_by_key(|&id| history.op(id).deadline());
    let (culprit, imbalance) = by_return.into_iter().find_map(|id| Some((id, stock.imbalance(id)?)))?;
    let (anomaly, fault) = match imbalance {
        // A value from nowhere needs no counting.
        Imbalance::Overdrawn { put: 0, .. } => return None,
        Imbalance::Overdrawn { taken, put, .. } => {
            let (taken, put) = (counted(taken as u64, "removal"), counted(put as u64, "insertion"));
            (
                Anomaly::Duplicate,
                format!("is one too many: with it {taken} had returned that value, and only {put} of it had begun"),
            )
        }
        Imbalance::Overtook(backlog) => tell_backlog(history, &backlog),
    };
    let account = format!("{} {fault}. {CANCELLED}", history.cite(culprit));
    Some(Finding::claimed(history, anomaly, Claim::Unbalanced(culprit), &account))
}

fn tell_backlog(history: &History, Backlog { own_copy, surpluses, pending_removals }: &Backlog) -> (Anomaly, String) {
    let (anomaly, opening) = match *own_copy {
        None => (Anomaly::LostElement, "found nothing. But before it began,".to_owned()),
        Some((copy, put)) => {
            let (copy, put) = (thousands(copy as u64), history.cite(put));
            let opening = format!(
                "came out of turn. It was number {copy} to return that value, and number {copy} to put it in was {put}. \
                 Before that began,"
            );
            (Anomaly::OutOfOrder, opening)
        }
    };
    let mut clauses: Vec<String> =
        surpluses.iter().take(MOST_TOLD).map(|surplus| tell_surplus(history, surplus)).collect();
    if surpluses.len() > MOST_TOLD {
        let others: usize = surpluses[MOST_TOLD..].iter().map(|surplus| surplus.put - surplus.taken).sum();
        clauses.push(format!("of other values, {} more had gone in than out", thousands(others as u64)));
    }
    if *pending_removals > 0 {
        let removals = counted(*pending_removals as u64, "removal");
        clauses.push(format!("the {removals} of unknown outcome cannot have taken the rest"));
    }
    (anomaly, format!("{opening} {}", clauses.join("; ")))
}

fn tell_surplus(history: &History, &Surplus { put, taken, last_put }: &Surplus) -> String {
    format!(
        "{} like {} had completed, and only {} of that value had begun in time",
        counted(put as u64, "insertion"),
        history.cite(last_put),
        counted(taken as u64, "removal"),
    )
}
