//! Matches a writer's schema with a reader's once, so that no name is looked up for a message.
//!
//! This is Avro's schema resolution. Where two types do not match, the plan holds a step that
//! fails, since a union's branch that no message takes does no harm.

use std::collections::HashMap;

use apache_avro::Schema as Type;
use apache_avro::schema::{Name, RecordField, RecordSchema};

use super::default;
use super::schema::{Meaning, Names, Schema, Wire, leaf, member_name, members};
use crate::decode::flaw::{Fit, Flaw, MAX_NESTING};

/// An index into [`Plan::steps`], which lets a type refer to itself.
pub(super) type StepId = usize;

pub(in crate::decode) struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) root: StepId,
}

pub(super) enum Step {
    Leaf(Wire, Meaning),
    /// `None` for a symbol that the reader lacks.
    Enum(Vec<Option<String>>),
    Array(StepId),
    Map(StepId),
    /// The writer's branches.
    Union(Vec<StepId>),
    Record(Vec<Field>),
    /// One field of a struct whose others are null: a branch of the reader's union.
    Member(Field),
    Mismatch(String),
}

pub(super) struct Field {
    pub(super) name: String,
    /// Among the reader's fields. `None` if the reader lacks it.
    pub(super) place: Option<usize>,
    pub(super) step: StepId,
    /// If the writer lacks it: the reader's default, encoded.
    pub(super) default: Option<Vec<u8>>,
}

impl Plan {
    pub(in crate::decode) fn new(writer: &Schema, reader: &Schema) -> Fit<Self> {
        let ((written, writer), (wanted, reader)) = (writer.resolved()?, reader.resolved()?);
        let mut planner = Planner { steps: Vec::new(), records: HashMap::new(), depth: 0 };
        let mut root = planner.plan(Side(written, &writer), Side(wanted, &reader))?;
        if !matches!(wanted, Type::Record(_)) {
            root = planner.add(member("value".into(), 0, root));
        }
        Ok(Self { steps: planner.steps, root })
    }
}

/// A type, with the names of its schema.
#[derive(Clone, Copy)]
struct Side<'s>(&'s Type, &'s Names<'s>);

impl<'s> Side<'s> {
    fn inner(self, of: &'s Type) -> Fit<Self> {
        Ok(Self(self.1.follow(of)?, self.1))
    }
}

struct Planner {
    steps: Vec<Step>,
    records: HashMap<(*const RecordSchema, *const RecordSchema), StepId>,
    depth: usize,
}

impl Planner {
    fn add(&mut self, step: Step) -> StepId {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn plan(&mut self, writer: Side, reader: Side) -> Fit<StepId> {
        self.depth += 1;
        if self.depth > 2 * MAX_NESTING {
            return Err(Flaw::new("its types nest too deeply"));
        }
        let step = match (writer.0, reader.0) {
            (Type::Union(union), _) => {
                let branches =
                    union.variants().iter().map(|each| self.plan(writer.inner(each)?, reader));
                let branches = branches.collect::<Fit<_>>()?;
                self.add(Step::Union(branches))
            }
            (_, Type::Union(union)) => self.branch(writer, reader, union.variants())?,
            (Type::Record(written), Type::Record(wanted)) => {
                self.record((written, writer), (wanted, reader))?
            }
            (Type::Array(written), Type::Array(wanted)) => {
                let items =
                    self.plan(writer.inner(&written.items)?, reader.inner(&wanted.items)?)?;
                self.add(Step::Array(items))
            }
            (Type::Map(written), Type::Map(wanted)) => {
                let values =
                    self.plan(writer.inner(&written.types)?, reader.inner(&wanted.types)?)?;
                self.add(Step::Map(values))
            }
            (Type::Enum(written), Type::Enum(wanted)) => {
                let known = |symbol| wanted.symbols.iter().find(|each| *each == symbol);
                let symbols = written
                    .symbols
                    .iter()
                    .map(|each| known(each).or(wanted.default.as_ref()).cloned());
                self.add(Step::Enum(symbols.collect()))
            }
            (written, wanted) => {
                self.add(leaves(written, wanted).unwrap_or_else(|| mismatch(written)))
            }
        };
        self.depth -= 1;
        Ok(step)
    }

    /// The reader's branch of the same type, or else the first that the value can become.
    fn branch<'s>(&mut self, writer: Side, reader: Side<'s>, variants: &'s [Type]) -> Fit<StepId> {
        let others = members(variants).into_iter().map(|member| reader.inner(member));
        let others = others.collect::<Fit<Vec<_>>>()?;
        if matches!(writer.0, Type::Null) && others.len() < variants.len() {
            return Ok(self.add(Step::Leaf(Wire::Null, Meaning::Plain)));
        }
        if let [only] = others[..] {
            return self.plan(writer, only);
        }
        let find = |fits: &dyn Fn(&Type) -> bool| others.iter().position(|other| fits(other.0));
        let place = find(&|other| member_name(other) == member_name(writer.0))
            .or_else(|| find(&|other| writer.0.name().is_some_and(|name| answers_to(other, name))))
            .or_else(|| find(&|other| leaves(writer.0, other).is_some()));
        let Some(place) = place else { return Ok(self.add(mismatch(writer.0))) };
        let step = self.plan(writer, others[place])?;
        Ok(self.add(member(member_name(others[place].0), place, step)))
    }

    fn record<'w, 'r>(
        &mut self,
        (written, writer): (&'w RecordSchema, Side<'w>),
        (wanted, reader): (&'r RecordSchema, Side<'r>),
    ) -> Fit<StepId> {
        let pair = (std::ptr::from_ref(written), std::ptr::from_ref(wanted));
        if let Some(known) = self.records.get(&pair) {
            return Ok(*known);
        }
        let id = self.add(Step::Record(Vec::new()));
        self.records.insert(pair, id);

        let sources: Vec<_> = wanted.fields.iter().map(|field| source_of(field, written)).collect();
        let mut fields = Vec::new();
        for (index, field) in written.fields.iter().enumerate() {
            let (from, place) = (
                writer.inner(&field.schema)?,
                sources.iter().position(|each| *each == Some(index)),
            );
            let (name, step) = match place.map(|place| &wanted.fields[place]) {
                Some(wanted) => (&wanted.name, self.plan(from, reader.inner(&wanted.schema)?)?),
                None => (&field.name, self.plan(from, from)?),
            };
            fields.push(Field { name: name.clone(), place, step, default: None });
        }
        for (place, field) in wanted.fields.iter().enumerate() {
            if fields.iter().any(|known| known.place == Some(place)) {
                continue;
            }
            let own = reader.inner(&field.schema)?;
            let default =
                field.default.as_ref().and_then(|value| default::encode(value, own.0, own.1));
            let step = match default {
                Some(_) => self.plan(own, own)?,
                None => {
                    self.add(Step::Mismatch("the writer lacks it, and it has no default".into()))
                }
            };
            fields.push(Field { name: field.name.clone(), place: Some(place), step, default });
        }
        self.steps[id] = Step::Record(fields);
        Ok(id)
    }
}

fn member(name: String, place: usize, step: StepId) -> Step {
    Step::Member(Field { name, place: Some(place), step, default: None })
}

fn mismatch(written: &Type) -> Step {
    Step::Mismatch(format!(
        "the writer's {} does not match the reader's type",
        member_name(written)
    ))
}

fn answers_to(wanted: &Type, name: &Name) -> bool {
    wanted.name().is_some_and(|own| own.name() == name.name())
        || wanted.aliases().into_iter().flatten().any(|alias| alias.name() == name.name())
}

/// Which of the writer's fields a reader's field takes.
fn source_of(wanted: &RecordField, written: &RecordSchema) -> Option<usize> {
    let mut names = [&wanted.name].into_iter().chain(&wanted.aliases);
    names.find_map(|name| written.fields.iter().position(|field| field.name == *name))
}

fn leaves(written: &Type, wanted: &Type) -> Option<Step> {
    let ((wire, meaning), (wanted_wire, wanted_meaning)) = (leaf(written)?, leaf(wanted)?);
    let agree = match (meaning, wanted_meaning) {
        (Meaning::Plain, _) | (_, Meaning::Plain) => true,
        (Meaning::Decimal { scale, .. }, Meaning::Decimal { scale: wanted, .. }) => scale == wanted,
        // Milliseconds that were taken for microseconds would be another time.
        _ => meaning == wanted_meaning,
    };
    let meaning = match (wire, wanted_wire) {
        (Wire::Int | Wire::Long, Wire::Float | Wire::Double) => Meaning::Promoted(wanted_wire),
        (Wire::Int, Wire::Long) | (Wire::Float, Wire::Double) => wanted_meaning,
        _ if wire == wanted_wire => wanted_meaning,
        _ => return None,
    };
    agree.then_some(Step::Leaf(wire, meaning))
}
