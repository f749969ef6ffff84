use std::fmt;

use tabletide_common::{Code, Result};
use tabletide_connector::identifier::{qualified, unquote};

const MAX_NAME_BYTES: usize = 128;

/// A table's name as the catalog stores it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct TableName {
    /// Empty where the user has left it to the connection.
    pub(crate) schema: String,
    pub(crate) table: String,
}

impl TableName {
    /// Reads a name written as in SQL.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (schema, table) = qualified(text, identifier).ok_or_else(|| {
            Code::InvalidFunction.because(format!("{text:?} is not a table name")).fix(format!(
                "Write TABLE or SCHEMA.TABLE as in SQL, each part at most {MAX_NAME_BYTES} bytes \
                 long and in double quotes where needed."
            ))
        })?;
        Ok(Self { schema: schema.unwrap_or_default(), table })
    }

    /// The name as a session with that current schema understands it.
    pub(crate) fn within(&self, current: &str) -> Self {
        let schema = if self.schema.is_empty() { current } else { &self.schema };
        Self { schema: schema.to_owned(), table: self.table.clone() }
    }

    /// The name for a statement.
    pub(crate) fn sql(&self) -> String {
        format!("{}.{}", quote(&self.schema), quote(&self.table))
    }
}

/// The canonical spelling, with quotes only where they change the meaning.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |name: &str| match identifier(name) {
            Some((read, "")) if read == name => read,
            _ => quote(name),
        };
        if !self.schema.is_empty() {
            write!(f, "{}.", spell(&self.schema))?;
        }
        f.write_str(&spell(&self.table))
    }
}

pub(crate) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The identifier that `text` starts with, and what follows it.
fn identifier(text: &str) -> Option<(String, &str)> {
    let (name, rest) = match text.strip_prefix('"') {
        Some(inside) => {
            let (name, rest) = unquote(inside, '"')?;
            // Db2 ignores trailing blanks.
            (name.trim_end_matches(' ').to_owned(), rest)
        }
        None => {
            let is_letter = |c: char| c.is_ascii_alphabetic() || "$#@".contains(c);
            let end = text.find(|c: char| !(is_letter(c) || c.is_ascii_digit() || c == '_'));
            let (name, rest) = text.split_at(end.unwrap_or(text.len()));
            name.starts_with(is_letter).then(|| (name.to_ascii_uppercase(), rest))?
        }
    };
    ((1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\0')).then_some((name, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_table_become_one() {
        for (text, canonical, sql) in [
            ("cdOrders", "CDORDERS", r#""ME"."CDORDERS""#),
            (r#""SHOP  "."CD#1""#, "SHOP.CD#1", r#""SHOP"."CD#1""#),
            (r#"shop."a ""ñ"".b""""#, r#"SHOP."a ""ñ"".b""""#, r#""SHOP"."a ""ñ"".b""""#),
        ] {
            let name = TableName::parse(text).unwrap();
            assert_eq!((&*name.to_string(), &*name.within("ME").sql()), (canonical, sql));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let long = "x".repeat(129);
        for text in ["", "a.b.c", "a.", "1a", "a b", "\"a", "\"a\"\"", "\"\"", "t; drop", &long] {
            assert!(TableName::parse(text).is_err(), "{text}");
        }
    }
}
