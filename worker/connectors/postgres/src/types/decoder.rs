//! Decodes one column's values straight into an Arrow builder.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder,
    Float64Builder, Int16Builder, Int32Builder, Int64Builder, StringBuilder,
    Time64MicrosecondBuilder, TimestampMicrosecondBuilder, UInt32Builder,
};
use arrow::datatypes::{DataType, TimeUnit};
use tabletide_connector::change::ColumnBuilder;

use super::array::ListDecoder;
use super::numeric::Decimal;
use super::{Kind, MALFORMED, Unfit, temporal};

pub(crate) struct Decoder {
    kind: Kind,
    data_type: DataType,
    values: Values,
}

enum Values {
    Bool(BooleanBuilder),
    Int16(Int16Builder),
    Int32(Int32Builder),
    Int64(Int64Builder),
    UInt32(UInt32Builder),
    Float32(Float32Builder),
    Float64(Float64Builder),
    Decimal(Decimal128Builder, Decimal),
    Date(Date32Builder),
    Time(Time64MicrosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    Bytes(BinaryBuilder),
    Text(StringBuilder),
    List(Box<ListDecoder>),
}

/// Evaluates `$action` with whichever builder `$values` holds.
macro_rules! with_builder {
    ($values:expr, $builder:ident => $action:expr) => {
        match $values {
            Values::Bool($builder) => $action,
            Values::Int16($builder) => $action,
            Values::Int32($builder) => $action,
            Values::Int64($builder) => $action,
            Values::UInt32($builder) => $action,
            Values::Float32($builder) => $action,
            Values::Float64($builder) => $action,
            Values::Decimal($builder, _) => $action,
            Values::Date($builder) => $action,
            Values::Time($builder) => $action,
            Values::Timestamp($builder) => $action,
            Values::Bytes($builder) => $action,
            Values::Text($builder) => $action,
            Values::List($builder) => $action,
        }
    };
}

impl Decoder {
    /// Reserves nothing: a stream may have thousands of columns that rarely change.
    pub(crate) fn new(kind: &Kind) -> Self {
        let (data_type, values) = match kind {
            Kind::Bool => (DataType::Boolean, Values::Bool(BooleanBuilder::with_capacity(0))),
            Kind::Int16 => (DataType::Int16, Values::Int16(Int16Builder::with_capacity(0))),
            Kind::Int32 => (DataType::Int32, Values::Int32(Int32Builder::with_capacity(0))),
            Kind::Int64 => (DataType::Int64, Values::Int64(Int64Builder::with_capacity(0))),
            Kind::UInt32 => (DataType::UInt32, Values::UInt32(UInt32Builder::with_capacity(0))),
            Kind::Float32 => (DataType::Float32, Values::Float32(Float32Builder::with_capacity(0))),
            Kind::Float64 => (DataType::Float64, Values::Float64(Float64Builder::with_capacity(0))),
            Kind::Decimal(shape) => {
                let data_type = DataType::Decimal128(shape.precision, shape.scale.cast_signed());
                let builder = Decimal128Builder::with_capacity(0).with_data_type(data_type.clone());
                (data_type, Values::Decimal(builder, *shape))
            }
            Kind::Date => (DataType::Date32, Values::Date(Date32Builder::with_capacity(0))),
            Kind::Time => (
                DataType::Time64(TimeUnit::Microsecond),
                Values::Time(Time64MicrosecondBuilder::with_capacity(0)),
            ),
            Kind::Timestamp { zoned } => {
                let zone = zoned.then(|| Arc::<str>::from("UTC"));
                let builder = TimestampMicrosecondBuilder::with_capacity(0);
                let values = Values::Timestamp(builder.with_timezone_opt(zone.clone()));
                (DataType::Timestamp(TimeUnit::Microsecond, zone), values)
            }
            Kind::Bytes => (DataType::Binary, Values::Bytes(BinaryBuilder::with_capacity(0, 0))),
            Kind::Text | Kind::Printed => {
                (DataType::Utf8, Values::Text(StringBuilder::with_capacity(0, 0)))
            }
            Kind::List { element, delimiter } => {
                let list = ListDecoder::new(element, *delimiter);
                (DataType::List(list.field()), Values::List(Box::new(list)))
            }
        };
        Self { kind: kind.clone(), data_type, values }
    }

    /// Appends a value as Postgres prints it.
    pub(crate) fn append_text(&mut self, text: &[u8]) -> Result<(), Unfit> {
        match &mut self.values {
            Values::Bool(out) => out.append_value(match text {
                b"t" => true,
                b"f" => false,
                _ => return Err(MALFORMED),
            }),
            Values::Int16(out) => out.append_value(parse(text)?),
            Values::Int32(out) => out.append_value(parse(text)?),
            Values::Int64(out) => out.append_value(parse(text)?),
            Values::UInt32(out) => out.append_value(parse(text)?),
            Values::Float32(out) => out.append_value(parse(text)?),
            Values::Float64(out) => out.append_value(parse(text)?),
            Values::Decimal(out, shape) => out.append_value(shape.read_text(text)?),
            Values::Date(out) => out.append_value(temporal::date_from_text(text)?),
            Values::Time(out) => out.append_value(temporal::time_from_text(text)?),
            Values::Timestamp(out) => out.append_value(temporal::timestamp_from_text(text)?),
            Values::Bytes(out) => append_hex(out, text)?,
            Values::Text(out) => out.append_value(utf8(text)?),
            Values::List(out) => out.append_text(text)?,
        }
        Ok(())
    }

    /// Appends what a binary query returned for [`Kind::select`].
    #[inline]
    pub(crate) fn append_binary(&mut self, bytes: &[u8]) -> Result<(), Unfit> {
        match &mut self.values {
            Values::Bool(out) => out.append_value(fixed(bytes)? != [0]),
            Values::Int16(out) => out.append_value(i16::from_be_bytes(fixed(bytes)?)),
            Values::Int32(out) => out.append_value(i32::from_be_bytes(fixed(bytes)?)),
            Values::Int64(out) => out.append_value(i64::from_be_bytes(fixed(bytes)?)),
            Values::UInt32(out) => out.append_value(u32::from_be_bytes(fixed(bytes)?)),
            Values::Float32(out) => out.append_value(f32::from_be_bytes(fixed(bytes)?)),
            Values::Float64(out) => out.append_value(f64::from_be_bytes(fixed(bytes)?)),
            Values::Decimal(out, shape) => out.append_value(shape.read_binary(bytes)?),
            Values::Date(out) => {
                out.append_value(temporal::date_from_binary(i32::from_be_bytes(fixed(bytes)?))?);
            }
            Values::Time(out) => {
                out.append_value(temporal::time_from_binary(i64::from_be_bytes(fixed(bytes)?))?);
            }
            Values::Timestamp(out) => {
                let micros = i64::from_be_bytes(fixed(bytes)?);
                out.append_value(temporal::timestamp_from_binary(micros)?);
            }
            Values::Bytes(out) => out.append_value(bytes),
            Values::Text(out) => out.append_value(utf8(bytes)?),
            Values::List(out) => out.append_text(bytes)?,
        }
        Ok(())
    }
}

impl ColumnBuilder for Decoder {
    fn data_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn empty(&self) -> Self {
        Self::new(&self.kind)
    }

    fn append_nulls(&mut self, count: usize) {
        with_builder!(&mut self.values, builder => builder.append_nulls(count));
    }

    fn finish(&mut self) -> ArrayRef {
        with_builder!(&mut self.values, builder => Arc::new(builder.finish()))
    }
}

fn fixed<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Unfit> {
    bytes.try_into().map_err(|_| MALFORMED)
}

fn utf8(bytes: &[u8]) -> Result<&str, Unfit> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| "is not valid UTF-8")
}

fn parse<T: FromStr>(text: &[u8]) -> Result<T, Unfit> {
    utf8(text)?.parse().map_err(|_| MALFORMED)
}

/// Decodes `\x00ff` piece by piece, so that no value needs memory of its own.
fn append_hex(out: &mut BinaryBuilder, text: &[u8]) -> Result<(), Unfit> {
    let mut piece = [0; 256];
    for digits in text.strip_prefix(b"\\x").ok_or(MALFORMED)?.chunks(2 * piece.len()) {
        let piece = &mut piece[..digits.len() / 2];
        hex::decode_to_slice(digits, piece).map_err(|_| MALFORMED)?;
        std::io::Write::write_all(out, piece).map_err(|_| MALFORMED)?;
    }
    out.append_value([]);
    Ok(())
}
