//! Reads a connection's `spec`. No error here quotes a value, since any may be a secret.

use serde_json::{Map, Value};
use tabletide_common::{Code, Error, Result};

/// What stands in for a secret.
pub const HIDDEN: &str = "***";

pub fn invalid(cause: impl Into<String>) -> Error {
    Code::InvalidConnection.because(cause)
}

/// The mapping that messages call `name`, which has no key but those in `keys`.
pub fn mapping<'a>(name: &str, value: &'a Value, keys: &[&str]) -> Result<&'a Map<String, Value>> {
    let fix = format!("Its keys are {}.", keys.join(", "));
    let map =
        value.as_object().ok_or_else(|| invalid(format!("{name} must be a mapping")).fix(&fix))?;
    match map.keys().find(|key| !keys.contains(&key.as_str())) {
        Some(key) => Err(unknown_key(name, key).fix(fix)),
        None => Ok(map),
    }
}

/// The entries of `conn_cfg`, which may be left out.
pub fn conn_cfg(spec: &Value) -> Result<impl Iterator<Item = (&String, &Value)>> {
    let config = &spec["conn_cfg"];
    if !(config.is_null() || config.is_object()) {
        return Err(invalid("conn_cfg must be a mapping"));
    }
    Ok(config.as_object().into_iter().flatten())
}

/// A scalar as text, or `None` if it is null or empty.
pub fn text(key: &str, value: &Value) -> Result<Option<String>> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) if text.contains('\0') => {
            Err(invalid(format!("{} holds a NUL character", shown_key(key))))
        }
        Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        Value::Bool(_) | Value::Number(_) => Ok(Some(value.to_string())),
        Value::Array(_) | Value::Object(_) => {
            Err(invalid(format!("{} must be text", shown_key(key))))
        }
    }
}

pub fn unknown_key(mapping: &str, key: &str) -> Error {
    invalid(format!("{mapping} has the unknown key {}", shown_key(key)))
}

/// A key for a message. `{password:hunter2}` makes a key of what was meant as a value.
pub fn shown_key(key: &str) -> String {
    let is_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    match key.split_once(|c| !is_name(c)) {
        Some((name, _)) => format!("\"{name}…\""),
        None => format!("\"{key}\""),
    }
}
