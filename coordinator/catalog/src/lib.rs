//! The catalog as a pure state machine.
//!
//! `decide` turns a command into events and changes nothing; `apply` turns an event into state and
//! decides nothing. The log holds only events, so replaying it rebuilds the same state under any
//! later release, whatever that release would decide. Time comes in as an argument, and there is
//! no I/O and no randomness, so one sequence of commands gives one history.
//!
//! A command has consequences: a finished run may commit a plan, which frees functions for a
//! queued one. `apply` notes on an agenda what may now be able to move, and [`Catalog::execute`]
//! works the agenda off. All those events form one record, so no crash leaves work half begun.

mod apply;
mod checkpoint;
mod command;
pub mod cron;
mod decide;
mod graph;
mod history;
mod invariants;
mod lookup;
mod planner;
mod retention;
mod step;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use tabletide_common::backoff::Backoff;
use tabletide_common::ids::{PlanId, TableId};
use tabletide_common::{Name, Result, Timestamp};
use tabletide_proto::stored::event::Kind;
use tabletide_proto::stored::{
    Collection, Counters, Event, Function, Plan, Receipt, Record, SegmentRef, Stream, Table, Token,
    Version,
};

pub use command::{
    Command, Declared, DeliveryRef, RegisterMode, Resets, RunOutcome, RunSuccess, StepRef,
};
pub use history::{PlanHistory, TableHistory};
pub use lookup::no_plan;
pub use retention::{ExpiryBounds, Roots};
pub use step::{InputView, StepView};

/// Invariants, checked when a plan commits (see `invariants`):
/// - C1: every function and table that the plan pinned is still the same one, unchanged.
/// - C2: a table's head is where its writer's plan pinned it, so versions count up by one.
/// - C3: a stream's batches commit in order, each once.
/// - C4: a subscriber has at most one delivery that is committed and not confirmed or abandoned.
pub struct Catalog {
    backoff: Backoff,
    counters: Counters,
    collections: BTreeMap<String, Collection>,
    functions: BTreeMap<Name, Function>,
    tables: BTreeMap<Name, Table>,
    streams: BTreeMap<Name, Stream>,
    /// Unfinished plans, and ended ones that are not sealed yet.
    plans: BTreeMap<PlanId, Arc<Plan>>,
    /// Versions that are not sealed yet, oldest first.
    versions: BTreeMap<TableId, Vec<Arc<Version>>>,
    segments: Arc<Vec<SegmentRef>>,
    receipts: VecDeque<Receipt>,
    tokens: BTreeMap<String, Token>,
    paused: bool,

    // The rest is derived, and no checkpoint holds it.
    /// The functions that each table triggers.
    triggered: BTreeMap<Name, BTreeSet<Name>>,
    unfinished: BTreeSet<PlanId>,
    /// Tables that a compaction would improve.
    untidy: BTreeSet<Name>,
    agenda: BTreeSet<Subject>,
}

/// Something that may be able to move. Taken in this order, so that a plan is checked against
/// changed definitions before it advances, and the queue is looked at last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Validity(PlanId),
    Progress(PlanId),
    Batches(Name),
    Queue,
}

pub struct Outcome {
    /// To be logged before the receipt is given out. `None` if nothing changed.
    pub record: Option<Record>,
    pub receipt: Receipt,
}

impl Catalog {
    /// Carries out a command, or refuses it and changes nothing.
    ///
    /// A repeat of a recent, non-empty `request_id` gets the first receipt.
    ///
    /// # Panics
    ///
    /// If an event that was just decided does not apply. That is a bug, and going on would let
    /// memory and log drift apart.
    pub fn execute(
        &mut self,
        command: Command,
        request_id: &str,
        now: Timestamp,
    ) -> Result<Outcome> {
        if let Some(receipt) = self.receipt(request_id) {
            return Ok(Outcome { record: None, receipt: receipt.clone() });
        }
        let at = now.max(Timestamp(self.counters.clock.0 + 1));
        let (mut pending, mut receipt) = self.decide(command, at)?;
        if !request_id.is_empty() {
            receipt.request_id = request_id.to_owned();
            pending.push(Kind::RequestAnswered(receipt.clone()));
        }

        let mut events = Vec::new();
        loop {
            for kind in pending {
                if let Err(error) = self.apply(kind.clone(), at) {
                    panic!("the catalog decided an event that it cannot apply: {error}");
                }
                events.push(Event { kind: Some(kind) });
            }
            let Some(subject) = self.agenda.pop_first() else { break };
            pending = self.follow_up(&subject, at);
        }
        let record = (!events.is_empty()).then_some(Record { at, events });
        Ok(Outcome { record, receipt })
    }

    /// Applies a logged record.
    pub fn replay(&mut self, record: Record) -> Result<()> {
        for event in record.events {
            self.apply(apply::known(event.kind)?, record.at)?;
        }
        // The record holds its own consequences.
        self.agenda.clear();
        Ok(())
    }

    /// From a restore until someone resumes, nothing may read a source, write to a destination,
    /// run by the clock or remove a file.
    pub fn is_paused(&self) -> bool {
        self.paused
    }

    fn receipt(&self, request_id: &str) -> Option<&Receipt> {
        let id = Some(request_id).filter(|id| !id.is_empty())?;
        self.receipts.iter().find(|receipt| receipt.request_id == id)
    }
}
