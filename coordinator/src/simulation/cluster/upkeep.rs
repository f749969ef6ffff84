//! A leader's checkpoints, compaction, expiry and collector, in steps between which anything may
//! happen.

use std::collections::BTreeSet;
use std::time::Duration;

use tabletide_catalog::Command;
use tabletide_common::ids::Attempt;
use tabletide_common::{Name, layout};
use tabletide_proto::stored::{Checkpoint, LogBase};
use tabletide_proto::worker::chore_finished;
use tabletide_table::Store;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::Tally;
use super::leader::Leader;
use super::outside::Outside;
use crate::log::{Log, codec};
use crate::upkeep::{Collector, Snapshot, Untidy, expiry, mark, next_untidy};

pub(super) const GRACE: Duration = Duration::from_millis(500);

pub(super) struct Upkeep {
    checkpoint: Option<(Checkpoint, u64)>,
    compaction: Option<(Attempt, Untidy, oneshot::Receiver<chore_finished::Result>)>,
    collector: Collector,
    snapshot: Option<Snapshot>,
    ripe: Vec<String>,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self {
            checkpoint: None,
            compaction: None,
            collector: Collector::new(GRACE),
            snapshot: None,
            ripe: Vec::new(),
        }
    }
}

impl Leader {
    pub(super) async fn seal_history(&mut self, store: &Store) {
        let catalog = self.scheduler.catalog();
        let path = layout::segment(catalog.term(), self.scheduler.sequence());
        let now = self.scheduler.now();
        let index = catalog.prepare_index(path.clone(), 2);
        if self.is_flushed()
            && let Some((segment, sealed)) = index.or_else(|| catalog.prepare_segment(path, 1, now))
        {
            codec::put(store, &sealed.segment.path, segment).await.unwrap();
            self.scheduler.execute(Command::SealHistory(sealed), "").unwrap();
        }
    }

    pub(super) async fn checkpoint(&mut self, store: &Store, tally: &mut Tally) {
        let Some((checkpoint, sequence)) = self.upkeep.checkpoint.take() else {
            let take = || (self.scheduler.catalog().checkpoint(), self.scheduler.sequence());
            self.upkeep.checkpoint = self.is_flushed().then(take);
            return;
        };
        let term = checkpoint.counters.term;
        let path = layout::of_record(layout::CHECKPOINTS, sequence, self.scheduler.now());
        codec::put(store, &path, checkpoint).await.unwrap();
        let base = LogBase { identity: self.identity.clone(), sequence, checkpoint: Some(path) };
        if self.log.cut(term, codec::encode(&base), sequence).await.is_err() {
            tally.note("E14: a cut refused");
        }
    }

    pub(super) fn compact(&mut self, tally: &mut Tally) {
        let Self { scheduler, upkeep, .. } = self;
        let Some((id, untidy, mut answer)) = upkeep.compaction.take() else {
            upkeep.compaction =
                next_untidy(scheduler, &BTreeSet::new(), &Name::default()).map(|untidy| {
                    let (caller, answer) = oneshot::channel();
                    (scheduler.start_chore(untidy.chore(), caller).unwrap(), untidy, answer)
                });
            return;
        };
        let result = match answer.try_recv() {
            Err(TryRecvError::Empty) => return upkeep.compaction = Some((id, untidy, answer)),
            result => result.ok(),
        };
        if let Some(Ok(command)) = result.map(|result| untidy.install(result)) {
            if let Command::Compacted { table, version, .. } = &command
                && scheduler.catalog().table(table).unwrap().head.as_ref().unwrap().number
                    > *version
            {
                tally.note("E6: a merge committed during a compaction");
            }
            scheduler.execute(command, "").unwrap();
        }
        scheduler.release_chore(id);
    }

    pub(super) async fn expire(&mut self, store: &Store) {
        let bounds = self.scheduler.catalog().expiry_bounds(self.scheduler.now());
        let command = expiry(store, &self.archive, bounds).await.unwrap();
        self.scheduler.execute(command, "").unwrap();
    }

    /// It deletes with no look at the fence: what is ripe must be garbage whoever leads by then.
    /// Returns whether it deleted anything.
    pub(super) async fn collect(&mut self, store: &Store, outside: &mut Outside) -> bool {
        let ripe = std::mem::take(&mut self.upkeep.ripe);
        for path in &ripe {
            if outside.files.0.remove(path).is_none() && outside.mirror.is_some() {
                store.delete(path).await.unwrap();
            }
        }
        if let Some(snapshot) = self.upkeep.snapshot.take() {
            let live = mark(store, &self.archive, &snapshot.roots).await.unwrap();
            let mut unused: Vec<_> = outside.files.0.keys().cloned().collect();
            if outside.mirror.is_some() {
                unused.extend(store.list(layout::DATA).await.unwrap());
            }
            unused.retain(|path| !live.contains(path));
            self.upkeep.ripe = self.upkeep.collector.ripe(&snapshot, unused);
        } else if self.is_flushed() {
            self.upkeep.snapshot = Snapshot::after(None, &self.scheduler);
        }
        !ripe.is_empty()
    }
}
