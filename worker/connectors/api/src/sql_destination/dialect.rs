//! How one database spells what the others spell otherwise.

use super::{Form, Kind, Table, Unfit};

pub trait Dialect: 'static {
    /// Whether a year before 1 is written with `BC`. Without, years are 0 to 9999.
    const HAS_ERAS: bool;
    /// Whether a transaction can create and alter tables. Elsewhere that would commit it.
    const DEFINES_IN_TRANSACTION: bool;
    /// Ends a `CREATE TABLE`.
    const TABLE_OPTIONS: &str;
    /// Follows the columns of an `INSERT`, so that identity columns take the given values.
    const INSERT_OPTIONS: &str;
    /// Ends an `INSERT` into the ledger, so that it leaves an existing row as it is.
    const UNLESS_RECORDED: &str;
    /// What comes before a row of a bulk load, between its values, and after it.
    const ROW: [&str; 3];
    /// Null in a bulk load.
    const NULL: &str;

    fn identifier(name: &str) -> String;

    fn literal(text: &str) -> String;

    /// Refuses a name that the server would change without an error.
    fn check_column_name(name: &str) -> Result<(), String>;

    fn is_same_column(a: &str, b: &str) -> bool;

    /// The type of a new column. `key_of` is the number of columns of the key that it is part of.
    fn column_type(kind: &Kind, key_of: Option<usize>) -> String;

    /// Writes one value of a bulk load.
    fn write_value(form: Form, text: &str, out: &mut Vec<u8>) -> Result<(), Unfit>;

    /// The condition that two values of one type are spelled alike, whatever their collation.
    fn same_bytes(a: &str, b: &str) -> String;

    /// Sets quoted columns of [`Join::changed`] to expressions.
    fn update(join: &Join<'_>, assignments: &[(String, String)]) -> String;

    /// The schema for a temporary table that serves `table`.
    fn temporary_schema(table: &Table) -> &str;

    /// Keeps the table's definition as it is until the commit, and if `alone`, other writers out.
    fn lock(_table: &str, _alone: bool) -> Option<String> {
        None
    }

    /// Tells the planner what a temporary table holds in these columns.
    fn analyze(_table: &str, _columns: &str) -> Option<String> {
        None
    }

    fn table(table: &Table) -> String {
        format!("{}.{}", Self::identifier(&table.schema), Self::identifier(&table.name))
    }

    fn identifiers<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
        names.into_iter().map(Self::identifier).collect::<Vec<_>>().join(", ")
    }
}

/// Two tables, each quoted and with its alias, and the condition on their rows.
pub struct Join<'a> {
    pub changed: (&'a str, &'a str),
    pub read: (&'a str, &'a str),
    pub condition: &'a str,
}
