//! Everyone, the network between them, the clock, and the choice of what happens next.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use tabletide_catalog::Command;
use tabletide_common::Timestamp;
use tabletide_common::backoff::Backoff;
use tabletide_proto::stored::Identity;
use tabletide_proto::worker::{Hello, Order, order, report};
use tabletide_table::Store;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use xxhash_rust::xxh3::Xxh3;

use super::Tally;
use super::auditor::Auditor;
use super::leader::{CATALOG_ID, Leader};
use super::log::SimulatedLog;
use super::mirror::Mirror;
use super::operator;
use super::outside::Outside;
use super::worker::{Reach, Worker};
use crate::cluster;
use crate::log::codec;

pub(super) const BACKOFF: Backoff =
    Backoff { min: Duration::from_millis(200), max: Duration::from_secs(1) };
pub(super) const WORKERS: usize = 3;
const SEEDS_PER_MIRROR: u64 = 20;

pub(super) struct World {
    pub rng: StdRng,
    pub now: Timestamp,
    /// How likely a run, a read or an answer is to fail.
    pub trouble: f64,
    pub log: SimulatedLog,
    /// By lease. All but the last have been deposed, and do not know.
    pub leaders: BTreeMap<u64, Leader>,
    pub workers: [Worker; WORKERS],
    /// Each worker's, if it has one.
    pub sessions: [Option<Session>; WORKERS],
    pub outside: Outside,
    pub auditor: Auditor,
    pub tally: Tally,
    /// Holds checkpoints, history and the mirror, which are real.
    pub store: Store,
    pub runtime: Rc<Runtime>,
    sessions_opened: u64,
    digest: Xxh3,
    _folder: tempfile::TempDir,
}

/// Messages keep their order, and may take any time.
pub(super) struct Session {
    number: u64,
    pub lease: u64,
    handle: cluster::Worker,
    orders: mpsc::UnboundedReceiver<Order>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let (mut rng, folder) = (StdRng::seed_from_u64(seed), tempfile::tempdir().unwrap());
        let runtime = Rc::new(tokio::runtime::Builder::new_current_thread().build().unwrap());
        let mirror =
            (seed % SEEDS_PER_MIRROR == 1).then(|| Mirror::new(folder.path(), runtime.clone()));
        let mut world = Self {
            trouble: *[0.0, 0.02, 0.1].choose(&mut rng).unwrap(),
            rng,
            now: Timestamp(0),
            log: SimulatedLog::default(),
            leaders: BTreeMap::new(),
            workers: Default::default(),
            sessions: Default::default(),
            outside: Outside { mirror, ..Outside::default() },
            auditor: Auditor::new(),
            tally: Tally::default(),
            store: Store::local(folder.path()).unwrap(),
            runtime,
            sessions_opened: 0,
            digest: Xxh3::new(),
            _folder: folder,
        };
        world.elect();
        for command in operator::set_up(seed % 12) {
            world.command(command).unwrap();
        }
        (0..3).for_each(|_| world.write_log(world.log.stored_lease()));
        world
    }

    pub(super) fn into_outcome(self) -> (u64, Tally) {
        (self.digest.digest(), self.tally)
    }

    pub(super) fn note(&mut self, what: &'static str) {
        self.tally.note(what);
    }

    pub(super) fn elect(&mut self) {
        if self.log.stored().unanswered.take().is_some() {
            self.note("S1: a write landed, and its leader never knew");
        }
        let leader = Leader::take_over(self.log.elect(), &self.store, self.now);
        let leader = self.runtime.block_on(leader).unwrap();
        self.leaders.insert(leader.log.lease, leader);
    }

    /// Gives it to whoever believes that it leads.
    pub(super) fn command(&mut self, command: Command) -> tabletide_common::Result<()> {
        let Some(leader) = self.leaders.values_mut().choose(&mut self.rng) else { return Ok(()) };
        leader.scheduler.execute(command, "").map(drop)
    }

    /// One thing that happens in a healthy cluster too.
    pub(super) fn step(&mut self) {
        self.now = self.now + Duration::from_micros(self.rng.random_range(0..8000));
        let mut leases = Vec::new();
        for (&lease, leader) in self.leaders.iter_mut().filter(|(_, leader)| !leader.is_frozen) {
            leader.settle(self.now);
            leases.push(lease);
        }
        let (lease, index) = (leases.choose(&mut self.rng), self.rng.random_range(0..WORKERS));
        match (self.rng.random_range(0..100), lease.copied()) {
            (0..20, Some(lease)) => self.write_log(lease),
            (20..28, Some(lease)) => self.dispatch(lease),
            (28..31, Some(lease)) => self.keep_up(lease),
            (31..33, Some(lease)) => self.notice_silence(lease),
            (33..50, _) => self.pass_report(index),
            _ if self.workers[index].is_frozen => {}
            (50..67, _) => self.pass_order(index),
            (67..70, _) => self.connect(index),
            _ => self.work(index),
        }
    }

    pub(super) fn write_log(&mut self, lease: u64) {
        if self.leaders.get_mut(&lease).unwrap().write().is_err() {
            self.note("S2: a deposed leader was refused");
            self.leaders.remove(&lease);
        }
        let landed = std::mem::take(&mut self.log.stored().landed);
        for record in landed {
            self.digest.update(&record);
            let record = codec::decode("a record", &record).unwrap();
            self.auditor.follow(record, &self.outside, &mut self.tally);
        }
    }

    fn dispatch(&mut self, lease: u64) {
        let leader = self.leaders.get_mut(&lease).unwrap();
        if let Some(draft) = leader.drafts.pop_front() {
            let attempt = draft.attempt();
            leader
                .scheduler
                .dispatch(attempt, self.runtime.block_on(draft.resolve(&leader.archive)));
        }
    }

    pub(super) fn keep_up(&mut self, lease: u64) {
        let Self { leaders, store, outside, tally, rng, runtime, auditor, .. } = self;
        let leader = leaders.get_mut(&lease).unwrap();
        if !leader.has_begun(auditor.catalog.term()) || leader.scheduler.catalog().is_paused() {
            return;
        }
        match rng.random_range(0..40) {
            0 => runtime.block_on(leader.seal_history(store)),
            1..4 => runtime.block_on(leader.checkpoint(store, tally)),
            4..10 => runtime.block_on(leader.expire(store)),
            _ => {
                if runtime.block_on(leader.collect(store, outside)) {
                    tally.note("E2: a file collected");
                    auditor.check_mirror(outside);
                }
                auditor.check_files(outside);
            }
        }
        leader.compact(tally);
    }

    fn notice_silence(&mut self, lease: u64) {
        let leader = self.leaders.get_mut(&lease).unwrap();
        if let Some((_, worker)) = leader.silent.pop_first() {
            leader.scheduler.remove_worker(&worker);
        }
    }

    fn connect(&mut self, index: usize) {
        let lease = self.log.stored_lease();
        let Some(leader) = self.leaders.get_mut(&lease).filter(|it| !it.is_frozen) else { return };
        if self.sessions[index].is_some() || !leader.has_begun(self.auditor.catalog.term()) {
            return;
        }
        let worker = &mut self.workers[index];
        let hello = hello(index, worker);
        let (handle, orders) = cluster::Worker::open(&hello, self.now);
        if leader.scheduler.add_worker(handle.clone(), hello).is_err() {
            return;
        }
        let keeps_a_stream = leader.scheduler.readers_on(&handle) > 0;
        worker.has_joined = true;
        worker.reports.clear();
        worker.repeat_reports();
        self.sessions_opened += 1;
        self.sessions[index] =
            Some(Session { number: self.sessions_opened, lease, handle, orders });
        if keeps_a_stream {
            self.note("E15: a stream kept through a change of leader");
        }
    }

    /// What was on its way is lost. The leader finds out later.
    pub(super) fn hang_up(&mut self, index: usize) {
        self.workers[index].leave_session(&mut self.outside);
        if let Some(Session { number, lease, handle, .. }) = self.sessions[index].take()
            && let Some(leader) = self.leaders.get_mut(&lease)
        {
            leader.silent.insert(number, handle);
        }
    }

    /// The leader takes the worker for lost, and the worker goes on as if it were not.
    pub(super) fn give_up_on(&mut self, index: usize) {
        if let Some(session) = &self.sessions[index]
            && let Some(leader) = self.leaders.get_mut(&session.lease)
        {
            leader.scheduler.remove_worker(&session.handle);
        }
    }

    fn pass_report(&mut self, index: usize) {
        let Some(session) = &self.sessions[index] else { return };
        let Some(leader) = self.leaders.get_mut(&session.lease).filter(|it| !it.is_frozen) else {
            return;
        };
        let Some(report) = self.workers[index].reports.pop_front() else { return };
        let catalog = leader.scheduler.catalog();
        let is_stale = match &report {
            report::Kind::Stream(it) => catalog.stream(&it.name).unwrap().epoch != it.epoch,
            report::Kind::RunFinished(it) => {
                !leader.scheduler.dispatched_runs().any(|run| run == it.attempt)
            }
            _ => false,
        };
        leader.scheduler.receive(&session.handle, report);
        if is_stale {
            self.note("S2: a report of an ended epoch or attempt");
        }
    }

    fn pass_order(&mut self, index: usize) {
        let Some(session) = &mut self.sessions[index] else { return };
        match session.orders.try_recv().ok().and_then(|order| order.kind) {
            Some(order::Kind::Dismiss(_)) => self.restart_worker(index),
            Some(order) => {
                self.workers[index].hear(order, &mut self.outside, self.now);
                self.auditor.check_outside(&self.outside);
            }
            // It finds out, in its own time, that the other end has gone.
            None => {
                let leader = self.leaders.get(&session.lease);
                let is_known = |leader: &Leader| {
                    leader.scheduler.workers().any(|it| it.is_same_session(&session.handle))
                };
                if !leader.is_some_and(is_known) && self.rng.random_bool(0.2) {
                    self.hang_up(index);
                }
            }
        }
    }

    pub(super) fn restart_worker(&mut self, index: usize) {
        self.hang_up(index);
        let instance = self.workers[index].instance + 1;
        self.workers[index] = Worker::default();
        self.workers[index].instance = instance;
    }

    fn work(&mut self, index: usize) {
        let open = |outside: &Outside| {
            let prepared = outside.destinations.values().map(|it| it.prepared.as_ref());
            prepared.map(|it| it.map(|it| (it.attempt, it.rows.is_some()))).collect::<Vec<_>>()
        };
        let before = open(&self.outside);
        let Self { workers, outside, rng, now, trouble, .. } = self;
        workers[index].work(Reach { outside, rng, now: *now, trouble: *trouble });
        self.auditor.check_outside(&self.outside);
        for (before, after) in before.into_iter().zip(open(&self.outside)) {
            match (before, after) {
                _ if before == after => {}
                (Some(_), Some(_)) => self.note("E11: a prepared delivery ended by its successor"),
                (_, Some((_, false))) => self.note("E10: a delivery found done"),
                _ => {}
            }
        }
    }
}

pub(super) fn hello(index: usize, worker: &Worker) -> Hello {
    Hello {
        name: format!("worker{index}"),
        slots: 2,
        instance: worker.instance,
        is_rejoining: worker.has_joined,
        reading: worker.reading(),
        store_identity: codec::encode(&Identity { catalog_id: CATALOG_ID.into(), format: 1 }),
    }
}
