//! What each Postgres type becomes in Arrow, and how its values get there.
//!
//! A query gets numbers, times and bytes in binary, which is cheap on both sides, and asks the
//! server for the text form of all else. The stream is all text: `pgoutput` offers binary only for
//! all columns or none, and only the server can print an extension's type. Both forms end in one
//! [`Decoder`], so a column's type cannot depend on how it was read.

mod array;
mod decoder;
mod numeric;
mod temporal;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub(crate) use decoder::Decoder;
use numeric::Decimal;
use postgres_protocol::escape::escape_identifier;
use tabletide_common::Result;
pub(crate) use temporal::EPOCH_MICROS;
use tokio_postgres::types::{Oid, Type};

use crate::catalog::table::Column;
use crate::catalog::{Catalog, get};

/// Why a value cannot be read. Completes "the value …".
pub(crate) type Unfit = &'static str;

const MALFORMED: Unfit = "is malformed";

/// A column's type, with domains resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bool,
    Int16,
    Int32,
    Int64,
    UInt32,
    Float32,
    Float64,
    Decimal(Decimal),
    Date,
    Time,
    Timestamp {
        zoned: bool,
    },
    Bytes,
    /// Text, whose binary form is the same bytes.
    Text,
    /// Any other type, as Postgres prints it.
    Printed,
    List {
        element: Box<Kind>,
        delimiter: u8,
    },
}

impl Kind {
    /// Whether a binary query takes the column as it is, for [`Decoder::append_binary`].
    pub(crate) fn is_read_in_binary(&self) -> bool {
        !matches!(self, Self::Printed | Self::List { .. })
    }

    /// What a binary query selects for the column.
    pub(crate) fn select(&self, column: &str) -> String {
        let column = escape_identifier(column);
        if self.is_read_in_binary() {
            return column;
        }
        // A cast to text differs from the printed form for `bool`, `inet` and others, and
        // `IS NULL` is also true of a composite value whose fields are null.
        format!("CASE WHEN num_nulls({column}) = 0 THEN concat({column}) END")
    }
}

/// A type with its modifier, such as a numeric's precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SourceType {
    pub(crate) oid: Oid,
    pub(crate) modifier: i32,
}

struct Definition {
    domain_over: Option<SourceType>,
    array_of: Option<Oid>,
    /// What separates values of this type in an array.
    delimiter: u8,
}

/// The part of `pg_type` that has been needed so far.
#[derive(Default)]
pub(crate) struct Types(HashMap<Oid, Definition>);

impl Types {
    /// Looks up the columns' types that are new, and the types that those are made of.
    pub(crate) async fn learn(&mut self, catalog: &Catalog, columns: &[Column]) -> Result<()> {
        let types = self.unknown(columns);
        if types.is_empty() {
            return Ok(());
        }
        let query = "
            WITH RECURSIVE needed(oid) AS (
                SELECT unnest($1::oid[])
                UNION
                SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END
                FROM needed JOIN pg_type USING (oid))
            SELECT oid, nullif(typbasetype, 0), typtypmod,
                   CASE WHEN typoutput = 'array_out'::regproc THEN nullif(typelem, 0) END, typdelim
            FROM needed JOIN pg_type USING (oid)";
        for row in catalog.query(query, &[&types]).await? {
            let modifier = get(&row, 2)?;
            let definition = Definition {
                domain_over: get::<Option<Oid>>(&row, 1)?.map(|oid| SourceType { oid, modifier }),
                array_of: get(&row, 3)?,
                delimiter: get::<i8>(&row, 4)?.cast_unsigned(),
            };
            self.0.insert(get(&row, 0)?, definition);
        }
        Ok(())
    }

    pub(crate) fn unknown(&self, columns: &[Column]) -> Vec<Oid> {
        let types = columns.iter().map(|column| column.source_type.oid);
        types.filter(|oid| !self.0.contains_key(oid) && !is_built_in_scalar(*oid)).collect()
    }

    /// A type that has been dropped since its values were logged is [`Kind::Printed`].
    pub(crate) fn kind(&self, source: SourceType) -> Kind {
        let SourceType { oid, modifier } = self.base(source);
        let element = self.0.get(&oid).and_then(|definition| definition.array_of);
        match element.and_then(|oid| self.0.get_key_value(&oid)) {
            Some((&oid, element)) => Kind::List {
                element: Box::new(scalar_kind(self.base(SourceType { oid, modifier }))),
                delimiter: element.delimiter,
            },
            None => scalar_kind(SourceType { oid, modifier }),
        }
    }

    fn base(&self, source: SourceType) -> SourceType {
        let bases = std::iter::successors(Some(source), |ty| self.0.get(&ty.oid)?.domain_over);
        bases.take(self.0.len() + 1).last().unwrap_or(source)
    }
}

fn is_built_in_scalar(oid: Oid) -> bool {
    Type::from_oid(oid).is_some_and(|known| *known.kind() == tokio_postgres::types::Kind::Simple)
}

fn scalar_kind(SourceType { oid, modifier }: SourceType) -> Kind {
    match Type::from_oid(oid).unwrap_or(Type::UNKNOWN) {
        Type::BOOL => Kind::Bool,
        Type::INT2 => Kind::Int16,
        Type::INT4 => Kind::Int32,
        Type::INT8 => Kind::Int64,
        Type::OID => Kind::UInt32,
        Type::FLOAT4 => Kind::Float32,
        Type::FLOAT8 => Kind::Float64,
        Type::NUMERIC => Decimal::from_modifier(modifier).map_or(Kind::Printed, Kind::Decimal),
        Type::DATE => Kind::Date,
        Type::TIME => Kind::Time,
        Type::TIMESTAMP => Kind::Timestamp { zoned: false },
        Type::TIMESTAMPTZ => Kind::Timestamp { zoned: true },
        Type::BYTEA => Kind::Bytes,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::JSON => Kind::Text,
        _ => Kind::Printed,
    }
}
