//! MySQL's SQL. A bulk load is an `INSERT` of many rows: servers refuse `LOAD DATA LOCAL` by
//! default, and where they allow it, it skips duplicates and mends bad values with a mere warning.

use tabletide_connector::sql_destination::{Dialect, Form, Join, Kind, Table, Unfit};

use crate::MySql;
use crate::table_name::{MAX_NAME_CHARS, quote};

/// What all the columns of an InnoDB index may take together.
const MAX_KEY_BYTES: usize = 3072;
const MAX_DECIMAL_SCALE: u8 = 30;

impl Dialect for MySql {
    const HAS_ERAS: bool = false;
    const DEFINES_IN_TRANSACTION: bool = false;
    const TABLE_OPTIONS: &str = "ENGINE = InnoDB";
    const INSERT_OPTIONS: &str = "";
    const UNLESS_RECORDED: &str = "ON DUPLICATE KEY UPDATE delivery = delivery";
    const ROW: [&str; 3] = ["(", ",", "),"];
    const NULL: &str = "NULL";

    fn identifier(name: &str) -> String {
        quote(name)
    }

    fn literal(text: &str) -> String {
        let mut out = Vec::new();
        write_quoted(text, &mut out);
        String::from_utf8_lossy(&out).into_owned()
    }

    fn check_column_name(name: &str) -> Result<(), String> {
        if name.chars().count() > MAX_NAME_CHARS {
            return Err(format!("is longer than {MAX_NAME_CHARS} characters"));
        }
        let is_allowed = |character| ('\u{1}'..='\u{FFFF}').contains(&character);
        if name.is_empty() || name.ends_with(' ') || !name.chars().all(is_allowed) {
            return Err("has a name that MySQL does not allow".to_owned());
        }
        Ok(())
    }

    fn is_same_column(a: &str, b: &str) -> bool {
        a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
    }

    fn column_type(kind: &Kind, key_of: Option<usize>) -> String {
        match (kind, key_of.map(|columns| MAX_KEY_BYTES / columns)) {
            (Kind::Boolean, _) => "boolean".into(),
            (Kind::Integer { bytes, signed }, _) => {
                let name = match bytes {
                    1 => "tinyint",
                    2 => "smallint",
                    4 => "int",
                    _ => "bigint",
                };
                if *signed { name.into() } else { format!("{name} unsigned") }
            }
            (Kind::Float32, _) => "float".into(),
            (Kind::Float64, _) => "double".into(),
            (Kind::Decimal { precision, scale: scale @ ..=MAX_DECIMAL_SCALE }, _) => {
                format!("decimal({precision}, {scale})")
            }
            // The one collation that tells `a`, `A` and `a ` apart.
            (Kind::Null | Kind::Text | Kind::Decimal { .. }, Some(bytes)) => {
                format!("varchar({}) COLLATE utf8mb4_0900_bin", bytes / 4)
            }
            (Kind::Null | Kind::Text | Kind::Decimal { .. }, None) => {
                "longtext CHARACTER SET utf8mb4".into()
            }
            (Kind::Bytes, Some(bytes)) => format!("varbinary({bytes})"),
            (Kind::Bytes, None) => "longblob".into(),
            (Kind::Date, _) => "date".into(),
            (Kind::Time(_) | Kind::Duration(_), _) => "time(6)".into(),
            // A `timestamp` has only the years 1970 to 2038.
            (Kind::Timestamp { .. }, _) => "datetime(6)".into(),
            (Kind::List(_) | Kind::Nested, _) => "json".into(),
        }
    }

    #[inline]
    fn write_value(form: Form, text: &str, out: &mut Vec<u8>) -> Result<(), Unfit> {
        match form {
            // In quotes, a `bit` column would take the digits for its bytes.
            Form::Integer => out.extend_from_slice(text.as_bytes()),
            Form::Bytes => {
                out.push(b'x');
                write_quoted(text.trim_start_matches("\\x"), out);
            }
            Form::Plain | Form::Text => write_quoted(text, out),
        }
        Ok(())
    }

    fn same_bytes(a: &str, b: &str) -> String {
        format!("CAST({a} AS BINARY) = CAST({b} AS BINARY)")
    }

    fn update(join: &Join<'_>, assignments: &[(String, String)]) -> String {
        let Join { changed: (changed, alias), read: (read, other), condition } = join;
        let assign = |(column, value): &(String, String)| format!("{alias}.{column} = {value}");
        let assignments = assignments.iter().map(assign).collect::<Vec<_>>().join(", ");
        format!("UPDATE {changed} {alias} JOIN {read} {other} ON {condition} SET {assignments}")
    }

    fn temporary_schema(table: &Table) -> &str {
        &table.schema
    }
}

/// Relies on the session's pinned `sql_mode` and character set.
fn write_quoted(text: &str, out: &mut Vec<u8>) {
    let mut rest = text.as_bytes();
    out.push(b'\'');
    while let Some(place) = memchr::memchr2(b'\'', b'\\', rest) {
        out.extend_from_slice(&rest[..=place]);
        out.push(rest[place]);
        rest = &rest[place + 1..];
    }
    out.extend_from_slice(rest);
    out.push(b'\'');
}
