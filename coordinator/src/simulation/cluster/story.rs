//! The three acts of a seed: faults, recovery, and now and then the loss of the log.

use std::time::Duration;

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use tabletide_catalog::{Catalog, Command};
use tabletide_common::{Code, Timestamp};
use tabletide_proto::worker::{Leaving, report};

use super::leader::Leader;
use super::log::SimulatedLog;
use super::operator::{self, LASTING};
use super::outside::timeline;
use super::pipeline::DESTINATIONS;
use super::world::{BACKOFF, WORKERS, World, hello};
use crate::cluster::Worker;
use crate::log::Restoration;
use crate::simulation::name;

/// Far more than any seed needs.
const PATIENCE_IN_STEPS: usize = 100_000;

impl World {
    pub(super) fn step_with_faults(&mut self) {
        match self.rng.random_range(0..1000) {
            0..30 => self.outside.source.end += 1,
            30..42 => self.meddle(),
            42..52 => self.break_something(),
            52..60 => self.mend_something(),
            _ => self.step(),
        }
    }

    fn meddle(&mut self) {
        let Some(leader) = self.leaders.values().next_back() else { return };
        let catalog = leader.scheduler.catalog();
        let Some(command) = operator::any_command(catalog, &mut self.rng) else { return };
        let hazard = hazard_of(&command, catalog);
        let is_recovery = matches!(command, Command::Recover(_));
        match (self.command(command), hazard) {
            (Ok(()), Some(hazard)) => self.note(hazard),
            (Err(error), _) if error.code == Code::Internal => panic!("{error}"),
            (Err(_), _) if is_recovery => self.note("E13: a recovery refused"),
            _ => {}
        }
    }

    fn break_something(&mut self) {
        let index = self.rng.random_range(0..WORKERS);
        let lease = self.leaders.keys().copied().choose(&mut self.rng).unwrap_or_default();
        match self.rng.random_range(0..14) {
            0 => drop(self.leaders.remove(&lease)),
            1 => drop(self.leaders.entry(lease).and_modify(|leader| leader.is_frozen = true)),
            2 if self.leaders.len() < 3 => self.elect(),
            3..5 => self.restart_worker(index),
            5 => self.workers[index].is_frozen = true,
            6..8 => self.give_up_on(index),
            8 => self.hang_up(index),
            9 => self.workers[index].repeat_reports(),
            10 => {
                let leaving = Leaving { at_once: self.rng.random() };
                self.workers[index].reports.push_back(report::Kind::Leaving(leaving));
            }
            11 => {
                let collection = DESTINATIONS.choose(&mut self.rng).unwrap().to_string();
                self.outside.destinations.entry(collection).or_default().is_down = true;
            }
            12 if self.rng.random_bool(0.3) => {
                let source = &mut self.outside.source;
                source.forks.push(source.end.saturating_sub(self.rng.random_range(0..4)));
            }
            // A clock may be set either way.
            _ => self.now = Timestamp(self.now.0 + self.rng.random_range(-500_000..2_000_000)),
        }
    }

    fn mend_something(&mut self) {
        let current = self.leaders.get(&self.log.stored_lease());
        if current.is_none_or(|leader| leader.is_frozen) && self.rng.random_bool(0.8) {
            return self.elect();
        }
        self.wake_all();
        self.reset_if_lost();
        // Workers leave a leader that they have not heard from.
        for index in 0..WORKERS {
            if self.sessions[index].as_ref().is_some_and(|it| it.lease != self.log.stored_lease()) {
                self.hang_up(index);
            }
        }
    }

    /// As the error asks. Nothing else gets such a stream going again.
    fn reset_if_lost(&mut self) {
        let Some(leader) = self.leaders.get_mut(&self.log.stored_lease()) else { return };
        let stream = leader.scheduler.catalog().stream(&name("feed")).unwrap();
        let code = stream.reader_setback.as_ref().map(|it| Code::from_text(&it.failure.code));
        if code == Some(Code::LostPosition) {
            leader.scheduler.execute(operator::reset_stage(self.rng.random()), "").unwrap();
        }
    }

    fn wake_all(&mut self) {
        self.leaders.values_mut().for_each(|leader| leader.is_frozen = false);
        self.workers.iter_mut().for_each(|worker| worker.is_frozen = false);
        self.outside.destinations.values_mut().for_each(|destination| destination.is_down = false);
    }

    /// Once faults stop, all that the source holds must arrive, and all garbage go.
    pub(super) fn heal_and_finish(&mut self) {
        let lease = self.log.stored_lease();
        self.trouble = 0.0;
        self.wake_all();
        self.leaders.retain(|&held, _| held == lease);
        if self.leaders.is_empty() {
            self.elect();
        }
        for function in LASTING.map(name) {
            self.command(Command::SetFunctionEnabled { function, enabled: true }).unwrap();
        }
        self.until("the stream to read", |world| {
            world.reset_if_lost();
            let position = &world.catalog().stream(&name("feed")).unwrap().position;
            let timeline = position.as_ref().map(timeline);
            world.leader().is_flushed() && timeline == Some(world.outside.source.forks.len())
        });
        self.outside.source.end += 1;
        self.until("all to arrive", |world| world.auditor.is_caught_up(&world.outside));

        for function in ["a/feed", "b/count"].map(name) {
            drop(self.command(Command::SetFunctionEnabled { function, enabled: false }));
        }
        // A batch that waits would keep the files of its plan.
        self.command(operator::reset_stage(0)).unwrap();
        self.until("all plans to end", |world| {
            world.leader().is_flushed() && world.catalog().unfinished_plans().count() == 0
        });
        assert_eq!(self.catalog().checkpoint(), self.auditor.catalog.checkpoint());
        // Then no failed plan can be recovered any more.
        self.now = self.now + Duration::from_secs(8 * 86_400);
        self.until("unused files to go", |world| {
            world.now = world.now + Duration::from_millis(100);
            world.keep_up(world.log.stored_lease());
            world.auditor.unused_files(&world.outside).is_empty()
        });
    }

    /// Nothing starts over the store alone, and a restore repeats no number that was handed out.
    pub(super) fn lose_the_log_and_restore(&mut self) {
        let Ok(restoration) = self.runtime.block_on(Restoration::read(&self.store, None)) else {
            return;
        };
        let lost = self.auditor.catalog.checkpoint().counters;
        let delivered = self.outside.destinations.values().map(|it| it.recorded).max();
        let log = SimulatedLog::default().elect();
        let start = || self.runtime.block_on(Leader::take_over(log.clone(), &self.store, self.now));
        assert_eq!(start().err().map(|error| error.code), Some(Code::Conflict));

        self.runtime.block_on(restoration.start(&log)).unwrap();
        let mut leader = start().unwrap();
        let hello = hello(0, &self.workers[0]);
        let (worker, _orders) = Worker::open(&hello, self.now);
        leader.scheduler.add_worker(worker, hello).unwrap();
        leader.settle(self.now + BACKOFF.max);

        let restored = leader.scheduler.catalog();
        assert!(restored.is_paused() && restored.streams().all(|it| it.worker.is_none()));
        assert!(
            restored.term() > lost.term && restored.streams().all(|it| it.epoch.0 > lost.last_id)
        );
        let mut senders = restored.functions().filter(|it| it.definition.destination.is_some());
        assert!(senders.all(|sender| Some(sender.last_delivery) > delivered));
        self.note("E1: a restore");
    }

    fn leader(&self) -> &Leader {
        &self.leaders[&self.log.stored_lease()]
    }

    fn catalog(&self) -> &Catalog {
        self.leader().scheduler.catalog()
    }

    fn until(&mut self, what: &str, mut is_done: impl FnMut(&mut Self) -> bool) {
        for _ in 0..PATIENCE_IN_STEPS / 20 {
            if is_done(self) {
                return;
            }
            (0..20).for_each(|_| self.step());
        }
        let (catalog, unused) =
            (self.auditor.catalog.checkpoint(), self.auditor.unused_files(&self.outside));
        panic!("gave up waiting for {what}: {:?}; unused: {unused:?}", catalog.streams);
    }
}

fn hazard_of(command: &Command, catalog: &Catalog) -> Option<&'static str> {
    let Command::Register { functions, .. } = command else { return None };
    let (name, definition) = (&functions[0].name, &functions[0].definition);
    let Ok(before) = catalog.function(name) else {
        let table = catalog.table(&definition.outputs[0].table).ok()?;
        return table.head.as_ref().map(|_| "E4: a table taken over");
    };
    let shifts = before.definition.stream.as_ref()?.slots != definition.stream.as_ref()?.slots;
    let waits = catalog.stream(name).ok()?.uncommitted_rows() > 0;
    (shifts && waits).then_some("E5: slots shifted under a waiting batch")
}
