//! Comparisons of what is in results directories.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashMap;

use super::survey::{COLUMN_LABELS, Example, label};
use super::{Changes, CompareError, Comparison, Question, Standing, Survey, natural_order};
use crate::batch::tables::{self, AnomalyRow, TableError, VerdictRow};

/// Answers `question` from the tables in `dir`.
pub fn compare(dir: &Path, question: &Question) -> Result<Comparison, CompareError> {
    let mut survey = Survey::new(question.clone());
    let filtered = question.filters.iter().map(|(name, _)| name);
    let mut columns =
        vec!["path", "database", "level", "verdict", "expected", "anomalies", "counterexample_operations", "evidence"];
    columns.extend(survey.group_labels.iter().chain(filtered).chain([&question.by]).map(|name| column(name)));
    tables::scan(dir, &columns, |row| _ = survey.add(row))?;

    if survey.cells().is_empty() && !question.filters.is_empty() {
        return Err(blame_filter(dir, question)?);
    }
    let is_unused =
        |&(position, _): &(usize, &String)| survey.cells().iter().all(|cell| cell.group[position].is_none());
    let unused = survey.group_labels.iter().enumerate().find(is_unused).filter(|_| question.group_by.is_some());
    match (survey.compare(), unused.map(|(_, label)| label.clone())) {
        (Err(CompareError::NoLabel { label, .. }), _) | (_, Some(label)) => Err(no_label(dir, label)?),
        (comparison, None) => Ok(explained(comparison?, dir)?),
    }
}

/// Lists the histories whose verdict in `after` is not the one in `before`.
pub fn compare_directories(before: &Path, after: &Path) -> Result<Changes, TableError> {
    let standings = |dir| {
        let mut rows = Vec::new();
        tables::scan(dir, Standing::COLUMNS, |row| rows.push(Standing::of(row))).map(|()| rows)
    };
    let (before, after) = rayon::join(|| standings(before), || standings(after));
    Ok(Changes::between(before?, after?))
}

/// The column that holds a label.
fn column(label: &str) -> &'static str {
    COLUMN_LABELS.into_iter().find(|&column| column == label).unwrap_or("labels")
}

fn explained(mut comparison: Comparison, dir: &Path) -> Result<Comparison, TableError> {
    let mut waiting: HashMap<String, Vec<(&String, &mut Example)>> = HashMap::default();
    for group in comparison.comparisons.iter_mut().flat_map(|pairing| &mut pairing.groups) {
        for (name, kind) in group.baseline.anomalies.iter_mut().chain(&mut group.candidate.anomalies) {
            waiting.entry(kind.example.path.clone()).or_default().push((name, &mut kind.example));
        }
    }
    if !waiting.is_empty() {
        tables::scan(dir, &["path", "level", "anomaly", "explanation"], |row: &AnomalyRow| {
            for (name, example) in waiting.get_mut(&row.path).into_iter().flatten() {
                if **name == row.anomaly && example.level == row.level {
                    example.explanation.get_or_insert_with(|| row.explanation.clone());
                }
            }
        })?;
    }
    Ok(comparison)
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
