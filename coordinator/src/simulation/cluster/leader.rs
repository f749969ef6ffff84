//! A real scheduler and journal, with the simulation in place of their actor.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tabletide_common::{Result, Secret, Timestamp};
use tabletide_proto::stored::Identity;
use tabletide_table::Store;

use super::log::SimulatedLog;
use super::upkeep::Upkeep;
use crate::api::Keys;
use crate::cluster::Worker;
use crate::log::{Journal, load};
use crate::read::{Archive, JobDraft};
use crate::scheduler::{Inheritance, Scheduler};
use crate::vault::Vault;

/// In place of the stored one, which is random.
pub(super) const CATALOG_ID: &str = "catalog";

pub(super) struct Leader {
    pub scheduler: Scheduler,
    pub log: SimulatedLog,
    pub identity: Identity,
    pub archive: Archive,
    pub upkeep: Upkeep,
    pub is_frozen: bool,
    /// Runs whose inputs are being resolved.
    pub drafts: VecDeque<JobDraft>,
    /// Sessions that have broken without its knowing yet, by their numbers.
    pub silent: BTreeMap<u64, Worker>,
    writer: BoxFuture<'static, Result<()>>,
}

pub(super) fn vault() -> Vault {
    Vault::new(&Secret::new(String::new())).unwrap()
}

impl Leader {
    pub(super) async fn take_over(
        log: SimulatedLog,
        store: &Store,
        now: Timestamp,
    ) -> Result<Self> {
        let loaded = load(&log, store, super::world::BACKOFF).await?;
        let (journal, writer) = Journal::new(Arc::new(log.clone()), loaded.sequence);
        let (catalog_id, patience) = (CATALOG_ID.to_owned(), Duration::from_secs(1));
        let inheritance = Inheritance { catalog: loaded.catalog, catalog_id, patience };
        let unused = Secret::new(String::new());
        let keys = Keys::new(&unused, &unused);
        Ok(Self {
            scheduler: Scheduler::take_over(inheritance, journal, vault().into(), keys, now)?,
            log,
            identity: loaded.base.identity,
            archive: Archive::new(store.clone()),
            upkeep: Upkeep::default(),
            is_frozen: false,
            drafts: VecDeque::new(),
            silent: BTreeMap::new(),
            writer: writer.boxed(),
        })
    }

    /// Takes the journal one turn on. An error ends the term.
    pub(super) fn write(&mut self) -> Result<()> {
        match self.writer.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(ended) => ended,
            Poll::Pending => Ok(()),
        }
    }

    /// Only then does a real one answer anyone, a worker's greeting included.
    pub(super) fn has_begun(&self, durable_term: u64) -> bool {
        self.scheduler.catalog().term() <= durable_term
    }

    /// Whether the log holds all that it has decided.
    pub(super) fn is_flushed(&self) -> bool {
        self.log.leads() && self.log.stored().last == self.scheduler.sequence()
    }

    /// What the actor does after each message, and when its timer is due.
    pub(super) fn settle(&mut self, now: Timestamp) {
        self.scheduler.set_time(now);
        let is_due = self.scheduler.next_deadline().is_some_and(|deadline| deadline <= now);
        if is_due || self.scheduler.is_unsettled() {
            self.drafts.extend(self.scheduler.settle());
        }
    }
}
