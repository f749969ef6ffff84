//! Reads the replication stream, for as long as it lasts.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use postgres_protocol::escape::escape_identifier;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::Feedback;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_postgres::error::SqlState;

use super::Reader;
use super::bookmark::{Bookmark, System};
use super::changes::Changes;
use super::drift::Watch;
use super::lookout::{Finding, look_out};
use super::outbox::Outbox;
use super::pgoutput::Message;
use super::start::{Started, check_log, check_slot, wait_for_slot};
use super::status::Status;
use crate::catalog::slot::Slot;
use crate::failure::Failure;
use crate::lsn::Lsn;
use crate::wire::{Flow, Frames, Session, silence};

/// A server that is busy decoding answers within half of `wal_sender_timeout`. It gets all of
/// that, and this besides.
const SILENCE: Duration = Duration::from_secs(30);

/// `logged` is what the catalog held when the reader started, or zero.
pub(super) async fn follow(
    reader: &Arc<Reader>,
    Started { session, bookmark, tables }: Started,
    logged: Lsn,
    feedback: watch::Receiver<Feedback>,
) -> Result<()> {
    let mut outbox = Outbox::new(reader.output.clone(), bookmark.clone(), tables.len());
    let watch = Watch::new(&tables, bookmark.shapes.clone());
    let changes = Changes::new(reader, tables).await?;
    let Session { frames, writer } = take_slot(reader, session, &bookmark).await?;

    let requested = Arc::new(Notify::new());
    let (found, findings) = mpsc::channel(1);
    let sender_timeout = reader.server.sender_timeout;
    let mut tasks = JoinSet::new();
    tasks.spawn(look_out(reader.clone(), watch, feedback.clone(), found));
    tasks.spawn(
        Status { writer, logged, feedback, requested: requested.clone(), sender_timeout }.run(),
    );

    outbox.send_safe().await?;
    let mut stream = Stream { changes, outbox, requested };
    let Err(failure) = stream.read(frames, findings, SILENCE + sender_timeout).await;
    if stream.outbox.due().is_some() {
        stream.outbox.send_safe().await?;
    }
    Err(explain(reader, failure))
}

/// Starts replication, waiting for any earlier reader of the slot to go.
async fn take_slot(reader: &Reader, mut session: Session, bookmark: &Bookmark) -> Result<Session> {
    let (slot, lsn) = (&reader.settings.slot, bookmark.lsn());
    // A list of identifiers in a literal, in which a backslash is an ordinary character.
    let publication = escape_identifier(&reader.settings.publication).replace('\'', "''");
    let command = format!(
        "START_REPLICATION SLOT \"{slot}\" LOGICAL {lsn} \
         (proto_version '1', publication_names '{publication}')"
    );
    loop {
        wait_for_slot(reader).await?;
        match session.start_copy(&command).await {
            Err(failure) if failure.is(&SqlState::OBJECT_IN_USE) => {
                session = Session::connect(&reader.endpoint).await?;
                check_log(reader, &System::identify(&mut session).await?, bookmark)?;
            }
            started => {
                check_slot(reader, Slot::read(&reader.catalog, slot).await?.as_ref(), lsn)?;
                return started.map(|()| session).map_err(|failure| explain(reader, failure));
            }
        }
    }
}

fn explain(reader: &Reader, failure: Failure) -> Error {
    // A part of the log is gone, or the publication did not exist when a change was made.
    if failure.is(&SqlState::UNDEFINED_FILE) || failure.is(&SqlState::UNDEFINED_OBJECT) {
        return reader.lost(failure.error.cause);
    }
    failure.error
}

struct Stream<'a> {
    changes: Changes<'a>,
    outbox: Outbox,
    /// Makes the status task answer the server.
    requested: Arc<Notify>,
}

impl Stream<'_> {
    async fn read(
        &mut self,
        mut frames: Frames,
        mut findings: mpsc::Receiver<Finding>,
        patience: Duration,
    ) -> Result<Infallible, Failure> {
        // Counted across turns of the loop, and only while waiting for the socket.
        let mut silent = Duration::ZERO;
        loop {
            while let Some(frame) = frames.buffered()? {
                match frame.tag {
                    b'd' => self.handle(frame.body).await?,
                    b'c' | b'C' => {
                        let cause = "Postgres ended the stream, as it does when it shuts down";
                        return Err(Code::SourceUnavailable.because(cause).into());
                    }
                    _ => {}
                }
            }
            if self.outbox.due().is_some_and(|due| due <= Instant::now()) {
                self.outbox.send_safe().await?;
            }
            if silent > patience {
                return Err(silence(patience).into());
            }
            let began = Instant::now();
            tokio::select! {

                Some(finding) = findings.recv() => self.outbox.take_in(finding),
                filled = frames.fill(Flow::Unbuffered, patience) => {
                    filled?;
                    silent = Duration::ZERO;
                    continue;
                }
                Some(()) = OptionFuture::from(self.outbox.due().map(sleep_until)) => {}
            }
            silent += began.elapsed();
        }
    }

    async fn handle(&mut self, body: &[u8]) -> Result<()> {
        let Self { changes, outbox, requested } = self;
        match Message::parse(body)? {
            Message::Keepalive { lsn, wants_reply } => {
                outbox.keepalive(lsn, wants_reply);
                if wants_reply {
                    requested.notify_one();
                }
            }
            Message::Begin { commit_lsn, committed_at, xid } => {
                outbox.begin(xid, commit_lsn, committed_at);
            }
            Message::Commit { end_lsn } => outbox.commit(end_lsn).await?,
            Message::Relation(relation) => changes.describe(relation, &mut outbox.buffer).await?,
            Message::Change(oid, change) => {
                changes.append(oid, change, body.len(), &mut outbox.buffer)?;
            }
            Message::Truncate(oids) => changes.truncate(&oids, &mut outbox.buffer)?,
            Message::Remark => {}
        }
        if outbox.buffer.open_is_full() {
            outbox.send_partial().await?;
        }
        Ok(())
    }
}
