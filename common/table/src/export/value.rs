//! Any Arrow value as text that loses nothing.
//!
//! What a JSON number cannot carry exactly is a string: decimals, NaN and the infinities, times,
//! and binary, as hex. A map is a list of its entries, since its keys need not be text.

use std::fmt;
use std::ops::Range;

use arrow::array::{Array, AsArray, OffsetSizeTrait};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::error::Result;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::temporal::Temporal;

/// One array, prepared for writing its values one at a time.
pub struct Values<'a> {
    nulls: Option<NullBuffer>,
    kind: Kind<'a>,
}

enum Kind<'a> {
    /// The same in JSON as in plain text.
    Literal(ArrayFormatter<'a>),
    Float {
        formatter: ArrayFormatter<'a>,
        values: ScalarBuffer<f64>,
    },
    Text(ArrayFormatter<'a>),
    Temporal(Temporal, ScalarBuffer<i64>),
    Dictionary {
        keys: Vec<usize>,
        values: Box<Values<'a>>,
    },
    List {
        spans: Vec<Range<usize>>,
        items: Box<Values<'a>>,
    },
    /// Each field with the JSON that goes before its value.
    Struct(Vec<(String, Values<'a>)>),
}

impl<'a> Values<'a> {
    pub fn of(array: &'a dyn Array) -> Result<Self> {
        Ok(Self { nulls: array.logical_nulls(), kind: Kind::of(array)? })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Writes a value that is not null, without quotes. A nested one is JSON.
    pub fn write_plain(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        match &self.kind {
            Kind::Float { values, .. } if values[row].is_infinite() => {
                out.extend(if values[row] < 0.0 { &b"-Infinity"[..] } else { b"Infinity" });
            }
            Kind::Literal(formatter) | Kind::Float { formatter, .. } | Kind::Text(formatter) => {
                formatter.value(row).write(&mut Utf8Sink(out))?;
            }
            Kind::Temporal(temporal, values) => temporal.write(values[row], out)?,
            Kind::Dictionary { keys, values } => values.write_plain(keys[row], out)?,
            Kind::List { spans, items } => {
                out.push(b'[');
                for item in spans[row].clone() {
                    if item > spans[row].start {
                        out.push(b',');
                    }
                    items.write_json(item, out)?;
                }
                out.push(b']');
            }
            Kind::Struct(fields) => {
                out.push(b'{');
                for (key, values) in fields {
                    out.extend(key.as_bytes());
                    values.write_json(row, out)?;
                }
                out.push(b'}');
            }
        }
        Ok(())
    }

    pub(super) fn write_json(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.is_null(row) {
            out.extend(b"null");
            return Ok(());
        }
        match &self.kind {
            Kind::Dictionary { keys, values } => values.write_json(keys[row], out),
            Kind::Float { values, .. } if values[row].is_finite() => self.write_plain(row, out),
            Kind::Literal(_) | Kind::List { .. } | Kind::Struct(_) => self.write_plain(row, out),
            Kind::Text(formatter) => {
                let text = formatter.value(row).try_to_string()?;
                Ok(serde_json::to_writer(out, &text).map_err(std::io::Error::from)?)
            }
            Kind::Float { .. } | Kind::Temporal(..) => {
                out.push(b'"');
                self.write_plain(row, out)?;
                out.push(b'"');
                Ok(())
            }
        }
    }
}

impl<'a> Kind<'a> {
    fn of(array: &'a dyn Array) -> Result<Self> {
        let formatter = || ArrayFormatter::try_new(array, &FormatOptions::new());
        let list = |spans, items| Ok(Self::List { spans, items: Box::new(Values::of(items)?) });
        if let Some(temporal) = Temporal::of(array.data_type()) {
            let values = cast(array, &DataType::Int64)?;
            return Ok(Self::Temporal(
                temporal,
                values.as_primitive::<Int64Type>().values().clone(),
            ));
        }
        match array.data_type() {
            exact if exact.is_integer() || *exact == DataType::Boolean => {
                Ok(Self::Literal(formatter()?))
            }
            float if float.is_floating() => {
                let values = cast(array, &DataType::Float64)?;
                let values = values.as_primitive::<Float64Type>().values().clone();
                Ok(Self::Float { formatter: formatter()?, values })
            }
            DataType::Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                let values = dictionary.values();
                // Arrow cannot normalise the keys of an empty dictionary, whose rows are all null.
                let keys =
                    if values.is_empty() { Vec::new() } else { dictionary.normalized_keys() };
                Ok(Self::Dictionary { keys, values: Box::new(Values::of(values)?) })
            }
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                list(spans(lists.offsets()), lists.values())
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                list(spans(lists.offsets()), lists.values())
            }
            DataType::FixedSizeList(_, length) => {
                let length = *length as usize;
                let spans = (0..array.len()).map(|row| row * length..(row + 1) * length);
                list(spans.collect(), array.as_fixed_size_list().values())
            }
            DataType::Map(..) => list(spans(array.as_map().offsets()), array.as_map().entries()),
            DataType::Struct(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns()).enumerate();
                let fields = columns.map(|(index, (field, values))| {
                    let comma = if index > 0 { "," } else { "" };
                    let name = serde_json::Value::from(field.name().as_str());
                    Ok((format!("{comma}{name}:"), Values::of(values)?))
                });
                Ok(Self::Struct(fields.collect::<Result<_>>()?))
            }
            _ => Ok(Self::Text(formatter()?)),
        }
    }
}

fn spans<O: OffsetSizeTrait>(offsets: &[O]) -> Vec<Range<usize>> {
    offsets.windows(2).map(|ends| ends[0].as_usize()..ends[1].as_usize()).collect()
}

/// Lets Arrow's formatters write into bytes.
struct Utf8Sink<'a>(&'a mut Vec<u8>);

impl fmt::Write for Utf8Sink<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}
