//! Hands a column's buffers over to Arrow.

use std::iter::once;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, ListArray,
    NullArray, PrimitiveArray, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes as types;
use arrow::datatypes::{ArrowPrimitiveType, ArrowTimestampType, Field};
use arrow::error::Result;

use super::column::Column;
use super::shape::{Kind, Unit};

impl Column {
    /// The fields of a struct and their arrays. It is left empty.
    pub(super) fn take_fields(&mut self) -> Result<(Vec<Field>, Vec<ArrayRef>)> {
        self.valid.clear();
        self.children.iter_mut().map(Self::take_named).collect()
    }

    fn take_named(&mut self) -> Result<(Field, ArrayRef)> {
        let array = self.take()?;
        self.truncate(0);
        Ok((Field::new(&self.name, array.data_type().clone(), true), array))
    }

    fn take(&mut self) -> Result<ArrayRef> {
        let nulls = self.valid.contains(&false).then(|| NullBuffer::from(self.valid.as_slice()));
        Ok(match self.kind {
            Kind::Null | Kind::Ignored => Arc::new(NullArray::new(self.len())),
            // An inferred object that has been `{}` so far. Parquet has no struct without fields.
            Kind::Struct if self.children.is_empty() => Arc::new(NullArray::new(self.len())),
            Kind::Boolean => {
                Arc::new(BooleanArray::new(self.ints.iter().map(|int| *int != 0).collect(), nulls))
            }
            Kind::Int8 => self.narrow::<types::Int8Type>(nulls, |int| int as i8)?,
            Kind::Int16 => self.narrow::<types::Int16Type>(nulls, |int| int as i16)?,
            Kind::Int32 => self.narrow::<types::Int32Type>(nulls, |int| int as i32)?,
            Kind::Int64 => Arc::new(self.wide::<types::Int64Type>(nulls)?),
            Kind::UInt8 => self.narrow::<types::UInt8Type>(nulls, |int| int as u8)?,
            Kind::UInt16 => self.narrow::<types::UInt16Type>(nulls, |int| int as u16)?,
            Kind::UInt32 => self.narrow::<types::UInt32Type>(nulls, |int| int as u32)?,
            Kind::UInt64 => self.narrow::<types::UInt64Type>(nulls, i64::cast_unsigned)?,
            Kind::Date => self.narrow::<types::Date32Type>(nulls, |int| int as i32)?,
            Kind::Time => Arc::new(self.wide::<types::Time64NanosecondType>(nulls)?),
            Kind::Datetime(Unit::Millis) => self.times::<types::TimestampMillisecondType>(nulls)?,
            Kind::Datetime(Unit::Micros) => self.times::<types::TimestampMicrosecondType>(nulls)?,
            Kind::Datetime(Unit::Nanos) => self.times::<types::TimestampNanosecondType>(nulls)?,
            Kind::Duration(Unit::Millis) => {
                Arc::new(self.wide::<types::DurationMillisecondType>(nulls)?)
            }
            Kind::Duration(Unit::Micros) => {
                Arc::new(self.wide::<types::DurationMicrosecondType>(nulls)?)
            }
            Kind::Duration(Unit::Nanos) => {
                Arc::new(self.wide::<types::DurationNanosecondType>(nulls)?)
            }
            Kind::Float32 => {
                let floats = self.floats.iter().map(|float| *float as f32).collect();
                Arc::new(Float32Array::try_new(floats, nulls)?)
            }
            Kind::Float64 => {
                Arc::new(Float64Array::try_new(renew(&mut self.floats).into(), nulls)?)
            }
            Kind::Decimal(precision, scale) => {
                let decimals = Decimal128Array::try_new(renew(&mut self.decimals).into(), nulls)?;
                Arc::new(decimals.with_precision_and_scale(precision, scale.cast_signed())?)
            }
            Kind::String | Kind::Json | Kind::Mixed => Arc::new(StringArray::try_new(
                self.offsets(),
                renew(&mut self.bytes).into(),
                nulls,
            )?),
            Kind::Binary => Arc::new(BinaryArray::try_new(
                self.offsets(),
                renew(&mut self.bytes).into(),
                nulls,
            )?),
            Kind::List => {
                let (field, items) = self.children[0].take_named()?;
                Arc::new(ListArray::try_new(field.into(), self.offsets(), items, nulls)?)
            }
            Kind::Struct => {
                let (fields, arrays) = self.take_fields()?;
                Arc::new(StructArray::try_new(fields.into(), arrays, nulls)?)
            }
        })
    }

    /// Each value was checked against the kind's range when it was read.
    fn narrow<T: ArrowPrimitiveType>(
        &self,
        nulls: Option<NullBuffer>,
        cast: impl Fn(i64) -> T::Native,
    ) -> Result<ArrayRef> {
        let values = self.ints.iter().copied().map(cast).collect();
        Ok(Arc::new(PrimitiveArray::<T>::try_new(values, nulls)?))
    }

    fn wide<T: ArrowPrimitiveType<Native = i64>>(
        &mut self,
        nulls: Option<NullBuffer>,
    ) -> Result<PrimitiveArray<T>> {
        PrimitiveArray::try_new(renew(&mut self.ints).into(), nulls)
    }

    fn times<T: ArrowTimestampType>(&mut self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        Ok(Arc::new(self.wide::<T>(nulls)?.with_timezone_opt(self.zone.as_deref())))
    }

    fn offsets(&self) -> OffsetBuffer<i32> {
        OffsetBuffer::new(once(0).chain(self.ends.iter().copied()).collect())
    }
}

/// The next chunk will be about as large as this one.
fn renew<T>(buffer: &mut Vec<T>) -> Vec<T> {
    let room = buffer.len() + buffer.len() / 8;
    std::mem::replace(buffer, Vec::with_capacity(room))
}
