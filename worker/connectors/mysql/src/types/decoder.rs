//! Puts one column's values straight into an Arrow builder.

use std::fmt::{self, Write};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, Date32Builder, Decimal128Builder, DurationMicrosecondBuilder,
    Float32Builder, Float64Builder, Int8Builder, Int16Builder, Int32Builder, Int64Builder,
    StringBuilder, TimestampMicrosecondBuilder, UInt8Builder, UInt16Builder, UInt32Builder,
    UInt64Builder,
};
use arrow::datatypes::DataType;
use mysql_async::Value;
use tabletide_connector::change::ColumnBuilder;

use super::number::{PackedDecimal, PrintedDecimal, print_float};
use super::{Kind, MALFORMED, Moment, Span, Unfit, utf8};

/// After an error other than [`super::ZERO_DATE`], nothing more may be appended.
pub(crate) struct Decoder {
    kind: Kind,
    data_type: DataType,
    values: Values,
}

enum Values {
    Int8(Int8Builder),
    Int16(Int16Builder),
    Int32(Int32Builder),
    Int64(Int64Builder),
    UInt8(UInt8Builder),
    UInt16(UInt16Builder),
    UInt32(UInt32Builder),
    UInt64(UInt64Builder),
    Float32(Float32Builder),
    Float64(Float64Builder),
    Decimal(Decimal128Builder),
    Date(Date32Builder),
    Duration(DurationMicrosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    Bytes(BinaryBuilder),
    Text(StringBuilder),
}

/// Evaluates `$action` with whichever builder `$values` holds.
macro_rules! with_builder {
    ($values:expr, $builder:ident => $action:expr) => {
        with_builder!($values, $builder => $action; Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32
            UInt64 Float32 Float64 Decimal Date Duration Timestamp Bytes Text)
    };
    ($values:expr, $builder:ident => $action:expr; $($variant:ident)*) => {
        match $values { $(Values::$variant($builder) => $action,)* }
    };
}

impl Decoder {
    pub(crate) fn new(kind: Kind, as_text: bool) -> Self {
        Self::of_type(kind, if as_text { DataType::Utf8 } else { kind.data_type() })
    }

    /// Reserves nothing: a stream may have thousands of columns that rarely change.
    fn of_type(kind: Kind, data_type: DataType) -> Self {
        let values = match &data_type {
            DataType::Int8 => Values::Int8(Int8Builder::with_capacity(0)),
            DataType::Int16 => Values::Int16(Int16Builder::with_capacity(0)),
            DataType::Int32 => Values::Int32(Int32Builder::with_capacity(0)),
            DataType::Int64 => Values::Int64(Int64Builder::with_capacity(0)),
            DataType::UInt8 => Values::UInt8(UInt8Builder::with_capacity(0)),
            DataType::UInt16 => Values::UInt16(UInt16Builder::with_capacity(0)),
            DataType::UInt32 => Values::UInt32(UInt32Builder::with_capacity(0)),
            DataType::UInt64 => Values::UInt64(UInt64Builder::with_capacity(0)),
            DataType::Float32 => Values::Float32(Float32Builder::with_capacity(0)),
            DataType::Float64 => Values::Float64(Float64Builder::with_capacity(0)),
            DataType::Decimal128(..) => Values::Decimal(
                Decimal128Builder::with_capacity(0).with_data_type(data_type.clone()),
            ),
            DataType::Date32 => Values::Date(Date32Builder::with_capacity(0)),
            DataType::Duration(_) => Values::Duration(DurationMicrosecondBuilder::with_capacity(0)),
            DataType::Timestamp(..) => Values::Timestamp(
                TimestampMicrosecondBuilder::with_capacity(0).with_data_type(data_type.clone()),
            ),
            DataType::Binary => Values::Bytes(BinaryBuilder::with_capacity(0, 0)),
            _ => Values::Text(StringBuilder::with_capacity(0, 0)),
        };
        Self { kind, data_type, values }
    }

    /// Appends a value of a prepared statement's result.
    #[inline]
    pub(crate) fn append(&mut self, value: &Value) -> Result<(), Unfit> {
        match (value, self.kind) {
            (Value::NULL, _) => {
                self.append_null();
                Ok(())
            }
            (&Value::Int(number), _) => self.append_integer(number.into()),
            (&Value::UInt(number), _) => self.append_integer(number.into()),
            (&Value::Float(number), _) => self.append_float(number),
            (&Value::Double(number), _) => self.append_double(number),
            (&Value::Date(year, month, day, hour, minute, second, micros), _) => {
                self.append_moment(Moment { year, month, day, hour, minute, second, micros })
            }
            (&Value::Time(negative, days, hour, minute, second, micros), _) => {
                let hours = narrow(i128::from(days) * 24 + i128::from(hour))?;
                self.append_span(Span { negative, hours, minute, second, micros })
            }
            (Value::Bytes(bytes), Kind::Bit { .. }) => self.append_bits(bytes),
            (Value::Bytes(bytes), Kind::Bytes) => self.append_bytes(bytes, 0),
            (Value::Bytes(bytes), Kind::Decimal { precision, scale }) => {
                let decimal = PrintedDecimal::new(utf8(bytes)?);
                let Values::Decimal(out) = &mut self.values else {
                    return self.append_written(|out| decimal.print(out));
                };
                out.append_value(decimal.unscaled(precision, scale)?);
                Ok(())
            }
            (Value::Bytes(bytes), _) => self.append_text(utf8(bytes)?),
        }
    }

    #[inline]
    pub(crate) fn append_null(&mut self) {
        with_builder!(&mut self.values, builder => builder.append_null());
    }

    #[inline]
    pub(crate) fn append_integer(&mut self, number: i128) -> Result<(), Unfit> {
        match &mut self.values {
            Values::Int8(out) => out.append_value(narrow(number)?),
            Values::Int16(out) => out.append_value(narrow(number)?),
            Values::Int32(out) => out.append_value(narrow(number)?),
            Values::Int64(out) => out.append_value(narrow(number)?),
            Values::UInt8(out) => out.append_value(narrow(number)?),
            Values::UInt16(out) => out.append_value(narrow(number)?),
            Values::UInt32(out) => out.append_value(narrow(number)?),
            Values::UInt64(out) => out.append_value(narrow(number)?),
            _ => self.append_printed(|out| write!(out, "{number}"))?,
        }
        Ok(())
    }

    /// The most significant byte comes first.
    pub(crate) fn append_bits(&mut self, bytes: &[u8]) -> Result<(), Unfit> {
        if bytes.len() > 8 {
            return Err(MALFORMED);
        }
        self.append_integer(bytes.iter().fold(0, |sum, byte| sum << 8 | i128::from(*byte)))
    }

    #[inline]
    pub(crate) fn append_float(&mut self, number: f32) -> Result<(), Unfit> {
        match &mut self.values {
            Values::Float32(out) => out.append_value(number),
            _ => self.append_written(|out| print_float(number, out).map(drop))?,
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn append_double(&mut self, number: f64) -> Result<(), Unfit> {
        match &mut self.values {
            Values::Float64(out) => out.append_value(number),
            _ => self.append_written(|out| print_float(number, out).map(drop))?,
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn append_decimal(&mut self, decimal: PackedDecimal<'_>) -> Result<(), Unfit> {
        match &mut self.values {
            Values::Decimal(out) => out.append_value(decimal.unscaled()?),
            _ => self.append_written(|out| decimal.print(out))?,
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn append_moment(&mut self, moment: Moment) -> Result<(), Unfit> {
        match (&mut self.values, self.kind) {
            (Values::Date(out), _) => out.append_value(moment.epoch_days()?),
            (Values::Timestamp(out), _) => out.append_value(moment.epoch_micros()?),
            (_, Kind::DateTime { digits } | Kind::Timestamp { digits }) => {
                self.append_printed(|out| moment.print(Some(digits), out))?;
            }
            _ => self.append_printed(|out| moment.print(None, out))?,
        }
        Ok(())
    }

    /// A stored `TIMESTAMP`.
    #[inline]
    pub(crate) fn append_epoch(&mut self, seconds: u32, micros: u32) -> Result<(), Unfit> {
        match &mut self.values {
            Values::Timestamp(out) if seconds > 0 => {
                out.append_value(i64::from(seconds) * 1_000_000 + i64::from(micros));
            }
            _ => self.append_moment(Moment::from_epoch(seconds, micros))?,
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn append_span(&mut self, span: Span) -> Result<(), Unfit> {
        match (&mut self.values, self.kind) {
            (Values::Duration(out), _) => out.append_value(span.micros()?),
            (_, Kind::Time { digits }) => self.append_printed(|out| span.print(digits, out))?,
            _ => return Err(MALFORMED),
        }
        Ok(())
    }

    /// Appends `bytes`, filled up with zeros to `width`.
    #[inline]
    pub(crate) fn append_bytes(&mut self, bytes: &[u8], width: u8) -> Result<(), Unfit> {
        let padding = &[0; u8::MAX as usize][..usize::from(width).saturating_sub(bytes.len())];
        let Values::Bytes(out) = &mut self.values else {
            return self.append_printed(|out| {
                out.write_str("0x")?;
                bytes.iter().chain(padding).try_for_each(|byte| write!(out, "{byte:02X}"))
            });
        };
        std::io::Write::write_all(out, bytes).map_err(|_| MALFORMED)?;
        out.append_value(padding);
        Ok(())
    }

    #[inline]
    pub(crate) fn append_text(&mut self, text: &str) -> Result<(), Unfit> {
        let Values::Text(out) = &mut self.values else { return Err(MALFORMED) };
        fits(out, text.len())?;
        out.append_value(text);
        Ok(())
    }

    /// Appends the text that `write` writes, piece by piece.
    pub(crate) fn append_written(
        &mut self,
        write: impl FnOnce(&mut StringBuilder) -> Result<(), Unfit>,
    ) -> Result<(), Unfit> {
        let Values::Text(out) = &mut self.values else { return Err(MALFORMED) };
        write(out)?;
        self.append_text("")
    }

    fn append_printed(
        &mut self,
        print: impl FnOnce(&mut StringBuilder) -> fmt::Result,
    ) -> Result<(), Unfit> {
        self.append_written(|out| print(out).map_err(|_| MALFORMED))
    }
}

impl ColumnBuilder for Decoder {
    fn data_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn empty(&self) -> Self {
        Self::of_type(self.kind, self.data_type.clone())
    }

    fn append_nulls(&mut self, count: usize) {
        with_builder!(&mut self.values, builder => builder.append_nulls(count));
    }

    fn finish(&mut self) -> ArrayRef {
        with_builder!(&mut self.values, builder => Arc::new(builder.finish()))
    }
}

#[inline]
fn narrow<T: TryFrom<i128>>(number: i128) -> Result<T, Unfit> {
    T::try_from(number).map_err(|_| "is out of its type's range")
}

/// Arrow panics when a column's text passes 2 GiB, which a value can do as it is printed.
#[inline]
fn fits(out: &StringBuilder, more: usize) -> Result<(), Unfit> {
    i32::try_from(out.values_slice().len() + more).map(drop).map_err(|_| "is too long")
}
