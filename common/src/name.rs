use std::fmt;

use crate::{Code, Result};

const MAX_NAME_CHARS: usize = 64;

/// Checks the name of a collection, function or table; `kind` says which, for the error.
pub fn check_name(kind: &str, name: &str) -> Result<()> {
    let well_formed = name.len() <= MAX_NAME_CHARS
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if well_formed {
        return Ok(());
    }
    let shown: String = name.chars().take(2 * MAX_NAME_CHARS).collect();
    Err(Code::InvalidArgument.because(format!("{shown:?} is not a valid {kind} name")).fix(
        format!("Use a letter, then letters, digits or `_`; at most {MAX_NAME_CHARS} characters."),
    ))
}

/// A function or table with its collection. Also the stored message of the same name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Name {
    #[prost(string, tag = "1")]
    pub collection: String,
    #[prost(string, tag = "2")]
    pub local: String,
}

impl Name {
    pub fn new(collection: impl Into<String>, local: impl Into<String>) -> Self {
        Self { collection: collection.into(), local: local.into() }
    }

    /// Reads `[collection/]table`. A bare table belongs to `collection`.
    pub fn parse_table(text: &str, collection: &str) -> Result<Self> {
        let (collection, local) = text.split_once('/').unwrap_or((collection, text));
        check_name("collection", collection)?;
        check_name("table", local)?;
        Ok(Self::new(collection, local))
    }

    /// The flags that pick this function or table on the command line.
    pub fn flags(&self) -> String {
        format!("--coll {} --name {}", self.collection, self.local)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.collection, self.local)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_names_pass() {
        for good in ["a", "Orders_2", &"x".repeat(64)] {
            assert!(check_name("table", good).is_ok(), "{good}");
        }
        for bad in ["", "_a", "1a", "a-b", "a b", "é", "../a", &"x".repeat(65)] {
            assert!(check_name("table", bad).is_err(), "{bad}");
        }
    }
}
