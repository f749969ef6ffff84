//! Where things lie in the object store.
//!
//! A data file's path carries the stream epoch or run attempt that wrote it. So no two writers
//! share a path, and the catalog can tell whether an uncommitted file still has an owner.

use crate::Timestamp;
use crate::ids::{Attempt, Epoch, FunctionId, PlanId};

pub const IDENTITY: &str = "identity";
/// Holds all data files and manifests, and nothing else.
pub const DATA: &str = "data";
pub const CHECKPOINTS: &str = "checkpoints";
/// Holds log records that are too large for etcd.
pub const RECORDS: &str = "records";
/// Holds lists of the files that only checkpoints still name.
pub const TRASH: &str = "trash";

/// The path of an object in one of the three folders above, which belongs to a log record.
/// A listing is in the order of the log.
pub fn of_record(folder: &str, sequence: u64, written_at: Timestamp) -> String {
    format!("{folder}/{sequence:020}-{}", written_at.0)
}

/// The reverse. `None` for a path that is not of our making.
pub fn record_of(path: &str) -> Option<(u64, Timestamp)> {
    let (sequence, written_at) = path.split_once('/')?.1.split_once('-')?;
    Some((sequence.parse().ok()?, Timestamp(written_at.parse().ok()?)))
}

pub fn segment(term: u64, sequence: u64) -> String {
    format!("history/{sequence:020}-{term}")
}

pub fn bundle(code_hash: &str) -> String {
    format!("bundles/{code_hash}")
}

pub fn stream_part(epoch: Epoch, part: u64) -> String {
    format!("{DATA}/streams/{}/{epoch}-{part}.parquet", shard(part))
}

/// What the names of all objects that a run writes for one output start with.
pub fn run_output(attempt: Attempt, output: usize) -> String {
    format!("{DATA}/runs/{}/{attempt}-{output}-", shard(attempt.number))
}

/// The same for what a run fetches from its source.
pub fn run_input(attempt: Attempt) -> String {
    format!("{DATA}/runs/{}/{attempt}-source-", shard(attempt.number))
}

/// The same for a compaction or a query.
pub fn chore_output(id: Attempt) -> String {
    format!("{DATA}/chores/{}/{id}-", shard(id.number))
}

/// Who wrote an object under [`DATA`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Reader { epoch: Epoch, part: u64 },
    Run(Attempt),
    Chore(Attempt),
}

impl Owner {
    /// `None` for a path that is not of our making.
    pub fn of(path: &str) -> Option<Self> {
        let [DATA, kind, _, file] = path.split('/').collect::<Vec<_>>()[..] else { return None };
        let mut numbers = file.split(['-', '.']).map(|number| number.parse().ok());
        let (first, second) = (numbers.next()??, numbers.next()??);
        match kind {
            "streams" => Some(Self::Reader { epoch: Epoch(first), part: second }),
            "runs" => Some(Self::Run(Attempt { term: first, number: second })),
            "chores" => Some(Self::Chore(Attempt { term: first, number: second })),
            _ => None,
        }
    }
}

pub fn run_log(plan: PlanId, attempt: Attempt) -> String {
    format!("logs/runs/{}/{plan}-{attempt}.log", shard(plan.0))
}

pub fn stream_logs(function: FunctionId) -> String {
    format!("logs/streams/{function}")
}

/// Padded, so that a listing is in order.
pub fn stream_log(function: FunctionId, epoch: Epoch) -> String {
    format!("{}/{:020}.log", stream_logs(function), epoch.0)
}

/// Keeps a local folder to a few thousand files.
fn shard(number: u64) -> u64 {
    number / 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_tells_its_owner() {
        let (attempt, epoch) = (Attempt { term: 3, number: 4567 }, Epoch(8));
        assert_eq!(Owner::of(&stream_part(epoch, 9)), Some(Owner::Reader { epoch, part: 9 }));
        assert_eq!(Owner::of(&(run_output(attempt, 2) + "a.parquet")), Some(Owner::Run(attempt)));
        assert_eq!(Owner::of(&(chore_output(attempt) + "7")), Some(Owner::Chore(attempt)));
        for foreign in ["data/notes.txt", "data/runs/0/notes.txt", "logs/runs/0/1-2-3.log"] {
            assert_eq!(Owner::of(foreign), None);
        }
    }
}
