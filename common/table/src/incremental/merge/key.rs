//! A row's key as one number.
//!
//! Keys are read under the table's present types, so a value is the same key in a file of any age.
//! A single column of integers, decimals or times is its own number, in order. Any other key is a
//! 128-bit hash of its values, which is small whatever they are: among ten billion keys, the odds
//! that any two collide are below one in 10^18. The seed is the process's own and is never stored,
//! so data cannot be prepared to collide.

use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Fields, Float64Type, Int64Type, Schema, SchemaRef, UInt64Type,
};
use arrow::error::Result as ArrowResult;
use arrow::row::{RowConverter, SortField};
use tabletide_common::{Code, Context, Result};
use xxhash_rust::xxh3::xxh3_128_with_seed;

pub(super) type Key = u128;
/// Of [`ranks`].
pub(super) type Span = RangeInclusive<u128>;

pub(super) const UNUSABLE: &str = "cannot compare the keys";

static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));

pub(super) fn check_present(keys: &[String], columns: &Fields) -> Result<()> {
    let cause = match keys.iter().find(|key| columns.find(key).is_none()) {
        Some(key) => format!("the returned frame has no data column {key:?}, which is a key"),
        None if keys.is_empty() => "a Merge needs a key".to_owned(),
        None => return Ok(()),
    };
    Err(Code::InvalidMerge.because(cause).fix("Return every column that `keys` names."))
}

pub(super) struct KeyColumns {
    /// What to read them as.
    pub(super) schema: SchemaRef,
    /// `None` if a key is its own number.
    encoder: Option<RowConverter>,
}

impl KeyColumns {
    pub(super) fn new(names: &[String], table: &Schema) -> Result<Self> {
        let fields = names.iter().filter_map(|name| table.fields().find(name)).map(|(_, field)| {
            let by_value = match field.data_type() {
                DataType::Dictionary(_, values) => values,
                other => other,
            };
            Field::new(field.name(), by_value.clone(), true)
        });
        let fields: Vec<_> = fields.collect();
        let encoder = match &fields[..] {
            [only] if is_number(only.data_type()) => None,
            _ => {
                let sorted = fields.iter().map(|field| SortField::new(field.data_type().clone()));
                Some(RowConverter::new(sorted.collect()).context(Code::InvalidMerge, UNUSABLE)?)
            }
        };
        Ok(Self { schema: Arc::new(Schema::new(fields)), encoder })
    }

    /// Whether a key is the rank of its only column.
    pub(super) fn are_ranks(&self) -> bool {
        self.encoder.is_none()
    }

    pub(super) fn keys(&self, columns: &[ArrayRef]) -> Result<Keys> {
        let values = match &self.encoder {
            None => numbers(&columns[0]),
            Some(encoder) => hashes(encoder, columns),
        };
        let nulls = columns.iter().fold(None, |nulls: Option<NullBuffer>, column| {
            NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref())
        });
        Ok(Keys { values: values.context(Code::InvalidMerge, UNUSABLE)?, nulls })
    }
}

/// One for each row of a batch.
pub(super) struct Keys {
    values: Vec<Key>,
    nulls: Option<NullBuffer>,
}

impl Keys {
    /// `None` if any of its columns is null.
    pub(super) fn get(&self, row: usize) -> Option<Key> {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| self.values[row])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Option<Key>> {
        (0..self.values.len()).map(|row| self.get(row))
    }
}

/// Numbers that never fall as the values rise, for comparing them with a file's statistics.
/// `None` for a type that has none.
pub(super) fn ranks(column: &ArrayRef) -> Result<Option<Keys>> {
    let values = match column.data_type() {
        number if is_number(number) => numbers(column),
        text if text.is_string() => prefixes(column),
        _ => return Ok(None),
    };
    let values = values.context(Code::InvalidMerge, UNUSABLE)?;
    Ok(Some(Keys { values, nulls: column.logical_nulls() }))
}

fn is_number(data_type: &DataType) -> bool {
    use DataType::{Date32, Decimal128, Duration, Time64, Timestamp};

    data_type.is_integer()
        || matches!(data_type, Decimal128(..) | Date32 | Time64(_) | Timestamp(..) | Duration(_))
}

fn numbers(column: &ArrayRef) -> ArrowResult<Vec<Key>> {
    fn in_order<T: Copy + Into<i128>>(values: &[T]) -> Vec<Key> {
        values.iter().map(|&value| (value.into() ^ i128::MIN).cast_unsigned()).collect()
    }
    Ok(match column.data_type() {
        DataType::Decimal128(..) => in_order(column.as_primitive::<Decimal128Type>().values()),
        DataType::UInt64 => in_order(column.as_primitive::<UInt64Type>().values()),
        _ => in_order(cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().values()),
    })
}

fn prefixes(column: &ArrayRef) -> ArrowResult<Vec<u128>> {
    let texts = cast(column, &DataType::LargeUtf8)?;
    let prefixes = texts.as_string::<i64>().iter().map(|text| {
        let (text, mut prefix) = (text.unwrap_or_default().as_bytes(), [0; 16]);
        let length = text.len().min(prefix.len());
        prefix[..length].copy_from_slice(&text[..length]);
        u128::from_be_bytes(prefix)
    });
    Ok(prefixes.collect())
}

fn hashes(encoder: &RowConverter, columns: &[ArrayRef]) -> ArrowResult<Vec<Key>> {
    let columns = columns.iter().map(canonical).collect::<ArrowResult<Vec<_>>>()?;
    let (rows, seed) = (encoder.convert_columns(&columns)?, *SEED);
    Ok(rows.iter().map(|row| xxh3_128_with_seed(row.data(), seed)).collect())
}

/// With one zero and one NaN, at any depth, as Postgres and Polars compare them.
fn canonical(column: &ArrayRef) -> ArrowResult<ArrayRef> {
    match column.data_type() {
        float if float.is_floating() => {
            let doubles = cast(column, &DataType::Float64)?;
            let same = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            cast(&doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(same), float)
        }
        nested if nested.is_nested() => {
            let data = column.to_data();
            let children = data.child_data().iter().cloned().map(make_array);
            let children = children.map(|child| Ok(canonical(&child)?.to_data()));
            let children = children.collect::<ArrowResult<_>>()?;
            Ok(make_array(data.into_builder().child_data(children).build()?))
        }
        _ => Ok(column.clone()),
    }
}
