//! Reads a changing table in key order, a page at a time, without reading it whole for each.
//!
//! Data files are immutable, so each is sorted once, in pieces that fit memory, into small blocks
//! in a scratch file. Only each block's first and last key stay in memory. A page reads the blocks
//! that reach into it, and leaves out the rows that the version at hand has deleted. A new version
//! costs the sorting of the files that it adds.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, interleave_record_batch, take_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, UInt32Type};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use arrow::row::{OwnedRow, Row, RowConverter, Rows};
use futures::{StreamExt, stream};
use roaring::RoaringBitmap;
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::{DataFile, FileSet};
use tempfile::{NamedTempFile, TempPath};

use crate::reader::Reader;
use crate::schema::conform;
use crate::{LocalFile, Store, blocking, deleted};

/// Larger pieces would mean fewer blocks to read for a page, and more memory to sort them.
const PIECE_BYTES: usize = 16 << 20;
const BLOCK_BYTES: usize = 128 << 10;
/// Also in a small file, so that its blocks tell how its keys are spread.
const MIN_BLOCKS: usize = 64;
const MIN_BLOCK_ROWS: usize = 4;
/// Many times what a page is meant to hold, which is judged by the rows before it.
const MAX_PAGE_BYTES: usize = 32 << 20;
/// The service log needs a row and the one after it.
const MIN_PAGE_ROWS: usize = 2;

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// One version of a table. Cloning it is cheap.
#[derive(Clone)]
pub struct Sorted {
    layout: Arc<Layout>,
    files: Vec<(Arc<SortedCopy>, Arc<RoaringBitmap>)>,
}

struct Layout {
    /// The keys come first.
    schema: SchemaRef,
    /// The same without dictionaries, which every block would have to hold whole.
    unpacked: SchemaRef,
    keys: usize,
    converter: Arc<RowConverter>,
    folder: PathBuf,
}

/// The sorted copy of a data file, deleted rows included.
struct SortedCopy {
    of: String,
    rows: u64,
    path: TempPath,
    blocks: Vec<Block>,
}

/// An Arrow stream of rows in key order, each with its position in the data file.
struct Block {
    first: OwnedRow,
    last: OwnedRow,
    rows: usize,
    offset: u64,
    bytes: usize,
}

/// A block that has been read, and which of its rows the page may take.
struct Opened {
    rows: RecordBatch,
    keys: Rows,
    wanted: Vec<usize>,
    /// On average.
    row_bytes: usize,
}

impl Sorted {
    /// An empty table, to be read under `schema`. `converter` orders its first `keys` columns.
    pub fn new(
        schema: SchemaRef,
        keys: usize,
        converter: Arc<RowConverter>,
        folder: &Path,
    ) -> Self {
        let unpack = |field: &FieldRef| match field.data_type() {
            DataType::Dictionary(_, values) => Field::new(field.name(), *values.clone(), true),
            _ => Field::clone(field),
        };
        let unpacked = Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(unpack))));
        let layout = Layout { schema, unpacked, keys, converter, folder: folder.to_owned() };
        Self { layout: Arc::new(layout), files: Vec::new() }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.layout.schema
    }

    /// Another version of the same table.
    pub async fn moved_to(&self, store: &Store, set: &FileSet) -> Result<Self> {
        let mut copies: HashMap<_, _> =
            self.files.iter().map(|(copy, _)| (copy.of.clone(), copy.clone())).collect();
        let live = Vec::from_iter(set.files.iter().filter(|file| file.live_rows() > 0));
        let added: Vec<_> =
            live.iter().copied().filter(|file| !copies.contains_key(&file.path)).cloned().collect();
        let mut fetched = store.local_files(added.clone()).zip(stream::iter(added));
        while let Some((local, file)) = fetched.next().await {
            let layout = self.layout.clone();
            let copy = blocking(move || layout.copy(&file, local?)).await?;
            copies.insert(copy.of.clone(), Arc::new(copy));
        }
        let mut files = Vec::new();
        for file in live {
            let deleted = Arc::new(deleted::decode(file.deleted.as_ref())?);
            files.push((copies[&file.path].clone(), deleted));
        }
        Ok(Self { layout: self.layout.clone(), files })
    }

    /// Keys in no order, each with about how many rows lie just before it.
    pub fn landmarks(&self) -> impl Iterator<Item = (Row<'_>, f64)> {
        self.files.iter().flat_map(|(copy, deleted)| {
            let live = 1.0 - deleted.len() as f64 / copy.rows as f64;
            copy.blocks.iter().map(move |block| (block.last.row(), block.rows as f64 * live))
        })
    }

    /// The first `limit` rows whose keys are past `after`, and not past `until`. `TooLarge` asks
    /// for a lower limit.
    pub async fn page(
        self,
        after: Option<OwnedRow>,
        until: Option<OwnedRow>,
        limit: usize,
    ) -> Result<RecordBatch> {
        blocking(move || {
            let (after, until) =
                (after.as_ref().map(OwnedRow::row), until.as_ref().map(OwnedRow::row));
            self.gather(after, until, limit)
                .context(Code::Storage, "cannot read a sorted copy")?
                .ok_or_else(|| Code::TooLarge.because("a page has too many bytes"))
        })
        .await
    }

    /// `None` if the page is too large to hold.
    fn gather(
        &self,
        after: Option<Row<'_>>,
        until: Option<Row<'_>>,
        limit: usize,
    ) -> Fallible<Option<RecordBatch>> {
        let is_begun = |key: Row<'_>| after.is_none_or(|after| key > after);
        let is_over = |key: Row<'_>| until.is_some_and(|until| key > until);
        let mut blocks = Vec::new();
        for (copy, deleted) in &self.files {
            let reaches =
                |block: &&Block| is_begun(block.last.row()) && !is_over(block.first.row());
            blocks.extend(copy.blocks.iter().filter(reaches).map(|block| (block, copy, deleted)));
        }
        blocks.sort_by_key(|(block, ..)| &block.first);

        let mut opened: Vec<Opened> = Vec::new();
        for (block, copy, deleted) in blocks {
            // No block from here on has a key below this one's first.
            let (mut settled, mut settled_bytes) = (0, 0);
            for it in &opened {
                let count = it.wanted.partition_point(|&row| it.keys.row(row) < block.first.row());
                settled += count;
                settled_bytes += count * it.row_bytes;
            }
            if settled >= limit {
                break;
            }
            if settled >= MIN_PAGE_ROWS && settled_bytes > MAX_PAGE_BYTES {
                return Ok(None);
            }
            let mut rows = copy.read(block)?;
            let positions = rows.remove_column(self.schema().fields().len());
            let positions = positions.as_primitive::<UInt32Type>().values();
            let keys = self.layout.keys_of(&rows)?;
            let is_wanted = |&row: &usize| {
                is_begun(keys.row(row))
                    && !is_over(keys.row(row))
                    && !deleted.contains(positions[row])
            };
            let wanted: Vec<_> = (0..rows.num_rows()).filter(is_wanted).collect();
            // Or a long run of deleted keys would be held whole.
            if !wanted.is_empty() {
                opened.push(Opened { rows, keys, wanted, row_bytes: block.bytes / block.rows });
            }
        }
        let mut order = Vec::new();
        for (block, Opened { wanted, .. }) in opened.iter().enumerate() {
            order.extend(wanted.iter().map(|&row| (block, row)));
        }
        order.sort_by_key(|&(block, row)| opened[block].keys.row(row));
        order.truncate(limit);
        if order.is_empty() {
            return Ok(Some(RecordBatch::new_empty(self.schema().clone())));
        }
        let blocks: Vec<_> = opened.iter().map(|it| &it.rows).collect();
        Ok(Some(conform(interleave_record_batch(&blocks, &order)?, self.schema())?))
    }
}

impl Layout {
    fn keys_of(&self, rows: &RecordBatch) -> Fallible<Rows> {
        Ok(self.converter.convert_columns(&rows.columns()[..self.keys])?)
    }

    fn copy(&self, file: &DataFile, local: LocalFile) -> Result<SortedCopy> {
        let what = format!("cannot sort {}", file.path);
        let mut scratch = NamedTempFile::new_in(&self.folder).context(Code::Storage, &what)?;
        let all = deleted::others(deleted::row_count(file)?, &RoaringBitmap::new());
        let mut batches = Reader::open(local, file.bytes)?.read(&self.unpacked, all).peekable();
        let (mut blocks, mut piece, mut bytes) = (Vec::new(), Vec::new(), 0);
        while let Some(rows) = batches.next().transpose()? {
            bytes += rows.get_array_memory_size();
            piece.push(rows);
            if bytes >= PIECE_BYTES || batches.peek().is_none() {
                let (piece, bytes) = (std::mem::take(&mut piece), std::mem::take(&mut bytes));
                self.sort(piece, bytes, scratch.as_file_mut(), &mut blocks)
                    .context(Code::Storage, &what)?;
            }
        }
        Ok(SortedCopy {
            of: file.path.clone(),
            rows: file.rows,
            path: scratch.into_temp_path(),
            blocks,
        })
    }

    /// Adds the blocks of the rows that follow those in `blocks`.
    fn sort(
        &self,
        piece: Vec<RecordBatch>,
        bytes: usize,
        out: &mut File,
        blocks: &mut Vec<Block>,
    ) -> Fallible<()> {
        let start = blocks.iter().map(|block| block.rows as u32).sum::<u32>();
        let rows = concat_batches(&self.unpacked, &piece)?;
        drop(piece);
        let keys = self.keys_of(&rows)?;
        let mut order: Vec<u32> = (0..rows.num_rows() as u32).collect();
        order.sort_by_key(|&row| keys.row(row as usize));

        let position = Arc::new(Field::new("position", DataType::UInt32, false));
        let schema = Arc::new(Schema::new([&self.unpacked.fields()[..], &[position]].concat()));
        let block_rows = (order.len() / (bytes / BLOCK_BYTES).max(MIN_BLOCKS)).max(MIN_BLOCK_ROWS);
        for chosen in order.chunks(block_rows) {
            let taken = take_record_batch(&rows, &UInt32Array::from(chosen.to_vec()))?;
            let positions: ArrayRef =
                Arc::new(UInt32Array::from_iter_values(chosen.iter().map(|row| start + row)));
            let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
            writer.write(&RecordBatch::try_new(
                schema.clone(),
                [taken.columns(), &[positions]].concat(),
            )?)?;
            let encoded = writer.into_inner()?;
            out.write_all(&encoded)?;
            blocks.push(Block {
                first: keys.row(chosen[0] as usize).owned(),
                last: keys.row(chosen[chosen.len() - 1] as usize).owned(),
                rows: chosen.len(),
                offset: blocks.last().map_or(0, |before| before.offset + before.bytes as u64),
                bytes: encoded.len(),
            });
        }
        Ok(())
    }
}

impl SortedCopy {
    fn read(&self, block: &Block) -> Fallible<RecordBatch> {
        let mut encoded = vec![0; block.bytes];
        File::open(&self.path)?.read_exact_at(&mut encoded, block.offset)?;
        Ok(StreamReader::try_new(&encoded[..], None)?.next().ok_or("a block is empty")??)
    }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Int64Type;
    use arrow::row::SortField;
    use rand::rngs::StdRng;
    use rand::seq::SliceRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::testing::{Scratch, batch, ints, texts};

    #[tokio::test]
    async fn pages_give_the_live_rows_of_shuffled_files_in_key_order() {
        let (store, folder) = (Scratch::new(), tempfile::tempdir().unwrap());
        let converter = Arc::new(RowConverter::new(vec![SortField::new(DataType::Int64)]).unwrap());
        let key = |id| converter.convert_columns(&[ints([id])]).unwrap().row(0).owned();
        let mut random = StdRng::seed_from_u64(7);
        let mut ids: Vec<i64> = (0..3000).collect();
        ids.shuffle(&mut random);

        let schema = batch([("id", ints([])), ("twice", ints([]))]).schema();
        let mut sorted = Sorted::new(schema, 1, converter.clone(), folder.path());
        let (mut set, mut live) = (FileSet::default(), Vec::new());
        for part in ids.chunks(700) {
            let twice = ints(part.iter().map(|id| id * 2));
            let rows = batch([("twice", twice), ("id", ints(part.iter().copied()))]);
            let mut file = store.write(&[rows]).await.files.remove(0);
            let gone: RoaringBitmap =
                (0..part.len() as u32).filter(|_| random.random_bool(0.4)).collect();
            live.extend((0..).zip(part).filter(|(at, _)| !gone.contains(*at)).map(|(_, id)| *id));
            live.sort_unstable();
            file.deleted = deleted::encode(&gone).unwrap();
            set.files.push(file);
            sorted = sorted.moved_to(&store, &set).await.unwrap();

            for _ in 0..20 {
                let (after, limit) = (random.random_range(-1..3000), random.random_range(1..200));
                let until = after + random.random_range(0..1000);
                let page =
                    sorted.clone().page(Some(key(after)), Some(key(until)), limit).await.unwrap();
                let inside = live.iter().filter(|id| (after + 1..=until).contains(id));
                let expected: Vec<_> = inside.take(limit).map(|id| id * 2).collect();
                assert_eq!(page.column(1).as_primitive::<Int64Type>().values()[..], expected);
            }
        }
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), set.files.len());
    }

    #[tokio::test]
    async fn a_page_of_wide_rows_asks_for_a_lower_limit() {
        let (store, folder) = (Scratch::new(), tempfile::tempdir().unwrap());
        let converter = Arc::new(RowConverter::new(vec![SortField::new(DataType::Int64)]).unwrap());
        let wide = "x".repeat(1 << 20);
        let rows = batch([("id", ints(0..40)), ("v", texts([wide.as_str(); 40]))]);
        let empty = Sorted::new(rows.schema(), 1, converter, folder.path());
        let set = store.write(&[rows]).await;
        let sorted = empty.moved_to(&store, &set).await.unwrap();

        let refusal = sorted.clone().page(None, None, 1000).await.err();
        assert_eq!(refusal.map(|error| error.code), Some(Code::TooLarge));
        assert_eq!(sorted.page(None, None, 2).await.unwrap().num_rows(), 2);
    }
}
