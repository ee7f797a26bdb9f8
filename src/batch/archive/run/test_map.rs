//! The fields that are read from a run's command line, or from its test map: the Clojure map in which Jepsen keeps a
//! test's options. All other fields are ignored, since they may hold secrets.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Setup;
use crate::batch::archive::layout::start_time;
use crate::check::workload::Statement;
use crate::kernel::value::{Value, Values, View};

/// What a field may hold. A value of any other shape is not taken, so a URL or a map cannot bring a secret along.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Word,
    /// A word, an integer, or a list of them.
    Words,
    Integer,
    Switch,
    /// A string, or a list of them.
    Text,
    Time,
}

/// Keys of the test map. Those that are not `Text` or `Time` are long options as well.
const FIELDS: [(&str, Shape); 17] = [
    ("workload", Shape::Word),
    ("consistency-models", Shape::Words),
    ("consistency-model", Shape::Words),
    ("expected-consistency-model", Shape::Words),
    ("isolation", Shape::Word),
    ("isolation-level", Shape::Word),
    ("total-amount", Shape::Integer),
    ("accounts", Shape::Words),
    ("negative-balances?", Shape::Switch),
    ("concurrency", Shape::Integer),
    ("sub-via", Shape::Words),
    ("ww-deps", Shape::Switch),
    ("version", Shape::Word),
    (NEMESIS, Shape::Words),
    ("name", Shape::Text),
    ("nodes", Shape::Text),
    ("start-time", Shape::Time),
];

/// In the test map, `:nemesis` is the fault injector object. So the faults' names are read only from `--nemesis`.
const NEMESIS: &str = "nemesis";

const LEVELS: [&str; 3] = ["consistency-models", "consistency-model", "expected-consistency-model"];
const PARAMETERS: [&str; 6] = ["total-amount", "accounts", "negative-balances?", "concurrency", "sub-via", "ww-deps"];
const LABELS: [&str; 3] = ["version", "workload", NEMESIS];

/// The longest word, in bytes. It leaves room for a commit hash.
const MAX_WORD: usize = 80;

/// As long as a file's name, which a test's name becomes.
const MAX_TEXT: usize = 255;

/// What stands for the rest of a list that the log has shortened.
const ELLIPSIS: &str = "...";

/// The fields of [`FIELDS`] that a run has.
#[derive(Clone, Debug, Default)]
pub(super) struct TestMap(BTreeMap<&'static str, Json>);

/// A key of the test map that is taken.
#[derive(Clone, Copy)]
pub(super) struct Key {
    name: &'static str,
    shape: Shape,
}

impl Key {
    pub(super) fn named(key: &[u8]) -> Option<Key> {
        let &(name, shape) = FIELDS.iter().find(|(name, _)| name.as_bytes() == key && *name != NEMESIS)?;
        Some(Key { name, shape })
    }

    /// What to say when its value is not taken.
    pub(super) fn lost(self) -> String {
        format!(
            "the test map's :{} is shortened, or is not a plain value; if it matters, state it in a pipeline file",
            self.name
        )
    }
}

impl TestMap {
    /// Takes `value`, or says why not.
    pub(super) fn take(&mut self, key: Key, value: Value, values: &Values) -> Result<(), String> {
        if !value.is_nil() {
            self.0.insert(key.name, plain(key.shape, value, values).ok_or_else(|| key.lost())?);
        }
        Ok(())
    }

    /// The options among `arguments`.
    pub(super) fn of_command_line(arguments: &[impl AsRef<str>]) -> TestMap {
        let mut given: BTreeMap<&'static str, Vec<Json>> = BTreeMap::new();
        for (index, argument) in arguments.iter().enumerate() {
            let (flag, value) = match argument.as_ref().split_once('=') {
                Some((flag, value)) => (flag, Some(value)),
                None => (argument.as_ref(), arguments.get(index + 1).map(AsRef::as_ref)),
            };
            if let Some((name, value)) = option(flag, value) {
                given.entry(name).or_default().push(value);
            }
        }
        let mut map = TestMap::default();
        for (name, mut values) in given {
            values.dedup();
            if values[0].is_array() {
                map.0.insert(name, values.iter().flat_map(items).cloned().collect());
            } else if values.len() == 1 {
                // An option with several different values is dropped. Two `--workload`s make two runs, and this run
                // could be either.
                map.0.insert(name, values.remove(0));
            }
        }
        map
    }

    /// Adds the fields of `weaker` that this lacks.
    pub(super) fn fill_from(&mut self, weaker: TestMap) {
        for (name, value) in weaker.0 {
            self.0.entry(name).or_insert(value);
        }
    }

    pub(super) fn statement(&self) -> Statement {
        let mut statement = Statement {
            workload: self.text("workload"),
            isolation: self.text("isolation").or_else(|| self.text("isolation-level")),
            names: self.texts("name"),
            ..Statement::default()
        };
        for level in LEVELS.iter().flat_map(|name| self.texts(name)) {
            if !statement.claimed_levels.contains(&level) {
                statement.claimed_levels.push(level);
            }
        }
        for name in PARAMETERS {
            if let Some(value) = self.0.get(name) {
                statement.parameters.insert(name.into(), value.to_string());
            }
        }
        statement
    }

    pub(super) fn labels(&self) -> Vec<(String, String)> {
        let labels = LABELS.iter().map(|&name| (name.to_owned(), self.texts(name).join(",")));
        labels.filter(|(_, value)| !value.is_empty()).collect()
    }

    pub(super) fn setup(&self) -> Setup {
        Setup {
            nodes: self.texts("nodes"),
            concurrency: self.0.get("concurrency").and_then(Json::as_u64).filter(|&clients| clients > 0),
            started_at: self.text("start-time").and_then(|time| start_time(&time)),
            folder: None,
        }
    }

    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name)?.as_str().map(str::to_owned)
    }

    fn texts(&self, name: &str) -> Vec<String> {
        self.0.get(name).into_iter().flat_map(items).filter_map(Json::as_str).map(str::to_owned).collect()
    }
}

/// The items of a list, or a lone value.
fn items(value: &Json) -> &[Json] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Whether `text` is a name such as `read-committed`, `READ COMMITTED` or `3.5.9+rc1`, and no path, URL or option.
pub(super) fn is_word(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b" +-._?".contains(&byte);
    text.len() <= MAX_WORD
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(is_allowed)
}

fn plain(shape: Shape, value: Value, values: &Values) -> Option<Json> {
    match (shape, values.view(value)) {
        (Shape::Time, _) => time(value, values).map(Json::from),
        (Shape::Integer | Shape::Words, View::Int(number)) => Some(number.into()),
        (Shape::Switch, View::Bool(truth)) => Some(truth.into()),
        (Shape::Word | Shape::Words, View::Text(text)) if is_word(text) => Some(text.into()),
        (Shape::Word, View::Int(_) | View::Number(_)) => Some(values.label(value).into()),
        (Shape::Text, View::Text(text)) if text.len() <= MAX_TEXT && text != ELLIPSIS => Some(text.into()),
        (Shape::Words | Shape::Text, View::List(items)) => plain_list(shape, items, values),
        (Shape::Words | Shape::Text, View::Set(items)) => plain_list(shape, &values.sorted(items), values),
        _ => None,
    }
}

fn plain_list(shape: Shape, items: &[Value], values: &Values) -> Option<Json> {
    let item = |&item: &Value| if values.as_items(item).is_some() { None } else { plain(shape, item, values) };
    items.iter().map(item).collect()
}

/// A time is a string, perhaps under a tag, or the last item of `#object[class address string]`.
fn time(value: Value, values: &Values) -> Option<&str> {
    let untagged = match values.as_map(value) {
        Some(&[[_, inner]]) => inner,
        _ => value,
    };
    let text = values.as_items(untagged).map_or(Some(&untagged), <[Value]>::last)?;
    values.as_text(*text).filter(|text| start_time(text).is_some())
}

/// The field that `flag` sets, and its value. `value` is what follows the flag.
fn option(flag: &str, value: Option<&str>) -> Option<(&'static str, Json)> {
    let long = if flag == "-w" { "workload" } else { flag.strip_prefix("--")? };
    let (long, negated) = long.strip_prefix("no-").map_or((long, false), |rest| (rest, true));
    let &(name, shape) = FIELDS.iter().find(|(name, _)| name.trim_end_matches('?') == long.trim_end_matches('?'))?;
    let word = |text: &str| Some(text.trim_start_matches(':')).filter(|text| is_word(text)).map(Json::from);
    let integer = |text: &str| text.parse::<i64>().ok().map(Json::from);
    let value = match shape {
        Shape::Switch => Json::from(!negated && value != Some("false")),
        _ if negated => return None,
        Shape::Word => word(value?)?,
        Shape::Integer => integer(value?)?,
        // On a command line, `--accounts` may be the number of accounts and not their names, so it is ignored.
        Shape::Words if name == "accounts" => return None,
        Shape::Words => value?.split(',').map(|item| word(item.trim())).collect::<Option<Json>>()?,
        Shape::Text | Shape::Time => return None,
    };
    Some((name, value))
}
