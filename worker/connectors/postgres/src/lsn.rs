use std::fmt;
use std::str::FromStr;

use tabletide_common::{Code, Error};

/// A byte's place in the write-ahead log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lsn(pub(crate) u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
        text.split_once('/')
            .filter(|_| !text.contains('+'))
            .and_then(|(high, low)| Some(Self(half(high)? << 32 | half(low)?)))
            .ok_or_else(|| {
                Code::InvalidFunction
                    .because(format!("{text:?} is not an LSN"))
                    .fix("Write it as Postgres does, such as \"0/16B3748\".")
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_prints() {
        assert_eq!("1/16b3748".parse(), Ok(Lsn(0x1_016B_3748)));
        assert_eq!(Lsn(0x1_016B_3748).to_string(), "1/16B3748");
        for text in ["", "16B3748", "0/", "0/100000000", "+0/1", "0/1/2"] {
            assert!(text.parse::<Lsn>().is_err(), "{text}");
        }
    }
}
