//! Turns messages into rows. A message gives one whole row, or a flaw and no trace.

mod arrays;
mod avro;
mod column;
mod flaw;
mod format;
mod input;
mod json;
mod json_text;
mod protobuf;
mod rows;
mod shape;
#[cfg(test)]
mod testing;

use std::sync::Arc;

use arrow::array::RecordBatch;
use hashbrown::HashMap;
use rdkafka::Message;
use tabletide_common::{Error, Result};

use self::column::Column;
pub(crate) use self::flaw::Flaw;
use self::flaw::{Fit, Tally, shortened};
pub(crate) use self::format::Format;
use self::format::{Header, Plan, Reading};
use self::rows::Rows;
pub(crate) use self::shape::Shape;
use crate::registry::Registered;

const CACHED_SCHEMAS: usize = 1000;

/// Asks the registry for a schema. `None` means that it surely has no such id.
pub(crate) type Lookup = Box<dyn FnMut(u32) -> Result<Option<Registered>>>;

#[derive(Debug)]
pub(crate) enum Rejection {
    /// The message is at fault, and always will be.
    Bad(Flaw),
    /// Something else is, such as the registry.
    Failed(Error),
}

impl From<Flaw> for Rejection {
    fn from(flaw: Flaw) -> Self {
        Self::Bad(flaw)
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) struct Decoder {
    format: Format,
    registry: Option<Lookup>,
    by_header: HashMap<Vec<u8>, Arc<Reading>>,
    /// It only ever widens, and is kept in the position, so that frames seldom differ.
    inferred: Arc<Shape>,
    rows: Rows,
    left_out: Vec<String>,
    warnings: Vec<String>,
}

impl Decoder {
    /// `inferred` holds the fields that earlier readers of the stream have seen.
    pub(crate) fn new(format: Format, registry: Option<Lookup>, inferred: Vec<Shape>) -> Self {
        let inferred = Arc::new(Shape::record(inferred));
        let declared = format.own.as_ref().and_then(|own| own.shape.clone());
        Self {
            rows: Rows::new(declared.unwrap_or_else(|| inferred.clone())),
            format,
            registry,
            by_header: HashMap::new(),
            inferred,
            left_out: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.rows.is_full()
    }

    pub(crate) fn inferred(&self) -> &[Shape] {
        &self.inferred.children
    }

    pub(crate) fn take_rows(&mut self) -> Result<Vec<RecordBatch>> {
        self.rows.take()
    }

    pub(crate) fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    pub(crate) fn add(&mut self, message: &impl Message) -> Result<(), Rejection> {
        let Some(value) = message.payload() else {
            let tombstone = |fields: &mut Column| {
                fields.push_null();
                Ok(0)
            };
            return Ok(self.rows.add(message, tombstone)?);
        };
        let (reading, body) = self.reading(value)?;
        self.rows.switch(reading.shape.as_ref().unwrap_or(&self.inferred))?;
        let known = self.left_out.len();
        let mut added =
            self.rows.add(message, |fields| read(&reading, body, fields, &mut self.left_out));
        if added.is_err() && reading.shape.is_none() {
            self.learn(&reading, body)?;
            added =
                self.rows.add(message, |fields| read(&reading, body, fields, &mut self.left_out));
        }
        if added.is_err() {
            self.left_out.truncate(known);
        }
        self.warnings.extend(self.left_out[known..].iter().map(|name| {
            format!(
                "Messages have the field {:?}, which the schema lacks, so it is left out. To keep \
                 it, add it to the schema.",
                shortened(name)
            )
        }));
        Ok(added?)
    }

    fn reading<'m>(&mut self, value: &'m [u8]) -> Result<(Arc<Reading>, &'m [u8]), Rejection> {
        if let Some(lookup) = &mut self.registry
            && let Some((header, body)) = self.format.split(value)?
        {
            if let Some(known) = self.by_header.get(header.bytes) {
                return Ok((known.clone(), body));
            }
            let Header { id, bytes } = header;
            let unknown = || Flaw::new(format_args!("the registry has no schema {id}"));
            let reading = self.format.reading(&header, &lookup(id)?.ok_or_else(unknown)?);
            let reading = reading.map_err(|flaw| Flaw::new(format_args!("schema {id}: {flaw}")))?;
            if self.by_header.len() >= CACHED_SCHEMAS {
                self.by_header.clear();
            }
            self.by_header.insert(bytes.to_vec(), reading.clone());
            return Ok((reading, body));
        }
        let own = self.format.own.clone().ok_or_else(|| Flaw::new("it names no schema"))?;
        Ok((own, value))
    }

    /// Widens the inferred shape to fit `body`, unless that is bad whatever the shape.
    #[cold]
    fn learn(&mut self, reading: &Reading, body: &[u8]) -> Result<(), Rejection> {
        let (wider, turned_to_text) = json::infer(&self.inferred, body)?;
        read(reading, body, &mut Column::new(&wider), &mut Vec::new())?;
        self.inferred = Arc::new(wider);
        self.rows.widen(&self.inferred)?;
        self.warnings.extend(turned_to_text.iter().map(|name| {
            format!(
                "No one type holds all values of the field {:?}, so from here on it is text. To \
                 choose its type, give the source a schema.",
                shortened(name)
            )
        }));
        Ok(())
    }
}

/// Returns how many values the message's lists hold.
#[inline]
fn read(
    reading: &Reading,
    body: &[u8],
    fields: &mut Column,
    left_out: &mut Vec<String>,
) -> Fit<usize> {
    let mut tally = Tally::new(body, left_out);
    match &reading.plan {
        Plan::Bytes => {
            fields.children[0].push_bytes(body)?;
            fields.close_record()?;
        }
        Plan::Json => json::read(body, fields, &mut tally, reading.shape.is_none())?,
        Plan::Avro(plan) => avro::read(plan, body, fields, &mut tally)?,
        Plan::Protobuf(plan) => protobuf::read(plan, body, fields, &mut tally)?,
    }
    Ok(tally.values)
}
