//! The arguments of `PostgresCdcStreamSrc`.

use serde::Deserialize;
use serde_json::Value;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::change::{self, ChangeSettings};

use crate::lsn::Lsn;
use crate::table_name::{MAX_NAME_BYTES, TableName};

pub(crate) const CLASS: &str = "PostgresCdcStreamSrc";

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) shared: ChangeSettings<TableName>,
    pub(crate) slot: String,
    pub(crate) publication: String,
    pub(crate) start: Start,
    /// Whether a missing slot or publication is made.
    pub(crate) may_create: bool,
}

pub(crate) type Start = change::Start<Lsn>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    replication_slot: String,
    replication_slot_behavior: Option<String>,
    publication_name: Option<String>,
}

impl Settings {
    pub(crate) fn parse(settings: &Value) -> Result<Self> {
        let (shared, arguments): (_, Arguments) =
            ChangeSettings::parse(CLASS, settings, TableName::parse)?;
        let slot = slot_name(arguments.replication_slot)?;
        Ok(Self {
            publication: publication_name(arguments.publication_name.unwrap_or(slot.clone()))?,
            slot,
            start: shared.start("an LsnPosition", |given| given["lsn"].as_str().map(str::parse))?,
            may_create: match arguments.replication_slot_behavior.as_deref() {
                None | Some("create") => true,
                Some("reuse") => false,
                Some(other) => {
                    return Err(invalid(format!(
                        "replication_slot_behavior must be \"create\" or \"reuse\", not {other:?}"
                    )));
                }
            },
            shared,
        })
    }
}

fn invalid(cause: String) -> Error {
    Code::InvalidFunction.because(cause)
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
            ("columns_format", json!("rows"), "\"rows\""),
            ("types", json!({"a": "int"}), "\"int\""),
            ("src_cfg", json!({"a": 1}), "unknown key"),
            ("slot", json!("s"), "unknown field"),
        ] {
            let error = with(key, value).unwrap_err();
            assert!(error.cause.contains(named), "{error}");
        }
    }
}
