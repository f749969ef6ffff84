//! Which events a command leads to. Nothing here can change the catalog.

mod collections;
mod deliveries;
mod follow_up;
mod functions;
mod plans;
mod proposal;
mod register;
mod restore;
mod streams;
mod tables;
mod tokens;
mod workers;

use tabletide_common::ids::PlanId;
use tabletide_common::{Name, Result, Timestamp};
use tabletide_proto::stored::event::Kind;
use tabletide_proto::stored::{
    Failure, FunctionEvent, PlanEvent, Receipt, Setback, StepEvent, StreamEvent, function_event,
    plan_event, step_event, stream_event,
};

use crate::{Catalog, Command, StepRef, Subject};

/// Events in the making. They are applied only afterwards, so it counts out new ids itself.
struct Decision<'a> {
    catalog: &'a Catalog,
    now: Timestamp,
    events: Vec<Kind>,
    receipt: Receipt,
    last_id: u64,
    last_plan: u64,
}

impl Catalog {
    pub(crate) fn decide(&self, command: Command, now: Timestamp) -> Result<(Vec<Kind>, Receipt)> {
        let mut decision = Decision::new(self, now);
        decision.command(command)?;
        Ok((decision.events, decision.receipt))
    }

    pub(crate) fn follow_up(&self, subject: &Subject, now: Timestamp) -> Vec<Kind> {
        let mut decision = Decision::new(self, now);
        match subject {
            Subject::Validity(plan) => decision.revalidate(*plan),
            Subject::Progress(plan) => decision.advance(*plan),
            Subject::Batches(stream) => decision.plan_first_batch(stream),
            Subject::Queue => decision.admit(),
        }
        decision.events
    }
}

impl<'a> Decision<'a> {
    fn new(catalog: &'a Catalog, now: Timestamp) -> Self {
        Self {
            catalog,
            now,
            events: Vec::new(),
            receipt: Receipt::default(),
            last_id: catalog.counters.last_id,
            last_plan: catalog.counters.last_plan,
        }
    }

    fn command(&mut self, command: Command) -> Result<()> {
        match command {
            Command::StartTerm => self.events.push(Kind::TermStarted(self.catalog.term() + 1)),
            Command::Relieve { worker, keeps, was_lost } => self.relieve(&worker, &keeps, was_lost),
            Command::Restore(floor) => self.restore(floor),
            Command::Resume => self.resume(),
            Command::SealHistory(sealed) => self.events.push(Kind::HistorySealed(sealed)),

            Command::SaveCollection { name, connection, mode } => {
                self.save_collection(name, connection, mode)?;
            }
            Command::DeleteCollection(name) => self.delete_collection(name)?,
            Command::CreateToken(token) => self.create_token(token)?,
            Command::RevokeToken(name) => self.revoke_token(name)?,

            Command::DeleteTable(name) => self.delete_table(&name)?,
            Command::Retain { table, retention } => self.retain(&table, retention)?,
            Command::Expire(horizons) => self.expire(horizons),
            Command::Compacted { table, id, version, compaction } => {
                self.compacted(&table, id, version, compaction)?;
            }

            Command::Register { functions, mode, resets } => {
                self.register(functions, mode, resets)?
            }
            Command::Update { function, options, resets } => {
                self.update(function, options, resets)?
            }
            Command::SetFunctionEnabled { function, enabled } => {
                self.set_function_enabled(&function, enabled)?;
            }
            Command::DeleteFunction(name) => self.delete_function(&name)?,

            Command::SetStreamEnabled { stream, enabled } => {
                self.set_stream_enabled(&stream, enabled)?;
            }
            Command::StartReader { stream, worker } => self.start_reader(&stream, worker)?,
            Command::StopReader(stream) => self.stop_reader(&self.catalog.stream(&stream)?.name),
            Command::StageRows { stream, epoch, ready } => {
                self.stage_rows(&stream, epoch, ready)?
            }
            Command::Warn { stream, epoch, warning } => self.warn(&stream, epoch, warning)?,
            Command::FailReader { stream, epoch, failure } => {
                self.fail_reader(&stream, epoch, failure)?;
            }
            Command::MeetBadMessage { stream, epoch, message } => {
                self.meet_bad_message(&stream, epoch, message)?;
            }
            Command::RetryBatch(stream) => self.release(self.catalog.stream(&stream)?),
            Command::Skip(stream) => self.skip(&stream)?,

            Command::Trigger(function) => self.trigger(&function)?,
            Command::Tick { function, tick } => self.tick(&function, tick)?,
            Command::Recover(plan) => self.recover(plan)?,
            Command::Cancel { plan, abandon } => self.cancel(plan, abandon)?,
            Command::StartRun { step, worker } => self.start_run(step, worker)?,
            Command::FinishRun { step, attempt, reads, outcome } => {
                self.finish_run(step, attempt, reads, outcome)?;
            }

            Command::Commit(plan) => self.commit_prepared(plan)?,
            Command::Confirm(at) => self.confirm(&at)?,
            Command::FailDelivery(at, failure) => self.fail_delivery(&at, failure)?,
            Command::RetryDelivery(at) => {
                let (plan, delivery) = self.delivery(&at)?;
                self.release_delivery(plan, delivery);
            }
        }
        Ok(())
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// One more failure in a row, and when to try again.
    fn setback(
        &self,
        before: Option<&Setback>,
        failure: Failure,
        function: Option<Name>,
    ) -> Setback {
        let failures = before.map_or(0, |setback| setback.failures).saturating_add(1);
        let retry_at = Some(self.now + self.catalog.backoff.delay(failures));
        Setback { failures, failure, retry_at, function }
    }

    fn change_function(&mut self, name: &Name, change: function_event::Change) {
        self.events
            .push(Kind::Function(FunctionEvent { name: name.clone(), change: Some(change) }));
    }

    fn change_stream(&mut self, name: &Name, change: stream_event::Change) {
        self.events.push(Kind::Stream(StreamEvent { name: name.clone(), change: Some(change) }));
    }

    fn change_plan(&mut self, id: PlanId, change: plan_event::Change) {
        self.events.push(Kind::Plan(PlanEvent { id, change: Some(change) }));
    }

    fn change_step(&mut self, step: StepRef, change: step_event::Change) {
        let event = StepEvent { index: step.index as u32, change: Some(change) };
        self.change_plan(step.plan, plan_event::Change::Step(event));
    }
}
