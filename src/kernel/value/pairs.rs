//! Finds lists of two, which every event of a keyed history has.

use foldhash::HashMap;

use super::Value;

/// A row fills one cache line.
const COLUMNS: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Pairs {
    all: HashMap<[Value; 2], Value>,
    /// The pairs of a numbered key and nil or a small number again, by key. Most are such, and in the hash table they
    /// lie too far apart to stay in the processor's cache.
    rows: Vec<[Value; COLUMNS]>,
}

/// The row and column of a pair, which need not exist.
#[inline(always)]
fn cell([first, second]: [Value; 2]) -> (usize, usize) {
    let natural = |value: Value| value.as_small().map_or(usize::MAX, |n| n as usize);
    (natural(first), if second == Value::NIL { 0 } else { natural(second).saturating_add(1) })
}

impl Pairs {
    /// The handle of `pair`, if it is quick to find.
    #[inline(always)]
    pub fn recall(&self, pair: [Value; 2]) -> Option<Value> {
        let (row, column) = cell(pair);
        self.rows.get(row)?.get(column)?.present()
    }

    /// The handle of `pair`, which `add` gives if it has none yet.
    pub fn find_or(&mut self, pair: [Value; 2], add: impl FnOnce() -> Value) -> Value {
        let (value, (row, column)) = (*self.all.entry(pair).or_insert_with(add), cell(pair));
        // A stray large key must not cost a row for each smaller one.
        if column < COLUMNS && row <= self.all.len() {
            self.rows.resize(self.rows.len().max(row + 1), [Value::ABSENT; COLUMNS]);
            self.rows[row][column] = value;
        }
        value
    }

    pub fn bytes(&self) -> usize {
        self.all.capacity() * 13 + size_of_val(&*self.rows)
    }
}
