//! Follows the versions that each committed run read and wrote.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use tabletide_catalog::{PlanHistory, TableHistory};
use tabletide_common::ids::TableId;
use tabletide_common::{Code, Name, Result, Timestamp};
use tabletide_proto::stored::{Mark, Plan, Step, Version, VersionRef};

use super::{Archive, Direction};

/// A version, and the run that made it.
pub(crate) struct Origin {
    pub version: VersionRef,
    /// Runs between it and the version that the search began at.
    pub depth: u32,
    pub plan: Arc<Plan>,
    pub step: usize,
}

type Key = (TableId, u64);

/// `start`, then all that it was made from, nearest first.
pub(crate) async fn upstream(
    archive: &Archive,
    plans: &PlanHistory,
    start: (Name, Version),
    limit: usize,
) -> Result<Vec<Origin>> {
    let first = origin_of(archive, plans, start).await?;
    let recent = recent_writes(plans);
    let mut seen = BTreeSet::from([key(&first.version)]);
    let mut pending = VecDeque::new();
    let mut found = Vec::new();
    let mut next = Some(first);
    while let Some(origin) = next.take() {
        let unseen = reads(&origin.plan.steps[origin.step]).filter(|read| seen.insert(key(read)));
        pending.extend(unseen.map(|read| (read.clone(), origin.depth + 1)));
        found.push(origin);
        if found.len() < limit
            && let Some((version, depth)) = pending.pop_front()
        {
            let plan = match recent.get(&key(&version)) {
                Some(&plan) => plan.clone(),
                None => sealed_writer(archive, plans, &version).await?,
            };
            next = Some(locate(plan, version, depth)?);
        }
    }
    Ok(found)
}

/// `start`, then the first `limit` versions that were made from it, nearest first.
pub(crate) async fn downstream(
    archive: &Archive,
    plans: &PlanHistory,
    start: (Name, Version),
    limit: usize,
) -> Result<Vec<Origin>> {
    let since = start.1.committed_at;
    let first = origin_of(archive, plans, start).await?;
    let mut search = Descent::new(first);
    let mut recent: Vec<_> =
        plans.recent.iter().filter(|plan| plan.committed_at.is_some()).collect();
    recent.sort_by_key(|plan| plan.committed_at);
    while search.begin_pass() {
        let mut walk = archive.walk(&plans.segments, Direction::OldestFirst);
        while search.found.len() < limit
            && let Some(segment) = walk.next(|segment| segment.until >= since).await?
        {
            segment.plans.iter().for_each(|plan| search.visit(plan));
        }
        recent.iter().for_each(|plan| search.visit(plan));
    }
    let mut found = search.found;
    found.truncate(limit);
    found.sort_by_key(|origin| origin.depth);
    Ok(found)
}

/// A version is read only by its own plan or later ones, so one pass in commit order finds all.
/// Only a plan whose delivery was stuck is sealed out of order, and calls for another pass.
struct Descent {
    found: Vec<Origin>,
    depths: BTreeMap<Key, u32>,
    latest_commit: Option<Timestamp>,
    needs_pass: bool,
}

impl Descent {
    fn new(first: Origin) -> Self {
        let depths = BTreeMap::from([(key(&first.version), 0)]);
        Self { found: vec![first], depths, latest_commit: None, needs_pass: true }
    }

    fn begin_pass(&mut self) -> bool {
        self.latest_commit = None;
        std::mem::take(&mut self.needs_pass)
    }

    fn visit(&mut self, plan: &Plan) {
        let is_late = plan.committed_at < self.latest_commit;
        self.latest_commit = self.latest_commit.max(plan.committed_at);
        let mut shared = None;
        for (index, step) in plan.steps.iter().enumerate() {
            let nearest = reads(step).filter_map(|read| self.depths.get(&key(read))).min();
            let Some(depth) = nearest.map(|depth| depth + 1) else { continue };
            for version in &step.writes {
                let Entry::Vacant(unseen) = self.depths.entry(key(version)) else { continue };
                unseen.insert(depth);
                self.needs_pass |= is_late;
                let plan = shared.get_or_insert_with(|| Arc::new(plan.clone())).clone();
                self.found.push(Origin { version: version.clone(), depth, plan, step: index });
            }
        }
    }
}

async fn origin_of(
    archive: &Archive,
    plans: &PlanHistory,
    (table, version): (Name, Version),
) -> Result<Origin> {
    let reference = VersionRef { table, table_id: version.table, number: version.number };
    locate(archive.plan(plans, version.plan).await?, reference, 0)
}

/// Found through plans, not tables, so that lineage leads through a deleted table too.
fn recent_writes(plans: &PlanHistory) -> BTreeMap<Key, &Arc<Plan>> {
    let mut writers = BTreeMap::new();
    for plan in &plans.recent {
        let writes = plan.steps.iter().flat_map(|step| &step.writes);
        writers.extend(writes.map(|version| (key(version), plan)));
    }
    writers
}

async fn sealed_writer(
    archive: &Archive,
    plans: &PlanHistory,
    version: &VersionRef,
) -> Result<Arc<Plan>> {
    let history = TableHistory {
        table: version.table_id,
        recent: Vec::new(),
        segments: plans.segments.clone(),
    };
    let place = |mark: Mark| mark.number.cmp(&version.number);
    let found = archive.versions(&history, place, |_| true, Direction::NewestFirst, 1).await?.pop();
    archive.plan(plans, found.ok_or_else(|| unrecorded(version))?.plan).await
}

fn locate(plan: Arc<Plan>, version: VersionRef, depth: u32) -> Result<Origin> {
    let step = plan.steps.iter().position(|step| step.writes.contains(&version));
    let step = step.ok_or_else(|| unrecorded(&version))?;
    Ok(Origin { version, depth, plan, step })
}

fn unrecorded(version: &VersionRef) -> tabletide_common::Error {
    Code::Corrupt.because(format!("no plan records {}@{}", version.table, version.number))
}

fn reads(step: &Step) -> impl Iterator<Item = &VersionRef> {
    step.run.iter().flat_map(|run| &run.reads)
}

fn key(version: &VersionRef) -> Key {
    (version.table_id, version.number)
}

#[cfg(test)]
mod tests {
    use tabletide_proto::stored::Run;

    use super::*;

    fn version(number: u64) -> VersionRef {
        VersionRef { number, ..VersionRef::default() }
    }

    /// The nth plan to commit makes version n from the one before.
    fn plan(n: u64) -> Plan {
        let run = Run { reads: vec![version(n - 1)], ..Run::default() };
        let step = Step { run: Some(run), writes: vec![version(n)], ..Step::default() };
        Plan { steps: vec![step], committed_at: Some(Timestamp(n as i64)), ..Plan::default() }
    }

    /// The versions that were made from the first, with their depths, and the passes that it took.
    fn descend(sealed: &[u64]) -> (Vec<(u64, u32)>, usize) {
        let mut search = Descent::new(locate(Arc::new(plan(1)), version(1), 0).unwrap());
        let mut passes = 0;
        while search.begin_pass() {
            sealed.iter().for_each(|&n| search.visit(&plan(n)));
            passes += 1;
        }
        (search.found.iter().map(|it| (it.version.number, it.depth)).collect(), passes)
    }

    #[test]
    fn a_plan_that_was_sealed_late_costs_a_pass_and_hides_nothing() {
        let all = vec![(1, 0), (2, 1), (3, 2), (4, 3)];
        assert_eq!(descend(&[1, 2, 3, 4]), (all.clone(), 1));
        assert_eq!(descend(&[1, 3, 4, 2]), (all.clone(), 2));
        assert_eq!(descend(&[1, 4, 3, 2]), (all, 3));
    }
}
