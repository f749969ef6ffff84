//! Reads Protobuf into columns.
//!
//! Fields may come in any order and more than once: the last scalar counts, messages are merged,
//! and a `oneof` keeps its last member. So a message's fields are first listed, without being
//! decoded, and sorted by column. Each column then gets all that was written for it at once.

mod compile;
mod plan;
#[cfg(test)]
mod tests;
mod wire;

use std::ops::Range;

pub(super) use self::compile::{at, compile, is_named, named};
pub(super) use self::plan::Plan;
use self::plan::{Count, Field, Form, MessageType, Type};
use self::wire::Raw;
use super::column::{Column, Scalar};
use super::flaw::{Fit, Flaw, Tally, deeper, utf8};
use super::input::Input;

/// The place of a value that a later member of its `oneof` has replaced. It sorts last.
const REPLACED: usize = usize::MAX;

pub(super) fn read(plan: &Plan, message: &[u8], fields: &mut Column, tally: &mut Tally) -> Fit {
    let mut found = Vec::with_capacity(32);
    found.push((0, Raw::Sized(message)));
    let mut walk = Walk { plan, tally, found };
    if plan.0[0].form == Form::Record {
        return walk.message(0, 0..1, fields, 0);
    }
    walk.message(0, 0..1, fields.field(0, "value")?, 0)?;
    fields.close_record()
}

struct Walk<'m, 'p, 't, 'l> {
    plan: &'p Plan,
    tally: &'t mut Tally<'l>,
    /// A stack: the values of each message under way, with the places of their fields.
    found: Vec<(usize, Raw<'m>)>,
}

/// Some of [`Walk::found`].
type Values = Range<usize>;

impl<'m> Walk<'m, '_, '_, '_> {
    fn message(&mut self, id: usize, parts: Values, column: &mut Column, depth: usize) -> Fit {
        let (message, depth) = (&self.plan.0[id], deeper(depth)?);
        let all = self.list(message, parts)?;
        let first = self.of_field(&all, 0);
        match message.form {
            Form::Record => {
                column.open_record();
                for (place, field) in message.fields.iter().enumerate() {
                    let read = self.field(
                        field,
                        self.of_field(&all, place),
                        column.field(place, &field.name)?,
                        depth,
                    );
                    read.map_err(|flaw| flaw.within(&field.name))?;
                }
                column.close_record()?;
            }
            Form::Wrapper | Form::JsonList => {
                self.field(&message.fields[0], first, column, depth)?
            }
            Form::Timestamp | Form::Duration => {
                let number = |values| self.last(values).map_or(Ok(0), Raw::int64);
                let (secs, nanos) = (number(first)?, number(self.of_field(&all, 1))?);
                let nanos = i64::try_from(i128::from(secs) * 1_000_000_000 + i128::from(nanos));
                let too_far =
                    |_| Flaw::new(format_args!("{secs} seconds are beyond 64 bits of nanoseconds"));
                column.put(Scalar::Int(nanos.map_err(too_far)?))?;
            }
            // Its first field is the null.
            Form::JsonValue => match self.found.get(all.start).map(|(place, _)| *place) {
                None | Some(0) => column.put(Scalar::Null)?,
                Some(place) => {
                    self.field(&message.fields[place], self.of_field(&all, place), column, depth)?
                }
            },
            Form::JsonObject => self.object(&message.fields[0].of, first, column, depth)?,
        }
        self.found.truncate(all.start);
        Ok(())
    }

    /// Lists the values in the `parts` of a message, sorted by field.
    fn list(&mut self, message: &MessageType, parts: Values) -> Fit<Values> {
        let start = self.found.len();
        for part in parts {
            let mut input = Input(self.found[part].1.bytes()?);
            while !input.0.is_empty() {
                let (number, value) = Raw::next(&mut input)?;
                match message.numbers.binary_search_by_key(&number, |(number, _)| *number) {
                    Ok(index) => self.found.push((message.numbers[index].1, value)),
                    Err(_) => self.tally.leave_out(&format!("number {number}")),
                }
            }
        }
        let values = &mut self.found[start..];
        for members in &message.oneofs {
            let mut places = values
                .iter_mut()
                .rev()
                .map(|(place, _)| place)
                .filter(|place| members.contains(place));
            let last = places.next().copied();
            places.skip_while(|place| Some(**place) == last).for_each(|place| *place = REPLACED);
        }
        values.sort_by_key(|(place, _)| *place);
        Ok(start..self.found.len())
    }

    fn of_field(&self, all: &Values, place: usize) -> Values {
        let before =
            |place| all.start + self.found[all.clone()].partition_point(|(each, _)| *each < place);
        before(place)..before(place + 1)
    }

    fn last(&self, values: Values) -> Option<Raw<'m>> {
        self.found[values].last().map(|(_, value)| *value)
    }

    fn field(&mut self, field: &Field, values: Values, column: &mut Column, depth: usize) -> Fit {
        match (field.count, self.last(values.clone()), &field.of) {
            (Count::Repeated, ..) => self.repeated(&field.of, values, column, depth),
            (Count::Required, None, _) => Err(Flaw::new("it is required, and missing")),
            (Count::Optional, None, _) => column.put(Scalar::Null),
            (_, _, Type::Message(id)) => self.message(*id, values, column, depth),
            (_, last, of) => put(last.unwrap_or_else(|| Raw::zero(of)), of, column),
        }
    }

    fn repeated(&mut self, of: &Type, values: Values, column: &mut Column, depth: usize) -> Fit {
        column.open_list();
        for index in values {
            match (of, Raw::zero(of), self.found[index].1) {
                (Type::Message(id), ..) => {
                    let item = column.item();
                    self.tally.spend(item.width)?;
                    self.message(*id, index..index + 1, item, depth)?;
                }
                (_, like @ (Raw::Varint(_) | Raw::Four(_) | Raw::Eight(_)), Raw::Sized(packed)) => {
                    self.tally.spend(packed.len())?;
                    let mut input = Input(packed);
                    while !input.0.is_empty() {
                        put(like.another(&mut input)?, of, column.item())?;
                    }
                }
                (_, _, value) => put(value, of, column.item())?,
            }
        }
        column.close_list()
    }

    /// A `google.protobuf.Struct`, as the JSON object that it stands for.
    fn object(&mut self, of: &Type, entries: Values, column: &mut Column, depth: usize) -> Fit {
        let unusual = || Flaw::new("google.protobuf.Struct is not the usual one");
        let Type::Message(id) = of else { return Err(unusual()) };
        let entry = &self.plan.0[*id];
        let value = entry.fields.get(1).ok_or_else(unusual)?;
        column.open_record();
        for index in entries {
            let all = self.list(entry, index..index + 1)?;
            let key = self.last(self.of_field(&all, 0)).map_or(Ok(&[][..]), Raw::bytes)?;
            self.field(value, self.of_field(&all, 1), column.field(0, utf8(key)?)?, depth)?;
            self.found.truncate(all.start);
        }
        column.close_record()
    }
}

#[inline]
fn put(value: Raw, of: &Type, column: &mut Column) -> Fit {
    match of {
        Type::Scalar(declared) => column.put(value.scalar(declared)?),
        Type::Enum(names) => {
            let number = value.int32()?;
            match names.get(&number) {
                Some(name) => column.put(Scalar::Text(name)),
                None => column.put(Scalar::Text(&number.to_string())),
            }
        }
        Type::Message(_) => Err(Flaw::new("a message stands where a scalar must")),
    }
}
