//! Puts the values of the compared label in order: version numbers by their numbers, anything else by time.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashMap;
use jiff::Timestamp;
use regex::bytes::Regex;

use super::survey::Cell;
use super::version::natural_order;

/// Matches a version number: an optional word, a number and a suffix, as in `pg12` or `3.5.0-rc1`. A bare number of
/// seven digits or more could be a commit, so it matches only if it begins like a date. `reports/views.sql` has the
/// same expressions.
const NUMBERED: &str =
    r"(?s-u)^([a-z]+[-_ ]?)?(?:[0-9]{1,6}|(?:19|20)[0-9]{6,12})(?:(?:rc|alpha|beta)[0-9]*|[^0-9a-su-z].*)?$";

/// Matches what may be a commit hash. It is taken for one if it has a letter.
const HEXADECIMAL: &str = r"(?-u)\b[0-9a-f]{7,}\b";

/// The values that some cells have, oldest first.
#[derive(Debug)]
pub struct Order<'a> {
    /// Oldest first.
    pub values: Vec<&'a str>,
    /// False if neither numbers nor times say which came first. The values are then in the order of their names.
    pub is_known: bool,
    ranks: HashMap<&'a str, usize>,
}

impl<'a> Order<'a> {
    /// Orders the values of the compared label in `cells`.
    pub fn of(cells: impl IntoIterator<Item = &'a Cell>) -> Order<'a> {
        let mut first_starts: BTreeMap<&str, Option<Timestamp>> = BTreeMap::new();
        for cell in cells {
            if let Some(value) = &cell.value {
                let first = first_starts.entry(value).or_default();
                *first = (*first).into_iter().chain(cell.first_start).min();
            }
        }
        let mut values: Vec<&str> = first_starts.keys().copied().collect();
        values.sort_by(|a, b| natural_order(a, b));
        let mut is_known = values.len() < 2 || are_version_numbers(&values);
        if !is_known && first_starts.values().all(Option::is_some) {
            values.sort_by_key(|value| first_starts[value]);
            // Only the newest value must be certain: a tie among older ones changes no comparison with it.
            is_known = first_starts[values[values.len() - 2]] < first_starts[values[values.len() - 1]];
        }
        let ranks = values.iter().enumerate().map(|(rank, &value)| (value, rank)).collect();
        Order { values, is_known, ranks }
    }

    /// The place of `value`, from 0.
    pub fn rank(&self, value: &str) -> Option<usize> {
        self.ranks.get(value).copied()
    }
}

/// Whether all are numbers after one and the same word, as `pg12` and `pg13` are.
fn are_version_numbers(values: &[&str]) -> bool {
    let first = word_before_number(values[0]);
    first.is_some() && values[1..].iter().all(|value| word_before_number(value) == first)
}

/// `pg` for `pg12`, and the empty string for `3.5` or `v3.5`. `None` if `value` is not a version number.
fn word_before_number(value: &str) -> Option<String> {
    static PATTERNS: LazyLock<[Regex; 2]> =
        LazyLock::new(|| [NUMBERED, HEXADECIMAL].map(|text| Regex::new(text).expect("it is valid")));
    let [numbered, hexadecimal] = &*PATTERNS;
    let value = value.to_ascii_lowercase();
    if hexadecimal.find_iter(value.as_bytes()).any(|word| word.as_bytes().iter().any(u8::is_ascii_alphabetic)) {
        return None;
    }
    let word = numbered.captures(value.as_bytes())?.get(1).map_or("", |word| &value[word.range()]);
    Some(if word == "v" { String::new() } else { word.to_owned() })
}
