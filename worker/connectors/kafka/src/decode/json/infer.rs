//! Types for JSON that has no schema.
//!
//! There is one shape for all messages, and it only widens: fields are added at the end, null
//! becomes any type, an integer a float or a decimal, and what no type holds becomes text. So a
//! field that comes and goes changes the shape once, and however types alternate, it soon settles.

use jiter::{Jiter, Peek};

use super::{number, open, skip};
use crate::decode::flaw::{Fit, Flaw, deeper};
use crate::decode::shape::{COLUMN_DEPTH, Kind, Shape};

const MAX_FIELDS: usize = 1000;
/// A nested object with more is taken for a map, whose keys would never stop coming.
const MAX_NESTED_FIELDS: usize = 256;

/// `shape`, widened to hold `message`, and the fields that have become text.
pub(in crate::decode) fn infer(shape: &Shape, message: &[u8]) -> Fit<(Shape, Vec<String>)> {
    let (mut wider, mut turned_to_text) = (shape.clone(), Vec::new());
    // Twice, since a list's later items may widen it to a type that its earlier ones do not fit.
    for _ in 0..2 {
        let mut survey = Survey { json: open(message)?, turned_to_text: &mut turned_to_text };
        if !survey.object(&mut wider, 0, MAX_FIELDS)? {
            return Err(Flaw::new(format_args!(
                "with it there would be more than {MAX_FIELDS} fields"
            )));
        }
        survey.json.finish()?;
    }
    Ok((wider.into_row()?, turned_to_text))
}

struct Survey<'m, 'a> {
    json: Jiter<'m>,
    turned_to_text: &'a mut Vec<String>,
}

impl Survey<'_, '_> {
    /// False if there are too many fields.
    fn object(&mut self, shape: &mut Shape, depth: usize, max_fields: usize) -> Fit<bool> {
        let (depth, fields, mut fits) = (deeper(depth)?, &mut shape.children, true);
        let mut key = self.json.known_object()?;
        while let Some(name) = key {
            let place = fields.iter().position(|field| field.name == name).unwrap_or(fields.len());
            if place == fields.len() && place < max_fields {
                fields.push(Shape::default().named(name));
            }
            let peek = self.json.peek()?;
            if let Some(field) = fields.get_mut(place) {
                let name = field.name.clone();
                self.value(peek, field, &name, depth).map_err(|flaw| flaw.within(&name))?;
            } else {
                fits = false;
                skip(&mut self.json, peek, depth)?;
            }
            key = self.json.next_key()?;
        }
        Ok(fits)
    }

    fn list(&mut self, shape: &mut Shape, field: &str, depth: usize) -> Fit {
        let depth = deeper(depth)?;
        let mut next = self.json.known_array()?;
        while let Some(peek) = next {
            self.value(peek, &mut shape.children[0], field, depth)?;
            next = self.json.array_step()?;
        }
        Ok(())
    }

    fn value(&mut self, peek: Peek, shape: &mut Shape, field: &str, depth: usize) -> Fit {
        let may_nest = depth <= COLUMN_DEPTH;
        let kind = match (peek, shape.kind) {
            (Peek::Object, Kind::Null | Kind::Struct) if may_nest => {
                let fits = self.object(shape, depth, MAX_NESTED_FIELDS)?;
                if fits { Kind::Struct } else { Kind::Mixed }
            }
            (Peek::Array, Kind::Null | Kind::List) if may_nest => {
                if shape.kind == Kind::Null {
                    *shape = Shape::list(Shape::default()).named(&shape.name);
                }
                self.list(shape, field, depth)?;
                Kind::List
            }
            (_, kind) if peek.is_num() => with_number(kind, self.json.known_number_bytes(peek)?),
            (_, kind) => {
                skip(&mut self.json, peek, depth)?;
                match (peek, kind) {
                    (Peek::Null, _) => kind,
                    (Peek::String, Kind::Null | Kind::String) => Kind::String,
                    (Peek::True | Peek::False, Kind::Null | Kind::Boolean) => Kind::Boolean,
                    _ => Kind::Mixed,
                }
            }
        };
        if kind == Kind::Mixed && shape.kind != Kind::Mixed {
            shape.children.clear();
            self.turned_to_text.push(field.to_owned());
        }
        shape.kind = kind;
        Ok(())
    }
}

fn with_number(kind: Kind, number: &[u8]) -> Kind {
    match (kind, number::kind_of(number)) {
        (Kind::Null | Kind::Int64, own) => own,
        (Kind::Decimal(..), Kind::Int64 | Kind::Decimal(..)) => kind,
        (Kind::Float64, _) if number::suits(number, kind) && number::double(number).is_some() => {
            kind
        }
        _ => Kind::Mixed,
    }
}
