//! A table of the catalog, read at its head for each page.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use tabletide_common::{Code, Error, Name, Result};
use tabletide_connector::PagedTable;
use tabletide_proto::stored::FileSet;
use tabletide_proto::worker::frame::Rows;
use tabletide_table::{Sorted, Store, arrow_schema};
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::fetcher::{Fetcher, Landmark, Span};
use super::keys::Keys;
use crate::Shared;
use crate::session::Reports;

pub(super) struct CatalogTable {
    name: Name,
    columns: PagedTable,
    store: Store,
    coordinator: Reports,
    folder: TempDir,
    /// The version that was last read.
    last: Mutex<Option<(Option<Rows>, Sorted)>>,
}

impl CatalogTable {
    pub(super) fn new(
        shared: &Shared,
        coordinator: Reports,
        name: Name,
        columns: PagedTable,
    ) -> Result<Self> {
        let (store, folder) = (shared.store.clone(), shared.scratch.temporary()?);
        Ok(Self { name, columns, store, coordinator, folder, last: Mutex::default() })
    }

    async fn head(&self, keys: &Keys) -> Result<Sorted> {
        let mut last = self.last.lock().await;
        let rows = self.coordinator.table(self.name.clone()).await?;
        let values = match &rows {
            Some(rows) => self.select(rows)?.split_off(keys.len()),
            None => {
                let unknown = |name| Arc::new(Field::new(name, DataType::Null, true));
                self.columns.values.iter().flatten().map(unknown).collect()
            }
        };
        let schema = Arc::new(Schema::new([&keys.schema.fields()[..], &values].concat()));
        let before = match last.take().filter(|(_, sorted)| *sorted.schema() == schema) {
            Some(known) if known.0 == rows => return Ok(last.insert(known).1.clone()),
            Some((_, sorted)) => sorted,
            None => Sorted::new(schema, keys.len(), keys.converter.clone(), self.folder.path()),
        };
        if let Some(rows) = &rows {
            // Reading would cast its keys even to a type that orders them otherwise.
            keys.columns(&RecordBatch::new_empty(Arc::new(Schema::new(self.select(rows)?))))?;
        }
        let files = match &rows {
            Some(Rows::Files(files)) => files.clone(),
            Some(Rows::Contents(contents)) => self.store.load(contents).await?,
            None => FileSet::default(),
        };
        let sorted = before.moved_to(&self.store, &files).await?;
        Ok(last.insert((rows, sorted)).1.clone())
    }

    /// The key columns, then the value columns.
    fn select(&self, rows: &Rows) -> Result<Vec<FieldRef>> {
        let schema = arrow_schema(match rows {
            Rows::Files(files) => &files.schema,
            Rows::Contents(contents) => &contents.schema,
        })?;
        let PagedTable { keys, values, .. } = &self.columns;
        let is_value = |name: &&String| !keys.contains(name) && !name.starts_with("@td.");
        let values: Vec<_> = match values {
            Some(named) => named.iter().collect(),
            None => schema.fields().iter().map(|field| field.name()).filter(is_value).collect(),
        };
        let find = |name: &String| {
            let (_, field) = schema.fields().find(name).ok_or_else(|| self.lacks(name))?;
            Ok(field.clone())
        };
        keys.iter().chain(values).map(find).collect()
    }

    fn lacks(&self, column: &str) -> Error {
        let Name { collection, local } = &self.name;
        Code::SourceSetup.because(format!("it has no column {column:?}")).fix(format!(
            "`tdk table schema --coll {collection} --name {local}` lists its columns."
        ))
    }
}

#[async_trait]
impl Fetcher for CatalogTable {
    async fn schema(&self) -> Result<Option<SchemaRef>> {
        let rows = self.coordinator.table(self.name.clone()).await?;
        rows.map(|rows| Ok(Arc::new(Schema::new(self.select(&rows)?)))).transpose()
    }

    async fn survey(&self, keys: &Keys, _wanted: usize) -> Result<Vec<Landmark>> {
        let sorted = self.head(keys).await?;
        let landmarks: Vec<_> =
            sorted.landmarks().map(|(key, rows)| (keys.adopt(key), rows)).collect();
        let decoded = keys.decode(landmarks.iter().map(|(key, _)| key.row()))?;
        // A null makes no bound. The page that meets it says so, unless its row is deleted.
        let is_whole = |row| decoded.columns().iter().all(|column| column.is_valid(row));
        let whole = landmarks.into_iter().enumerate().filter(|(row, _)| is_whole(*row));
        Ok(whole.map(|(_, landmark)| landmark).collect())
    }

    async fn page(&self, keys: &Keys, span: &Span, limit: usize) -> Result<RecordBatch> {
        self.head(keys).await?.page(span.after.clone(), span.until.clone(), limit).await
    }
}
