//! Avro's decimals: big-endian two's complement of any length.

use crate::decode::flaw::{Fit, Flaw};

/// Some 2,400 digits. Writing them out takes quadratic time.
const MAX_BYTES: usize = 1000;
const MAX_SCALE: u64 = 2400;

fn is_negative(bytes: &[u8]) -> bool {
    bytes.first().is_some_and(|first| *first >= 0x80)
}

/// `None` beyond 128 bits.
pub(super) fn unscaled(bytes: &[u8]) -> Option<i128> {
    let add = |sum: i128, byte: &u8| Some(sum.checked_mul(256)? | i128::from(*byte));
    bytes.iter().try_fold(-i128::from(is_negative(bytes)), add)
}

pub(super) fn text(bytes: &[u8], scale: i64) -> Fit<String> {
    if bytes.len() > MAX_BYTES || scale.unsigned_abs() > MAX_SCALE {
        return Err(Flaw::new("the decimal has too many digits"));
    }
    // The least significant first. A negative number's magnitude is its complement plus one.
    let mut digits = Vec::new();
    let mut multiply_add = |factor: u32, mut carry: u32| {
        for digit in &mut digits {
            carry += *digit * factor;
            (*digit, carry) = (carry % 10, carry / 10);
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
    };
    let negative = is_negative(bytes);
    bytes
        .iter()
        .for_each(|byte| multiply_add(256, u32::from(if negative { !byte } else { *byte })));
    multiply_add(1, negative.into());

    let fraction = usize::try_from(scale).unwrap_or(0);
    digits.resize(digits.len().max(fraction + 1), 0);
    let mut text: String =
        digits.iter().rev().filter_map(|digit| char::from_digit(*digit, 10)).collect();
    match scale {
        1.. => text.insert(text.len() - fraction, '.'),
        0 => {}
        _ => text += &format!("E+{}", -scale),
    }
    Ok(if negative { format!("-{text}") } else { text })
}
