//! Writes any number of rows as files of bounded size.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tabletide_common::Result;

use super::{Entry, Job, entry};
use crate::PartWriter;
use crate::store::FILES_AT_ONCE;

pub(super) struct Writer<'a> {
    job: &'a Job,
    open: Option<PartWriter>,
    files: Vec<Entry>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(job: &'a Job) -> Self {
        Self { job, open: None, files: Vec::new() }
    }

    /// All rows must have one schema.
    pub(super) fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let part = self.open.take().map_or_else(|| PartWriter::new(rows.schema()), Ok)?;
        let part = self.open.insert(part);
        part.write(rows)?;
        let limits = self.job.limits();
        if part.rows() >= limits.file_rows || part.closed_bytes() >= limits.file_bytes {
            self.close()?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Vec<Entry>> {
        self.close()?;
        Ok(self.files)
    }

    fn close(&mut self) -> Result<()> {
        if let Some(part) = self.open.take() {
            self.files.extend(entry::adopt(self.job, &self.job.put_part(part.finish()?)?)?);
        }
        Ok(())
    }
}

/// New files with the live rows of `files`, read under `schema` and passed through `edit`.
pub(super) fn copy(
    job: &Job,
    files: &[Entry],
    schema: &SchemaRef,
    edit: impl Fn(RecordBatch) -> Result<RecordBatch>,
) -> Result<Vec<Entry>> {
    let mut writer = Writer::new(job);
    for some in files.chunks(FILES_AT_ONCE) {
        let _fetched = job.fetch_ahead(some)?;
        for entry in some {
            for rows in job.read(&job.open(entry)?, schema, entry.live()) {
                writer.write(&edit(rows?)?)?;
            }
        }
    }
    writer.finish()
}

/// The file itself, or a copy if it has columns that `schema` hides. Those would come to light in
/// a table that has, or later gets, columns of the same names.
pub(super) fn without_hidden_columns(
    job: &Job,
    entry: Entry,
    schema: &SchemaRef,
) -> Result<Vec<Entry>> {
    let hides = entry.schema.is_none() && {
        let own = job.open(&entry)?.footer().schema().clone();
        own.fields().iter().any(|field| schema.fields().find(field.name()).is_none())
    };
    if hides { copy(job, &[entry], schema, Ok) } else { Ok(vec![entry]) }
}
