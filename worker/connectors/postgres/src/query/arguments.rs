//! Turns `:name` into `$n`, so that a value acts as the same literal would.
//!
//! Numbers, booleans, dates and times bring their type. Text and null have none, like `'2031-01-01'`
//! and `NULL`: the server gives them the type that their place asks for. Each such place gets a
//! number of its own, since a shared one keeps the type of its first place: after `day >= :t`, the
//! time of day would be gone from `moment >= :t`.

use std::collections::HashMap;

use chrono::{Datelike, NaiveDate};
use tabletide_connector::sql_source::{Parameter, Template};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{Oid, Type};

use crate::failure::Failure;

const INFERRED: Oid = 0;

/// Which places of one name share a number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    TypedValues,
    All,
}

pub(super) struct Arguments {
    pub(super) sql: String,
    /// Of `$1`, `$2` and so on.
    pub(super) values: Vec<Parameter>,
    pub(super) types: Vec<Oid>,
    could_share_more: bool,
}

impl Arguments {
    /// `at_places` has a value for each name of the template.
    pub(super) fn new(template: &Template, at_places: &[Parameter], sharing: Sharing) -> Self {
        let (mut values, mut numbers, mut shared) = (Vec::new(), Vec::new(), HashMap::new());
        for (name, value) in template.names().zip(at_places) {
            let is_shared = sharing == Sharing::All || type_of(value) != INFERRED;
            let number = shared.get(name).copied().filter(|_| is_shared).unwrap_or_else(|| {
                values.push(value.clone());
                values.len()
            });
            shared.insert(name, number);
            numbers.push(number);
        }
        Self {
            sql: template.render(|place| format!("${}", numbers[place])),
            types: values.iter().map(type_of).collect(),
            could_share_more: values.len() > shared.len(),
            values,
        }
    }

    /// A place may ask for no type, as in `:since IS NULL`, and a literal there is text. Returns
    /// whether the failure was about such a place, which now has that type.
    pub(super) fn declare_text(&mut self, failure: &Failure) -> bool {
        let undetermined = || {
            // The message is in the server's language, but always holds the `$n`.
            let (_, after) = failure.error.cause.split_once('$')?;
            after.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()?.checked_sub(1)
        };
        let index = undetermined().filter(|_| failure.is(&SqlState::INDETERMINATE_DATATYPE));
        let open = index.and_then(|at| self.types.get_mut(at)).filter(|oid| **oid == INFERRED);
        open.map(|oid| *oid = Type::TEXT.oid()).is_some()
    }

    /// Whether the failure may be that two expressions must be the same, as in `GROUP BY`, and
    /// differ only by their numbers.
    pub(super) fn should_share(&self, failure: &Failure) -> bool {
        let states = [SqlState::GROUPING_ERROR, SqlState::INVALID_COLUMN_REFERENCE];
        self.could_share_more && states.iter().any(|state| failure.is(state))
    }
}

pub(super) fn type_of(value: &Parameter) -> Oid {
    let known = match value {
        Parameter::Null | Parameter::Text(_) => return INFERRED,
        Parameter::Bool(_) => Type::BOOL,
        // `day - :n` and many functions take no `bigint`.
        Parameter::Int(number) if i32::try_from(*number).is_ok() => Type::INT4,
        Parameter::Int(_) => Type::INT8,
        Parameter::Float(_) => Type::FLOAT8,
        Parameter::Decimal(_) => Type::NUMERIC,
        Parameter::Date(_) => Type::DATE,
        Parameter::DateTime(_) => Type::TIMESTAMP,
        Parameter::Zoned(_) => Type::TIMESTAMPTZ,
        Parameter::Time { .. } => Type::TIME,
        Parameter::Bytes(_) => Type::BYTEA,
    };
    known.oid()
}

/// The value as Postgres reads it.
pub(super) fn text_of(value: &Parameter) -> Option<String> {
    Some(match value {
        Parameter::Null => return None,
        Parameter::Bool(value) => value.to_string(),
        Parameter::Int(value) => value.to_string(),
        Parameter::Float(value) => format!("{value:e}"),
        Parameter::Decimal(text) | Parameter::Text(text) => text.clone(),
        Parameter::Date(value) => dated(*value, ""),
        Parameter::DateTime(value) => dated(value.date(), &value.time().to_string()),
        Parameter::Zoned(value) => {
            dated(value.date_naive(), &format!("{}{}", value.time(), value.offset()))
        }
        Parameter::Time { micros } => Parameter::clock(*micros),
        Parameter::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)),
    })
}

fn dated(date: NaiveDate, time: &str) -> String {
    let (is_common_era, year) = date.year_ce();
    let era = if is_common_era { "" } else { " BC" };
    format!("{year:04}-{:02}-{:02} {time}{era}", date.month(), date.day())
}
