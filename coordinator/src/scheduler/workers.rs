//! Workers as they come and go.
//!
//! A worker is alive while its session is, and its work moves the moment that ends. Only a change
//! of leader is different: the workers then did nothing wrong, so each gets a few seconds to come
//! back, and keeps the streams that it has gone on reading.

use std::collections::BTreeSet;

use tabletide_catalog::{Catalog, Command};
use tabletide_common::ids::Epoch;
use tabletide_common::{Code, Result, Timestamp};
use tabletide_proto::stored::{Identity, Nothing, StepStatus};
use tabletide_proto::worker::{Hello, order};

use super::Scheduler;
use crate::cluster::Worker;
use crate::log::codec;
use crate::observe;

/// Those who had work under the last leader, and have not come back yet.
pub(super) struct Awaited {
    names: BTreeSet<String>,
    until: Timestamp,
}

impl Awaited {
    pub(super) fn all_in(catalog: &Catalog, until: Timestamp) -> Self {
        let reading = catalog.streams().filter_map(|stream| stream.worker.clone());
        let steps = catalog.unfinished_plans().flat_map(|plan| &plan.steps);
        let steps = steps.filter(|step| step.status() == StepStatus::Running);
        let running = steps.filter_map(|step| Some(step.run.as_ref()?.worker.clone()));
        Self { names: reading.chain(running).collect(), until }
    }

    /// `None` once no one is awaited.
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        (!self.names.is_empty()).then_some(self.until)
    }
}

impl Scheduler {
    pub(crate) fn workers(&self) -> impl ExactSizeIterator<Item = &Worker> {
        self.workers.values()
    }

    /// The workers that take new work.
    pub(crate) fn takers(&self) -> impl Iterator<Item = &Worker> {
        self.workers.values().filter(|worker| !worker.draining)
    }

    pub(super) fn least_busy(&self) -> Option<&Worker> {
        self.takers().min_by_key(|worker| self.runs_on(worker))
    }

    pub(crate) fn add_worker(&mut self, worker: Worker, hello: Hello) -> Result<()> {
        let name = &worker.name;
        let identity: Identity = codec::decode("the worker's store", &hello.store_identity)?;
        if identity.catalog_id != self.catalog_id {
            return Err(Code::Conflict
                .because("the worker's store belongs to another catalog")
                .fix("Give it the same --store as the coordinators."));
        }
        if self.workers.get(name).is_some_and(|known| known.instance != worker.instance) {
            return Err(Code::Unavailable
                .because(format!("another worker named {name} is connected"))
                .fix("Give each its own --name."));
        }
        tracing::info!(worker = name, slots = worker.slots, "worker connected");
        self.awaited.names.remove(name);
        let reading = BTreeSet::from_iter(hello.reading);
        self.relieve(name, reading.clone(), !hello.is_rejoining);
        self.adopt_readers(&worker, reading);
        self.workers.insert(name.clone(), worker);
        Ok(())
    }

    /// Does nothing if the worker has since connected again, or been dismissed.
    pub(crate) fn remove_worker(&mut self, worker: &Worker) {
        if self.session_of(worker).is_some() {
            self.lose_worker(&worker.name);
        }
    }

    pub(super) fn give_up_on_awaited(&mut self, now: Timestamp) {
        if self.awaited.until <= now {
            std::mem::take(&mut self.awaited.names).iter().for_each(|name| self.lose_worker(name));
        }
    }

    pub(super) fn let_leave(&mut self, worker: &Worker, at_once: bool) {
        let Some(known) = self.session_of(worker) else { return };
        known.draining = true;
        self.unsettled = true;
        if at_once {
            self.dismiss(worker);
        }
    }

    pub(super) fn dismiss_drained(&mut self) {
        let is_drained = |worker: &&Worker| {
            worker.draining
                && self.runs_on(worker) + self.readers_on(worker) == 0
                && !self.deliveries.are_open_on(worker)
                && !self.chores.are_awaited_from(worker)
        };
        let drained: Vec<Worker> = self.workers().filter(is_drained).cloned().collect();
        drained.iter().for_each(|worker| self.dismiss(worker));
    }

    fn dismiss(&mut self, worker: &Worker) {
        tracing::info!(worker = worker.name, "worker left");
        self.relieve(&worker.name, BTreeSet::new(), false);
        self.journal.then(worker.deferred(order::Kind::Dismiss(Nothing {})));
    }

    fn lose_worker(&mut self, name: &str) {
        tracing::warn!(worker = name, "worker lost");
        observe::worker_lost();
        self.relieve(name, BTreeSet::new(), true);
    }

    fn relieve(&mut self, name: &str, keeps: BTreeSet<Epoch>, was_lost: bool) {
        self.workers.remove(name);
        self.runs.retain(|_, run| run.worker.name != name);
        self.readers.retain(|_, reader| reader.worker.name != name);
        self.deliveries.lose_worker(name);
        self.chores.abandon(name);
        self.unsettled = true;
        self.submit(Command::Relieve { worker: name.to_owned(), keeps, was_lost });
    }

    fn session_of(&mut self, worker: &Worker) -> Option<&mut Worker> {
        self.workers.get_mut(&worker.name).filter(|known| known.is_same_session(worker))
    }
}
