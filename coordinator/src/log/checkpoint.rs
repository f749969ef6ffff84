//! Seals history, writes a checkpoint and cuts the log, beside the coordinator's work.
//!
//! Each object is in the store before anything names it, so a crash at any point leaves at worst
//! an object that nothing names.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tabletide_catalog::{Catalog, Command};
use tabletide_common::{Code, Context, Result, Timestamp, layout};
use tabletide_proto::stored::{HistorySealed, LogBase, Segment};
use tabletide_table::Store;
use tokio::sync::watch;

use super::{Log, codec};
use crate::actor::Handle;
use crate::observe;

/// A quiet catalog is checkpointed this often, if it has changed at all.
const MAX_INTERVAL: Duration = Duration::from_secs(300);
const RETRY_AFTER: Duration = Duration::from_secs(10);
const SEGMENTS_PER_INDEX: usize = 16;

/// Lets others make sure that the checkpoint is recent enough.
#[derive(Clone, Default)]
pub(crate) struct Checkpoints {
    /// The last record that someone wants a checkpoint to include.
    wanted: watch::Sender<u64>,
    /// The last record that the checkpoint does include.
    taken: watch::Sender<u64>,
}

impl Checkpoints {
    pub(crate) fn taken(&self) -> u64 {
        *self.taken.borrow()
    }

    pub(crate) async fn reach(&self, sequence: u64) -> Result<()> {
        self.wanted.send_modify(|wanted| *wanted = sequence.max(*wanted));
        let mut taken = self.taken.subscribe();
        let reached =
            tokio::time::timeout(MAX_INTERVAL, taken.wait_for(|&taken| taken >= sequence));
        reached.await.map(drop).context(Code::Timeout, "no checkpoint was written")
    }
}

pub(crate) struct Checkpointer {
    pub handle: Handle,
    pub log: Arc<dyn Log>,
    pub store: Store,
    pub every_records: u64,
    pub checkpoints: Checkpoints,
}

impl Checkpointer {
    pub(crate) async fn run(self, mut base: LogBase) -> Result<()> {
        let mut wanted = self.checkpoints.wanted.subscribe();
        loop {
            let taken = base.sequence;
            self.checkpoints.taken.send_replace(taken);
            let due = taken.saturating_add(self.every_records);
            let enough =
                self.handle.until(move |scheduler| (scheduler.sequence() >= due).then_some(()));
            tokio::select! {
                enough = enough => enough?,
                () = wanted.wait_for(|&wanted| wanted > taken).map(drop) => {}
                () = tokio::time::sleep(MAX_INTERVAL) => {}
            }
            if self.handle.sequence().await? == taken {
                continue;
            }
            if let Err(error) = self.checkpoint(&mut base).await {
                tracing::warn!("cannot write a checkpoint, so the log grows for now: {error}");
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }

    async fn checkpoint(&self, base: &mut LogBase) -> Result<()> {
        let keep = (self.every_records / 4) as usize;
        self.seal(move |catalog, path| catalog.prepare_segment(path, keep, Timestamp::now()))
            .await?;
        self.seal(|catalog, path| catalog.prepare_index(path, SEGMENTS_PER_INDEX)).await?;
        let (checkpoint, sequence) = self
            .handle
            .ask(|scheduler| Ok((scheduler.catalog().checkpoint(), scheduler.sequence())))
            .await?;
        let term = checkpoint.counters.term;
        let path = layout::of_record(layout::CHECKPOINTS, sequence, Timestamp::now());
        self.log.check_lead().await?;
        codec::put(&self.store, &path, checkpoint).await?;

        let next = LogBase { sequence, checkpoint: Some(path), identity: base.identity.clone() };
        self.log.cut(term, codec::encode(&next), sequence).await?;
        observe::checkpoint_taken();
        *base = next;
        Ok(())
    }

    async fn seal(
        &self,
        prepare: impl FnOnce(&Catalog, String) -> Option<(Segment, HistorySealed)> + Send + 'static,
    ) -> Result<()> {
        let prepared = self.handle.ask(move |scheduler| {
            let catalog = scheduler.catalog();
            Ok(prepare(catalog, layout::segment(catalog.term(), scheduler.sequence())))
        });
        let Some((segment, sealed)) = prepared.await? else { return Ok(()) };
        codec::put(&self.store, &sealed.segment.path, segment).await?;
        self.handle.execute(Command::SealHistory(sealed), String::new()).await.map(drop)
    }
}
