//! What this crate's tests share.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use futures::TryStreamExt;
use tabletide_proto::stored::FileSet;
use tempfile::TempDir;

use crate::scan::scan;
use crate::{Format, Part, PartWriter, Store, export};

/// A store in a temporary folder.
pub(crate) struct Scratch {
    folder: TempDir,
    store: Store,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { store: Store::local(folder.path()).unwrap(), folder }
    }

    pub(crate) fn root(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) async fn write(&self, chunks: &[RecordBatch]) -> FileSet {
        let part = part(chunks);
        self.put_part(format!("{:x}.parquet", part.checksum), part).await.unwrap()
    }

    pub(crate) async fn read(&self, set: &FileSet) -> RecordBatch {
        let (schema, batches) = scan(self.store.clone(), set.clone()).unwrap();
        concat_batches(&schema, &batches.try_collect::<Vec<_>>().await.unwrap()).unwrap()
    }

    pub(crate) async fn export(&self, set: &FileSet, format: Format, rows: Option<u64>) -> Vec<u8> {
        let pieces = export(self.store.clone(), set.clone(), format, rows);
        let pieces: Vec<_> = pieces.try_collect().await.unwrap();
        assert!(pieces.iter().all(|piece| piece.len() <= 1 << 20));
        pieces.concat()
    }
}

impl Deref for Scratch {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

pub(crate) fn part(chunks: &[RecordBatch]) -> Part {
    let mut writer = PartWriter::new(chunks[0].schema()).unwrap();
    chunks.iter().for_each(|chunk| writer.write(chunk).unwrap());
    writer.finish().unwrap()
}

pub(crate) fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))
        .unwrap()
}

pub(crate) fn ints(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub(crate) fn texts<'a>(values: impl IntoIterator<Item = &'a str>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}
