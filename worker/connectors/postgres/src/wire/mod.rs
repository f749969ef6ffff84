//! Our own Postgres client, for what tokio-postgres cannot do (replication), or does with too
//! much work for each row (`COPY`, and large results).

mod cursor;
mod frames;
mod login;
mod statement;

use std::io;
use std::time::Duration;

use bytes::BytesMut;
pub(crate) use cursor::Cursor;
pub(crate) use frames::{Flow, Frame, notice_field, silence};
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::frontend;
use tabletide_common::{Code, Context, Result};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio_postgres::error::SqlState;

use crate::endpoint::Endpoint;
use crate::failure::{Failure, unexpected};

/// How long a command may stay silent. Making a slot waits for every open transaction, and a
/// load for locks, so this is long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(600);
/// Older servers would refuse a login that names these.
const LIFT_TIMEOUTS: &str = "SELECT set_config(name, '0', false) FROM pg_settings
                             WHERE name IN ('idle_session_timeout', 'transaction_timeout')";

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

pub(crate) type Frames = frames::Frames<ReadHalf<Box<dyn Socket>>>;

/// After an error from the server it can be used again from the next `ReadyForQuery` on.
pub(crate) struct Session {
    pub(crate) frames: Frames,
    pub(crate) writer: Writer,
}

impl Session {
    /// An ordinary connection, for a user's own SQL.
    pub(crate) async fn connect_plain(endpoint: &Endpoint) -> Result<Self> {
        let endpoint = endpoint.for_users_sql();
        Ok(endpoint.connect(|encryption| login::open(&endpoint, encryption, false)).await?)
    }

    /// A replication connection, which also runs SQL that has no parameters.
    pub(crate) async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let session = endpoint.connect(|encryption| login::open(endpoint, encryption, true)).await;
        let mut session = session.map_err(|failure| {
            if failure.is(&SqlState::INSUFFICIENT_PRIVILEGE) {
                let role = escape_identifier(&endpoint.user);
                let database = escape_identifier(&endpoint.database);
                failure.error.fix(format!(
                    "Run: ALTER ROLE {role} REPLICATION; GRANT CONNECT ON DATABASE {database} TO {role};"
                ))
            } else if failure.is(&SqlState::TOO_MANY_CONNECTIONS) {
                failure.error.fix("Raise max_wal_senders and restart Postgres, or end a connection.")
            } else {
                failure.error
            }
        })?;
        session.query(LIFT_TIMEOUTS).await?;
        Ok(session)
    }

    /// An ordinary connection, with the settings of a replication connection.
    pub(crate) async fn connect_beside(endpoint: &Endpoint) -> Result<Self, Failure> {
        let mut session =
            endpoint.connect(|encryption| login::open(endpoint, encryption, false)).await?;
        session.query(LIFT_TIMEOUTS).await?;
        Ok(session)
    }

    fn new(socket: Box<dyn Socket>) -> Self {
        let (reader, writer) = tokio::io::split(socket);
        Self { frames: Frames::new(reader), writer: Writer(writer) }
    }

    /// Runs a command, and returns its rows as text, with null as empty.
    pub(crate) async fn query(&mut self, command: &str) -> Result<Vec<Vec<String>>, Failure> {
        self.writer.send(|out| frontend::query(command, out)).await?;
        let mut rows = Vec::new();
        loop {
            let frame = self.frames.next(PATIENCE).await?;
            match frame.tag {
                b'D' => rows.push(text_row(Cursor(frame.body))?),
                b'Z' => return Ok(rows),
                _ => {}
            }
        }
    }

    /// The first `N` columns of a command's only row.
    pub(crate) async fn query_row<const N: usize>(
        &mut self,
        command: &str,
    ) -> Result<[String; N], Failure> {
        let mut row = self.query(command).await?.pop().unwrap_or_default();
        row.truncate(N);
        Ok(row.try_into().map_err(|_| unexpected("too short an answer"))?)
    }

    /// Of its server process.
    pub(crate) async fn pid(&mut self) -> Result<i32, Failure> {
        let [pid] = self.query_row("SELECT pg_backend_pid()").await?;
        Ok(pid.parse().context(Code::SourceProtocol, "the process id")?)
    }

    /// Runs a command that answers with a flow of `CopyData`, and waits for the flow to begin.
    pub(crate) async fn start_copy(&mut self, command: &str) -> Result<(), Failure> {
        self.writer.send(|out| frontend::query(command, out)).await?;
        while !matches!(self.frames.next(PATIENCE).await?.tag, b'H' | b'W') {}
        Ok(())
    }

    pub(crate) async fn skip_to(&mut self, tag: u8) -> Result<(), Failure> {
        while self.frames.next(PATIENCE).await?.tag != tag {}
        Ok(())
    }
}

fn text_row(mut row: Cursor<'_>) -> Result<Vec<String>> {
    (0..row.u16()?)
        .map(|_| Ok(String::from_utf8_lossy(row.nullable()?.unwrap_or_default()).into_owned()))
        .collect()
}

pub(crate) struct Writer(WriteHalf<Box<dyn Socket>>);

impl Writer {
    pub(crate) async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.0.write_all(&message).await?;
        self.0.flush().await
    }
}
