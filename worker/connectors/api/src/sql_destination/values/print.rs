//! Prints a column of values for the column that takes them.

use arrow::array::{Array, ArrayRef, AsArray, LargeStringArray, LargeStringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::error::ArrowError;
use tabletide_table::Values;

use super::temporal::{Calendar, write_clock};
use super::{Holds, Kind, Refusal, Unfit};

type Texts = Result<LargeStringArray, Refusal>;

/// `holds` must take `kind`. Fails at the first value that it would change.
pub(in crate::sql_destination) fn print(
    values: &ArrayRef,
    kind: &Kind,
    holds: &Holds,
    has_eras: bool,
) -> Texts {
    // The session's zone is UTC, so only a column of text needs to be told.
    let is_temporal = matches!(holds, Holds::Date | Holds::Timestamp { .. });
    let names_zone = matches!(kind, Kind::Timestamp { zoned: true, .. }) && !is_temporal;
    let calendar = Calendar { has_eras, zone: if names_zone { "+00:00" } else { "" } };
    let texts = match (kind, holds) {
        (Kind::Null, _) => LargeStringArray::new_null(values.len()),
        (Kind::Boolean, _) if holds.is_numeric() => plain(&cast(values, &DataType::Int8)?)?,
        // A server may read it as a double first, and the shortest digits may then be too large.
        (Kind::Float32, Holds::Float32) => plain(&cast(values, &DataType::Float64)?)?,
        (
            Kind::Float32 | Kind::Float64 | Kind::Decimal { .. },
            Holds::Number { scale: Some(0) },
        ) => without_zero_fractions(&plain(values)?),
        (Kind::Bytes, _) => hex(values)?,
        (Kind::Date, _) => ticks(values, |days, out| calendar.write_date(days, out))?,
        (Kind::Timestamp { unit, .. }, _) => {
            ticks(values, |ticks, out| calendar.write_timestamp(ticks, *unit, out))?
        }
        (Kind::Time(unit) | Kind::Duration(unit), _) => ticks(values, |ticks, out| {
            write_clock(ticks, *unit, out);
            Ok(())
        })?,
        (Kind::List(item), Holds::Array { element, delimiter }) => {
            arrays(values, *delimiter, |items| print(items, item, element, has_eras))?
        }
        (Kind::List(_) | Kind::Nested, _) => json(values)?,
        _ => plain(values)?,
    };
    if !holds.keeps_all(kind) {
        for text in texts.iter().flatten() {
            holds.check(kind, text).map_err(|why| Refusal::value(text, why))?;
        }
    }
    Ok(texts)
}

/// Arrow prints floats with the fewest digits that tell them apart, and all else exactly.
fn plain(values: &ArrayRef) -> Texts {
    Ok(cast(values, &DataType::LargeUtf8)?.as_string().clone())
}

/// A column of integers may refuse `1.0`.
fn without_zero_fractions(texts: &LargeStringArray) -> LargeStringArray {
    fn trim(text: &str) -> &str {
        text.trim_end_matches('0').strip_suffix('.').unwrap_or(text)
    }
    texts.iter().map(|text| text.map(trim)).collect()
}

/// Prints each value into a buffer that is kept for the next.
fn each<T>(
    values: impl Iterator<Item = Option<T>>,
    write: impl Fn(T, &mut String) -> Result<(), Unfit>,
) -> Texts {
    let (mut texts, mut text) = (LargeStringBuilder::new(), String::new());
    for value in values {
        let Some(value) = value else {
            texts.append_null();
            continue;
        };
        text.clear();
        write(value, &mut text).map_err(|why| Refusal::value(&text, why))?;
        texts.append_value(&text);
    }
    Ok(texts.finish())
}

fn ticks(values: &ArrayRef, write: impl Fn(i64, &mut String) -> Result<(), Unfit>) -> Texts {
    each(cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().iter(), write)
}

fn hex(values: &ArrayRef) -> Texts {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    each(cast(values, &DataType::LargeBinary)?.as_binary::<i64>().iter(), |bytes, out| {
        let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        out.push_str("\\x");
        out.extend(nibbles.map(|nibble| char::from(DIGITS[usize::from(nibble)])));
        Ok(())
    })
}

/// `{"a",NULL,"b \"c\""}`.
fn arrays(values: &ArrayRef, delimiter: char, print_items: impl Fn(&ArrayRef) -> Texts) -> Texts {
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) =
        values.data_type()
    else {
        return Err(ArrowError::CastError(format!("{} is no list", values.data_type())).into());
    };
    let lists = cast(values, &DataType::LargeList(item.clone()))?;
    let lists = lists.as_list::<i64>();
    let offset = |row: usize| lists.value_offsets()[row] as usize;
    // A slice of a list array still has all the items of the whole.
    let first = offset(0);
    let items = print_items(&lists.values().slice(first, offset(lists.len()) - first))?;
    each((0..lists.len()).map(|row| lists.is_valid(row).then_some(row)), |row, out| {
        out.push('{');
        for item in offset(row) - first..offset(row + 1) - first {
            if out.len() > 1 {
                out.push(delimiter);
            }
            if items.is_null(item) {
                out.push_str("NULL");
                continue;
            }
            out.push('"');
            for character in items.value(item).chars() {
                if matches!(character, '"' | '\\') {
                    out.push('\\');
                }
                out.push(character);
            }
            out.push('"');
        }
        out.push('}');
        Ok(())
    })
}

/// As `tdk table data` prints nested values.
fn json(values: &ArrayRef) -> Texts {
    let (mut texts, mut text) = (LargeStringBuilder::new(), Vec::new());
    let printer = Values::of(values)?;
    for row in 0..values.len() {
        if printer.is_null(row) {
            texts.append_null();
            continue;
        }
        text.clear();
        printer.write_plain(row, &mut text)?;
        texts.append_value(std::str::from_utf8(&text).map_err(ArrowError::from)?);
    }
    Ok(texts.finish())
}
