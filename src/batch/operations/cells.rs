//! The values of Parquet's cells, as Arrow holds them.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, DecimalType, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, Time32MillisecondType, Time64MicrosecondType, Time64NanosecondType, TimestampMicrosecondType,
    TimestampMillisecondType, TimestampNanosecondType, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_schema::{DataType, TimeUnit};

use crate::check::format::{parse_value, table};
use crate::kernel::value::{Syntax, Value, Values};

pub(super) fn nanoseconds_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The integer in a cell, if it has one that fits 64 bits, and the nanoseconds in its unit: 1 unless it is a time.
pub(super) fn integer(array: &dyn Array, row: usize) -> Option<(i64, i64)> {
    fn at<T: ArrowPrimitiveType<Native: TryInto<i64>>>(array: &dyn Array, row: usize) -> Option<i64> {
        array.as_primitive::<T>().value(row).try_into().ok()
    }
    let count = match array.data_type() {
        DataType::Int8 => at::<Int8Type>(array, row),
        DataType::Int16 => at::<Int16Type>(array, row),
        DataType::Int32 => at::<Int32Type>(array, row),
        DataType::Int64 => at::<Int64Type>(array, row),
        DataType::UInt8 => at::<UInt8Type>(array, row),
        DataType::UInt16 => at::<UInt16Type>(array, row),
        DataType::UInt32 => at::<UInt32Type>(array, row),
        DataType::UInt64 => at::<UInt64Type>(array, row),
        DataType::Timestamp(TimeUnit::Millisecond, _) => at::<TimestampMillisecondType>(array, row),
        DataType::Timestamp(TimeUnit::Microsecond, _) => at::<TimestampMicrosecondType>(array, row),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => at::<TimestampNanosecondType>(array, row),
        DataType::Time32(TimeUnit::Millisecond) => at::<Time32MillisecondType>(array, row),
        DataType::Time64(TimeUnit::Microsecond) => at::<Time64MicrosecondType>(array, row),
        DataType::Time64(TimeUnit::Nanosecond) => at::<Time64NanosecondType>(array, row),
        _ => None,
    };
    match array.data_type() {
        DataType::Timestamp(unit, _) | DataType::Time32(unit) | DataType::Time64(unit) => {
            Some((count?, nanoseconds_in(*unit)))
        }
        _ => Some((count?, 1)),
    }
}

/// The value of a cell, with a time as nanoseconds. An error is a message that says why it cannot be read.
pub(super) fn value(array: &dyn Array, row: usize, values: &mut Values) -> Result<Value, String> {
    if array.is_null(row) || array.data_type().is_null() {
        return Ok(Value::NIL);
    }
    if let Some((count, nanoseconds)) = integer(array, row) {
        return Ok(match count.checked_mul(nanoseconds) {
            Some(number) => values.int(number),
            None => values.number(&(i128::from(count) * i128::from(nanoseconds)).to_string()),
        });
    }
    Ok(match array.data_type() {
        DataType::Boolean => Value::boolean(array.as_boolean().value(row)),
        DataType::UInt64 => values.number(&array.as_primitive::<UInt64Type>().value(row).to_string()),
        DataType::Float32 => table::single_value(array.as_primitive::<Float32Type>().value(row), values)?,
        DataType::Float64 => table::double_value(array.as_primitive::<Float64Type>().value(row), values)?,
        &DataType::Decimal128(precision, scale) => {
            let digits = array.as_primitive::<Decimal128Type>().value(row);
            let text = Decimal128Type::format_decimal(digits, precision, scale);
            let shortest = if scale > 0 { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
            parse_value(shortest.as_bytes(), Syntax::Json, values).map_err(|malformed| malformed.cause)?
        }
        DataType::Date32 => {
            let date = array.as_primitive::<Date32Type>().value_as_date(row).ok_or("the date is out of range")?;
            values.text(&date.to_string())
        }
        DataType::Utf8 => values.text(array.as_string::<i32>().value(row)),
        DataType::Binary => values.text(&array.as_binary::<i32>().value(row).escape_ascii().to_string()),
        DataType::FixedSizeBinary(_) => {
            values.text(&array.as_fixed_size_binary().value(row).escape_ascii().to_string())
        }
        DataType::List(_) => {
            let items = all_values(&array.as_list::<i32>().value(row), values)?;
            values.list(&items)
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let (keys, held) = (all_values(entries.column(0), values)?, all_values(entries.column(1), values)?);
            values.map(keys.into_iter().zip(held).map(<[Value; 2]>::from).collect())
        }
        DataType::Struct(fields) => {
            let mut pairs = Vec::new();
            for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                pairs.push([values.text(field.name()), value(column, row, values)?]);
            }
            values.map(pairs)
        }
        other => return Err(format!("the type {other} is not read; cast it to text or JSON")),
    })
}

fn all_values(array: &dyn Array, values: &mut Values) -> Result<Vec<Value>, String> {
    (0..array.len()).map(|row| value(array, row, values)).collect()
}

/// Text that is the same for equal cells, of any type.
pub(super) fn spelling(array: &dyn Array, row: usize, values: &mut Values) -> String {
    if let Some((count, _)) = integer(array, row) {
        return count.to_string();
    }
    match value(array, row, values) {
        Ok(Value::NIL) => String::new(),
        Ok(value) => values.edn(value).to_string(),
        Err(_) => format!("{:?}", array.slice(row, 1)),
    }
}
