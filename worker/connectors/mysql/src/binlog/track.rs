//! Keeps the place in a log as its events go by: every event checked, and none missing.
//!
//! An event's header says where it ends in 32 bits, which wrap inside a large transaction. So the
//! place is kept by adding up sizes, and the header only confirms it.

use mysql_async::binlog::BinlogChecksumAlg;
use mysql_async::binlog::events::{BinlogEventHeader, Event, TransactionPayloadEvent};
use tabletide_common::{Code, Result};

use super::cursor::Cursor;
use super::event::{FORMAT_DESCRIPTION, HEARTBEAT, HEARTBEAT_V2, ROTATE, TRANSACTION_PAYLOAD};
use super::place::{FIRST_OFFSET, Place};
use crate::failure::unexpected;

/// The flag of an event that the server makes up for a reader, and that is in no file.
const ARTIFICIAL: u16 = 0x20;

pub(super) struct Track {
    /// Where the last event ended.
    pub(super) place: Place,
    /// Where it began. The events of a compressed transaction all have their wrapper's place.
    pub(super) last_start: u64,
    /// How many bytes of a compressed transaction's events are still to come.
    pub(super) packed_bytes: u64,
    /// Whether the log's end has been reached. From there on no crash has left a file unfinished.
    is_live: bool,
}

impl Track {
    pub(super) fn new(place: Place) -> Self {
        Self { last_start: place.offset, place, packed_bytes: 0, is_live: false }
    }

    /// Moves the place, and returns whether the event says anything more.
    pub(super) fn admit(&mut self, event: &Event) -> Result<bool> {
        let header = event.header();
        let size = u64::from(header.event_size());
        if self.packed_bytes > 0 {
            // The driver says nothing if it cannot unpack a transaction, and goes on to the next.
            let left = self.packed_bytes.checked_sub(size).filter(|_| header.log_pos() == 0);
            self.packed_bytes =
                left.ok_or_else(|| unexpected("a damaged compressed transaction"))?;
            return Ok(true);
        }
        verify_checksum(event)?;
        match header.event_type_raw() {
            HEARTBEAT | HEARTBEAT_V2 => {
                self.is_live = true;
                return Ok(true);
            }
            ROTATE => {
                let next = next_place(event).ok_or_else(|| unexpected("a malformed rotation"))?;
                // After a reset the server leaves the deleted file for the one after its namesake,
                // which would go unread. The next start finds out whether the position is lost.
                let is_made_up = header.flags_raw() & ARTIFICIAL != 0;
                if self.is_live && is_made_up && next.file != self.place.file {
                    return Err(Code::SourceUnavailable.because(
                        "MySQL left a file unfinished, as it does when its log is reset",
                    ));
                }
                self.place = next;
                return Ok(false);
            }
            // A dump that starts inside a file is first sent a copy of the file's first event.
            FORMAT_DESCRIPTION if self.place.offset > FIRST_OFFSET => return Ok(false),
            TRANSACTION_PAYLOAD => {
                let payload = event.read_event::<TransactionPayloadEvent<'_>>();
                let payload =
                    payload.map_err(|_| unexpected("a damaged compressed transaction"))?;
                self.packed_bytes = payload.uncompressed_size();
            }
            _ => {}
        }
        let end = self.place.offset.saturating_add(size);
        if end as u32 != header.log_pos() {
            return Err(unexpected("an event that does not follow the one before it"));
        }
        self.last_start = std::mem::replace(&mut self.place.offset, end);
        Ok(true)
    }
}

fn next_place(rotation: &Event) -> Option<Place> {
    let mut body = Cursor(rotation.data());
    Some(Place { offset: body.number(8)?, file: str::from_utf8(body.0).ok()?.to_owned() })
}

fn verify_checksum(event: &Event) -> Result<()> {
    const CRC32: BinlogChecksumAlg = BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32;
    let has_checksum = event.footer().get_checksum_alg() == Ok(Some(CRC32))
        && event.header().event_size() as usize > BinlogEventHeader::LEN + event.data().len();
    if has_checksum && event.checksum() != Some(event.calc_checksum(CRC32).to_le_bytes()) {
        return Err(unexpected("an event whose checksum is wrong").fix(
            "If this happens again at the same place, the file is damaged: check it with \
             `mysqlbinlog --verify-binlog-checksum`.",
        ));
    }
    Ok(())
}
