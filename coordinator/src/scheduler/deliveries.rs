//! Takes each delivery through its two phases.
//!
//! A *try* is one worker holding one delivery open. Tries are not logged: a worker that loses its
//! session drops what it has prepared, and the next try starts from the staged files. The one
//! thing that must wait for the log is the order to confirm, since a commit that a crash takes back
//! must not show at any destination.

use std::collections::BTreeMap;

use tabletide_catalog::{Command, DeliveryRef};
use tabletide_common::ids::{Attempt, PlanId};
use tabletide_common::{Code, Result, Timestamp};
use tabletide_proto::stored::{Delivery, Failure, Function, Plan, RunOptions, Shipment};
use tabletide_proto::worker::{Consignment, DeliveryJob, DeliveryReport, delivery_report, order};

use super::Scheduler;
use crate::cluster::Worker;

#[derive(Default)]
pub(super) struct Tries {
    last_number: u64,
    open: BTreeMap<Attempt, Try>,
}

struct Try {
    of: DeliveryRef,
    /// A plan that has started over may have staged other rows.
    pinned_at: Option<Timestamp>,
    /// Sealed. A try on a connection that has since changed could hang, or confirm elsewhere.
    connection: Vec<u8>,
    worker: Worker,
    phase: Phase,
    is_repeat: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Preparing,
    Prepared,
    Confirming,
}

impl Tries {
    pub(super) fn lose_worker(&mut self, name: &str) {
        self.open.retain(|_, open| open.worker.name != name);
    }

    pub(super) fn are_open_on(&self, worker: &Worker) -> bool {
        self.open.values().any(|open| open.worker.name == worker.name)
    }

    fn find(&self, plan: &Plan, delivery: &Delivery) -> Option<&Try> {
        self.open.values().find(|Try { of, pinned_at, .. }| {
            (of.plan, &of.collection, *pinned_at) == (plan.id, &delivery.collection, plan.pinned_at)
        })
    }
}

impl Scheduler {
    pub(super) fn settle_deliveries(&mut self, now: Timestamp) {
        self.deliveries.open.retain(|&attempt, open| {
            let plan = self.catalog.delivery(&open.of).map(|(plan, _)| plan);
            let today = self.catalog.connection(&open.of.collection);
            let is_connected = today.is_ok_and(|today| today.sealed_spec == open.connection);
            let Some(plan) = plan.filter(|plan| is_connected && plan.pinned_at == open.pinned_at)
            else {
                open.worker.send(order::Kind::Discard(attempt));
                return false;
            };
            if open.phase == Phase::Prepared && plan.committed_at.is_some() {
                open.phase = Phase::Confirming;
                self.journal.then(open.worker.deferred(order::Kind::Confirm(attempt)));
            }
            true
        });
        let is_due = |(plan, delivery): &(&Plan, &Delivery)| {
            delivery.retry_at() <= Some(now) && self.deliveries.find(plan, delivery).is_none()
        };
        let reference = |(plan, delivery): (&Plan, &Delivery)| DeliveryRef {
            plan: plan.id,
            collection: delivery.collection.clone(),
        };
        let due: Vec<_> = self.catalog.deliveries().filter(is_due).map(reference).collect();
        for delivery in due {
            self.submit(Command::RetryDelivery(delivery.clone()));
            if let Err(error) = self.start_try(&delivery) {
                self.submit(Command::FailDelivery(delivery, error.into()));
            }
        }
    }

    fn start_try(&mut self, of: &DeliveryRef) -> Result<()> {
        let Some((plan, delivery)) = self.catalog.delivery(of) else { return Ok(()) };
        // The worker that ran the subscriber has its files at hand.
        let step =
            plan.steps.iter().find(|step| delivery.subscribers().any(|it| *it == step.function));
        let familiar = step.and_then(|step| self.workers.get(&step.run.as_ref()?.worker));
        let familiar = familiar.filter(|worker| !worker.draining);
        let Some(worker) = familiar.or_else(|| self.least_busy()).cloned() else { return Ok(()) };

        let connection = self.open_connection(&of.collection)?;
        let system = &connection.system;
        if let Some(other) = delivery.shipments.iter().find(|it| it.destination.system != *system) {
            let (wanted, collection) = (&other.destination.system, &of.collection);
            return Err(Code::InvalidConnection
                .because(format!("{collection} no longer has a {wanted} connection")));
        }
        self.deliveries.last_number += 1;
        let attempt = Attempt { term: self.catalog.term(), number: self.deliveries.last_number };
        let is_repeat = plan.committed_at.is_some();
        worker.send(order::Kind::Prepare(DeliveryJob {
            attempt,
            plan: plan.id,
            triggered_on: plan.created_at,
            connection,
            is_repeat,
            traceparent: self.observer.traceparent(plan.id, None),
            consignments: delivery.shipments.iter().map(|it| self.consign(it)).collect(),
            timeout_secs: delivery
                .shipments
                .iter()
                .map(|it| self.timeout_secs(it))
                .fold(0.0, f64::max),
        }));
        let connection = self.catalog.connection(&of.collection)?.sealed_spec.to_vec();
        let (of, pinned_at, phase) = (of.clone(), plan.pinned_at, Phase::Preparing);
        self.deliveries
            .open
            .insert(attempt, Try { of, pinned_at, connection, worker, phase, is_repeat });
        Ok(())
    }

    /// `None` once it has been deleted.
    fn sender(&self, shipment: &Shipment) -> Option<&Function> {
        let function = self.catalog.function(&shipment.subscriber).ok();
        function.filter(|function| function.id == shipment.id)
    }

    fn consign(&self, shipment: &Shipment) -> Consignment {
        let sender = self.sender(shipment);
        Consignment {
            shipment: shipment.clone(),
            key: self.key_of(shipment.id),
            confirmed: sender.map_or(0, |sender| sender.confirmed_delivery),
            reconnected: sender.is_some_and(|sender| sender.reconnected),
        }
    }

    fn timeout_secs(&self, shipment: &Shipment) -> f64 {
        let options = self.sender(shipment).map(|sender| &sender.definition.options);
        options.unwrap_or(&RunOptions::default()).timeout_secs_or_default()
    }

    pub(super) fn receive_from_delivery(
        &mut self,
        DeliveryReport { attempt, kind }: DeliveryReport,
    ) {
        let Some(mut open) = self.deliveries.open.remove(&attempt) else { return };
        self.unsettled = true;
        match kind {
            Some(delivery_report::Kind::Prepared(_)) => {
                let plan = open.of.plan;
                open.phase = Phase::Prepared;
                self.deliveries.open.insert(attempt, open);
                self.commit_if_prepared(plan);
            }
            Some(delivery_report::Kind::Confirmed(_)) => self.submit(Command::Confirm(open.of)),
            Some(delivery_report::Kind::Failed(failure)) => self.fail_try(open, failure),
            None => {}
        }
    }

    fn commit_if_prepared(&mut self, id: PlanId) {
        let Some(plan) = self.catalog.plan(id).filter(|plan| plan.is_undecided()) else { return };
        let is_prepared = |delivery| {
            self.deliveries.find(plan, delivery).is_some_and(|open| open.phase == Phase::Prepared)
        };
        if plan.deliveries.iter().all(is_prepared) {
            self.submit(Command::Commit(id));
        }
    }

    fn fail_try(&mut self, open: Try, failure: Failure) {
        let plan = open.of.plan;
        tracing::warn!(%plan, code = failure.code, "delivery failed: {}", failure.cause);
        // A first confirmation that fails has often only lost its connection: repeat it at once.
        if open.is_repeat || open.phase != Phase::Confirming {
            self.submit(Command::FailDelivery(open.of, failure));
        }
    }
}
