//! One query of a source, and what its result must look like.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use tabletide_common::{Code, Error, Result};

use super::Template;

/// The override that makes the connector read a column as text. The runner applies all others.
const TEXT: &str = "String";
const TITLE_CHARS: usize = 60;

/// Shown as `query 2`.
#[derive(Debug)]
pub struct Query {
    pub slot: usize,
    pub template: Template,
    /// The name of the type that `schema_overrides` gives a column.
    pub(super) overrides: BTreeMap<String, String>,
}

impl Query {
    /// Tells it from the queries of other functions too, by how its text starts.
    pub fn title(&self) -> String {
        let names: Vec<_> = self.template.names().collect();
        let text = self.template.render(|place| format!(":{}", names[place]));
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let more = if text.chars().count() > TITLE_CHARS { "…" } else { "" };
        format!("{self}: {text:.TITLE_CHARS$}{more}")
    }

    pub fn reads_as_text(&self, column: &str) -> bool {
        self.overrides.get(column).is_some_and(|wanted| wanted == TEXT)
    }

    /// Checks that a result with these columns makes a frame, to which the overrides apply.
    pub fn check_columns(&self, columns: &[impl AsRef<str>]) -> Result<()> {
        if columns.is_empty() {
            return Err(Code::InvalidQuery
                .because("it returns no columns")
                .fix("A source only reads: use a SELECT."));
        }
        let columns: Vec<_> = columns.iter().map(AsRef::as_ref).collect();
        let mut names = HashSet::new();
        if let Some(repeated) = columns.iter().find(|name| !names.insert(**name)) {
            return Err(Code::InvalidQuery
                .because(format!("it returns more than one column named {repeated:?}"))
                .fix("List the columns, and give each its own name with AS."));
        }
        match self.overrides.keys().find(|name| !names.contains(name.as_str())) {
            Some(name) => Err(Code::InvalidQuery
                .because(format!("schema_overrides names {name:?}, which it does not return"))
                .fix(format!("Its columns are {}.", columns.join(", ")))),
            None => Ok(()),
        }
    }

    /// For a value that has no Arrow form. `reason` completes "a value …".
    #[cold]
    pub fn value_error(&self, column: &str, reason: &str) -> Error {
        Code::Value.because(format!("a value of column {column:?} {reason}")).fix(format!(
            "Read the column as text: put {{{column:?}: String}} in the source's schema_overrides, \
             in the place of {self}. Or leave such values out in the query."
        ))
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "query {}", self.slot + 1)
    }
}
