//! Schemas: how they are stored, joined, applied to older files and shown.

mod conform;
mod spelling;
mod union;

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use tabletide_common::{Code, Context, Result};

pub(crate) use self::conform::conform;
pub(crate) use self::spelling::spell;
pub(crate) use self::union::union;

/// An Arrow IPC stream with no batches. A writer's notes on the schema as a whole are dropped, so
/// that the same columns give the same bytes.
pub(crate) fn encode(schema: &Schema) -> Result<Bytes> {
    let stream = StreamWriter::try_new(Vec::new(), &Schema::new(schema.fields().clone()));
    let bytes = stream.and_then(StreamWriter::into_inner);
    bytes.map(Bytes::from).context(Code::Schema, "cannot encode a schema")
}

/// The schema of a file set, or of a table's contents.
pub fn decode(bytes: &[u8]) -> Result<SchemaRef> {
    let stream = StreamReader::try_new(bytes, None);
    Ok(stream.context(Code::Corrupt, "a stored schema is damaged")?.schema())
}
