//! Has workers compact Append and Merge tables, beside their writers.

use std::collections::BTreeSet;
use std::time::Duration;

use tabletide_catalog::Command;
use tabletide_common::ids::TableId;
use tabletide_common::{Code, Context, Name, Result};
use tabletide_proto::stored::Contents;
use tabletide_proto::worker::{chore, chore_finished};
use tokio::task::JoinSet;

use crate::actor::Handle;
use crate::scheduler::{Scheduler, other_answer};

/// Two, so that one large table does not hold up all the small ones.
const AT_ONCE: usize = 2;
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Untidy {
    table: Name,
    id: TableId,
    version: u64,
    contents: Contents,
}

impl Untidy {
    pub(crate) fn chore(&self) -> chore::Kind {
        chore::Kind::Compact(self.contents.clone())
    }

    pub(crate) fn install(self, result: chore_finished::Result) -> Result<Command> {
        let chore_finished::Result::Compacted(compaction) = result else {
            return Err(other_answer());
        };
        Ok(Command::Compacted { table: self.table, id: self.id, version: self.version, compaction })
    }
}

pub(crate) async fn compact_continuously(handle: Handle) -> Result<()> {
    let mut under_way = JoinSet::new();
    let mut busy = BTreeSet::new();
    let mut last = Name::default();
    loop {
        let (taken, after) = (busy.clone(), last.clone());
        let next = handle.until(move |scheduler| next_untidy(scheduler, &taken, &after));
        tokio::select! {
            next = next, if under_way.len() < AT_ONCE => {
                let untidy = next?;
                busy.insert(untidy.id);
                last.clone_from(&untidy.table);
                under_way.spawn(compact_or_rest(handle.clone(), untidy));
            }
            Some(done) = under_way.join_next() => {
                busy.remove(&done.context(Code::Internal, "a compaction crashed")?);
            }
        }
    }
}

/// Takes the tables in turn, going on from `after`.
pub(crate) fn next_untidy(
    scheduler: &Scheduler,
    busy: &BTreeSet<TableId>,
    after: &Name,
) -> Option<Untidy> {
    scheduler.takers().next()?;
    let free = || scheduler.catalog().untidy_tables().filter(|table| !busy.contains(&table.id));
    let table = free().find(|table| table.name > *after).or_else(|| free().next())?;
    let (version, contents) = (table.head.as_ref()?.number, table.contents()?.clone());
    Some(Untidy { table: table.name.clone(), id: table.id, version, contents })
}

async fn compact_or_rest(handle: Handle, untidy: Untidy) -> TableId {
    let (table, id) = (untidy.table.clone(), untidy.id);
    if let Err(error) = compact(&handle, untidy).await
        && error.code != Code::Stale
    {
        tracing::warn!(%table, "cannot compact: {error}");
        tokio::time::sleep(RETRY_AFTER).await;
    }
    id
}

async fn compact(handle: &Handle, untidy: Untidy) -> Result<()> {
    // The lease lasts until the catalog names the new files.
    let (result, _lease) = handle.chore(untidy.chore()).await?;
    handle.execute(untidy.install(result)?, String::new()).await.map(drop)
}
