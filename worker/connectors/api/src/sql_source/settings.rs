//! The arguments of `PostgresSrc` and `MySQLSrc`, and the values that a run gives each `:name`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value};
use tabletide_common::descriptor::SlotsInfo;
use tabletide_common::{Code, Context, Result, limits};

use super::{Dialect, Parameter, Query, Template};
use crate::config::tolerate_key;
use crate::{Check, FetchOutput, Fetched};

const QUERY_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct SqlSource {
    pub queries: Vec<Query>,
    initial_values: BTreeMap<String, Parameter>,
    config_warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Arguments {
    queries: Vec<String>,
    schema_overrides: Vec<BTreeMap<String, String>>,
    initial_values: Map<String, Value>,
    src_cfg: Map<String, Value>,
}

impl SqlSource {
    pub fn parse(settings: &Value, dialect: Dialect) -> Result<Self> {
        let Arguments { queries, schema_overrides, initial_values, src_cfg } =
            Arguments::deserialize(settings).context(Code::InvalidFunction, "the source")?;
        if !(1..=limits::FUNCTION_TABLES).contains(&queries.len()) {
            let most = limits::FUNCTION_TABLES;
            return Err(Code::InvalidFunction.because(format!("give 1 to {most} queries")));
        }
        let query = |slot, sql: &str| {
            limits::check_size("its text", sql.len(), QUERY_BYTES)?;
            if sql.contains('\0') {
                return Err(Code::InvalidQuery.because("it holds a NUL character"));
            }
            let template = Template::parse(sql, dialect, |name| initial_values.contains_key(name))?;
            let overrides = schema_overrides.get(slot).cloned().unwrap_or_default();
            Ok(Query { slot, template, overrides })
        };
        let queries = queries.iter().enumerate().map(|(slot, sql)| {
            query(slot, sql).map_err(|error| error.about(format!("query {}", slot + 1)))
        });
        let values =
            initial_values.iter().map(|(name, value)| Ok((name.clone(), read(name, value)?)));
        let fix = "This source has no such settings; the driver's go in conn_cfg.";
        let warnings = src_cfg.keys().map(|key| tolerate_key("src_cfg", key, fix));
        Ok(Self {
            queries: queries.collect::<Result<_>>()?,
            initial_values: values.collect::<Result<_>>()?,
            config_warnings: warnings.collect::<Result<_>>()?,
        })
    }

    /// The sources that `connection check` can try. Any other is added to `checks` as a problem.
    pub fn to_check(sources: &[Value], dialect: Dialect, checks: &mut Vec<Check>) -> Vec<Self> {
        let parsed = sources.iter().map(|settings| Self::parse(settings, dialect));
        let mut report = |error| checks.push(Check::new("source", Err(error)));
        parsed.filter_map(|source| source.map_err(&mut report).ok()).collect()
    }

    pub fn describe(&self) -> SlotsInfo {
        let used = self.names();
        // An earlier version of the function may have set the attribute, so this is no error.
        let unset = used.iter().filter(|name| !self.initial_values.contains_key(**name));
        let unset = unset.map(|name| {
            format!("initial_values lacks {name:?}, so a run fails unless that attribute is set")
        });
        let unused = self.initial_values.keys().filter(|name| !used.contains(name.as_str()));
        let unused =
            unused.map(|name| format!("initial_values has {name:?}, but no query uses :{name}"));
        SlotsInfo {
            slots: self.queries.iter().map(ToString::to_string).collect(),
            warnings: self.config_warnings.iter().cloned().chain(unset).chain(unused).collect(),
            ..SlotsInfo::default()
        }
    }

    /// For each query, the value at each place of its template.
    ///
    /// To `ctx.get_attr`, an attribute that is `None` is one that is unset, and so it is here. That
    /// starts an incremental load over, so the run's log says it.
    pub async fn bind(
        &self,
        attributes: &Map<String, Value>,
        output: &FetchOutput,
    ) -> Result<Vec<Vec<Parameter>>> {
        for name in self.names() {
            let initial = self.initial_values.get(name).filter(|value| **value != Parameter::Null);
            if initial.is_some() && attributes.get(name) == Some(&Value::Null) {
                let line =
                    format!("the attribute {name:?} is None, so :{name} is its initial value");
                output.send(Fetched::Warning(line)).await?;
            }
        }
        let values = |query: &Query| {
            let values = query.template.names().map(|name| self.value(name, attributes));
            values.collect::<Result<_>>().map_err(|error| error.about(query))
        };
        self.queries.iter().map(values).collect()
    }

    /// Values with which to try a query outside a run: the initial ones, else null.
    pub fn trial_values(&self, query: &Query) -> Vec<Parameter> {
        let value = |name| self.initial_values.get(name).cloned().unwrap_or(Parameter::Null);
        query.template.names().map(value).collect()
    }

    fn value(&self, name: &str, attributes: &Map<String, Value>) -> Result<Parameter> {
        match (attributes.get(name), self.initial_values.get(name)) {
            (None | Some(Value::Null), Some(initial)) => Ok(initial.clone()),
            (Some(attribute), _) => read(name, attribute),
            (None, None) => {
                Err(Code::InvalidQuery.because(format!(":{name} has no value")).fix(format!(
                    "Give the source initial_values={{{name:?}: ...}}. It serves until the \
                     function calls ctx.set_attr({name:?}, ...)."
                )))
            }
        }
    }

    fn names(&self) -> BTreeSet<&str> {
        self.queries.iter().flat_map(|query| query.template.names()).collect()
    }
}

fn read(name: &str, value: &Value) -> Result<Parameter> {
    Parameter::from_attribute(value).ok_or_else(|| {
        Code::InvalidFunction.because(format!("the value of :{name} cannot be bound: {value}"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(settings: Value) -> Result<SqlSource> {
        SqlSource::parse(&settings, Dialect::Postgres)
    }

    #[tokio::test]
    async fn an_attribute_outranks_the_initial_value_unless_it_is_none() {
        let source = parse(json!({
            "queries": ["SELECT :set, :unset, :none, :only_none, :set"],
            "initial_values": {"set": 1, "unset": 2, "none": 3},
        }))
        .unwrap();
        let (output, mut log) = FetchOutput::channel();
        let attributes = json!({"set": 0, "none": null, "only_none": null});
        let bound = source.bind(attributes.as_object().unwrap(), &output).await.unwrap();
        let int = Parameter::Int;
        assert_eq!(bound, [[int(0), int(2), int(3), Parameter::Null, int(0)]]);
        assert!(matches!(log.try_recv(), Ok(Fetched::Warning(line)) if line.contains(":none ")));
        assert!(log.is_empty());

        let missing = source.bind(&Map::new(), &output).await.unwrap_err();
        assert_eq!(missing.cause, "query 1: :only_none has no value");
    }

    #[test]
    fn registration_warns_of_what_has_no_effect_or_no_value() {
        let source = parse(json!({
            "queries": ["SELECT 1", "SELECT :since"],
            "initial_values": {"sinse": 1},
            "src_cfg": {"tabsdata.chunk_size": 1},
        }));
        let SlotsInfo { slots, warnings, .. } = source.unwrap().describe();
        assert_eq!(slots, ["query 1", "query 2"]);
        assert_eq!(warnings.len(), 3);
        for (warning, named) in warnings.iter().zip(["chunk_size", "lacks \"since\"", ":sinse"]) {
            assert!(warning.contains(named), "{warning}");
        }
    }

    #[test]
    fn each_mistake_is_named() {
        let longest = format!("SELECT{}1", " ".repeat(QUERY_BYTES - 7));
        parse(json!({"queries": [longest]})).unwrap();
        for (settings, named) in [
            (json!({"queries": []}), "1 to 1000"),
            (json!({"queries": ["SELECT 1", longest + "0"]}), "query 2: its text is larger"),
            (json!({"queries": ["SELECT '\0'"]}), "NUL"),
            (json!({"queries": ["SELECT 1"], "src_cfg": {"a": 1}}), "unknown key"),
            (json!({"queries": ["SELECT 1"], "initial_values": {"a": [1]}}), ":a"),
        ] {
            let error = parse(settings).unwrap_err();
            assert!(error.cause.contains(named), "{error}");
        }
    }
}
