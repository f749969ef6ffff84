//! Where things lie in the object store.
//!
//! A data file's path carries the stream epoch or run attempt that wrote it. So no two writers
//! share a path, and the catalog can tell whether an uncommitted file still has an owner.

use crate::ids::{Attempt, Epoch, FunctionId, PlanId};

pub const IDENTITY: &str = "identity";

pub fn checkpoint(term: u64, sequence: u64) -> String {
    format!("checkpoints/{sequence:020}-{term}")
}

pub fn segment(term: u64, sequence: u64) -> String {
    format!("history/{sequence:020}-{term}")
}

pub fn bundle(code_hash: &str) -> String {
    format!("bundles/{code_hash}")
}

pub fn stream_part(epoch: Epoch, part: u64) -> String {
    format!("data/streams/{epoch}/{}/{part}.parquet", shard(part))
}

pub fn run_output(attempt: Attempt, output: usize) -> String {
    format!("data/runs/{}/{attempt}-{output}.parquet", shard(attempt.number))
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
