//! Marks findings with the tickets of the known bugs that cover them.

use std::path::{Path, PathBuf};

use jiff::civil::Date;

use super::record::Checked;
use crate::batch::pipeline::{KnownBug, Pipeline, Spellings};
use crate::batch::tables::{AnomalyRow, SourceRow, VerdictRow};

/// The known bugs of one sweep.
pub(super) struct Tickets<'a> {
    /// Those that have not expired. Where several cover a finding, the last gives the ticket, as with rules.
    entries: Vec<&'a KnownBug>,
    /// Absolute and free of links.
    inputs: Vec<PathBuf>,
}

impl<'a> Tickets<'a> {
    pub(super) fn new(pipeline: &'a Pipeline, today: Date) -> Tickets<'a> {
        Tickets {
            entries: pipeline.known.iter().filter(|entry| entry.holds_on(today)).collect(),
            inputs: pipeline.inputs.iter().filter_map(|input| input.canonicalize().ok()).collect(),
        }
    }

    /// The ticket that covers a finding in `history`.
    pub(super) fn of(&self, history: Spellings, anomaly: &str, signature: &str) -> Option<&'a str> {
        self.entries.iter().rfind(|entry| entry.covers(history, anomaly, signature)).map(|entry| &*entry.ticket)
    }

    /// Gives each finding of a history its ticket, and each verdict those of its findings.
    pub(super) fn mark(&self, rows: &mut Checked, history: Spellings) {
        for finding in &mut rows.anomalies {
            finding.ticket = self.of(history, &finding.anomaly, &finding.signature).map(str::to_owned);
        }
        for row in &mut rows.verdicts {
            summarise(row, &rows.anomalies);
        }
    }

    /// Calls `visit` with the paths to match for a history that has rows but was not found in this sweep.
    ///
    /// The archive may have moved since, and a known bug's pattern may name its new place. So one of the paths is where
    /// the history would be under the current input of the same name.
    pub(super) fn with_spellings<T>(&self, source: &SourceRow, visit: impl FnOnce(Spellings) -> T) -> T {
        let path = &*source.path;
        let relative = source.relative.as_deref().unwrap_or(path);
        let old_input = path.strip_suffix(relative).and_then(|above| Path::new(above).file_name());
        let input = self.inputs.iter().find(|input| old_input.is_some() && input.file_name() == old_input);
        let moved = input.map(|input| input.join(relative).to_string_lossy().into_owned());
        visit(Spellings { path, spelled: moved.as_deref().unwrap_or(path), relative })
    }
}

fn summarise(row: &mut VerdictRow, findings: &[AnomalyRow]) {
    let own: Vec<&AnomalyRow> = findings.iter().filter(|finding| finding.level == row.level).collect();
    row.tickets = own.iter().filter_map(|finding| finding.ticket.clone()).collect();
    row.tickets.sort();
    row.tickets.dedup();
    let is_known = |name: &&String| {
        let mut alike = own.iter().filter(|finding| finding.anomaly == **name).peekable();
        match alike.peek() {
            Some(_) => alike.all(|finding| finding.ticket.is_some()),
            // No finding has this name, so it is the first finding's name from before it was reduced.
            None => own.first().is_some_and(|finding| finding.ticket.is_some()),
        }
    };
    row.known_anomalies = row.anomalies.iter().filter(is_known).cloned().collect();
}
