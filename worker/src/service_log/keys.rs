//! The one type that each key column has across all fetchers, and the one order of keys.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::row::{OwnedRow, Row, RowConverter, Rows, SortField};
use arrow::util::display::array_value_to_string;
use tabletide_common::{Code, Context, Result};
use tabletide_connector::sql_source::keyset::null_key;

const MAX_DIGITS: i16 = 38;

/// Compares as its columns do: by value, and text by its bytes. Not for storing.
pub(super) type Key = OwnedRow;

#[derive(Clone)]
pub(super) struct Keys {
    pub schema: SchemaRef,
    pub converter: Arc<RowConverter>,
}

impl Keys {
    /// `tables` are names with schemas that start with the key columns. `None` if there is none.
    pub(super) fn shared_by(
        names: &[String],
        tables: &[(&str, SchemaRef)],
    ) -> Result<Option<Self>> {
        let Some(((first, first_schema), others)) = tables.split_first() else { return Ok(None) };
        let mut fields = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let mut shared = key_type(first, first_schema.field(index))?;
            for (table, schema) in others {
                let own = key_type(table, schema.field(index))?;
                shared = widest(&shared, &own).ok_or_else(|| {
                    let (shared, own) = (spelled(&shared), spelled(&own));
                    let types = format!("{shared} in {first} and {own} in {table}");
                    Code::Schema
                        .because(format!("the key {name:?} is {types}, which cannot be compared"))
                        .fix("Give it one type in all tables, or scan a view that casts it.")
                })?;
            }
            fields.push(Field::new(name, shared, true));
        }
        let order = fields.iter().map(|field| SortField::new(field.data_type().clone())).collect();
        let converter = RowConverter::new(order).context(Code::Schema, "the keys")?;
        Ok(Some(Self { schema: Arc::new(Schema::new(fields)), converter: Arc::new(converter) }))
    }

    pub(super) fn len(&self) -> usize {
        self.schema.fields().len()
    }

    /// The first columns of `rows` in the shared types.
    pub(super) fn columns(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let convert = |(field, column): (&Arc<Field>, &ArrayRef)| {
            let (name, shared, own) = (field.name(), field.data_type(), column.data_type());
            if widest(shared, &plain(own)).as_ref() != Some(shared) {
                let (shared, own) = (spelled(shared), spelled(own));
                return Err(Code::Schema
                    .because(format!("the key {name:?} has changed from {shared} to {own}"))
                    .fix("The scan takes up the new type when it restarts."));
            }
            cast_with_options(column, shared, &exact)
                .context(Code::Schema, format!("the key {name:?}"))
        };
        self.schema.fields().iter().zip(rows.columns()).map(convert).collect()
    }

    /// Refuses nulls.
    pub(super) fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        let mut named = self.schema.fields().iter().zip(columns);
        if let Some((field, _)) = named.find(|(_, column)| column.logical_null_count() > 0) {
            return Err(null_key(field.name()));
        }
        self.converter.convert_columns(columns).context(Code::Internal, "cannot compare keys")
    }

    /// A key of the same types from an earlier pass, which [`Self::decode`] would not take as it is.
    pub(super) fn adopt(&self, key: Row<'_>) -> Key {
        self.converter.parser().parse(key.data()).owned()
    }

    pub(super) fn decode<'a>(
        &self,
        keys: impl IntoIterator<Item = Row<'a>>,
    ) -> Result<RecordBatch> {
        let columns = self.converter.convert_rows(keys);
        let rows = columns.and_then(|columns| RecordBatch::try_new(self.schema.clone(), columns));
        rows.context(Code::Internal, "cannot read keys back")
    }

    /// Such as `shop=2, id=7`.
    pub(super) fn spell(&self, columns: &[ArrayRef], row: usize) -> String {
        let part = |(field, column): (&Arc<Field>, &ArrayRef)| {
            format!("{}={}", field.name(), array_value_to_string(column, row).unwrap_or_default())
        };
        self.schema.fields().iter().zip(columns).map(part).collect::<Vec<_>>().join(", ")
    }
}

fn key_type(table: &str, field: &Field) -> Result<DataType> {
    let kind = plain(field.data_type());
    if kind.is_floating() || kind.is_nested() {
        return Err(Code::Schema
            .because(format!(
                "the key {:?} of {table} is {kind}, whose values have no exact order",
                field.name()
            ))
            .fix("Use integers, decimals, text, binary, booleans, dates or times as keys."));
    }
    Ok(kind)
}

fn spelled(kind: &DataType) -> String {
    match plain(kind) {
        DataType::LargeUtf8 => "String".to_owned(),
        DataType::LargeBinary => "Binary".to_owned(),
        other => other.to_string(),
    }
}

/// One type for each of Arrow's ways of holding the same values.
fn plain(kind: &DataType) -> DataType {
    match kind {
        DataType::Dictionary(_, values) => plain(values),
        DataType::Utf8 | DataType::Utf8View => DataType::LargeUtf8,
        DataType::Binary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            DataType::LargeBinary
        }
        other => other.clone(),
    }
}

/// A type that holds every value of both.
fn widest(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Decimal128, Int16, Int32, Int64, Null, Time64, Timestamp};
    let bytes = |kind: &DataType| kind.primitive_width();
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (Time64(a), Time64(b)) => Time64(*a.max(b)),
        _ if a.is_integer() && b.is_integer() && a.is_signed_integer() == b.is_signed_integer() => {
            if bytes(a) > bytes(b) {
                a.clone()
            } else {
                b.clone()
            }
        }
        _ if a.is_integer() && b.is_integer() => {
            let signed_bytes =
                |kind: &DataType| bytes(kind).map(|n| n << u8::from(kind.is_unsigned_integer()));
            match signed_bytes(a).max(signed_bytes(b))? {
                2 => Int16,
                4 => Int32,
                8 => Int64,
                _ => Decimal128(20, 0),
            }
        }
        _ => {
            let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(a)?, digits(b)?);
            let scale = scale_a.max(scale_b);
            Decimal128((whole_a.max(whole_b) + scale).min(MAX_DIGITS) as u8, scale as i8)
        }
    })
}

/// Before the point, and after it.
fn digits(kind: &DataType) -> Option<(i16, i16)> {
    match kind {
        DataType::Decimal128(all, scale) => {
            Some((i16::from(*all) - i16::from(*scale), i16::from(*scale)))
        }
        _ if kind.is_integer() => Some((20, 0)),
        _ => None,
    }
}
