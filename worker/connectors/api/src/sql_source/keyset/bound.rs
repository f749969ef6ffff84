//! An end of a span, as values that the database can compare with its own keys.
//!
//! The key may come from another table, and be finer than a column here: 1.5 beside integers, or
//! nanoseconds. The database would round it, or give up its index. So it is lowered to the last
//! value that the column can hold. No key here lies between the two or equals the original, so the
//! later columns no longer matter, and both `>` and `<=` select the same rows as before.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int64Type, Schema, TimeUnit};
use arrow::util::display::array_value_to_string;
use chrono::{DateTime, NaiveDate};
use tabletide_common::{Code, Result};

use crate::sql_source::Parameter;

/// The values of the first columns of `key`, which is one row. `own` starts with the table's keys.
pub(super) fn of(key: &RecordBatch, own: &Schema) -> Result<Vec<Parameter>> {
    let mut values = Vec::new();
    for (column, field) in key.columns().iter().zip(own.fields()) {
        let (value, is_exact) = lowered(column, field.data_type()).ok_or_else(|| {
            let shown = array_value_to_string(column, 0).unwrap_or_default();
            Code::Value
                .because(format!("the key {:?} cannot be compared with {shown}", field.name()))
        })?;
        values.push(value);
        if !is_exact {
            break;
        }
    }
    Ok(values)
}

/// The value, and whether it is still the same.
fn lowered(column: &dyn Array, own: &DataType) -> Option<(Parameter, bool)> {
    if column.is_empty() || column.is_null(0) {
        return None;
    }
    let text = || array_value_to_string(column, 0).ok();
    let exact = match column.data_type() {
        DataType::Decimal128(_, scale) if own.is_integer() => {
            let unit = 10_i128.checked_pow(u32::try_from(*scale).ok()?)?;
            let unscaled = column.as_primitive::<Decimal128Type>().value(0);
            let whole = Parameter::whole(&unscaled.div_euclid(unit).to_string());
            return Some((whole, unscaled % unit == 0));
        }
        DataType::Timestamp(unit, zone) => {
            let (micros, is_exact) = micros(column, *unit)?;
            let moment = DateTime::from_timestamp_micros(micros)?;
            let local = Parameter::DateTime(moment.naive_utc());
            let zoned = zone.as_ref().map(|_| Parameter::Zoned(moment.fixed_offset()));
            return Some((zoned.unwrap_or(local), is_exact));
        }
        DataType::Time64(unit) | DataType::Duration(unit) => {
            let (micros, is_exact) = micros(column, *unit)?;
            return Some((Parameter::Time { micros }, is_exact));
        }
        DataType::Boolean => Parameter::Bool(column.as_boolean().value(0)),
        DataType::Decimal128(..) => Parameter::Decimal(text()?),
        DataType::Utf8 | DataType::LargeUtf8 => Parameter::Text(text()?),
        DataType::Binary => Parameter::Bytes(column.as_binary::<i32>().value(0).into()),
        DataType::LargeBinary => Parameter::Bytes(column.as_binary::<i64>().value(0).into()),
        DataType::Date32 => {
            let days = column.as_primitive::<Date32Type>().value(0);
            Parameter::Date(NaiveDate::from_epoch_days(days)?)
        }
        other if other.is_integer() => Parameter::whole(&text()?),
        _ => return None,
    };
    Some((exact, true))
}

fn micros(column: &dyn Array, unit: TimeUnit) -> Option<(i64, bool)> {
    let count = cast(column, &DataType::Int64).ok()?.as_primitive::<Int64Type>().value(0);
    match unit {
        TimeUnit::Second => Some((count.checked_mul(1_000_000)?, true)),
        TimeUnit::Millisecond => Some((count.checked_mul(1000)?, true)),
        TimeUnit::Microsecond => Some((count, true)),
        TimeUnit::Nanosecond => Some((count.div_euclid(1000), count % 1000 == 0)),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Decimal128Array, Int8Array, Time64NanosecondArray};
    use arrow::datatypes::Field;

    use super::*;

    /// The bound of `(first, 7)` in a table whose first key is `own`.
    fn bound(first: impl Array + 'static, own: DataType) -> Vec<Parameter> {
        let columns: [ArrayRef; 2] = [Arc::new(first), Arc::new(Int8Array::from(vec![7]))];
        let key = RecordBatch::try_from_iter(["a", "b"].into_iter().zip(columns)).unwrap();
        let fields = vec![Field::new("a", own, true), Field::new("b", DataType::Int8, true)];
        of(&key, &Schema::new(fields)).unwrap()
    }

    #[test]
    fn a_finer_value_is_lowered_and_ends_the_bound() {
        use Parameter::{Decimal, Int, Time};
        let tenths = |n| Decimal128Array::from(vec![n]).with_precision_and_scale(9, 1).unwrap();
        assert_eq!(bound(tenths(-20), DataType::Int32), [Int(-2), Int(7)]);
        assert_eq!(bound(tenths(-15), DataType::Int32), [Int(-2)]);
        let as_it_is = [Decimal("-1.5".into()), Int(7)];
        assert_eq!(bound(tenths(-15), DataType::Decimal128(9, 0)), as_it_is);
        let time = |n| bound(Time64NanosecondArray::from(vec![n]), DataType::Null);
        assert_eq!(time(2000), [Time { micros: 2 }, Int(7)]);
        assert_eq!(time(1999), [Time { micros: 1 }]);
    }
}
