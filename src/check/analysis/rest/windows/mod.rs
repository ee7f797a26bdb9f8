//! Finds many repeats of a known finding in one pass, by deciding a few dozen operations at a time.
//!
//! An engine gives one finding for a key, so a bug that fires 1,000 times would take 1,000 checks of the whole history.
//! A window is a small history that is consistent if the whole is. Each is decided until it passes.
//!
//! | Module | For | A window holds |
//! |---|---|---|
//! | `timeline` | Objects at `linearizable` | A stretch of one key's operations, from a point where its state is known |
//! | `elements` | Queues, stacks and sets | The operations on some of the elements |
//! | `sources` | Transactions, and registers at weaker levels | A stretch of operations, with the writes that they read |
//! | Here | etcd | A stretch of requests, as a recording that began late |
//!
//! Windows only save time. Whatever they miss, the next check of the whole rest finds.

mod elements;
mod sources;
mod timeline;

use std::ops::Range;

pub(super) use sources::MOST_GROWTH;

use super::search::{Part, Search, Taken};
use crate::check::outcome::{Conclusion, Finding};
use crate::kernel::etcd::INCOMPLETE;
use crate::kernel::history::{History, Level, Op, OpId};
use crate::kernel::model::Family;
use crate::kernel::value::Value;

/// The search states that a window may take for each of its operations. One that is harder is left to the whole check.
const STATES_PER_OPERATION: u64 = 2000;
/// Neighbouring windows share `1 / OVERLAP` of their operations, so that a violation at the edge of one is in the next.
const OVERLAP: usize = 4;

/// Sets aside the repeats that windows of about `size` operations show. `keys` are those that failed last.
pub(super) fn clear(search: &mut Search, keys: &[Value], size: usize) {
    match (search.workload.specification.family, search.objects.clone()) {
        (Family::Transaction, _) if search.has_rows() => _ = search.clear_windows_of_rows(size),
        (Family::Transaction, _) => sources::clear_transactions(search, size),
        (Family::Etcd, _) => clear_etcd(search, size),
        (_, Some(objects)) if objects.facts().has_elements() => {
            for &key in keys {
                elements::clear(search, &objects, key, size);
            }
        }
        (_, Some(objects)) if search.level == Level::Linearizable => {
            for &key in keys {
                timeline::clear(search, &objects, key, size);
            }
        }
        (_, Some(objects)) => sources::clear_registers(search, &objects, size),
        (_, None) => {}
    }
}

/// Overlapping ranges of `size` that cover `0..count`. It is empty if one range would cover all, since that window
/// would be the whole history.
pub(super) fn stretches(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    let covered = if count > size { count } else { 0 };
    (0..covered).step_by(size - size / OVERLAP).map(move |start| start..count.min(start + size))
}

impl Search<'_> {
    /// Sets aside the repeats in a window, which `build` makes anew from what is left each time.
    pub(super) fn clear_window(&mut self, build: impl Fn(&Search) -> Option<History>) {
        while self.budget.check_time().is_ok()
            && let Some(history) = build(self)
        {
            let window = Part { history, recipe: None };
            let conclusion = self.conclude_window(&window.history);
            let take = |finding: &Finding| self.take(&window, finding);
            let taken: Vec<Taken> = conclusion.findings().iter().map(take).collect();
            if !taken.contains(&Taken::SetAside) {
                return;
            }
        }
    }

    fn conclude_window(&self, window: &History) -> Conclusion {
        self.conclude(window, STATES_PER_OPERATION * window.ops.len() as u64)
    }

    /// An operation of the whole history, as pending if its result has been set aside.
    fn remaining(&self, id: OpId) -> Op {
        let op = *self.whole.op(id);
        if self.aside.results.contains(&id) { op.without_result() } else { op }
    }
}

fn clear_etcd(search: &mut Search, size: usize) {
    for stretch in stretches(search.whole.ops.len(), size) {
        search.clear_window(|search| {
            let mut window = search.whole.select(stretch.clone().map(|id| search.remaining(id as OpId)));
            window.header.initial = Some(window.values.text(INCOMPLETE));
            Some(window)
        });
    }
}
