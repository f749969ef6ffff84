//! Columns from a JSON Schema. What has no single type becomes JSON text.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::decode::flaw::{Fit, Flaw, MAX_NESTING, shortened};
use crate::decode::shape::{COLUMN_DEPTH, ColumnCount, Kind, Shape, Unit};
use crate::registry::Reference;

/// `None` if the schema allows objects but fixes no fields, so that they must be inferred.
pub(in crate::decode) fn shape_of_schema(
    text: &str,
    references: &[Reference],
) -> Fit<Option<Shape>> {
    let parse = |text| {
        serde_json::from_str::<Value>(text)
            .map_err(|error| Flaw::new(format_args!("it is not JSON: {error}")))
    };
    let root = parse(text)?;
    let others = references.iter().map(|each| Ok((each.name.as_str(), parse(&each.text)?)));
    let others = others.collect::<Fit<Vec<_>>>()?;
    let mut reader = Reader { others: &others, open: Vec::new(), count: ColumnCount::default() };
    let shape = reader.shape(&root, &root, 0)?;
    let is_schema = ["$schema", "type", "$ref", "anyOf", "oneOf", "allOf"]
        .iter()
        .any(|key| root.get(key).is_some());
    match shape.kind {
        Kind::Struct => Ok(Some(shape)),
        Kind::Json if is_schema => Ok(None),
        _ => Err(Flaw::new("it is not a JSON Schema of objects")),
    }
}

struct Reader<'s> {
    others: &'s [(&'s str, Value)],
    /// The schemas that enclose the one being read. Meeting one again is recursion.
    open: Vec<&'s Value>,
    count: ColumnCount,
}

impl<'s> Reader<'s> {
    fn shape(&mut self, schema: &'s Value, document: &'s Value, depth: usize) -> Fit<Shape> {
        self.count.add()?;
        let recurs = self.open.iter().any(|open| std::ptr::eq(*open, schema));
        if recurs || self.open.len() >= MAX_NESTING {
            return Ok(Shape::of(Kind::Json));
        }
        self.open.push(schema);
        let mut shape = self.by_type(schema, document, depth)?;
        if let Some(reference) = schema["$ref"].as_str() {
            let (target, document) = self.resolve(reference, document)?;
            shape = both(shape, self.shape(target, document, depth)?);
        }
        for part in items(&schema["allOf"]) {
            shape = both(shape, self.shape(part, document, depth)?);
        }
        for choices in [items(&schema["anyOf"]), items(&schema["oneOf"])] {
            let others: Vec<_> = choices.iter().filter(|choice| choice["type"] != "null").collect();
            if let [only] = others[..] {
                let mut chosen = self.shape(only, document, depth)?;
                chosen.rules.not_null &= choices.len() == 1;
                shape = both(shape, chosen);
            }
        }
        for field in &mut shape.children {
            field.rules.required |=
                items(&schema["required"]).iter().any(|name| *name == field.name);
        }
        self.open.pop();
        Ok(shape)
    }

    fn by_type(&mut self, schema: &'s Value, document: &'s Value, depth: usize) -> Fit<Shape> {
        let stated = schema
            .get("type")
            .map_or(&[][..], |one| one.as_array().map_or(std::slice::from_ref(one), Vec::as_slice));
        let mut types: Vec<_> = stated.iter().map(|name| name.as_str().unwrap_or("?")).collect();
        let allows_null = types.is_empty() || types.contains(&"null") || schema["nullable"] == true;
        types.retain(|name| *name != "null");
        types.sort_unstable();
        if let Some(unknown) = types.iter().find(|name| !TYPES.contains(name)) {
            return Err(Flaw::new(format_args!(
                "{:?} is not a type of JSON Schema",
                shortened(unknown)
            )));
        }
        let (may_nest, choices) = (depth <= COLUMN_DEPTH, items(&schema["enum"]));
        let mut shape = match (&types[..], schema["format"].as_str()) {
            (["boolean"], _) => Shape::of(Kind::Boolean),
            (["integer"], _) => Shape::of(Kind::Int64),
            (["number"] | ["integer", "number"], _) => Shape::of(Kind::Float64),
            (["string"], Some("date-time")) => Shape::utc(Unit::Micros),
            (["string"], Some("date")) => Shape::of(Kind::Date),
            (["string"], _) => Shape::of(Kind::String),
            ([], _)
                if !choices.is_empty()
                    && choices.iter().all(|each| each.is_string() || each.is_null()) =>
            {
                Shape::of(Kind::String)
            }
            (["array"], _) if may_nest && schema.get("prefixItems").is_none() => {
                Shape::list(self.shape(&schema["items"], document, depth + 1)?)
            }
            ([] | ["object"], _) if may_nest => {
                let properties = schema["properties"].as_object().into_iter().flatten();
                let fields = properties.map(|(name, property)| {
                    let field = self.shape(property, document, depth + 1);
                    field.map(|field| field.named(name)).map_err(|flaw| flaw.within(name))
                });
                Shape::record_or_json(fields.collect::<Fit<_>>()?)
            }
            _ => Shape::of(Kind::Json),
        };
        shape.rules.not_null = !allows_null;
        shape.rules.closed =
            schema["additionalProperties"] == false && schema.get("patternProperties").is_none();
        Ok(shape)
    }

    /// The schema that a `$ref` names, and its document. Nothing is ever fetched from a URL.
    fn resolve(&self, reference: &str, document: &'s Value) -> Fit<(&'s Value, &'s Value)> {
        let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let is_named = |(known, other): &&(&str, Value)| *known == name || other["$id"] == name;
        let document = match self.others.iter().find(is_named) {
            Some((_, other)) => Some(other),
            None => (name.is_empty() || document["$id"] == name).then_some(document),
        };
        let pointer = percent_decode_str(pointer).decode_utf8_lossy();
        let target = document.and_then(|document| Some((document.pointer(&pointer)?, document)));
        target
            .ok_or_else(|| Flaw::new(format_args!("$ref {:?} leads nowhere", shortened(reference))))
    }
}

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The shape of a value that must satisfy two schemas.
fn both(mut first: Shape, second: Shape) -> Shape {
    match (first.kind, second.kind) {
        (Kind::Json, _) => return second,
        (Kind::Struct, Kind::Struct) => {
            for field in second.children {
                if first.children.iter().all(|known| known.name != field.name) {
                    first.children.push(field);
                }
            }
        }
        _ => {}
    }
    first
}
