//! The decoders, as functions of bytes alone. No input may panic, hang, or take memory out of
//! proportion to its length.

use arrow::array::Array;
use tabletide_connector::change::ColumnBuilder;

use crate::binlog::charset::Collations;
use crate::binlog::rows::{Rows, Verb};
use crate::binlog::table_map::TableMap;
use crate::types::{Decoder, ZERO_DATE};

/// Far above what one byte can stand for: a column's smallest buffers, or a control character.
const MEMORY_PER_BYTE: usize = 4096;
const COLLATIONS: [(usize, &str); 8] = [
    (1, "big5"),
    (8, "latin1"),
    (28, "gbk"),
    (54, "utf16"),
    (56, "utf16le"),
    (60, "utf32"),
    (63, "binary"),
    (255, "utf8mb4"),
];

/// A byte of options (1 reads all as text, 2 is an update), the length of a table map in two bytes,
/// its body, and a rows event's body. Returns how many images there were, if all could be read.
pub fn binlog_rows(input: &[u8]) -> Option<usize> {
    let ([options, low, high], rest) = input.split_first_chunk()?;
    let (map, rows) = rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())?;
    let collations: Collations = COLLATIONS.map(|(id, name)| (id, name.to_owned())).into();
    let columns = TableMap::parse(map)?.columns(&collations).ok()?;
    let verb = if options & 2 == 0 { Verb::Insert } else { Verb::Update };
    let mut images = Rows::parse(verb, true, rows)?.images;
    let as_text = options & 1 == 1;
    let mut decoders: Vec<_> = columns.iter().map(|c| Decoder::new(c.kind, as_text)).collect();
    let mut count = 0;
    while images.bytes_left() > 0 {
        let read = images.read(&columns, |index, column, bytes| {
            column.encoding.decode(bytes, &mut decoders[index]).or_else(|reason| match reason {
                ZERO_DATE => Ok(()),
                _ => Err(reason),
            })
        });
        // A stream also takes its columns after an error, for the sake of earlier rows.
        let mut memory = 0;
        for array in decoders.iter_mut().map(Decoder::finish) {
            array.to_data().validate_full().expect("the arrays are well formed");
            memory += array.get_buffer_memory_size();
        }
        assert!(memory <= MEMORY_PER_BYTE * input.len(), "{memory} bytes for {}", input.len());
        read.ok()?;
        count += 1;
    }
    Some(count)
}

/// A document in MySQL's binary form. Returns its text, if it is well-formed.
pub fn json(input: &[u8]) -> Option<String> {
    let mut text = String::new();
    let printed = crate::binlog::json::print(input, &mut text);
    assert!(text.len() <= 64 * (input.len() + 1), "{} bytes for {}", text.len(), input.len());
    printed.ok().map(|()| text)
}
