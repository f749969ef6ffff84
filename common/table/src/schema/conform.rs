//! Reads an older file's rows under the schema that its set has now.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, LargeListArray, LargeStringArray, RecordBatch, RecordBatchOptions,
    StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Fields, SchemaRef, TimeUnit};
use arrow::error::Result;
use arrow::util::display::FormatOptions;

pub(crate) fn conform(rows: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    let columns = if rows.schema_ref().fields() == schema.fields() {
        rows.columns().to_vec()
    } else {
        by_name(&rows.into(), schema.fields())?
    };
    RecordBatch::try_new_with_options(schema.clone(), columns, &options)
}

fn by_name(rows: &StructArray, fields: &Fields) -> Result<Vec<ArrayRef>> {
    let columns = fields.iter().map(|field| match rows.column_by_name(field.name()) {
        Some(values) => convert(values, field.data_type()),
        None => Ok(new_null_array(field.data_type(), rows.len())),
    });
    columns.collect()
}

fn convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(match (values.data_type(), to) {
        (from, _) if from == to => values.clone(),
        (DataType::Null, _) => new_null_array(to, values.len()),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let columns = by_name(values.as_struct(), fields)?;
            Arc::new(StructArray::try_new(fields.clone(), columns, values.nulls().cloned())?)
        }
        (DataType::List(item), DataType::LargeList(_)) => {
            convert(&cast(values, &DataType::LargeList(item.clone()))?, to)?
        }
        (DataType::LargeList(_), DataType::LargeList(item)) => {
            let (_, offsets, items, nulls) = values.as_list::<i64>().clone().into_parts();
            let items = convert(&items, item.data_type())?;
            Arc::new(LargeListArray::try_new(item.clone(), offsets, items, nulls)?)
        }
        (from, DataType::LargeUtf8) if from.is_floating() => {
            let texts = cast(values, to)?;
            let texts = texts.as_string::<i64>().iter().map(|text| text.map(sign_exponent));
            Arc::new(texts.collect::<LargeStringArray>())
        }
        (from, _) => {
            let options = CastOptions { safe: false, format_options: polars_formats(from) };
            cast_with_options(values, to, &options)?
        }
    })
}

/// A value that became text must read the same here as in a function, where Polars writes `1e+20`.
fn sign_exponent(float: &str) -> String {
    if float.contains("e-") { float.to_owned() } else { float.replace('e', "e+") }
}

/// How Polars writes a timestamp as text.
fn polars_formats(from: &DataType) -> FormatOptions<'static> {
    let (plain, zoned) = match from {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => ("%F %T%.9f", "%F %T%.9f%:z"),
        DataType::Timestamp(TimeUnit::Microsecond, _) => ("%F %T%.6f", "%F %T%.6f%:z"),
        _ => ("%F %T%.3f", "%F %T%.3f%:z"),
    };
    FormatOptions::new().with_timestamp_format(Some(plain)).with_timestamp_tz_format(Some(zoned))
}
