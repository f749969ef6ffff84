//! `MySQLCdcStreamSrc`: an optional full load, then the changes that follow it.
//!
//! The log holds whole transactions in commit order, so a position is the place where one ends.
//! MySQL keeps nothing for a reader, and nothing is acknowledged. It also lets a reader start at any
//! place of any log, so a position carries two proofs beside the place:
//!
//! - A *landmark*, the start and time of the last transaction. A reader starts there, and so finds
//!   out if the file has been replaced by another of the same name.
//! - The GTIDs read so far. When the file is gone, or the server is another, they show whether
//!   all that is missing had been read, and where to go on.
//!
//! A new stream learns both by reading from the top of a file to its starting place. Asking the
//! server would not do: `gtid_executed` lags behind the log while transactions commit.

mod bookmark;
mod changes;
mod deferred;
mod effects;
mod follow;
mod layout;
mod load;
mod lookout;
mod prerequisites;
mod server;
mod settings;
mod snapshot;
mod start;
mod table;
mod tap;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use prerequisites::check;
use serde_json::Value;
use tabletide_common::descriptor::StreamSourceInfo;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::change::{self, lost_position};
use tabletide_connector::{Output, ReadRequest, SourceEvent};
use xxhash_rust::xxh3::xxh3_128;

use self::bookmark::Bookmark;
use self::server::{Server, only};
use self::settings::Settings;
use self::table::Table;
use crate::binlog::dump::Replica;
use crate::binlog::gtid::Uuid;
use crate::endpoint::{Endpoint, Session};
use crate::types::Decoder;

pub(crate) const CLASS: &str = "MySQLCdcStreamSrc";

type Outbox = change::Outbox<Decoder, Bookmark>;

pub(crate) fn describe(settings: &Value) -> Result<StreamSourceInfo> {
    Ok(Settings::parse(settings)?.shared.info())
}

pub(crate) async fn read(request: ReadRequest, output: Output) -> Result<()> {
    let settings = Settings::parse(&request.settings)?;
    let endpoint = Endpoint::parse(request.connection.expose())?;
    let mut session = endpoint.connect().await?;
    let server = within(endpoint.read_timeout, Server::read(&mut session)).await?;
    let reader = Arc::new(Reader {
        tables: Table::all(&settings.shared.tables, &endpoint, &server)?,
        replica: replica(&request.key, endpoint.server_id),
        stream_flags: request.stream_flags.clone(),
        endpoint,
        server,
        settings,
        output,
    });
    let follower = start::start(&reader, session, &request).await?;
    follower.follow(lookout::Lookout::start(reader.clone(), request.feedback)).await
}

/// What every phase of one reader needs.
struct Reader {
    endpoint: Endpoint,
    server: Server,
    replica: Replica,
    settings: Settings,
    /// By slot.
    tables: Vec<Table>,
    stream_flags: String,
    output: Output,
}

impl Reader {
    /// Another connection to the same server.
    async fn connect(&self) -> Result<Session> {
        let mut session = self.endpoint.connect().await?;
        let uuid: String = only(self.patiently(session.rows("SELECT @@server_uuid")).await?)?;
        if uuid != self.server.uuid() {
            return Err(Code::SourceUnavailable
                .because(format!("another server now answers at {}", self.endpoint))
                .fix(
                    "If that address spreads connections over several servers, name one of them.",
                ));
        }
        Ok(session)
    }

    async fn patiently<T, E: Into<Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        within(self.endpoint.read_timeout, work).await
    }

    fn lost(&self, cause: impl Into<String>) -> Error {
        expiring(lost_position(cause, &self.stream_flags))
    }

    async fn note(&self, line: String) -> Result<()> {
        self.output.send(SourceEvent::Note(line)).await
    }

    async fn warn(&self, warning: String) -> Result<()> {
        self.output.send(SourceEvent::Warning(warning)).await
    }
}

/// The advice that all sources share counts on the log being kept.
fn expiring(mut error: Error) -> Error {
    error.fix.push_str(" MySQL keeps it only for binlog_expire_logs_seconds.");
    error
}

/// The same for every start of one stream, so that the server drops what an earlier one left. The
/// made-up `server_id` is far above those that people choose.
fn replica(key: &str, server_id: Option<u32>) -> Replica {
    let hash = xxh3_128(key.as_bytes());
    Replica { server_id: server_id.unwrap_or(hash as u32 | 1 << 31), uuid: Uuid(hash) }
}

async fn within<T, E: Into<Error>>(
    patience: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    tokio::time::timeout(patience, work).await.map_err(|_| silence(patience))?.map_err(Into::into)
}

fn silence(patience: Duration) -> Error {
    Code::SourceUnavailable
        .because(format!("MySQL has sent nothing for {} s", patience.as_secs()))
        .fix("Check the server and the network. The connection's net-read-timeout sets this limit.")
}
