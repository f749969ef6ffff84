//! MySQL's binary JSON, printed exactly as the server prints it.
//!
//! An array or object holds a count, its size, a table of entries, and what those point to. Entries
//! of a damaged document could all point to the same place, so the walk may visit only as many
//! bytes as the document has.

use std::fmt::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::cursor::{Cursor, signed};
use crate::types::number::{PackedDecimal, print_float};
use crate::types::{Moment, Span, Unfit, utf8};

/// MySQL itself allows 100.
const MAX_DEPTH: usize = 128;

const SMALL_OBJECT: u8 = 0;
const LARGE_OBJECT: u8 = 1;
const SMALL_ARRAY: u8 = 2;
const LARGE_ARRAY: u8 = 3;
const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const INT32: u8 = 7;
const UINT32: u8 = 8;
const INT64: u8 = 9;
const UINT64: u8 = 10;
const DOUBLE: u8 = 11;
const STRING: u8 = 12;
const OPAQUE: u8 = 15;

pub(crate) fn print(document: &[u8], out: &mut impl Write) -> Result<(), Unfit> {
    let mut printer = Printer { out, unvisited: document.len() };
    let printed = match document.split_first() {
        Some((tag, value)) => printer.value(*tag, Cursor(value), 0),
        // What a `NOT NULL` column gets when it is added to a table that has rows.
        None => printer.put("null"),
    };
    printed.ok_or("is malformed JSON")
}

struct Printer<'a, W> {
    out: &'a mut W,
    unvisited: usize,
}

impl<W: Write> Printer<'_, W> {
    fn put(&mut self, text: &str) -> Option<()> {
        self.out.write_str(text).ok()
    }

    fn show(&mut self, value: impl fmt::Display) -> Option<()> {
        write!(self.out, "{value}").ok()
    }

    fn visit<'b>(&mut self, data: &mut Cursor<'b>, count: usize) -> Option<&'b [u8]> {
        self.unvisited = self.unvisited.checked_sub(count)?;
        data.take(count)
    }

    fn value(&mut self, tag: u8, mut data: Cursor<'_>, depth: usize) -> Option<()> {
        match tag {
            SMALL_OBJECT | LARGE_OBJECT | SMALL_ARRAY | LARGE_ARRAY if depth < MAX_DEPTH => {
                self.container(tag, data, depth)
            }
            LITERAL => self.put(["null", "true", "false"].get(usize::from(data.byte()?))?),
            INT16 => self.show(signed(data.take(2)?)),
            UINT16 => self.show(data.number(2)?),
            INT32 => self.show(signed(data.take(4)?)),
            UINT32 => self.show(data.number(4)?),
            INT64 => self.show(signed(data.take(8)?)),
            UINT64 => self.show(data.number(8)?),
            DOUBLE => {
                let looks_whole = print_float(f64::from_bits(data.number(8)?), self.out).ok()?;
                self.put(if looks_whole { ".0" } else { "" })
            }
            STRING => {
                let text = self.counted(data)?;
                self.string(text)
            }
            OPAQUE => {
                let (column_type, bytes) = (data.byte()?, self.counted(data)?);
                self.opaque(column_type, bytes)
            }
            _ => None,
        }
    }

    fn container(&mut self, tag: u8, mut entries: Cursor<'_>, depth: usize) -> Option<()> {
        let is_object = matches!(tag, SMALL_OBJECT | LARGE_OBJECT);
        let word = if matches!(tag, LARGE_OBJECT | LARGE_ARRAY) { 4 } else { 2 };
        let whole = entries.0;
        let (count, size) = (entries.length(word)?, entries.length(word)?);
        let at = |offset: usize| whole.get(offset..size).map(Cursor);
        let key_bytes = if is_object { count.checked_mul(word + 2)? } else { 0 };
        let mut keys = Cursor(self.visit(&mut entries, key_bytes)?);
        self.put(if is_object { "{" } else { "[" })?;
        for index in 0..count {
            self.put(if index == 0 { "" } else { ", " })?;
            if is_object {
                let key = self.visit(&mut at(keys.length(word)?)?, keys.length(2)?)?;
                self.string(key)?;
                self.put(": ")?;
            }
            let mut entry = Cursor(self.visit(&mut entries, 1 + word)?);
            let tag = entry.byte()?;
            let data = match (tag, word) {
                (LITERAL | INT16 | UINT16, _) | (INT32 | UINT32, 4) => entry,
                _ => at(entry.length(word)?)?,
            };
            self.value(tag, data, depth + 1)?;
        }
        self.put(if is_object { "}" } else { "]" })
    }

    /// Bytes that follow their length, which comes in pieces of seven bits.
    fn counted<'b>(&mut self, mut data: Cursor<'b>) -> Option<&'b [u8]> {
        let mut length = 0_u64;
        for shift in [0, 7, 14, 21, 28] {
            let byte = data.byte()?;
            length |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return self.visit(&mut data, length.try_into().ok()?);
            }
        }
        None
    }

    fn string(&mut self, bytes: &[u8]) -> Option<()> {
        let mut text = utf8(bytes).ok()?;
        self.put("\"")?;
        while let Some(at) = text.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            self.put(&text[..at])?;
            match text.as_bytes()[at] {
                b'"' => self.put("\\\""),
                b'\\' => self.put("\\\\"),
                0x08 => self.put("\\b"),
                0x0c => self.put("\\f"),
                b'\n' => self.put("\\n"),
                b'\r' => self.put("\\r"),
                b'\t' => self.put("\\t"),
                control => self.show(format_args!("\\u{control:04x}")),
            }?;
            text = &text[at + 1..];
        }
        self.put(text)?;
        self.put("\"")
    }

    /// A value of an SQL type that JSON lacks.
    fn opaque(&mut self, column_type: u8, bytes: &[u8]) -> Option<()> {
        use super::table_map::code::{DATE, DATETIME, DECIMAL, TIME, TIMESTAMP, VAR_STRING};
        if let (DECIMAL, [precision, scale, digits @ ..]) = (column_type, bytes) {
            return PackedDecimal::new(digits, *precision, *scale).ok()?.print(self.out).ok();
        }
        // MySQL prints this one kind of bytes as plain text.
        if column_type == VAR_STRING && utf8(bytes).is_ok() {
            return self.string(bytes);
        }
        let packed = || Cursor(bytes).number(8);
        self.put("\"")?;
        match column_type {
            TIME => Span::unpack(packed()?.cast_signed()).print(6, self.out).ok()?,
            DATE | DATETIME | TIMESTAMP => {
                let moment = Moment::unpack(packed()? >> 24, packed()? as u32 & 0xff_ffff);
                moment.print((column_type != DATE).then_some(6), self.out).ok()?;
            }
            _ => {
                self.show(format_args!("base64:type{column_type}:"))?;
                // MySQL starts a new line after 76 characters.
                for (index, line) in bytes.chunks(57).enumerate() {
                    self.put(if index == 0 { "" } else { "\\n" })?;
                    self.put(&STANDARD.encode(line))?;
                }
            }
        }
        self.put("\"")
    }
}
