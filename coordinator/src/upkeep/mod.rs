//! Background work on tables: compaction, expiry and the collector.

mod collector;
mod compaction;
mod expiry;

use std::sync::Arc;
use std::time::Duration;

use tabletide_common::Result;
use tabletide_table::Store;
use tokio::time::Instant;

pub(crate) use self::compaction::compact_continuously;
use crate::actor::Handle;
use crate::log::Checkpoints;
use crate::read::Archive;

/// However large the store, a survey is followed by this many times its length in rest. Deleting
/// earns no rest, or the collector would fall ever further behind a busy stream.
const REST_FACTOR: u32 = 10;

pub(crate) struct Upkeep {
    pub handle: Handle,
    pub archive: Arc<Archive>,
    pub store: Store,
    pub checkpoints: Checkpoints,
    pub every: Duration,
    /// How long a file outlives its last reference.
    pub grace: Duration,
}

impl Upkeep {
    pub(crate) async fn run(self) -> Result<()> {
        let mut collector = collector::Collector::default();
        let mut rest = self.every;
        loop {
            tokio::time::sleep(rest).await;
            let began = Instant::now();
            if let Err(error) = expiry::expire(&self).await {
                tracing::warn!("cannot expire versions: {error}");
            }
            let ripe = collector.survey(&self).await;
            rest = self.every.max(began.elapsed() * REST_FACTOR);
            if let Err(error) = async { collector.sweep(&self, ripe?).await }.await {
                tracing::warn!("cannot collect unused files: {error}");
            }
        }
    }
}
