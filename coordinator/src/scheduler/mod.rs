//! Makes the workers do what the catalog says.
//!
//! After every change, `settle` compares the two and closes the gap: it starts the readers, runs
//! and deliveries that are due, and stops those that the catalog no longer wants. Nothing here is durable or
//! needs to be, since the same comparison puts everything back after a restart.

mod chores;
mod cron;
mod deliveries;
mod readers;
mod runs;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tabletide_catalog::{Catalog, Command};
use tabletide_common::ids::{Attempt, FunctionId};
use tabletide_common::{Code, Name, Result, Timestamp};
use tabletide_proto::stored::event::Kind;
use tabletide_proto::stored::{Connection, Event, Receipt};
use tabletide_proto::worker::{OpenConnection, report};
use tokio::sync::oneshot;

pub(crate) use self::chores::{Lease, other_answer};
use crate::api::Keys;
use crate::cluster::Worker;
use crate::log::Journal;
use crate::read::JobDraft;
use crate::vault::Vault;

pub(crate) struct Scheduler {
    catalog: Catalog,
    catalog_id: String,
    journal: Journal,
    vault: Arc<Vault>,
    workers: BTreeMap<String, Worker>,
    readers: BTreeMap<Name, readers::Reader>,
    catch_ups: BTreeMap<Name, readers::CatchUp>,
    runs: BTreeMap<Attempt, runs::Dispatched>,
    deliveries: deliveries::Tries,
    chores: chores::Chores,
    keys: Keys,
    ticks: cron::Ticks,
    unsettled: bool,
}

impl Scheduler {
    /// Starts a new term. The workers that the catalog knows died with the last one.
    pub(crate) fn take_over(
        catalog: Catalog,
        catalog_id: String,
        journal: Journal,
        vault: Arc<Vault>,
        keys: Keys,
    ) -> Result<Self> {
        keys.set_tokens(catalog.tokens());
        let reading = catalog.streams().filter_map(|stream| stream.worker.clone());
        let steps = catalog.unfinished_plans().flat_map(|plan| &plan.steps);
        let running = steps.filter_map(|step| Some(step.run.as_ref()?.worker.clone()));
        let lost: BTreeSet<String> = reading.chain(running).collect();

        let mut scheduler = Self {
            ticks: cron::Ticks::new(&catalog, Timestamp::now()),
            catalog,
            catalog_id,
            journal,
            vault,
            workers: BTreeMap::new(),
            readers: BTreeMap::new(),
            catch_ups: BTreeMap::new(),
            runs: BTreeMap::new(),
            deliveries: deliveries::Tries::default(),
            chores: chores::Chores::default(),
            keys,
            unsettled: true,
        };
        scheduler.execute(Command::StartTerm, "")?;
        for worker in lost {
            scheduler.execute(Command::LoseWorker(worker), "")?;
        }
        Ok(scheduler)
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The number of the last record.
    pub(crate) fn sequence(&self) -> u64 {
        self.journal.sequence()
    }

    pub(crate) fn workers(&self) -> impl ExactSizeIterator<Item = &Worker> {
        self.workers.values()
    }

    pub(crate) fn next_tick(&self, function: &Name) -> Option<Timestamp> {
        self.ticks.next_of(function)
    }

    pub(crate) fn open_connection(&self, collection: &str) -> Result<OpenConnection> {
        let Connection { system, sealed_spec, .. } = self.catalog.connection(collection)?;
        Ok(OpenConnection { system: system.clone(), spec_json: self.vault.open(sealed_spec)? })
    }

    /// What outside systems know a function by. No other function, of any catalog, has it.
    fn key_of(&self, function: FunctionId) -> String {
        format!("{}-{function}", self.catalog_id)
    }

    pub(crate) fn execute(&mut self, command: Command, request_id: &str) -> Result<Receipt> {
        let now = Timestamp::now();
        let outcome = self.catalog.execute(command, request_id, now)?;
        if let Some(record) = &outcome.record {
            self.journal.append(self.catalog.term(), record);
            self.ticks.follow(&self.catalog, record, now);
            let is_of_token = |event: &Event| {
                matches!(event.kind, Some(Kind::TokenCreated(_) | Kind::TokenRevoked(_)))
            };
            if record.events.iter().any(is_of_token) {
                self.keys.set_tokens(self.catalog.tokens());
            }
            self.unsettled = true;
        }
        Ok(outcome.receipt)
    }

    /// Executes a command whose refusal no caller waits for.
    fn submit(&mut self, command: Command) {
        match self.execute(command, "") {
            Err(error) if error.code == Code::Stale => tracing::debug!("ignored: {error}"),
            Err(error) => tracing::warn!("the catalog refused the scheduler: {error}"),
            Ok(_) => {}
        }
    }

    /// Sends `answer` once the log holds all that it may reflect.
    pub(crate) fn reply<T: Send + 'static>(&self, to: oneshot::Sender<T>, answer: T) {
        self.journal.then(move || drop(to.send(answer)));
    }

    pub(crate) fn is_unsettled(&self) -> bool {
        self.unsettled
    }

    /// Returns the runs that it started. Resolve each, and hand it to [`Self::dispatch`].
    pub(crate) fn settle(&mut self) -> Vec<JobDraft> {
        let now = Timestamp::now();
        for (function, tick) in self.ticks.take_due(now) {
            self.submit(Command::Tick { function, tick });
        }
        self.settle_readers(now);
        self.settle_deliveries(now);
        let drafts = self.settle_runs();
        self.unsettled = false;
        drafts
    }

    /// When `settle` next has something to do of its own accord.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let setbacks = self.catalog.streams().flat_map(|stream| {
            // Without a worker a reader cannot start, and the next one to connect settles anyway.
            let reader = stream.reader_setback.as_ref().filter(|_| !self.workers.is_empty());
            reader.into_iter().chain(&stream.batch_setback)
        });
        let deliveries = self.catalog.unconfirmed().filter_map(|(_, it)| it.setback.as_ref());
        let retries = setbacks.chain(deliveries).filter_map(|setback| setback.retry_at);
        retries.chain(self.ticks.next()).min()
    }

    pub(crate) fn add_worker(&mut self, worker: Worker) {
        self.lose_worker(&worker.name);
        tracing::info!(worker = worker.name, slots = worker.slots, "worker connected");
        self.workers.insert(worker.name.clone(), worker);
        self.unsettled = true;
    }

    /// Does nothing if the worker has since connected again.
    pub(crate) fn remove_worker(&mut self, worker: &Worker) {
        if self.workers.get(&worker.name).is_some_and(|known| known.is_same_session(worker)) {
            tracing::info!(worker = worker.name, "worker left");
            self.lose_worker(&worker.name);
        }
    }

    fn lose_worker(&mut self, name: &str) {
        self.workers.remove(name);
        self.runs.retain(|_, run| run.worker.name != name);
        self.deliveries.lose_worker(name);
        self.chores.abandon(name);
        self.unsettled = true;
        self.submit(Command::LoseWorker(name.to_owned()));
    }

    pub(crate) fn receive(&mut self, report: report::Kind) {
        match report {
            report::Kind::Hello(_) => {}
            report::Kind::Stream(report) => self.receive_from_reader(report),
            report::Kind::RunFinished(finished) => self.finish_run(finished),
            report::Kind::Delivery(report) => self.receive_from_delivery(report),
            report::Kind::ChoreFinished(finished) => self.chores.finish(finished),
        }
    }
}
