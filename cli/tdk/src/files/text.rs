//! Reads a small text file however an editor saved it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use tabletide_common::limits::check_size;
use tabletide_common::{Code, Context, Result};

/// What Windows-1252 has at 0x80 to 0x9F. Elsewhere a byte is its own code point.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

/// The text, with `\n` for line ends. Reads no more than it takes to know that `limit` is passed.
pub(crate) fn read(path: &Path, limit: usize) -> Result<String> {
    read_from(File::open(path), &path.display().to_string(), limit)
}

pub(crate) fn read_stdin(limit: usize) -> Result<String> {
    read_from(Ok(io::stdin()), "standard input", limit)
}

fn read_from(opened: io::Result<impl Read>, name: &str, limit: usize) -> Result<String> {
    let mut bytes = Vec::new();
    opened
        .and_then(|source| source.take(limit as u64 + 1).read_to_end(&mut bytes))
        .context(Code::InvalidArgument, format!("cannot read {name}"))?;
    check_size(name, bytes.len(), limit)?;
    Ok(normalize(&decode(&bytes)))
}

/// These files start with an ASCII character, so its zero byte gives UTF-16 away with no mark.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let windows = |&byte: &u8| {
        let special = byte.checked_sub(0x80).and_then(|at| WINDOWS_1252.chars().nth(at.into()));
        special.unwrap_or(byte.into())
    };
    match bytes {
        [0xff, 0xfe, ..] | [1..0x80, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..0x80, ..] => utf16(u16::from_be_bytes),
        _ => str::from_utf8(bytes).map_or_else(|_| bytes.iter().map(windows).collect(), From::from),
    }
}

/// Drops byte-order marks and the padding that old tools leave at the end.
fn normalize(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\x1a']);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(unit).collect()
        };
        for bytes in [
            "\u{feff}a: é€\r\n".into(),
            b"a: \xe9\x80\r\x1a".into(),
            utf16("\u{feff}a: é€\r\n", u16::to_le_bytes),
            utf16("a: é€\n", u16::to_be_bytes),
        ] {
            assert_eq!(normalize(&decode(&bytes)), "a: é€\n");
        }
    }
}
