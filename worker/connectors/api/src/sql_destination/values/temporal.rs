//! Dates and times as SQL spells them, and whether a column would drop a part of one.

use arrow::datatypes::TimeUnit;
use chrono::{Datelike, NaiveDate};

use super::Unfit;

const DAY_SECS: i64 = 86_400;
/// The calendar repeats every 400 years, and databases count further than calendar libraries.
const CYCLE_DAYS: i64 = 146_097;

const NOT_ISO: Unfit = "is not written like 2031-02-03 04:05:06";
const TOO_FINE: Unfit = "has a finer fraction of a second, and would be rounded";

/// How to write dates and timestamps.
#[derive(Clone, Copy)]
pub(super) struct Calendar {
    pub(super) has_eras: bool,
    /// Follows the time.
    pub(super) zone: &'static str,
}

impl Calendar {
    /// Writes the date in any case, so that an error can show it.
    pub(super) fn write_date(self, days: i64, out: &mut String) -> Result<(), Unfit> {
        self.write(days, out, |_| {})
    }

    pub(super) fn write_timestamp(
        self,
        ticks: i64,
        unit: TimeUnit,
        out: &mut String,
    ) -> Result<(), Unfit> {
        let day = DAY_SECS * per_second(unit).cast_signed();
        self.write(ticks.div_euclid(day), out, |out| {
            out.push(' ');
            write_clock(ticks.rem_euclid(day), unit, out);
            out.push_str(self.zone);
        })
    }

    fn write(self, days: i64, out: &mut String, time: impl Fn(&mut String)) -> Result<(), Unfit> {
        let date = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE_DAYS) as i32);
        let date = date.unwrap_or_default();
        let year = i64::from(date.year()) + 400 * days.div_euclid(CYCLE_DAYS);
        let before_christ = year < i64::from(self.has_eras);
        write_digits(if before_christ { 1 - year } else { year }.unsigned_abs(), 4, out);
        for part in [date.month(), date.day()] {
            out.push('-');
            write_digits(part.into(), 2, out);
        }
        time(out);
        if before_christ {
            out.push_str(" BC");
        }
        let fits = self.has_eras || (0..=9999).contains(&year);
        if fits { Ok(()) } else { Err("lies outside the years 0 to 9999") }
    }
}

/// A time of day or a duration: `-700:01:02.003`.
pub(super) fn write_clock(ticks: i64, unit: TimeUnit, out: &mut String) {
    if ticks < 0 {
        out.push('-');
    }
    let (ticks, per_second) = (ticks.unsigned_abs(), per_second(unit));
    let (secs, fraction) = (ticks / per_second, ticks % per_second);
    write_digits(secs / 3600, 2, out);
    for part in [secs / 60 % 60, secs % 60] {
        out.push(':');
        write_digits(part, 2, out);
    }
    if fraction > 0 {
        out.push('.');
        write_digits(fraction, per_second.ilog10() as usize, out);
        out.truncate(out.trim_end_matches('0').len());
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

/// Several times as fast as `write!`, which would otherwise be most of a load's work.
fn write_digits(mut number: u64, width: usize, out: &mut String) {
    let (mut digits, mut start) = ([b'0'; 20], 20);
    while number > 0 {
        start -= 1;
        digits[start] += (number % 10) as u8;
        number /= 10;
    }
    out.extend(digits[start.min(20 - width)..].iter().copied().map(char::from));
}

/// The parts of a text in ISO order. Other spellings are refused: a server would guess at them.
#[derive(Default)]
pub(super) struct Spelled<'a> {
    has_date: bool,
    clock: &'a str,
    zone: &'a str,
}

impl<'a> Spelled<'a> {
    pub(super) fn read(text: &'a str) -> Result<Self, Unfit> {
        if matches!(text, "infinity" | "-infinity") {
            return Ok(Self { has_date: true, ..Self::default() });
        }
        let text = text.strip_suffix(" BC").unwrap_or(text);
        let (first, rest) = text.split_once([' ', 'T']).unwrap_or((text, ""));
        let has_date = match first.as_bytes() {
            [year @ .., b'-', m1, m2, b'-', d1, d2] if year.len() >= 4 => {
                year.iter().chain([m1, m2, d1, d2]).all(u8::is_ascii_digit)
            }
            _ => false,
        };
        let time = if has_date { rest } else { text.strip_prefix('-').unwrap_or(text) };
        let end = time.find(|c: char| !(c.is_ascii_digit() || c == ':' || c == '.'));
        let (clock, zone) = time.split_at(end.unwrap_or(time.len()));
        // A point after the minutes would make them seconds.
        let colons = clock.matches(':').count();
        let is_clock = colons == 2 || (colons == 1 && !clock.contains('.'));
        if is_clock || (has_date && time.is_empty()) {
            return Ok(Self { has_date, clock, zone: zone.trim() });
        }
        Err(NOT_ISO)
    }

    pub(super) fn check_date(&self) -> Result<(), Unfit> {
        if !is_zero(self.clock) {
            return Err("has a time of day, which would be dropped");
        }
        self.check_timestamp(0, false)
    }

    pub(super) fn check_time(&self, digits: u8, zoned: bool) -> Result<(), Unfit> {
        if self.has_date {
            return Err("has a date, which would be dropped");
        }
        self.check_clock(digits, zoned)
    }

    pub(super) fn check_timestamp(&self, digits: u8, zoned: bool) -> Result<(), Unfit> {
        if self.has_date { self.check_clock(digits, zoned) } else { Err(NOT_ISO) }
    }

    fn check_clock(&self, digits: u8, zoned: bool) -> Result<(), Unfit> {
        if !(zoned || matches!(self.zone, "Z" | "UTC") || is_zero(self.zone)) {
            return Err("has a time zone, which would be dropped");
        }
        check_fractions(self.clock, digits)
    }
}

/// Where fields are dropped, only the words that Postgres prints are understood, and taken.
pub(super) fn check_interval(text: &str, digits: u8, fields: usize) -> Result<(), Unfit> {
    const DAYS_AND_UP: [&str; 3] = ["year", "mon", "day"];
    const ALL_FIELDS: usize = 6;
    let is_kept = |word: &str| match word.contains(':') {
        true => word.split(':').skip(fields.saturating_sub(DAYS_AND_UP.len())).all(is_zero),
        false => {
            word.parse::<i64>().is_ok()
                || DAYS_AND_UP.iter().take(fields).any(|unit| word.starts_with(unit))
        }
    };
    if fields < ALL_FIELDS && !text.split_whitespace().all(is_kept) {
        return Err("has a finer field, which would be dropped");
    }
    check_fractions(text, digits)
}

fn check_fractions(text: &str, digits: u8) -> Result<(), Unfit> {
    let is_kept = |fraction: &str| {
        fraction.bytes().take_while(u8::is_ascii_digit).skip(digits.into()).all(|it| it == b'0')
    };
    if text.split('.').skip(1).all(is_kept) { Ok(()) } else { Err(TOO_FINE) }
}

fn is_zero(part: &str) -> bool {
    part.bytes().all(|byte| b"0:.+-".contains(&byte))
}
