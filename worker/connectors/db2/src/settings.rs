//! The arguments of `Db2CdcStreamSrc`.

use serde_json::Value;
use tabletide_common::Result;
use tabletide_connector::change::{ChangeSettings, NoArguments, Start};

use crate::name::TableName;
use crate::sequence::Sequence;

pub(crate) const CLASS: &str = "Db2CdcStreamSrc";

#[derive(Debug)]
pub(crate) struct Settings {
    /// Its `tables` are CD tables.
    pub(crate) shared: ChangeSettings<TableName>,
    pub(crate) start: Start<Sequence>,
}

impl Settings {
    pub(crate) fn parse(settings: &Value) -> Result<Self> {
        let (shared, NoArguments {}) = ChangeSettings::parse(CLASS, settings, TableName::parse)?;
        let start = shared.start("a CommitSeqPosition", |at| at["seq"].as_str().map(str::parse))?;
        Ok(Self { shared, start })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_mistake_is_named() {
        for (key, value, named) in [
            ("tables", json!(["s.cdt", "S.\"CDT\""]), "S.CDT twice"),
            ("tables", json!(["a.b.c"]), "not a table name"),
            ("start_from", json!("now"), "CommitSeqPosition"),
            ("start_from", json!({"seq": "12"}), "not a commit sequence"),
            ("replication_slot", json!("s"), "unknown field"),
        ] {
            let mut settings = json!({"tables": ["t"], "start_from": "full"});
            settings[key] = value;
            let error = Settings::parse(&settings).unwrap_err();
            assert!(error.cause.contains(named), "{error}");
        }
    }
}
