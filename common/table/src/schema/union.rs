//! The one schema that holds the rows of two, with no value changed.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields};
use tabletide_common::{Code, Result};

use super::spell;

const SYSTEM_PREFIX: &str = "@td.";

/// Columns in the order of their first appearance, system columns last.
pub(crate) fn union(older: &Fields, newer: &Fields) -> Result<Fields> {
    let mut columns = join(older, newer).map_err(|(older, newer)| {
        let (name, from, to) = (older.name(), spell(older), spell(newer));
        Code::Schema
            .because(format!("column {name:?} changed from {from} to {to}, and no type holds both"))
            .fix("Keep the column's type, or read it as text with `types=`.")
    })?;
    columns.sort_by_key(|column| column.name().starts_with(SYSTEM_PREFIX));
    Ok(columns.into())
}

/// Matches fields by name. Fails with the first pair that no type holds.
fn join<'a>(older: &'a Fields, newer: &'a Fields) -> Result<Vec<Field>, (&'a Field, &'a Field)> {
    let optional = |field: &FieldRef| Field::clone(field).with_nullable(true);
    let mut unmatched: HashMap<_, _> = newer.iter().map(|field| (field.name(), field)).collect();
    let mut joined = Vec::new();
    for field in older {
        joined.push(match unmatched.remove(field.name()) {
            Some(other) => widen(field, other).ok_or((field.as_ref(), other.as_ref()))?,
            None => optional(field),
        });
    }
    joined.extend(newer.iter().filter(|field| unmatched.contains_key(field.name())).map(optional));
    Ok(joined)
}

fn widen(a: &Field, b: &Field) -> Option<Field> {
    use DataType::{Binary, LargeBinary, LargeList, LargeUtf8, List, Null, Struct};

    let nullable = a.is_nullable() || b.is_nullable();
    let wider = match (a.data_type(), b.data_type()) {
        // Polars keeps the values of an Enum in the metadata.
        (x, y) if x == y && a.metadata() == b.metadata() => {
            return Some(a.clone().with_nullable(nullable));
        }
        (_, Null) => return Some(a.clone().with_nullable(true)),
        (Null, _) => return Some(b.clone().with_nullable(true)),
        (x, y) if x == y && !matches!(x, DataType::Dictionary(..)) => x.clone(),
        (List(x) | LargeList(x), List(y) | LargeList(y)) => LargeList(Arc::new(widen(x, y)?)),
        (Struct(x), Struct(y)) => Struct(join(x, y).ok()?.into()),
        (Binary | LargeBinary, Binary | LargeBinary) => LargeBinary,
        (x, y) => wider_number(x, y)
            .or((is_exact_as_text(x) && is_exact_as_text(y)).then_some(LargeUtf8))?,
    };
    Some(Field::new(a.name(), wider, nullable))
}

fn wider_number(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Decimal128, Float64, Int16, Int32, Int64};

    let width = |number: &DataType| number.primitive_width().unwrap_or(0);
    let same_kind =
        [DataType::is_signed_integer, DataType::is_unsigned_integer, DataType::is_floating];
    if same_kind.iter().any(|is_kind| is_kind(a) && is_kind(b)) {
        return Some(if width(a) >= width(b) { a } else { b }.clone());
    }
    let fits_a_double = |x: &DataType| x.is_floating() || x.is_integer() && width(x) <= 4;
    if a.is_integer() && b.is_integer() {
        let signed_width = |x: &DataType| width(x) * if x.is_signed_integer() { 1 } else { 2 };
        let needed = signed_width(a).max(signed_width(b));
        if let Some(signed) = [Int16, Int32, Int64].into_iter().find(|x| width(x) >= needed) {
            return Some(signed);
        }
    } else if fits_a_double(a) && fits_a_double(b) {
        return Some(Float64);
    }
    let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(a)?, digits(b)?);
    let scale = scale_a.max(scale_b);
    let precision = u8::try_from(whole_a.max(whole_b) + scale).ok()?;
    (precision <= DECIMAL128_MAX_PRECISION).then_some(Decimal128(precision, scale as i8))
}

/// The digits that an exact number needs before and after the point.
fn digits(number: &DataType) -> Option<(i16, i16)> {
    Some(match *number {
        DataType::Int8 | DataType::UInt8 => (3, 0),
        DataType::Int16 | DataType::UInt16 => (5, 0),
        DataType::Int32 | DataType::UInt32 => (10, 0),
        DataType::Int64 => (19, 0),
        DataType::UInt64 => (20, 0),
        DataType::Decimal128(precision, scale) => {
            (i16::from(precision) - i16::from(scale), scale.into())
        }
        _ => return None,
    })
}

/// Whether a cast to text keeps every value, in Polars as well as here. Polars drops the fraction
/// of a time, and the seconds of an old zone offset.
fn is_exact_as_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Boolean | DataType::Date32 => true,
        DataType::Timestamp(_, zone) => zone.as_deref().is_none_or(|zone| zone == "UTC"),
        DataType::Dictionary(_, values) => values.is_string(),
        other => other.is_string() || other.is_numeric(),
    }
}

#[cfg(test)]
mod tests {
    use DataType::*;
    use arrow::datatypes::TimeUnit::Microsecond;

    use super::*;

    fn fields<const N: usize>(columns: [(&str, DataType); N]) -> Fields {
        columns.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
    }

    #[test]
    fn types_widen_the_same_in_either_order() {
        let list = |item| DataType::new_list(item, true);
        for (a, b, wider) in [
            (Null, Date32, Date32),
            (Int16, Int64, Int64),
            (UInt8, Int8, Int16),
            (UInt16, Int64, Int64),
            (UInt64, Int8, Decimal128(20, 0)),
            (Float32, Float64, Float64),
            (Int32, Float32, Float64),
            (Int64, Float64, LargeUtf8),
            (Decimal128(12, 2), Decimal128(6, 4), Decimal128(14, 4)),
            (Int32, Decimal128(4, 2), Decimal128(12, 2)),
            (Decimal128(38, 0), Decimal128(38, 1), LargeUtf8),
            (Boolean, Utf8, LargeUtf8),
            (Date32, Timestamp(Microsecond, None), LargeUtf8),
            (list(Int32), list(Int64), DataType::new_large_list(Int64, true)),
        ] {
            let (a, b, wider) = (fields([("c", a)]), fields([("c", b)]), fields([("c", wider)]));
            assert_eq!(union(&a, &b).unwrap(), wider);
            assert_eq!(union(&b, &a).unwrap(), wider);
        }
    }

    #[test]
    fn a_change_that_would_lose_values_names_the_column() {
        for other in [Binary, Time64(Microsecond), DataType::new_list(Utf8, true)] {
            let error = union(&fields([("c", Utf8)]), &fields([("c", other)])).unwrap_err();
            assert_eq!(error.code, Code::Schema);
            assert!(error.cause.starts_with("column \"c\" changed from String to "), "{error}");
        }
    }

    #[test]
    fn a_new_column_goes_before_the_system_columns() {
        let older = fields([("a", Int8), ("gone", Int8), ("@td.x", Int8)]);
        let newer = fields([("b", Int8), ("a", Int8), ("@td.x", Int8)]);
        let expected = fields([("a", Int8), ("gone", Int8), ("b", Int8), ("@td.x", Int8)]);
        assert_eq!(union(&older, &newer).unwrap(), expected);
    }
}
