//! Finds plans.

use std::cmp::Reverse;
use std::sync::Arc;

use tabletide_catalog::{PlanHistory, no_plan};
use tabletide_common::Result;
use tabletide_common::ids::PlanId;
use tabletide_proto::stored::{Plan, PlanStatus, SegmentRef};

use super::Archive;

impl Archive {
    pub(crate) async fn plan(&self, history: &PlanHistory, id: PlanId) -> Result<Arc<Plan>> {
        if let Ok(index) = history.recent.binary_search_by_key(&id, |plan| plan.id) {
            return Ok(history.recent[index].clone());
        }
        for reference in history.segments.iter().rev() {
            if (reference.lowest_plan..=reference.highest_plan).contains(&id)
                && let Some(plan) = self.segment(reference).await?.plans.iter().find(|p| p.id == id)
            {
                return Ok(Arc::new(plan.clone()));
            }
        }
        Err(no_plan(id))
    }

    /// The newest `limit` plans that are `wanted` and, if one is given, have this status.
    pub(crate) async fn plans(
        &self,
        history: &PlanHistory,
        status: Option<PlanStatus>,
        wanted: impl Fn(&Plan) -> bool,
        limit: usize,
    ) -> Result<Vec<Arc<Plan>>> {
        let wanted =
            |plan: &Plan| status.is_none_or(|status| plan.status() == status) && wanted(plan);
        let may_hold = |segment: &SegmentRef| match status {
            None | Some(PlanStatus::Committed) => true,
            Some(PlanStatus::Failed | PlanStatus::Cancelled) => !segment.all_committed,
            Some(PlanStatus::Queued | PlanStatus::Running | PlanStatus::Delivering) => false,
        };
        let recent = history.recent.iter().rev().filter(|plan| wanted(plan));
        let mut found: Vec<_> = recent.take(limit).cloned().collect();
        // Segments are in the order in which plans ended, so their ids may interleave.
        for reference in history.segments.iter().rev().filter(|segment| may_hold(segment)) {
            let last_listed = found.last().filter(|_| found.len() >= limit);
            if last_listed.is_some_and(|last| last.id > reference.highest_plan) {
                continue;
            }
            let segment = self.segment(reference).await?;
            found.extend(segment.plans.iter().filter(|plan| wanted(plan)).cloned().map(Arc::new));
            found.sort_by_key(|plan| Reverse(plan.id));
            found.truncate(limit);
        }
        Ok(found)
    }
}
