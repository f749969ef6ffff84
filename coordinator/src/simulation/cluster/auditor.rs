//! Checks the promises against what the log holds, which is all that a user can ever see.

use std::collections::{BTreeMap, BTreeSet};

use tabletide_catalog::Catalog;
use tabletide_common::Code;
use tabletide_common::ids::{PlanId, TableId};
use tabletide_proto::stored::event::Kind;
use tabletide_proto::stored::{
    Checkpoint, DataFile, Failure, Plan, PlanStatus, Record, Setback, Stream, Version,
    delivery_event, plan_event, step_event, stream_event, table_event,
};

use super::Tally;
use super::mirror::{self, Mirror};
use super::outside::{Outside, number};
use super::pipeline::DESTINATIONS;
use super::reader::BROKEN_LOAD;
use super::world::BACKOFF;
use crate::simulation::name;

pub(super) struct Auditor {
    pub catalog: Catalog,
    /// The transactions that the stream has committed, in order.
    published: Vec<u64>,
    /// The last transaction that is published or knowingly left out; `None` for a new stream.
    accounted_for: Option<u64>,
    /// A new or reset stream must publish nothing up to here.
    began_after: u64,
    /// The furthest position that was ever logged.
    logged: u64,
    /// By destination: rows whose delivery was given up, which it may or may not have.
    abandoned: BTreeMap<String, BTreeSet<u64>>,
    /// The files of each version that has not expired.
    versions: BTreeMap<(TableId, u64), Vec<DataFile>>,
    /// The same for the mirror, whose files are real.
    mirrored: BTreeMap<(TableId, u64), Version>,
}

impl Auditor {
    pub(super) fn new() -> Self {
        Self {
            catalog: Catalog::restore(Checkpoint::default(), BACKOFF),
            published: Vec::new(),
            accounted_for: None,
            began_after: 0,
            logged: 0,
            abandoned: BTreeMap::new(),
            versions: BTreeMap::new(),
            mirrored: BTreeMap::new(),
        }
    }

    fn stream(&self) -> &Stream {
        self.catalog.stream(&name("feed")).unwrap()
    }

    pub(super) fn follow(&mut self, record: Record, outside: &Outside, tally: &mut Tally) {
        // One event at a time, so that each is judged by the state that it met.
        for event in record.events {
            let kind = event.kind.clone().unwrap();
            if let Some(hazard) = self.before(&kind, outside) {
                tally.note(hazard);
            }
            self.catalog.replay(Record { at: record.at, events: vec![event] }).unwrap();
            if let Kind::Plan(event) = kind
                && matches!(event.change, Some(plan_event::Change::Committed(_)))
            {
                tally.note("commits");
                if let Some(hazard) = self.check_commit(event.id, outside) {
                    tally.note(hazard);
                }
            }
        }
    }

    /// Gives the hazard that the event is a case of.
    fn before(&mut self, event: &Kind, outside: &Outside) -> Option<&'static str> {
        match event {
            Kind::Stream(event) => self.before_stream(event.change.as_ref()?, outside),
            Kind::Plan(event) => self.before_plan(event.id, event.change.as_ref()?, outside),
            Kind::Table(event) => {
                let table = self.catalog.table(&event.name).unwrap().id;
                let (oldest, hazard) = match event.change.as_ref()? {
                    table_event::Change::Expired(to) => {
                        (to.mark.number, Some("E2: a version expired"))
                    }
                    table_event::Change::Deleted(_) => (u64::MAX, None),
                    _ => return None,
                };
                let is_kept = |&(of, number): &(TableId, u64)| of != table || number >= oldest;
                self.versions.retain(|version, _| is_kept(version));
                self.mirrored.retain(|version, _| is_kept(version));
                hazard
            }
            _ => None,
        }
    }

    fn before_stream(
        &mut self,
        change: &stream_event::Change,
        outside: &Outside,
    ) -> Option<&'static str> {
        match change {
            stream_event::Change::Staged(staged) => {
                let to = number(&staged.position);
                let debits = staged.rows.iter().filter(|rows| rows.table == "debits");
                let from = to - debits.map(|rows| rows.rows.rows()).sum::<u64>();
                assert!(from >= self.began_after, "a position from before the reset took effect");
                self.accounted_for.get_or_insert(from);
                self.logged = self.logged.max(to);
                let joins = staged.is_load && !self.stream().open.is_empty();
                joins.then_some("E7: a load joined an open batch")
            }
            stream_event::Change::Started(_) => {
                let position = self.stream().position.as_ref().map_or(u64::MAX, number);
                assert!(outside.source.acknowledged <= position, "the source has forgotten rows");
                None
            }
            stream_event::Change::Reset(_) => {
                (self.accounted_for, self.began_after) = (None, outside.source.end);
                let plan = self.catalog.plan(self.stream().waiting.first()?.plan?)?;
                (plan.status() == PlanStatus::Running).then_some("E3: a reset under a running plan")
            }
            stream_event::Change::Skipped(_) => {
                let batch = &self.stream().waiting[0];
                assert!(!batch.is_load, "a load was skipped");
                self.accounted_for = Some(batch.position.parse().unwrap());
                Some("E13: a batch skipped")
            }
            stream_event::Change::ReaderFailed(Setback { failure, .. }) => {
                let position = self.stream().position.as_ref();
                let has_forked = position.is_some_and(|it| outside.source.has_lost(it));
                match Code::from_text(&failure.code) {
                    Code::LostPosition if has_forked => Some("E9: a stream stopped at a fork"),
                    _ if failure.cause == BROKEN_LOAD => Some("E8: a load broke off"),
                    _ => judge(failure),
                }
            }
            _ => None,
        }
    }

    fn before_plan(
        &mut self,
        id: PlanId,
        change: &plan_event::Change,
        outside: &Outside,
    ) -> Option<&'static str> {
        let plan = self.catalog.plan(id).unwrap();
        match change {
            plan_event::Change::Queued(_) if plan.status() == PlanStatus::Running => {
                Some("E4: a plan started again")
            }
            plan_event::Change::Step(event) => match event.change.as_ref()? {
                step_event::Change::Ended(ended) => judge(ended.failure.as_ref()?),
                _ => None,
            },
            plan_event::Change::Delivery(event) => match event.change.as_ref()? {
                delivery_event::Change::Refused(failure) => judge(failure),
                delivery_event::Change::Failed(setback) => {
                    judge(&setback.failure).or(Some("E12: a confirmation failed"))
                }
                delivery_event::Change::Abandoned(warning) => {
                    assert!(!warning.is_empty(), "a delivery was given up in silence");
                    let parcel = &plan.delivery(&event.collection)?.shipments[0].parcels[0];
                    let rows = outside.files.read(parcel.files()).unwrap();
                    self.abandoned.entry(event.collection.clone()).or_default().extend(rows);
                    Some("E12: a delivery abandoned")
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn check_commit(&mut self, id: PlanId, outside: &Outside) -> Option<&'static str> {
        let plan = Plan::clone(self.catalog.plan(id).unwrap());
        let mut written = BTreeMap::new();
        for step in &plan.steps {
            let code = &self.catalog.function(&step.function).unwrap().definition.code_hash;
            let is_current = step.run.as_ref().is_none_or(|run| run.code_hash == *code);
            assert!(is_current, "plan {id} committed the work of replaced code");
            for write in step.writes.iter().filter(|write| write.table.local != "mirror") {
                let head = self.catalog.table(&write.table).unwrap().head.as_ref().unwrap();
                let set = head.returned.clone().filter(|_| head.has_data()).unwrap_or_default();
                let rows = outside.files.read(&set.files).expect("a needed file was collected");
                written.insert(write.table.local.as_str(), (rows, head.number));
                self.versions.insert((head.table, head.number), set.files);
            }
        }
        assert_eq!(written.get("debits"), written.get("credits"), "half a transaction committed");
        for &transaction in written.get("debits").iter().flat_map(|(rows, _)| rows) {
            let last = self.accounted_for.replace(transaction);
            assert_eq!(Some(transaction - 1), last, "a change was lost or repeated");
            self.published.push(transaction);
        }
        match written.get("ledger") {
            // A plan that began before the stream's last commit reads what it pinned.
            Some((ledger, _)) if !written.contains_key("debits") => {
                assert!(self.published.starts_with(ledger), "the ledger has strayed");
            }
            Some((ledger, _)) => assert_eq!(*ledger, self.published, "half a plan committed"),
            None => {}
        }
        if let Some((count, version)) = written.get("counts") {
            assert_eq!(count[..], [*version], "a run built on a version that was not the head");
        }
        self.check_merge(outside.mirror.as_ref()?, &written.get("ledger")?.0)
    }

    /// The mirror is written along with the ledger, and must agree with it.
    fn check_merge(&mut self, mirror: &Mirror, ledger: &[u64]) -> Option<&'static str> {
        let head = self.mirror_head().unwrap().clone();
        let contents = head.contents.as_ref().unwrap();
        assert_eq!(mirror.read(contents), mirror::expected(ledger), "the mirror has strayed");
        let has_raced = !contents.rewrites.is_empty();
        self.mirrored.insert((head.table, head.number), head);
        has_raced.then_some("E6: a compaction installed under a merge")
    }

    fn mirror_head(&self) -> Option<&Version> {
        self.catalog.table(&name("b/mirror")).ok()?.head.as_ref()
    }

    /// The head may have been compacted since it was committed.
    fn retained_mirrors(&self) -> impl Iterator<Item = &Version> {
        self.mirrored.values().chain(self.mirror_head())
    }

    pub(super) fn check_mirror(&self, outside: &Outside) {
        let Some(mirror) = outside.mirror.as_ref().map(Mirror::reopen) else { return };
        let needed = mirror.needed_by(self.retained_mirrors());
        let present = mirror.paths().iter().filter(|path| needed.contains(path)).count();
        assert_eq!(present, needed.count(), "a needed file was collected");
    }

    /// What must hold at every moment.
    pub(super) fn check_outside(&self, outside: &Outside) {
        assert!(outside.source.acknowledged <= self.logged, "acknowledged before it was logged");
        for destination in outside.destinations.values() {
            let rows = &destination.rows;
            assert!(rows.is_sorted_by(|a, b| a < b), "a destination got a row twice, or late");
            let is_committed = |row| self.published.binary_search(row).is_ok();
            assert!(rows.iter().all(is_committed), "a destination shows what has not committed");
        }
    }

    pub(super) fn check_files(&self, outside: &Outside) {
        let waiting = self.catalog.streams().flat_map(|stream| stream.uncommitted());
        for files in self.versions.values().chain(waiting.map(|rows| &rows.rows.files)) {
            outside.files.read(files).expect("a needed file was collected");
        }
    }

    /// Whether all that the source holds has gone all the way.
    pub(super) fn is_caught_up(&self, outside: &Outside) -> bool {
        let is_delivered = |collection: &&str| {
            let held = outside.destinations.get(*collection).map_or(&[][..], |it| &it.rows);
            let excused = |row| self.abandoned.get(*collection).is_some_and(|it| it.contains(row));
            self.published.iter().all(|row| held.binary_search(row).is_ok() || excused(row))
        };
        self.accounted_for == Some(outside.source.end)
            && self.published.last() == Some(&outside.source.end)
            && self.catalog.unconfirmed().next().is_none()
            && DESTINATIONS.iter().all(is_delivered)
    }

    pub(super) fn unused_files(&self, outside: &Outside) -> Vec<String> {
        let used: BTreeSet<_> = self.versions.values().flatten().map(|file| &file.path).collect();
        let mut unused: Vec<_> =
            outside.files.0.keys().filter(|path| !used.contains(path)).cloned().collect();
        if let Some(mirror) = &outside.mirror {
            let needed = mirror.needed_by(self.retained_mirrors());
            unused.extend(mirror.paths().into_iter().filter(|path| !needed.contains(path)));
        }
        unused
    }
}

/// Only faults that the simulation has made may be logged as failures.
fn judge(failure: &Failure) -> Option<&'static str> {
    match Code::from_text(&failure.code) {
        Code::FunctionFailed | Code::SourceUnavailable | Code::DestinationUnavailable => None,
        Code::WorkerLost => Some("E15: too many workers lost"),
        _ => panic!("a failure that no fault explains: {failure:?}"),
    }
}
