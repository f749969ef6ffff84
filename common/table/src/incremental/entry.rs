//! A file's place in a table, in a form that is cheap to copy from version to version.

use std::sync::Arc;

use bytes::Bytes;
use roaring::RoaringBitmap;
use tabletide_common::Result;
use tabletide_proto::stored::{self, DataFile, FileSet};
use xxhash_rust::xxh3::xxh3_64;

use super::Job;
use crate::deleted;

/// While an entry is in a table, nothing about it changes but that `deleted` grows.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) id: u64,
    /// Its `drifted` and `deleted` are not used.
    pub(super) file: Arc<DataFile>,
    pub(super) rows: u32,
    /// The hash of the schema under which the file has not drifted, so that a change of schema
    /// needs no change of entries.
    pub(super) schema: Option<u64>,
    pub(super) deleted: Arc<RoaringBitmap>,
}

impl Entry {
    pub(super) fn decode(stored::Entry { id, mut file, schema }: stored::Entry) -> Result<Self> {
        let deleted = Arc::new(deleted::decode(file.deleted.take().as_ref())?);
        Ok(Self { id, rows: deleted::row_count(&file)?, file: Arc::new(file), schema, deleted })
    }

    pub(super) fn encode(&self) -> Result<stored::Entry> {
        let file = DataFile { deleted: deleted::encode(&self.deleted)?, ..(*self.file).clone() };
        Ok(stored::Entry { id: self.id, file, schema: self.schema })
    }

    pub(super) fn path(&self) -> &str {
        &self.file.path
    }

    pub(super) fn live(&self) -> RoaringBitmap {
        deleted::others(self.rows, &self.deleted)
    }

    pub(super) fn live_rows(&self) -> u64 {
        u64::from(self.rows) - self.deleted.len()
    }

    pub(super) fn delete(&mut self, positions: &RoaringBitmap) {
        if !positions.is_empty() {
            *Arc::make_mut(&mut self.deleted) |= positions;
        }
    }
}

/// New entries for those files of `set` that hold a row.
pub(super) fn adopt(job: &Job, set: &FileSet) -> Result<Vec<Entry>> {
    let hash = xxh3_64(&set.schema);
    let entries = set.files.iter().filter(|file| file.live_rows() > 0).map(|file| {
        let schema = (!file.drifted).then_some(hash);
        Entry::decode(stored::Entry { id: job.new_id(), file: file.clone(), schema })
    });
    entries.collect()
}

pub(super) fn file_set(entries: &[Entry], schema: Bytes) -> Result<FileSet> {
    let hash = xxh3_64(&schema);
    let files = entries
        .iter()
        .map(|entry| Ok(DataFile { drifted: entry.schema != Some(hash), ..entry.encode()?.file }));
    Ok(FileSet { files: files.collect::<Result<_>>()?, schema })
}
