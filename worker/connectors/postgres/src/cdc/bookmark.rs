//! The stored position: an LSN, and what proves that it is a place in the same log.

use prost::Message;
use tabletide_common::{Code, Result};
use tabletide_connector::Position;
use tokio_postgres::types::Oid;
use xxhash_rust::xxh3::xxh3_64;

use super::drift::Shapes;
use super::partitions::Families;
use super::system::System;
use crate::catalog::publication::Publication;
use crate::catalog::table::Table;
use crate::lsn::Lsn;
use crate::table_name::TableName;

/// Rises only when an older release must not read on. Adding a field does not need that.
const FORMAT: u32 = 1;
/// Above every LSN.
const ERA: i128 = 10_i128.pow(20);

#[derive(Clone, PartialEq, Message)]
pub(super) struct Bookmark {
    #[prost(uint32, tag = "1")]
    format: u32,
    #[prost(uint64, tag = "2")]
    lsn: u64,
    #[prost(fixed64, tag = "3")]
    pub(super) system_id: u64,
    #[prost(uint32, tag = "4")]
    pub(super) timeline: u32,
    /// Where the last load's snapshot was taken, or zero.
    #[prost(uint64, tag = "5")]
    snapshot: u64,
    #[prost(message, repeated, tag = "6")]
    tables: Vec<Followed>,
    #[prost(btree_map = "uint32, message", tag = "7")]
    pub(super) shapes: Shapes,
    /// How often the stream has been reset onto a log that was behind the one before.
    #[prost(uint32, tag = "8")]
    era: u32,
    /// Where `timeline` forked from the one before, or zero.
    #[prost(uint64, tag = "9")]
    pub(super) timeline_start: u64,
    /// [`Publication::changed_by`], or zero.
    #[prost(uint32, tag = "10")]
    pub(super) publication_stamp: Oid,
    #[prost(btree_map = "uint32, message", tag = "11")]
    pub(super) families: Families,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Followed {
    #[prost(fixed64, tag = "1")]
    name_hash: u64,
    #[prost(uint32, tag = "2")]
    pub(super) oid: Oid,
    /// [`Publication::entry_of`] it, or zero.
    #[prost(uint32, tag = "3")]
    pub(super) entry: Oid,
}

impl Bookmark {
    pub(super) fn new(lsn: Lsn) -> Self {
        Self { format: FORMAT, lsn: lsn.0, ..Self::default() }
    }

    /// The same place, in the log of this server and for these tables.
    pub(super) fn bound(
        self,
        system: &System,
        tables: &[Table],
        publication: &Publication,
    ) -> Self {
        let followed = |table: &Table| Followed {
            name_hash: hash(&table.name),
            oid: table.oid,
            entry: publication.entry_of(table),
        };
        Self {
            system_id: system.id,
            timeline: system.timeline,
            timeline_start: system.timeline_start().0,
            tables: tables.iter().map(followed).collect(),
            publication_stamp: publication.changed_by,
            ..self
        }
    }

    /// Makes its changes sort after those up to `former`, even on a restored or another cluster.
    pub(super) fn after(self, former: Option<&Self>) -> Self {
        let era = former.map_or(0, |former| former.era + u32::from(self.lsn < former.lsn));
        Self { era, ..self }
    }

    /// The value of `@td.cdc.meta.seg` at `lsn`.
    pub(super) fn segment(&self, lsn: Lsn) -> i128 {
        i128::from(self.era) * ERA + i128::from(lsn.0)
    }

    pub(super) fn read(position: &Position) -> Result<Self> {
        let bookmark = Self::decode(position.encoded.as_slice()).ok();
        bookmark.filter(|bookmark| bookmark.format == FORMAT).ok_or_else(|| {
            Code::Corrupt
                .because("the stream's stored position is damaged, or from a newer release")
                .fix("Upgrade Tabletide, or start anew with `tdk fn update --reset-stage`.")
        })
    }

    pub(super) fn position(&self) -> Position {
        Position { encoded: self.encode_to_vec(), text: self.lsn().to_string() }
    }

    pub(super) fn lsn(&self) -> Lsn {
        Lsn(self.lsn)
    }

    /// The value of `@td.cdc.meta.seg` for a commit. One may begin exactly where a snapshot was
    /// taken, and must sort after that load.
    pub(super) fn commit_segment(&self, lsn: Lsn) -> i128 {
        self.segment(lsn) + i128::from(lsn.0 == self.snapshot)
    }

    /// Says that a load, and all changes before its snapshot, have been read.
    pub(super) fn reach_snapshot(&mut self, snapshot: Lsn) {
        self.snapshot = snapshot.0;
        self.advance(snapshot);
    }

    /// Never moves back: while Postgres rereads its log, it reports places that we have passed.
    pub(super) fn advance(&mut self, lsn: Lsn) {
        self.lsn = self.lsn.max(lsn.0);
    }

    /// The table that the stream has been following under this name.
    pub(super) fn followed(&self, name: &TableName) -> Option<&Followed> {
        let name_hash = hash(name);
        self.tables.iter().find(|table| table.name_hash == name_hash)
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = Oid> {
        self.tables.iter().map(|table| table.oid)
    }
}

fn hash(name: &TableName) -> u64 {
    xxh3_64(format!("{}\0{}", name.schema, name.table).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(encoded: &str) -> Result<Bookmark> {
        Bookmark::read(&Position { encoded: hex::decode(encoded).unwrap(), text: String::new() })
    }

    #[test]
    fn the_stored_form_is_fixed_and_may_grow() {
        let first_release = "0801108002190700000000000000200328ff01";
        let mut bookmark = stored(first_release).unwrap();
        assert_eq!((bookmark.lsn(), bookmark.snapshot), (Lsn(0x100), 0xff));
        assert_eq!((bookmark.system_id, bookmark.timeline), (7, 3));
        assert_eq!(stored(&format!("{first_release}7801")).unwrap(), bookmark);
        bookmark.advance(Lsn(1));
        assert_eq!(hex::encode(bookmark.position().encoded), first_release);
    }

    #[test]
    fn another_format_is_refused() {
        for encoded in ["", "0802", "ff"] {
            assert_eq!(stored(encoded).unwrap_err().code, Code::Corrupt);
        }
    }
}
