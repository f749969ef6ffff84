use std::fmt;

use tabletide_common::{Code, Result};
use tabletide_connector::identifier::{qualified, unquote};

/// Of a database, a table or a column.
pub(crate) const MAX_NAME_CHARS: usize = 64;

/// A table's name as the user wrote it, without the quotes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TableName {
    /// `None` is the connection's database.
    pub(crate) database: Option<String>,
    pub(crate) table: String,
}

impl TableName {
    /// Reads a name written as in SQL, with backticks or double quotes where needed.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let name = qualified(text, identifier).map(|(database, table)| Self { database, table });
        name.ok_or_else(|| {
            Code::InvalidFunction.because(format!("{text:?} is not a table name")).fix(format!(
                "Write table or database.table as in SQL, each part at most {MAX_NAME_CHARS} \
                 characters long and in backticks where needed."
            ))
        })
    }

    /// The table's database, given the connection's.
    pub(crate) fn database_or<'a>(&'a self, default: Option<&'a str>) -> Result<&'a str> {
        self.database.as_deref().or(default).ok_or_else(|| {
            Code::InvalidConnection
                .because(format!("neither the table {self} nor the connection names a database"))
                .fix(format!("Write DATABASE.{self}, or end the connection's uri with /DATABASE."))
        })
    }

    /// The name for a statement.
    pub(crate) fn sql(&self) -> String {
        match &self.database {
            Some(database) => format!("{}.{}", quote(database), quote(&self.table)),
            None => quote(&self.table),
        }
    }
}

/// The canonical spelling, with quotes only where they change the meaning.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |name: &str| match identifier(name) {
            Some((read, "")) if read == name => read,
            _ => quote(name),
        };
        if let Some(database) = &self.database {
            write!(f, "{}.", spell(database))?;
        }
        f.write_str(&spell(&self.table))
    }
}

/// Any name, for a statement.
pub(crate) fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Whether a name may hold the character without quotes.
pub(crate) fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

/// The identifier that `text` starts with, and what follows it.
fn identifier(text: &str) -> Option<(String, &str)> {
    let (name, rest) = match text.chars().next()? {
        mark @ ('`' | '"') => unquote(&text[1..], mark)?,
        _ => {
            let (name, rest) = text.split_at(text.find(|c| !is_plain(c)).unwrap_or(text.len()));
            (name.to_owned(), rest)
        }
    };
    let fits = (1..=MAX_NAME_CHARS).contains(&name.chars().count());
    (fits && !name.contains('\0') && name.trim() == name).then_some((name, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_table_become_one() {
        for (text, canonical) in [
            ("Orders", "Orders"),
            (r#"`shop`."orders""#, "shop.orders"),
            ("Shop.`Order ``Lines``.x`", "Shop.`Order ``Lines``.x`"),
            ("1año$", "1año$"),
        ] {
            let name = TableName::parse(text).unwrap();
            assert_eq!(name.to_string(), canonical);
            assert_eq!(TableName::parse(&name.sql()), Ok(name));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "a.b.c", "a.", "a b", "`a", "``", "t; drop", &"x".repeat(65)] {
            assert!(TableName::parse(text).is_err(), "{text}");
        }
    }
}
