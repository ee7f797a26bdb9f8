//! Explains an illegal read of a string that is updated by `put` and `append`, as a garbage read or a stale read.

use super::{Story, Suspect};
use crate::check::model::Effect;
use crate::kernel::history::OpId;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, DATA_INCONSISTENCY};

/// The most bytes that are compared to find text that nobody wrote: a fraction of a second's work.
const MOST_COMPARED: usize = 1 << 28;

impl Suspect<'_> {
    pub(super) fn text_read(&self) -> Option<Story> {
        let seen = self.text(self.op.output);
        if self.has_unwritten_text(seen) {
            let predicate = format!("has text that nobody had written. {DATA_INCONSISTENCY}");
            return Some(Story::new(Anomaly::GarbageRead, [], predicate));
        }
        // The puts that the string could have been built on.
        let bases = self.those(|op| {
            let is_put = matches!(self.hinted.effect(op), Effect::Overwrites(_));
            is_put && !self.precedes(self.id, op) && seen.starts_with(self.written_by(op))
        });
        let is_missed = |op| {
            !self.hinted.is_read_only(op)
                && self.precedes(op, self.id)
                && !seen.contains(self.written_by(op))
                && bases.iter().all(|&base| self.precedes(base, op))
        };
        let missed = self.others.iter().copied().rfind(|&op| is_missed(op))?;
        let predicate = format!(
            "lacks the text of {}, which had completed before it began. No put that could have come between the two \
             begins what it saw.",
            self.cite(missed)
        );
        Some(Story::new(Anomaly::StaleRead, [missed], predicate))
    }

    fn text(&self, value: Value) -> &str {
        self.history.values.as_text(value).unwrap_or_default()
    }

    fn written_by(&self, op: OpId) -> &str {
        self.text(self.history.op(op).input)
    }

    /// Whether some byte of `seen` lies in no piece that was written.
    fn has_unwritten_text(&self, seen: &str) -> bool {
        if seen.len().saturating_mul(self.others.len()) >= MOST_COMPARED {
            return false;
        }
        let updates = self.those(|op| !self.hinted.is_read_only(op));
        let initial = self.hinted.initial(self.op.key).map(|initial| self.text(initial));
        let mut is_covered = vec![false; seen.len()];
        for piece in updates.iter().map(|&op| self.written_by(op)).chain(initial).filter(|piece| !piece.is_empty()) {
            for (start, _) in seen.match_indices(piece) {
                is_covered[start..start + piece.len()].fill(true);
            }
        }
        is_covered.contains(&false)
    }
}
