//! The next tick of each function that has a cron trigger.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tabletide_catalog::Catalog;
use tabletide_catalog::cron::Schedule;
use tabletide_common::{Name, Timestamp};
use tabletide_proto::stored::{Function, Record, event};

const MISSED_AFTER: Duration = Duration::from_secs(60);

/// Ticks are always counted from the present, so those missed while the server was down, or the
/// machine asleep, are not made up.
#[derive(Default)]
pub(super) struct Ticks {
    clocks: BTreeMap<Name, Clock>,
    queue: BTreeSet<(Timestamp, Name)>,
}

struct Clock {
    schedule: Schedule,
    origin: Timestamp,
    next: Timestamp,
}

impl Ticks {
    pub(super) fn new(catalog: &Catalog, now: Timestamp) -> Self {
        let mut ticks = Self::default();
        catalog.functions().for_each(|function| ticks.add(function, now));
        ticks
    }

    /// Takes in the functions that `record` changed.
    pub(super) fn follow(&mut self, catalog: &Catalog, record: &Record, now: Timestamp) {
        for event in &record.events {
            let Some(event::Kind::Function(changed)) = &event.kind else { continue };
            if let Some(clock) = self.clocks.remove(&changed.name) {
                self.queue.remove(&(clock.next, changed.name.clone()));
            }
            if let Ok(function) = catalog.function(&changed.name) {
                self.add(function, now);
            }
        }
    }

    pub(super) fn next(&self) -> Option<Timestamp> {
        self.queue.first().map(|(tick, _)| *tick)
    }

    pub(super) fn next_of(&self, function: &Name) -> Option<Timestamp> {
        self.clocks.get(function).map(|clock| clock.next)
    }

    pub(super) fn take_due(&mut self, now: Timestamp) -> Vec<(Name, Timestamp)> {
        let mut due = Vec::new();
        while self.next().is_some_and(|tick| tick <= now)
            && let Some((tick, function)) = self.queue.pop_first()
        {
            if let Some(clock) = self.clocks.remove(&function) {
                self.wind(&function, clock.schedule, clock.origin, now);
            }
            due.extend((now.since(tick) < MISSED_AFTER).then_some((function, tick)));
        }
        due
    }

    fn add(&mut self, function: &Function, now: Timestamp) {
        let Some(cron) = function.definition.cron.as_ref().filter(|_| function.enabled) else {
            return;
        };
        match Schedule::parse(cron) {
            Ok(schedule) => self.wind(&function.name, schedule, function.created_at, now),
            Err(error) => tracing::error!("{} will not tick: {error}", function.name),
        }
    }

    fn wind(&mut self, function: &Name, schedule: Schedule, origin: Timestamp, now: Timestamp) {
        if let Some(next) = schedule.next(origin, now) {
            self.queue.insert((next, function.clone()));
            self.clocks.insert(function.clone(), Clock { schedule, origin, next });
        }
    }
}
