//! A message type and those that it uses, laid out for reading, and the columns that they give.

use std::collections::HashMap;

use prost_reflect::{Cardinality, FieldDescriptor, Kind as Declared, MessageDescriptor};

use crate::decode::flaw::{Fit, Flaw};
use crate::decode::shape::{COLUMN_DEPTH, ColumnCount, Kind, Shape, Unit};

/// The first message is the root.
pub(in crate::decode) struct Plan(pub(super) Vec<MessageType>);

pub(super) struct MessageType {
    pub(super) form: Form,
    /// As declared, which is the order of the columns.
    pub(super) fields: Vec<Field>,
    /// Each field's number and its index in `fields`, sorted.
    pub(super) numbers: Vec<(u64, usize)>,
    /// The indexes of the fields of each `oneof`.
    pub(super) oneofs: Vec<Vec<usize>>,
}

/// Google's well-known types have columns of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Record,
    Wrapper,
    Timestamp,
    Duration,
    JsonObject,
    JsonValue,
    JsonList,
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) of: Type,
    pub(super) count: Count,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Count {
    /// Absent means zero, or empty.
    Implicit,
    /// Absent means null.
    Optional,
    Required,
    Repeated,
}

pub(super) enum Type {
    /// Any but an enum or a message.
    Scalar(Declared),
    Enum(HashMap<i32, String>),
    Message(usize),
}

impl Plan {
    pub(in crate::decode) fn new(root: &MessageDescriptor) -> Fit<Self> {
        let (mut found, mut types) = (vec![root.clone()], Vec::new());
        while let Some(message) = found.get(types.len()).cloned() {
            let declared = message.descriptor_proto().field.iter();
            let declared: Vec<_> =
                declared.filter_map(|field| message.get_field_by_name(field.name())).collect();
            let mut numbers: Vec<_> =
                declared.iter().map(|field| u64::from(field.number())).zip(0..).collect();
            numbers.sort_unstable();
            let place =
                |member: FieldDescriptor| declared.iter().position(|field| *field == member);
            let oneofs =
                message.oneofs().map(|oneof| oneof.fields().filter_map(place).collect::<Vec<_>>());
            types.push(MessageType {
                form: form(&message),
                oneofs: oneofs.filter(|members| members.len() > 1).collect(),
                fields: declared.iter().map(|each| field(each, &mut found)).collect::<Fit<_>>()?,
                numbers,
            });
        }
        Ok(Self(types))
    }

    /// A record gives its fields, and a well-known type the one column `value`.
    pub(in crate::decode) fn shape(&self) -> Fit<Shape> {
        let mut shaper = Shaper { plan: self, open: Vec::new(), count: ColumnCount::default() };
        Ok(Shape::record(match self.0[0].form {
            Form::Record => shaper.message(0, 0)?.children,
            _ => vec![shaper.message(0, 1)?.named("value")],
        }))
    }
}

fn field(declared: &FieldDescriptor, found: &mut Vec<MessageDescriptor>) -> Fit<Field> {
    if declared.is_group() {
        return Err(Flaw::new("groups are not supported").within(declared.name()));
    }
    let of = match declared.kind() {
        Declared::Enum(known) => {
            // Of two names for one number, the first counts.
            let values = known.enum_descriptor_proto().value.iter().rev();
            Type::Enum(values.map(|value| (value.number(), value.name().to_owned())).collect())
        }
        Declared::Message(message) => {
            Type::Message(found.iter().position(|each| *each == message).unwrap_or_else(|| {
                found.push(message);
                found.len() - 1
            }))
        }
        scalar => Type::Scalar(scalar),
    };
    let count = match declared.cardinality() {
        Cardinality::Repeated => Count::Repeated,
        Cardinality::Required => Count::Required,
        Cardinality::Optional if declared.supports_presence() => Count::Optional,
        Cardinality::Optional => Count::Implicit,
    };
    Ok(Field { name: declared.name().to_owned(), of, count })
}

fn form(message: &MessageDescriptor) -> Form {
    let is_repeated = |number| {
        message.get_field(number).map(|field| field.cardinality() == Cardinality::Repeated)
    };
    let layout = (message.fields().len(), is_repeated(1));
    match (message.full_name().strip_prefix("google.protobuf."), layout) {
        (Some("Timestamp"), (2, Some(false))) => Form::Timestamp,
        (Some("Duration"), (2, Some(false))) => Form::Duration,
        (Some("Struct"), (1, Some(true))) => Form::JsonObject,
        (Some("ListValue"), (1, Some(true))) => Form::JsonList,
        (Some("Value"), (6, Some(false))) => Form::JsonValue,
        (Some(name), (1, Some(false))) if name.ends_with("Value") && is_scalar(message) => {
            Form::Wrapper
        }
        _ => Form::Record,
    }
}

fn is_scalar(wrapper: &MessageDescriptor) -> bool {
    wrapper.fields().all(|field| field.kind().as_message().is_none())
}

struct Shaper<'p> {
    plan: &'p Plan,
    /// The messages that enclose the one being read. Meeting one again is recursion.
    open: Vec<usize>,
    count: ColumnCount,
}

impl Shaper<'_> {
    fn message(&mut self, id: usize, depth: usize) -> Fit<Shape> {
        let message = &self.plan.0[id];
        Ok(match message.form {
            Form::Timestamp => Shape::utc(Unit::Nanos),
            Form::Duration => Shape::of(Kind::Duration(Unit::Nanos)),
            Form::Wrapper => self.single(&message.fields[0].of, depth)?,
            // One level is spare, for the list of a repeated field.
            Form::Record if depth < COLUMN_DEPTH && !self.open.contains(&id) => {
                self.open.push(id);
                let fields = message.fields.iter().map(|field| {
                    let shape = match field.count {
                        Count::Repeated => Shape::list(self.single(&field.of, depth + 2)?),
                        _ => self.single(&field.of, depth + 1)?,
                    };
                    Ok(shape.named(&field.name))
                });
                let fields = fields.collect::<Fit<_>>()?;
                self.open.pop();
                Shape::record_or_json(fields)
            }
            Form::Record | Form::JsonObject | Form::JsonValue | Form::JsonList => {
                Shape::of(Kind::Json)
            }
        })
    }

    fn single(&mut self, of: &Type, depth: usize) -> Fit<Shape> {
        self.count.add()?;
        Ok(Shape::of(match of {
            Type::Message(id) => return self.message(*id, depth),
            Type::Scalar(Declared::Double) => Kind::Float64,
            Type::Scalar(Declared::Float) => Kind::Float32,
            Type::Scalar(Declared::Int32 | Declared::Sint32 | Declared::Sfixed32) => Kind::Int32,
            Type::Scalar(Declared::Int64 | Declared::Sint64 | Declared::Sfixed64) => Kind::Int64,
            Type::Scalar(Declared::Uint32 | Declared::Fixed32) => Kind::UInt32,
            Type::Scalar(Declared::Uint64 | Declared::Fixed64) => Kind::UInt64,
            Type::Scalar(Declared::Bool) => Kind::Boolean,
            Type::Scalar(Declared::Bytes) => Kind::Binary,
            Type::Scalar(_) | Type::Enum(_) => Kind::String,
        }))
    }
}
