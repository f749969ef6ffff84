//! A real `Merge` table in real files, with the product's own merge and compaction.
//!
//! Every other transaction updates or deletes a recent key, so most merges delete from a file that
//! a compaction may be rewriting.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::datatypes::UInt64Type;
use futures::TryStreamExt;
use tabletide_common::ids::Attempt;
use tabletide_common::{Result, layout};
use tabletide_proto::stored::{Compaction, Contents, Version, Written};
use tabletide_proto::worker::OutputTable;
use tabletide_table::{Change, Given, Live, PartWriter, Store, scan};
use tokio::runtime::Runtime;

pub(super) const KEY: &str = "key";

pub(super) struct Mirror {
    folder: PathBuf,
    store: Store,
    runtime: Rc<Runtime>,
}

fn key_of(transaction: u64) -> u64 {
    if transaction.is_multiple_of(2) { transaction.saturating_sub(7) } else { transaction }
}

fn is_delete(transaction: u64) -> bool {
    transaction.is_multiple_of(4)
}

/// The last transaction of each key that is left after these.
pub(super) fn expected(transactions: &[u64]) -> Vec<u64> {
    let by_key: BTreeMap<_, _> = transactions.iter().map(|&it| (key_of(it), it)).collect();
    let mut left: Vec<_> = by_key.into_values().filter(|&it| !is_delete(it)).collect();
    left.sort_unstable();
    left
}

fn changes(transactions: &[u64]) -> RecordBatch {
    let each = || transactions.iter().copied();
    let operations = each().map(|it| if is_delete(it) { "d" } else { "u" });
    let columns: [(_, ArrayRef); 3] = [
        ("@td.cdc.meta.op", Arc::new(StringArray::from_iter_values(operations))),
        (KEY, Arc::new(UInt64Array::from_iter_values(each().map(key_of)))),
        ("transaction", Arc::new(UInt64Array::from_iter_values(each()))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

impl Mirror {
    pub(super) fn new(folder: &Path, runtime: Rc<Runtime>) -> Self {
        Self { folder: folder.to_owned(), store: Store::local(folder).unwrap(), runtime }
    }

    /// The same table, through no cache that could hide a missing file.
    pub(super) fn reopen(&self) -> Self {
        Self::new(&self.folder, self.runtime.clone())
    }

    pub(super) fn merge(
        &self,
        table: &OutputTable,
        prefix: &str,
        transactions: &[u64],
    ) -> Result<Written> {
        let rows = changes(transactions);
        let mut part = PartWriter::new(rows.schema())?;
        part.write(&rows)?;
        self.runtime.block_on(async {
            let returned = self.store.put_part(format!("{prefix}0"), part.finish()?).await?;
            let given = &Given::default();
            let change = Change { base: table.base.as_ref(), returned, given, prefix };
            Ok(self.store.merge(change, &table.mode.keys, table.afresh).await?.into())
        })
    }

    pub(super) fn compact(&self, id: Attempt, contents: &Contents) -> Result<Compaction> {
        let compacted =
            self.runtime.block_on(self.store.compact(contents, &layout::chore_output(id)));
        Ok(compacted?.map(Compaction::from).unwrap_or_default())
    }

    /// The transactions that it holds, in order.
    pub(super) fn read(&self, contents: &Contents) -> Vec<u64> {
        let batches: Result<Vec<RecordBatch>> = self.runtime.block_on(async {
            let (_, rows) = scan(self.store.clone(), self.store.load(contents).await?)?;
            rows.try_collect().await
        });
        let column =
            |rows: RecordBatch| rows["transaction"].as_primitive::<UInt64Type>().values().to_vec();
        let batches = batches.expect("a needed file was collected");
        let mut held: Vec<_> = batches.into_iter().flat_map(column).collect();
        held.sort_unstable();
        held
    }

    pub(super) fn needed_by<'a>(&self, versions: impl Iterator<Item = &'a Version>) -> Live {
        let mut live = Live::default();
        for version in versions {
            for file in version.returned.iter().flat_map(|set| &set.files) {
                live.insert(&file.path);
            }
            if let Some(contents) = &version.contents {
                let marked = self.runtime.block_on(self.store.mark(contents, &mut live));
                marked.expect("a needed file was collected");
            }
        }
        live
    }

    pub(super) fn paths(&self) -> Vec<String> {
        self.runtime.block_on(self.store.list(layout::DATA)).unwrap()
    }
}
