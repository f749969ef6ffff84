//! Which columns of a source table are read, and where its CD table has them.

use std::mem::discriminant;

use tabletide_common::{Code, Error, Result};
use tabletide_connector::change::{self, BadValue, SourceColumn};
use tabletide_connector::config::TextColumns;

use crate::control::{Capture, Registration};
use crate::name::quote;
use crate::odbc::{Cell, Described, Fetch, Row};
use crate::types::{Decoder, Kind, Reason};

#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) registration: Registration,
    /// Those that the CD table has values of, in the source table's order.
    columns: Vec<Column>,
    /// One for each column that is left out.
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug)]
struct Column {
    name: String,
    source_type: String,
    kind: Kind,
    fetch: Fetch,
    is_key: bool,
    /// The CD column with its value from before an update.
    before: Option<String>,
}

impl Table {
    pub(crate) fn read(capture: &Capture<'_>, registration: &Registration) -> Result<Self> {
        registration.check(capture)?;
        capture.check_access(&registration.cd.sql(), "SELECT")?;
        let session = &capture.session;
        let (source, cd) =
            (session.columns(&registration.source)?, session.columns(&registration.cd)?);
        let key = session.primary_key(&registration.source)?;
        let table = Self::new(registration.clone(), &source, &cd, &key)?;
        match registration.splits_updates {
            true => Ok(table),
            false => table.check_old_keys(capture).map(|()| table),
        }
    }

    fn new(
        registration: Registration,
        source: &[Described],
        cd: &[Described],
        key: &[String],
    ) -> Result<Self> {
        let mut table = Self { registration, columns: Vec::new(), warnings: Vec::new() };
        for column in source {
            table.add(column, key.contains(&column.name), source, cd)?;
        }
        if table.columns.is_empty() {
            let Registration { cd, source, .. } = &table.registration;
            return Err(register_anew(format!("{cd} holds no column of {source}")));
        }
        Ok(table)
    }

    fn add(
        &mut self,
        column: &Described,
        is_key: bool,
        source: &[Described],
        cd: &[Described],
    ) -> Result<()> {
        let Registration { cd: cd_name, source: source_name, before_prefix, .. } =
            &self.registration;
        let Described { name, type_name, size, scale, .. } = column;
        let subject = format!("the column {name} of {source_name}");
        let Some(kind) = Kind::of(column) else {
            self.warnings.push(format!(
                "{subject} is left out: a CD table does not hold values of its type, {type_name}. \
                 Look them up by key if you need them."
            ));
            return Ok(());
        };
        let Some(after) = named(cd, name) else {
            if is_key {
                return Err(register_anew(format!(
                    "{subject} is in its key, but not in {cd_name}"
                )));
            }
            self.warnings.push(format!(
                "{subject} is left out, because {cd_name} lacks it. To have it, register it for \
                 Capture and reset the stream."
            ));
            return Ok(());
        };
        let fetch = kind.fetch(after.size.max(*size));
        if Kind::of(after).is_none_or(|cd| discriminant(&cd.fetch(0)) != discriminant(&fetch)) {
            let other = &after.type_name;
            return Err(register_anew(format!(
                "{subject} is {type_name}, but {other} in {cd_name}"
            )));
        }
        let prefixed = |name: &str| {
            named(cd, &format!("{before_prefix}{name}")).filter(|_| !before_prefix.is_empty())
        };
        let before = match prefixed(name) {
            Some(other) if named(source, &other.name).is_none() => Some(other.name.clone()),
            // Only a column of new values has one of old values beside it.
            Some(other) if prefixed(&other.name).is_none() => {
                let other = &other.name;
                return Err(register_anew(format!(
                    "{other} in {cd_name} may hold the column {other}, or the old values of {name}"
                )));
            }
            _ => None,
        };
        let source_type = format!("{type_name}({size},{scale})");
        self.columns.push(Column { name: name.clone(), source_type, kind, fetch, is_key, before });
        Ok(())
    }

    /// An update must say which row it replaces. Without a key, that takes every column.
    pub(crate) fn check_old_keys(&self, capture: &Capture<'_>) -> Result<()> {
        let Some(Column { name, .. }) = self.key_without_old_value() else { return Ok(()) };
        let Registration { cd, source, .. } = &self.registration;
        Err(Code::SourceSetup
            .because(format!(
                "{cd} does not hold the old value of {name}, so an update of {source} would not \
                 say which row it replaces"
            ))
            .fix(format!(
                "Register the table anew with IMAGE BOTH. Or, before a stream starts on it, have \
                 each update captured as a delete and an insert, and reinitialize Capture: \
                 UPDATE {} SET CHG_UPD_TO_DEL_INS = 'Y' WHERE {};",
                capture.table("IBMSNAP_REGISTER"),
                self.registration.condition()
            )))
    }

    fn key_without_old_value(&self) -> Option<&Column> {
        let has_key = self.columns.iter().any(|column| column.is_key);
        self.columns.iter().find(|column| (column.is_key || !has_key) && column.before.is_none())
    }

    /// Each name by which `types=` may mean a column.
    pub(crate) fn paths(&self) -> impl Iterator<Item = [&str; 3]> {
        self.columns.iter().flat_map(|column| self.paths_of(column))
    }

    fn paths_of<'a>(&'a self, column: &'a Column) -> [[&'a str; 3]; 2] {
        let Registration { cd, source, .. } = &self.registration;
        [cd, source].map(|name| [&*name.schema, &*name.table, &*column.name])
    }

    pub(crate) fn decoders(&self, text_columns: &TextColumns) -> Vec<SourceColumn<Decoder>> {
        let decoder = |column: &Column| {
            let as_text = self.paths_of(column).iter().any(|path| text_columns.contains(path));
            SourceColumn {
                name: column.name.clone(),
                source_type: column.source_type.clone(),
                builder: Decoder::new(column.kind, as_text),
            }
        };
        self.columns.iter().map(decoder).collect()
    }

    /// A select list and how to fetch it: the new values, and after them any old ones if asked.
    pub(crate) fn select(&self, with_old: bool) -> (String, Vec<Fetch>) {
        let new = self.columns.iter().map(|column| (quote(&column.name), column.fetch));
        let old = self.columns.iter().filter(|_| with_old);
        let old = old.filter_map(|column| Some((quote(column.before.as_ref()?), column.fetch)));
        let (names, fetches): (Vec<_>, _) = new.chain(old).unzip();
        (names.join(", "), fetches)
    }

    /// Copies the values of a row that starts as [`Self::select`] says, and returns their size.
    pub(crate) fn copy(
        &self,
        from: Row<'_>,
        to: &mut change::Row<'_, Decoder>,
        with_old: bool,
        stream_flags: &str,
    ) -> Result<usize> {
        let (mut bytes, mut next_old) = (0, self.columns.len());
        for (index, column) in self.columns.iter().enumerate() {
            let mut append = |decoder: &mut Decoder, cell| {
                bytes += size(cell);
                decoder
                    .append(cell)
                    .map_err(|reason| self.bad_value(from, column, reason, stream_flags))
            };
            append(to.new_value(index), from.cell(index))?;
            if with_old && column.before.is_some() {
                append(to.old_value(index), from.cell(next_old))?;
                next_old += 1;
            }
        }
        Ok(bytes)
    }

    fn bad_value(&self, row: Row<'_>, column: &Column, reason: Reason, flags: &str) -> Error {
        let keys = self.columns.iter().enumerate().filter(|(_, key)| key.is_key);
        let keys = keys.map(|(index, key)| {
            let mut pair = format!("{}=", key.name);
            key.kind.print(row.cell(index), &mut pair).ok();
            pair
        });
        let (table, key) =
            (self.registration.source.to_string(), keys.collect::<Vec<_>>().join(", "));
        BadValue { table: &table, column: &column.name, key: &key, reason }.error(flags)
    }
}

fn named<'a>(columns: &'a [Described], name: &str) -> Option<&'a Described> {
    columns.iter().find(|column| column.name == name)
}

fn size(cell: Cell<'_>) -> usize {
    match cell {
        Cell::Text(text) => text.len(),
        Cell::Bytes(bytes) => bytes.len(),
        _ => 0,
    }
}

fn register_anew(cause: String) -> Error {
    Code::SourceSetup.because(cause).fix(
        "In asnclp, drop the table's registration and create it anew with COLS ALL IMAGE BOTH, and \
         a PREFIX that starts no column's name.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that ends in `$` is a `CLOB`, and any other an `INTEGER`.
    fn table(source: &[&str], cd: &[&str], key: &[&str]) -> Result<Table> {
        let describe = |names: &[&str]| -> Vec<_> {
            let column = |name: &&str| Described {
                name: name.trim_end_matches('$').to_owned(),
                type_code: if name.ends_with('$') { -99 } else { 4 },
                type_name: String::new(),
                size: 10,
                scale: 0,
            };
            names.iter().map(column).collect()
        };
        let registration = Registration { before_prefix: "X".into(), ..Registration::default() };
        let key: Vec<_> = key.iter().map(ToString::to_string).collect();
        Table::new(registration, &describe(source), &describe(cd), &key)
    }

    #[test]
    fn a_prefixed_name_is_an_old_value_only_if_it_can_be_nothing_else() {
        let both = table(&["RAY", "XRAY"], &["RAY", "XRAY", "XXRAY"], &[]).unwrap();
        assert_eq!(both.select(true).0, r#""RAY", "XRAY", "XXRAY""#);
        assert_eq!(both.key_without_old_value().unwrap().name, "RAY");

        let one = table(&["RAY"], &["XRAY", "RAY"], &[]).unwrap();
        assert_eq!(one.select(true).0, r#""RAY", "XRAY""#);
        assert!(one.key_without_old_value().is_none());

        let unclear = table(&["RAY", "XRAY"], &["RAY", "XRAY"], &[]).unwrap_err();
        assert!(unclear.cause.contains("or the old values of RAY"), "{unclear}");
    }

    #[test]
    fn a_column_without_values_in_the_cd_table_is_left_out_unless_it_is_a_key() {
        let partial = table(&["ID", "DOC$", "LATE"], &["ID", "XID", "DOC"], &["ID"]).unwrap();
        assert_eq!(partial.select(true).0, r#""ID", "XID""#);
        assert!(partial.warnings[0].contains("DOC") && partial.warnings[1].contains("LATE"));

        assert!(table(&["ID", "N"], &["N"], &["ID"]).unwrap_err().cause.contains("in its key"));
        assert!(table(&["N"], &["N$"], &[]).is_err() && table(&["DOC$"], &["DOC"], &[]).is_err());
    }
}
