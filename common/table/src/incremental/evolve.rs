//! How a table's schema may change: columns come and go, and types only widen.
//!
//! Readers widen old files as they go, except to text. A column that becomes text is rewritten
//! once, so that its old values are spelled as the source spells the new ones, and a key still
//! finds its row.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use tabletide_common::{Code, Context, Error, Result};

use super::{Given, postgres_text};
use crate::schema;

pub(super) struct Evolution {
    pub(super) schema: SchemaRef,
    /// The names of the columns that become text.
    printed: Vec<String>,
}

impl Evolution {
    pub(super) fn new(held: &Fields, returned: &Fields, given: &Given) -> Result<Self> {
        let (mut older, mut printed) = (held.to_vec(), Vec::new());
        for old in &mut older {
            let Some((_, new)) = returned.find(old.name()) else { continue };
            if old == new || widens(old, new) {
                continue;
            }
            if !(new.data_type().is_string()
                && given.has_source_text(new.name())
                && postgres_text::can_print(old.data_type()))
            {
                return Err(mismatch(old, new));
            }
            printed.push(new.name().clone());
            *old = Arc::new(Field::clone(new).with_nullable(true));
        }
        let fields =
            if held == returned { held.clone() } else { schema::union(&older.into(), returned)? };
        Ok(Self { schema: Arc::new(Schema::new(fields)), printed })
    }

    pub(super) fn makes_text(&self) -> bool {
        !self.printed.is_empty()
    }

    /// Rows of the old schema under the new one.
    pub(super) fn print(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let print = || {
            let mut columns = Vec::new();
            for (field, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
                let printed = self.printed.contains(field.name());
                let values = if printed { postgres_text::print(values)? } else { values.clone() };
                columns.push((field.name(), values));
            }
            schema::conform(RecordBatch::try_from_iter(columns)?, &self.schema)
        };
        print().context(Code::Schema, format!("cannot turn {:?} into text", self.printed))
    }
}

/// Whether a type holds both, other than by making text of either.
fn widens(old: &FieldRef, new: &FieldRef) -> bool {
    let alone = |field: &FieldRef| Fields::from([field.clone()]);
    schema::union(&alone(old), &alone(new)).is_ok_and(|wider| {
        [old, new].iter().all(|own| !becomes_text(own.data_type(), wider[0].data_type()))
    })
}

fn becomes_text(own: &DataType, wider: &DataType) -> bool {
    match (own, wider) {
        (DataType::Null, _) => false,
        (DataType::List(own) | DataType::LargeList(own), DataType::LargeList(wider)) => {
            becomes_text(own.data_type(), wider.data_type())
        }
        (DataType::Struct(own), DataType::Struct(wider)) => own.iter().any(|own| {
            let wider = wider.find(own.name());
            wider.is_some_and(|(_, wider)| becomes_text(own.data_type(), wider.data_type()))
        }),
        _ => wider.is_string() && !own.is_string(),
    }
}

fn mismatch(old: &Field, new: &Field) -> Error {
    let (name, from, to) = (old.name(), schema::spell(old), schema::spell(new));
    Code::Schema
        .because(format!(
            "column {name:?} is {from} in the table and {to} in the returned frame, and a type may \
             only widen"
        ))
        .fix(format!(
            "Cast the column to {from}, or start the table afresh with `tdk fn update --rebuild`."
        ))
}
