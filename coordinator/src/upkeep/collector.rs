//! Decides which files nothing needs: mark and sweep.
//!
//! It reads the catalog's roots at one moment, and judges only files whose writer had both begun
//! and ended by then. Whatever such a writer handed over is among those roots; any other file may
//! have been committed since, or may yet be, and is left alone.
//!
//! A file that is found unused is only noted. It goes to the trash in a later round that finds it
//! unused again, once the grace period has passed for readers, and every plan that was running has
//! ended: one may adopt a file of a version that has since expired.
//!
//! Counting references would be cheaper, but one miscount loses data for good, whereas this starts
//! from the truth each time. On any doubt, such as an unreadable manifest, it removes nothing.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tabletide_catalog::Roots;
use tabletide_common::Timestamp;
use tabletide_common::ids::Attempt;
use tabletide_common::layout::Owner;

use crate::scheduler::Scheduler;

/// The last record and the last chore.
pub(crate) type Activity = (u64, Attempt);

pub(crate) struct Collector {
    grace: Duration,
    /// The files that the last round found unused, with the time of the first round that did.
    unused: HashMap<String, Timestamp>,
    settled_at: Option<Activity>,
}

/// The catalog's roots, and who is writing, at one moment.
pub(crate) struct Snapshot {
    pub roots: Roots,
    /// The last record of the log then.
    pub sequence: u64,
    at: Timestamp,
    runs: BTreeSet<Attempt>,
    chores: BTreeSet<Attempt>,
    last_chore: Attempt,
}

impl Collector {
    pub(crate) fn new(grace: Duration) -> Self {
        Self { grace, unused: HashMap::new(), settled_at: None }
    }

    /// Where things stood, if the last round left nothing to do.
    pub(crate) fn settled_at(&self) -> Option<Activity> {
        self.settled_at
    }

    /// Those that may go, of the files that `snapshot` does not lead to.
    pub(crate) fn ripe(&mut self, snapshot: &Snapshot, mut unused: Vec<String>) -> Vec<String> {
        let all_live = unused.is_empty() && snapshot.runs.is_empty() && snapshot.chores.is_empty();
        self.settled_at = all_live.then_some((snapshot.sequence, snapshot.last_chore));

        unused.retain(|path| Owner::of(path).is_some_and(|owner| snapshot.has_ended(owner)));
        let mut earlier = std::mem::take(&mut self.unused);
        let mut ripe = Vec::new();
        for path in unused {
            let noted = earlier.remove(&path);
            if noted.is_some_and(|noted| snapshot.is_past(noted, self.grace)) {
                ripe.push(path.clone());
            }
            self.unused.insert(path, noted.unwrap_or(snapshot.at));
        }
        ripe
    }
}

impl Snapshot {
    /// `None` if nothing has happened since `settled_at`.
    pub(crate) fn after(settled_at: Option<Activity>, scheduler: &Scheduler) -> Option<Self> {
        let (sequence, last_chore) = (scheduler.sequence(), scheduler.last_chore());
        (settled_at != Some((sequence, last_chore))).then(|| Self {
            roots: scheduler.catalog().roots(scheduler.now()),
            sequence,
            at: scheduler.now(),
            runs: scheduler.dispatched_runs().collect(),
            chores: scheduler.leased_chores().collect(),
            last_chore,
        })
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

    /// Whether all who could see what was found unused at `noted` have had their time.
    fn is_past(&self, noted: Timestamp, grace: Duration) -> bool {
        self.at >= noted + grace && self.roots.pinned_since.is_none_or(|since| since > noted)
    }
}
