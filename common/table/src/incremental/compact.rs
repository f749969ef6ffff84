//! Keeps a table to few files with few dead rows.
//!
//! Only neighbours are joined, which keeps the order of rows, and only when the largest is at most
//! a third of the whole. So each time a row is written again its file triples, until that is half
//! the size at which files end: a few times in all. A file is also rewritten alone once a tenth of
//! both it and the table is dead, which costs at most nine rows written for each one deleted.
//!
//! Rounds come to an end: each leaves fewer small files, or no more of them and fewer dead rows.

use std::ops::Range;

use tabletide_common::Result;
use tabletide_proto::stored::Contents;

use super::rewrite::Rewrite;
use super::{Compacted, Entry, Job, Limits, manifest, writer};
use crate::schema;

/// Fewer files are not worth a round.
const MIN_JOINED: usize = 6;
const MAX_JOINED: usize = 1024;
const GROWTH: u64 = 3;
/// Much beyond this, a scan by Polars takes over one and a half times as long.
const DEAD_ONE_IN: u64 = 10;
/// A round joins about this many files' worth, so that its result is soon in use.
const FILES_PER_ROUND: u64 = 4;

pub(super) fn compact(job: &Job, contents: &Contents) -> Result<Option<Compacted>> {
    let (_, mut files) = manifest::load(job, contents)?;
    let Some(chosen) = choose(&files, job.limits()) else { return Ok(None) };
    let inputs = files[chosen].to_vec();
    let outputs = writer::copy(job, &inputs, &schema::decode(&contents.schema)?, Ok)?;
    let rewrite = Rewrite { inputs, outputs };
    rewrite.apply(&mut files);
    Ok(Some(Compacted {
        rewrite: job.put("rewrite", &rewrite.encode()?)?,
        written_bytes: job.written_bytes(),
        replaced_bytes: rewrite.inputs.iter().map(|input| input.file.bytes).sum(),
        untidy: choose(&files, job.limits()).is_some(),
    }))
}

/// The files to rewrite next.
pub(super) fn choose(files: &[Entry], limits: &Limits) -> Option<Range<usize>> {
    let sizes: Vec<_> = files.iter().map(|entry| small_size(entry, limits)).collect();
    let joined =
        (0..files.len()).find_map(|start| Some(start..start + joinable(&sizes[start..], limits)?));
    joined.or_else(|| most_wasteful(files, limits).map(|at| at..at + 1))
}

/// The file with the most dead rows, if they slow a scan of the whole table.
fn most_wasteful(files: &[Entry], limits: &Limits) -> Option<usize> {
    let wasteful = |files: &[Entry]| {
        let dead: u64 = files.iter().map(|entry| entry.deleted.len()).sum();
        dead * DEAD_ONE_IN >= files.iter().map(|entry| u64::from(entry.rows)).sum()
    };
    let worthwhile =
        |at: &usize| files[*at].file.bytes >= limits.tiny_bytes && wasteful(&files[*at..=*at]);
    let worst = (0..files.len()).filter(worthwhile).max_by_key(|at| files[*at].deleted.len());
    worst.filter(|_| wasteful(files))
}

/// About the bytes of a file's live rows. `None` if it is large enough to be left alone.
fn small_size(entry: &Entry, limits: &Limits) -> Option<u64> {
    let rows = entry.live_rows();
    let bytes = (entry.file.bytes as f64 * rows as f64 / f64::from(entry.rows)) as u64;
    (bytes < limits.file_bytes / 2 && rows < limits.file_rows / 2)
        .then_some(bytes.max(limits.tiny_bytes))
}

/// The most files from the first on that are worth joining.
fn joinable(sizes: &[Option<u64>], limits: &Limits) -> Option<usize> {
    let (mut total, mut largest, mut most) = (0, 0, None);
    for (count, size) in (1..=MAX_JOINED).zip(sizes.iter().map_while(|size| *size)) {
        (total, largest) = (total + size, largest.max(size));
        if count >= MIN_JOINED && total >= GROWTH * largest {
            most = Some(count);
        }
        if total >= FILES_PER_ROUND * limits.file_bytes {
            break;
        }
    }
    most
}
