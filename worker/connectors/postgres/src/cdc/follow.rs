//! Takes the slot, and runs the tasks that read it for as long as the connection lasts.

use std::sync::Arc;
use std::time::Duration;

use postgres_protocol::escape::escape_identifier;
use tabletide_common::{Error, Result};
use tabletide_connector::Feedback;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio_postgres::error::SqlState;

use super::bookmark::Bookmark;
use super::changes::Changes;
use super::continuity::{check_log, check_slot};
use super::holder::wait_for_slot;
use super::lookout::Lookout;
use super::start::Started;
use super::status::Status;
use super::stream::Stream;
use super::system::System;
use super::{Reader, backlog};
use crate::catalog::slot::Slot;
use crate::failure::Failure;
use crate::lsn::Lsn;
use crate::wire::Session;

/// A server that is busy decoding answers within half of `wal_sender_timeout`. It gets all of
/// that, and this besides.
const SILENCE: Duration = Duration::from_secs(30);

/// `logged` is what the catalog held when the reader started, or zero.
pub(super) async fn follow(
    reader: &Arc<Reader>,
    Started { mut session, outbox, tables, load }: Started,
    logged: Lsn,
    feedback: watch::Receiver<Feedback>,
) -> Result<()> {
    let lookout = Lookout::new(reader.clone(), outbox.bookmark().clone(), &tables);
    let changes = Changes::new(reader, tables).await?;
    let backlog = match load {
        None => backlog::extent(reader, outbox.bookmark().lsn(), logged).await?,
        Some(_) => None,
    };
    let requested = Arc::new(Notify::new());
    let mut stream = Stream::new(reader, outbox, changes, load, requested.clone());

    let read = async {
        if let Some(end) = backlog {
            backlog::read(reader, session, &mut stream, end).await?;
            session = connect_again(reader, stream.outbox.bookmark()).await?;
        }
        let Session { frames, writer } =
            take_slot(reader, session, stream.outbox.bookmark()).await?;
        let (looked, looks) = mpsc::channel(1);
        let sender_timeout = reader.server.sender_timeout;
        let mut tasks = JoinSet::new();
        tasks.spawn(lookout.run(feedback.clone(), looked));
        tasks.spawn(Status { writer, logged, feedback, requested, sender_timeout }.run());

        stream.outbox.send_safe().await?;
        stream.read(frames, looks, SILENCE + sender_timeout).await
    };
    let Err(failure) = read.await;
    if stream.outbox.due().is_some() {
        stream.outbox.send_safe().await?;
    }
    Err(explain(reader, failure))
}

async fn connect_again(reader: &Reader, bookmark: &Bookmark) -> Result<Session> {
    let mut session = Session::connect(&reader.signature.on(&reader.endpoint)).await?;
    check_log(reader, &System::identify(&mut session).await?, bookmark)?;
    Ok(session)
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
                session = connect_again(reader, bookmark).await?;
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
