/// The bytes that are left to read. Every method gives `None` if they are too few.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// A number of up to eight bytes, the least significant first.
    #[inline]
    pub(crate) fn number(&mut self, size: usize) -> Option<u64> {
        self.take(size).map(little_endian)
    }

    #[inline]
    pub(crate) fn length(&mut self, size: usize) -> Option<usize> {
        self.number(size)?.try_into().ok()
    }

    /// Bytes that follow their length, which takes `size` bytes.
    #[inline]
    pub(crate) fn prefixed(&mut self, size: usize) -> Option<&'a [u8]> {
        let length = self.length(size)?;
        self.take(length)
    }

    /// A number whose first byte says how long it is.
    pub(crate) fn packed(&mut self) -> Option<usize> {
        match self.byte()? {
            small @ ..=250 => Some(small.into()),
            252 => self.length(2),
            253 => self.length(3),
            254 => self.length(8),
            _ => None,
        }
    }

    pub(crate) fn packed_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.packed()?;
        self.take(length)
    }
}

#[inline]
pub(super) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

#[inline]
pub(super) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

/// Two's complement in one to eight bytes, the least significant first.
#[inline]
pub(super) fn signed(bytes: &[u8]) -> i64 {
    let unused = 64 - 8 * bytes.len().clamp(1, 8);
    (little_endian(bytes) << unused).cast_signed() >> unused
}
