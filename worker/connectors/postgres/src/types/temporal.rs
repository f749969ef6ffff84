//! Dates and times: from `DateStyle=ISO` text in UTC, and from Postgres's own count since 2000.

use super::{MALFORMED, Unfit};

const DAY_MICROS: i64 = 86_400_000_000;
const EPOCH_DAYS: i32 = 10_957;
/// From 1970 to 2000.
pub(crate) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;

const INFINITE: Unfit = "is infinite, which a date or timestamp cannot be";
const TOO_LATE: Unfit = "lies past the last date or timestamp that can be stored";

pub(super) fn date_from_binary(days: i32) -> Result<i32, Unfit> {
    match days {
        i32::MIN | i32::MAX => Err(INFINITE),
        _ => days.checked_add(EPOCH_DAYS).ok_or(TOO_LATE),
    }
}

pub(super) fn timestamp_from_binary(micros: i64) -> Result<i64, Unfit> {
    match micros {
        i64::MIN | i64::MAX => Err(INFINITE),
        _ => micros.checked_add(EPOCH_MICROS).ok_or(TOO_LATE),
    }
}

pub(super) fn time_from_binary(micros: i64) -> Result<i64, Unfit> {
    match micros {
        0..DAY_MICROS => Ok(micros),
        _ => Err("is 24:00:00, which is past the last time of day"),
    }
}

/// `2031-02-03`, or `0044-03-15 BC`.
pub(super) fn date_from_text(text: &[u8]) -> Result<i32, Unfit> {
    let (date, before_christ) = split_era(text)?;
    i32::try_from(days(date, before_christ).ok_or(MALFORMED)?).map_err(|_| TOO_LATE)
}

/// `04:05:06.789`.
pub(super) fn time_from_text(text: &[u8]) -> Result<i64, Unfit> {
    time_from_binary(micros(text).ok_or(MALFORMED)?)
}

/// `2031-02-03 04:05:06.789`, then `+00` if it has a zone, then ` BC` if it is.
pub(super) fn timestamp_from_text(text: &[u8]) -> Result<i64, Unfit> {
    let (text, before_christ) = split_era(text)?;
    let text = text.strip_suffix(b"+00").unwrap_or(text);
    let (date, time) = text.split_at(text.iter().position(|byte| *byte == b' ').ok_or(MALFORMED)?);
    let (days, micros) = days(date, before_christ).zip(micros(&time[1..])).ok_or(MALFORMED)?;
    days.checked_mul(DAY_MICROS).and_then(|midnight| midnight.checked_add(micros)).ok_or(TOO_LATE)
}

fn split_era(text: &[u8]) -> Result<(&[u8], bool), Unfit> {
    if text.ends_with(b"infinity") {
        return Err(INFINITE);
    }
    Ok(text.strip_suffix(b" BC").map_or((text, false), |rest| (rest, true)))
}

/// Days since 1970. Postgres's years reach far past those of calendar libraries.
fn days(date: &[u8], before_christ: bool) -> Option<i64> {
    let [year @ .., b'-', m1, m2, b'-', d1, d2] = date else { return None };
    let (year, month, day) = (number(year)?, number(&[*m1, *m2])?, number(&[*d1, *d2])?);
    let year = if before_christ { 1 - year } else { year };
    // With years that start in March, a leap day is the last of its year.
    let (year, month) = if month <= 2 { (year - 1, month + 9) } else { (year, month - 3) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    const MARCH_OF_YEAR_0_TO_1970: i64 = 719_468;
    Some(year * 365 + leap_days + (153 * month + 2) / 5 + day - 1 - MARCH_OF_YEAR_0_TO_1970)
}

fn micros(time: &[u8]) -> Option<i64> {
    let [h1, h2, b':', m1, m2, b':', s1, s2, rest @ ..] = time else { return None };
    let minutes = number(&[*h1, *h2])? * 60 + number(&[*m1, *m2])?;
    let fraction = match rest {
        [] => 0,
        [b'.', digits @ ..] if digits.len() <= 6 => {
            number(digits)? * 10i64.pow(6 - digits.len() as u32)
        }
        _ => return None,
    };
    Some((minutes * 60 + number(&[*s1, *s2])?) * 1_000_000 + fraction)
}

fn number(digits: &[u8]) -> Option<i64> {
    let valid = (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    valid.then(|| digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
}
