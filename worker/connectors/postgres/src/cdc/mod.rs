//! `PostgresCdcStreamSrc`: an optional full load, then the changes that follow it.
//!
//! A position P means: every transaction whose commit record begins before P has been sent, and no
//! other. That is how Postgres itself reads the LSN of `START_REPLICATION`, so resuming needs no
//! filter of ours, and the LSNs of single changes, which interleave and repeat, play no part. Three
//! things are such positions: the end of a commit record, the LSN in a keepalive between
//! transactions, and the point at which a new slot's snapshot was taken.
//!
//! Postgres is only ever told a position that the catalog has logged, so the slot never passes the
//! stored position. If it has, someone else moved it. Postgres would then start at the slot's
//! position without a word, so that is checked first, and again once we hold the slot.

mod backlog;
mod bookmark;
pub(crate) mod changes;
mod continuity;
mod drift;
mod follow;
mod guard;
mod holder;
mod layout;
mod load;
mod lookout;
mod partitions;
pub(crate) mod pgoutput;
mod prerequisites;
mod start;
mod status;
mod stream;
mod stripes;
mod system;

use std::sync::Arc;

pub(crate) use prerequisites::check;
use tabletide_common::{Error, Result};
use tabletide_connector::change::{self, lost_position};
use tabletide_connector::{Output, ReadRequest, SourceEvent};

use self::bookmark::Bookmark;
use self::guard::Guard;
use self::holder::Signature;
use crate::catalog::Catalog;
use crate::catalog::server::Server;
use crate::endpoint::Endpoint;
use crate::settings::Settings;
use crate::types::Decoder;
use crate::wire::Session;

type Outbox = change::Outbox<Decoder, Guard>;

/// What every phase of one reader needs.
struct Reader {
    endpoint: Arc<Endpoint>,
    catalog: Catalog,
    server: Server,
    settings: Settings,
    signature: Signature,
    stream_flags: String,
    /// [`ReadRequest::published`].
    published: Vec<bool>,
    output: Output,
}

impl Reader {
    fn lost(&self, cause: impl Into<String>) -> Error {
        lost_position(cause, &self.stream_flags)
    }

    async fn note(&self, line: String) -> Result<()> {
        self.output.send(SourceEvent::Note(line)).await
    }

    async fn warn(&self, warning: String) -> Result<()> {
        self.output.send(SourceEvent::Warning(warning)).await
    }

    /// Says that rows of the source may differ from those published, and how to mend that.
    async fn warn_of_unseen(&self, what: String) -> Result<()> {
        self.warn(format!(
            "{what}. Postgres sends no changes for that. Load the tables anew, with \
             start_from=\"full\" and `tdk fn update --reset-stage {}`.",
            self.stream_flags
        ))
        .await
    }
}

pub(crate) async fn read(request: ReadRequest, output: Output) -> Result<()> {
    let ReadRequest {
        key,
        epoch,
        stream_flags,
        connection,
        settings,
        position,
        former_position,
        published,
        feedback,
    } = request;
    let settings = Settings::parse(&settings)?;
    let stored = position.as_ref().map(Bookmark::read).transpose()?;
    let endpoint = Arc::new(Endpoint::parse(connection.expose())?);
    // Our own client goes first, because it explains a failed login best.
    let signature = Signature::new(&key, epoch);
    let session = Session::connect(&signature.on(&endpoint)).await?;
    let catalog = Catalog::new(endpoint.clone());
    let server = Server::read(&catalog).await?;
    server.check_version()?;
    server.check_wal_level()?;
    let reader = Arc::new(Reader {
        endpoint,
        catalog,
        server,
        settings,
        signature,
        stream_flags,
        published,
        output,
    });
    let started = match &stored {
        Some(stored) => start::resume(&reader, session, stored).await?,
        None => {
            // A reset is also the way out of a position that cannot be read.
            let former = former_position.and_then(|former| Bookmark::read(&former).ok());
            start::begin(&reader, session, former.as_ref()).await?
        }
    };
    let logged = stored.map(|stored| stored.lsn()).unwrap_or_default();
    follow::follow(&reader, started, logged, feedback).await
}
