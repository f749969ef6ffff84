//! Which versions and files are still needed.

use std::collections::BTreeMap;
use std::time::Duration;

use tabletide_common::ids::{Attempt, Epoch, TableId};
use tabletide_common::selector::Selector;
use tabletide_common::{Name, Timestamp};
use tabletide_proto::stored::{
    Contents, Counters, DataFile, Function, Mark, Parcel, Plan, PlanStatus, Table, Written,
};

use crate::{Catalog, TableHistory};

const SECS_PER_DAY: f64 = 86_400.0;

/// How far a table's horizon may move: to the newest version with data that this `allows`.
pub struct ExpiryBounds {
    pub table: Name,
    pub history: TableHistory,
    pub horizon: Mark,
    limit: Mark,
}

impl ExpiryBounds {
    /// Whether every version before this one may expire.
    pub fn allows(&self, mark: Mark) -> bool {
        mark.number <= self.limit.number
            && mark.ordinal <= self.limit.ordinal
            && mark.committed_at <= self.limit.committed_at
    }
}

/// All that the catalog names in the store, at one moment.
#[derive(Default)]
pub struct Roots {
    /// Each table's versions, with the number of the oldest one retained.
    pub tables: Vec<(TableHistory, u64)>,
    pub files: Vec<DataFile>,
    pub contents: Vec<Contents>,
    /// Each running reader, with the number of the last part that it has handed over.
    pub readers: BTreeMap<Epoch, u64>,
    /// When the oldest running plan began. It may read, and adopt, whatever was retained then.
    pub pinned_since: Option<Timestamp>,
    /// No reader and no run that has begun has a higher one.
    pub last_epoch: Epoch,
    pub last_attempt: Attempt,
}

impl Catalog {
    /// For each table that may have versions to expire.
    pub fn expiry_bounds(&self, now: Timestamp) -> Vec<ExpiryBounds> {
        let unread = self.oldest_unread();
        let bounds = |table: &Table| {
            let (head, retention) = (table.head.as_ref()?, table.retention_in_force());
            if retention.keep_versions.is_none() && retention.keep_days.is_none() {
                return None;
            }
            let period =
                Duration::try_from_secs_f64(retention.keep_days.unwrap_or(0.0) * SECS_PER_DAY)
                    .ok()?;
            let limit = Mark {
                number: (head.number + 1).saturating_sub(retention.keep_versions.unwrap_or(1)),
                ordinal: unread.get(&table.id).copied().unwrap_or(u64::MAX),
                committed_at: now - period,
            };
            let horizon = table.horizon.mark;
            (limit.number > horizon.number.max(1) && limit.committed_at > table.created_at).then(
                || ExpiryBounds {
                    table: table.name.clone(),
                    history: self.table_history(table.id),
                    horizon,
                    limit,
                },
            )
        };
        self.tables.values().filter_map(bounds).collect()
    }

    /// For each table, the lowest ordinal that a `NEW` reader has yet to consume.
    ///
    /// A function that has never run holds nothing back, since it starts from what is retained;
    /// but from the moment that its first plan starts, it holds back everything.
    fn oldest_unread(&self) -> BTreeMap<TableId, u64> {
        let mut oldest = BTreeMap::new();
        let mut hold = |function: &Function, without_cursor: u64| {
            let inputs = function.definition.inputs.iter();
            let new = inputs.filter(|input| input.selector.parse() == Ok(Selector::New));
            for table in new.filter_map(|input| self.tables.get(&input.table)) {
                let cursor = function.cursors.iter().find(|cursor| cursor.table == table.id);
                let unread = cursor.map_or(without_cursor, |cursor| cursor.ordinal + 1);
                let lowest = oldest.entry(table.id).or_insert(unread);
                *lowest = unread.min(*lowest);
            }
        };
        self.functions.values().for_each(|function| hold(function, u64::MAX));
        for step in self.running_plans().flat_map(|plan| &plan.steps) {
            hold(&self.functions[&step.function], 0);
        }
        oldest
    }

    pub fn roots(&self, now: Timestamp) -> Roots {
        let Counters { term, last_attempt: number, last_id, .. } = self.counters;
        let (last_epoch, last_attempt) = (Epoch(last_id), Attempt { term, number });
        let mut roots = Roots { last_epoch, last_attempt, ..Roots::default() };
        for table in self.tables.values() {
            roots.tables.push((self.table_history(table.id), table.horizon.mark.number));
            roots.contents.extend(table.contents().cloned());
        }
        for stream in self.streams.values() {
            roots.files.extend(stream.uncommitted().flat_map(|rows| rows.rows.files.clone()));
            if stream.worker.is_some() {
                roots.readers.insert(stream.epoch, stream.parts_logged);
            }
        }
        roots.files.extend(self.functions.values().filter_map(|it| it.source_memory.clone()));
        let shipments = self.deliveries().flat_map(|(_, delivery)| &delivery.shipments);
        roots.files.extend(shipments.flat_map(|it| &it.parcels).flat_map(Parcel::files).cloned());
        let may_commit =
            |plan: &&Plan| !plan.has_ended() || self.check_recoverable(plan, now).is_ok();
        for plan in self.plans.values().map(AsRef::as_ref).filter(may_commit) {
            let staged =
                plan.steps.iter().chain(&plan.earlier).filter_map(|step| step.staged.as_ref());
            for staged in staged {
                roots.files.extend(staged.source_memory.clone());
                roots.files.extend(staged.parcels.iter().flat_map(Parcel::files).cloned());
                let written = staged.outputs.iter().filter_map(|output| output.data.clone());
                for Written { returned, contents, .. } in written {
                    roots.files.extend(returned.files);
                    roots.contents.extend(contents);
                }
            }
        }
        roots.pinned_since = self.running_plans().filter_map(|plan| plan.pinned_at).min();
        roots
    }

    fn running_plans(&self) -> impl Iterator<Item = &Plan> {
        self.unfinished_plans().filter(|plan| plan.status() == PlanStatus::Running)
    }
}
