use std::fmt;
use std::str::FromStr;

use tabletide_common::{Code, Error, Result};

/// A place in Db2's log, such as an `IBMSNAP_COMMITSEQ`. All of one server have one width, 10 or 16
/// bytes, and compare as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sequence {
    /// Zero beyond `width`.
    bytes: [u8; 16],
    width: usize,
}

impl Sequence {
    pub(crate) fn new(given: &[u8]) -> Option<Self> {
        let (mut bytes, width) = ([0; 16], given.len());
        matches!(width, 10 | 16).then(|| {
            bytes[..width].copy_from_slice(given);
            Self { bytes, width }
        })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.width]
    }

    pub(crate) fn width(self) -> usize {
        self.width
    }

    /// The place before all others of its log.
    pub(crate) fn origin(self) -> Self {
        Self { bytes: [0; 16], ..self }
    }

    pub(crate) fn number(self) -> u128 {
        self.bytes().iter().fold(0, |number, byte| number << 8 | u128::from(*byte))
    }
}

/// As Db2's `HEX` prints it.
impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode_upper(self.bytes()))
    }
}

impl FromStr for Sequence {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        hex::decode(text).ok().and_then(|bytes| Self::new(&bytes)).ok_or_else(|| {
            Code::InvalidFunction
                .because(format!("{text:?} is not a commit sequence"))
                .fix("Write the 20 or 32 digits that HEX(IBMSNAP_COMMITSEQ) gives.")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_widths_compare_as_unsigned_bytes() {
        for width in [20, 32] {
            let rising = ["00", "0A", "7F", "80", "FF"].map(|first| format!("{first:F<width$}"));
            let sequences = rising.clone().map(|text| text.parse::<Sequence>().unwrap());
            assert!(sequences.is_sorted_by(|a, b| a < b && a.number() < b.number()));
            assert_eq!(sequences.map(|sequence| sequence.to_string()), rising);
            assert_eq!(sequences[4].origin().to_string(), "0".repeat(width));
        }
    }
}
