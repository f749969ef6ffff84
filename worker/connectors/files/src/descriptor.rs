//! What the descriptors of both systems share.

use serde_json::Value;
use tabletide_common::descriptor::{SlotsInfo, is_not};
use tabletide_common::{Code, Error, Result};
use tabletide_connector::Usage;
use tabletide_connector::config::unused_key_warning;
use tabletide_connector::login::{HIDDEN, shown_key};

use crate::path::{Pattern, Template};
use crate::settings::{DestinationSettings, SourceSettings};

/// The Python classes of one system.
pub(crate) struct Classes {
    pub(crate) source: &'static str,
    pub(crate) destination: &'static str,
}

impl Classes {
    pub(crate) fn check_source(&self, class: &str, settings: &Value) -> Result<SlotsInfo> {
        if class != self.source {
            return Err(is_not(class, "a publisher's source"));
        }
        SourceSettings::parse(settings).map(SourceSettings::describe)
    }

    pub(crate) fn check_destination(&self, class: &str, settings: &Value) -> Result<SlotsInfo> {
        if class != self.destination {
            return Err(is_not(class, "a destination"));
        }
        DestinationSettings::parse(settings).map(DestinationSettings::describe)
    }

    /// The paths that `tdk connection check` reads, each with whether it has to exist.
    pub(crate) fn paths_read(&self, usages: &[Usage]) -> Vec<(Pattern, bool)> {
        let sources = usages.iter().filter(|usage| usage.class == self.source);
        let mut paths = Vec::new();
        for settings in sources.flat_map(|usage| SourceSettings::parse(&usage.settings)) {
            let must_exist = settings.since.is_none();
            paths.extend(settings.patterns.into_iter().map(|pattern| (pattern, must_exist)));
        }
        paths
    }

    /// The paths that it tries to write. Before any subscriber is registered, a made-up one.
    pub(crate) fn paths_written(&self, usages: &[Usage], typed_for: &str) -> Vec<Template> {
        match Usage::to_check(usages, self.destination, typed_for) {
            None => Vec::new(),
            Some(all) if all.is_empty() => Template::parse("any-file").into_iter().collect(),
            Some(all) => (all.iter().flat_map(DestinationSettings::parse))
                .flat_map(|settings| settings.templates)
                .collect(),
        }
    }
}

/// A mapping in a connection's `spec`. Its errors quote no value, since any may be a secret.
pub(crate) struct Spec<'a> {
    fields: &'a Value,
    system: &'static str,
}

impl<'a> Spec<'a> {
    pub(crate) fn new(system: &'static str, fields: &'a Value, keys: &[&str]) -> Result<Self> {
        let spec = Self { fields, system };
        let known = keys.join(", ");
        let Some(given) = fields.as_object() else {
            return Err(spec.invalid(format!("expected a mapping with the keys {known}")));
        };
        match given.keys().find(|key| !keys.contains(&key.as_str())) {
            Some(key) => {
                Err(spec.invalid(format!("the key {} is not one of {known}", shown_key(key))))
            }
            None => Ok(spec),
        }
    }

    /// The entries of `conn_cfg`, but for those that draw a warning.
    pub(crate) fn driver_settings(&self) -> Result<impl Iterator<Item = (&'a String, &'a Value)>> {
        let config = &self.fields["conn_cfg"];
        if !(config.is_null() || config.is_object()) {
            return Err(self.invalid("`conn_cfg` must be a mapping"));
        }
        let entries = config.as_object().into_iter().flatten();
        Ok(entries.filter(|(key, _)| unused_key_warning("conn_cfg", key).is_none()))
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
        Code::InvalidConnection.because(cause).fix(fix)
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
