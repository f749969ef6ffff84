//! Reads Avro's binary form into columns, following a [`Plan`].
//!
//! The Avro library parses schemas. Its own decoder builds a tree of values for each message, and
//! has no limit on nesting.

mod decimal;
mod default;
mod plan;
mod schema;
#[cfg(test)]
mod tests;

pub(super) use self::plan::Plan;
use self::plan::{Field, Step, StepId};
pub(super) use self::schema::Schema;
use self::schema::{Meaning, Wire};
use super::column::{Column, Scalar};
use super::flaw::{Fit, Flaw, Tally, deeper, utf8};
use super::input::Input;
use super::shape::{Kind, Shape};

const DAY_NANOS: i64 = 86_400_000_000_000;

pub(super) fn read(plan: &Plan, message: &[u8], fields: &mut Column, tally: &mut Tally) -> Fit {
    let mut input = Input(message);
    Walk { plan, tally }.value(plan.root, &mut input, fields, 0)?;
    match input.0.len() {
        0 => Ok(()),
        left => Err(Flaw::new(format_args!("{left} byte(s) follow the end of its schema"))),
    }
}

struct Walk<'p, 't, 'l> {
    plan: &'p Plan,
    tally: &'t mut Tally<'l>,
}

impl Walk<'_, '_, '_> {
    fn value(&mut self, step: StepId, input: &mut Input, column: &mut Column, depth: usize) -> Fit {
        let no_such = |what| Flaw::new(format_args!("it names a {what} that the schema lacks"));
        match &self.plan.steps[step] {
            Step::Leaf(wire, meaning) => leaf(*wire, *meaning, input, column),
            Step::Enum(symbols) => {
                let symbol = symbols.get(input.size()?).and_then(Option::as_deref);
                column.put(Scalar::Text(symbol.ok_or_else(|| no_such("symbol"))?))
            }
            Step::Union(branches) => {
                let branch = branches.get(input.size()?).ok_or_else(|| no_such("branch"))?;
                self.value(*branch, input, column, depth)
            }
            Step::Array(items) => {
                let depth = deeper(depth)?;
                self.blocks(input, column, |walk, input, item| {
                    walk.value(*items, input, item, depth)
                })
            }
            Step::Map(values) => {
                let depth = deeper(depth)?;
                self.blocks(input, column, |walk, input, entry| {
                    entry.open_record();
                    leaf(Wire::Bytes, Meaning::Text, input, entry.field(0, "key")?)?;
                    walk.value(*values, input, entry.field(1, "value")?, depth)?;
                    entry.close_record()
                })
            }
            Step::Record(fields) => self.record(fields, input, column, deeper(depth)?),
            Step::Member(field) => self.record(std::slice::from_ref(field), input, column, depth),
            Step::Mismatch(cause) => Err(Flaw::new(cause)),
        }
    }

    fn record(
        &mut self,
        fields: &[Field],
        input: &mut Input,
        column: &mut Column,
        depth: usize,
    ) -> Fit {
        // Records of empty records take no bytes, however many they are.
        self.tally.spend(1)?;
        column.open_record();
        for Field { name, place, step, default } in fields {
            let read = match (place, default) {
                (Some(place), None) => self.value(*step, input, column.field(*place, name)?, depth),
                (Some(place), Some(default)) => {
                    self.tally.spend(default.len())?;
                    self.value(*step, &mut Input(default), column.field(*place, name)?, depth)
                }
                (None, _) => {
                    self.tally.leave_out(name);
                    self.value(*step, input, &mut Column::new(&Shape::of(Kind::Ignored)), depth)
                }
            };
            read.map_err(|flaw| flaw.within(name))?;
        }
        column.close_record()
    }

    fn blocks(
        &mut self,
        input: &mut Input,
        column: &mut Column,
        each: impl Fn(&mut Self, &mut Input, &mut Column) -> Fit,
    ) -> Fit {
        column.open_list();
        loop {
            let count = input.zigzag()?;
            match count {
                0 => return column.close_list(),
                // The block's size in bytes follows, for readers that skip.
                ..0 => drop(input.size()?),
                1.. => {}
            }
            for _ in 0..count.unsigned_abs() {
                let item = column.item();
                self.tally.spend(item.width)?;
                each(self, input, item)?;
            }
        }
    }
}

#[inline]
fn leaf(wire: Wire, meaning: Meaning, input: &mut Input, column: &mut Column) -> Fit {
    match wire {
        Wire::Null => column.put(Scalar::Null),
        Wire::Boolean => match input.array()? {
            [byte @ (0 | 1)] => column.put(Scalar::Boolean(byte == 1)),
            _ => Err(Flaw::new("a boolean is neither 0 nor 1")),
        },
        Wire::Int => {
            let int = i32::try_from(input.zigzag()?)
                .map_err(|_| Flaw::new("an int has more than 32 bits"))?;
            column.put(integer(int.into(), meaning)?)
        }
        Wire::Long => column.put(integer(input.zigzag()?, meaning)?),
        Wire::Float => column.put(Scalar::Float(f32::from_le_bytes(input.array()?).into())),
        Wire::Double => column.put(Scalar::Float(f64::from_le_bytes(input.array()?))),
        Wire::Bytes => {
            let length = input.size()?;
            put_bytes(input.take(length)?, meaning, column)
        }
        Wire::Fixed(length) => put_bytes(input.take(length)?, meaning, column),
    }
}

fn integer(value: i64, meaning: Meaning) -> Fit<Scalar<'static>> {
    match meaning {
        Meaning::Time(unit) => {
            let nanos =
                value.checked_mul(unit.nanos()).filter(|nanos| (0..DAY_NANOS).contains(nanos));
            nanos
                .map(Scalar::Int)
                .ok_or_else(|| Flaw::new(format_args!("{value} is no time of day")))
        }
        Meaning::Promoted(wire) => {
            let float = if wire == Wire::Float { f64::from(value as f32) } else { value as f64 };
            let exact = (float as i128 == i128::from(value)).then_some(Scalar::Float(float));
            exact.ok_or_else(|| Flaw::new(format_args!("{value} has no exact form as {wire:?}")))
        }
        _ => Ok(Scalar::Int(value)),
    }
}

fn put_bytes(bytes: &[u8], meaning: Meaning, column: &mut Column) -> Fit {
    match (meaning, column.kind) {
        (_, Kind::Ignored) => Ok(()),
        (Meaning::Text, _) => column.put(Scalar::Text(utf8(bytes)?)),
        (Meaning::Decimal { .. }, Kind::Decimal(precision, _)) => {
            let fits =
                decimal::unscaled(bytes).is_some_and(|value| column.push_decimal(value, precision));
            fits.then_some(())
                .ok_or_else(|| Flaw::new(format_args!("it has more than {precision} digits")))
        }
        (Meaning::Decimal { scale, .. }, _) => column
            .put(Scalar::Text(&decimal::text(bytes, i64::try_from(scale).unwrap_or(i64::MAX))?)),
        (Meaning::BigDecimal, _) => {
            let mut input = Input(bytes);
            let length = input.size()?;
            column.put(Scalar::Text(&decimal::text(input.take(length)?, input.zigzag()?)?))
        }
        (Meaning::Uuid, _) => {
            let uuid = apache_avro::Uuid::from_slice(bytes).map_err(Flaw::new)?;
            column.put(Scalar::Text(uuid.hyphenated().encode_lower(&mut [0; 36])))
        }
        _ => column.put(Scalar::Bytes(bytes)),
    }
}
