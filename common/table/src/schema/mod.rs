//! Schemas: how they are stored, joined, applied to older files and shown.

mod conform;
mod spelling;
mod union;

use std::collections::HashMap;

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use tabletide_common::{Code, Context, Result};

pub(crate) use self::conform::conform;
pub(crate) use self::spelling::spell;
pub(crate) use self::union::union;

/// What the keys of our own notes on a schema start with.
pub(crate) const NOTE_PREFIX: &str = "tabletide.";

/// An Arrow IPC stream with no batches. Other writers' notes on the schema as a whole are dropped,
/// so that the same columns give the same bytes.
pub(crate) fn encode(schema: &Schema) -> Result<Bytes> {
    let notes = schema.metadata().iter().filter(|(key, _)| key.starts_with(NOTE_PREFIX));
    let notes: HashMap<_, _> = notes.map(|(key, value)| (key.clone(), value.clone())).collect();
    let stream = StreamWriter::try_new(
        Vec::new(),
        &Schema::new_with_metadata(schema.fields().clone(), notes),
    );
    let bytes = stream.and_then(StreamWriter::into_inner);
    bytes.map(Bytes::from).context(Code::Schema, "cannot encode a schema")
}

/// The schema of a file set, or of a table's contents.
pub fn decode(bytes: &[u8]) -> Result<SchemaRef> {
    let stream = StreamReader::try_new(bytes, None);
    Ok(stream.context(Code::Corrupt, "a stored schema is damaged")?.schema())
}
