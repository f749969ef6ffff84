//! An Avro schema, and the columns that it gives.

use std::collections::HashMap;

use apache_avro::Schema as Type;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, UuidSchema};

use crate::decode::flaw::{Fit, Flaw};
use crate::decode::shape::{COLUMN_DEPTH, ColumnCount, Kind, Shape, Unit};
use crate::registry::Reference;

pub(in crate::decode) struct Schema {
    root: Type,
    /// The schemas that it refers to.
    others: Vec<Type>,
}

impl Schema {
    pub(in crate::decode) fn parse(text: &str, references: &[Reference]) -> Fit<Self> {
        let parsed = Type::parse_str_with_list(text, references.iter().map(|each| &each.text));
        let (root, others) =
            parsed.map_err(|error| Flaw::new(format_args!("it is not an Avro schema: {error}")))?;
        Ok(Self { root, others })
    }

    /// A record gives its fields, and any other type the one column `value`.
    pub(in crate::decode) fn shape(&self) -> Fit<Shape> {
        let (root, names) = self.resolved()?;
        let mut shaper = Shaper { names: &names, open: Vec::new(), count: ColumnCount::default() };
        Ok(match root {
            Type::Record(_) => Shape::record(shaper.shape(root, 0)?.children),
            _ => Shape::record(vec![shaper.shape(root, 1)?.named("value")]),
        })
    }

    pub(super) fn resolved(&self) -> Fit<(&Type, Names<'_>)> {
        let mut names = Names(HashMap::new());
        self.others.iter().chain([&self.root]).for_each(|each| names.collect(each));
        Ok((names.follow(&self.root)?, names))
    }
}

/// The definitions of named types.
pub(super) struct Names<'s>(HashMap<&'s Name, &'s Type>);

impl<'s> Names<'s> {
    pub(super) fn follow(&self, of: &'s Type) -> Fit<&'s Type> {
        let Type::Ref { name } = of else { return Ok(of) };
        self.0
            .get(name)
            .copied()
            .ok_or_else(|| Flaw::new(format_args!("the type {name} is not defined")))
    }

    fn collect(&mut self, of: &'s Type) {
        match of {
            Type::Ref { .. } => return,
            Type::Array(array) => self.collect(&array.items),
            Type::Map(map) => self.collect(&map.types),
            Type::Union(union) => union.variants().iter().for_each(|each| self.collect(each)),
            Type::Record(record) => {
                record.fields.iter().for_each(|field| self.collect(&field.schema))
            }
            _ => {}
        }
        self.0.extend(of.name().map(|name| (name, of)));
    }
}

/// How a value that holds no others is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wire {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    Fixed(usize),
}

/// What such a value stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Plain,
    Text,
    Uuid,
    Date,
    Time(Unit),
    Instant(Unit),
    LocalTime(Unit),
    Decimal {
        precision: usize,
        scale: usize,
    },
    BigDecimal,
    /// An integer that the reader's schema has as a float or a double.
    Promoted(Wire),
}

pub(super) fn leaf(of: &Type) -> Option<(Wire, Meaning)> {
    Some(match of {
        Type::Null => (Wire::Null, Meaning::Plain),
        Type::Boolean => (Wire::Boolean, Meaning::Plain),
        Type::Int => (Wire::Int, Meaning::Plain),
        Type::Long => (Wire::Long, Meaning::Plain),
        Type::Float => (Wire::Float, Meaning::Plain),
        Type::Double => (Wire::Double, Meaning::Plain),
        Type::Bytes => (Wire::Bytes, Meaning::Plain),
        Type::String | Type::Uuid(UuidSchema::String) => (Wire::Bytes, Meaning::Text),
        Type::Fixed(fixed) | Type::Duration(fixed) => (Wire::Fixed(fixed.size), Meaning::Plain),
        Type::Uuid(UuidSchema::Bytes) => (Wire::Bytes, Meaning::Uuid),
        Type::Uuid(UuidSchema::Fixed(fixed)) => (Wire::Fixed(fixed.size), Meaning::Uuid),
        Type::Decimal(DecimalSchema { precision, scale, inner }) => {
            let wire = match inner {
                InnerDecimalSchema::Bytes => Wire::Bytes,
                InnerDecimalSchema::Fixed(fixed) => Wire::Fixed(fixed.size),
            };
            (wire, Meaning::Decimal { precision: usize::from(*precision), scale: *scale })
        }
        Type::BigDecimal => (Wire::Bytes, Meaning::BigDecimal),
        Type::Date => (Wire::Int, Meaning::Date),
        Type::TimeMillis => (Wire::Int, Meaning::Time(Unit::Millis)),
        Type::TimeMicros => (Wire::Long, Meaning::Time(Unit::Micros)),
        Type::TimestampMillis => (Wire::Long, Meaning::Instant(Unit::Millis)),
        Type::TimestampMicros => (Wire::Long, Meaning::Instant(Unit::Micros)),
        Type::TimestampNanos => (Wire::Long, Meaning::Instant(Unit::Nanos)),
        Type::LocalTimestampMillis => (Wire::Long, Meaning::LocalTime(Unit::Millis)),
        Type::LocalTimestampMicros => (Wire::Long, Meaning::LocalTime(Unit::Micros)),
        Type::LocalTimestampNanos => (Wire::Long, Meaning::LocalTime(Unit::Nanos)),
        Type::Array(_)
        | Type::Map(_)
        | Type::Union(_)
        | Type::Record(_)
        | Type::Enum(_)
        | Type::Ref { .. } => return None,
    })
}

/// The branches of a union besides null.
pub(super) fn members(variants: &[Type]) -> Vec<&Type> {
    variants.iter().filter(|variant| !matches!(variant, Type::Null)).collect()
}

/// What Avro's own JSON calls a branch of a union.
pub(super) fn member_name(of: &Type) -> String {
    match (of, of.name(), leaf(of)) {
        (_, Some(name), _) => name.fullname(None),
        (Type::Array(_), ..) => "array".into(),
        (_, _, Some((_, Meaning::Text))) => "string".into(),
        (_, _, Some((wire, _))) => format!("{wire:?}").to_lowercase(),
        _ => "map".into(),
    }
}

struct Shaper<'s, 'n> {
    names: &'n Names<'s>,
    /// The records that enclose the type being read. Meeting one again is recursion.
    open: Vec<&'s Name>,
    count: ColumnCount,
}

impl<'s> Shaper<'s, '_> {
    fn shape(&mut self, of: &'s Type, depth: usize) -> Fit<Shape> {
        self.count.add()?;
        let of = self.names.follow(of)?;
        if let Some((wire, meaning)) = leaf(of) {
            return Ok(leaf_shape(wire, meaning));
        }
        Ok(match of {
            Type::Enum(_) => Shape::of(Kind::String),
            Type::Union(union) => match members(union.variants())[..] {
                [] => Shape::of(Kind::Null),
                [only] => self.shape(only, depth)?,
                _ if depth > COLUMN_DEPTH => Shape::of(Kind::Json),
                ref several => {
                    let field = |member: &&'s Type| {
                        let name = member_name(self.names.follow(member)?);
                        Ok(self.shape(member, depth + 1)?.named(&name))
                    };
                    Shape::record(several.iter().map(field).collect::<Fit<_>>()?)
                }
            },
            Type::Array(array) if depth <= COLUMN_DEPTH => {
                Shape::list(self.shape(&array.items, depth + 1)?)
            }
            Type::Map(map) if depth < COLUMN_DEPTH => {
                let value = self.shape(&map.types, depth + 2)?.named("value");
                Shape::list(Shape::record(vec![Shape::of(Kind::String).named("key"), value]))
            }
            Type::Record(record) if depth <= COLUMN_DEPTH && !self.open.contains(&&record.name) => {
                self.open.push(&record.name);
                let fields = record.fields.iter();
                let fields = fields
                    .map(|field| Ok(self.shape(&field.schema, depth + 1)?.named(&field.name)));
                let fields = fields.collect::<Fit<_>>()?;
                self.open.pop();
                Shape::record_or_json(fields)
            }
            _ => Shape::of(Kind::Json),
        })
    }
}

fn leaf_shape(wire: Wire, meaning: Meaning) -> Shape {
    Shape::of(match (meaning, wire) {
        (Meaning::Instant(unit), _) => return Shape::utc(unit),
        (Meaning::LocalTime(unit), _) => Kind::Datetime(unit),
        (Meaning::Date, _) => Kind::Date,
        (Meaning::Time(_), _) => Kind::Time,
        (Meaning::Decimal { precision: precision @ 1..=38, scale }, _) if scale <= precision => {
            Kind::Decimal(precision as u8, scale as u8)
        }
        (Meaning::Text | Meaning::Uuid | Meaning::Decimal { .. } | Meaning::BigDecimal, _) => {
            Kind::String
        }
        (_, Wire::Null) => Kind::Null,
        (_, Wire::Boolean) => Kind::Boolean,
        (_, Wire::Int) => Kind::Int32,
        (_, Wire::Long) => Kind::Int64,
        (_, Wire::Float) => Kind::Float32,
        (_, Wire::Double) => Kind::Float64,
        (_, Wire::Bytes | Wire::Fixed(_)) => Kind::Binary,
    })
}
