//! Background work on tables: compaction, expiry and the collector.

mod collector;
mod compaction;
mod expiry;
mod mark;
mod trash;

use std::sync::Arc;
use std::time::Duration;

use tabletide_common::{Result, layout};
use tabletide_table::Store;
use tokio::time::Instant;

pub(crate) use self::collector::{Collector, Snapshot};
pub(crate) use self::compaction::compact_continuously;
pub(crate) use self::mark::mark;
use self::trash::Trash;
#[cfg(test)]
pub(crate) use self::{
    compaction::{Untidy, next_untidy},
    expiry::expiry,
};
use crate::actor::Handle;
use crate::log::{Checkpoints, Log};
use crate::read::Archive;

/// However large the store, a survey is followed by this many times its length in rest. Deleting
/// earns no rest, or the collector would fall ever further behind a busy stream.
const REST_FACTOR: u32 = 10;

pub(crate) struct Upkeep {
    pub handle: Handle,
    pub archive: Arc<Archive>,
    pub log: Arc<dyn Log>,
    pub store: Store,
    pub checkpoints: Checkpoints,
    pub every: Duration,
    /// How long a file outlives its last reference.
    pub grace: Duration,
    pub keep_checkpoints: Duration,
}

impl Upkeep {
    pub(crate) async fn run(self) -> Result<()> {
        self.handle.until(|scheduler| (!scheduler.catalog().is_paused()).then_some(())).await?;
        let (mut collector, mut trash) = (Collector::new(self.grace), None);
        let mut rest = self.every;
        loop {
            tokio::time::sleep(rest).await;
            let began = Instant::now();
            if let Err(error) = expiry::expire(&self).await {
                tracing::warn!("cannot expire versions: {error}");
            }
            let collect = async {
                let trash = match &mut trash {
                    Some(trash) => trash,
                    None => trash.insert(Trash::open(&self).await?),
                };
                let surveyed = self.survey(&mut collector, trash).await;
                rest = self.every.max(began.elapsed() * REST_FACTOR);
                let (ripe, sequence) = surveyed?;
                trash.add(&ripe, sequence).await?;
                trash.empty().await
            };
            if let Err(error) = collect.await {
                tracing::warn!("cannot collect unused files: {error}");
            }
        }
    }

    /// The files that the catalog has done with, and the record from which that holds.
    async fn survey(
        &self,
        collector: &mut Collector,
        trash: &Trash<'_>,
    ) -> Result<(Vec<String>, u64)> {
        let settled_at = collector.settled_at();
        let snapshot = self.handle.ask(move |scheduler| Ok(Snapshot::after(settled_at, scheduler)));
        let Some(snapshot) = snapshot.await? else { return Ok(Default::default()) };
        let live = mark(&self.store, &self.archive, &snapshot.roots).await?;
        let is_unused = |path: &str| !live.contains(path) && !trash.contains(path);
        let unused = self.store.list_where(layout::DATA, is_unused).await?;
        Ok((collector.ripe(&snapshot, unused), snapshot.sequence))
    }
}
