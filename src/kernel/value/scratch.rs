//! A temporary table of values, for a block of a file that a helper thread scans.
//!
//! Handles mean something only in their own table. So once the block is scanned, its values are *carried over*:
//! interned in the table of the whole file, with a list that translates the old handles to the new.

use super::{Kind, TABLE, Value, Values, View};

/// A value table that does not deduplicate lists. Looking for an equal list is most of the work of interning, and the
/// file's table has to do it anyway.
pub(crate) struct Scratch {
    table: Values,
    /// How many entries and bytes of text every table starts with.
    known_entries: usize,
    known_text: usize,
    /// For each entry that has been carried over, its handle in the other table.
    handles: Vec<Value>,
    items: Vec<Value>,
}

impl Default for Scratch {
    fn default() -> Self {
        let table = Values { shares_lists: false, ..Values::default() };
        let (known_entries, known_text) = (table.entries.len(), table.text.len());
        Scratch { table, known_entries, known_text, handles: Vec::new(), items: Vec::new() }
    }
}

impl Values {
    /// How many values it has entries for, which marks a point in its growth.
    pub(crate) fn entry_count(&self) -> usize {
        self.entries.len()
    }
}

impl Scratch {
    /// Forgets its values, and gives the table to put new ones in.
    pub fn clear(&mut self) -> &mut Values {
        let table = &mut self.table;
        table.entries.truncate(self.known_entries);
        table.text.truncate(self.known_text);
        table.items.clear();
        table.index.retain(|&mut (_, entry)| (entry as usize) < self.known_entries);
        self.handles.clear();
        self.handles.extend((0..self.known_entries).map(|entry| Value(TABLE + entry as u32)));
        table
    }

    /// Whether some map has a collection for a key. Equal lists get different handles here, so a repeated key of that
    /// kind would go unnoticed.
    pub fn has_compound_key(&self) -> bool {
        let table = &self.table;
        let is_compound = |&key: &Value| table.as_items(key).is_some() || table.as_map(key).is_some();
        let mut maps = table.entries.iter().filter(|entry| entry.kind == Kind::Map);
        maps.any(|map| table.items[map.range()].iter().step_by(2).any(is_compound))
    }

    /// Interns in `target` those of its first `entry_count` entries that are not there yet.
    ///
    /// Values keep the order in which they were met, so the result does not depend on who scanned which.
    #[inline]
    pub fn carry_over(&mut self, entry_count: usize, target: &mut Values) {
        let Scratch { table, handles, items: buffer, .. } = self;
        for entry in handles.len()..entry_count {
            let value = Value(TABLE + entry as u32);
            let handle = match table.view(value) {
                View::List(&[first, second]) => target.list(&[carried(handles, first), carried(handles, second)]),
                View::List(items) => target.list(all_carried(handles, items, buffer)),
                View::Set(items) => target.set(all_carried(handles, items, buffer).to_vec()),
                View::Map(pairs) => {
                    target.map(all_carried(handles, pairs.as_flattened(), buffer).as_chunks().0.to_vec())
                }
                _ => target.import(table, value),
            };
            handles.push(handle);
        }
    }

    /// The handle in the other table of a value that has been carried over.
    #[inline(always)]
    pub fn carried(&self, value: Value) -> Value {
        carried(&self.handles, value)
    }
}

/// Small integers and [`Value::ABSENT`] are the same in every table.
#[inline(always)]
fn carried(handles: &[Value], value: Value) -> Value {
    let entry = value.0.wrapping_sub(TABLE) as usize;
    // Small integers and table entries alternate unpredictably, so a branch would often be mispredicted.
    std::hint::select_unpredictable(entry < handles.len(), handles[entry.min(handles.len() - 1)], value)
}

#[inline]
fn all_carried<'a>(handles: &[Value], items: &'a [Value], buffer: &'a mut Vec<Value>) -> &'a [Value] {
    let are_small_integers = items.iter().fold(0, |bits, item| bits | item.0) < TABLE;
    if are_small_integers {
        return items;
    }
    buffer.clear();
    buffer.extend(items.iter().map(|&item| carried(handles, item)));
    buffer
}
