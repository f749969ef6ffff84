//! The event that precedes each statement's rows, and describes the table as it was then.

use tabletide_common::{Code, Error, Result};

use super::charset::{Charset, Collations};
use super::cursor::Cursor;
use super::value::{Encoding, Extent};
use crate::failure::unexpected;
use crate::types::number::PackedDecimal;
use crate::types::{BINARY_COLLATION, Kind};

/// MySQL's numbers for its types.
pub(super) mod code {
    pub(in crate::binlog) const TIMESTAMP: u8 = 7;
    pub(in crate::binlog) const DATE: u8 = 10;
    pub(in crate::binlog) const TIME: u8 = 11;
    pub(in crate::binlog) const DATETIME: u8 = 12;
    pub(in crate::binlog) const DECIMAL: u8 = 246;
    pub(in crate::binlog) const VAR_STRING: u8 = 253;
    pub(super) const TINY: u8 = 1;
    pub(super) const SHORT: u8 = 2;
    pub(super) const LONG: u8 = 3;
    pub(super) const FLOAT: u8 = 4;
    pub(super) const DOUBLE: u8 = 5;
    pub(super) const LONGLONG: u8 = 8;
    pub(super) const INT24: u8 = 9;
    pub(super) const YEAR: u8 = 13;
    pub(super) const VARCHAR: u8 = 15;
    pub(super) const BIT: u8 = 16;
    pub(super) const TIMESTAMP2: u8 = 17;
    pub(super) const DATETIME2: u8 = 18;
    pub(super) const TIME2: u8 = 19;
    pub(super) const JSON: u8 = 245;
    pub(super) const ENUM: u8 = 247;
    pub(super) const SET: u8 = 248;
    pub(super) const BLOB: u8 = 252;
    pub(super) const STRING: u8 = 254;
    pub(super) const GEOMETRY: u8 = 255;
}

const MAX_COLUMNS: usize = 4096;

pub(crate) struct TableMap<'a> {
    /// What the rows that follow call the table.
    pub(crate) id: u64,
    pub(crate) database: &'a [u8],
    pub(crate) table: &'a [u8],
    /// The same bytes mean the same [`Self::columns`].
    pub(crate) definition: &'a [u8],
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) is_key: bool,
    pub(crate) extent: Extent,
    pub(crate) encoding: Encoding,
}

/// Why a table's columns cannot be known.
#[derive(Debug)]
pub(crate) enum Unreadable {
    /// It was logged without `binlog_row_metadata=FULL`.
    Nameless,
    Other(Error),
}

impl<'a> TableMap<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Option<Self> {
        let mut body = Cursor(body);
        let (id, _flags) = (body.number(6)?, body.take(2)?);
        let (database, _nul) = (body.prefixed(1)?, body.byte()?);
        let (table, _nul) = (body.prefixed(1)?, body.byte()?);
        Some(Self { id, database, table, definition: body.0 })
    }

    pub(crate) fn columns(&self, collations: &Collations) -> Result<Vec<Column>, Unreadable> {
        let malformed = || Unreadable::Other(unexpected("a malformed table map"));
        let (codes, mut facts) = Facts::parse(self.definition, collations).ok_or_else(malformed)?;
        if facts.names.0.is_empty() {
            return Err(Unreadable::Nameless);
        }
        let column = |(index, code): (usize, &u8)| {
            let name = facts.names.packed_bytes().ok_or_else(malformed)?;
            let name = String::from_utf8_lossy(name).into_owned();
            match (facts.describe(*code), facts.unsupported.take()) {
                (_, Some(what)) => Err(Unreadable::Other(unsupported(&name, &what))),
                (None, None) => Err(malformed()),
                (Some((kind, extent, encoding)), None) => {
                    Ok(Column { name, kind, is_key: facts.key.contains(&index), extent, encoding })
                }
            }
        };
        codes.iter().enumerate().map(column).collect()
    }
}

/// `what` completes "the column has …".
pub(crate) fn unsupported(column: &str, what: &str) -> Error {
    Code::SourceSetup.because(format!("column {column} has {what}, which a stream cannot read"))
}

/// The lists of a table map. Each has an entry only for the columns that it applies to, so they
/// are read side by side, a column at a time.
struct Facts<'a> {
    collations: &'a Collations,
    /// Lengths, scales and the like.
    modifiers: Cursor<'a>,
    names: Cursor<'a>,
    unsigned_bits: &'a [u8],
    numbers_seen: usize,
    text: CollationList<'a>,
    labelled: CollationList<'a>,
    enum_labels: Cursor<'a>,
    set_labels: Cursor<'a>,
    key: Vec<usize>,
    /// Why the last column could not be described, if it was well-formed.
    unsupported: Option<String>,
}

impl<'a> Facts<'a> {
    fn parse(definition: &'a [u8], collations: &'a Collations) -> Option<(&'a [u8], Self)> {
        let mut rest = Cursor(definition);
        let codes = rest.packed_bytes().filter(|all| (1..=MAX_COLUMNS).contains(&all.len()))?;
        let (modifiers, _nullable) = (rest.packed_bytes()?, rest.take(codes.len().div_ceil(8))?);
        let none = Cursor(&[]);
        let mut facts = Self {
            collations,
            modifiers: Cursor(modifiers),
            names: none,
            unsigned_bits: &[],
            numbers_seen: 0,
            text: CollationList::Each(none),
            labelled: CollationList::Each(none),
            enum_labels: none,
            set_labels: none,
            key: Vec::new(),
            unsupported: None,
        };
        while let Some(tag) = rest.byte() {
            let mut list = Cursor(rest.packed_bytes()?);
            match tag {
                1 => facts.unsigned_bits = list.0,
                2 => facts.text = CollationList::with_default(list)?,
                3 => facts.text = CollationList::Each(list),
                4 => facts.names = list,
                5 => facts.set_labels = list,
                6 => facts.enum_labels = list,
                8 | 9 => {
                    // The second form follows each column with the length of its prefix.
                    let numbers = std::iter::from_fn(|| list.packed());
                    let step = if tag == 9 { 2 } else { 1 };
                    facts.key = numbers.step_by(step).take(codes.len()).collect();
                }
                10 => facts.labelled = CollationList::with_default(list)?,
                11 => facts.labelled = CollationList::Each(list),
                _ => {}
            }
        }
        Some((codes, facts))
    }

    fn describe(&mut self, code: u8) -> Option<(Kind, Extent, Encoding)> {
        use Extent::Fixed;
        use code::*;
        let is_number = matches!(
            code,
            TINY | SHORT | INT24 | LONG | LONGLONG | YEAR | FLOAT | DOUBLE | DECIMAL
        );
        let signed = is_number && self.next_is_signed()?;
        let integer = |bytes, stored| {
            let encoding = if signed { Encoding::Signed } else { Encoding::Unsigned };
            (Kind::Integer { bytes, signed }, Fixed(stored), encoding)
        };
        Some(match code {
            TINY => integer(1, 1),
            SHORT => integer(2, 2),
            INT24 => integer(4, 3),
            LONG => integer(4, 4),
            LONGLONG => integer(8, 8),
            YEAR => (Kind::YEAR, Fixed(1), Encoding::Year),
            FLOAT => self.modifiers.byte().map(|_| (Kind::Float, Fixed(4), Encoding::Float))?,
            DOUBLE => self.modifiers.byte().map(|_| (Kind::Double, Fixed(8), Encoding::Double))?,
            DECIMAL => {
                let (precision, scale) = (self.modifiers.byte()?, self.modifiers.byte()?);
                let size = Fixed(PackedDecimal::size(precision, scale)?);
                (Kind::Decimal { precision, scale }, size, Encoding::Decimal { precision, scale })
            }
            BIT => {
                let (odd, bytes) = (self.modifiers.byte()?, self.modifiers.byte()?);
                let bits = bytes.checked_mul(8)?.checked_add(odd)?;
                (Kind::Bit { bits }, Fixed(bits.div_ceil(8).into()), Encoding::Bits)
            }
            DATE => (Kind::Date, Fixed(3), Encoding::Date),
            TIME2 | DATETIME2 | TIMESTAMP2 => {
                let digits = self.modifiers.byte().filter(|digits| *digits <= 6)?;
                let size = |whole: u8| Fixed((whole + digits.div_ceil(2)).into());
                match code {
                    TIME2 => (Kind::Time { digits }, size(3), Encoding::Time),
                    DATETIME2 => (Kind::DateTime { digits }, size(5), Encoding::DateTime),
                    _ => (Kind::Timestamp { digits }, size(4), Encoding::Timestamp),
                }
            }
            JSON => (Kind::Text, self.blob_extent()?, Encoding::Json),
            GEOMETRY => (Kind::Bytes, self.blob_extent()?, Encoding::Bytes { width: 0 }),
            BLOB => self.blob_extent().and_then(|extent| self.string(extent, 0))?,
            VARCHAR => self.modifiers.length(2).and_then(|most| self.string(up_to(most), 0))?,
            STRING => match (self.modifiers.byte()?, self.modifiers.byte()?) {
                (ENUM, size @ 1..=2) => {
                    (Kind::Text, Fixed(size.into()), Encoding::Enum(self.labels(ENUM)?))
                }
                (SET, size @ 1..=8) => {
                    (Kind::Text, Fixed(size.into()), Encoding::Set(self.labels(SET)?))
                }
                // Two more bits of the length are hidden, inverted, in the first byte.
                (high, low) => {
                    self.string(up_to(usize::from(!high & 0x30) << 4 | usize::from(low)), low)?
                }
            },
            _ => {
                self.unsupported = Some(format!("the type number {code}"));
                return None;
            }
        })
    }

    fn next_is_signed(&mut self) -> Option<bool> {
        let index = self.numbers_seen;
        self.numbers_seen += 1;
        Some(self.unsigned_bits.get(index / 8)? & (0x80 >> (index % 8)) == 0)
    }

    fn blob_extent(&mut self) -> Option<Extent> {
        self.modifiers.length(1).filter(|size| (1..=4).contains(size)).map(Extent::Prefixed)
    }

    fn string(&mut self, extent: Extent, width: u8) -> Option<(Kind, Extent, Encoding)> {
        Some(match self.text.next()? {
            binary if binary == usize::from(BINARY_COLLATION) => {
                (Kind::Bytes, extent, Encoding::Bytes { width })
            }
            collation => (Kind::Text, extent, Encoding::Text(self.charset(collation)?)),
        })
    }

    fn labels(&mut self, code: u8) -> Option<Vec<String>> {
        let charset = self.labelled.next().and_then(|collation| self.charset(collation))?;
        let list = if code == code::ENUM { &mut self.enum_labels } else { &mut self.set_labels };
        let count = list.packed()?;
        (0..count).map(|_| Some(charset.decode(list.packed_bytes()?).ok()?.into_owned())).collect()
    }

    fn charset(&mut self, collation: usize) -> Option<Charset> {
        let name = self.collations.get(&collation)?;
        let charset = Charset::named(name);
        self.unsupported = charset.is_none().then(|| format!("the character set {name}"));
        charset
    }
}

fn up_to(most_bytes: usize) -> Extent {
    Extent::Prefixed(if most_bytes > 255 { 2 } else { 1 })
}

/// MySQL writes whichever form is shorter.
enum CollationList<'a> {
    Each(Cursor<'a>),
    /// The exceptions are pairs of a place in this list and a collation.
    Default {
        usual: usize,
        exceptions: Cursor<'a>,
        seen: usize,
    },
}

impl<'a> CollationList<'a> {
    fn with_default(mut list: Cursor<'a>) -> Option<Self> {
        Some(Self::Default { usual: list.packed()?, exceptions: list, seen: 0 })
    }

    fn next(&mut self) -> Option<usize> {
        match self {
            Self::Each(list) => list.packed(),
            Self::Default { usual, exceptions, seen } => {
                let (mut ahead, index) = (*exceptions, *seen);
                *seen += 1;
                if ahead.packed() != Some(index) {
                    return Some(*usual);
                }
                *exceptions = ahead;
                exceptions.packed()
            }
        }
    }
}
