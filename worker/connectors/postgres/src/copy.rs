//! Rows in Postgres's binary form: a count of fields, then each field after its length.
//!
//! A binary `COPY` and the result of a prepared statement both consist of such rows, one to a
//! message, so a full load and a query share all that follows.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use tabletide_common::{Code, Context, Error, Result};
use tabletide_connector::change::ColumnBuilder;

use crate::catalog::table::Column;
use crate::failure::{Failure, unexpected};
use crate::types::{Decoder, Kind, Unfit};
use crate::wire::{Cursor, Flow, Frame, Session};

/// The signature, no flags and no extension. It comes in one message with the first row.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// Stands in place of a row's count of fields.
const TRAILER: u16 = u16::MAX;
/// Large enough that the cost of a batch vanishes, small enough to stay near the processor.
const BATCH_ROWS: usize = 16_384;
const BATCH_BYTES: usize = 4 << 20;

/// A column's index, and why its value cannot be read.
pub(crate) type BadColumn = (usize, Unfit);

/// One row, not yet decoded.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    width: usize,
    bytes: Cursor<'a>,
}

impl<'a> Fields<'a> {
    pub(crate) fn size(self) -> usize {
        self.bytes.0.len()
    }

    /// Gives `append` each column's index, and its value unless that is null.
    #[inline]
    pub(crate) fn decode(
        mut self,
        mut append: impl FnMut(usize, Option<&[u8]>) -> Result<(), Unfit>,
        bad_value: impl FnOnce(BadColumn) -> Error,
    ) -> Result<()> {
        for column in 0..self.width {
            if let Err(reason) = append(column, self.bytes.nullable()?) {
                return Err(bad_value((column, reason)));
            }
        }
        Ok(())
    }

    pub(crate) fn get(mut self, column: usize) -> Option<&'a [u8]> {
        std::iter::from_fn(|| self.bytes.nullable().ok()).nth(column)?
    }
}

/// The rows of a command that has been started.
pub(crate) struct Rows {
    width: usize,
    pub(crate) count: u64,
}

impl Rows {
    pub(crate) fn new(width: usize) -> Self {
        Self { width, count: 0 }
    }

    /// Gives rows to `take` until it returns `true`, for "enough for now". Returns whether the
    /// command goes on.
    pub(crate) async fn read(
        &mut self,
        session: &mut Session,
        patience: Duration,
        mut take: impl FnMut(Fields<'_>) -> Result<bool>,
    ) -> Result<bool, Failure> {
        loop {
            while let Some(frame) = session.frames.buffered()? {
                if frame.tag == b'Z' {
                    return Ok(false);
                }
                if let Some(fields) = self.row_in(frame)?
                    && take(fields)?
                {
                    return Ok(true);
                }
            }
            session.frames.fill(Flow::Buffered, patience).await?;
        }
    }

    #[inline]
    pub(crate) fn row_in<'a>(&mut self, frame: Frame<'a>) -> Result<Option<Fields<'a>>> {
        let mut bytes = match (frame.tag, self.count) {
            (b'd', 0) => Cursor(frame.body.strip_prefix(HEADER).unwrap_or(frame.body)),
            (b'd' | b'D', _) => Cursor(frame.body),
            _ => return Ok(None),
        };
        match bytes.u16()? {
            TRAILER => return Ok(None),
            width if usize::from(width) == self.width => self.count += 1,
            _ => return Err(unexpected("a row with the wrong number of columns")),
        }
        Ok(Some(Fields { width: self.width, bytes }))
    }
}

/// The rows of a command that has been started, as record batches.
pub(crate) struct Batches {
    rows: Rows,
    schema: SchemaRef,
    decoders: Vec<Decoder>,
    ended: bool,
}

impl Batches {
    pub(crate) fn new(columns: &[Column], kinds: &[Kind]) -> Self {
        let decoders: Vec<_> = kinds.iter().map(Decoder::new).collect();
        let fields = columns.iter().zip(&decoders);
        let fields = fields.map(|(column, of)| Field::new(&column.name, of.data_type(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Self { rows: Rows::new(decoders.len()), schema, decoders, ended: false }
    }

    /// There is at least one batch, which is empty if the result is.
    pub(crate) async fn next(
        &mut self,
        session: &mut Session,
        patience: Duration,
        bad_value: impl Fn(usize, Unfit) -> Error,
    ) -> Result<Option<RecordBatch>, Failure> {
        if self.ended {
            return Ok(None);
        }
        let Self { rows, decoders, .. } = self;
        let (mut count, mut size) = (0, 0);
        let take = |fields: Fields<'_>| {
            let append = |column: usize, value: Option<&[u8]>| {
                let Some(bytes) = value else {
                    decoders[column].append_nulls(1);
                    return Ok(());
                };
                decoders[column].append_binary(bytes)
            };
            fields.decode(append, |(column, reason)| bad_value(column, reason))?;
            (count, size) = (count + 1, size + fields.size());
            Ok(count >= BATCH_ROWS || size >= BATCH_BYTES)
        };
        self.ended = !rows.read(session, patience, take).await?;
        if count == 0 && self.rows.count > 0 {
            return Ok(None);
        }
        let arrays = self.decoders.iter_mut().map(Decoder::finish).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options);
        Ok(Some(batch.context(Code::Internal, "cannot build a batch of rows")?))
    }
}
