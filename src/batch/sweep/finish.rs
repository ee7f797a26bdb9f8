//! What a worker does once a history is decided: it reduces the violations, and writes their bundles.

use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::protocol::Reply;
use super::record::Checked;
use super::{bundle, functions, reuse};
use crate::batch::evidence;
use crate::batch::examine::{Examined, Shrunk};
use crate::batch::pipeline::{Evidence, Settings};
use crate::batch::tables::AnomalyRow;
use crate::check::workload::Registry;
use crate::kernel::budget::Budget;
use crate::kernel::verdict::Verdict;

/// The most findings that are reduced beside the first, of one signature and in all. A history can have a finding for
/// each of a million keys, and each reduction is a few passes over it.
const MOST_TRIES_FOR_SIGNATURE: usize = 2;
const MOST_TRIES: usize = 24;

/// One history's way from its verdicts to its rows and bundles.
pub(super) struct Finisher<'a> {
    pub settings: &'a Settings,
    pub evidence: Evidence,
    /// The results directory.
    pub dir: &'a Path,
    pub registry: &'a Registry,
    /// Hands the supervisor the rows so far, so that they outlive this process.
    pub secure: &'a dyn Fn(&Checked),
}

/// The work so far.
struct Progress {
    examined: Examined,
    rows: Checked,
    /// The rows of the findings at each level.
    anomalies: Vec<Vec<AnomalyRow>>,
    /// The latest bundle, whose operations the next one shares.
    sibling: Option<PathBuf>,
}

/// The system's number for why a bundle could not be written.
struct CannotWrite(i32);

impl Finisher<'_> {
    /// Reduces and draws, but only after the supervisor has all that is known so far.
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
        // Every verdict has its evidence before any time goes to the further findings.
        let shown = levels.clone().try_for_each(|index| self.show_verdict(&mut progress, index));
        match shown.and_then(|()| levels.clone().try_for_each(|index| self.show_further_findings(&mut progress, index)))
        {
            Ok(()) => {
                Reply::Done { rows: Checked { anomalies: progress.anomalies.concat(), ..progress.rows }, lasting: true }
            }
            Err(CannotWrite(number)) => Reply::CannotWrite(number),
        }
    }

    fn secure(&self, progress: &mut Progress) {
        progress.rows.anomalies = progress.anomalies.concat();
        (self.secure)(&progress.rows);
    }

    /// Reduces the first finding of the result numbered `index`, and writes the verdict's bundle.
    fn show_verdict(&self, progress: &mut Progress, index: usize) -> Result<(), CannotWrite> {
        let verdict = progress.rows.verdicts[index].verdict;
        let is_wanted = self.evidence.covers(verdict);
        if is_wanted || verdict == Verdict::Violation {
            self.secure(progress);
        }
        let Progress { examined, rows, anomalies, .. } = progress;
        let shrunk = examined.reduce(index, self.settings, self.registry);
        if verdict == Verdict::Violation {
            rows.verdicts[index] = examined.verdict_row(index, shrunk.as_ref());
            anomalies[index] = examined.anomaly_rows(index, shrunk.as_ref(), self.settings.hosts);
            // A counterexample that the kernel rejects takes the verdict with it, and those of the keys.
            if shrunk.is_none() {
                rows.keys = (0..anomalies.len()).flat_map(|index| examined.key_rows(index)).collect();
            }
        }
        if !is_wanted {
            return Ok(());
        }
        if shrunk.is_some() {
            self.secure(progress);
        }
        let path = self.publish(progress, index, 0, shrunk.as_ref())?;
        if let Some(first) = progress.anomalies[index].first_mut() {
            first.evidence.clone_from(&path);
        }
        progress.rows.verdicts[index].evidence = path;
        Ok(())
    }

    /// Gives a bundle to one finding of each signature that has none yet. They share one budget.
    fn show_further_findings(&self, progress: &mut Progress, index: usize) -> Result<(), CannotWrite> {
        let Some(first) = progress.anomalies[index].first().filter(|first| first.evidence.is_some()) else {
            return Ok(());
        };
        let mut tries_left = HashMap::from_iter([(first.signature.clone(), 0)]);
        let (budget, mut tries) = (Budget::start(self.settings.limits), 0);
        for number in 1..progress.anomalies[index].len() {
            let signature = progress.anomalies[index][number].signature.clone();
            let left = tries_left.entry(signature).or_insert(MOST_TRIES_FOR_SIGNATURE);
            if *left == 0 {
                continue;
            }
            if tries == MOST_TRIES || budget.check_time().is_err() {
                break;
            }
            (*left, tries) = (*left - 1, tries + 1);
            self.secure(progress);
            let Some(shrunk) = progress.examined.reduce_finding(index, number, self.registry, &budget) else {
                continue;
            };
            *left = 0;
            let evidence = self.publish(progress, index, number, Some(&shrunk))?;
            let reduced = progress.examined.anomaly_row(index, &shrunk, self.settings.hosts);
            // What a finding is called must not depend on whether bundles were asked for.
            let row = &mut progress.anomalies[index][number];
            *row = AnomalyRow { anomaly: row.anomaly.clone(), signature: row.signature.clone(), evidence, ..reduced };
        }
        Ok(())
    }

    /// Writes the bundle of the finding numbered `number`, or of a pass, and returns its path if there is one.
    fn publish(
        &self,
        progress: &mut Progress,
        index: usize,
        number: usize,
        shrunk: Option<&Shrunk>,
    ) -> Result<Option<String>, CannotWrite> {
        let Progress { examined, rows, sibling, .. } = progress;
        let Some(case) = examined.case(index, shrunk) else { return Ok(None) };
        let row = &mut rows.verdicts[index];
        let path = bundle::path_for(row, &reuse::fingerprint(self.settings), number);
        let name = bundle::name_in(&path).expect("the name was just made");
        let write = |staged: &Path| -> io::Result<()> {
            evidence::write(case, examined.told_run(), self.settings.hosts, staged, sibling.as_deref())
        };
        if let Err(error) = bundle::publish(self.dir, name, write) {
            if let Some(number) = error.raw_os_error() {
                return Err(CannotWrite(number));
            }
            row.message = Some(format!("there is no bundle: {error}"));
            return Ok(None);
        }
        *sibling = Some(self.dir.join(&path));
        Ok(Some(path))
    }
}
