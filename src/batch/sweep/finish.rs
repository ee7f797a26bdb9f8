//! What a worker does once a history is decided: it reduces the violations, writes their bundles, and checks the rest.
//!
//! The *rest* is the history without the results that caused its findings. A *further* finding is any after the first.
//! A history has one result for each level that it was checked at, and `index` says which.

use std::io;
use std::path::{Path, PathBuf};

use super::protocol::Reply;
use super::record::Checked;
use super::{bundle, functions, reuse};
use crate::batch::examine::{Examined, Shrunk};
use crate::batch::pipeline::{Evidence, Settings};
use crate::batch::tables::{AnomalyRow, VerdictRow};
use crate::batch::{advice, evidence};
use crate::check::analysis::Rest;
use crate::check::reduce::Reduction;
use crate::check::workload::Registry;
use crate::kernel::verdict::Verdict;

/// The most bundles of further findings that one verdict gets. A script can give a history any number of signatures.
const MOST_FURTHER_BUNDLES: usize = 24;

/// What the message of a violation says if its rest was not decided, so that other bugs may be hidden there.
pub(super) const UNDECIDED_REST: &str = "the rest of the history was not decided";

/// Turns one history's verdicts into its rows and bundles.
pub(super) struct Finisher<'a> {
    pub settings: &'a Settings,
    pub evidence: Evidence,
    /// The results directory.
    pub dir: &'a Path,
    pub registry: &'a Registry,
    /// Hands the supervisor the rows so far, so that they outlive this process.
    pub checkpoint: &'a dyn Fn(&Checked),
}

/// The work so far.
struct Progress {
    examined: Examined,
    rows: Checked,
    /// The rows of the findings at each level.
    anomalies: Vec<Vec<AnomalyRow>>,
    /// The latest bundle of this history. The next one reuses its file of operations.
    sibling: Option<PathBuf>,
}

/// The OS error number (`errno`) with which writing a bundle failed.
struct CannotWrite(i32);

impl Finisher<'_> {
    /// Reduces the violations and writes the bundles. The rows so far go to the supervisor before each slow step, so
    /// that the verdicts survive if this worker is killed.
    pub fn finish(&self, examined: Examined) -> Reply {
        let levels = 0..examined.analysis.results.len();
        let anomalies = levels.clone().map(|index| examined.anomaly_rows(index, None, self.settings.hosts)).collect();
        let rows = Checked {
            verdicts: levels.clone().map(|index| examined.verdict_row(index, None)).collect(),
            anomalies: Vec::new(),
            keys: levels.clone().flat_map(|index| examined.key_rows(index)).collect(),
            functions: functions::rows(&examined.history),
        };
        let mut progress = Progress { examined, rows, anomalies, sibling: None };
        match self.finish_levels(&mut progress) {
            Ok(()) => {
                Reply::Done { rows: Checked { anomalies: progress.anomalies.concat(), ..progress.rows }, lasting: true }
            }
            Err(CannotWrite(errno)) => Reply::CannotWrite(errno),
        }
    }

    /// Makes the evidence for every verdict first, and only then checks the rest of each violation's history.
    fn finish_levels(&self, progress: &mut Progress) -> Result<(), CannotWrite> {
        let mut counterexamples = Vec::new();
        for index in 0..progress.anomalies.len() {
            counterexamples.push(self.reduce_and_publish(progress, index)?);
        }
        for (index, shrunk) in counterexamples.iter().enumerate() {
            if progress.rows.verdicts[index].verdict == Verdict::Violation {
                self.check_rest(progress, index, shrunk.as_ref())?;
            }
        }
        Ok(())
    }

    /// Sends the rows so far to the supervisor. A violation's rest counts as `unknown` until it has been checked.
    fn checkpoint(&self, progress: &mut Progress) {
        progress.rows.anomalies = progress.anomalies.concat();
        for row in progress.rows.verdicts.iter_mut().filter(|row| row.verdict == Verdict::Violation) {
            row.rest.get_or_insert(Verdict::Unknown);
        }
        (self.checkpoint)(&progress.rows);
    }

    /// Reduces the first finding of the result numbered `index`, and writes the verdict's bundle.
    fn reduce_and_publish(&self, progress: &mut Progress, index: usize) -> Result<Option<Shrunk>, CannotWrite> {
        let verdict = progress.rows.verdicts[index].verdict;
        let is_wanted = self.evidence.covers(verdict);
        if is_wanted || verdict == Verdict::Violation {
            self.checkpoint(progress);
        }
        let Progress { examined, rows, anomalies, .. } = progress;
        let shrunk = examined.reduce(index, self.settings, self.registry);
        if verdict == Verdict::Violation {
            rows.verdicts[index] = examined.verdict_row(index, shrunk.as_ref());
            anomalies[index] = examined.anomaly_rows(index, shrunk.as_ref(), self.settings.hosts);
            // If the proof checker rejected the counterexample, the verdict is now `unknown`, so rebuild the keys'
            // rows.
            if shrunk.is_none() {
                rows.keys = (0..anomalies.len()).flat_map(|index| examined.key_rows(index)).collect();
            }
        }
        if !is_wanted {
            return Ok(shrunk);
        }
        if shrunk.is_some() {
            self.checkpoint(progress);
        }
        let path = self.publish(progress, index, 0, shrunk.as_ref().map(|shrunk| &shrunk.reduction))?;
        if let Some(first) = progress.anomalies[index].first_mut() {
            first.evidence.clone_from(&path);
        }
        progress.rows.verdicts[index].evidence = path;
        Ok(shrunk)
    }

    /// Decides the rest of a violation's history, and gives a bundle to the first finding of each further signature.
    fn check_rest(&self, progress: &mut Progress, index: usize, first: Option<&Shrunk>) -> Result<(), CannotWrite> {
        self.checkpoint(progress);
        let Some(rest) = progress.examined.rest(index, first, self.settings, self.registry) else { return Ok(()) };
        let further_rows = progress.examined.further_rows(index, &rest.further, self.settings.hosts);
        let findings = &mut progress.anomalies[index];
        let mut reduced = Vec::new();
        for (further, row) in rest.further.iter().zip(further_rows) {
            let number = further.number.unwrap_or(findings.len());
            match findings.get_mut(number) {
                Some(unreduced) => *unreduced = row,
                None => findings.push(row),
            }
            reduced.extend(further.reduction.as_ref().map(|reduction| (number, reduction)));
        }
        let first_name = progress.examined.analysis.results[index].outcome.conclusion.findings()[0].name();
        note_rest(&mut progress.rows.verdicts[index], &rest, findings, first_name);

        if progress.rows.verdicts[index].evidence.is_some() {
            for (number, reduction) in reduced.into_iter().take(MOST_FURTHER_BUNDLES) {
                self.checkpoint(progress);
                progress.anomalies[index][number].evidence = self.publish(progress, index, number, Some(reduction))?;
            }
        }
        Ok(())
    }

    /// Writes the bundle of the finding numbered `number`, or of a pass, and returns its path if there is one.
    fn publish(
        &self,
        progress: &mut Progress,
        index: usize,
        number: usize,
        reduction: Option<&Reduction>,
    ) -> Result<Option<String>, CannotWrite> {
        let Progress { examined, rows, sibling, .. } = progress;
        let Some(case) = examined.case(index, reduction) else { return Ok(None) };
        let row = &mut rows.verdicts[index];
        let path = bundle::path_for(row, &reuse::fingerprint(self.settings), number);
        let name = bundle::name_in(&path).expect("the name was just made");
        let write = |staged: &Path| -> io::Result<()> {
            evidence::write(case, examined.told_run(), self.settings.hosts, staged, sibling.as_deref())
        };
        if let Err(error) = bundle::publish(self.dir, name, write) {
            if let Some(errno) = error.raw_os_error() {
                return Err(CannotWrite(errno));
            }
            add_message(row, format!("the verdict stands, but its bundle could not be written: {error}"));
            return Ok(None);
        }
        *sibling = Some(self.dir.join(&path));
        Ok(Some(path))
    }
}

/// Records in a violation's row the verdict on its rest, and updates the row's list of anomalies to match `findings`.
///
/// Reduction can change a finding's anomaly. `first_name` is the first finding's anomaly before it, and stays listed.
fn note_rest(row: &mut VerdictRow, rest: &Rest, findings: &[AnomalyRow], first_name: &str) {
    row.anomalies.retain(|name| name == first_name || findings.iter().any(|finding| finding.anomaly == *name));
    for finding in findings {
        if !row.anomalies.contains(&finding.anomaly) {
            row.anomalies.push(finding.anomaly.clone());
        }
    }
    row.set_aside = Some(rest.set_aside);
    row.rest = Some(if rest.undecided.is_some() { Verdict::Unknown } else { Verdict::Consistent });
    if let Some(undecided) = &rest.undecided {
        add_message(row, format!("{UNDECIDED_REST}: {}", advice::message(undecided)));
    }
}

fn add_message(row: &mut VerdictRow, message: String) {
    row.message = Some(match row.message.take() {
        Some(earlier) if earlier != message => format!("{earlier}; {message}"),
        _ => message,
    });
}
