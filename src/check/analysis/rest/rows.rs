//! What to set aside, and which windows to decide, in a history with inserts, deletes and scans.
//!
//! Findings name the steps of its [`Expansion`]. What is set aside is a step of the history itself, such as a whole scan.

use super::blame::{blamed_reads, is_same};
use super::search::Search;
use super::windows::{MOST_GROWTH, stretches};
use crate::check::explain::quote::original_of;
use crate::check::outcome::Finding;
use crate::check::reduce::sources::Writes;
use crate::kernel::history::{History, OpId, StepKind};
use crate::kernel::model::Family;
use crate::kernel::transactions::verify::part::of_registers;
use crate::kernel::transactions::{Expansion, Isolation, Predicate, StepId, Transactions};
use crate::kernel::value::Value;

impl Search<'_> {
    pub(super) fn has_rows(&self) -> bool {
        self.workload.specification.family == Family::Transaction && Expansion::is_needed(self.whole)
    }

    /// Sets aside the reads that `finding` names. If it has none, as with a duplicate insert, one of its transactions
    /// becomes pending. So does the call of an ordered map, which has no steps of its own.
    pub(super) fn set_aside_rows(&mut self, part: &History, finding: &Finding) -> bool {
        let Ok(expansion) = Expansion::of(part) else { return false };
        let (whole, before) = (self.whole, self.aside.len());
        for read in blamed_reads(expansion.history(), finding) {
            let op = original_of(whole, part.op(read.op));
            if whole.op(op).input != Value::ABSENT {
                self.aside.results.insert(op);
            }
            let predicate = expansion.predicate(read).map(|it| Predicate::unnarrowed(it, &part.values));
            let wanted = predicate.unwrap_or(read.of(expansion.history()).key);
            for (step, number) in whole.steps_of(whole.op(op)).iter().zip(0..) {
                let is_scan = step.kind == StepKind::Predicate;
                let key = if is_scan { Predicate::unnarrowed(step.key, &whole.values) } else { step.key };
                if step.kind.is_read() && is_scan == predicate.is_some() && is_same(whole, key, part, wanted) {
                    self.aside.reads.insert(StepId { op, step: number });
                }
            }
        }
        if self.aside.len() == before {
            let mut blamed = finding.ops.iter().map(|&id| original_of(whole, part.op(id)));
            let has_result = |id: &OpId| whole.op(*id).is_ok() && !self.aside.results.contains(id);
            self.aside.results.extend(blamed.rfind(has_result));
        }
        self.aside.len() > before
    }

    /// Sets aside the repeats in each stretch of `size` transactions, decided with the writes that it could have seen.
    pub(super) fn clear_windows_of_rows(&mut self, size: usize) -> Option<()> {
        let expansion = Expansion::of(self.whole).ok()?;
        let (history, recorded) = (expansion.history(), Transactions::expanded(&expansion).ok()?);
        let isolation = Isolation::of(Isolation::level_meant(history, self.level))?;
        let writes = Writes::to_keys(&recorded, isolation, history.steps.iter().map(|step| step.key));
        for stretch in stretches(history.ops.len(), size) {
            self.clear_window(|search| {
                let mut steps = Vec::new();
                for op in (stretch.start as OpId..stretch.end as OpId).filter(|&op| history.op(op).is_ok()) {
                    let is_left = |at: &StepId| !search.aside.reads.contains(&expansion.origin(*at));
                    if !search.aside.results.contains(&op) {
                        steps.extend((0..history.op(op).step_count).map(|step| StepId { op, step }).filter(is_left));
                    }
                }
                let kept = writes.with_sources(None, &steps, MOST_GROWTH * steps.len())?;
                Some(of_registers(&recorded, &kept))
            });
        }
        Some(())
    }
}
