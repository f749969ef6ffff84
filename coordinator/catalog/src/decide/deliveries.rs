//! A plan's deliveries, from its last step to their confirmation.
//!
//! A plan with something to deliver commits only once every destination has prepared, so a refusal
//! by any of them leaves no trace anywhere. After the commit there is no way back: the delivery
//! stays in the catalog, files and all, until it is confirmed or someone abandons it.
//!
//! Which worker is trying a delivery is the scheduler's business. All that a destination needs to
//! tell a repeat from news is the shipment's number, and C4 keeps those in order.

use tabletide_common::ids::PlanId;
use tabletide_common::{Code, Name, Result};
use tabletide_proto::stored::delivery_event::Change;
use tabletide_proto::stored::{
    Delivery, DeliveryEvent, Failure, Nothing, Plan, PlanStatus, Step, plan_event,
};

use super::Decision;
use crate::DeliveryRef;

/// The steps that have staged something for a destination.
pub(super) fn senders(plan: &Plan) -> impl Iterator<Item = &Step> {
    let sends = |step: &&Step| step.staged.as_ref().is_some_and(|it| !it.parcels.is_empty());
    plan.steps.iter().filter(sends)
}

impl<'a> Decision<'a> {
    /// Lets a finished plan's deliveries be prepared, once earlier ones are out of the way (C4).
    pub(super) fn pack(&mut self, plan: &Plan) {
        let sends = |subscriber: &&Name| senders(plan).any(|step| step.function == **subscriber);
        let mut waits = false;
        for (earlier, delivery) in self.catalog.unconfirmed() {
            let Some(subscriber) = delivery.subscribers().find(sends) else { continue };
            let Some(setback) = &delivery.setback else {
                waits = true;
                continue;
            };
            let (id, Failure { code, cause, .. }) = (earlier.id, &setback.failure);
            let failure = Code::Conflict
                .because(format!("plan {id} is still delivering to it ({code}: {cause})"))
                .fix(format!(
                    "Mend that and run `tdk plan recover --plan {id}`, or give that delivery up \
                     with `tdk plan cancel --plan {id} --yes`."
                ));
            return self.fail_plan(plan, subscriber, failure.into());
        }
        if !waits {
            self.change_plan(plan.id, plan_event::Change::Packed(Nothing {}));
        }
    }

    pub(super) fn commit_prepared(&mut self, id: PlanId) -> Result<()> {
        let is_packed = |plan: &&Plan| plan.is_undecided() && !plan.deliveries.is_empty();
        let plan = self.catalog.plan(id).filter(is_packed);
        self.commit(plan.ok_or_else(|| Code::Stale.because(format!("plan {id} has moved on")))?);
        Ok(())
    }

    pub(super) fn confirm(&mut self, at: &DeliveryRef) -> Result<()> {
        let (plan, delivery) = self.delivery(at)?;
        if plan.status() != PlanStatus::Delivering {
            return Err(Code::Internal.because(format!("plan {} has not committed", plan.id)));
        }
        self.end_delivery(plan, delivery, Change::Confirmed(Nothing {}));
        Ok(())
    }

    pub(super) fn fail_delivery(&mut self, at: &DeliveryRef, mut failure: Failure) -> Result<()> {
        let (plan, delivery) = self.delivery(at)?;
        let subject = list(delivery.subscribers());
        if plan.status() == PlanStatus::Delivering {
            failure.cause = format!("{subject}: {}", failure.cause);
            let setback = self.setback(delivery.setback.as_ref(), failure, None);
            self.change_delivery(plan, delivery, Change::Failed(setback));
            return Ok(());
        }
        self.change_delivery(plan, delivery, Change::Refused(failure.clone()));
        failure.cause = format!("{subject}: {}", failure.cause);
        self.block_stream(plan, &failure, delivery.subscribers().next().cloned());
        self.change_plan(plan.id, plan_event::Change::Failed(failure));
        Ok(())
    }

    pub(super) fn abandon(&mut self, plan: &Plan, is_meant: bool) -> Result<()> {
        if !is_meant {
            let subscribers = list(plan.deliveries.iter().flat_map(Delivery::subscribers));
            return Err(Code::Conflict
                .because(format!(
                    "plan {} has committed, and {subscribers} has yet to deliver",
                    plan.id
                ))
                .fix(
                    "Add --yes to give that up. The destination may then lack these rows for good.",
                ));
        }
        for delivery in &plan.deliveries {
            let warning = format!(
                "the delivery of {} was abandoned, so its destination may lack this plan's rows",
                list(delivery.subscribers())
            );
            self.end_delivery(plan, delivery, Change::Abandoned(warning));
        }
        Ok(())
    }

    /// Lets a delivery that has failed be tried again now.
    pub(super) fn release_delivery(&mut self, plan: &Plan, delivery: &Delivery) {
        if delivery.retry_at().is_some() {
            self.change_delivery(plan, delivery, Change::Released(Nothing {}));
        }
    }

    pub(super) fn delivery(&self, at: &DeliveryRef) -> Result<(&'a Plan, &'a Delivery)> {
        self.catalog.delivery(at).ok_or_else(|| Code::Stale.because("the delivery has ended"))
    }

    fn end_delivery(&mut self, plan: &Plan, delivery: &Delivery, how: Change) {
        self.change_delivery(plan, delivery, how);
        if delivery.setback.is_some() {
            delivery.subscribers().for_each(|name| self.release_batches_blocked_in(name));
        }
    }

    fn change_delivery(&mut self, plan: &Plan, delivery: &Delivery, change: Change) {
        let event = DeliveryEvent { collection: delivery.collection.clone(), change: Some(change) };
        self.change_plan(plan.id, plan_event::Change::Delivery(event));
    }
}

fn list<'a>(names: impl Iterator<Item = &'a Name>) -> String {
    names.map(Name::to_string).collect::<Vec<_>>().join(", ")
}
