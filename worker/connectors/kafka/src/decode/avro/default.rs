//! A field's default, from the JSON of its schema to Avro's binary form, in which it is then read
//! like any other value.

use apache_avro::Schema as Type;
use prost::encoding::encode_varint;
use serde_json::Value;

use super::schema::{Meaning, Names, Wire, leaf};
use crate::decode::flaw::deeper;

/// `None` if the value is not of that type.
pub(super) fn encode<'s>(value: &Value, of: &'s Type, names: &Names<'s>) -> Option<Vec<u8>> {
    encode_at(value, of, names, 0)
}

fn encode_at<'s>(value: &Value, of: &'s Type, names: &Names<'s>, depth: usize) -> Option<Vec<u8>> {
    let (of, depth) = (names.follow(of).ok()?, deeper(depth).ok()?);
    let inner = |value: &Value, of: &'s Type| encode_at(value, of, names, depth);
    Some(match of {
        Type::Enum(known) => size(known.symbols.iter().position(|symbol| value == symbol)?),
        Type::Array(array) => {
            block(value.as_array()?.iter().map(|item| inner(item, &array.items)))?
        }
        Type::Map(map) => block(value.as_object()?.iter().map(|(key, value)| {
            Some([sized(key.as_bytes()), inner(value, &map.types)?].concat())
        }))?,
        Type::Union(union) => {
            let mut branches = union.variants().iter().enumerate();
            branches
                .find_map(|(index, branch)| Some([size(index), inner(value, branch)?].concat()))?
        }
        Type::Record(record) => {
            let given = value.as_object()?;
            let fields = record.fields.iter();
            let fields = fields.map(|field| {
                inner(given.get(&field.name).or(field.default.as_ref())?, &field.schema)
            });
            fields.collect::<Option<Vec<_>>>()?.concat()
        }
        _ => match leaf(of)? {
            (Wire::Null, _) => value.as_null().map(|()| Vec::new())?,
            (Wire::Boolean, _) => vec![value.as_bool()?.into()],
            (Wire::Int | Wire::Long, _) => long(value.as_i64()?),
            (Wire::Float, _) => (float(value)? as f32).to_le_bytes().to_vec(),
            (Wire::Double, _) => float(value)?.to_le_bytes().to_vec(),
            (Wire::Bytes, Meaning::Text) => sized(value.as_str()?.as_bytes()),
            (Wire::Bytes, _) => sized(&bytes(value)?),
            (Wire::Fixed(size), _) => bytes(value).filter(|bytes| bytes.len() == size)?,
        },
    })
}

/// `NaN` and `Infinity` are written as strings.
fn float(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// Each character stands for a byte.
fn bytes(value: &Value) -> Option<Vec<u8>> {
    value.as_str()?.chars().map(|each| u8::try_from(each).ok()).collect()
}

fn block(items: impl Iterator<Item = Option<Vec<u8>>>) -> Option<Vec<u8>> {
    let items: Vec<_> = items.collect::<Option<_>>()?;
    Some(if items.is_empty() {
        size(0)
    } else {
        [size(items.len()), items.concat(), size(0)].concat()
    })
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&size(bytes.len()), bytes].concat()
}

fn size(size: usize) -> Vec<u8> {
    long(size as i64)
}

fn long(value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(((value << 1) ^ (value >> 63)).cast_unsigned(), &mut bytes);
    bytes
}
