//! Opens the log at a place, and says what its failures mean for the stream.

use mysql_async::binlog::events::Event;
use tabletide_common::{Code, Error, Result};

use super::Reader;
use crate::binlog::dump::Dump;
use crate::binlog::event::Meaning;
use crate::binlog::place::{Landmark, Place};
use crate::failure::Failure;

const CANNOT_READ_LOG: u16 = 1236;

impl Reader {
    /// A dump whose next event is the one at `place`.
    pub(super) async fn open(&self, place: &Place) -> Result<Dump> {
        let session = self.connect().await?;
        let mut dump = self.patiently(Dump::open(session, self.replica, place)).await?;
        self.skip_to(&mut dump, place).await?;
        Ok(dump)
    }

    /// A dump that has just read the landmark's event.
    pub(super) async fn open_after(&self, landmark: &Landmark) -> Result<Dump> {
        let mut dump = self.open(&landmark.place).await?;
        let time = self.next_event(&mut dump).await.and_then(|event| match Meaning::of(&event)? {
            Meaning::FileStart(time) | Meaning::TransactionStart(_, time) => Ok(Some(time)),
            _ => Ok(None),
        });
        match time {
            Ok(Some(time)) if time == landmark.time => Ok(dump),
            Err(error) if error.code != Code::SourceProtocol => Err(error),
            _ => Err(self.replaced(&landmark.place)),
        }
    }

    pub(super) async fn skip_to(&self, dump: &mut Dump, place: &Place) -> Result<()> {
        while dump.place().is_before(place) || !dump.is_between_events() {
            if matches!(Meaning::of(&self.next_event(dump).await?)?, Meaning::Heartbeat) {
                break;
            }
        }
        if dump.place() == place { Ok(()) } else { Err(self.replaced(place)) }
    }

    pub(super) async fn next_event(&self, dump: &mut Dump) -> Result<Event> {
        self.patiently(async { dump.next().await.map_err(|failure| self.explain(failure)) }).await
    }

    pub(super) fn explain(&self, failure: Failure) -> Error {
        // The same number says that a later reader of this stream has taken over.
        match failure.is(CANNOT_READ_LOG) && !failure.error.cause.contains("same server_uuid") {
            true => self.lost(failure.error.cause),
            false => failure.error,
        }
    }

    pub(super) fn replaced(&self, place: &Place) -> Error {
        self.lost(format!(
            "the binary log no longer holds what the stream read at {place}: it has been reset, \
             cut short or replaced"
        ))
    }
}
