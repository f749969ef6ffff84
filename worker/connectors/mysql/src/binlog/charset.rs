//! The log holds text in its column's character set, and names that by a collation's number.

use std::borrow::Cow;
use std::collections::HashMap;

use encoding_rs::Encoding;

use crate::types::{Unfit, utf8};

/// The name of each collation's character set, as the server lists them.
pub(crate) type Collations = HashMap<usize, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charset {
    Utf8,
    Utf32,
    Other(&'static Encoding),
}

const INVALID: Unfit = "is not valid in its character set";

impl Charset {
    /// Only those whose every character comes out as MySQL itself converts it.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(Self::Other(match name {
            "utf8mb4" | "utf8mb3" | "utf8" | "ascii" | "binary" => return Some(Self::Utf8),
            "utf32" => return Some(Self::Utf32),
            "utf16" | "ucs2" => encoding_rs::UTF_16BE,
            "utf16le" => encoding_rs::UTF_16LE,
            "latin1" => encoding_rs::WINDOWS_1252,
            "latin2" => encoding_rs::ISO_8859_2,
            "latin7" => encoding_rs::ISO_8859_13,
            "cp1250" => encoding_rs::WINDOWS_1250,
            "cp1251" => encoding_rs::WINDOWS_1251,
            "cp1256" => encoding_rs::WINDOWS_1256,
            "cp1257" => encoding_rs::WINDOWS_1257,
            "koi8r" => encoding_rs::KOI8_R,
            "gbk" => encoding_rs::GBK,
            "euckr" => encoding_rs::EUC_KR,
            "cp932" => encoding_rs::SHIFT_JIS,
            _ => return None,
        }))
    }

    #[inline]
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>, Unfit> {
        match self {
            Self::Utf8 => utf8(bytes).map(Cow::Borrowed),
            Self::Utf32 => {
                let (units, []) = bytes.as_chunks() else { return Err(INVALID) };
                let characters = units.iter().map(|unit| char::from_u32(u32::from_be_bytes(*unit)));
                characters.collect::<Option<_>>().ok_or(INVALID)
            }
            Self::Other(encoding) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes).ok_or(INVALID)
            }
        }
    }
}
