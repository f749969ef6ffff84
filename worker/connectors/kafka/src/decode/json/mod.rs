//! Reads a JSON object into columns. A value that its column cannot hold exactly is a flaw.

mod infer;
mod number;
mod schema;
mod temporal;
#[cfg(test)]
mod tests;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiter::{Jiter, JiterError, Peek};

pub(super) use self::infer::infer;
pub(super) use self::number::power_of_ten;
pub(super) use self::schema::shape_of_schema;
use super::column::Column;
use super::flaw::{Fit, Flaw, Tally, deeper, shortened};
use super::shape::Kind;

impl From<JiterError> for Flaw {
    #[cold]
    fn from(error: JiterError) -> Self {
        Self::new(format_args!("it is not valid JSON: {error}"))
    }
}

/// With `is_inferred`, all that would change the inferred types is a flaw too.
pub(super) fn read(
    message: &[u8],
    fields: &mut Column,
    tally: &mut Tally,
    is_inferred: bool,
) -> Fit {
    let mut walk = Walk { json: open(message)?, tally, is_inferred };
    walk.object(fields, 0)?;
    Ok(walk.json.finish()?)
}

/// A parser that stands before the message's object.
fn open(message: &[u8]) -> Fit<Jiter<'_>> {
    let mut json = Jiter::new(message.strip_prefix("\u{feff}".as_bytes()).unwrap_or(message));
    match message.first() {
        None => Err(Flaw::new("it is empty")),
        Some(0) => Err(Flaw::new("it starts with a zero byte, as those for a schema registry do")),
        _ if json.peek()? == Peek::Object => Ok(json),
        _ => Err(Flaw::new("it is not a JSON object")),
    }
}

struct Walk<'m, 't, 'l> {
    json: Jiter<'m>,
    tally: &'t mut Tally<'l>,
    is_inferred: bool,
}

impl Walk<'_, '_, '_> {
    fn object(&mut self, column: &mut Column, depth: usize) -> Fit {
        let (depth, row) = (deeper(depth)?, column.len());
        // Producers keep to one order, so the next field is nearly always the one after the last.
        let (mut expected, mut given) = (0, 0);
        let mut key = self.json.known_object()?;
        while let Some(name) = key {
            let place = match column.children.get(expected) {
                Some(field) if field.name == name => Some(expected),
                _ => column.places.get(name).copied(),
            };
            if let Some(place) = place {
                let field = &mut column.children[place];
                if field.len() > row {
                    return Err(Flaw::new("it is there twice").within(name));
                }
                let peek = self.json.peek()?;
                self.value(peek, field, depth).map_err(|flaw| flaw.within(&field.name))?;
                (expected, given) = (place + 1, given + 1);
            } else if self.is_inferred || column.rules.closed {
                return Err(Flaw::new("the schema does not allow it").within(name));
            } else {
                self.tally.leave_out(name);
                let peek = self.json.peek()?;
                skip(&mut self.json, peek, depth)?;
            }
            key = self.json.next_key()?;
        }
        if given == column.children.len() {
            column.valid.push(true);
            return Ok(());
        }
        match column.children.iter().find(|field| field.rules.required && field.len() == row) {
            Some(missing) => Err(Flaw::new("it is required, and missing").within(&missing.name)),
            None => column.close_record(),
        }
    }

    fn list(&mut self, column: &mut Column, depth: usize) -> Fit {
        let (depth, items) = (deeper(depth)?, column.item());
        let mut next = self.json.known_array()?;
        while let Some(peek) = next {
            self.tally.spend(items.width)?;
            self.value(peek, items, depth)?;
            next = self.json.array_step()?;
        }
        column.close_list()
    }

    #[inline]
    fn value(&mut self, peek: Peek, column: &mut Column, depth: usize) -> Fit {
        match (peek, column.kind) {
            (Peek::Null, _) => {
                self.json.known_null()?;
                if column.rules.required && column.rules.not_null {
                    return Err(Flaw::new("it is required, and null"));
                }
                column.push_null();
                Ok(())
            }
            (Peek::String, Kind::String | Kind::Mixed) => {
                column.push_bytes(self.json.known_str()?.as_bytes())
            }
            (_, Kind::Json | Kind::Mixed) => {
                let start = self.json.current_index();
                skip(&mut self.json, peek, depth)?;
                column.push_bytes(self.json.slice_to_current(start))
            }
            (Peek::Object, Kind::Struct) => self.object(column, depth),
            (Peek::Array, Kind::List) => self.list(column, depth),
            (Peek::True | Peek::False, Kind::Boolean) => {
                column.push_int(self.json.known_bool(peek)?.into());
                Ok(())
            }
            (Peek::String, _) if !self.is_inferred => {
                let text = self.json.known_str()?;
                push_text(text, column).ok_or_else(|| misfit(&format!("{text:?}"), column))
            }
            (Peek::String, _) => Err(misfit("a string", column)),
            (Peek::Object, _) => Err(misfit("an object", column)),
            (Peek::Array, _) => Err(misfit("an array", column)),
            (Peek::True | Peek::False, _) => Err(misfit("a boolean", column)),
            _ => {
                let number = self.json.known_number_bytes(peek)?;
                let keeps_type = !self.is_inferred || number::suits(number, column.kind);
                let pushed = keeps_type.then(|| push_number(number, column)).flatten();
                pushed.ok_or_else(|| misfit(&String::from_utf8_lossy(number), column))
            }
        }
    }
}

#[inline]
fn push_number(number: &[u8], column: &mut Column) -> Option<()> {
    match column.kind {
        Kind::Float64 => column.push_float(number::double(number)?),
        Kind::Float32 => column.push_float(number::single(number)?.into()),
        Kind::Decimal(precision, scale) => {
            column.push_decimal(number::scaled(number, scale)?, precision).then_some(())?;
        }
        kind => {
            let ((least, greatest), whole) = (kind.bounds()?, number::scaled(number, 0)?);
            // The cast keeps the bits of a `UInt64`.
            column.push_int((least..=greatest).contains(&whole).then_some(whole as i64)?);
        }
    }
    Some(())
}

/// For the types that JSON has no literal of.
fn push_text(text: &str, column: &mut Column) -> Option<()> {
    match column.kind {
        Kind::Decimal(..) => push_number(text.as_bytes(), column)?,
        Kind::Binary => column.push_bytes(&BASE64_STANDARD.decode(text).ok()?).ok()?,
        Kind::Date => column.push_int(temporal::date(text)?),
        Kind::Time => column.push_int(temporal::time(text)?),
        Kind::Datetime(unit) => {
            column.push_int(temporal::datetime(text, unit, column.zone.is_some())?)
        }
        _ => return None,
    }
    Some(())
}

#[cold]
fn misfit(value: &str, column: &Column) -> Flaw {
    let wanted = match (column.kind, &column.zone) {
        (Kind::Datetime(unit), Some(_)) => format!("a time with a UTC offset, in whole {unit:?}"),
        (Kind::Datetime(unit), None) => format!("a time without a UTC offset, in whole {unit:?}"),
        (kind, _) => format!("{kind:?}"),
    };
    Flaw::new(format_args!("{} has no exact form as {wanted}", shortened(value)))
}

/// The library's own skipping checks neither our limit on nesting nor that text is UTF-8.
fn skip(json: &mut Jiter, peek: Peek, depth: usize) -> Fit {
    match peek {
        Peek::Object => {
            let depth = deeper(depth)?;
            let mut has_more = json.known_object()?.is_some();
            while has_more {
                let peek = json.peek()?;
                skip(json, peek, depth)?;
                has_more = json.next_key()?.is_some();
            }
        }
        Peek::Array => {
            let depth = deeper(depth)?;
            let mut next = json.known_array()?;
            while let Some(peek) = next {
                skip(json, peek, depth)?;
                next = json.array_step()?;
            }
        }
        Peek::String => json.known_str().map(drop)?,
        _ => json.known_skip(peek)?,
    }
    Ok(())
}
