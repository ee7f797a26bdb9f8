//! Runs a comparison on one results directory, or between two.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashMap;

use super::survey::{COLUMN_LABELS, Example, label};
use super::{Changes, CompareError, Comparison, Question, Standing, Survey, natural_order};
use crate::batch::tables::status::Status;
use crate::batch::tables::{self, AnomalyRow, Mending, TableError, VerdictRow};

/// Answers `question` from the tables in `dir`.
pub fn compare(dir: &Path, question: &Question) -> Result<Comparison, CompareError> {
    let mut survey = Survey::new(question.clone());
    let filtered = question.filters.iter().map(|(name, _)| name);
    let labels = survey.group_labels.iter().chain(filtered).chain([&question.by]);
    let columns: Vec<&str> = labels.map(|name| column(name)).collect();
    survey.read(dir, &columns, |_| {})?;

    if survey.cells().is_empty() && !question.filters.is_empty() {
        return Err(blame_filter(dir, question)?);
    }
    let is_unused =
        |&(position, _): &(usize, &String)| survey.cells().iter().all(|cell| cell.group[position].is_none());
    let unused = survey.group_labels.iter().enumerate().find(is_unused).filter(|_| question.group_by.is_some());
    match (survey.compare(), unused.map(|(_, label)| label.clone())) {
        (Err(CompareError::NoLabel { label, .. }), _) | (_, Some(label)) => Err(no_label(dir, label)?),
        (comparison, None) => {
            let mut comparison = Comparison { status: Status::read(dir)?, ..comparison? };
            add_findings(&mut comparison, &mut survey, dir)?;
            Ok(comparison)
        }
    }
}

/// Lists the histories whose verdict in `after` is not the one in `before`.
pub fn compare_directories(before: &Path, after: &Path) -> Result<Changes, TableError> {
    let (earlier, later) = rayon::join(|| standings(before), || standings(after));
    let mut changes = Changes::between(earlier?, later?);
    for dir in [before, after] {
        let gaps = Status::read(dir)?.incomplete;
        changes.incomplete.extend(gaps.into_iter().map(|gap| format!("in {}, {gap}", dir.display())));
    }
    Ok(changes)
}

fn standings(dir: &Path) -> Result<Vec<Standing>, TableError> {
    let (mending, mut rows) = (Mending::of(dir)?, Vec::new());
    tables::scan(dir, Standing::COLUMNS, |row: &VerdictRow| {
        if mending.keeps(&row.path) {
            rows.push(Standing::of(row));
        }
    })?;
    Ok(rows)
}

/// The column that holds a label.
fn column(label: &str) -> &'static str {
    COLUMN_LABELS.into_iter().find(|&column| column == label).unwrap_or("labels")
}

/// Explains the examples of `comparison`, and lists its bugs.
fn add_findings(comparison: &mut Comparison, survey: &mut Survey, dir: &Path) -> Result<(), TableError> {
    let mut waiting: HashMap<String, Vec<(&String, &mut Example)>> = HashMap::default();
    for group in comparison.comparisons.iter_mut().flat_map(|pairing| &mut pairing.groups) {
        for (name, kind) in group.baseline.anomalies.iter_mut().chain(&mut group.candidate.anomalies) {
            waiting.entry(kind.example.path.clone()).or_default().push((name, &mut kind.example));
        }
    }
    if waiting.is_empty() {
        return Ok(());
    }
    let columns = ["path", "level", "anomaly", "signature", "ticket", "explanation", "evidence"];
    tables::scan(dir, &columns, |row: &AnomalyRow| {
        survey.bugs.add_finding(row);
        for (name, example) in waiting.get_mut(&row.path).into_iter().flatten() {
            if **name == row.anomaly && example.level == row.level && example.explanation.is_none() {
                example.explanation = Some(row.explanation.clone());
                example.evidence = example.evidence.take().or(row.evidence.clone());
            }
        }
    })?;
    survey.list_bugs(comparison);
    Ok(())
}

fn no_label(dir: &Path, missing: String) -> Result<CompareError, TableError> {
    let mut known = BTreeSet::new();
    tables::scan(dir, &[&COLUMN_LABELS[..], &["labels"]].concat(), |row: &VerdictRow| {
        let columns = COLUMN_LABELS.into_iter().filter(|name| label(row, name).is_some());
        columns.chain(row.labels.keys().map(String::as_str)).for_each(|name| note(&mut known, name));
    })?;
    Ok(CompareError::NoLabel { label: missing, known: known.into_iter().collect() })
}

/// Says which filter matches no run.
fn blame_filter(dir: &Path, question: &Question) -> Result<CompareError, TableError> {
    for (name, value) in &question.filters {
        let mut known = BTreeSet::new();
        tables::scan(dir, &[column(name)], |row| label(row, name).into_iter().for_each(|seen| note(&mut known, seen)))?;
        if known.is_empty() {
            return no_label(dir, name.clone());
        }
        if !known.contains(value) {
            let mut known = Vec::from_iter(known);
            known.sort_by(|a, b| natural_order(a, b));
            return Ok(CompareError::NoValue { label: name.clone(), value: value.clone(), known });
        }
    }
    Ok(CompareError::NothingLeft)
}

fn note(seen: &mut BTreeSet<String>, name: &str) {
    if !seen.contains(name) {
        seen.insert(name.to_owned());
    }
}
