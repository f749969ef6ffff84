//! The stored position: a commit sequence, and what proves that nothing after it is missing.

use std::collections::BTreeMap;

use prost::Message;
use tabletide_common::{Code, Result};
use tabletide_connector::{Position, change};
use xxhash_rust::xxh3::xxh3_64;

use crate::control::Registration;
use crate::name::TableName;
use crate::sequence::Sequence;

/// Rises only when an older release must not read on. Adding a field does not need that.
const FORMAT: u32 = 1;
/// A segment has 38 digits, and needs room to rise.
const LARGEST_NUMBER: i128 = 10_i128.pow(37);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Bookmark {
    pub(super) sequence: Sequence,
    /// The last value of `@td.cdc.meta.seg`.
    pub(super) segment: i128,
    /// Db2 is known to have stored this prune point, so one with an earlier has been restored.
    pub(super) acknowledged: Option<Sequence>,
    /// By the hash of the CD table's name.
    tables: BTreeMap<u64, Followed>,
}

#[derive(Clone, PartialEq, Message)]
struct Stored {
    #[prost(uint32, tag = "1")]
    format: u32,
    #[prost(bytes, tag = "2")]
    sequence: Vec<u8>,
    /// Sixteen bytes, the highest first.
    #[prost(bytes, tag = "3")]
    segment: Vec<u8>,
    #[prost(bytes, tag = "4")]
    acknowledged: Vec<u8>,
    #[prost(btree_map = "fixed64, message", tag = "5")]
    tables: BTreeMap<u64, Followed>,
}

#[derive(Clone, PartialEq, Message)]
struct Followed {
    #[prost(fixed64, tag = "1")]
    identity: u64,
    /// If the table was taken up with whatever its CD table held: from where that was complete.
    #[prost(bytes, tag = "2")]
    complete_after: Vec<u8>,
}

impl Bookmark {
    /// Follows no table yet. Its changes sort after those up to `former`.
    pub(super) fn new(sequence: Sequence, former: Option<&Self>) -> Self {
        let segment = former.map_or(0, |former| former.segment);
        Self { sequence, segment, acknowledged: None, tables: BTreeMap::new() }
    }

    pub(super) fn read(position: &Position) -> Result<Self> {
        let stored = Stored::decode(position.encoded.as_slice()).ok();
        let bookmark = stored.filter(|stored| stored.format == FORMAT).and_then(|stored| {
            Some(Self {
                sequence: Sequence::new(&stored.sequence)?,
                segment: i128::from_be_bytes(stored.segment.try_into().ok()?),
                acknowledged: Sequence::new(&stored.acknowledged),
                tables: stored.tables,
            })
        });
        bookmark.ok_or_else(|| {
            Code::Corrupt
                .because("the stream's stored position is damaged, or from a newer release")
                .fix("Upgrade Tabletide, or start anew with `tdk fn update --reset-stage`.")
        })
    }

    /// The segment of the next commit: its sequence as a number, if that fits and is not behind.
    pub(super) fn segment_at(&self, commit: Sequence) -> i128 {
        let number = i128::try_from(commit.number()).ok().filter(|n| *n < LARGEST_NUMBER);
        number.unwrap_or(0).max(self.segment.saturating_add(1))
    }

    pub(super) fn follows(&self, name: &TableName) -> bool {
        self.tables.contains_key(&hash(name))
    }

    /// From now on, a change of the table that comes after the position must not be missing.
    pub(super) fn follow(&mut self, table: &Registration) {
        self.insert(table, None);
    }

    /// The same, but for what its CD table lacks already.
    pub(super) fn follow_as_it_is(&mut self, table: &Registration) {
        self.insert(table, table.complete_after);
    }

    fn insert(&mut self, table: &Registration, complete_after: Option<Sequence>) {
        let followed = Followed { identity: table.identity, complete_after: bytes(complete_after) };
        self.tables.insert(hash(&table.cd), followed);
    }

    pub(super) fn keep_only(&mut self, names: &[TableName]) {
        let kept: Vec<_> = names.iter().map(hash).collect();
        self.tables.retain(|name, _| kept.contains(name));
    }

    /// Why changes of a followed table that come after the position may be missing, if they may.
    pub(super) fn gap(&self, name: &TableName, now: Option<&Registration>) -> Option<String> {
        let followed = self.tables.get(&hash(name))?;
        let Some(now) = now else { return Some(format!("{name} is no longer registered")) };
        let Registration { source, .. } = now;
        let needed = Sequence::new(&followed.complete_after).max(Some(self.sequence));
        Some(if now.identity != followed.identity {
            format!("{source} or its CD table {name} has been dropped or replaced")
        } else if let Some(message) = &now.stopped_by {
            format!("Capture has stopped capturing {source}, with the message {message}")
        } else if now.is_logged != Some(true) {
            format!("{source} no longer has DATA CAPTURE CHANGES")
        } else if now.complete_after.is_none() {
            format!(
                "the registration of {source} has been deactivated, or Capture was cold started"
            )
        } else if now.complete_after > needed {
            format!(
                "{name} may lack changes after {}: it was pruned at the retention limit, or its \
                 registration was inactive for a while",
                self.sequence
            )
        } else if now.subscribed != Some(true) {
            format!("the stream's row for {source} in IBMSNAP_PRUNCNTL has been reset or deleted")
        } else {
            return None;
        })
    }
}

impl change::Bookmark for Bookmark {
    fn position(&self) -> Position {
        let stored = Stored {
            format: FORMAT,
            sequence: self.sequence.bytes().to_vec(),
            segment: self.segment.to_be_bytes().to_vec(),
            acknowledged: bytes(self.acknowledged),
            tables: self.tables.clone(),
        };
        Position { encoded: stored.encode_to_vec(), text: self.sequence.to_string() }
    }
}

fn bytes(sequence: Option<Sequence>) -> Vec<u8> {
    sequence.map(|sequence| sequence.bytes().to_vec()).unwrap_or_default()
}

fn hash(name: &TableName) -> u64 {
    xxh3_64(name.sql().as_bytes())
}

#[cfg(test)]
mod tests {
    use change::Bookmark as _;

    use super::*;

    fn at(number: u128) -> Sequence {
        Sequence::new(&number.to_be_bytes()).unwrap()
    }

    fn stored(encoded: &str) -> Result<Bookmark> {
        Bookmark::read(&Position { encoded: hex::decode(encoded).unwrap(), text: String::new() })
    }

    #[test]
    fn the_stored_form_is_fixed_and_may_grow() {
        let first_release = "0801120a000000000000000001ff1a1000000000000000000000000000000007\
                             2a14090100000000000000120909\
                             0200000000000000";
        let bookmark = stored(first_release).unwrap();
        assert_eq!((bookmark.sequence.number(), bookmark.segment), (0x1ff, 7));
        assert_eq!(bookmark.tables[&1].identity, 2);
        assert_eq!(stored(&format!("{first_release}7801")).unwrap(), bookmark);
        assert_eq!(hex::encode(bookmark.position().encoded), first_release);
        for damaged in ["", "0801", "ff", &first_release.replacen("0801", "0802", 1)] {
            assert_eq!(stored(damaged).unwrap_err().code, Code::Corrupt);
        }
    }

    #[test]
    fn segments_rise_on_an_older_log_and_past_38_digits() {
        let former = Bookmark { segment: 500, ..Bookmark::new(at(500), None) };
        let reset = Bookmark::new(at(0), Some(&former));
        let segments = [7, 600, 10_u128.pow(38), u128::MAX].map(|n| reset.segment_at(at(n)));
        assert_eq!(segments, [501, 600, 501, 501]);
    }

    #[test]
    fn only_what_was_pruned_unread_is_a_gap() {
        let pruned_to = |number| Registration {
            complete_after: Some(at(number)),
            is_logged: Some(true),
            subscribed: Some(true),
            ..Registration::default()
        };
        let name = TableName::default();
        let mut bookmark = Bookmark::new(at(10), None);
        assert_eq!(bookmark.gap(&name, None), None);
        bookmark.follow(&pruned_to(20));
        assert_eq!(bookmark.gap(&name, Some(&pruned_to(10))), None);
        assert!(bookmark.gap(&name, Some(&pruned_to(11))).is_some());
        bookmark.follow_as_it_is(&pruned_to(20));
        assert_eq!(bookmark.gap(&name, Some(&pruned_to(20))), None);
        assert!(bookmark.gap(&name, Some(&pruned_to(21))).is_some());
    }
}
