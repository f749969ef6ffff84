//! The messages of a logical replication stream, in version 1 of `pgoutput`'s protocol.

use tabletide_common::{Result, Timestamp};
use tokio_postgres::types::Oid;

use crate::catalog::table::Column;
use crate::failure::unexpected;
use crate::lsn::Lsn;
use crate::table_name::TableName;
use crate::types::{EPOCH_MICROS, SourceType};
use crate::wire::Cursor;

#[derive(Debug)]
pub(crate) enum Message<'a> {
    /// The server has sent every transaction that commits before `lsn`.
    Keepalive {
        lsn: Lsn,
        wants_reply: bool,
    },
    Begin {
        commit_lsn: Lsn,
        committed_at: Timestamp,
        xid: u32,
    },
    Commit {
        end_lsn: Lsn,
    },
    /// Comes before a table's first change, and again whenever it may have been altered.
    Relation(Relation),
    Change(Oid, Change<'a>),
    Truncate(Vec<Oid>),
    /// A type's name, or a transaction's origin.
    Remark,
}

#[derive(Debug)]
pub(crate) struct Relation {
    pub(crate) oid: Oid,
    pub(crate) name: TableName,
    pub(crate) columns: Vec<Column>,
}

/// An old tuple holds the replica identity's columns, and null in all others. An update has one
/// only if those columns changed, are stored out of line, or are the whole row.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Change<'a> {
    Insert { new: Tuple<'a> },
    Update { old: Option<Tuple<'a>>, new: Tuple<'a> },
    Delete { old: Tuple<'a> },
}

impl<'a> Change<'a> {
    /// The new row, or the removed one.
    pub(crate) fn data(self) -> Tuple<'a> {
        match self {
            Self::Insert { new } | Self::Update { new, .. } => new,
            Self::Delete { old } => old,
        }
    }

    pub(crate) fn fits(self, width: usize) -> bool {
        let old_misfits = matches!(self, Self::Update { old: Some(old), .. } if old.width != width);
        self.data().width == width && !old_misfits
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cell<'a> {
    Null,
    /// A large value that an update did not touch, and that the log therefore lacks.
    Unchanged,
    Text(&'a [u8]),
}

/// A row's cells, known to be well formed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuple<'a> {
    pub(crate) width: usize,
    cells: Cursor<'a>,
}

impl<'a> Tuple<'a> {
    fn parse(message: &mut Cursor<'a>) -> Result<Self> {
        let tuple = Self { width: message.u16()?.into(), cells: *message };
        for _ in 0..tuple.width {
            cell(message)?;
        }
        Ok(tuple)
    }

    pub(crate) fn cells(mut self) -> impl Iterator<Item = Cell<'a>> {
        (0..self.width).map_while(move |_| cell(&mut self.cells).ok())
    }
}

fn cell<'a>(cells: &mut Cursor<'a>) -> Result<Cell<'a>> {
    match cells.u8()? {
        b'n' => Ok(Cell::Null),
        b'u' => Ok(Cell::Unchanged),
        b't' => Ok(cells.nullable()?.map_or(Cell::Null, Cell::Text)),
        _ => Err(unexpected("a value of an unknown kind")),
    }
}

impl<'a> Message<'a> {
    /// Reads the body of a `CopyData` message.
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self> {
        let mut body = Cursor(body);
        match body.u8()? {
            b'k' => {
                let (lsn, _sent_at) = (Lsn(body.u64()?), body.u64()?);
                Ok(Self::Keepalive { lsn, wants_reply: body.u8()? != 0 })
            }
            b'w' => {
                let _lsns_and_time = body.array::<24>()?;
                Self::parse_logical(body)
            }
            _ => Err(unexpected("a replication message of an unknown kind")),
        }
    }

    pub(crate) fn parse_logical(mut body: Cursor<'a>) -> Result<Self> {
        Ok(match body.u8()? {
            b'B' => Self::Begin {
                commit_lsn: Lsn(body.u64()?),
                committed_at: Timestamp(body.u64()?.cast_signed().saturating_add(EPOCH_MICROS)),
                xid: body.u32()?,
            },
            b'C' => {
                let (_flags, _commit_lsn) = (body.u8()?, body.u64()?);
                Self::Commit { end_lsn: Lsn(body.u64()?) }
            }
            b'R' => Self::Relation(relation(body)?),
            kind @ (b'I' | b'U' | b'D') => Self::Change(body.u32()?, change(kind, body)?),
            b'T' => {
                let (count, _options) = (body.u32()?, body.u8()?);
                Self::Truncate((0..count).map(|_| body.u32()).collect::<Result<_>>()?)
            }
            b'Y' | b'O' => Self::Remark,
            _ => return Err(unexpected("a pgoutput message of an unknown kind")),
        })
    }
}

fn relation(mut body: Cursor<'_>) -> Result<Relation> {
    let oid = body.u32()?;
    let name = TableName { schema: body.text()?, table: body.text()? };
    let _replica_identity = body.u8()?;
    let columns = (0..body.u16()?).map(|_| {
        let (_flags, name) = (body.u8()?, body.text()?);
        let source_type = SourceType { oid: body.u32()?, modifier: body.u32()?.cast_signed() };
        Ok(Column { name, source_type })
    });
    Ok(Relation { oid, name, columns: columns.collect::<Result<_>>()? })
}

fn change(kind: u8, mut body: Cursor<'_>) -> Result<Change<'_>> {
    let (role, first) = (body.u8()?, Tuple::parse(&mut body)?);
    match (kind, role) {
        (b'I', b'N') => Ok(Change::Insert { new: first }),
        (b'U', b'N') => Ok(Change::Update { old: None, new: first }),
        (b'U', b'K' | b'O') if body.u8()? == b'N' => {
            Ok(Change::Update { old: Some(first), new: Tuple::parse(&mut body)? })
        }
        (b'D', b'K' | b'O') => Ok(Change::Delete { old: first }),
        _ => Err(unexpected("a change with the wrong tuples")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UPDATE: &[u8] = b"U\0\0\x40\0K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x017u";
    const RELATION: &[u8] = b"R\0\0\x40\0public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff";

    fn logical(message: &[u8]) -> Vec<u8> {
        [b"w", &[0; 24][..], message].concat()
    }

    #[test]
    fn an_update_has_its_old_key_and_new_row() {
        let bytes = logical(UPDATE);
        let Ok(Message::Change(0x4000, Change::Update { old: Some(old), new })) =
            Message::parse(&bytes)
        else {
            panic!("not an update");
        };
        assert!(old.cells().eq([Cell::Text(b"1"), Cell::Null]));
        assert!(new.cells().eq([Cell::Text(b"7"), Cell::Unchanged]));
    }

    #[test]
    fn a_relation_has_its_columns() {
        let bytes = logical(RELATION);
        let Ok(Message::Relation(relation)) = Message::parse(&bytes) else { panic!("no relation") };
        assert_eq!(relation.name.to_string(), "public.t");
        let id = Column { name: "id".into(), source_type: SourceType { oid: 23, modifier: -1 } };
        assert_eq!(relation.columns, [id]);
    }

    #[test]
    fn a_message_that_is_cut_short_or_unknown_is_an_error() {
        for bytes in [logical(UPDATE), logical(RELATION)] {
            assert!((0..bytes.len()).all(|end| Message::parse(&bytes[..end]).is_err()));
        }
        assert!(Message::parse(&logical(b"S\0\0\0\x01\x01")).is_err());
    }
}
