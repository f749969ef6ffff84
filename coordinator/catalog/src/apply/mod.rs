//! What each event does to the state. Old logs replay through this, so its meaning is fixed.

mod deliveries;
mod functions;
mod plans;
mod streams;
mod tables;

use std::fmt::Display;

use tabletide_common::{Code, Result, Timestamp};
use tabletide_proto::stored::event::Kind;

pub(crate) use self::tables::is_untidy;
use crate::{Catalog, Subject};

/// A client retries within seconds, so this many is ample.
const RECEIPTS_KEPT: usize = 1024;

impl Catalog {
    pub(crate) fn apply(&mut self, event: Kind, at: Timestamp) -> Result<()> {
        self.counters.clock = at;
        match event {
            Kind::TermStarted(term) => self.counters.term = term,
            Kind::Restored(floor) => self.count_on_from(floor),
            Kind::Resumed(_) => self.paused = false,
            Kind::RequestAnswered(receipt) => {
                if self.receipts.len() >= RECEIPTS_KEPT {
                    self.receipts.pop_front();
                }
                self.receipts.push_back(receipt);
            }
            Kind::HistorySealed(sealed) => self.forget_sealed(sealed),
            Kind::CollectionSaved(collection) => {
                self.collections.insert(collection.name.clone(), collection);
            }
            Kind::CollectionDeleted(name) => {
                present(self.collections.remove(&name), &name)?;
            }
            Kind::TokenCreated(token) => {
                self.tokens.insert(token.name.clone(), token);
            }
            Kind::TokenRevoked(name) => {
                present(self.tokens.remove(&name), &name)?;
            }
            Kind::Table(event) => self.apply_to_table(&event.name, known(event.change)?)?,
            Kind::Function(event) => {
                self.apply_to_function(event.name, known(event.change)?, at)?
            }
            Kind::Stream(event) => self.apply_to_stream(event.name, known(event.change)?)?,
            Kind::PlanCreated(plan) => self.create_plan(plan)?,
            Kind::Plan(event) => self.apply_to_plan(event.id, known(event.change)?, at)?,
        }
        Ok(())
    }

    fn count_on_from(&mut self, floor: u64) {
        self.paused = true;
        let counters = &mut self.counters;
        (counters.term, counters.last_plan, counters.last_id) = (floor, floor, floor);
        for function in self.functions.values_mut() {
            if function.definition.destination.is_some() {
                function.last_delivery = floor;
                // A running plan may have numbered its deliveries already, and must start over.
                function.revision += 1;
            }
        }
        self.recheck_plans();
    }

    fn recheck_plans(&mut self) {
        self.agenda.extend(self.unfinished.iter().copied().map(Subject::Validity));
    }

    fn take_id(&mut self, id: u64) {
        self.counters.last_id = self.counters.last_id.max(id);
    }
}

/// Protobuf reads a variant that it does not know as an absent one.
pub(crate) fn known<T>(variant: Option<T>) -> Result<T> {
    variant.ok_or_else(|| {
        Code::Corrupt
            .because("the log holds an event that this release does not know")
            .fix("Start the newer release that wrote it.")
    })
}

fn present<T>(found: Option<T>, name: impl Display) -> Result<T> {
    found.ok_or_else(|| Code::Corrupt.because(format!("an event names {name}, which is missing")))
}
