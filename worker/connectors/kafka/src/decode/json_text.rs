//! Writes the values of a binary format as JSON, for types that no column can have.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::column::Scalar;
use super::flaw::{Fit, Flaw};

pub(super) fn scalar(text: &mut Vec<u8>, value: Scalar) -> Fit {
    match value {
        Scalar::Null => write(text, ()),
        Scalar::Boolean(value) => write(text, value),
        Scalar::Int(value) => write(text, value),
        Scalar::Unsigned(value) => write(text, value),
        Scalar::Float(value) if value.is_finite() => write(text, value),
        // JSON has no such numbers.
        Scalar::Float(value) => write(text, value.to_string()),
        Scalar::Text(value) => write(text, value),
        Scalar::Bytes(value) => write(text, BASE64_STANDARD.encode(value)),
    }
}

/// Before an item or a key.
pub(super) fn separate(text: &mut Vec<u8>) {
    if !matches!(text.last(), Some(b'[' | b'{')) {
        text.push(b',');
    }
}

pub(super) fn key(text: &mut Vec<u8>, name: &str) -> Fit {
    separate(text);
    write(text, name)?;
    text.push(b':');
    Ok(())
}

fn write(text: &mut Vec<u8>, value: impl Serialize) -> Fit {
    serde_json::to_writer(text, &value).map_err(Flaw::new)
}
