//! The arguments of a SQL destination.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Map, Value};
use tabletide_common::descriptor::SlotsInfo;
use tabletide_common::{Code, Context, Error, Result};

use super::{Table, ledger};
use crate::config::tolerate_key;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    pub(super) tables: Vec<String>,
    pub(super) if_table_exists: Mode,
    pub(super) schema_evolution: Evolution,
    /// For a merge, the key columns of each table.
    merge_keys: Vec<Vec<String>>,
    dest_cfg: Map<String, Value>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    Append,
    Replace,
    Merge,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Evolution {
    Strict,
    Update,
}

impl Settings {
    pub(super) fn parse(settings: &Value) -> Result<Self> {
        let read = Self::deserialize(settings);
        let read = read.context(Code::InvalidFunction, "the destination's settings")?;
        if read.tables.is_empty() {
            return Err(invalid("tables is empty"));
        }
        let keyed = if read.if_table_exists == Mode::Merge { read.tables.len() } else { 0 };
        if read.merge_keys.len() != keyed || read.merge_keys.iter().any(Vec::is_empty) {
            return Err(invalid("a merge, and only a merge, takes a MergeCfg with keys per table"));
        }
        Ok(read)
    }

    /// Empty unless it merges.
    pub(super) fn keys(&self, slot: usize) -> &[String] {
        self.merge_keys.get(slot).map_or(&[], Vec::as_slice)
    }

    /// The table of each slot.
    pub(super) fn resolve(&self, resolve: impl Fn(&str) -> Result<Table>) -> Result<Vec<Table>> {
        let tables = self.tables.iter().map(|name| resolve(name)).collect::<Result<Vec<_>>>()?;
        let mut seen = HashSet::new();
        for (table, given) in tables.iter().zip(&self.tables) {
            if table.name == ledger::NAME {
                return Err(invalid(format!("{given} is where deliveries are recorded"))
                    .fix("Choose another name."));
            }
            if !seen.insert((&table.schema, &table.name)) {
                return Err(invalid(format!("tables names {given} more than once"))
                    .fix("Name it once, and concatenate its frames."));
            }
        }
        Ok(tables)
    }
}

/// Checks a destination's settings. `resolve` reads the name of a table.
pub fn describe(settings: &Value, resolve: impl Fn(&str) -> Result<Table>) -> Result<SlotsInfo> {
    let settings = Settings::parse(settings)?;
    settings.resolve(resolve)?;
    let fix = "Remove it: this destination has no such settings.";
    let warnings = settings.dest_cfg.keys().map(|key| tolerate_key("dest_cfg", key, fix));
    Ok(SlotsInfo {
        warnings: warnings.collect::<Result<_>>()?,
        appends: settings.if_table_exists == Mode::Append,
        merges: settings.if_table_exists == Mode::Merge,
        slots: settings.tables,
    })
}

fn invalid(cause: impl Into<String>) -> Error {
    Code::InvalidFunction.because(cause)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn described(changes: Value) -> Result<SlotsInfo> {
        let mut settings = json!({
            "tables": ["a", "b"],
            "if_table_exists": "append",
            "schema_evolution": "strict",
            "merge_keys": [],
            "dest_cfg": {},
        });
        settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        describe(&settings, |name| Ok(Table { schema: "s".into(), name: name.to_lowercase() }))
    }

    #[test]
    fn foreign_keys_of_dest_cfg_warn() {
        let info = described(json!({"dest_cfg": {"tabsdata.chunk_size": 5}})).unwrap();
        assert_eq!((info.slots.len(), info.appends, info.warnings.len()), (2, true, 1));
    }

    #[test]
    fn settings_that_cannot_work_are_refused() {
        for changes in [
            json!({"tables": []}),
            json!({"tables": ["a", "A"]}),
            json!({"tables": [ledger::NAME]}),
            json!({"if_table_exists": "merge", "merge_keys": [["id"]]}),
            json!({"if_table_exists": "merge", "merge_keys": [["id"], []]}),
            json!({"merge_keys": [["id"], ["id"]]}),
            json!({"dest_cfg": {"chunk_size": 5}}),
        ] {
            assert_eq!(described(changes).unwrap_err().code, Code::InvalidFunction);
        }
    }
}
