//! Settings that mean the same to every connector.

use serde_json::{Map, Number, Value};
use tabletide_common::descriptor::BufferLimits;
use tabletide_common::{Code, Error, Result};

/// Programs written for other implementations carry such keys, so they are not refused.
const TOLERATED_PREFIXES: [&str; 8] =
    ["tabsdata.", "postgres", "mysql", "db2", "kafka", "localfile", "s3", "servicelog"];

/// The warning for a key of `cfg` that has no effect, or `None` if the key must be refused.
pub fn unused_key_warning(cfg: &str, key: &str) -> Option<String> {
    let tolerated = TOLERATED_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
    tolerated.then(|| format!("the {cfg} key {key:?} has no effect"))
}

/// The warning for a key that a source or destination does not know, or else its refusal.
pub fn tolerate_key(cfg: &str, key: &str, fix: &str) -> Result<String> {
    unused_key_warning(cfg, key).ok_or_else(|| {
        Code::InvalidFunction.because(format!("{cfg} has the unknown key {key:?}")).fix(fix)
    })
}

/// A stream source's `src_cfg`.
#[derive(Debug, Default)]
pub struct SourceConfig {
    pub buffer: BufferLimits,
    pub warnings: Vec<String>,
}

impl SourceConfig {
    /// `family` is the word after `tabsdata.` in this source's keys, such as `cdc`.
    pub fn read(family: &str, src_cfg: &Map<String, Value>) -> Result<Self> {
        let prefix = format!("tabsdata.{family}.buffer.");
        let fix = format!("The keys are {prefix}max_rows, .max_bytes and .max_secs.");
        let mut config = Self::default();
        for (key, value) in src_cfg {
            let number = number(value);
            let count = || {
                let count = number.as_ref().and_then(Number::as_u64).filter(|count| *count >= 1);
                count.ok_or_else(|| bad_value(key, "a whole number of at least 1", value))
            };
            match key.strip_prefix(&prefix) {
                Some("max_rows") => config.buffer.max_rows = Some(count()?),
                Some("max_bytes") => config.buffer.max_bytes = count()?,
                Some("max_secs") => {
                    let secs = number.as_ref().and_then(Number::as_f64);
                    let secs = secs.filter(|secs| *secs > 0.0 && *secs <= 1e9);
                    let expected = "a number above 0 and at most 1e9";
                    config.buffer.max_secs =
                        Some(secs.ok_or_else(|| bad_value(key, expected, value))?);
                }
                _ => config.warnings.push(tolerate_key("src_cfg", key, &fix)?),
            }
        }
        Ok(config)
    }
}

/// Settings often come from the environment or a properties file, and so as text.
fn number(value: &Value) -> Option<Number> {
    match value {
        Value::String(text) => text.trim().parse().ok(),
        _ => value.as_number().cloned(),
    }
}

fn bad_value(key: &str, expected: &str, value: &Value) -> Error {
    Code::InvalidFunction.because(format!("src_cfg: {key} must be {expected}, not {value}"))
}

/// The columns that `types=` asks to read as text.
#[derive(Clone, Debug, Default)]
pub struct TextColumns(Vec<String>);

impl TextColumns {
    pub fn read(types: &Map<String, Value>) -> Result<Self> {
        match types.iter().find(|(_, wanted)| *wanted != "string") {
            None => Ok(Self(types.keys().cloned().collect())),
            Some((column, wanted)) => Err(Code::InvalidFunction
                .because(format!("types asks for {column:?} as {wanted}"))
                .fix("The only type that a column can be read as is \"string\".")),
        }
    }

    /// `path` is the column's full name, such as `[schema, table, column]`.
    pub fn contains(&self, path: &[&str]) -> bool {
        self.0.iter().any(|key| names(key, path))
    }

    /// A warning for each key that names none of the columns at `paths`.
    pub fn unused(&self, paths: &[[&str; 3]]) -> Vec<String> {
        let unused = self.0.iter().filter(|key| !paths.iter().any(|path| names(key, path)));
        unused
            .map(|key| {
                format!(
                    "types names {key:?}, which is no column of the tables. Check its spelling."
                )
            })
            .collect()
    }
}

fn names(key: &str, path: &[&str]) -> bool {
    (0..path.len()).any(|start| path[start..].join(".") == key)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn config(src_cfg: Value) -> Result<SourceConfig> {
        SourceConfig::read("cdc", src_cfg.as_object().unwrap())
    }

    #[test]
    fn buffer_keys_are_read_and_foreign_keys_warn() {
        let config = config(json!({
            "tabsdata.cdc.buffer.max_rows": 10,
            "tabsdata.cdc.buffer.max_secs": 0.5,
            "tabsdata.kafka.buffer.max_rows": 1,
            "postgres.fetch_size": 7,
        }))
        .unwrap();
        let expected =
            BufferLimits { max_rows: Some(10), max_secs: Some(0.5), max_bytes: 32 << 20 };
        assert_eq!(config.buffer, expected);
        assert_eq!(config.warnings.len(), 2);
    }

    #[test]
    fn a_limit_may_be_text() {
        let config = config(json!({
            "tabsdata.cdc.buffer.max_bytes": "1024",
            "tabsdata.cdc.buffer.max_secs": "2.5",
        }));
        let expected = BufferLimits { max_rows: None, max_secs: Some(2.5), max_bytes: 1024 };
        assert_eq!(config.unwrap().buffer, expected);
    }

    #[test]
    fn unknown_keys_and_bad_values_are_refused() {
        for src_cfg in [
            json!({"max_rows": 1}),
            json!({"tabsdata.cdc.buffer.max_rows": 0}),
            json!({"tabsdata.cdc.buffer.max_bytes": true}),
            json!({"tabsdata.cdc.buffer.max_bytes": "1 MiB"}),
            json!({"tabsdata.cdc.buffer.max_rows": "1.5"}),
            json!({"tabsdata.cdc.buffer.max_secs": "NaN"}),
            json!({"tabsdata.cdc.buffer.max_secs": 1e300}),
        ] {
            assert_eq!(config(src_cfg).unwrap_err().code, Code::InvalidFunction);
        }
    }

    #[test]
    fn text_columns_match_any_suffix_of_the_full_name() {
        let types = json!({"a": "string", "t.b": "string", "s.u.c": "string"});
        let columns = TextColumns::read(types.as_object().unwrap()).unwrap();
        assert!(columns.contains(&["s", "u", "a"]) && columns.contains(&["s", "t", "b"]));
        assert!(columns.contains(&["s", "u", "c"]) && !columns.contains(&["s", "u", "b"]));
        assert_eq!(columns.unused(&[["s", "t", "a"], ["s", "t", "b"]]).len(), 1);
        assert!(TextColumns::read(json!({"a": "int"}).as_object().unwrap()).is_err());
    }
}
