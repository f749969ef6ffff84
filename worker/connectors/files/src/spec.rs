//! What the connections of both systems share.

use serde_json::Value;
use tabletide_common::{Error, Result};
use tabletide_connector::config::unused_key_warning;
use tabletide_connector::spec::{HIDDEN, conn_cfg, invalid, mapping};

/// A mapping in a connection's `spec`. Its errors quote no value, since any may be a secret.
pub(crate) struct Spec<'a> {
    fields: &'a Value,
    system: &'static str,
}

impl<'a> Spec<'a> {
    pub(crate) fn new(
        system: &'static str,
        name: &str,
        fields: &'a Value,
        keys: &[&str],
    ) -> Result<Self> {
        mapping(name, fields, keys).map(|_| Self { fields, system })
    }

    /// The entries of `conn_cfg`, but for those that draw a warning.
    pub(crate) fn driver_settings(&self) -> Result<impl Iterator<Item = (&'a String, &'a Value)>> {
        Ok(conn_cfg(self.fields)?.filter(|(key, _)| unused_key_warning("conn_cfg", key).is_none()))
    }

    pub(crate) fn optional(&self, key: &str) -> Result<Option<&'a str>> {
        match self.fields.get(key) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            Some(_) => Err(self.invalid(format!("`{key}` must be text, in quotes if need be"))),
        }
    }

    pub(crate) fn required(&self, key: &str) -> Result<&'a str> {
        self.optional(key)?.ok_or_else(|| self.invalid(format!("`{key}` is missing")))
    }

    pub(crate) fn invalid(&self, cause: impl Into<String>) -> Error {
        let fix = format!("Compare it with `tdk connection template --type {}`.", self.system);
        invalid(cause).fix(fix)
    }
}

pub(crate) fn unused_keys(spec: &Value) -> Vec<String> {
    let entries = spec["conn_cfg"].as_object().into_iter().flatten();
    entries.filter_map(|(key, _)| unused_key_warning("conn_cfg", key)).collect()
}

/// A key that has no effect here may well hold a secret for something else.
pub(crate) fn redact_unused(spec: &mut Value) {
    let entries = spec.get_mut("conn_cfg").and_then(Value::as_object_mut).into_iter().flatten();
    for (_, value) in entries.filter(|(key, _)| unused_key_warning("conn_cfg", key).is_some()) {
        *value = HIDDEN.into();
    }
}
