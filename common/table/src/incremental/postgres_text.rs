//! Values as Postgres prints them, with ISO dates in UTC.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeStringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::Result;

use crate::export::Values;

pub(super) fn can_print(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => !item.data_type().is_nested(),
        other => !other.is_nested(),
    }
}

pub(super) fn print(values: &ArrayRef) -> Result<ArrayRef> {
    if let DataType::List(item) | DataType::LargeList(item) = values.data_type() {
        let lists = cast(values, &DataType::LargeList(item.clone()))?;
        let arrays = lists.as_list::<i64>().iter().map(|items| items.map(array).transpose());
        return Ok(Arc::new(arrays.collect::<Result<LargeStringArray>>()?));
    }
    let plain = Values::of(values)?;
    let texts = (0..values.len()).map(|row| {
        if plain.is_null(row) {
            return Ok(None);
        }
        let mut text = Vec::new();
        plain.write_plain(row, &mut text)?;
        Ok(Some(respell(&String::from_utf8_lossy(&text), values.data_type())))
    });
    Ok(Arc::new(texts.collect::<Result<LargeStringArray>>()?))
}

/// From the text of an export.
fn respell(text: &str, data_type: &DataType) -> String {
    match data_type {
        DataType::Boolean => text[..1].to_owned(),
        DataType::Float32 => float(text, 6),
        DataType::Float64 => float(text, 15),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => format!("\\x{text}"),
        DataType::Time64(_) => trim_fraction(text).to_owned(),
        DataType::Date32 | DataType::Timestamp(..) => moment(text),
        _ => text.to_owned(),
    }
}

/// The shortest digits, with an exponent if that is below -4 or at least `plain_digits`.
fn float(text: &str, plain_digits: i32) -> String {
    let Ok(value) = text.parse::<f64>() else { return text.to_owned() };
    let scientific = format!("{value:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else { return text.to_owned() };
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..plain_digits).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => value.to_string(),
    }
}

fn moment(iso: &str) -> String {
    let (iso, zone) = iso.strip_suffix('Z').map_or((iso, ""), |utc| (utc, "+00"));
    let (year, rest) = iso.split_at(iso[1..].find('-').map_or(0, |dash| dash + 1));
    let (year, era) = match year.parse::<i64>().unwrap_or_default() {
        year @ 1.. => (year, ""),
        year => (1 - year, " BC"),
    };
    format!("{year:04}{}{zone}{era}", trim_fraction(rest).replace('T', " "))
}

/// An export has no fraction that is all zeros.
fn trim_fraction(time: &str) -> &str {
    if time.contains('.') { time.trim_end_matches('0') } else { time }
}

fn array(items: ArrayRef) -> Result<String> {
    let special = |c: char| c.is_ascii_whitespace() || "{},\"\\\x0b".contains(c);
    let texts = print(&items)?;
    let items = texts.as_string::<i64>().iter().map(|item| match item {
        None => "NULL".to_owned(),
        Some(text)
            if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(special) =>
        {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
        Some(text) => text.to_owned(),
    });
    Ok(format!("{{{}}}", items.collect::<Vec<_>>().join(",")))
}
