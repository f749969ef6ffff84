//! The arguments of the Python classes. Formats are the runner's business, and do not come here.

use serde::Deserialize;
use serde_json::{Map, Value};
use tabletide_common::descriptor::SlotsInfo;
use tabletide_common::{Code, Context, Result, Timestamp};
use tabletide_connector::config::tolerate_key;

use crate::path::{Pattern, Template};

/// The runner acts on it.
const DROP_METADATA: &str = "tabsdata.src_metadata.drop";

#[derive(Deserialize)]
struct Arguments {
    paths: Vec<String>,
    /// In microseconds since 1970.
    initial_last_modified: Option<i64>,
    #[serde(default, alias = "src_cfg", alias = "dest_cfg")]
    cfg: Map<String, Value>,
}

impl Arguments {
    fn read(settings: &Value) -> Result<Self> {
        let arguments = Self::deserialize(settings)
            .context(Code::InvalidFunction, "the settings are malformed")?;
        if arguments.paths.is_empty() {
            return Err(Code::InvalidFunction.because("paths is empty"));
        }
        Ok(arguments)
    }

    fn warnings(&self, cfg: &str, known: &[&str]) -> Result<Vec<String>> {
        let fix = "Options for parsing and encoding go in format_cfg.";
        let warning = |key: &String| tolerate_key(cfg, key, fix);
        self.cfg.keys().filter(|key| !known.contains(&key.as_str())).map(warning).collect()
    }
}

pub(crate) struct SourceSettings {
    pub(crate) patterns: Vec<Pattern>,
    /// If set, only new files are read, and none older than this.
    pub(crate) since: Option<Timestamp>,
    warnings: Vec<String>,
}

impl SourceSettings {
    pub(crate) fn parse(settings: &Value) -> Result<Self> {
        let given = Arguments::read(settings)?;
        Ok(Self {
            patterns: given.paths.iter().map(|path| Pattern::parse(path)).collect::<Result<_>>()?,
            since: given.initial_last_modified.map(Timestamp),
            warnings: given.warnings("src_cfg", &[DROP_METADATA])?,
        })
    }

    pub(crate) fn describe(self) -> SlotsInfo {
        let slots = self.patterns.iter().map(ToString::to_string).collect();
        SlotsInfo { slots, warnings: self.warnings, ..SlotsInfo::default() }
    }
}

pub(crate) struct DestinationSettings {
    pub(crate) templates: Vec<Template>,
    warnings: Vec<String>,
}

impl DestinationSettings {
    pub(crate) fn parse(settings: &Value) -> Result<Self> {
        let given = Arguments::read(settings)?;
        let mut templates = Vec::new();
        for path in &given.paths {
            let template = Template::parse(path)?;
            if templates.contains(&template) {
                return Err(Code::InvalidFunction
                    .because(format!("{path:?} is named more than once in paths"))
                    .fix("Give each slot a path of its own."));
            }
            templates.push(template);
        }
        Ok(Self { templates, warnings: given.warnings("dest_cfg", &[])? })
    }

    pub(crate) fn describe(self) -> SlotsInfo {
        SlotsInfo {
            slots: self.templates.iter().map(ToString::to_string).collect(),
            appends: !self.templates.iter().all(Template::is_fixed),
            merges: false,
            warnings: self.warnings,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn foreign_keys_warn_and_unknown_ones_are_refused() {
        let source = |cfg| SourceSettings::parse(&json!({"paths": ["a"], "src_cfg": cfg}));
        let warned = source(json!({DROP_METADATA: true, "s3.retries": 1})).unwrap().describe();
        assert_eq!(warned.warnings, ["the src_cfg key \"s3.retries\" has no effect"]);
        assert!(source(json!({"separator": ";"})).is_err());
    }

    #[test]
    fn only_placeholders_append_and_no_path_serves_two_slots() {
        let appends = |paths| {
            let settings = DestinationSettings::parse(&json!({"paths": paths, "dest_cfg": {}}));
            settings.ok().map(|settings| settings.describe().appends)
        };
        assert_eq!(appends(json!(["a", "b"])), Some(false));
        assert_eq!(appends(json!(["a", "${EXEC_PLAN_ID}"])), Some(true));
        assert_eq!(appends(json!(["a", "./a"])), None);
    }
}
