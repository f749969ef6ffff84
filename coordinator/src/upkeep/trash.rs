//! Deletes what only old checkpoints still need, once those have gone.
//!
//! A file that the catalog has done with goes on a list in the store, named after the log's record
//! of that moment. No later checkpoint names the file, so it is deleted once no earlier one is left.
//! The lists are in the store so that the wait of a day survives any number of changes of leader.

use std::time::Duration;

use tabletide_common::{Result, Timestamp, layout};
use tabletide_proto::stored;
use tabletide_table::Live;

use super::Upkeep;
use crate::log::{StoredCheckpoint, codec, incarnation};
use crate::observe;

const PATHS_PER_LIST: usize = 100_000;

/// Knows which files are listed, so that none is listed twice.
pub(super) struct Trash<'a> {
    upkeep: &'a Upkeep,
    listed: Live,
}

impl<'a> Trash<'a> {
    pub(super) async fn open(upkeep: &'a Upkeep) -> Result<Self> {
        let (store, mut listed) = (&upkeep.store, Live::default());
        let ours = incarnation(upkeep.handle.sequence().await?);
        for (list, sequence) in of_records(upkeep, layout::TRASH).await? {
            if incarnation(sequence) < ours {
                // The catalog has been restored since, and may need those files again.
                store.delete(&list).await?;
                continue;
            }
            for path in codec::get::<stored::Trash>(store, &list).await?.paths {
                listed.insert(&path);
            }
        }
        Ok(Self { upkeep, listed })
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        self.listed.contains(path)
    }

    /// Takes files that no state of the catalog from record `sequence` on can name.
    pub(super) async fn add(&mut self, paths: &[String], sequence: u64) -> Result<()> {
        for paths in paths.chunks(PATHS_PER_LIST) {
            self.upkeep.log.check_lead().await?;
            let list = layout::of_record(layout::TRASH, sequence, Timestamp::now());
            codec::put(&self.upkeep.store, &list, stored::Trash { paths: paths.to_vec() }).await?;
            for path in paths {
                self.listed.insert(path);
            }
        }
        // Otherwise the next checkpoint comes soon enough.
        if !paths.is_empty() && self.upkeep.keep_checkpoints < self.upkeep.every {
            self.upkeep.checkpoints.reach(sequence).await?;
        }
        Ok(())
    }

    /// Deletes the checkpoints whose time is up, and then all that only they needed.
    pub(super) async fn empty(&mut self) -> Result<()> {
        let Upkeep { store, log, checkpoints, keep_checkpoints, .. } = self.upkeep;
        let cut = checkpoints.taken();
        let mut kept = StoredCheckpoint::all(store).await?;
        let expired = count_expired(&kept, cut, *keep_checkpoints, Timestamp::now());
        let mut doomed: Vec<_> = kept.drain(..expired).map(|it| it.path).collect();
        let spilled = of_records(self.upkeep, layout::RECORDS).await?.into_iter();
        doomed.extend(spilled.filter(|(_, last)| *last <= cut).map(|(path, _)| path));
        let oldest = kept.first().map_or(0, |oldest| oldest.sequence);
        let mut due = of_records(self.upkeep, layout::TRASH).await?;
        due.retain(|(_, sequence)| *sequence <= oldest);
        if doomed.is_empty() && due.is_empty() {
            return Ok(());
        }

        log.check_lead().await?;
        store.delete_all(doomed).await?;
        let ours = incarnation(cut);
        for (list, sequence) in due {
            if incarnation(sequence) == ours {
                self.delete_listed(&list).await?;
            }
            store.delete(&list).await?;
        }
        Ok(())
    }

    async fn delete_listed(&mut self, list: &str) -> Result<()> {
        let stored::Trash { paths } = codec::get(&self.upkeep.store, list).await?;
        let count = paths.len();
        paths.iter().for_each(|path| self.listed.remove(path));
        self.upkeep.store.delete_all(paths).await?;
        observe::files_collected(count);
        tracing::debug!("collected {count} file(s)");
        Ok(())
    }
}

/// The objects in a folder, each with the record that it is named after.
async fn of_records(upkeep: &Upkeep, folder: &str) -> Result<Vec<(String, u64)>> {
    let numbered = |path: String| layout::record_of(&path).map(|(sequence, _)| (path, sequence));
    Ok(upkeep.store.list(folder).await?.into_iter().filter_map(numbered).collect())
}

/// How many of the oldest may go. The log follows on from record `cut`, so that one stays.
fn count_expired(all: &[StoredCheckpoint], cut: u64, keep: Duration, now: Timestamp) -> usize {
    let has_expired =
        |pair: &&[StoredCheckpoint]| pair[0].sequence < cut && pair[1].written_at + keep <= now;
    all.windows(2).take_while(has_expired).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_stays_until_its_successor_is_old_and_named_by_the_log() {
        let at = |sequence, written_at| StoredCheckpoint {
            path: String::new(),
            sequence,
            written_at: Timestamp(written_at),
        };
        let (all, keep) = ([at(1, 0), at(2, 100), at(3, 200)], Duration::from_micros(50));
        let expired = |cut, now| count_expired(&all, cut, keep, Timestamp(now));
        assert_eq!([expired(3, 149), expired(3, 150), expired(3, 999)], [0, 1, 2]);
        assert_eq!(expired(2, 999), 1);
    }
}
