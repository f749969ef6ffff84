//! Turns a source's chunks into durable Parquet parts, holding no more than a buffer of them.
//!
//! Rows past the last safe point never share a part with rows before it. So the safe ones can be
//! handed over while a transaction of any size is still arriving, or after it has broken off.

use std::collections::VecDeque;
use std::time::Duration;

use arrow::array::{Array, RecordBatch};
use tabletide_common::descriptor::BufferLimits;
use tabletide_common::{Code, Context, Result};
use tabletide_connector::Chunk;
use tabletide_proto::stored::SourceRows;
use tabletide_table::{PartWriter, Store};
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::budget::Share;
use super::policy::Amount;
use crate::failpoint;

/// Parts being finished and uploaded while the next fills. More would only add memory.
const UPLOADS_UNDER_WAY: usize = 3;

pub(crate) struct Stage {
    store: Store,
    /// From the number of a part, which counts from 1.
    path_of: Box<dyn Fn(u64) -> String + Send + Sync>,
    tables: Vec<String>,
    limits: BufferLimits,
    /// The open part of each slot.
    writers: Vec<Option<PartWriter>>,
    buffer: Share,
    buffered_rows: u64,
    buffered_since: Option<Instant>,
    parts_begun: u64,
    /// In order, as are `parts`, which precede them.
    uploads: VecDeque<AbortOnDropHandle<Result<SourceRows>>>,
    parts: Vec<SourceRows>,
    /// Rows taken in and not handed over.
    rows: u64,
    /// While rows past the last safe point are held: how many of `parts` come before them.
    safe_parts: Option<usize>,
}

impl Stage {
    pub(crate) fn new(
        store: Store,
        path_of: impl Fn(u64) -> String + Send + Sync + 'static,
        tables: Vec<String>,
        limits: BufferLimits,
        buffer: Share,
    ) -> Self {
        Self {
            store,
            path_of: Box::new(path_of),
            writers: tables.iter().map(|_| None).collect(),
            tables,
            limits,
            buffer,
            buffered_rows: 0,
            buffered_since: None,
            parts_begun: 0,
            uploads: VecDeque::new(),
            parts: Vec::new(),
            rows: 0,
            safe_parts: None,
        }
    }

    /// Takes rows that end at a safe point.
    pub(crate) async fn add_safe(&mut self, chunks: Vec<Chunk>) -> Result<()> {
        self.add(chunks).await?;
        self.safe_parts = None;
        Ok(())
    }

    /// Takes rows that count only once a safe point follows.
    pub(super) async fn add_partial(&mut self, chunks: Vec<Chunk>) -> Result<()> {
        if self.safe_parts.is_none() {
            self.spill().await?;
            self.finish_uploads(0).await?;
            self.safe_parts = Some(self.parts.len());
        }
        self.add(chunks).await
    }

    /// Hands over, durable, all rows up to the last safe point.
    pub(crate) async fn take_safe(&mut self) -> Result<Vec<SourceRows>> {
        let count = match &mut self.safe_parts {
            Some(count) => std::mem::take(count),
            None => {
                self.spill().await?;
                self.finish_uploads(0).await?;
                self.parts.len()
            }
        };
        let taken: Vec<_> = self.parts.drain(..count).collect();
        self.rows -= amount_of(&taken).rows;
        Ok(taken)
    }

    /// What `take_safe` would give. Bytes not yet encoded count at their size in memory.
    pub(super) fn safe_amount(&self) -> Amount {
        match self.safe_parts {
            Some(count) => amount_of(&self.parts[..count]),
            None => Amount {
                rows: self.rows,
                bytes: amount_of(&self.parts).bytes + self.buffer.bytes(),
            },
        }
    }

    /// Safe or not.
    pub(super) fn rows(&self) -> u64 {
        self.rows
    }

    /// When the buffer is to be written out even if it is not full.
    pub(super) fn spill_at(&self) -> Option<Instant> {
        self.buffered_since?.checked_add(Duration::try_from_secs_f64(self.limits.max_secs?).ok()?)
    }

    pub(super) async fn spill(&mut self) -> Result<()> {
        for slot in 0..self.writers.len() {
            self.upload(slot).await?;
        }
        self.buffer.release();
        (self.buffered_rows, self.buffered_since) = (0, None);
        Ok(())
    }

    /// Waits for the oldest uploads until at most `under_way` are left.
    async fn finish_uploads(&mut self, under_way: usize) -> Result<()> {
        while self.uploads.len() > under_way
            && let Some(upload) = self.uploads.pop_front()
        {
            self.parts.push(upload.await.context(Code::Internal, "an upload crashed")??);
        }
        Ok(())
    }

    async fn add(&mut self, chunks: Vec<Chunk>) -> Result<()> {
        for Chunk { slot, rows } in chunks {
            let open =
                self.writers.get(slot).ok_or_else(|| Code::Internal.because("no such slot"))?;
            if open.as_ref().is_some_and(|writer| writer.schema() != rows.schema_ref()) {
                self.upload(slot).await?;
            }
            self.rows += rows.num_rows() as u64;
            self.buffered_rows += rows.num_rows() as u64;
            self.buffered_since.get_or_insert_with(Instant::now);
            let within_budget = self.buffer.grow(bytes_in_memory(&rows));

            let open = self.writers[slot].take();
            let encode = move || {
                let mut writer = open.map_or_else(|| PartWriter::new(rows.schema()), Ok)?;
                writer.write(&rows).map(|()| writer)
            };
            self.writers[slot] =
                Some(spawn_blocking(encode).await.context(Code::Internal, "encoding crashed")??);

            let is_full = self.buffer.bytes() >= self.limits.max_bytes
                || self.limits.max_rows.is_some_and(|rows| self.buffered_rows >= rows);
            if is_full || !within_budget {
                self.spill().await?;
            }
        }
        Ok(())
    }

    /// Ends a slot's open part, if it has one. Waits if the store is behind, which slows the source.
    async fn upload(&mut self, slot: usize) -> Result<()> {
        let Some(writer) = self.writers[slot].take() else { return Ok(()) };
        self.finish_uploads(UPLOADS_UNDER_WAY - 1).await?;
        self.parts_begun += 1;
        let path = (self.path_of)(self.parts_begun);
        let (store, table) = (self.store.clone(), self.tables[slot].clone());
        self.uploads.push_back(AbortOnDropHandle::new(tokio::spawn(async move {
            let part = spawn_blocking(|| writer.finish())
                .await
                .context(Code::Internal, "encoding crashed")??;
            failpoint::reach("before-part-upload").await;
            Ok(SourceRows { table, rows: store.put_part(path, part).await? })
        })));
        Ok(())
    }
}

pub(super) fn amount_of(parts: &[SourceRows]) -> Amount {
    let amount = |part: &SourceRows| Amount { rows: part.rows.rows(), bytes: part.rows.bytes() };
    parts.iter().map(amount).fold(Amount::default(), |sum, part| sum + part)
}

/// Of the rows alone, not of the larger buffers that they may be a slice of.
pub(crate) fn bytes_in_memory(rows: &RecordBatch) -> u64 {
    let sizes = rows.columns().iter().map(|column| {
        column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_buffer_memory_size())
    });
    sizes.sum::<usize>() as u64
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};

    use super::*;
    use crate::stream::Budget;

    fn chunk(column: &str, rows: i64) -> Vec<Chunk> {
        let values: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows));
        vec![Chunk { slot: 0, rows: RecordBatch::try_from_iter([(column, values)]).unwrap() }]
    }

    fn stage(folder: &tempfile::TempDir, max_rows: Option<u64>) -> Stage {
        let limits = BufferLimits { max_rows, ..BufferLimits::default() };
        let store = Store::local(folder.path()).unwrap();
        Stage::new(
            store,
            |part| part.to_string(),
            vec!["t".into()],
            limits,
            Budget::default().share(),
        )
    }

    async fn taken_rows(stage: &mut Stage) -> Vec<u64> {
        stage.take_safe().await.unwrap().iter().map(|part| part.rows.rows()).collect()
    }

    #[tokio::test]
    async fn rows_past_the_safe_point_are_held_back() {
        let folder = tempfile::tempdir().unwrap();
        let mut stage = stage(&folder, Some(10));
        stage.add_safe(chunk("a", 3)).await.unwrap();
        stage.add_partial(chunk("a", 20)).await.unwrap();
        assert_eq!((stage.safe_amount().rows, stage.rows()), (3, 23));
        assert_eq!(taken_rows(&mut stage).await, [3]);
        assert!(taken_rows(&mut stage).await.is_empty());

        stage.add_safe(chunk("a", 1)).await.unwrap();
        assert_eq!(taken_rows(&mut stage).await, [20, 1]);
        assert_eq!(stage.rows(), 0);
    }

    #[tokio::test]
    async fn a_new_schema_starts_a_new_part_and_an_empty_chunk_makes_one() {
        let folder = tempfile::tempdir().unwrap();
        let mut stage = stage(&folder, None);
        for chunks in [chunk("a", 1), chunk("a", 2), chunk("b", 0)] {
            stage.add_safe(chunks).await.unwrap();
        }
        assert_eq!(taken_rows(&mut stage).await, [3, 0]);
    }
}
