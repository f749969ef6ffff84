//! Work that is part of no plan: connection checks, queries and compactions.

use std::collections::BTreeMap;

use tabletide_common::ids::Attempt;
use tabletide_common::{Code, Error, Result};
use tabletide_proto::worker::{Chore, ChoreFinished, chore, chore_finished, order};
use tokio::sync::oneshot;

use super::Scheduler;
use crate::actor::Handle;
use crate::cluster::Worker;

#[derive(Default)]
pub(super) struct Chores {
    last_number: u64,
    /// From its start until its [`Lease`] is dropped.
    leased: BTreeMap<Attempt, Leased>,
}

struct Leased {
    worker: Worker,
    /// `None` once it has finished.
    caller: Option<oneshot::Sender<chore_finished::Result>>,
}

/// Keeps a chore's files from the collector. Dropping it early cancels the chore.
pub(crate) struct Lease {
    handle: Handle,
    id: Attempt,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let id = self.id;
        self.handle.tell(move |scheduler| scheduler.release_chore(id));
    }
}

impl Handle {
    /// Has a worker do a chore. The result is never `Failed`, which is the error.
    pub(crate) async fn chore(&self, kind: chore::Kind) -> Result<(chore_finished::Result, Lease)> {
        let (caller, result) = oneshot::channel();
        let handle = self.clone();
        let start = move |scheduler: &mut Scheduler| {
            Ok(Lease { id: scheduler.start_chore(kind, caller)?, handle })
        };
        let lease = self.ask(start).await?;
        match result.await {
            Ok(chore_finished::Result::Failed(failure)) => Err(failure.into()),
            Ok(result) => Ok((result, lease)),
            Err(_) => Err(Code::Unavailable.because("the worker was lost").fix("Try again.")),
        }
    }
}

/// For a result that is not of the chore's kind.
pub(crate) fn other_answer() -> Error {
    Code::Internal.because("the worker answered another question")
}

impl Scheduler {
    pub(crate) fn last_chore(&self) -> Attempt {
        Attempt { term: self.catalog.term(), number: self.chores.last_number }
    }

    pub(crate) fn leased_chores(&self) -> impl Iterator<Item = Attempt> {
        self.chores.leased.keys().copied()
    }

    pub(crate) fn start_chore(
        &mut self,
        kind: chore::Kind,
        caller: oneshot::Sender<chore_finished::Result>,
    ) -> Result<Attempt> {
        let worker = self.least_busy().cloned();
        let worker = worker.ok_or_else(|| Code::Unavailable.because("no worker is connected"))?;
        self.chores.last_number += 1;
        let id = self.last_chore();
        worker.send(order::Kind::Chore(Chore { id, kind: Some(kind) }));
        self.chores.leased.insert(id, Leased { worker, caller: Some(caller) });
        Ok(id)
    }

    pub(super) fn finish_chore(&mut self, ChoreFinished { id, result }: ChoreFinished) {
        // A draining worker may have been waiting for just this.
        self.unsettled = true;
        let caller = self.chores.leased.get_mut(&id).and_then(|chore| chore.caller.take());
        if let Some((caller, result)) = caller.zip(result) {
            drop(caller.send(result));
        }
    }

    pub(crate) fn release_chore(&mut self, id: Attempt) {
        if let Some(Leased { worker, caller: Some(_) }) = self.chores.leased.remove(&id) {
            worker.send(order::Kind::CancelChore(id));
            self.unsettled = true;
        }
    }
}

impl Chores {
    pub(super) fn are_awaited_from(&self, worker: &Worker) -> bool {
        self.leased.values().any(|chore| chore.worker.name == worker.name && chore.caller.is_some())
    }

    pub(super) fn abandon(&mut self, worker: &str) {
        self.leased.retain(|_, chore| chore.worker.name != worker || chore.caller.is_none());
    }
}
