//! Whether a column would round a number. What is no number is left to the server.

use std::fmt::LowerExp;

use super::Unfit;

const ROUNDED: Unfit = "would be rounded";

/// `scale` is negative for a column that keeps only tens, hundreds and so on.
pub(super) fn check_places(text: &str, scale: i32) -> Result<(), Unfit> {
    let (mantissa, exponent) = split_exponent(text);
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let is_significant = |digit: char| matches!(digit, '1'..='9');
    let places = match (fraction.rfind(is_significant), whole.rfind(is_significant)) {
        (Some(last), _) => last as i64 + 1,
        (None, Some(last)) => last as i64 + 1 - whole.len() as i64,
        (None, None) => return Ok(()),
    };
    if places.saturating_sub(exponent) <= i64::from(scale) { Ok(()) } else { Err(ROUNDED) }
}

/// A 64-bit float may also be one that was widened from 32 bits.
pub(super) fn check_float32(text: &str, is_float64: bool) -> Result<(), Unfit> {
    match text.trim().parse::<f32>() {
        Ok(kept) if is_float64 && text.parse() == Ok(f64::from(kept)) => Ok(()),
        Ok(kept) => check_printed(text, kept),
        Err(_) => Ok(()),
    }
}

pub(super) fn check_float64(text: &str) -> Result<(), Unfit> {
    text.trim().parse::<f64>().map_or(Ok(()), |kept| check_printed(text, kept))
}

/// Such a column prints all of its places, so the digits that it shows are kept too.
pub(super) fn check_fixed_float(text: &str, scale: i32, is_double: bool) -> Result<(), Unfit> {
    check_places(text, scale)?;
    let (verdict, kept) = match is_double {
        true => (check_float64(text), text.trim().parse::<f64>()),
        false => (check_float32(text, false), text.trim().parse::<f32>().map(f64::from)),
    };
    let places = scale.unsigned_abs() as usize;
    let is_shown = |kept: f64| digits(text).eq(digits(&format!("{kept:.places$}")));
    if verdict.is_err() && kept.is_ok_and(is_shown) { Ok(()) } else { verdict }
}

/// Checks the numbers of a document, for a column that keeps them as 64-bit integers or floats.
pub(super) fn check_json(document: &str) -> Result<(), Unfit> {
    let mut rest = document;
    while let Some(start) = rest.find(|c: char| c == '"' || c == '-' || c.is_ascii_digit()) {
        rest = &rest[start..];
        if let Some(string) = rest.strip_prefix('"') {
            rest = after_string(string);
            continue;
        }
        let end = rest.find(|c: char| !(c.is_ascii_digit() || "+-.eE".contains(c)));
        let (number, after) = rest.split_at(end.unwrap_or(rest.len()));
        if number.parse::<i64>().is_err() && number.parse::<u64>().is_err() {
            check_float64(number).map_err(|_| "has a number that would be rounded")?;
        }
        rest = after;
    }
    Ok(())
}

fn after_string(inside: &str) -> &str {
    let mut characters = inside.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => break,
            '\\' => drop(characters.next()),
            _ => {}
        }
    }
    characters.as_str()
}

/// A float keeps a number if it prints with the same digits.
fn check_printed(text: &str, kept: impl LowerExp) -> Result<(), Unfit> {
    if digits(text).eq(digits(&format!("{kept:e}"))) { Ok(()) } else { Err(ROUNDED) }
}

/// The significant ones.
fn digits(number: &str) -> impl Iterator<Item = u8> {
    let inner = split_exponent(number).0.trim_matches(|c| !matches!(c, '1'..='9'));
    inner.bytes().filter(u8::is_ascii_digit)
}

fn split_exponent(text: &str) -> (&str, i64) {
    let text = text.trim();
    let parts = text.split_once(['e', 'E']);
    parts.and_then(|(mantissa, power)| Some((mantissa, power.parse().ok()?))).unwrap_or((text, 0))
}
