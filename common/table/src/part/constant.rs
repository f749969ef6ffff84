//! A column that repeats one value, as most of a full load's change columns do.
//!
//! The Parquet library would hash and compare that value once a row. Here a chunk is checked with
//! one `memcmp`, and the column is written as what the library would arrive at: a dictionary of one
//! entry and a single run of index 0. The library still encodes the value itself, once, so this
//! module knows nothing of how Arrow types are stored.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, downcast_primitive_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};

/// The stored value is read from the statistics, which cut longer ones.
const MAX_VALUE_BYTES: usize = 64;
const REPLAY_ROWS: usize = 8192;

pub(super) struct Constant {
    /// One row, copied so that it does not keep its chunk alive.
    value: ArrayRef,
    rows: usize,
}

impl Constant {
    /// A run, as yet empty, of the first of `values`, if its type allows one.
    pub(super) fn guess(values: &ArrayRef) -> Result<Option<Self>> {
        let first = values.slice(0, 1);
        if packed(&first).is_none_or(|bytes| bytes.len() > MAX_VALUE_BYTES) {
            return Ok(None);
        }
        Ok(Some(Self { value: repeat(&first, 1)?, rows: 0 }))
    }

    pub(super) fn value(&self) -> ArrayRef {
        self.value.clone()
    }

    /// Lengthens the run by `values` if they all equal it.
    pub(super) fn absorb(&mut self, values: &ArrayRef) -> bool {
        let (Some(one), Some(all)) = (packed(&self.value), packed(values)) else { return false };
        // Bytes that equal themselves shifted by one value are that value over and over.
        let same = all.len() == one.len() * values.len()
            && all.strip_prefix(one).is_some_and(|rest| all.starts_with(rest));
        if same {
            self.rows += values.len();
        }
        same
    }

    /// The run as ordinary rows, for a column that turned out to vary.
    pub(super) fn replay(&self) -> Result<impl Iterator<Item = ArrayRef>> {
        let (rows, block) = (self.rows, repeat(&self.value, self.rows.min(REPLAY_ROWS))?);
        let starts = (0..rows).step_by(REPLAY_ROWS);
        Ok(starts.map(move |start| block.slice(0, REPLAY_ROWS.min(rows - start))))
    }

    /// Writes the run. `single` describes a chunk that holds the value once.
    pub(super) fn append(
        &self,
        single: &ColumnChunkMetaData,
        group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    ) -> Result<()> {
        let statistics = single.statistics().filter(|statistics| statistics.min_is_exact());
        let (statistics, value) = statistics
            .and_then(|statistics| Some((statistics, statistics.min_bytes_opt()?)))
            .ok_or_else(|| ParquetError::General("a constant has no exact statistics".into()))?;

        let mut sink = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut sink);
        let mut write = |page: Page| {
            let bytes = page.buffer().len();
            pages.write_page(CompressedPage::new(page, bytes))
        };
        write(dictionary_page(single.column_type(), value))?;
        let data = write(data_page(self.rows, single.column_descr().max_def_level() > 0)?)?;
        let chunk = Bytes::from(sink.into_inner()?);

        let metadata = ColumnChunkMetaData::builder(single.column_descr_ptr())
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(chunk.len() as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(data.offset as i64)
            .set_statistics(statistics.clone())
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&chunk, closed)
    }
}

/// The values back to back, if none is null and all are equally long.
///
/// Floats are left out, since statistics keep neither NaN nor the sign of zero.
fn packed(values: &dyn Array) -> Option<&[u8]> {
    if values.null_count() > 0 {
        return None;
    }
    match values.data_type() {
        DataType::Utf8 => {
            let texts = values.as_string::<i32>();
            let offsets = texts.value_offsets();
            let (start, length) = (offsets[0], offsets.get(1)? - offsets[0]);
            // No early exit, so that the loop is vectorised.
            let even = offsets.windows(2).fold(true, |even, at| even & (at[1] - at[0] == length));
            even.then(|| &texts.value_data()[start as usize..offsets[texts.len()] as usize])
        }
        DataType::Int32 | DataType::Int64 | DataType::Timestamp(..) | DataType::Decimal128(..) => {
            downcast_primitive_array!(
                values => Some(values.values().inner().as_slice()),
                _ => None
            )
        }
        _ => None,
    }
}

fn repeat(value: &dyn Array, rows: usize) -> Result<ArrayRef> {
    Ok(take(value, &UInt32Array::from_value(0, rows), None)?)
}

fn dictionary_page(stored_as: Type, value: &[u8]) -> Page {
    let buf = if stored_as == Type::BYTE_ARRAY { with_length(value) } else { value.to_vec() };
    Page::DictionaryPage {
        buf: buf.into(),
        num_values: 1,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    }
}

fn data_page(rows: usize, nullable: bool) -> Result<Page> {
    const PRESENT: u8 = 1;
    const INDEX_BITS: u8 = 1;
    let mut buf = if nullable { with_length(&run(rows, PRESENT)) } else { Vec::new() };
    buf.push(INDEX_BITS);
    buf.extend(run(rows, 0));
    Ok(Page::DataPage {
        buf: buf.into(),
        num_values: u32::try_from(rows)?,
        encoding: Encoding::RLE_DICTIONARY,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })
}

/// A run in Parquet's RLE hybrid: twice its length as a varint, then the value.
fn run(length: usize, value: u8) -> Vec<u8> {
    let (mut bytes, mut header) = (Vec::new(), length << 1);
    while header >= 0x80 {
        bytes.push(header as u8 | 0x80);
        header >>= 7;
    }
    bytes.extend([header as u8, value]);
    bytes
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}
