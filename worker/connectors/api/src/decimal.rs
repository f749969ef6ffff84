//! The range of a 128-bit decimal.

pub const MAX_DIGITS: usize = 38;

pub const POWERS_OF_TEN: [u128; MAX_DIGITS + 1] = {
    let mut powers = [1; MAX_DIGITS + 1];
    let mut exponent = 1;
    while exponent <= MAX_DIGITS {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};
