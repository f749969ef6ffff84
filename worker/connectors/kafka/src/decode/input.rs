//! A cursor over the bytes of a binary message.

use super::flaw::{Fit, Flaw};

pub(super) struct Input<'m>(pub(super) &'m [u8]);

impl<'m> Input<'m> {
    pub(super) fn take(&mut self, length: usize) -> Fit<&'m [u8]> {
        self.0.split_off(..length).ok_or_else(cut_short)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Fit<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(*array)
    }

    #[inline]
    pub(super) fn varint(&mut self) -> Fit<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 && (shift < 63 || byte < 2) {
                return Ok(value);
            }
        }
        Err(Flaw::new("a number has more than 64 bits"))
    }

    pub(super) fn zigzag(&mut self) -> Fit<i64> {
        self.varint().map(unzigzag)
    }

    /// A length or an index, as Avro and the Confluent header write it.
    pub(super) fn size(&mut self) -> Fit<usize> {
        usize::try_from(self.zigzag()?).map_err(|_| Flaw::new("a length or an index is negative"))
    }
}

pub(super) fn unzigzag(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}

fn cut_short() -> Flaw {
    Flaw::new("it is cut short")
}
