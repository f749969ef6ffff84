//! The buffers of one column, which become an Arrow array.
//!
//! Arrow's own builders cannot take a value back, and a message may turn out bad at its last byte.
//! These can be truncated, so each message is read once, straight into place.

use hashbrown::HashMap;

use super::flaw::{Fit, Flaw};
use super::json_text;
use super::shape::{Kind, Rules, Shape};

/// Far above any message, and below what 32-bit offsets reach.
const MAX_BYTES: usize = 1 << 30;

/// A value of a binary format. Its variant suits the column's kind, unless that is `Json`.
#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Null,
    Boolean(bool),
    Int(i64),
    Unsigned(u64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// Of the buffers, a column uses `valid` and those that its kind needs, with an entry for each row.
#[derive(Default)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) zone: Option<String>,
    pub(super) rules: Rules,
    pub(super) children: Vec<Column>,
    pub(super) places: HashMap<String, usize>,
    /// How many values one null takes.
    pub(super) width: usize,

    pub(super) valid: Vec<bool>,
    /// Booleans, integers of every width (`UInt64` by its bits), dates and times.
    pub(super) ints: Vec<i64>,
    pub(super) floats: Vec<f64>,
    pub(super) decimals: Vec<i128>,
    /// Where each row ends in `bytes`, or for a list in its items.
    pub(super) ends: Vec<i32>,
    pub(super) bytes: Vec<u8>,
    /// In a `Json` column, the brackets that the value under way has open.
    brackets: usize,
}

impl Column {
    pub(super) fn new(shape: &Shape) -> Self {
        let mut column = Self::default();
        column.widen(shape);
        column
    }

    pub(super) fn len(&self) -> usize {
        self.valid.len()
    }

    pub(super) fn push_null(&mut self) {
        self.valid.push(false);
        match self.kind {
            Kind::Null | Kind::Ignored => {}
            Kind::Float32 | Kind::Float64 => self.floats.push(0.0),
            Kind::Decimal(..) => self.decimals.push(0),
            Kind::String | Kind::Binary | Kind::Json | Kind::Mixed | Kind::List => {
                self.ends.push(self.last_end());
            }
            Kind::Struct => self.children.iter_mut().for_each(Self::push_null),
            _ => self.ints.push(0),
        }
    }

    #[inline]
    pub(super) fn push_int(&mut self, value: i64) {
        self.valid.push(true);
        self.ints.push(value);
    }

    #[inline]
    pub(super) fn push_float(&mut self, value: f64) {
        self.valid.push(true);
        self.floats.push(value);
    }

    /// False, with nothing pushed, if the value has more digits than the column.
    #[inline]
    pub(super) fn push_decimal(&mut self, value: i128, precision: u8) -> bool {
        let fits = value.unsigned_abs() < super::json::power_of_ten(precision.into());
        if fits {
            self.valid.push(true);
            self.decimals.push(value);
        }
        fits
    }

    #[inline]
    pub(super) fn push_bytes(&mut self, value: &[u8]) -> Fit {
        self.bytes.extend_from_slice(value);
        self.end_at(self.bytes.len())
    }

    #[inline]
    pub(super) fn put(&mut self, value: Scalar) -> Fit {
        match (self.kind, value) {
            (Kind::Ignored, _) => {}
            (Kind::Json, Scalar::Null) if self.brackets == 0 => self.push_null(),
            (Kind::Json, _) => {
                json_text::scalar(&mut self.bytes, value)?;
                self.end_json()?;
            }
            (_, Scalar::Null) => self.push_null(),
            (_, Scalar::Boolean(value)) => self.push_int(value.into()),
            (_, Scalar::Int(value)) => self.push_int(value),
            (_, Scalar::Unsigned(value)) => self.push_int(value.cast_signed()),
            (_, Scalar::Float(value)) => self.push_float(value),
            (_, Scalar::Text(value)) => self.push_bytes(value.as_bytes())?,
            (_, Scalar::Bytes(value)) => self.push_bytes(value)?,
        }
        Ok(())
    }

    pub(super) fn open_list(&mut self) {
        self.open(b'[');
    }

    /// Where the next item of the open list goes.
    pub(super) fn item(&mut self) -> &mut Self {
        match self.kind {
            Kind::Ignored => self,
            Kind::Json => {
                json_text::separate(&mut self.bytes);
                self
            }
            _ => &mut self.children[0],
        }
    }

    pub(super) fn close_list(&mut self) -> Fit {
        match self.kind {
            Kind::Ignored => Ok(()),
            Kind::Json => self.close(b']'),
            _ => self.end_at(self.children[0].len()),
        }
    }

    pub(super) fn open_record(&mut self) {
        self.open(b'{');
    }

    /// Where a field of the open record goes. `place` is its index in the record's shape.
    pub(super) fn field(&mut self, place: usize, name: &str) -> Fit<&mut Self> {
        Ok(match self.kind {
            Kind::Ignored => self,
            Kind::Json => {
                json_text::key(&mut self.bytes, name)?;
                self
            }
            _ => &mut self.children[place],
        })
    }

    /// Fields that were not given are null.
    pub(super) fn close_record(&mut self) -> Fit {
        match self.kind {
            Kind::Ignored => {}
            Kind::Json => self.close(b'}')?,
            _ => {
                let row = self.len();
                self.children
                    .iter_mut()
                    .filter(|field| field.len() == row)
                    .for_each(Self::push_null);
                self.valid.push(true);
            }
        }
        Ok(())
    }

    /// Keeps the first `rows`, and nothing of a row that was under way.
    pub(super) fn truncate(&mut self, rows: usize) {
        self.valid.truncate(rows);
        self.ints.truncate(rows);
        self.floats.truncate(rows);
        self.decimals.truncate(rows);
        self.ends.truncate(rows);
        self.brackets = 0;
        let end = self.last_end() as usize;
        self.bytes.truncate(end);
        let kept = if self.kind == Kind::List { end } else { rows };
        self.children.iter_mut().for_each(|child| child.truncate(kept));
    }

    /// Whether the rows so far are just as well rows of `wider`, which inference made of our shape.
    pub(super) fn can_widen(&self, wider: &Shape) -> bool {
        match (self.kind, wider.kind) {
            (Kind::Null, _) | (Kind::String, Kind::Mixed) => true,
            (Kind::Int64, Kind::Float64) => {
                self.ints.iter().all(|int| int.unsigned_abs() <= 1 << 53)
            }
            (ours, theirs) => {
                let mut pairs = self.children.iter().zip(&wider.children);
                ours == theirs && pairs.all(|(child, wider)| child.can_widen(wider))
            }
        }
    }

    /// At most so many nulls would `widen` add to the rows so far.
    pub(super) fn nulls_to_widen(&self, wider: &Shape) -> usize {
        let known = self.children.iter().zip(&wider.children);
        let within: usize = known.map(|(child, wider)| child.nulls_to_widen(wider)).sum();
        let new: usize = wider.children.iter().skip(self.children.len()).map(Shape::columns).sum();
        within + new * self.len()
    }

    /// Needs `can_widen`. New fields are null in the rows so far.
    pub(super) fn widen(&mut self, wider: &Shape) {
        let nulls = if self.kind == Kind::Null { self.valid.drain(..).len() } else { 0 };
        if wider.kind == Kind::Float64 {
            self.floats.extend(self.ints.drain(..).map(|int| int as f64));
        }
        self.name.clone_from(&wider.name);
        self.zone.clone_from(&wider.zone);
        (self.kind, self.rules) = (wider.kind, wider.rules);
        for field in wider.children.iter().skip(self.children.len()) {
            self.places.insert(field.name.clone(), self.children.len());
            self.children.push(Self { valid: vec![false; self.len()], ..Self::default() });
        }
        self.children.iter_mut().zip(&wider.children).for_each(|(child, wider)| child.widen(wider));
        let fields = self.children.iter().filter(|_| wider.kind == Kind::Struct);
        self.width = 1 + fields.map(|field| field.width).sum::<usize>();
        (0..nulls).for_each(|_| self.push_null());
    }

    fn last_end(&self) -> i32 {
        self.ends.last().copied().unwrap_or(0)
    }

    #[inline]
    fn end_at(&mut self, end: usize) -> Fit {
        self.ends.push(within_limit(end)?);
        self.valid.push(true);
        Ok(())
    }

    fn open(&mut self, bracket: u8) {
        if self.kind == Kind::Json {
            self.bytes.push(bracket);
            self.brackets += 1;
        }
    }

    fn close(&mut self, bracket: u8) -> Fit {
        self.bytes.push(bracket);
        self.brackets -= 1;
        self.end_json()
    }

    fn end_json(&mut self) -> Fit {
        let end = self.bytes.len();
        if self.brackets == 0 { self.end_at(end) } else { within_limit(end).map(drop) }
    }
}

#[inline]
fn within_limit(end: usize) -> Fit<i32> {
    if end > MAX_BYTES { Err(Flaw::new("it is larger than 1 GiB")) } else { Ok(end as i32) }
}
