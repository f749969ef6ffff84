//! From a format and its schemas to a way of reading messages.

use std::sync::Arc;

use super::flaw::{Fit, Flaw};
use super::input::Input;
use super::shape::{Kind, Shape};
use super::{avro, json, protobuf};
use crate::registry::Registered;

/// How to read the messages of one schema.
pub(super) struct Reading {
    /// `None` for JSON whose types are inferred.
    pub(super) shape: Option<Arc<Shape>>,
    pub(super) plan: Plan,
}

pub(super) enum Plan {
    Bytes,
    Json,
    Avro(avro::Plan),
    Protobuf(protobuf::Plan),
}

impl Reading {
    fn new(shape: Option<Shape>, plan: Plan) -> Fit<Arc<Self>> {
        let shape = shape.map(Shape::into_row).transpose()?.map(Arc::new);
        Ok(Arc::new(Self { shape, plan }))
    }

    fn avro(writer: &avro::Schema, reader: &avro::Schema) -> Fit<Arc<Self>> {
        Self::new(Some(reader.shape()?), Plan::Avro(avro::Plan::new(writer, reader)?))
    }

    fn protobuf(message: &prost_reflect::MessageDescriptor) -> Fit<Arc<Self>> {
        let plan = protobuf::Plan::new(message)?;
        Self::new(Some(plan.shape()?), Plan::Protobuf(plan))
    }
}

/// A source's `data_format` and `schema`.
pub(crate) struct Format {
    syntax: Syntax,
    /// For messages that name no schema. `None` if all must.
    pub(super) own: Option<Arc<Reading>>,
}

enum Syntax {
    Bytes,
    Json,
    Avro { reader: Option<Box<avro::Schema>> },
    Protobuf { message: String },
}

impl Format {
    pub(crate) fn bytes() -> Fit<Self> {
        let shape = Shape::record(vec![Shape::of(Kind::Binary).named("value")]);
        Ok(Self { syntax: Syntax::Bytes, own: Some(Reading::new(Some(shape), Plan::Bytes)?) })
    }

    pub(crate) fn json(schema: Option<&str>) -> Fit<Self> {
        let shape = schema.map(|text| json::shape_of_schema(text, &[])).transpose()?.flatten();
        Ok(Self { syntax: Syntax::Json, own: Some(Reading::new(shape, Plan::Json)?) })
    }

    pub(crate) fn json_columns(columns: Vec<Shape>) -> Fit<Self> {
        let own = Reading::new(Some(Shape::record(columns)), Plan::Json)?;
        Ok(Self { syntax: Syntax::Json, own: Some(own) })
    }

    pub(crate) fn avro(schema: Option<&str>) -> Fit<Self> {
        let reader = schema.map(|text| avro::Schema::parse(text, &[])).transpose()?;
        let own = reader.as_ref().map(|reader| Reading::avro(reader, reader)).transpose()?;
        Ok(Self { syntax: Syntax::Avro { reader: reader.map(Box::new) }, own })
    }

    pub(crate) fn protobuf(message: String, schema: Option<&str>) -> Fit<Self> {
        let read =
            |text| Reading::protobuf(&protobuf::named(&protobuf::compile(text, &[])?, &message)?);
        let own = schema.map(read).transpose()?;
        Ok(Self { syntax: Syntax::Protobuf { message }, own })
    }

    pub(crate) fn needs_registry(&self) -> bool {
        self.own.is_none()
    }

    /// The Confluent header of a message, if it must have one or has one, and the rest.
    pub(super) fn split<'m>(&self, message: &'m [u8]) -> Fit<Option<(Header<'m>, &'m [u8])>> {
        let mut input = Input(message);
        let id = match (&self.syntax, input.array::<5>()) {
            (Syntax::Bytes, _) => return Ok(None),
            (_, Ok([0, id @ ..])) => u32::from_be_bytes(id),
            // No JSON starts with a zero byte.
            (Syntax::Json, _) => return Ok(None),
            _ => return Err(Flaw::new("it lacks the schema registry's header")),
        };
        if let Syntax::Protobuf { .. } = self.syntax {
            for _ in 0..input.size()? {
                input.size()?;
            }
        }
        let (bytes, body) = message.split_at(message.len() - input.0.len());
        Ok(Some((Header { id, bytes }, body)))
    }

    /// How to read the messages that start with `header`, whose id stands for `writer`.
    pub(super) fn reading(&self, header: &Header, writer: &Registered) -> Fit<Arc<Reading>> {
        let Registered { language, text, references } = writer;
        match (&self.syntax, language.as_str(), &self.own) {
            (Syntax::Json, "JSON", Some(own)) if own.shape.is_some() => Ok(own.clone()),
            (Syntax::Json, "JSON", _) => {
                Reading::new(json::shape_of_schema(text, references)?, Plan::Json)
            }
            (Syntax::Avro { reader }, "AVRO", _) => {
                let writer = avro::Schema::parse(text, references)?;
                Reading::avro(&writer, reader.as_deref().unwrap_or(&writer))
            }
            (Syntax::Protobuf { message }, "PROTOBUF", own) => {
                let written =
                    protobuf::at(&protobuf::compile(text, references)?, &header.indexes()?)?;
                if !protobuf::is_named(&written, message) {
                    return Err(Flaw::new(format!(
                        "it is a {}, not a {message}",
                        written.full_name()
                    )));
                }
                own.clone().map_or_else(|| Reading::protobuf(&written), Ok)
            }
            _ => Err(Flaw::new(format!("its type is {language:?}, which data_format is not"))),
        }
    }
}

/// A zero byte, a schema's id and, for Protobuf, the path to a message type within the schema.
pub(super) struct Header<'m> {
    pub(super) id: u32,
    pub(super) bytes: &'m [u8],
}

impl Header<'_> {
    fn indexes(&self) -> Fit<Vec<usize>> {
        let mut input = Input(self.bytes);
        input.take(5)?;
        match input.size()? {
            // Short for the first message type.
            0 => Ok(vec![0]),
            count => (0..count).map(|_| input.size()).collect(),
        }
    }
}
