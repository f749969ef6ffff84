use std::fmt::Write;

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder,
    Float32Builder, Float64Builder, Int16Builder, Int32Builder, Int64Builder, StringBuilder,
    Time64MicrosecondBuilder, TimestampMicrosecondBuilder,
};
use arrow::datatypes::{DataType, TimeUnit};
use tabletide_connector::change::ColumnBuilder;

use super::{Kind, Reason, printed};
use crate::odbc::Cell;

const MISMATCH: Reason = "did not come in the form of its type";
const TOO_LARGE: Reason = "is too large for its type";

/// Collects one column's values, for the load and the stream alike.
pub(crate) struct Decoder {
    kind: Kind,
    values: Values,
}

enum Values {
    Boolean(BooleanBuilder),
    SmallInt(Int16Builder),
    Integer(Int32Builder),
    BigInt(Int64Builder),
    Real(Float32Builder),
    Double(Float64Builder),
    Decimal(Decimal128Builder, u8, i8),
    Text(StringBuilder),
    Binary(BinaryBuilder),
    Date(Date32Builder),
    Time(Time64MicrosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
}

macro_rules! with_builder {
    ($values:expr, $builder:ident => $action:expr) => {
        match $values {
            Values::Boolean($builder) => $action,
            Values::SmallInt($builder) => $action,
            Values::Integer($builder) => $action,
            Values::BigInt($builder) => $action,
            Values::Real($builder) => $action,
            Values::Double($builder) => $action,
            Values::Decimal($builder, ..) => $action,
            Values::Text($builder) => $action,
            Values::Binary($builder) => $action,
            Values::Date($builder) => $action,
            Values::Time($builder) => $action,
            Values::Timestamp($builder) => $action,
        }
    };
}

impl Decoder {
    pub(crate) fn new(kind: Kind, as_text: bool) -> Self {
        let values = match if as_text { Kind::Text } else { kind } {
            Kind::Boolean => Values::Boolean(BooleanBuilder::with_capacity(0)),
            Kind::SmallInt => Values::SmallInt(Int16Builder::with_capacity(0)),
            Kind::Integer => Values::Integer(Int32Builder::with_capacity(0)),
            Kind::BigInt => Values::BigInt(Int64Builder::with_capacity(0)),
            Kind::Real => Values::Real(Float32Builder::with_capacity(0)),
            Kind::Double => Values::Double(Float64Builder::with_capacity(0)),
            Kind::Decimal { precision, scale } => {
                let builder = Decimal128Builder::with_capacity(0);
                let builder = builder.with_data_type(DataType::Decimal128(precision, scale));
                Values::Decimal(builder, precision, scale)
            }
            Kind::Text | Kind::DecFloat => Values::Text(StringBuilder::with_capacity(0, 0)),
            Kind::Binary => Values::Binary(BinaryBuilder::with_capacity(0, 0)),
            Kind::Date => Values::Date(Date32Builder::with_capacity(0)),
            Kind::Time => Values::Time(Time64MicrosecondBuilder::with_capacity(0)),
            Kind::Timestamp => Values::Timestamp(TimestampMicrosecondBuilder::with_capacity(0)),
        };
        Self { kind, values }
    }

    /// Appends nothing if it fails.
    pub(crate) fn append(&mut self, cell: Cell<'_>) -> Result<(), Reason> {
        match (&mut self.values, cell) {
            (_, Cell::Null) => self.append_nulls(1),
            (_, Cell::Garbled) => return Err("is not valid Unicode"),
            (Values::Boolean(to), Cell::Integer(n)) => to.append_value(n != 0),
            (Values::SmallInt(to), Cell::Integer(n)) => {
                to.append_value(n.try_into().map_err(|_| TOO_LARGE)?);
            }
            (Values::Integer(to), Cell::Integer(n)) => {
                to.append_value(n.try_into().map_err(|_| TOO_LARGE)?);
            }
            (Values::BigInt(to), Cell::Integer(n)) => to.append_value(n),
            // Exact, since it was fetched with 32 bits.
            (Values::Real(to), Cell::Float(n)) => to.append_value(n as f32),
            (Values::Double(to), Cell::Float(n)) => to.append_value(n),
            (Values::Decimal(to, precision, scale), Cell::Text(text)) => {
                to.append_value(printed::decimal(text, *precision, *scale)?);
            }
            (Values::Text(to), Cell::Text(text)) => to.append_value(text),
            (Values::Text(to), _) => {
                self.kind.print(cell, to).map_err(|_| MISMATCH)?;
                to.append_value("");
            }
            (Values::Binary(to), Cell::Bytes(bytes)) => to.append_value(bytes),
            (Values::Date(to), Cell::Text(text)) => to.append_value(printed::date_days(text)?),
            (Values::Time(to), Cell::Text(text)) => to.append_value(printed::time_micros(text)?),
            (Values::Timestamp(to), Cell::Text(text)) => {
                to.append_value(printed::timestamp_micros(text)?);
            }
            _ => return Err(MISMATCH),
        }
        Ok(())
    }
}

impl Kind {
    /// A value's text form.
    pub(crate) fn print(self, cell: Cell<'_>, to: &mut impl Write) -> std::fmt::Result {
        match (self, cell) {
            (Self::Boolean, Cell::Integer(n)) => write!(to, "{}", n != 0),
            (Self::Real, Cell::Float(n)) => write!(to, "{:?}", n as f32),
            (_, Cell::Integer(n)) => write!(to, "{n}"),
            (_, Cell::Float(n)) => write!(to, "{n:?}"),
            (_, Cell::Text(text)) => to.write_str(text),
            (_, Cell::Bytes(bytes)) => bytes.iter().try_for_each(|byte| write!(to, "{byte:02X}")),
            (_, Cell::Null | Cell::Garbled) => to.write_str("?"),
        }
    }
}

impl ColumnBuilder for Decoder {
    fn data_type(&self) -> DataType {
        match self.values {
            Values::Boolean(_) => DataType::Boolean,
            Values::SmallInt(_) => DataType::Int16,
            Values::Integer(_) => DataType::Int32,
            Values::BigInt(_) => DataType::Int64,
            Values::Real(_) => DataType::Float32,
            Values::Double(_) => DataType::Float64,
            Values::Decimal(_, precision, scale) => DataType::Decimal128(precision, scale),
            Values::Text(_) => DataType::Utf8,
            Values::Binary(_) => DataType::Binary,
            Values::Date(_) => DataType::Date32,
            Values::Time(_) => DataType::Time64(TimeUnit::Microsecond),
            Values::Timestamp(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
        }
    }

    fn empty(&self) -> Self {
        Self::new(self.kind, matches!(self.values, Values::Text(_)))
    }

    fn append_nulls(&mut self, count: usize) {
        with_builder!(&mut self.values, builder => builder.append_nulls(count));
    }

    fn finish(&mut self) -> ArrayRef {
        with_builder!(&mut self.values, builder => ArrayBuilder::finish(builder))
    }
}
