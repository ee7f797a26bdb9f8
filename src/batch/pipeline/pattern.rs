//! Globs and regular expressions over the paths of histories.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};
use regex::Regex;
use serde::{Serialize, Serializer};

use crate::batch::archive::{Found, table_of};

/// A glob. It matches a history if it matches its file or any folder above it.
#[derive(Clone, Debug)]
pub struct PathPattern {
    text: String,
    globs: GlobSet,
    /// For `seeds.parquet#17`, the pattern `seeds.parquet`.
    of_table: Option<Box<PathPattern>>,
}

impl PathPattern {
    /// Compiles `text`. One that begins with `./` or `../` is taken from the folder `base`.
    pub fn new(text: &str, base: &Path) -> Result<PathPattern, String> {
        let mut rest = text.trim_end_matches('/');
        let mut from = None;
        while let Some((dots @ ("." | ".."), after)) = rest.split_once('/') {
            (from, rest) = (Some(from.unwrap_or(base.to_owned()).join(dots)), after);
        }
        let start = match from.map(|folder| folder.canonicalize()).transpose().map_err(|error| error.to_string())? {
            Some(folder) => globset::escape(folder.to_string_lossy().trim_end_matches('/')) + "/",
            None if rest.starts_with('/') => String::new(),
            None => "**/".into(),
        };
        let compile = |end| GlobBuilder::new(&format!("{start}{rest}{end}")).literal_separator(true).build();
        let globs = compile("").and_then(|whole| GlobSet::builder().add(whole).add(compile("/**")?).build());
        let globs = globs.map_err(|error| format!("{text:?} is not a glob: {}", error.kind()))?;
        let of_table = table_of(text).and_then(|table| PathPattern::new(table, base).ok()).map(Box::new);
        Ok(PathPattern { text: text.into(), globs, of_table })
    }

    /// Whether it is meant for some histories of a table, as `seeds.parquet#17` is.
    pub(super) fn names_part(&self) -> bool {
        table_of(&self.text).is_some()
    }

    /// Whether `found` is a file whose histories, once they are known, may match.
    pub(super) fn may_match_part_of(&self, found: &Found) -> bool {
        !found.is_part && self.of_table.as_ref().is_some_and(|table| table.matches(found))
    }

    pub(super) fn matches(&self, found: &Found) -> bool {
        let [spelled, relative] = [&found.spelled, found.relative()].map(|path| found.as_history_file(path));
        self.matches_any(Spellings { path: &found.history_path(), spelled: &spelled, relative: &relative })
            || ((found.is_stand_in() || found.is_part) && self.matches_any(Spellings::of(found)))
    }

    /// A pattern without a slash is tried only on the part of the path below the input, so that `*test*` does not match
    /// `/home/tester`.
    pub(super) fn matches_any(&self, history: Spellings) -> bool {
        // What matches a table matches each of its histories.
        let is_match =
            |path| self.globs.is_match(path) || table_of(path).is_some_and(|table| self.globs.is_match(table));
        if self.text.trim_end_matches('/').contains('/') {
            is_match(history.spelled) || is_match(history.path)
        } else {
            is_match(history.relative)
        }
    }
}

/// The forms of a history's path that a pattern is tried on.
#[derive(Clone, Copy, Debug)]
pub struct Spellings<'a> {
    /// Absolute and free of links.
    pub path: &'a str,
    /// As it is reached from the input.
    pub spelled: &'a str,
    /// The part below the input.
    pub relative: &'a str,
}

impl Spellings<'_> {
    /// The spellings of the path of a history that was found.
    pub fn of(found: &Found) -> Spellings<'_> {
        Spellings { path: &found.path, spelled: &found.spelled, relative: found.relative() }
    }
}

impl Serialize for PathPattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(serializer)
    }
}

/// A regular expression whose named groups become labels.
#[derive(Clone, Debug)]
pub struct LabelPattern(Regex);

impl LabelPattern {
    /// Compiles `text`, which must have a named group.
    pub fn new(text: &str) -> Result<LabelPattern, String> {
        let regex = Regex::new(text).map_err(|error| error.to_string())?;
        if regex.capture_names().flatten().next().is_none() {
            return Err("it has no named group; write one as (?<version>[^/]+)".into());
        }
        Ok(LabelPattern(regex))
    }

    /// The expression.
    pub fn text(&self) -> &str {
        self.0.as_str()
    }

    /// The named groups of the match. The path below the input is tried first, so that the folders above the input
    /// count only if they are needed.
    pub(super) fn labels(&self, found: &Found) -> Option<Vec<(String, String)>> {
        let whole = found.history_path();
        let [relative, spelled] = [found.relative(), &found.spelled].map(|path| found.as_history_file(path));
        let path = [&*relative, &spelled, &whole, found.relative()].into_iter().find(|path| self.0.is_match(path))?;
        let groups = self.0.captures(path)?;
        let label = |name: &str| Some((name.to_owned(), groups.name(name)?.as_str().to_owned()));
        Some(self.0.capture_names().flatten().filter_map(label).collect())
    }
}

impl Serialize for LabelPattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text().serialize(serializer)
    }
}
