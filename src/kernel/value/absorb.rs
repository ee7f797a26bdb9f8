//! Carries the values of one table over to another, as the first one grows.

use super::{TABLE, Value, Values, View, known};

/// For each value of some table, its handle in another.
#[derive(Default)]
pub(crate) struct Translation {
    handles: Vec<Value>,
    items: Vec<Value>,
}

impl Translation {
    /// Interns in `target` what `source` has gained since the last call.
    ///
    /// Values keep the order in which they were first met, so the result does not depend on who scanned which.
    pub fn catch_up(&mut self, source: &Values, target: &mut Values) {
        for entry in self.handles.len()..source.entries.len() {
            let value = Value(TABLE + entry as u32);
            let handle = match source.view(value) {
                _ if entry < known::CONSTANTS + known::NAMES.len() => value,
                View::List(items) => target.list(self.all(items)),
                View::Set(items) => target.set(self.all(items).to_vec()),
                View::Map(pairs) => target.map(self.all(pairs.as_flattened()).as_chunks().0.to_vec()),
                _ => target.import(source, value),
            };
            self.handles.push(handle);
        }
    }

    /// Small integers and [`Value::ABSENT`] are the same in every table.
    #[inline(always)]
    pub fn of(&self, value: Value) -> Value {
        self.handles.get(value.0.wrapping_sub(TABLE) as usize).copied().unwrap_or(value)
    }

    #[inline]
    fn all<'a>(&'a mut self, items: &'a [Value]) -> &'a [Value] {
        if items.iter().fold(0, |bits, item| bits | item.0) < TABLE {
            return items;
        }
        self.items.clear();
        for &item in items {
            self.items.push(self.of(item));
        }
        &self.items
    }
}
