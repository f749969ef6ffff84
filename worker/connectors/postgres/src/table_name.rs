use std::fmt;

use postgres_protocol::escape::escape_identifier;
use tabletide_common::{Code, Result};
use tabletide_connector::identifier::{qualified, unquote};

/// Postgres cuts longer names short without an error.
pub(crate) const MAX_NAME_BYTES: usize = 63;

/// A table's name as the catalog stores it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TableName {
    pub(crate) schema: String,
    pub(crate) table: String,
}

impl TableName {
    /// Reads a name written as in SQL. Without a schema it is in `public`.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (schema, table) = qualified(text, identifier).ok_or_else(|| {
            Code::InvalidFunction.because(format!("{text:?} is not a table name")).fix(format!(
                "Write table or schema.table as in SQL, each part at most {MAX_NAME_BYTES} bytes \
                 long and in double quotes where needed."
            ))
        })?;
        Ok(Self { schema: schema.unwrap_or_else(|| "public".to_owned()), table })
    }

    /// The name for a statement.
    pub(crate) fn sql(&self) -> String {
        format!("{}.{}", escape_identifier(&self.schema), escape_identifier(&self.table))
    }
}

/// The canonical spelling, with quotes only where they change the meaning.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |name: &str| match identifier(name) {
            Some((read, "")) if read == name => read,
            _ => escape_identifier(name),
        };
        write!(f, "{}.{}", spell(&self.schema), spell(&self.table))
    }
}

/// The identifier that `text` starts with, and what follows it.
fn identifier(text: &str) -> Option<(String, &str)> {
    let (name, rest) = match text.strip_prefix('"') {
        Some(inside) => unquote(inside, '"')?,
        None => {
            let is_letter = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
            let end = text.find(|c: char| !(is_letter(c) || c.is_ascii_digit() || c == '$'));
            let (name, rest) = text.split_at(end.unwrap_or(text.len()));
            name.starts_with(is_letter).then(|| (name.to_ascii_lowercase(), rest))?
        }
    };
    ((1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\0')).then_some((name, rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn spellings_of_one_table_become_one() {
        for (text, canonical) in [
            ("Orders", "public.orders"),
            (r#""public"."orders""#, "public.orders"),
            (r#"Shop."Order ""Lines"".x""#, r#"shop."Order ""Lines"".x""#),
            ("año$1", "public.año$1"),
        ] {
            assert_eq!(TableName::parse(text).unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "a.b.c", "a.", "1a", "a b", "\"a", "\"\"", "t; drop", &"x".repeat(64)] {
            assert!(TableName::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn every_accepted_name_survives_printing() {
        for bytes in mutations(&[r#"shop."Order ""Lines""""#, "a.b"], 5000) {
            if let Ok(name) = TableName::parse(&String::from_utf8_lossy(&bytes)) {
                assert_eq!(TableName::parse(&name.sql()).as_ref(), Ok(&name));
                assert_eq!(TableName::parse(&name.to_string()), Ok(name));
            }
        }
    }
}
