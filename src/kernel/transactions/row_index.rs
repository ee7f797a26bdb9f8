//! Finds the keys that ever hold a row which a predicate matches.
//!
//! A scan that leaves a key out can be wrong only if that key matches at some time, so no other key needs checking. A
//! lookup takes time roughly proportional to the number of keys found, however large the table is.

use foldhash::HashMap;

use super::predicate::{Condition, Predicate, Range};
use crate::kernel::history::{History, Status};
use crate::kernel::value::{Value, Values};

/// A key or value that a predicate cannot be applied to, such as a string under `[:mod 2 0]`.
pub(super) struct Incomparable(pub Value);

/// Every row that a history starts with, or that a transaction which may have committed writes.
pub(super) struct RowIndex<'a> {
    values: &'a Values,
    /// Pairs of a key and a value, with no repeats.
    rows: Vec<[Value; 2]>,
    /// All the rows, for the predicates that name no table.
    whole: Option<Table>,
    /// The rows whose keys are `[table k]`, by table.
    tables: Option<HashMap<Value, Table>>,
}

impl<'a> RowIndex<'a> {
    pub fn of(history: &'a History) -> RowIndex<'a> {
        let values = &history.values;
        let mut rows = history.header.initial.and_then(|initial| values.as_map(initial)).unwrap_or_default().to_vec();
        for op in history.ops.iter().filter(|op| op.status != Status::Failed) {
            let writes = history.steps_of(op).iter().filter(|step| !step.kind.is_read());
            rows.extend(writes.map(|step| [step.key, step.value]));
        }
        rows.retain(|&[_, value]| value != Value::NIL);
        rows.sort_unstable();
        rows.dedup();
        RowIndex { values, rows, whole: None, tables: None }
    }

    /// Puts in `found` the keys that `predicate` ever matches, in ascending order.
    pub fn find(&mut self, predicate: &Predicate, found: &mut Vec<Value>) -> Result<(), Incomparable> {
        let (values, rows) = (self.values, &self.rows);
        found.clear();
        let table = match predicate.table {
            None => Some(self.whole.get_or_insert_with(|| Table::new(rows, false, values))),
            Some(name) => self.tables.get_or_insert_with(|| by_table(rows, values)).get_mut(&name),
        };
        let Some(table) = table else { return Ok(()) };
        let numbers = match predicate.condition {
            Condition::Keys(range) => {
                found.extend(&table.keys[within(&table.keys_in_table, range, values)?]);
                return Ok(());
            }
            Condition::Equals(value) => table.by_value(values).holding(value, values),
            Condition::Between(range) => table.by_value(values).holding_within(range, values)?,
            Condition::Mod { modulus, remainder } => table.with_remainder(modulus, remainder, values)?,
        };
        found.extend(numbers.iter().map(|&number| table.keys[number as usize]));
        Ok(())
    }
}

fn by_table(rows: &[[Value; 2]], values: &Values) -> HashMap<Value, Table> {
    let mut grouped: HashMap<Value, Vec<[Value; 2]>> = HashMap::default();
    for &[key, value] in rows {
        if let Some([table, _]) = values.as_pair(key) {
            grouped.entry(table).or_default().push([key, value]);
        }
    }
    grouped.into_iter().map(|(name, rows)| (name, Table::new(&rows, true, values))).collect()
}

/// The places of the items in `range`, among `sorted` ones.
fn within(sorted: &[Value], range: Range, values: &Values) -> Result<std::ops::Range<usize>, Incomparable> {
    // Values are sorted by type first, so if any has another type, the first or the last does.
    for &item in sorted.first().into_iter().chain(sorted.last()) {
        if !range.is_comparable(item, values) {
            return Err(Incomparable(item));
        }
    }
    let start = sorted.partition_point(|&item| range.starts_after(item, values));
    let end = sorted.partition_point(|&item| !range.ends_before(item, values));
    Ok(start..end.max(start))
}

/// An index into [`Table::keys`].
type KeyNumber = u32;

/// The rows that one predicate can range over. The indexes by value are made when a predicate first needs them.
struct Table {
    /// Ascending.
    keys: Vec<Value>,
    /// For each of `keys`, the part that a key range is compared with. In a named table that is the `k` of `[table k]`.
    keys_in_table: Vec<Value>,
    /// Ascending by key.
    rows: Vec<(KeyNumber, Value)>,
    by_value: Option<ValueIndex>,
    /// By modulus and then by remainder: the keys, ascending.
    by_remainder: HashMap<i64, HashMap<i64, Vec<KeyNumber>>>,
}

impl Table {
    /// The `rows` of each key must stand together.
    fn new(rows: &[[Value; 2]], is_named: bool, values: &Values) -> Table {
        let mut by_key: Vec<&[[Value; 2]]> = rows.chunk_by(|a, b| a[0] == b[0]).collect();
        by_key.sort_by(|a, b| values.compare(a[0][0], b[0][0]));
        let keys: Vec<Value> = by_key.iter().map(|rows| rows[0][0]).collect();
        let in_table = |&key: &Value| match values.as_pair(key) {
            Some([_, inner]) if is_named => inner,
            _ => key,
        };
        let mut numbered = Vec::with_capacity(rows.len());
        for (rows, number) in by_key.into_iter().zip(0..) {
            numbered.extend(rows.iter().map(|&[_, value]| (number, value)));
        }
        let keys_in_table = keys.iter().map(in_table).collect();
        Table { keys, keys_in_table, rows: numbered, by_value: None, by_remainder: HashMap::default() }
    }

    fn by_value(&mut self, values: &Values) -> &ValueIndex {
        self.by_value.get_or_insert_with(|| ValueIndex::new(&self.rows, self.keys.len(), values))
    }

    fn with_remainder(
        &mut self,
        modulus: i64,
        remainder: i64,
        values: &Values,
    ) -> Result<Vec<KeyNumber>, Incomparable> {
        if !self.by_remainder.contains_key(&modulus) {
            let mut classes: HashMap<i64, Vec<KeyNumber>> = HashMap::default();
            for &(key, value) in &self.rows {
                let class = classes.entry(values.as_int(value).ok_or(Incomparable(value))? % modulus).or_default();
                if class.last() != Some(&key) {
                    class.push(key);
                }
            }
            self.by_remainder.insert(modulus, classes);
        }
        Ok(self.by_remainder[&modulus].get(&remainder).cloned().unwrap_or_default())
    }
}

/// The rows of a table, ascending by value.
struct ValueIndex {
    values: Vec<Value>,
    /// The key of each of `values`.
    keys: Vec<KeyNumber>,
    /// By key: its places in `values`, ascending.
    places: Vec<Vec<u32>>,
}

impl ValueIndex {
    fn new(rows: &[(KeyNumber, Value)], key_count: usize, values: &Values) -> ValueIndex {
        let mut rows = rows.to_vec();
        rows.sort_by(|a, b| values.compare(a.1, b.1));
        let mut places = vec![Vec::new(); key_count];
        for (&(key, _), place) in rows.iter().zip(0..) {
            places[key as usize].push(place);
        }
        let (keys, values) = rows.into_iter().unzip();
        ValueIndex { values, keys, places }
    }

    fn holding(&self, value: Value, values: &Values) -> Vec<KeyNumber> {
        let start = self.values.partition_point(|&other| values.compare(other, value).is_lt());
        let count = self.values[start..].partition_point(|&other| other == value);
        self.keys_at(start..start + count)
    }

    fn holding_within(&self, range: Range, values: &Values) -> Result<Vec<KeyNumber>, Incomparable> {
        Ok(self.keys_at(within(&self.values, range, values)?))
    }

    /// The keys of the rows at these places, ascending and each once.
    fn keys_at(&self, wanted: std::ops::Range<usize>) -> Vec<KeyNumber> {
        if wanted.len() <= self.places.len() {
            let mut keys = self.keys[wanted].to_vec();
            keys.sort_unstable();
            keys.dedup();
            return keys;
        }
        // A few hot keys hold all these values, so it is quicker to ask each key.
        let has_one = |&key: &KeyNumber| {
            let places = &self.places[key as usize];
            let first = places.partition_point(|&place| (place as usize) < wanted.start);
            places.get(first).is_some_and(|&place| (place as usize) < wanted.end)
        };
        (0..self.places.len() as KeyNumber).filter(has_one).collect()
    }
}
