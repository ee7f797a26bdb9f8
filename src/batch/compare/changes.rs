//! The histories whose verdict differs between two sweeps.

use foldhash::HashMap;
use serde::Serialize;

use super::tally::Outcome;
use crate::batch::archive::table_of;
use crate::batch::tables::VerdictRow;
use crate::kernel::history::Level;
use crate::kernel::verdict::{Reason, Verdict};

/// How one history came out at one level in one sweep.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Standing {
    /// The history.
    pub path: String,
    /// The level.
    pub level: Option<Level>,
    /// The verdict.
    pub verdict: Verdict,
    /// Why it is unknown.
    pub reason: Option<Reason>,
    /// The kinds of anomaly.
    pub anomalies: Vec<String>,
    /// Those of them that known bugs cover.
    pub known_anomalies: Vec<String>,
    /// The verdict against what was expected.
    pub outcome: Outcome,
    /// Of the file.
    pub sha256: Option<String>,
}

impl Standing {
    pub(super) const COLUMNS: &[&str] =
        &["path", "level", "verdict", "reason", "anomalies", "known_anomalies", "expected", "sha256"];

    /// What a row says.
    pub fn of(row: &VerdictRow) -> Standing {
        Standing {
            path: row.path.clone(),
            level: row.level,
            verdict: row.verdict,
            reason: row.reason,
            anomalies: row.anomalies.clone(),
            known_anomalies: row.known_anomalies.clone(),
            outcome: Outcome::of(row),
            sha256: row.sha256.clone(),
        }
    }

    /// `#17` for the history `seeds.csv#17`. All those of a table have the table's hash.
    fn name_in_table(&self) -> &str {
        table_of(&self.path).map_or("", |table| &self.path[table.len()..])
    }

    /// Whether it is a violation that no rule expects and known bugs do not cover.
    fn is_new_violation(&self) -> bool {
        let is_known = !self.anomalies.is_empty() && self.anomalies == self.known_anomalies;
        self.outcome == Outcome::Violation && !is_known
    }

    /// Whether it shows a kind of anomaly that is neither known nor one that `earlier` showed. In the same file, one that
    /// takes the place of an earlier kind has only been renamed.
    fn adds_to(&self, earlier: &Standing) -> bool {
        let is_old = |name| earlier.anomalies.contains(name) || self.known_anomalies.contains(name);
        let is_renamed = self.sha256 == earlier.sha256 && self.anomalies.len() <= earlier.anomalies.len();
        !is_renamed && !self.anomalies.iter().all(is_old)
    }
}

/// A history with another verdict than before, or a path whose new history has a new kind of anomaly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// In the earlier sweep.
    pub before: Standing,
    /// In the later one.
    pub after: Standing,
}

impl Change {
    /// Whether it has become a violation that is neither expected nor known.
    pub fn is_regression(&self) -> bool {
        self.after.is_new_violation()
    }
}

/// How a later sweep differs from an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Changes {
    /// Whether any change is a regression, or there is a new violation.
    pub regressed: bool,
    /// Rows that both sweeps have.
    pub compared: u64,
    /// Those whose verdict changed, regressions first.
    pub changed: Vec<Change>,
    /// Rows that only the earlier sweep has.
    pub removed: super::Tally,
    /// Rows that only the later sweep has.
    pub added: super::Tally,
    /// The violations among those that are neither expected nor known.
    pub new_violations: Vec<Standing>,
    /// Why either sweep may lack runs, in words.
    pub incomplete: Vec<String>,
}

/// A path or a hash, what follows the table's path if the history is one of a table, and a level.
type Key<'a> = (&'a str, &'a str, Option<Level>);

impl Changes {
    /// Pairs the rows of two sweeps, in three rounds:
    ///
    /// 1. by path and level;
    /// 2. by content and level, since the archive may have moved;
    /// 3. by path alone where one row has no level, as when the file could not be read.
    pub fn between(mut before: Vec<Standing>, mut after: Vec<Standing>) -> Changes {
        let mut changes = Changes::default();
        let sides = [&mut before, &mut after];
        let sides = changes.pair(sides, |row| Some((&row.path, "", row.level)), |_, _| true);
        let sides =
            changes.pair(sides, |row| Some((row.sha256.as_deref()?, row.name_in_table(), row.level)), |_, _| true);
        changes.pair(sides, |row| Some((&row.path, "", None)), |a, b| a.level.is_none() || b.level.is_none());
        before.iter().for_each(|row| changes.removed.add(row.outcome));
        after.iter().for_each(|row| changes.added.add(row.outcome));
        changes.changed.sort_by_cached_key(|change| (!change.is_regression(), change.after.path.clone()));
        changes.new_violations = after.into_iter().filter(Standing::is_new_violation).collect();
        changes.regressed =
            changes.changed.first().is_some_and(Change::is_regression) || !changes.new_violations.is_empty();
        changes
    }

    /// Compares and removes the rows that have a partner with the same `key` on the other side. Rows that share a key
    /// are paired in order.
    fn pair<'a>(
        &mut self,
        [before, after]: [&'a mut Vec<Standing>; 2],
        key: fn(&Standing) -> Option<Key<'_>>,
        allowed: fn(&Standing, &Standing) -> bool,
    ) -> [&'a mut Vec<Standing>; 2] {
        let mut waiting: HashMap<_, smallvec::SmallVec<[u32; 2]>> = HashMap::default();
        waiting.reserve(before.len());
        for (index, row) in before.iter().enumerate().rev() {
            key(row).into_iter().for_each(|key| waiting.entry(key).or_default().push(index as u32));
        }
        let (mut paired_before, mut paired_after) = (vec![false; before.len()], vec![false; after.len()]);
        for (row, paired) in after.iter().zip(&mut paired_after) {
            let Some(index) = key(row).and_then(|key| waiting.get_mut(&key)?.pop()) else { continue };
            let earlier = &before[index as usize];
            if allowed(earlier, row) {
                (paired_before[index as usize], *paired) = (true, true);
                self.compared += 1;
                let changed = earlier.verdict != row.verdict || row.adds_to(earlier);
                self.changed.extend(changed.then(|| Change { before: earlier.clone(), after: row.clone() }));
            }
        }
        drop(waiting);
        for (rows, paired) in [(&mut *before, paired_before), (&mut *after, paired_after)] {
            let mut paired = paired.into_iter();
            rows.retain(|_| paired.next() == Some(false));
        }
        [before, after]
    }
}
