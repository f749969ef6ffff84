//! Makes the catalog durable: a log of records, cut short now and then by a checkpoint.

mod checkpoint;
pub(crate) mod codec;
mod embedded;
mod etcd;
mod journal;
mod load;
mod restore;
mod stored;

use async_trait::async_trait;
use bytes::Bytes;
use tabletide_common::Result;

pub(crate) use checkpoint::{Checkpointer, Checkpoints};
pub use embedded::EmbeddedLog;
pub(crate) use etcd::EtcdLog;
pub(crate) use journal::Journal;
pub(crate) use load::load;
pub use restore::Restoration;
pub(crate) use restore::incarnation;
pub use stored::StoredCheckpoint;

/// An ordered, fenced log of opaque records, numbered from 1.
///
/// A write names the writer's term, and is refused, in the same transaction, once a higher term
/// has written. So a coordinator that has been replaced changes nothing, however late it wakes.
#[async_trait]
pub(crate) trait Log: Send + Sync {
    async fn read(&self) -> Result<LogContents>;

    /// Durable on return. Refused unless `first` is the number that comes next.
    async fn append(&self, term: u64, first: u64, records: Vec<Bytes>) -> Result<()>;

    /// Replaces the base, and drops the records up to and including `through`. The next
    /// record's number is above `through`.
    async fn cut(&self, term: u64, base: Bytes, through: u64) -> Result<()>;

    /// Fails once another coordinator may have taken over.
    async fn check_lead(&self) -> Result<()>;
}

#[derive(Default)]
pub(crate) struct LogContents {
    /// What the records follow on from. `None` in a new log.
    pub base: Option<Bytes>,
    /// With their numbers, in order.
    pub records: Vec<(u64, Bytes)>,
    /// The number of the last record that was written, so that a lost end shows.
    pub last: u64,
}
