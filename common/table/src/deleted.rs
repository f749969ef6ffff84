//! The rows of a file that its set does not hold.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::writer::FileWriter;
use roaring::RoaringBitmap;
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::{DataFile, Deleted, FileSet};

const POSITIONS_PER_BATCH: usize = 1 << 20;

pub(crate) fn encode(positions: &RoaringBitmap) -> Result<Option<Deleted>> {
    if positions.is_empty() {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(positions.serialized_size());
    positions.serialize_into(&mut bytes).context(Code::Internal, "cannot encode deleted rows")?;
    Ok(Some(Deleted { count: positions.len(), positions: bytes.into() }))
}

pub(crate) fn decode(deleted: Option<&Deleted>) -> Result<RoaringBitmap> {
    let Some(deleted) = deleted else { return Ok(RoaringBitmap::new()) };
    RoaringBitmap::deserialize_from(&deleted.positions[..])
        .context(Code::Corrupt, "a list of deleted rows is damaged")
}

/// The number of a file's rows, which bounds their positions.
pub(crate) fn row_count(file: &DataFile) -> Result<u32> {
    u32::try_from(file.rows).map_err(|_| {
        let cause = format!("a file has {} rows, and the limit is {}", file.rows, u32::MAX);
        Code::TooLarge.because(cause).fix("Return the rows over several runs.")
    })
}

/// The positions below `rows` that are not `deleted`.
pub(crate) fn others(rows: u32, deleted: &RoaringBitmap) -> RoaringBitmap {
    let mut all = RoaringBitmap::new();
    all.insert_range(..rows);
    all - deleted
}

/// Writes the deleted rows as a runner takes them: an Arrow IPC file of ascending row numbers,
/// counted across the set's files. Writes nothing, and returns false, if there are none.
pub fn write_deleted_positions(set: &FileSet, file: &Path) -> Result<bool> {
    if set.files.iter().all(|file| file.live_rows() == file.rows) {
        return Ok(false);
    }
    let what = format!("cannot write {}", file.display());
    let schema = Arc::new(Schema::new(vec![Field::new("position", DataType::UInt64, false)]));
    let file = File::create(file).context(Code::Storage, &what)?;
    let mut writer = FileWriter::try_new_buffered(file, &schema).context(Code::Storage, &what)?;
    let mut first = 0;
    for file in &set.files {
        let mut positions = decode(file.deleted.as_ref())?.into_iter().peekable();
        while positions.peek().is_some() {
            let some = positions.by_ref().take(POSITIONS_PER_BATCH);
            let numbers: Vec<_> = some.map(|position| first + u64::from(position)).collect();
            RecordBatch::try_new(schema.clone(), vec![Arc::new(UInt64Array::from(numbers))])
                .and_then(|batch| writer.write(&batch))
                .context(Code::Storage, &what)?;
        }
        first += file.rows;
    }
    writer.finish().context(Code::Storage, &what)?;
    Ok(true)
}
