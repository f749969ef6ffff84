//! The type of a column, whichever format it comes from.

use serde::{Deserialize, Serialize};

use super::flaw::{Fit, Flaw};

/// Values nested deeper are kept as JSON text. Arrow's own readers refuse a schema of some 60 levels.
pub(crate) const COLUMN_DEPTH: usize = 24;
/// Nested ones included. A few named types that refer to each other can describe billions.
const MAX_COLUMNS: usize = 10_000;
const OWN_COLUMNS: &str = "@td.kafka.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Kind {
    #[default]
    Null,
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float32,
    Float64,
    Decimal(u8, u8),
    String,
    Binary,
    Date,
    Time,
    Datetime(Unit),
    Duration(Unit),
    List,
    Struct,
    /// Any value, as JSON text.
    #[serde(skip)]
    Json,
    /// A string as it is, and any other value as JSON text.
    Mixed,
    /// Takes any value and keeps none.
    #[serde(skip)]
    Ignored,
}

impl Kind {
    /// The least and the greatest value of a kind that is a whole number underneath.
    pub(super) fn bounds(self) -> Option<(i128, i128)> {
        let signed = |bits: u32| (-1 << (bits - 1), (1 << (bits - 1)) - 1);
        let unsigned = |bits: u32| (0, (1 << bits) - 1);
        Some(match self {
            Self::Int8 => signed(8),
            Self::Int16 => signed(16),
            Self::Int32 => signed(32),
            Self::Int64 | Self::Datetime(_) | Self::Duration(_) => signed(64),
            Self::UInt8 => unsigned(8),
            Self::UInt16 => unsigned(16),
            Self::UInt32 => unsigned(32),
            Self::UInt64 => unsigned(64),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Unit {
    #[serde(rename = "ms")]
    Millis,
    #[serde(rename = "us")]
    Micros,
    #[serde(rename = "ns")]
    Nanos,
}

impl Unit {
    pub(super) fn nanos(self) -> i64 {
        match self {
            Self::Millis => 1_000_000,
            Self::Micros => 1_000,
            Self::Nanos => 1,
        }
    }
}

/// What a JSON Schema demands of a value besides its type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rules {
    pub(crate) required: bool,
    /// Counts only beside `required`: producers often write an absent field as null.
    pub(crate) not_null: bool,
    /// An object that may have no other fields.
    pub(crate) closed: bool,
}

/// Its JSON form is what Python makes of a Polars dtype, and what a position keeps of inference.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Shape {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// The time zone of a `Datetime`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) zone: Option<String>,
    /// The fields of a `Struct`, or the one item of a `List`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) children: Vec<Shape>,
    #[serde(skip)]
    pub(crate) rules: Rules,
}

impl Shape {
    pub(crate) fn of(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub(super) fn utc(unit: Unit) -> Self {
        Self { zone: Some("UTC".into()), ..Self::of(Kind::Datetime(unit)) }
    }

    pub(super) fn list(item: Self) -> Self {
        Self { children: vec![item.named("item")], ..Self::of(Kind::List) }
    }

    pub(crate) fn record(fields: Vec<Self>) -> Self {
        Self { children: fields, ..Self::of(Kind::Struct) }
    }

    /// A nested record. Parquet has no struct without fields.
    pub(super) fn record_or_json(fields: Vec<Self>) -> Self {
        if fields.is_empty() { Self::of(Kind::Json) } else { Self::record(fields) }
    }

    pub(super) fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// This one and all within it.
    pub(super) fn columns(&self) -> usize {
        1 + self.children.iter().map(Self::columns).sum::<usize>()
    }

    /// Checks that this can be the fields of a row.
    pub(super) fn into_row(self) -> Fit<Self> {
        if let Some(field) = self.children.iter().find(|field| field.name.starts_with(OWN_COLUMNS))
        {
            return Err(Flaw::new("the name is reserved").within(&field.name));
        }
        self.check(0, &mut ColumnCount::default())?;
        Ok(self)
    }

    fn check(&self, depth: usize, count: &mut ColumnCount) -> Fit {
        count.add()?;
        let mut names: Vec<_> = self.children.iter().map(|child| &child.name).collect();
        names.sort_unstable();
        if let Some(twins) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Flaw::new("it is there twice").within(twins[0]));
        }
        let is_sound = match self.kind {
            Kind::Struct => true,
            Kind::List => names.len() == 1,
            Kind::Decimal(precision, scale) => (1..=38).contains(&precision) && scale <= precision,
            _ => names.is_empty(),
        };
        if !is_sound {
            return Err(Flaw::new(format!("{:?} is malformed", self.kind)));
        }
        if depth > COLUMN_DEPTH && !names.is_empty() {
            return Err(Flaw::new(format!("columns nest more than {COLUMN_DEPTH} deep")));
        }
        let mut children = self.children.iter();
        children.try_for_each(|child| {
            child.check(depth + 1, count).map_err(|flaw| flaw.within(&child.name))
        })
    }
}

/// Counts the columns of a shape while it is built.
#[derive(Default)]
pub(super) struct ColumnCount(usize);

impl ColumnCount {
    pub(super) fn add(&mut self) -> Fit {
        self.0 += 1;
        if self.0 > MAX_COLUMNS {
            return Err(Flaw::new(format!("it has more than {MAX_COLUMNS} columns")));
        }
        Ok(())
    }
}
