//! Converts each Rust type that a row can hold to and from an Arrow column.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::builder::{Int64Builder, ListBuilder, MapBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray, TimestampMicrosecondArray};
use jiff::Timestamp;

use crate::batch::pipeline::Evidence;
use crate::check::format::Format;
use crate::check::outcome::VersionOrderSource;
use crate::kernel::history::Level;
use crate::kernel::verdict::{Reason, Verdict};

/// Overwrites a cell with the value in a given row, reusing its memory. Fails on a value that it cannot hold.
pub(super) trait Refill<T>: Fn(&mut T, usize) -> Option<()> + Send + 'static {}

impl<T, F: Fn(&mut T, usize) -> Option<()> + Send + 'static> Refill<T> for F {}

pub(super) trait Cell: Sized + 'static {
    const NULLABLE: bool = false;

    /// The value of a column that was not read.
    fn blank() -> Self;

    fn encode<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef;

    /// `None` if the array is of another type.
    fn decoder(array: ArrayRef) -> Option<impl Refill<Self>>;
}

impl<T: Cell> Cell for Option<T> {
    const NULLABLE: bool = true;

    fn blank() -> Self {
        None
    }

    fn encode<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        T::encode(cells.map(|cell| cell?.as_ref()))
    }

    fn decoder(array: ArrayRef) -> Option<impl Refill<Self>> {
        let nulls = array.nulls().cloned();
        let refill = T::decoder(array)?;
        Some(move |cell: &mut Self, row| {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                *cell = None;
                return Some(());
            }
            refill(cell.get_or_insert_with(T::blank), row)
        })
    }
}

/// A cell that is one value of an array.
macro_rules! scalar_cell {
    ($type:ty, $blank:expr, $array:ty, $downcast:expr, $to_arrow:expr, $from_arrow:expr) => {
        impl Cell for $type {
            fn blank() -> Self {
                $blank
            }

            fn encode<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
                Arc::new(cells.map(|cell| cell.copied().map($to_arrow)).collect::<$array>())
            }

            fn decoder(array: ArrayRef) -> Option<impl Refill<Self>> {
                let array: $array = $downcast(&array)?.clone();
                Some(move |cell: &mut Self, row| $from_arrow(array.value(row)).map(|value| *cell = value))
            }
        }
    };
}

/// A cell that is the name of a variant.
macro_rules! named_cells {
    ($($type:ident),*) => {$(
        impl Cell for $type {
            fn blank() -> Self {
                $type::ALL[$type::ALL.len() - 1]
            }

            fn encode<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
                Arc::new(cells.map(|cell| cell.copied().map($type::name)).collect::<StringArray>())
            }

            fn decoder(array: ArrayRef) -> Option<impl Refill<Self>> {
                let array: StringArray = array.as_string_opt()?.clone();
                Some(move |cell: &mut Self, row| {
                    // Most rows have the value of the one before.
                    if cell.name() != array.value(row) {
                        *cell = array.value(row).parse().ok()?;
                    }
                    Some(())
                })
            }
        }
    )*};
}

named_cells!(Evidence, Format, Level, Reason, Verdict, VersionOrderSource);
scalar_cell!(bool, false, BooleanArray, AsArray::as_boolean_opt, |truth| truth, Some);
scalar_cell!(f64, 0.0, Float64Array, AsArray::as_primitive_opt::<Float64Type>, |number| number, Some);

// Signed, because subtracting unsigned columns is an error in SQL.
scalar_cell!(u64, 0, Int64Array, AsArray::as_primitive_opt::<Int64Type>, u64::cast_signed, |n| u64::try_from(n).ok());

// UTC without a zone: DuckDB's Python client cannot fetch a zoned time unless pytz is installed.
scalar_cell!(
    Timestamp,
    Timestamp::UNIX_EPOCH,
    TimestampMicrosecondArray,
    AsArray::as_primitive_opt::<TimestampMicrosecondType>,
    Timestamp::as_microsecond,
    |microseconds| Timestamp::from_microsecond(microseconds).ok()
);

impl Cell for String {
    fn blank() -> Self {
        String::new()
    }

    fn encode<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(cells.collect::<StringArray>())
    }

    fn decoder(array: ArrayRef) -> Option<impl Refill<Self>> {
        let array: StringArray = array.as_string_opt()?.clone();
        Some(move |cell: &mut Self, row| {
            array.value(row).clone_into(cell);
            Some(())
        })
    }
}

fn span(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

impl Cell for Vec<String> {
    fn blank() -> Self {
        Vec::new()
    }

    fn encode<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        let mut lists = ListBuilder::new(StringBuilder::new());
        lists.extend(cells.map(|cell| cell.map(|items| items.iter().map(Some))));
        Arc::new(lists.finish())
    }

    fn decoder(array: ArrayRef) -> Option<impl Refill<Self>> {
        let lists = array.as_list_opt::<i32>()?.clone();
        let refill = String::decoder(lists.values().clone())?;
        Some(move |cell: &mut Self, row| {
            let items = span(lists.value_offsets(), row);
            cell.resize(items.len(), String::new());
            cell.iter_mut().zip(items).try_for_each(|(text, item)| refill(text, item))
        })
    }
}

impl Cell for Vec<u32> {
    fn blank() -> Self {
        Vec::new()
    }

    fn encode<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        let mut lists = ListBuilder::new(Int64Builder::new());
        lists.extend(cells.map(|cell| cell.map(|items| items.iter().map(|&item| Some(item.into())))));
        Arc::new(lists.finish())
    }

    fn decoder(array: ArrayRef) -> Option<impl Refill<Self>> {
        let lists = array.as_list_opt::<i32>()?.clone();
        let numbers = lists.values().as_primitive_opt::<Int64Type>()?.clone();
        Some(move |cell: &mut Self, row| {
            cell.clear();
            for item in span(lists.value_offsets(), row) {
                cell.push(numbers.value(item).try_into().ok()?);
            }
            Some(())
        })
    }
}

impl Cell for BTreeMap<String, String> {
    fn blank() -> Self {
        BTreeMap::new()
    }

    fn encode<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
        for cell in cells {
            for (key, value) in cell.into_iter().flatten() {
                maps.keys().append_value(key);
                maps.values().append_value(value);
            }
            maps.append(cell.is_some()).expect("each key has a value");
        }
        Arc::new(maps.finish())
    }

    fn decoder(array: ArrayRef) -> Option<impl Refill<Self>> {
        let maps = array.as_map_opt()?.clone();
        let keys: StringArray = maps.keys().as_string_opt()?.clone();
        let values: StringArray = maps.values().as_string_opt()?.clone();
        Some(move |cell: &mut Self, row| {
            let entries = span(maps.value_offsets(), row);
            // Neighbouring rows nearly always have the same keys, and then nothing is allocated.
            if cell.keys().map(String::as_str).eq(entries.clone().map(|entry| keys.value(entry))) {
                cell.values_mut().zip(entries).for_each(|(value, entry)| values.value(entry).clone_into(value));
            } else {
                *cell = entries.map(|entry| (keys.value(entry).into(), values.value(entry).into())).collect();
            }
            Some(())
        })
    }
}
