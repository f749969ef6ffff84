//! The contract between a stream source and the worker that stages its rows.
//!
//! A source sends rows and *safe points*. A safe point says: the rows sent so far are exactly the
//! source's changes up to this position. The worker closes batches only there, and a restarted
//! reader is given the last safe point that the catalog logged. So a source need remember nothing,
//! provided that it never lets the outside system forget more than [`Feedback::logged`].

use serde_json::Value;
use tabletide_common::ids::Epoch;
use tabletide_common::{Code, Result, Secret, Timestamp};
use tokio::sync::{mpsc, watch};

use crate::Chunk;

pub struct ReadRequest {
    /// Stands for this stream of this catalog, and is never used for another.
    pub key: String,
    /// Higher for each later reader of it.
    pub epoch: Epoch,
    /// `--coll C --name N`, for errors that name a command.
    pub stream_flags: String,
    pub connection: Secret<Value>,
    /// Has passed `Descriptor::check_stream_source`.
    pub settings: Value,
    /// Where to go on from. `None` for a new or reset stream.
    pub position: Option<Position>,
    /// Where a stream that was reset had been. Its changes must sort after those up to there.
    pub former_position: Option<Position>,
    /// Per slot: whether this stream has published the table before, so a load starts with `t`.
    pub published: Vec<bool>,
    pub feedback: watch::Receiver<Feedback>,
}

/// What the worker tells a running source.
#[derive(Clone, Debug, Default)]
pub struct Feedback {
    /// The newest position that the catalog has logged. Only this may be acknowledged.
    pub logged: Option<Position>,
    /// Rises when someone waits for all that the source holds now; see [`SafePoint::caught_up`].
    pub catch_up: u64,
}

/// A place in a source's log, with whatever proves that it is still the same log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// Stored in the catalog, so every later release of the connector must read it.
    pub encoded: Vec<u8>,
    /// For people, such as `0/16B3748`.
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct SafePoint {
    pub position: Position,
    /// The source has sent all that it held when it saw this value of [`Feedback::catch_up`].
    pub caught_up: u64,
    /// The outside system waits for an acknowledgement, as when it shuts down: log this soon.
    pub wants_ack: bool,
}

/// How far behind a reader is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// The commit time of the last transaction read; `None` when nothing is left to read.
    pub behind_since: Option<Timestamp>,
    /// How much log the source keeps for this reader's sake, if it can tell.
    pub retained_bytes: Option<u64>,
}

#[derive(Clone, Debug)]
pub enum SourceEvent {
    /// A full load begins. It sends `Partial` rows, at least one chunk a slot even if that is
    /// empty, and ends with the next `Safe`, which closes the batch.
    LoadStarted,
    /// Rows of a load, or of a transaction too large to hold. They are dropped if the reader ends
    /// before the next `Safe`. Rows of earlier, complete transactions go in a `Safe` first.
    Partial(Vec<Chunk>),
    /// The rest of the rows up to a safe point: often those of many transactions, and none on an
    /// idle source. A source sends one as soon as it has a position, before any change.
    Safe(Vec<Chunk>, SafePoint),
    /// A `Safe` after which the source has nothing more. The reader is then stopped.
    Last(Vec<Chunk>, SafePoint),
    Progress(Progress),
    /// Which pass a scan is in, and how much of it is read, from 0 to 1.
    Pass {
        number: u64,
        progress: f64,
    },
    /// Shown with the stream until it is reset. Says the way out; repeats are shown once.
    Warning(String),
    /// The reader is about to fail on one bad message, and has sent a `Safe` for all before it.
    /// `tdk stream skip` moves the stream to `past`, with a warning that names `what`.
    Skippable {
        past: Position,
        what: String,
    },
    /// A line for the stream's log.
    Note(String),
}

/// Where a source sends its events. Bounded: a slow store slows the reader.
#[derive(Clone)]
pub struct Output(mpsc::Sender<SourceEvent>);

impl Output {
    /// Enough for decoding and encoding to overlap; each event may hold megabytes.
    const CAPACITY: usize = 4;

    pub fn channel() -> (Self, mpsc::Receiver<SourceEvent>) {
        let (sender, receiver) = mpsc::channel(Self::CAPACITY);
        (Self(sender), receiver)
    }

    /// May wait for minutes, so keepalives need a task of their own.
    pub async fn send(&self, event: SourceEvent) -> Result<()> {
        self.0.send(event).await.map_err(|_| Code::Cancelled.because("the stream was stopped"))
    }
}
