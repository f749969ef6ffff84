//! Gathers messages into chunks, one for each run of messages of one shape.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use rdkafka::Message;
use rdkafka::message::Headers;
use tabletide_common::{Code, Context, Result};

use super::column::{Column, Scalar};
use super::flaw::{Fit, Flaw};
use super::shape::{Kind, Shape, Unit};

/// Large enough to make a chunk's own cost small, and small enough to stay in the CPU's cache.
const FULL_BYTES: usize = 4 << 20;
const FULL_CHUNKS: usize = 64;
const VALUE_BYTES: usize = 8;

pub(super) struct Rows {
    shape: Arc<Shape>,
    fields: Column,
    /// The `@td.kafka.*` columns.
    envelope: Column,
    /// The chunks before the open one.
    chunks: Vec<RecordBatch>,
    /// Roughly, of all chunks.
    bytes: usize,
}

impl Rows {
    pub(super) fn new(shape: Arc<Shape>) -> Self {
        let (fields, envelope) = (Column::new(&shape), Column::new(&envelope_shape()));
        Self { shape, fields, envelope, chunks: Vec::new(), bytes: 0 }
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES || self.chunks.len() >= FULL_CHUNKS
    }

    /// Adds a whole row or nothing. `fill` writes its fields, and counts the values in its lists.
    #[inline]
    pub(super) fn add(
        &mut self,
        message: &impl Message,
        fill: impl FnOnce(&mut Column) -> Fit<usize>,
    ) -> Fit {
        let rows = self.envelope.len();
        let added = fill(&mut self.fields).and_then(|values| {
            let values = values + self.fields.width + self.envelope.width;
            self.bytes += values * VALUE_BYTES + describe(message, &mut self.envelope)?;
            Ok(())
        });
        if added.is_err() {
            self.fields.truncate(rows);
            self.envelope.truncate(rows);
        }
        added
    }

    /// The next rows have this shape.
    #[inline]
    pub(super) fn switch(&mut self, shape: &Arc<Shape>) -> Result<()> {
        if Arc::ptr_eq(&self.shape, shape) {
            return Ok(());
        }
        if self.shape != *shape {
            // Tombstones fit any shape.
            if self.fields.valid.contains(&true) {
                self.cut()?;
            }
            self.fields = Column::new(shape);
            (0..self.envelope.len()).for_each(|_| self.fields.push_null());
        }
        self.shape = shape.clone();
        Ok(())
    }

    /// Like `switch`, for a shape that inference made of the present one: the open chunk takes it
    /// too, if its values and its size allow.
    pub(super) fn widen(&mut self, wider: &Arc<Shape>) -> Result<()> {
        if !self.fields.can_widen(wider) {
            return self.switch(wider);
        }
        // One wide message after many narrow rows, or long lists, would take gigabytes of nulls.
        let growth = self.fields.nulls_to_widen(wider) * VALUE_BYTES;
        if growth > FULL_BYTES {
            self.cut()?;
        } else {
            self.bytes += growth;
        }
        self.fields.widen(wider);
        self.shape = wider.clone();
        Ok(())
    }

    pub(super) fn take(&mut self) -> Result<Vec<RecordBatch>> {
        self.cut()?;
        self.bytes = 0;
        Ok(std::mem::take(&mut self.chunks))
    }

    fn cut(&mut self) -> Result<()> {
        if self.envelope.len() == 0 {
            return Ok(());
        }
        let mut finish = || {
            let (mut fields, mut arrays) = self.fields.take_fields()?;
            let (own_fields, own_arrays) = self.envelope.take_fields()?;
            fields.extend(own_fields);
            arrays.extend(own_arrays);
            RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)
        };
        let chunk = finish().context(Code::Internal, "cannot turn messages into rows")?;
        self.chunks.push(chunk);
        Ok(())
    }
}

fn envelope_shape() -> Shape {
    let header = vec![Shape::of(Kind::String).named("key"), Shape::of(Kind::Binary).named("value")];
    Shape::record(vec![
        Shape::of(Kind::String).named("@td.kafka.topic"),
        Shape::of(Kind::Int32).named("@td.kafka.partition"),
        Shape::of(Kind::Int64).named("@td.kafka.offset"),
        Shape::utc(Unit::Millis).named("@td.kafka.timestamp"),
        Shape::of(Kind::Binary).named("@td.kafka.key"),
        Shape::list(Shape::record(header)).named("@td.kafka.headers"),
        Shape::of(Kind::Boolean).named("@td.kafka.tombstone"),
    ])
}

/// Adds a row to the envelope, and returns the message's size.
#[inline]
fn describe(message: &impl Message, envelope: &mut Column) -> Fit<usize> {
    let (key, value) = (message.key(), message.payload());
    let mut size = key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
    let columns = &mut envelope.children;
    columns[0].push_bytes(message.topic().as_bytes())?;
    columns[1].push_int(message.partition().into());
    columns[2].push_int(message.offset());
    columns[3].put(message.timestamp().to_millis().map_or(Scalar::Null, Scalar::Int))?;
    columns[4].put(key.map_or(Scalar::Null, Scalar::Bytes))?;
    if let Some(headers) = message.headers() {
        // The library panics on a name that is not UTF-8, and has no other way to read one.
        let listed = catch_unwind(AssertUnwindSafe(|| list(headers, columns[5].item())));
        size += listed.map_err(|_| Flaw::new("the name of a header is not UTF-8"))??;
    }
    columns[5].close_list()?;
    columns[6].push_int(value.is_none().into());
    envelope.valid.push(true);
    Ok(size)
}

fn list(headers: &impl Headers, entries: &mut Column) -> Fit<usize> {
    let mut size = 0;
    for header in (0..headers.count()).filter_map(|index| headers.try_get(index)) {
        entries.children[0].push_bytes(header.key.as_bytes())?;
        entries.children[1].put(header.value.map_or(Scalar::Null, Scalar::Bytes))?;
        entries.close_record()?;
        size += VALUE_BYTES + header.key.len() + header.value.map_or(0, <[u8]>::len);
    }
    Ok(size)
}
