//! A table as the catalog and the collector treat it, for the tests in this folder.

mod keys;
mod model;
mod rules;
mod storage;
mod types;
mod unchanged;

use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, RecordBatch, StringBuilder};
use serde_json::Value;
use tabletide_common::{Code, Result};
use tabletide_proto::stored::{Contents, FileSet};

use super::{Change, Changed, Compacted, Given, Limits, Live, OP, Shared, UNCHANGED};
use crate::testing::{Scratch, batch, ints, part, texts};
use crate::{Format, Store, concat, export};

const SEGMENT: &str = "@td.cdc.meta.seg";
const ORDINAL: &str = "@td.cdc.meta.ord";
const SOURCE_SCHEMA: &str = "@td.cdc.meta.sch";
const OLD_ID: &str = "@td.cdc.data.col.old.id";

struct Table {
    folder: Scratch,
    store: Store,
    /// Empty for an Append table.
    keys: Vec<String>,
    head: Option<Contents>,
    given: Given,
    names: u32,
}

impl Table {
    fn keyed(keys: &[&str]) -> Self {
        let folder = Scratch::new();
        let keys = keys.iter().map(|key| key.to_string()).collect();
        Self { store: folder.clone(), folder, keys, head: None, given: Given::default(), names: 0 }
    }

    /// Also empties the caches.
    fn restart(&mut self, limits: Limits) {
        self.store = Store::local(self.folder.root()).unwrap();
        self.store.shared = Arc::new(Shared::new(limits));
    }

    fn head(&self) -> Contents {
        self.head.clone().unwrap()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("data/{}-", self.names)
    }

    /// A frame with a file for each of `files`.
    async fn frame(&mut self, files: &[RecordBatch]) -> FileSet {
        let mut sets = Vec::new();
        for rows in files {
            let path = self.name() + "returned.parquet";
            sets.push(self.store.put_part(path, part(std::slice::from_ref(rows))).await.unwrap());
        }
        concat(sets).unwrap().unwrap()
    }

    async fn give(&mut self, rows: RecordBatch) {
        let input = self.frame(&[rows]).await;
        self.given.add(&input, false).unwrap();
    }

    /// Leaves the head as it is.
    async fn prepare(&mut self, returned: FileSet, afresh: bool) -> Result<Changed> {
        let prefix = self.name();
        let change =
            Change { base: self.head.as_ref(), returned, given: &self.given, prefix: &prefix };
        if self.keys.is_empty() {
            self.store.append(change).await
        } else {
            self.store.merge(change, &self.keys, afresh).await
        }
    }

    async fn apply_set(&mut self, returned: FileSet) -> Changed {
        let changed = self.prepare(returned, false).await.unwrap();
        self.head = Some(changed.contents.clone());
        changed
    }

    async fn apply(&mut self, rows: RecordBatch) -> Changed {
        let returned = self.frame(&[rows]).await;
        self.apply_set(returned).await
    }

    async fn assert_refuses(&mut self, rows: RecordBatch, code: Code, words: &str) {
        let returned = self.frame(&[rows]).await;
        let error = self.prepare(returned, false).await.unwrap_err();
        assert!(error.code == code && error.to_string().contains(words), "{error}");
        assert!(!error.fix.is_empty(), "{error}");
    }

    /// Leaves the head as it is.
    async fn compact(&mut self) -> Option<Compacted> {
        let prefix = self.name();
        self.store.compact(&self.head(), &prefix).await.unwrap()
    }

    fn install(&mut self, compacted: Compacted) {
        self.head.as_mut().unwrap().rewrites.push(compacted.rewrite);
    }

    /// Returns the bytes written.
    async fn tidy(&mut self) -> u64 {
        let mut written = 0;
        while let Some(compacted) = self.compact().await {
            written += compacted.written_bytes;
            self.install(compacted);
        }
        written
    }

    /// Deletes every object that `versions` do not need.
    async fn collect(&self, versions: impl IntoIterator<Item = &Contents>) {
        let mut live = Live::default();
        for version in versions {
            self.store.mark(version, &mut live).await.unwrap();
        }
        for path in self.store.list("data").await.unwrap() {
            if !live.contains(&path) {
                self.store.delete(&path).await.unwrap();
            }
        }
    }

    async fn files(&self) -> FileSet {
        self.store.load(&self.head()).await.unwrap()
    }

    async fn text(&self, set: FileSet, format: Format) -> String {
        let pieces = export(self.store.clone(), set, format, None);
        let pieces: Vec<_> = futures::TryStreamExt::try_collect(pieces).await.unwrap();
        String::from_utf8(pieces.concat()).unwrap()
    }

    async fn rows(&self, set: FileSet) -> Vec<Value> {
        let lines = self.text(set, Format::JsonLines).await;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The lines of the CSV, joined by spaces.
    async fn show(&self, set: FileSet) -> String {
        self.text(set, Format::Csv).await.lines().collect::<Vec<_>>().join(" ")
    }

    async fn holds(&self) -> String {
        self.show(self.files().await).await
    }
}

/// One op for each letter.
fn ops(letters: &str) -> ArrayRef {
    texts(letters.split_inclusive(|_| true))
}

fn lists<'a>(rows: impl IntoIterator<Item = &'a [&'a str]>) -> ArrayRef {
    let mut lists = ListBuilder::new(StringBuilder::new());
    rows.into_iter().for_each(|names| lists.append_value(names.iter().map(Some)));
    Arc::new(lists.finish())
}

fn some_ints<const N: usize>(values: [Option<i64>; N]) -> ArrayRef {
    Arc::new(arrow::array::Int64Array::from(values.to_vec()))
}

fn some_texts<'a>(values: impl IntoIterator<Item = Option<&'a str>>) -> ArrayRef {
    Arc::new(arrow::array::StringArray::from_iter(values))
}

fn cast(values: ArrayRef, to: arrow::datatypes::DataType) -> ArrayRef {
    arrow::compute::cast(&values, &to).unwrap()
}
