//! Keeps memory bounded: what is old is sealed into segments, which readers search themselves.
//!
//! Segments are in turn folded into indexes, and those into higher ones, so the catalog's list of
//! them grows only with the logarithm of its age.

use std::collections::BTreeMap;
use std::sync::Arc;

use tabletide_common::Timestamp;
use tabletide_common::ids::TableId;
use tabletide_proto::stored::{
    HistorySealed, Plan, PlanStatus, Segment, SegmentRef, Span, Version,
};

use crate::Catalog;

/// Where all of a table's versions are. Later changes to the catalog do not affect it.
#[derive(Clone, Debug, Default)]
pub struct TableHistory {
    pub table: TableId,
    /// Oldest first; all are newer than those in segments.
    pub recent: Vec<Arc<Version>>,
    pub segments: Arc<Vec<SegmentRef>>,
}

/// Where all plans are.
#[derive(Clone, Debug)]
pub struct PlanHistory {
    /// In trigger order.
    pub recent: Vec<Arc<Plan>>,
    pub segments: Arc<Vec<SegmentRef>>,
}

impl Catalog {
    pub fn table_history(&self, table: TableId) -> TableHistory {
        let recent = self.versions.get(&table).cloned().unwrap_or_default();
        TableHistory { table, recent, segments: self.segments.clone() }
    }

    pub fn plan_history(&self) -> PlanHistory {
        PlanHistory {
            recent: self.plans.values().cloned().collect(),
            segments: self.segments.clone(),
        }
    }

    /// Gathers all but the last `keep` plans that can never change again, with their versions.
    /// Store the segment at `path`, then execute the other half as `SealHistory`.
    pub fn prepare_segment(
        &self,
        path: String,
        keep: usize,
        now: Timestamp,
    ) -> Option<(Segment, HistorySealed)> {
        let mut plans: Vec<&Plan> = self.plans.values().map(Arc::as_ref).collect();
        plans.retain(|plan| plan.has_ended() && self.check_recoverable(plan, now).is_err());
        // Lineage is quickest over plans in commit order, so none passes one that is about to be confirmed.
        // One that is stuck holds nothing back, or memory would grow for as long as it is.
        let prompt = self.unconfirmed().filter(|(_, delivery)| delivery.setback.is_none());
        let delivering = prompt.filter_map(|(plan, _)| plan.committed_at).min();
        plans.retain(|plan| delivering.is_none_or(|since| decided_at(plan) < Some(since)));
        plans.sort_by_key(|plan| decided_at(plan));
        let until = decided_at(plans.iter().rev().nth(keep)?)?;
        let until = until.max(self.segments.last().map_or(until, |last| last.until));
        plans.retain(|plan| decided_at(plan) <= Some(until));

        let mut versions = Vec::new();
        let mut spans = Vec::new();
        for (&table, recent) in &self.versions {
            let old = &recent[..recent.partition_point(|version| version.committed_at <= until)];
            if let (Some(first), Some(last)) = (old.first(), old.last()) {
                spans.push(Span { table, first: first.mark(), last: last.mark() });
                versions.extend(old.iter().map(|version| Version::clone(version)));
            }
        }
        let ids: Vec<_> = plans.iter().map(|plan| plan.id).collect();
        let reference = SegmentRef {
            path,
            until,
            lowest_plan: *ids.iter().min()?,
            highest_plan: *ids.iter().max()?,
            all_committed: plans.iter().all(|plan| plan.status() == PlanStatus::Committed),
            spans,
            level: None,
        };
        let plans = plans.into_iter().cloned().collect();
        let segment = Segment { plans, versions, index: Vec::new() };
        Some((segment, HistorySealed { segment: reference, plans: ids }))
    }

    /// Gathers the newest segments into an index, once there are `width` of one level.
    /// It is stored and sealed like a segment, and no other may be sealed in between.
    pub fn prepare_index(&self, path: String, width: usize) -> Option<(Segment, HistorySealed)> {
        // Levels only fall along the list.
        let mut peers = self.segments.chunk_by(|a, b| a.level() == b.level());
        let level = peers.rfind(|peers| peers.len() >= width)?.first()?.level() + 1;
        let index = &self.segments[self.segments.partition_point(|it| it.level() >= level)..];

        let mut spans = BTreeMap::new();
        for span in index.iter().flat_map(|segment| &segment.spans) {
            spans.entry(span.table).or_insert(*span).last = span.last;
        }
        let reference = SegmentRef {
            path,
            until: index.last()?.until,
            lowest_plan: index.iter().map(|segment| segment.lowest_plan).min()?,
            highest_plan: index.iter().map(|segment| segment.highest_plan).max()?,
            all_committed: index.iter().all(|segment| segment.all_committed),
            spans: spans.into_values().collect(),
            level: Some(level),
        };
        let segment = Segment { index: index.to_vec(), ..Segment::default() };
        Some((segment, HistorySealed { segment: reference, plans: Vec::new() }))
    }

    pub(crate) fn forget_sealed(&mut self, HistorySealed { segment, plans }: HistorySealed) {
        for plan in plans {
            self.plans.remove(&plan);
        }
        self.versions.retain(|_, recent| {
            recent.retain(|version| version.committed_at > segment.until);
            !recent.is_empty()
        });
        let segments = Arc::make_mut(&mut self.segments);
        segments.retain(|earlier| earlier.level() >= segment.level());
        segments.push(segment);
    }
}

fn decided_at(plan: &Plan) -> Option<Timestamp> {
    plan.committed_at.or(plan.finished_at)
}
