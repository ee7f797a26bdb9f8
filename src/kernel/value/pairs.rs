//! Interns lists of two, such as `[key value]`. Every event of a keyed history has one, so they get a faster table than
//! other lists.

use foldhash::HashMap;

use super::Value;

/// A row fills one cache line.
const COLUMNS: usize = 16;
/// A slot of the hash table holds a pair, its handle and one control byte.
const BYTES_PER_SLOT: usize = 3 * size_of::<Value>() + 1;

#[derive(Clone, Debug, Default)]
pub(super) struct Pairs {
    all: HashMap<[Value; 2], Value>,
    /// A cache of the pairs of a small integer and either nil or another small integer: `[7 2]` is in row 7, column 3.
    /// Most pairs are such, and in the hash table they lie too far apart to stay in the processor's cache.
    rows: Vec<[Value; COLUMNS]>,
}

/// The row and column of a pair in the cache. They are out of range if it has no place there.
#[inline(always)]
fn cell([first, second]: [Value; 2]) -> (usize, usize) {
    let natural = |value: Value| value.as_small().map_or(usize::MAX, |n| n as usize);
    (natural(first), if second == Value::NIL { 0 } else { natural(second).saturating_add(1) })
}

impl Pairs {
    /// The handle of `pair`, if it is in the cache.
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
        self.all.capacity() * BYTES_PER_SLOT + size_of_val(&*self.rows)
    }
}
