//! A table's columns as the reader decodes them, the same for the load and the stream.

use tabletide_common::{Error, Result};
use tabletide_connector::change::{BadValue, ChangeBuffer, SourceColumn};

use super::Reader;
use crate::catalog::table::{Column, Table};
use crate::copy::BadColumn;
use crate::types::{Decoder, Kind, Types};

/// How much of a key's value an error shows.
const KEY_CHARS: usize = 200;

pub(super) struct Layout {
    pub(super) columns: Vec<Column>,
    pub(super) kinds: Vec<Kind>,
    table: String,
    key: Vec<usize>,
}

impl Layout {
    pub(super) async fn new(
        reader: &Reader,
        types: &mut Types,
        table: &Table,
        columns: Vec<Column>,
    ) -> Result<Self> {
        types.learn(&reader.catalog, &columns).await?;
        let kind = |column: &Column| {
            let path = [table.name.schema.as_str(), &table.name.table, &column.name];
            match reader.settings.shared.text_columns.contains(&path) {
                true => Kind::Printed,
                false => types.kind(column.source_type),
            }
        };
        Ok(Self {
            kinds: columns.iter().map(kind).collect(),
            table: table.name.to_string(),
            key: (0..columns.len()).filter(|at| table.key.contains(&columns[*at].name)).collect(),
            columns,
        })
    }

    /// Gives the slot's rows these columns from now on.
    pub(super) fn install(&self, buffer: &mut ChangeBuffer<Decoder>, slot: usize) -> Result<()> {
        let columns = self.columns.iter().zip(&self.kinds).map(|(column, kind)| SourceColumn {
            name: column.name.clone(),
            source_type: format!("{}({})", column.source_type.oid, column.source_type.modifier),
            builder: Decoder::new(kind),
        });
        let installed = buffer.set_columns(slot, columns.collect());
        installed.map_err(|error| error.about(format!("table {}", self.table)))
    }

    /// `show` gives the row's value in a key column, if it can.
    #[cold]
    pub(super) fn value_error(
        &self,
        reader: &Reader,
        (column, reason): BadColumn,
        show: impl Fn(usize) -> Option<String>,
    ) -> Error {
        let part = |&column: &usize| {
            let value = show(column).unwrap_or("?".to_owned());
            format!("{}={value:.KEY_CHARS$}", self.columns[column].name)
        };
        let key = self.key.iter().map(part).collect::<Vec<_>>().join(", ");
        BadValue { table: &self.table, column: &self.columns[column].name, key: &key, reason }
            .error(&reader.stream_flags)
    }
}
