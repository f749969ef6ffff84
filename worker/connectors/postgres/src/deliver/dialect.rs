//! Postgres' SQL, and the text format of `COPY`.

use postgres_protocol::escape::{escape_identifier, escape_literal};
use tabletide_connector::sql_destination::{Dialect, Form, Join, Kind, Table, Unfit};

use crate::Postgres;
use crate::table_name::MAX_NAME_BYTES;

impl Dialect for Postgres {
    const HAS_ERAS: bool = true;
    const DEFINES_IN_TRANSACTION: bool = true;
    const TABLE_OPTIONS: &str = "";
    const INSERT_OPTIONS: &str = "OVERRIDING SYSTEM VALUE";
    const UNLESS_RECORDED: &str = "ON CONFLICT DO NOTHING";
    const ROW: [&str; 3] = ["", "\t", "\n"];
    const NULL: &str = "\\N";

    fn identifier(name: &str) -> String {
        escape_identifier(name)
    }

    fn literal(text: &str) -> String {
        escape_literal(text)
    }

    fn check_column_name(name: &str) -> Result<(), String> {
        if name.len() > MAX_NAME_BYTES {
            return Err(format!("is longer than {MAX_NAME_BYTES} bytes, and would be cut short"));
        }
        if name.is_empty() || name.contains('\0') {
            return Err("has a name that Postgres does not allow".to_owned());
        }
        Ok(())
    }

    fn is_same_column(a: &str, b: &str) -> bool {
        a == b
    }

    fn column_type(kind: &Kind, _key_of: Option<usize>) -> String {
        let name = match kind {
            Kind::Boolean => "boolean",
            // An unsigned integer needs the next size.
            Kind::Integer { bytes, signed } => match if *signed { *bytes } else { bytes * 2 } {
                ..=2 => "smallint",
                4 => "integer",
                8 => "bigint",
                _ => "numeric(20, 0)",
            },
            Kind::Float32 => "real",
            Kind::Float64 => "double precision",
            Kind::Decimal { precision, scale } => return format!("numeric({precision}, {scale})"),
            Kind::Null | Kind::Text => "text",
            Kind::Bytes => "bytea",
            Kind::Date => "date",
            Kind::Time(_) => "time",
            Kind::Timestamp { zoned: false, .. } => "timestamp",
            Kind::Timestamp { zoned: true, .. } => "timestamptz",
            Kind::Duration(_) => "interval",
            Kind::List(item) => return Self::column_type(item, None) + "[]",
            Kind::Nested => "jsonb",
        };
        name.to_owned()
    }

    #[inline]
    fn write_value(form: Form, text: &str, out: &mut Vec<u8>) -> Result<(), Unfit> {
        // Without an early exit, the loop is vectorised.
        let is_special = |found, byte| found | (byte == b'\\') | (byte <= b'\r');
        match form {
            Form::Text if text.bytes().fold(false, is_special) => return write_escaped(text, out),
            Form::Bytes => out.push(b'\\'),
            Form::Integer | Form::Plain | Form::Text => {}
        }
        out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    fn same_bytes(a: &str, b: &str) -> String {
        format!(r#"concat({a}) COLLATE "C" = concat({b}) COLLATE "C""#)
    }

    fn update(join: &Join<'_>, assignments: &[(String, String)]) -> String {
        let Join { changed: (changed, alias), read: (read, other), condition } = join;
        let assignments = assignments.iter().map(|(column, value)| format!("{column} = {value}"));
        let assignments = assignments.collect::<Vec<_>>().join(", ");
        format!("UPDATE {changed} {alias} SET {assignments} FROM {read} {other} WHERE {condition}")
    }

    fn temporary_schema(_table: &Table) -> &str {
        "pg_temp"
    }

    fn lock(table: &str, alone: bool) -> Option<String> {
        let mode = if alone { "SHARE ROW EXCLUSIVE" } else { "ROW EXCLUSIVE" };
        Some(format!("LOCK TABLE {table} IN {mode} MODE"))
    }

    fn analyze(table: &str, columns: &str) -> Option<String> {
        Some(format!("ANALYZE {table} ({columns})"))
    }
}

fn write_escaped(text: &str, out: &mut Vec<u8>) -> Result<(), Unfit> {
    for byte in text.bytes() {
        match byte {
            0 => return Err("holds the character U+0000, which Postgres cannot store"),
            b'\\' => out.extend_from_slice(br"\\"),
            b'\t' => out.extend_from_slice(br"\t"),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            _ => out.push(byte),
        }
    }
    Ok(())
}
