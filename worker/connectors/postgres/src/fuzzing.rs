//! Takes arbitrary bytes as far as a server's would go: through a decoder, into record batches.
//! No input may panic, hang, or take memory out of proportion to its length.
//!
//! An input is a few bytes of settings, and then messages, each after a byte with its length. Both
//! functions return how many rows came out before the first error.

use tabletide_common::{Code, Result};
use tabletide_connector::change::{ChangeBuffer, Format, Op, SourceColumn, Transaction};

use crate::cdc::changes;
use crate::cdc::pgoutput::Message;
use crate::copy::Rows;
use crate::types::{Decoder, Kind, SourceType, Types};
use crate::wire::{Cursor, Frame};

/// Stands for a list of the type in the other bits of an OID.
const LIST: u32 = 0x8000;
/// Far above what one byte of input can stand for: a row's share of a null in each column.
const MEMORY_PER_BYTE: usize = 4096;

/// After the byte that chooses the format, the bodies of a replication stream's `CopyData`.
pub fn pgoutput(input: &[u8]) -> usize {
    decode(input, |input, buffer| {
        let mut width = None;
        loop {
            let body = message(input)?;
            match Message::parse(body)? {
                Message::Relation(relation) => {
                    width = Some(relation.columns.len());
                    let columns = relation.columns.into_iter();
                    buffer
                        .set_columns(0, columns.map(|c| column(c.name, c.source_type)).collect())?;
                }
                Message::Change(_, change) if width.is_some_and(|width| change.fits(width)) => {
                    let written = changes::write(buffer.row(0)?, change, body.len());
                    written.map_err(|(_, reason)| Code::Value.because(reason))?;
                    next_transaction(buffer, input);
                }
                _ => {}
            }
        }
    })
}

/// After the format, a count of columns and each one's OID and modifier, and then the bodies of a
/// binary `COPY`'s `CopyData`.
pub fn binary_copy(input: &[u8]) -> usize {
    decode(input, |input, buffer| {
        let width = input.u8()? % 32;
        let columns = (0..width).map(|number| {
            let (oid, modifier) = (input.u16()?.into(), input.u32()?.cast_signed());
            Ok(column(number.to_string(), SourceType { oid, modifier }))
        });
        buffer.set_columns(0, columns.collect::<Result<_>>()?)?;
        let mut rows = Rows::new(width.into());
        loop {
            let frame = Frame { tag: b'd', body: message(input)? };
            let Some(fields) = rows.row_in(frame)? else { continue };
            let mut row = buffer.row(0)?;
            fields.decode(
                |at, value| value.map_or(Ok(()), |bytes| row.new_value(at).append_binary(bytes)),
                |(_, reason)| Code::Value.because(reason),
            )?;
            row.end(Op::Insert, fields.size());
            next_transaction(buffer, input);
        }
    })
}

type Buffer = ChangeBuffer<Decoder>;

fn decode(input: &[u8], read: impl FnOnce(&mut Cursor<'_>, &mut Buffer) -> Result<()>) -> usize {
    let Some((choice, rest)) = input.split_first() else { return 0 };
    let packing = ["columns", "struct", "map"][usize::from(choice % 3)];
    let mut buffer = Buffer::new(1, Format::new(packing, choice % 2 == 0).unwrap_or_default());
    buffer.begin(Transaction::default());
    // It ends in an error, at the latest when the input does. The rows before that must be whole.
    let _ = read(&mut Cursor(rest), &mut buffer);
    let chunks = buffer.take_complete().expect("the complete rows make a batch");
    let memory: usize = chunks.iter().map(|chunk| chunk.rows.get_array_memory_size()).sum();
    assert!(memory <= MEMORY_PER_BYTE * input.len(), "{memory} bytes for {}", input.len());
    for array in chunks.iter().flat_map(|chunk| chunk.rows.columns()) {
        array.to_data().validate_full().expect("the arrays are well formed");
    }
    chunks.iter().map(|chunk| chunk.rows.num_rows()).sum()
}

fn message<'a>(input: &mut Cursor<'a>) -> Result<&'a [u8]> {
    let length = input.u8()?;
    input.bytes(length.into())
}

fn next_transaction(buffer: &mut Buffer, input: &Cursor<'_>) {
    buffer.commit();
    buffer.begin(Transaction::load(input.0.len() as i128 + 1));
}

fn column(name: String, SourceType { oid, modifier }: SourceType) -> SourceColumn<Decoder> {
    let element = Types::default().kind(SourceType { oid: oid & !LIST, modifier });
    let kind = match oid & LIST {
        0 => element,
        _ => Kind::List { element: Box::new(element), delimiter: b',' },
    };
    SourceColumn { name, source_type: String::new(), builder: Decoder::new(&kind) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    /// The seeds of `fuzz/`: a column of every kind, in rows of which none is refused.
    const PGOUTPUT: &[u8] = include_bytes!("../../../../fuzz/seeds/pgoutput/every_kind");
    const BINARY_COPY: &[u8] = include_bytes!("../../../../fuzz/seeds/binary_copy/every_kind");

    fn survives_damage(decode: fn(&[u8]) -> usize, seed: &[u8], rows: usize) {
        let in_each_format: Vec<_> =
            (0..6).map(|choice| [&[choice], &seed[1..]].concat()).collect();
        assert!(in_each_format.iter().all(|input| decode(input) == rows));
        let decoded: Vec<_> = mutations(&in_each_format, 3000).iter().map(|m| decode(m)).collect();
        assert!(decoded.contains(&0) && decoded.contains(&rows));
    }

    #[test]
    fn no_replication_message_panics_or_spoils_earlier_rows() {
        survives_damage(pgoutput, PGOUTPUT, 3);
    }

    #[test]
    fn no_copied_row_panics_or_spoils_earlier_rows() {
        survives_damage(binary_copy, BINARY_COPY, 2);
    }
}
