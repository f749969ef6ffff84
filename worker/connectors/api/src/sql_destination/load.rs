//! A frame as the text of a bulk load.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tabletide_common::{Code, Context, Error, Result};

use super::values::{self, Refusal};
use super::{Column, Dialect, Form, Kind, Table};
use crate::Rows;

/// Far below any server's limit on a statement, and enough to make round trips cheap.
const PIECE_BYTES: usize = 512 << 10;
/// How many batches are encoded while the server takes an earlier one.
const BATCHES_AHEAD: usize = 2;

/// Whole rows, as [`Dialect::ROW`] frames them.
pub type Piece = Bytes;

pub struct Load {
    /// The table and its columns, as they follow `COPY` or `INSERT INTO`.
    pub into: String,
    pub pieces: BoxStream<'static, Result<Piece>>,
}

impl Load {
    pub(super) fn new<D: Dialect>(table: &Table, bindings: Vec<Binding>, rows: &Rows) -> Self {
        let columns = D::identifiers(bindings.iter().map(|it| it.column.name.as_str()));
        let bindings = Arc::new(bindings);
        let batches = (rows.scan)().map(move |batch| {
            let bindings = bindings.clone();
            let encoded = tokio::task::spawn_blocking(move || encode::<D>(&bindings, &batch?));
            async { encoded.await.context(Code::Internal, "encoding ended early")? }
        });
        let pieces = batches.buffered(BATCHES_AHEAD).map_ok(|pieces| stream::iter(pieces).map(Ok));
        let into = format!("{} ({columns})", D::table(table));
        Self { into, pieces: pieces.try_flatten().boxed() }
    }
}

/// A column of the frame, and the column of the table that takes it.
#[derive(Clone)]
pub(super) struct Binding {
    pub(super) index: usize,
    pub(super) kind: Kind,
    pub(super) column: Column,
}

impl Binding {
    pub(super) fn new(index: usize, kind: Kind, column: Column) -> Result<Self> {
        let Column { name, declared, .. } = &column;
        if column.is_generated {
            let cause = format!("column {name:?} is generated, so it takes no values");
            return Err(Code::Schema.because(cause).fix("Drop it from the frame."));
        }
        if !column.holds.takes(&kind) {
            let cause = format!("column {name:?} is {declared}, which does not take {kind}");
            return Err(Code::Schema.because(cause).fix("Cast it in the function."));
        }
        Ok(Self { index, kind, column })
    }

    #[cold]
    fn refuse(&self, refusal: Refusal) -> Error {
        let Column { name, declared, .. } = &self.column;
        match refusal {
            Refusal::Value { shown, why } => Code::Value
                .because(format!("column {name:?} is {declared}, and the value {shown} {why}"))
                .fix("Change the value in the function, or give the column a type that holds it."),
            Refusal::Arrow(error) => Code::Internal.because(format!("column {name:?}: {error}")),
        }
    }
}

fn encode<D: Dialect>(bindings: &[Binding], batch: &RecordBatch) -> Result<Vec<Piece>> {
    let mut columns = Vec::with_capacity(bindings.len());
    for binding @ Binding { index, kind, column } in bindings {
        let values = batch.columns().get(*index);
        let values = values.ok_or_else(|| Code::Internal.because("a batch lacks a column"))?;
        let texts = values::print(values, kind, &column.holds, D::HAS_ERAS);
        let texts = texts.map_err(|refusal| binding.refuse(refusal))?;
        columns.push((binding, Form::of(kind, &column.holds), texts));
    }
    let [start, between, end] = D::ROW.map(str::as_bytes);
    let (mut pieces, mut out) = (Vec::new(), Vec::new());
    for row in 0..batch.num_rows() {
        for (place, (binding, form, texts)) in columns.iter().enumerate() {
            out.extend_from_slice(if place == 0 { start } else { between });
            if texts.is_null(row) {
                out.extend_from_slice(D::NULL.as_bytes());
            } else if let Err(why) = D::write_value(*form, texts.value(row), &mut out) {
                return Err(binding.refuse(Refusal::value(texts.value(row), why)));
            }
        }
        out.extend_from_slice(end);
        if out.len() >= PIECE_BYTES || row + 1 == batch.num_rows() {
            pieces.push(Piece::copy_from_slice(&out));
            out.clear();
        }
    }
    Ok(pieces)
}
