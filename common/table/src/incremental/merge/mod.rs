//! Applies a frame of changes to a table that has one row for each key.
//!
//! No row is copied. The frame's files join the table's, and every row that does not have the last
//! word on its key is marked as deleted: see [`replay`]. Only a file with unchanged values is
//! written again, to fill them in.
//!
//! Memory does not grow with the table or the frame, but for up to two bits a row in bitmaps and
//! about 200 bytes for each unchanged value. Beside the key cache, a merge holds the changes that
//! it is sorting (150 MiB, or twice that if every one moves a key) and one index that it is
//! building (100 MiB), or else one file that it is writing.

mod fill;
mod frame;
mod index;
mod journal;
mod key;
mod lookup;
mod replay;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::{Contents, FileSet};

use self::frame::Frame;
pub(super) use self::lookup::KeyCache;
use super::writer::{self, Writer};
use super::{CDC_PREFIX, Draft, Given, Job, OP, entry};
use crate::schema;

/// A row, among the table's files followed by the frame's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Place {
    file: u32,
    position: u32,
}

/// The table after the changes, and the changes with unchanged values filled in.
pub(super) fn merge(
    job: &Job,
    base: Option<&Contents>,
    returned: &FileSet,
    given: &Given,
    keys: &[String],
) -> Result<(Draft, FileSet)> {
    let columns = schema::decode(&returned.schema)?;
    frame::check_columns(&columns, keys, given)?;
    let shown = columns.fields().iter().filter(|field| !field.name().starts_with(CDC_PREFIX));
    let shown: Fields = shown.cloned().collect();
    // A frame without rows needs no keys, if the table has them already.
    if base.is_some() && returned.rows() == 0 && key::check_present(keys, &shown).is_err() {
        return Ok((Draft::open(job, base, &shown, given)?, returned.clone()));
    }
    key::check_present(keys, &shown)?;
    let mut table = Draft::open(job, base, &shown, given)?;

    let held = table.files.len();
    table.files.extend(entry::adopt(job, returned)?);
    let frame = Frame::new(job, &table, held, columns, keys)?;
    let outcome = replay::replay(&frame)?;
    fill::check_renames(&frame, &outcome.gaps, given)?;
    let filled = fill::fill(&frame, &table.schema, &outcome.gaps)?;

    let mut changes = table.files[held..].to_vec();
    for (entry, dead) in table.files.iter_mut().zip(&outcome.dead) {
        entry.delete(dead);
    }
    if outcome.truncates {
        table.files.drain(..held);
    }
    let Some((schema, rewrites)) = filled else { return Ok((table, returned.clone())) };
    for rewrite in rewrites {
        rewrite.apply(&mut table.files);
        rewrite.apply(&mut changes);
    }
    Ok((table, entry::file_set(&changes, schema::encode(&schema)?)?))
}

/// A `t` row, and then `changes`, as inserts if they have no op.
pub(super) fn after_truncate(job: &Job, changes: FileSet) -> Result<FileSet> {
    const FAILED: &str = "cannot add an op to the changes";
    let ops = |op, rows| Arc::new(StringArray::new_repeated(op, rows)) as ArrayRef;
    let own = schema::decode(&changes.schema)?;
    let only_op = Fields::from(vec![Field::new(OP, DataType::Utf8, true)]);
    let all = Arc::new(Schema::new(schema::union(own.fields(), &only_op)?));

    let mut files = entry::adopt(job, &changes)?;
    if own.fields().find(OP).is_none() {
        files = writer::copy(job, &files, &own, |rows| {
            let names = own.fields().iter().map(|field| field.name().as_str());
            let columns = names.zip(rows.columns().iter().cloned());
            RecordBatch::try_from_iter(columns.chain([(OP, ops("i", rows.num_rows()))]))
                .and_then(|rows| schema::conform(rows, &all))
                .context(Code::Internal, FAILED)
        })?;
    }
    let truncate = RecordBatch::try_from_iter([(OP, ops("t", 1))]);
    let mut first = Writer::new(job);
    first.write(&truncate.context(Code::Internal, FAILED)?)?;
    entry::file_set(&[first.finish()?, files].concat(), schema::encode(&all)?)
}
