use tabletide_common::Result;
use tabletide_common::Timestamp;
use tabletide_common::ids::PlanId;
use tabletide_proto::stored::delivery_event::Change;
use tabletide_proto::stored::{Delivery, DeliveryEvent, PlanStatus, Shipment, StepStatus};

use super::streams::end_wait;
use super::{known, present};
use crate::{Catalog, Subject};

impl Catalog {
    /// Gathers what a plan's subscribers have staged, by collection.
    pub(super) fn pack(&mut self, id: PlanId) -> Result<()> {
        let mut deliveries: Vec<Delivery> = Vec::new();
        for step in &present(self.plan(id), format_args!("plan {id}"))?.steps {
            let Some(staged) = step.staged.as_ref().filter(|it| !it.parcels.is_empty()) else {
                continue;
            };
            let name = &step.function;
            let function = present(self.functions.get(name), name)?;
            let shipment = Shipment {
                subscriber: name.clone(),
                id: function.id,
                destination: present(function.definition.destination.clone(), "a destination")?,
                number: function.last_delivery + 1,
                parcels: staged.parcels.clone(),
            };
            match deliveries.iter_mut().find(|delivery| delivery.collection == name.collection) {
                Some(delivery) => delivery.shipments.push(shipment),
                None => deliveries.push(Delivery {
                    collection: name.collection.clone(),
                    shipments: vec![shipment],
                    setback: None,
                }),
            }
        }
        self.plan_mut(id)?.deliveries = deliveries;
        Ok(())
    }

    pub(super) fn apply_to_delivery(
        &mut self,
        id: PlanId,
        DeliveryEvent { collection, change }: DeliveryEvent,
        at: Timestamp,
    ) -> Result<()> {
        let plan = self.plan_mut(id)?;
        let index = plan.deliveries.iter().position(|it| it.collection == collection);
        let index = present(index, format_args!("a delivery of plan {id}"))?;
        let delivery = &mut plan.deliveries[index];
        match known(change)? {
            Change::Refused(failure) => {
                // What they staged stays, so that a recovery need not run them again.
                for step in &mut plan.steps {
                    if delivery.subscribers().any(|name| *name == step.function) {
                        step.set_status(StepStatus::Failed);
                        step.run.iter_mut().for_each(|run| run.failure = Some(failure.clone()));
                    }
                }
            }
            Change::Failed(setback) => delivery.setback = Some(setback),
            Change::Released(_) => end_wait(&mut delivery.setback),
            Change::Abandoned(warning) => {
                plan.deliveries.remove(index);
                plan.warnings.push(warning);
            }
            Change::Confirmed(_) => {
                for Shipment { subscriber, id, number, .. } in
                    plan.deliveries.remove(index).shipments
                {
                    if let Some(function) =
                        self.functions.get_mut(&subscriber).filter(|it| it.id == id)
                    {
                        (function.confirmed_delivery, function.reconnected) = (number, false);
                    }
                }
            }
        }
        if self.plan_mut(id)?.deliveries.is_empty() {
            self.end(id, PlanStatus::Committed, None, at)?;
        }
        // Later plans may be waiting for this delivery.
        self.agenda.extend(self.unfinished.iter().copied().map(Subject::Progress));
        Ok(())
    }
}
