//! The arguments that every source of changes has.

use std::collections::HashSet;
use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tabletide_common::descriptor::StreamSourceInfo;
use tabletide_common::{Code, Context, Error, Result, limits};

use super::Format;
use crate::config::{SourceConfig, TextColumns};

/// `N` is the connector's table name, which prints in its canonical spelling.
#[derive(Debug)]
pub struct ChangeSettings<N> {
    pub tables: Vec<N>,
    pub format: Format,
    pub text_columns: TextColumns,
    pub config: SourceConfig,
    start_from: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start<P> {
    Full,
    Tail,
    Head,
    At(P),
}

/// For a source that has no arguments of its own.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoArguments {}

#[derive(Deserialize)]
struct Arguments {
    tables: Vec<String>,
    start_from: Value,
    columns_format: Option<String>,
    flatten_columns: Option<bool>,
    src_cfg: Option<Map<String, Value>>,
    types: Option<Map<String, Value>>,
    #[serde(flatten)]
    own: Map<String, Value>,
}

impl<N: Display> ChangeSettings<N> {
    /// Returns the shared arguments of `class`, and all others as an `A`.
    pub fn parse<A: DeserializeOwned>(
        class: &str,
        settings: &Value,
        table_name: impl Fn(&str) -> Result<N>,
    ) -> Result<(Self, A)> {
        let arguments = Arguments::deserialize(settings).context(Code::InvalidFunction, class)?;
        let own = A::deserialize(Value::Object(arguments.own));
        let shared = Self {
            tables: tables(&arguments.tables, table_name)?,
            format: Format::new(
                arguments.columns_format.as_deref().unwrap_or("columns"),
                arguments.flatten_columns.unwrap_or(true),
            )?,
            text_columns: TextColumns::read(&arguments.types.unwrap_or_default())?,
            config: SourceConfig::read("cdc", &arguments.src_cfg.unwrap_or_default())?,
            start_from: arguments.start_from,
        };
        Ok((shared, own.context(Code::InvalidFunction, class)?))
    }

    /// `position` gives `None` for a value that is none of `positions`, such as `an LsnPosition`.
    pub fn start<P>(
        &self,
        positions: &str,
        position: impl FnOnce(&Value) -> Option<Result<P>>,
    ) -> Result<Start<P>> {
        let given = &self.start_from;
        match given.as_str() {
            Some("full") => Ok(Start::Full),
            Some("tail") => Ok(Start::Tail),
            Some("head") => Ok(Start::Head),
            _ => position(given).map(|position| position.map(Start::At)).unwrap_or_else(|| {
                Err(invalid(format!(
                    "start_from must be \"full\", \"tail\", \"head\" or {positions}, not {given}"
                )))
            }),
        }
    }

    /// The connector adds what it alone knows.
    pub fn info(&self) -> StreamSourceInfo {
        StreamSourceInfo {
            slots: self.tables.iter().map(ToString::to_string).collect(),
            buffer: self.config.buffer,
            warnings: self.config.warnings.clone(),
            ..StreamSourceInfo::default()
        }
    }
}

fn tables<N: Display>(names: &[String], parse: impl Fn(&str) -> Result<N>) -> Result<Vec<N>> {
    if !(1..=limits::FUNCTION_TABLES).contains(&names.len()) {
        return Err(invalid(format!("tables must name 1 to {} tables", limits::FUNCTION_TABLES)));
    }
    let tables = names.iter().map(|name| parse(name)).collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    if let Some(repeated) = tables.iter().find(|table| !seen.insert(table.to_string())) {
        return Err(invalid(format!("tables names {repeated} twice")));
    }
    Ok(tables)
}

fn invalid(cause: String) -> Error {
    Code::InvalidFunction.because(cause)
}
