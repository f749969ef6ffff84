//! Finds plans.

use std::cmp::Reverse;
use std::sync::Arc;

use tabletide_catalog::{PlanHistory, no_plan};
use tabletide_common::Result;
use tabletide_common::ids::PlanId;
use tabletide_proto::stored::{Plan, PlanStatus, SegmentRef};

use super::{Archive, Direction};

impl Archive {
    pub(crate) async fn plan(&self, history: &PlanHistory, id: PlanId) -> Result<Arc<Plan>> {
        if let Ok(index) = history.recent.binary_search_by_key(&id, |plan| plan.id) {
            return Ok(history.recent[index].clone());
        }
        let may_hold = |it: &SegmentRef| (it.lowest_plan..=it.highest_plan).contains(&id);
        let mut walk = self.walk(&history.segments, Direction::NewestFirst);
        while let Some(segment) = walk.next(may_hold).await? {
            if let Some(plan) = segment.plans.iter().find(|plan| plan.id == id) {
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
        let mut walk = self.walk(&history.segments, Direction::NewestFirst);
        loop {
            // Segments are in the order in which plans ended, so their ids may interleave.
            let floor = found.last().filter(|_| found.len() >= limit).map(|last| last.id);
            let matters = |it: &SegmentRef| may_hold(it) && floor <= Some(it.highest_plan);
            let Some(segment) = walk.next(matters).await? else { return Ok(found) };
            found.extend(segment.plans.iter().filter(|plan| wanted(plan)).cloned().map(Arc::new));
            found.sort_by_key(|plan| Reverse(plan.id));
            found.truncate(limit);
        }
    }
}
