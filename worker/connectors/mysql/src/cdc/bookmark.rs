//! What a position holds.

use prost::Message;
use tabletide_common::{Code, Result};
use tabletide_connector::{Position, change};

use super::deferred::Deferred;
use crate::binlog::gtid::GtidSet;
use crate::binlog::place::{Landmark, Place};

/// Stored in the catalog: fields may be added, and never changed.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Mark {
    /// The end of the last transaction read, in the log of this server.
    #[prost(message, required, tag = "1")]
    pub(super) place: Place,
    #[prost(string, tag = "2")]
    pub(super) server_uuid: String,
    /// The last one before `place`, in the same file.
    #[prost(message, required, tag = "3")]
    pub(super) landmark: Landmark,
    /// Only as stored; see [`Bookmark::gtids`].
    #[prost(string, tag = "4")]
    gtids: String,
    /// Whether transactions here have GTIDs, so that those can stand in for `place`.
    #[prost(bool, tag = "5")]
    pub(super) has_gtids: bool,
    /// Rises whenever places may no longer rise: at a reset, a change of server and a load.
    #[prost(uint32, tag = "6")]
    pub(super) era: u32,
    /// Those that are followed; a `"full"` stream loads any other.
    #[prost(string, repeated, tag = "7")]
    pub(super) tables: Vec<String>,
    /// Those of which a `"head"` stream has met no row yet, so that dropping them loses none.
    #[prost(string, repeated, tag = "8")]
    pub(super) unmet_tables: Vec<String>,
    /// XA transactions that wait for their second phase.
    #[prost(message, repeated, tag = "9")]
    pub(super) prepared: Vec<Deferred>,
}

#[derive(Clone, Default)]
pub(super) struct Bookmark {
    pub(super) mark: Mark,
    /// The transactions that have been read, or were never wanted.
    pub(super) gtids: GtidSet,
}

impl Bookmark {
    pub(super) fn read(position: &Position) -> Result<Self> {
        let mark = Mark::decode(&position.encoded[..]).ok().filter(|m| !m.server_uuid.is_empty());
        mark.and_then(|mark| Some(Self { gtids: GtidSet::parse(&mark.gtids)?, mark })).ok_or_else(
            || Code::LostPosition.because(format!("{} is no position in MySQL", position.text)),
        )
    }

    /// For `@td.cdc.meta.seg`: in decimal digits, the era, the file's number and the offset.
    pub(super) fn segment(&self, place: &Place) -> i128 {
        let files = i128::from(self.mark.era) * 10_i128.pow(10) + i128::from(place.file_number());
        files * 10_i128.pow(16) + i128::from(place.offset)
    }
}

impl change::Bookmark for Bookmark {
    fn position(&self) -> Position {
        let mark = Mark { gtids: self.gtids.to_string(), ..self.mark.clone() };
        let text = match mark.has_gtids && !mark.gtids.is_empty() {
            true => format!("{} {}", mark.place, mark.gtids),
            false => mark.place.to_string(),
        };
        Position { encoded: mark.encode_to_vec(), text }
    }
}
