//! Dates and times as MySQL holds them, which need not be real ones.

use std::fmt;

use chrono::{DateTime, Datelike, NaiveDate, Timelike};

use super::{MALFORMED, Unfit, ZERO_DATE};

const MICROS_PER_SECOND: u32 = 1_000_000;

/// A `DATE`, `DATETIME` or `TIMESTAMP`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Moment {
    pub(crate) year: u16,
    pub(crate) month: u8,
    pub(crate) day: u8,
    pub(crate) hour: u8,
    pub(crate) minute: u8,
    pub(crate) second: u8,
    pub(crate) micros: u32,
}

impl Moment {
    /// From the bit fields of a stored `DATETIME`.
    #[inline]
    pub(crate) fn unpack(fields: u64, micros: u32) -> Self {
        let months = (fields >> 22) & 0x1_ffff;
        Self {
            year: (months / 13) as u16,
            month: (months % 13) as u8,
            day: (fields >> 17) as u8 & 31,
            hour: (fields >> 12) as u8 & 31,
            minute: (fields >> 6) as u8 & 63,
            second: fields as u8 & 63,
            micros,
        }
    }

    /// From a stored `TIMESTAMP`, whose second 0 is the zero date.
    pub(super) fn from_epoch(seconds: u32, micros: u32) -> Self {
        match DateTime::from_timestamp(seconds.into(), 0).filter(|_| seconds > 0) {
            None => Self { micros, ..Self::default() },
            Some(time) => Self {
                year: time.year() as u16,
                month: time.month() as u8,
                day: time.day() as u8,
                hour: time.hour() as u8,
                minute: time.minute() as u8,
                second: time.second() as u8,
                micros,
            },
        }
    }

    #[inline]
    pub(super) fn epoch_days(self) -> Result<i32, Unfit> {
        match NaiveDate::from_ymd_opt(self.year.into(), self.month.into(), self.day.into()) {
            Some(date) => Ok(date.to_epoch_days()),
            None if self == Self::default() => Err(ZERO_DATE),
            None => Err("is not a day of the calendar"),
        }
    }

    #[inline]
    pub(super) fn epoch_micros(self) -> Result<i64, Unfit> {
        let Self { hour, minute, second, micros, .. } = self;
        let clock = Span { negative: false, hours: hour.into(), minute, second, micros };
        Ok(i64::from(self.epoch_days()?) * 86_400_000_000 + clock.micros()?)
    }

    /// As MySQL prints it: the date alone, or with a time that has so many digits.
    pub(crate) fn print(self, digits: Option<u8>, out: &mut impl fmt::Write) -> fmt::Result {
        let Self { year, month, day, hour, minute, second, micros } = self;
        write!(out, "{year:04}-{month:02}-{day:02}")?;
        let Some(digits) = digits else { return Ok(()) };
        out.write_char(' ')?;
        Span { negative: false, hours: hour.into(), minute, second, micros }.print(digits, out)
    }
}

/// A `TIME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) negative: bool,
    pub(crate) hours: u16,
    pub(crate) minute: u8,
    pub(crate) second: u8,
    pub(crate) micros: u32,
}

impl Span {
    /// From MySQL's packed form: a sign, bit fields for the clock, and 24 bits of microseconds.
    #[inline]
    pub(crate) fn unpack(packed: i64) -> Self {
        let fields = packed.unsigned_abs();
        Self {
            negative: packed < 0,
            hours: (fields >> 36) as u16 & 1023,
            minute: (fields >> 30) as u8 & 63,
            second: (fields >> 24) as u8 & 63,
            micros: fields as u32 & 0xff_ffff,
        }
    }

    #[inline]
    pub(super) fn micros(self) -> Result<i64, Unfit> {
        if self.minute > 59 || self.second > 59 || self.micros >= MICROS_PER_SECOND {
            return Err(MALFORMED);
        }
        let minutes = i64::from(self.hours) * 60 + i64::from(self.minute);
        let seconds = minutes * 60 + i64::from(self.second);
        let micros = seconds * i64::from(MICROS_PER_SECOND) + i64::from(self.micros);
        Ok(if self.negative { -micros } else { micros })
    }

    pub(crate) fn print(self, digits: u8, out: &mut impl fmt::Write) -> fmt::Result {
        let Self { negative, hours, minute, second, micros } = self;
        write!(out, "{}{hours:02}:{minute:02}:{second:02}", if negative { "-" } else { "" })?;
        if digits == 0 {
            return Ok(());
        }
        let fraction = micros / 10_u32.pow(6_u32.saturating_sub(digits.into()));
        write!(out, ".{fraction:0width$}", width = digits.into())
    }
}
