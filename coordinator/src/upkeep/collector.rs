//! Removes the files that nothing needs: mark and sweep.
//!
//! It reads the catalog's roots at one moment, and judges only files whose writer had both begun
//! and ended by then. Whatever such a writer handed over is among those roots; any other file may
//! have been committed since, or may yet be, and is left alone.
//!
//! A file that is found unused is only noted. It goes in a later round that finds it unused again,
//! once the grace period has passed for readers, every plan that was running has ended (one may
//! adopt a file of a version that has since expired), and no checkpoint names it.
//!
//! Counting references would be cheaper, but one miscount loses data for good, whereas this starts
//! from the truth each time. On any doubt, such as an unreadable manifest, it removes nothing.

use std::collections::{BTreeSet, HashMap};

use tabletide_catalog::{Roots, TableHistory};
use tabletide_common::ids::Attempt;
use tabletide_common::layout::{self, Owner};
use tabletide_common::{Result, Timestamp};
use tabletide_proto::stored::{DataFile, Version};
use tabletide_table::Live;

use super::Upkeep;
use crate::scheduler::Scheduler;

#[derive(Default)]
pub(super) struct Collector {
    /// The files that the last round found unused, with the first round that did.
    unused: HashMap<String, Round>,
    /// The last record and the last chore, if the last round left nothing to do.
    settled_at: Option<(u64, Attempt)>,
}

#[derive(Clone, Copy)]
struct Round {
    at: Timestamp,
    /// The last record of the log then.
    sequence: u64,
}

/// The catalog's roots, and who is writing, at one moment.
struct Snapshot {
    round: Round,
    roots: Roots,
    runs: BTreeSet<Attempt>,
    chores: BTreeSet<Attempt>,
    last_chore: Attempt,
}

impl Collector {
    /// The files that may go now, and the record that a checkpoint must reach first.
    pub(super) async fn survey(&mut self, upkeep: &Upkeep) -> Result<Vec<(String, u64)>> {
        let settled_at = self.settled_at;
        let snapshot = upkeep.handle.ask(move |scheduler| {
            let activity = (scheduler.sequence(), scheduler.last_chore());
            Ok((settled_at != Some(activity)).then(|| Snapshot::of(scheduler)))
        });
        let Some(snapshot) = snapshot.await? else { return Ok(Vec::new()) };
        let live = mark(upkeep, &snapshot.roots).await?;
        let mut files = upkeep.store.list_where(layout::DATA, |path| !live.contains(path)).await?;
        let all_live = files.is_empty() && snapshot.runs.is_empty() && snapshot.chores.is_empty();
        self.settled_at = all_live.then_some((snapshot.round.sequence, snapshot.last_chore));

        files.retain(|path| Owner::of(path).is_some_and(|owner| snapshot.has_ended(owner)));
        let mut earlier = std::mem::take(&mut self.unused);
        let mut ripe = Vec::new();
        for path in files {
            let noted = earlier.remove(&path);
            if let Some(noted) = noted.filter(|noted| snapshot.is_past(*noted, upkeep)) {
                ripe.push((path.clone(), noted.sequence));
            }
            self.unused.insert(path, noted.unwrap_or(snapshot.round));
        }
        Ok(ripe)
    }

    pub(super) async fn sweep(&mut self, upkeep: &Upkeep, ripe: Vec<(String, u64)>) -> Result<()> {
        let Some(sequence) = ripe.iter().map(|(_, sequence)| *sequence).max() else {
            return Ok(());
        };
        upkeep.checkpoints.reach(sequence).await?;
        for (path, _) in &ripe {
            upkeep.store.delete(path).await?;
            self.unused.remove(path);
        }
        tracing::debug!("collected {} file(s)", ripe.len());
        Ok(())
    }
}

impl Snapshot {
    fn of(scheduler: &Scheduler) -> Self {
        let now = Timestamp::now();
        Self {
            round: Round { at: now, sequence: scheduler.sequence() },
            roots: scheduler.catalog().roots(now),
            runs: scheduler.dispatched_runs().collect(),
            chores: scheduler.leased_chores().collect(),
            last_chore: scheduler.last_chore(),
        }
    }

    /// Whether a file's writer can no longer hand it over.
    fn has_ended(&self, owner: Owner) -> bool {
        let roots = &self.roots;
        match owner {
            Owner::Reader { epoch, part } => {
                epoch <= roots.last_epoch
                    && roots.readers.get(&epoch).is_none_or(|&logged| part <= logged)
            }
            Owner::Run(attempt) => attempt <= roots.last_attempt && !self.runs.contains(&attempt),
            Owner::Chore(id) => id <= self.last_chore && !self.chores.contains(&id),
        }
    }

    /// Whether all who could see what `earlier` found unused have had their time.
    fn is_past(&self, earlier: Round, upkeep: &Upkeep) -> bool {
        self.round.at >= earlier.at + upkeep.grace
            && self.roots.pinned_since.is_none_or(|since| since > earlier.at)
    }
}

async fn mark(upkeep: &Upkeep, roots: &Roots) -> Result<Live> {
    let mut live = Live::default();
    mark_files(&roots.files, &mut live);

    let oldest: HashMap<_, _> =
        roots.tables.iter().map(|(history, oldest)| (history.table, *oldest)).collect();
    let is_retained = |table, number| oldest.get(&table).is_some_and(|&oldest| number >= oldest);
    // Every table's history has the same segments.
    let segments =
        roots.tables.first().map(|(history, _)| &history.segments[..]).unwrap_or_default();
    for reference in segments {
        if reference.spans.iter().any(|span| is_retained(span.table, span.last.number)) {
            let segment = upkeep.archive.segment(reference).await?;
            for version in segment.versions.iter().filter(|v| is_retained(v.table, v.number)) {
                mark_version(upkeep, version, &mut live).await?;
            }
        }
    }
    for (TableHistory { recent, .. }, oldest) in &roots.tables {
        for version in recent.iter().filter(|version| version.number >= *oldest) {
            mark_version(upkeep, version, &mut live).await?;
        }
    }
    for contents in &roots.contents {
        upkeep.store.mark(contents, &mut live).await?;
    }
    Ok(live)
}

async fn mark_version(upkeep: &Upkeep, version: &Version, live: &mut Live) -> Result<()> {
    version.returned.iter().for_each(|set| mark_files(&set.files, live));
    match &version.contents {
        Some(contents) => upkeep.store.mark(contents, live).await,
        None => Ok(()),
    }
}

fn mark_files(files: &[DataFile], live: &mut Live) {
    for file in files {
        live.insert(&file.path);
    }
}
