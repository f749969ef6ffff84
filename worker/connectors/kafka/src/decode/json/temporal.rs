//! Dates and times as RFC 3339 writes them. The libraries at hand cut digits that do not fit.

use chrono::{Datelike, NaiveDate};

use crate::decode::shape::Unit;

const NANOS: i64 = 1_000_000_000;
const DAY_SECS: i64 = 86_400;
/// From the first day of year 1 to 1970.
const EPOCH_DAYS: i64 = 719_163;

/// Days since 1970.
pub(super) fn date(text: &str) -> Option<i64> {
    let mut text = Text(text.as_bytes());
    text.days().filter(|_| text.0.is_empty())
}

/// Nanoseconds since midnight.
pub(super) fn time(text: &str) -> Option<i64> {
    let mut text = Text(text.as_bytes());
    let (secs, nanos) = text.time_of_day()?;
    text.0.is_empty().then_some(secs * NANOS + nanos)
}

/// Units since 1970. A zoned column needs an offset, and any other would lose one that is not zero.
#[inline]
pub(super) fn datetime(text: &str, unit: Unit, is_zoned: bool) -> Option<i64> {
    let mut text = Text(text.as_bytes());
    let days = text.days()?;
    text.one_of(b"Tt ")?;
    let (secs, nanos) = text.time_of_day()?;
    let offset = if text.0.is_empty() && !is_zoned { 0 } else { text.offset()? };
    if !text.0.is_empty() || (offset != 0 && !is_zoned) || nanos % unit.nanos() != 0 {
        return None;
    }
    let whole = (days * DAY_SECS + secs - offset).checked_mul(NANOS / unit.nanos())?;
    whole.checked_add(nanos / unit.nanos())
}

struct Text<'a>(&'a [u8]);

impl Text<'_> {
    fn days(&mut self) -> Option<i64> {
        let year = self.number(4, 9999)?;
        let month = self.one_of(b"-").and_then(|_| self.number(2, 12))?;
        let day = self.one_of(b"-").and_then(|_| self.number(2, 31))?;
        let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?;
        Some(i64::from(date.num_days_from_ce()) - EPOCH_DAYS)
    }

    /// Seconds, and nanoseconds beyond them.
    fn time_of_day(&mut self) -> Option<(i64, i64)> {
        let hours = self.number(2, 23)?;
        let minutes = self.one_of(b":").and_then(|_| self.number(2, 59))?;
        let secs = if self.one_of(b":").is_some() { self.number(2, 59)? } else { 0 };
        let mut nanos = 0;
        if self.one_of(b".").is_some() {
            let mut worth = NANOS / 10;
            nanos = self.number(1, 9)? * worth;
            while let Some(digit) = self.number(1, 9) {
                worth /= 10;
                if worth == 0 && digit != 0 {
                    return None;
                }
                nanos += digit * worth;
            }
        }
        Some((hours * 3600 + minutes * 60 + secs, nanos))
    }

    /// Seconds east of UTC.
    fn offset(&mut self) -> Option<i64> {
        let sign = match self.one_of(b"Zz+-")? {
            b'+' => 1,
            b'-' => -1,
            _ => return Some(0),
        };
        let hours = self.number(2, 23)?;
        let has_minutes = self.one_of(b":").is_some() || !self.0.is_empty();
        let minutes = if has_minutes { self.number(2, 59)? } else { 0 };
        Some(sign * (hours * 3600 + minutes * 60))
    }

    #[inline]
    fn number(&mut self, digits: usize, greatest: i64) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(digits)?;
        let add = |sum: i64, digit: &u8| {
            digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0'))
        };
        let number = digits.iter().try_fold(0, add).filter(|number| *number <= greatest)?;
        self.0 = rest;
        Some(number)
    }

    #[inline]
    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first()?;
        bytes.contains(&first).then(|| {
            self.0 = rest;
            first
        })
    }
}
