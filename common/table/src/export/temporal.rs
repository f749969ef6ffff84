//! Dates, times and durations in RFC 3339, and in ISO 8601 where that ends.
//!
//! Arrow's own formatting stops at the year 262,142 and at 23:59:59; databases go further.

use std::io::{self, Write};

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{Datelike, NaiveDate};

const DAY_SECS: i64 = 86_400;
/// The calendar repeats every 400 years.
const CYCLE_DAYS: i64 = 146_097;

#[derive(Clone, Copy)]
pub(super) enum Temporal {
    Date,
    Time(TimeUnit),
    /// A zoned one is written in UTC: an old local offset has seconds, which RFC 3339 would drop.
    Timestamp {
        unit: TimeUnit,
        zoned: bool,
    },
    Duration(TimeUnit),
}

impl Temporal {
    pub(super) fn of(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Date32 => Self::Date,
            DataType::Time64(unit) => Self::Time(*unit),
            DataType::Timestamp(unit, zone) => {
                Self::Timestamp { unit: *unit, zoned: zone.is_some() }
            }
            DataType::Duration(unit) => Self::Duration(*unit),
            _ => return None,
        })
    }

    pub(super) fn write(self, value: i64, out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Date => write_date(value, out),
            Self::Time(unit) => write_time(value.unsigned_abs(), unit, out),
            Self::Timestamp { unit, zoned } => {
                let day = DAY_SECS * per_second(unit) as i64;
                write_date(value.div_euclid(day), out)?;
                out.push(b'T');
                write_time(value.rem_euclid(day).unsigned_abs(), unit, out)?;
                out.write_all(if zoned { b"Z" } else { b"" })
            }
            Self::Duration(unit) => {
                let (sign, ticks) = (if value < 0 { "-" } else { "" }, value.unsigned_abs());
                write!(out, "{sign}PT{}", ticks / per_second(unit))?;
                write_fraction(ticks, unit, out)?;
                out.write_all(b"S")
            }
        }
    }
}

fn per_second(unit: TimeUnit) -> u64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

fn write_date(days: i64, out: &mut Vec<u8>) -> io::Result<()> {
    let date = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE_DAYS) as i32).unwrap_or_default();
    match i64::from(date.year()) + 400 * days.div_euclid(CYCLE_DAYS) {
        year @ 0..=9999 => write!(out, "{year:04}")?,
        year => write!(out, "{year:+05}")?,
    }
    write!(out, "-{:02}-{:02}", date.month(), date.day())
}

fn write_time(ticks: u64, unit: TimeUnit, out: &mut Vec<u8>) -> io::Result<()> {
    let secs = ticks / per_second(unit);
    write!(out, "{:02}:{:02}:{:02}", secs / 3600, secs / 60 % 60, secs % 60)?;
    write_fraction(ticks, unit, out)
}

/// The part below a second, in as few groups of three digits as hold it.
fn write_fraction(ticks: u64, unit: TimeUnit, out: &mut Vec<u8>) -> io::Result<()> {
    match ticks % per_second(unit) * (1_000_000_000 / per_second(unit)) {
        0 => Ok(()),
        nanos if nanos % 1_000_000 == 0 => write!(out, ".{:03}", nanos / 1_000_000),
        nanos if nanos % 1_000 == 0 => write!(out, ".{:06}", nanos / 1_000),
        nanos => write!(out, ".{nanos:09}"),
    }
}
