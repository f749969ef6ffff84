//! Numbers and times as the driver prints them.
//!
//! Its settings choose the separators: `.` or `,` in a number, and `2031-02-03 04:05:06` or
//! `2031-02-03-04.05.06`. The order of the parts is ODBC's, so any other is refused.

use chrono::NaiveDate;

use super::Reason;

const MICROS_PER_DAY: i64 = 86_400_000_000;
const MALFORMED: Reason = "is not in the form of its type";

/// The number, times ten to the `scale`.
pub(super) fn decimal(text: &str, precision: u8, scale: i8) -> Result<i128, Reason> {
    let text = text.trim();
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once(['.', ',']).unwrap_or((unsigned, ""));
    if whole.is_empty() && fraction.is_empty() {
        return Err(MALFORMED);
    }
    let scale = u32::from(scale.unsigned_abs());
    let fraction = scaled(fraction, scale).ok_or("has more decimals than its type")??;
    let number = digits(whole)?.checked_mul(10_i128.pow(scale));
    let number = number.and_then(|number| number.checked_add(fraction));
    let number = number.filter(|number| *number < 10_i128.pow(precision.into()));
    let number = number.ok_or("has more digits than its type")?;
    Ok(if text.starts_with('-') { -number } else { number })
}

/// Days since 1970.
pub(super) fn date_days(text: &str) -> Result<i32, Reason> {
    let [year, month, day] = parts(text, &['-'])?;
    let date = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into());
    Ok(date.ok_or(MALFORMED)?.to_epoch_days())
}

/// Since midnight.
pub(super) fn time_micros(text: &str) -> Result<i64, Reason> {
    let (clock, fraction) = text.split_at_checked(8).ok_or(MALFORMED)?;
    let fraction = match fraction {
        "" => "",
        _ => fraction.strip_prefix(['.', ',']).ok_or(MALFORMED)?,
    };
    let micros = scaled(fraction, 6).ok_or("is finer than a microsecond")?? as i64;
    match parts(clock, &[':', '.'])?.map(i64::from) {
        [hour @ 0..24, minute @ 0..60, second @ 0..60] => {
            Ok(((hour * 60 + minute) * 60 + second) * 1_000_000 + micros)
        }
        [24, 0, 0] => Err("is at 24:00:00, which Db2 tells from the next day's 00:00:00"),
        _ => Err(MALFORMED),
    }
}

/// Since 1970.
pub(crate) fn timestamp_micros(text: &str) -> Result<i64, Reason> {
    let (date, rest) = text.split_at_checked(10).ok_or(MALFORMED)?;
    let time = rest.strip_prefix([' ', '-', 'T']).ok_or(MALFORMED)?;
    Ok(i64::from(date_days(date)?) * MICROS_PER_DAY + time_micros(time)?)
}

fn parts(text: &str, separators: &[char]) -> Result<[u16; 3], Reason> {
    let mut parts = text.splitn(3, separators);
    let mut next = || {
        let part = parts.next().filter(|part| !part.is_empty()).ok_or(MALFORMED)?;
        u16::try_from(digits(part)?).map_err(|_| MALFORMED)
    };
    Ok([next()?, next()?, next()?])
}

/// The digits after a decimal point, in units of that many `places`. `None` if they need more.
fn scaled(fraction: &str, places: u32) -> Option<Result<i128, Reason>> {
    let fraction = fraction.trim_end_matches('0');
    let missing = places.checked_sub(fraction.len().try_into().ok()?)?;
    Some(digits(fraction).map(|number| number * 10_i128.pow(missing)))
}

fn digits(text: &str) -> Result<i128, Reason> {
    let add =
        |number: i128, digit: char| number.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
    text.chars().try_fold(0, add).ok_or(MALFORMED)
}
