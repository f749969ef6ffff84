//! Makes the workers do what the catalog says.
//!
//! After every change, `settle` compares the two and closes the gap: it starts the readers, runs
//! and deliveries that are due, and stops those that the catalog no longer wants. Nothing here is
//! durable or needs to be, since the same comparison puts everything back after a restart.

mod chores;
mod cron;
mod deliveries;
mod readers;
mod runs;
mod spread;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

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
use crate::observe::Observer;
use crate::read::JobDraft;
use crate::vault::Vault;

pub(crate) struct Scheduler {
    catalog: Catalog,
    catalog_id: String,
    journal: Journal,
    vault: Arc<Vault>,
    observer: Observer,
    workers: BTreeMap<String, Worker>,
    awaited: workers::Awaited,
    readers: BTreeMap<Name, readers::Reader>,
    catch_ups: BTreeMap<Name, readers::CatchUp>,
    runs: BTreeMap<Attempt, runs::Dispatched>,
    deliveries: deliveries::Tries,
    chores: chores::Chores,
    keys: Keys,
    ticks: cron::Ticks,
    /// Given from outside, so that a simulation can drive all this.
    now: Timestamp,
    unsettled: bool,
}

/// What a new leader starts from.
pub(crate) struct Inheritance {
    pub catalog: Catalog,
    pub catalog_id: String,
    /// How long the last leader's workers have to come back.
    pub patience: Duration,
}

impl Scheduler {
    /// Starts a new term.
    pub(crate) fn take_over(
        Inheritance { catalog, catalog_id, patience }: Inheritance,
        journal: Journal,
        vault: Arc<Vault>,
        keys: Keys,
        now: Timestamp,
    ) -> Result<Self> {
        keys.set_tokens(catalog.tokens());
        let mut scheduler = Self {
            ticks: cron::Ticks::new(&catalog, now),
            observer: Observer::new(&catalog_id),
            awaited: workers::Awaited::all_in(&catalog, now + patience),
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
            now,
            unsettled: true,
        };
        scheduler.execute(Command::StartTerm, "")?;
        Ok(scheduler)
    }

    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.now
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The number of the last record.
    pub(crate) fn sequence(&self) -> u64 {
        self.journal.sequence()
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
        let now = self.now;
        let outcome = self.catalog.execute(command, request_id, now)?;
        if let Some(record) = &outcome.record {
            self.journal.append(self.catalog.term(), record);
            if let Some(observe) = self.observer.follow(&self.catalog, record) {
                self.journal.then(observe);
            }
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
        let now = self.now;
        self.give_up_on_awaited(now);
        let due = self.ticks.take_due(now);
        if !self.catalog.is_paused() {
            for (function, tick) in due {
                self.submit(Command::Tick { function, tick });
            }
            self.settle_readers(now);
            self.settle_deliveries(now);
        }
        let drafts = self.settle_runs();
        self.dismiss_drained();
        self.unsettled = false;
        drafts
    }

    /// When `settle` next has something to do of its own accord.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        if self.catalog.is_paused() {
            return self.awaited.deadline();
        }
        // Without a worker a reader cannot start, and the next one to connect settles anyway.
        let can_read = self.takers().next().is_some();
        let setbacks = self.catalog.streams().flat_map(|stream| {
            let reader = stream.reader_setback.as_ref().filter(|_| can_read);
            reader.into_iter().chain(&stream.batch_setback)
        });
        let deliveries = self.catalog.unconfirmed().filter_map(|(_, it)| it.setback.as_ref());
        let retries = setbacks.chain(deliveries).filter_map(|setback| setback.retry_at);
        retries.chain(self.ticks.next()).chain(self.awaited.deadline()).min()
    }

    pub(crate) fn receive(&mut self, from: &Worker, report: report::Kind) {
        match report {
            report::Kind::Hello(_) | report::Kind::Heartbeat(_) => {}
            report::Kind::Stream(report) => self.receive_from_reader(report),
            report::Kind::RunFinished(finished) => self.finish_run(finished),
            report::Kind::Delivery(report) => self.receive_from_delivery(report),
            report::Kind::ChoreFinished(finished) => self.finish_chore(finished),
            report::Kind::Leaving(leaving) => self.let_leave(from, leaving.at_once),
        }
    }
}
