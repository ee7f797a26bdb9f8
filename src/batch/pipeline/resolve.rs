//! Decides which histories a sweep takes, and how it checks and labels each.

use std::path::Path;

use jiff::Timestamp;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Overrides, PathPattern, Pipeline, Settings};
use crate::batch::archive::{self, Content, Discovery, Found, Input, MissingInput, PassedOver, Run};
use crate::batch::evidence::Origin;
use crate::check::explain::Hosts;
use crate::kernel::verdict::Verdict;

/// What a history's place in the archive says about it. Changing this never needs a new check.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    /// Sorted by name.
    pub labels: Vec<(String, String)>,
    /// When the run began.
    pub started_at: Option<Timestamp>,
    /// The verdict that a rule expects.
    pub expected: Option<Verdict>,
    /// A hash of the run's file stamps, and of the options and labels that its path selects. While it stays the same, a
    /// sweep need not read the run's files again. `None` for a history that is not in a run's folder.
    pub basis: Option<u64>,
}

/// How one history is checked and labelled.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// How it is checked.
    pub settings: Settings,
    /// How it is labelled.
    pub context: Context,
    /// The rules that match it, by position.
    pub rules: Vec<usize>,
    /// What could not be understood in the files of its run.
    pub lost: Vec<String>,
}

impl Resolved {
    /// Adds what the run's own files say. Labels that are already set take precedence.
    pub fn with_run(mut self, mut run: Run) -> Resolved {
        self.settings.options.run = run.statement;
        for (name, value) in run.labels {
            if let Err(place) = self.context.labels.binary_search_by(|(known, _)| known.cmp(&name)) {
                self.context.labels.insert(place, (name, value));
            }
        }
        run.setup.started_at = run.setup.started_at.or(self.context.started_at);
        self.context.started_at = run.setup.started_at;
        self.settings.origin = Origin::new(&self.context.labels, run.setup);
        self.lost = run.lost;
        self
    }
}

/// The histories that a sweep takes, and what it leaves.
#[derive(Debug, Default)]
pub struct Selection {
    /// Sorted by path.
    pub taken: Vec<Found>,
    /// Those that a filter or rule leaves out, each with the reason.
    pub skipped: Vec<(Found, String)>,
    /// The paths of those that other shards take.
    pub elsewhere: Vec<String>,
    /// Files that are not histories.
    pub passed_over: u64,
    /// Those of them whose names could be a history's.
    pub others: Vec<PassedOver>,
    /// See [`Discovery::settled`].
    pub settled: Vec<String>,
    /// Rules and label patterns that match nothing, in words.
    pub warnings: Vec<String>,
}

impl Pipeline {
    /// Finds the histories under the inputs but not in `results`, and applies the filters and the shard.
    pub fn select(&self, results: Option<&Path>) -> Result<Selection, MissingInput> {
        let inputs = self.inputs.iter().map(|path| Input::new(path)).collect::<Result<Vec<_>, _>>()?;
        let max_size = Settings::default().with(&self.defaults).with(&self.flags).max_decompressed;
        let Discovery { mut found, mut passed_over, others, settled, .. } =
            archive::discover(&inputs, results, max_size);
        let (wanted, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|other| self.may_read(other));
        if !wanted.is_empty() {
            passed_over -= wanted.len() as u64;
            found.extend(wanted.into_iter().map(|other| other.found));
            found.sort_by(|a, b| a.path.cmp(&b.path));
        }
        if [&self.flags, &self.defaults].into_iter().chain(self.rules.iter().map(|rule| &rule.overrides)).any(adapts) {
            found = self.with_adapters(found);
        }
        let warnings = self.unmatched(&found);
        let mut selection = Selection { passed_over, others, settled, warnings, ..Selection::default() };
        let root = common_folder(&inputs);
        let reasons: Vec<_> = found.par_iter().map(|found| self.reason_to_skip(found)).collect();
        selection.taken.reserve(found.len());
        for (found, reason) in found.into_iter().zip(reasons) {
            match reason {
                Some(reason) => selection.skipped.push((found, reason)),
                None if self.shard.is_none_or(|shard| shard.holds(shard_key(&found, root))) => {
                    selection.taken.push(found)
                }
                None => selection.elsewhere.push(found.path),
            }
        }
        Ok(selection)
    }

    /// The histories of tables that were taken, after the filters. They are in the shard of their table.
    pub fn select_parts(&self, mut parts: Vec<Found>) -> Selection {
        parts.sort_by(|a, b| a.path.cmp(&b.path));
        let mut selection = Selection::default();
        for part in parts {
            match self.reason_to_skip(&part) {
                Some(reason) => selection.skipped.push((part, reason)),
                None => selection.taken.push(part),
            }
        }
        selection
    }

    /// Whether a file may be a history after all, since discovery knows neither adapters nor the user's columns.
    fn may_read(&self, PassedOver { found, .. }: &PassedOver) -> bool {
        let mut sources = [&self.flags, &self.defaults].into_iter().chain(self.overrides_by_rule(found));
        self.overrides_by_rule(found).any(adapts)
            || (!found.is_in_run() && sources.any(|overrides| overrides.columns.is_some() || adapts(overrides)))
    }

    /// Marks the files that an adapter reads. One that a rule gives its adapter is certainly a history. A run folder
    /// that holds an adapted file is no longer reported as a run with no history.
    fn with_adapters(&self, mut all: Vec<Found>) -> Vec<Found> {
        let mut runs = foldhash::HashSet::default();
        for found in all.iter_mut().filter(|found| found.original.is_none() && found.location().is_some()) {
            let is_by_rule = self.overrides_by_rule(found).any(adapts);
            if is_by_rule || adapts(&self.flags) || adapts(&self.defaults) {
                found.take_as_adapted(is_by_rule);
                runs.extend(found.path.rsplit_once('/').map(|(folder, _)| folder.to_owned()));
            }
        }
        all.retain(|found| found.content != Content::DeadRun || !runs.contains(&found.path));
        all
    }

    fn overrides_by_rule(&self, found: &Found) -> impl Iterator<Item = &Overrides> {
        self.rules.iter().filter(|rule| any(&rule.patterns, found)).map(|rule| &rule.overrides)
    }

    /// How `found` is checked and labelled, where `base` holds the defaults of this machine.
    pub fn resolve(&self, found: &Found, base: &Settings) -> Resolved {
        self.resolve_by_path(found, base).with_run(found.run())
    }

    /// As [`Pipeline::resolve`], but with nothing that its run's files tell.
    pub fn resolve_by_path(&self, found: &Found, base: &Settings) -> Resolved {
        let rules: Vec<usize> = (0..self.rules.len()).filter(|&rule| any(&self.rules[rule].patterns, found)).collect();
        let mut settings = base.clone().with(&self.defaults);
        let mut labels = found.labels.clone();
        labels.extend(self.label.iter().filter_map(|pattern| pattern.labels(found)).flatten());
        let mut expected = None;
        let mut from_rules = self.defaults.stated();
        for rule in rules.iter().map(|&rule| &self.rules[rule]) {
            settings = settings.with(&rule.overrides);
            from_rules.extend(rule.overrides.stated());
            labels.extend(rule.labels.clone());
            expected = rule.expect.or(expected);
        }
        let from_flags = self.flags.stated();
        from_rules.retain(|setting| !from_flags.contains(setting));
        from_rules.sort_unstable();
        from_rules.dedup();
        settings.options.from_rules = from_rules;
        // The last value given for a name is the one kept.
        labels.reverse();
        labels.sort_by(|a, b| a.0.cmp(&b.0));
        labels.dedup_by(|a, b| a.0 == b.0);
        let context = Context { labels, started_at: found.start_time(), expected, basis: None };
        settings.hosts = if self.host_names { Hosts::Named } else { Hosts::Numbered };
        Resolved { settings: settings.with(&self.flags), context, rules, lost: Vec::new() }
    }

    /// Why a filter or rule leaves `found` out, if one does.
    pub fn reason_to_skip(&self, found: &Found) -> Option<String> {
        if any(&self.exclude, found) {
            return Some("it matches an exclude pattern".into());
        }
        // A folder or archive that cannot be listed may hold histories that would be included.
        let unlisted = matches!(found.content, Content::Unlisted(_));
        let includes = |pattern: &PathPattern| pattern.matches(found) || pattern.may_match_part_of(found);
        if !self.include.is_empty() && !self.include.iter().any(includes) && !unlisted {
            return Some("it matches no include pattern".into());
        }
        let last = self.rules.iter().rposition(|rule| rule.skip.is_some() && any(&rule.patterns, found))?;
        self.rules[last].skip?.then(|| format!("rule {} skips it", last + 1))
    }

    fn unmatched(&self, found: &[Found]) -> Vec<String> {
        let labels = self.label.iter().filter(|pattern| !found.iter().any(|found| pattern.labels(found).is_some()));
        // The histories of a table are not known yet.
        let rules = (1..).zip(&self.rules).filter(|(_, rule)| !rule.patterns.iter().any(PathPattern::names_part));
        let rules = rules.filter(|(_, rule)| !found.iter().any(|found| any(&rule.patterns, found)));
        let labels = labels.map(|pattern| format!("the label pattern {}", pattern.text()));
        let all = labels.chain(rules.map(|(number, _)| format!("rule {number}")));
        all.map(|what| format!("{what} matches no history; `histsweep plan` lists their paths")).collect()
    }
}

fn adapts(overrides: &Overrides) -> bool {
    overrides.adapter.is_some()
}

fn any(patterns: &[PathPattern], found: &Found) -> bool {
    patterns.iter().any(|pattern| pattern.matches(found))
}

/// The deepest path that holds every input.
fn common_folder(inputs: &[Input]) -> &str {
    let mut above = inputs.first().map_or(Path::new(""), Input::path).ancestors();
    above
        .find(|folder| inputs.iter().all(|input| input.path().starts_with(folder)))
        .and_then(Path::to_str)
        .unwrap_or("")
}

/// The text that is hashed to choose a history's shard. It is relative to `root` and names the run's folder, so it does
/// not change when the archive is mounted elsewhere or the run's history is stored in another format.
fn shard_key<'a>(found: &'a Found, root: &str) -> &'a str {
    let path = archive::run_of(&found.path).unwrap_or(&found.path);
    path.strip_prefix(root).unwrap_or(path)
}
