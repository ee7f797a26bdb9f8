//! Two models with large states, written plainly. porcupine-rs and histsweep are given this same code.

use std::collections::BTreeMap;
use std::hash::Hash;

use serde_json::Value;

/// A sequential object whose operations are the rows of a table.
pub trait Store: Clone + Default + Eq + Hash + Send + Sync + std::fmt::Debug + 'static {
    type Op: Clone + Eq + Hash + Send + Sync + std::fmt::Debug;

    /// `output` is `None` if the call timed out. The result is `None` for a row that is no operation of this store.
    fn parse(f: &str, key: &Value, input: &Value, output: Option<&Value>) -> Option<Self::Op>;

    /// Performs `op`, and says whether it gives the recorded result.
    fn apply(&mut self, op: &Self::Op) -> bool;
}

/// Whether a recorded result is the actual one. A call that timed out has none, and agrees with any.
fn agrees<T: PartialEq>(recorded: &Option<T>, actual: T) -> bool {
    recorded.as_ref().is_none_or(|recorded| *recorded == actual)
}

fn pair(value: &Value) -> Option<(i64, i64)> {
    value[0].as_i64().zip(value[1].as_i64())
}

fn pairs(value: &Value) -> Vec<(i64, i64)> {
    value.as_array().into_iter().flatten().filter_map(pair).collect()
}

/// An append-only log. Its entries are numbered from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Log(Vec<i64>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LogOp {
    /// It is refused, and gets no number, if the log does not have the `expected` length.
    Append {
        value: i64,
        expected: Option<i64>,
        number: Option<Option<i64>>,
    },
    Last(Option<Option<(i64, i64)>>),
    Read {
        first: i64,
        count: i64,
        entries: Option<Vec<(i64, i64)>>,
    },
}

impl Store for Log {
    type Op = LogOp;

    fn parse(f: &str, _: &Value, input: &Value, output: Option<&Value>) -> Option<LogOp> {
        match f {
            "append" => Some(LogOp::Append {
                value: input["value"].as_i64()?,
                expected: input["expect"].as_i64(),
                number: output.map(Value::as_i64),
            }),
            "last" => Some(LogOp::Last(output.map(pair))),
            "read" => pair(input).map(|(first, count)| LogOp::Read { first, count, entries: output.map(pairs) }),
            _ => None,
        }
    }

    fn apply(&mut self, op: &LogOp) -> bool {
        let length = self.0.len() as i64;
        match op {
            LogOp::Append { expected: Some(expected), number, .. } if *expected != length => agrees(number, None),
            LogOp::Append { value, number, .. } => {
                self.0.push(*value);
                agrees(number, Some(length + 1))
            }
            LogOp::Last(entry) => agrees(entry, self.0.last().map(|&value| (length, value))),
            LogOp::Read { first, count, entries } => {
                let numbers = *first..(first + count).min(length + 1);
                agrees(entries, numbers.map(|number| (number, self.0[number as usize - 1])).collect())
            }
        }
    }
}

/// A map with range scans.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Map(BTreeMap<i64, i64>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MapOp {
    Get { key: i64, value: Option<Option<i64>> },
    Put { key: i64, value: i64 },
    Delete { key: i64, existed: Option<bool> },
    Scan { low: i64, high: i64, rows: Option<Vec<(i64, i64)>> },
}

impl Store for Map {
    type Op = MapOp;

    fn parse(f: &str, key: &Value, input: &Value, output: Option<&Value>) -> Option<MapOp> {
        match f {
            "get" => Some(MapOp::Get { key: key.as_i64()?, value: output.map(Value::as_i64) }),
            "put" => Some(MapOp::Put { key: key.as_i64()?, value: input.as_i64()? }),
            "delete" => Some(MapOp::Delete { key: key.as_i64()?, existed: output.and_then(Value::as_bool) }),
            "scan" => pair(input).map(|(low, high)| MapOp::Scan { low, high, rows: output.map(pairs) }),
            _ => None,
        }
    }

    fn apply(&mut self, op: &MapOp) -> bool {
        match op {
            MapOp::Get { key, value } => agrees(value, self.0.get(key).copied()),
            MapOp::Put { key, value } => {
                self.0.insert(*key, *value);
                true
            }
            MapOp::Delete { key, existed } => agrees(existed, self.0.remove(key).is_some()),
            MapOp::Scan { low, high, rows } => {
                agrees(rows, self.0.range(low..=high).map(|(&key, &value)| (key, value)).collect())
            }
        }
    }
}
