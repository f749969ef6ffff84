//! The log as the server sends it to a replica.

use std::time::Duration;

use futures::StreamExt;
use mysql_async::binlog::events::Event;
use mysql_async::{BinlogStream, BinlogStreamRequest};
use tabletide_common::{Code, Result};

use super::gtid::Uuid;
use super::place::{FIRST_OFFSET, Place};
use super::track::Track;
use crate::endpoint::Session;
use crate::failure::Failure;

const HEARTBEAT_PERIOD: Duration = Duration::from_millis(500);

/// Who reads. The server ends an earlier connection with the same `uuid`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Replica {
    pub(crate) server_id: u32,
    pub(crate) uuid: Uuid,
}

pub(crate) struct Dump {
    stream: BinlogStream,
    track: Track,
}

impl Dump {
    /// A request has 32 bits for its offset, so past those the dump starts at the top of the file.
    pub(crate) async fn open(
        mut session: Session,
        Replica { server_id, uuid }: Replica,
        from: &Place,
    ) -> Result<Self, Failure> {
        let period = HEARTBEAT_PERIOD.as_nanos();
        let settings = format!(
            "SET @source_heartbeat_period = {period}, @master_heartbeat_period = {period}, \
             @replica_uuid = '{uuid}', @slave_uuid = '{uuid}'"
        );
        session.run(&settings).await?;
        let offset = u32::try_from(from.offset).map_or(FIRST_OFFSET, u64::from);
        let request = BinlogStreamRequest::new(server_id)
            .with_hostname(b"tabletide")
            .with_filename(from.file.as_bytes())
            .with_pos(offset);
        let stream = session.into_inner().get_binlog_stream(request).await?;
        Ok(Self { stream, track: Track::new(Place { file: from.file.clone(), offset }) })
    }

    pub(crate) fn place(&self) -> &Place {
        &self.track.place
    }

    pub(crate) fn start_of_last_event(&self) -> Place {
        Place { file: self.place().file.clone(), offset: self.track.last_start }
    }

    /// Whether the last event was the last one at its place.
    pub(crate) fn is_between_events(&self) -> bool {
        self.track.packed_bytes == 0
    }

    /// The next event of the log, or a heartbeat. Loses nothing if it is cancelled.
    pub(crate) async fn next(&mut self) -> Result<Event, Failure> {
        loop {
            let event = self.stream.next().await.ok_or_else(|| {
                Code::SourceUnavailable
                    .because("MySQL ended the stream, as it does when it shuts down")
            })??;
            let admitted = self.track.admit(&event);
            if admitted.map_err(|error| error.about(format!("at {}", self.place())))? {
                return Ok(event);
            }
        }
    }
}
