//! The arguments of `PostgresCdcStreamSrc`.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Map, Value};
use tabletide_common::{Code, Context, Error, Result, limits};
use tabletide_connector::change::check_format;
use tabletide_connector::config::{SourceConfig, TextColumns};

use crate::lsn::Lsn;
use crate::table_name::{MAX_NAME_BYTES, TableName};

pub(crate) const CLASS: &str = "PostgresCdcStreamSrc";

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) tables: Vec<TableName>,
    pub(crate) slot: String,
    pub(crate) publication: String,
    pub(crate) start: Start,
    /// Whether a missing slot or publication is made.
    pub(crate) may_create: bool,
    pub(crate) text_columns: TextColumns,
    pub(crate) config: SourceConfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    Full,
    Tail,
    Head,
    At(Lsn),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    tables: Vec<String>,
    replication_slot: String,
    start_from: Value,
    replication_slot_behavior: Option<String>,
    publication_name: Option<String>,
    columns_format: Option<String>,
    flatten_columns: Option<bool>,
    src_cfg: Option<Map<String, Value>>,
    types: Option<Map<String, Value>>,
}

impl Settings {
    pub(crate) fn parse(settings: &Value) -> Result<Self> {
        let arguments = Arguments::deserialize(settings).context(Code::InvalidFunction, CLASS)?;
        check_format(
            arguments.columns_format.as_deref().unwrap_or("columns"),
            arguments.flatten_columns.unwrap_or(true),
        )?;
        let slot = slot_name(arguments.replication_slot)?;
        Ok(Self {
            tables: tables(&arguments.tables)?,
            publication: publication_name(arguments.publication_name.unwrap_or(slot.clone()))?,
            slot,
            start: start(&arguments.start_from)?,
            may_create: match arguments.replication_slot_behavior.as_deref() {
                None | Some("create") => true,
                Some("reuse") => false,
                Some(other) => {
                    return Err(invalid(format!(
                        "replication_slot_behavior must be \"create\" or \"reuse\", not {other:?}"
                    )));
                }
            },
            text_columns: TextColumns::read(&arguments.types.unwrap_or_default())?,
            config: SourceConfig::read("cdc", &arguments.src_cfg.unwrap_or_default())?,
        })
    }
}

fn invalid(cause: String) -> Error {
    Code::InvalidFunction.because(cause)
}

fn tables(names: &[String]) -> Result<Vec<TableName>> {
    if !(1..=limits::FUNCTION_TABLES).contains(&names.len()) {
        return Err(invalid(format!("tables must name 1 to {} tables", limits::FUNCTION_TABLES)));
    }
    let tables = names.iter().map(|name| TableName::parse(name)).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    if let Some(repeated) = tables.iter().find(|table| !seen.insert(*table)) {
        return Err(invalid(format!("tables names {repeated} twice")));
    }
    Ok(tables)
}

fn slot_name(name: String) -> Result<String> {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(name);
    }
    Err(invalid(format!("{name:?} cannot be the name of a replication slot"))
        .fix(format!("Use 1 to {MAX_NAME_BYTES} lower-case letters, digits and underscores.")))
}

fn publication_name(name: String) -> Result<String> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\0') {
        return Ok(name);
    }
    Err(invalid(format!("{name:?} cannot be the name of a publication"))
        .fix(format!("Use 1 to {MAX_NAME_BYTES} bytes of text.")))
}

fn start(start_from: &Value) -> Result<Start> {
    match (start_from.as_str(), start_from["lsn"].as_str()) {
        (Some("full"), _) => Ok(Start::Full),
        (Some("tail"), _) => Ok(Start::Tail),
        (Some("head"), _) => Ok(Start::Head),
        (_, Some(lsn)) => lsn.parse().map(Start::At),
        _ => Err(invalid(format!(
            "start_from must be \"full\", \"tail\", \"head\" or an LsnPosition, not {start_from}"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with(key: &str, value: Value) -> Result<Settings> {
        let mut settings = json!({"tables": ["t"], "replication_slot": "s", "start_from": "full"});
        settings[key] = value;
        Settings::parse(&settings)
    }

    #[test]
    fn defaults_follow_the_slot() {
        let settings = with("start_from", json!({"lsn": "0/10"})).unwrap();
        assert_eq!(settings.start, Start::At(Lsn(16)));
        assert_eq!((settings.publication.as_str(), settings.may_create), ("s", true));
    }

    #[test]
    fn each_mistake_is_named() {
        for (key, value, named) in [
            ("tables", json!([]), "1 to 1000"),
            ("tables", json!(["t", "public.T"]), "public.t twice"),
            ("replication_slot", json!("My-Slot"), "My-Slot"),
            ("publication_name", json!(""), "publication"),
            ("start_from", json!("now"), "start_from"),
            ("start_from", json!({"lsn": "12"}), "not an LSN"),
            ("replication_slot_behavior", json!("drop"), "\"drop\""),
            ("columns_format", json!("struct"), "\"struct\" is not supported"),
            ("flatten_columns", json!(false), "flatten_columns=False"),
            ("types", json!({"a": "int"}), "\"int\""),
            ("src_cfg", json!({"a": 1}), "unknown key"),
            ("slot", json!("s"), "unknown field"),
        ] {
            let error = with(key, value).unwrap_err();
            assert!(error.cause.contains(named), "{error}");
        }
    }
}
