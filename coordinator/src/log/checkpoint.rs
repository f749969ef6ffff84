//! Seals history, writes a checkpoint and cuts the log, beside the coordinator's work.
//!
//! Each object is in the store before anything names it, so a crash at any point leaves at worst
//! an object that nothing names.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tabletide_catalog::Command;
use tabletide_common::{Code, Context, Result, Timestamp, layout};
use tabletide_proto::stored::LogBase;
use tabletide_table::Store;
use tokio::sync::watch;

use super::{Log, codec};
use crate::actor::Handle;

/// A quiet catalog is checkpointed this often, if it has changed at all.
const MAX_INTERVAL: Duration = Duration::from_secs(300);
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// Lets the collector make sure that the checkpoint is recent enough.
#[derive(Clone, Default)]
pub(crate) struct Checkpoints {
    /// The last record that someone wants a checkpoint to include.
    wanted: watch::Sender<u64>,
    /// The last record that the checkpoint does include.
    taken: watch::Sender<u64>,
}

impl Checkpoints {
    pub(crate) async fn reach(&self, sequence: u64) -> Result<()> {
        self.wanted.send_replace(sequence);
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
    pub(crate) async fn run(self) -> Result<()> {
        let base = self.log.read().await?.base;
        let base = base.ok_or_else(|| Code::Corrupt.because("the log has no base"))?;
        let mut base: LogBase = codec::decode("the log's base", &base)?;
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
            if self.handle.ask(|scheduler| Ok(scheduler.sequence())).await? == taken {
                continue;
            }
            if let Err(error) = self.checkpoint(&mut base).await {
                tracing::warn!("cannot write a checkpoint, so the log grows for now: {error}");
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }

    async fn checkpoint(&self, base: &mut LogBase) -> Result<()> {
        self.seal_history().await?;
        let (checkpoint, sequence) = self
            .handle
            .ask(|scheduler| Ok((scheduler.catalog().checkpoint(), scheduler.sequence())))
            .await?;
        let term = checkpoint.counters.term;
        let path = layout::checkpoint(term, sequence);
        codec::put(&self.store, &path, checkpoint).await?;

        let next = LogBase { sequence, checkpoint: Some(path), identity: base.identity.clone() };
        self.log.cut(term, codec::encode(&next), sequence).await?;
        match std::mem::replace(base, next).checkpoint {
            Some(superseded) => self.store.delete(&superseded).await,
            None => Ok(()),
        }
    }

    async fn seal_history(&self) -> Result<()> {
        let keep = (self.every_records / 4) as usize;
        let prepared = self.handle.ask(move |scheduler| {
            let catalog = scheduler.catalog();
            let path = layout::segment(catalog.term(), scheduler.sequence());
            Ok(catalog.prepare_segment(path, keep, Timestamp::now()))
        });
        let Some((segment, sealed)) = prepared.await? else { return Ok(()) };
        codec::put(&self.store, &sealed.segment.path, segment).await?;
        self.handle.execute(Command::SealHistory(sealed), String::new()).await.map(drop)
    }
}
