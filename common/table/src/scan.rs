//! The one Rust reader of file sets.
//!
//! Two row groups are decoded at a time, each by a task that takes a thread for one batch and then
//! waits for room in its queue. So a stalled consumer holds two queues and no thread, and a task
//! ends when its queue is dropped.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use tabletide_common::{Code, Result};
use tabletide_proto::stored::{DataFile, FileSet};
use tokio::sync::mpsc::{self, Receiver};

use crate::reader::{Group, Reader};
use crate::{Store, blocking, deleted, schema};

type Scan = (SchemaRef, BoxStream<'static, Result<RecordBatch>>);

#[derive(Clone, Copy)]
struct ReadAhead {
    groups: usize,
    batches_of_each: usize,
}

/// Most of a usual row group is queued, or the second task would mostly wait for the first.
const FAR: ReadAhead = ReadAhead { groups: 2, batches_of_each: 12 };
const NEAR: ReadAhead = ReadAhead { groups: 1, batches_of_each: 1 };

/// The rows that `set` holds, in order, in batches of a few megabytes.
pub fn scan(store: Store, set: FileSet) -> Result<Scan> {
    scan_first(store, set, u64::MAX)
}

/// Like [`scan`], in less memory, for a consumer that is slower than one decoding task.
pub fn scan_slowly(store: Store, set: FileSet) -> Result<Scan> {
    start(store, set, u64::MAX, NEAR)
}

pub(crate) fn scan_first(store: Store, set: FileSet, max_rows: u64) -> Result<Scan> {
    start(store, set, max_rows, FAR)
}

fn start(store: Store, set: FileSet, max_rows: u64, ahead: ReadAhead) -> Result<Scan> {
    let schema = schema::decode(&set.schema)?;
    let groups = groups(store, schema.clone(), set.files, max_rows).boxed().fuse();
    let state = (groups, VecDeque::new());
    let batches = stream::try_unfold(state, move |(mut groups, mut queues)| async move {
        loop {
            while queues.len() < ahead.groups
                && let Some(group) = groups.try_next().await?
            {
                queues.push_back(decode_ahead(group, ahead.batches_of_each));
            }
            let Some(first) = queues.front_mut() else { return Ok(None) };
            let stopped = || Code::Unavailable.because("a scan was stopped");
            match first.recv().await.ok_or_else(stopped)?? {
                Some(rows) => return Ok(Some((rows, (groups, queues)))),
                None => queues.pop_front(),
            };
        }
    });
    Ok((schema, batches.boxed()))
}

fn groups(
    store: Store,
    schema: SchemaRef,
    files: Vec<DataFile>,
    max_rows: u64,
) -> impl Stream<Item = Result<Group>> {
    let shares = files.into_iter().scan(max_rows, |left, file| {
        let rows = file.live_rows().min(*left);
        *left -= rows;
        Some((file, rows))
    });
    let shares: Vec<_> = shares.filter(|(_, rows)| *rows > 0).collect();
    let local = store.local_files(shares.iter().map(|(file, _)| file.clone()).collect());
    let opened = local.zip(stream::iter(shares)).then(move |(local, (file, rows))| {
        let schema = schema.clone();
        blocking(move || {
            let gone = deleted::decode(file.deleted.as_ref())?;
            let mut wanted = deleted::others(deleted::row_count(&file)?, &gone);
            if let Some(first_unwanted) = wanted.select(rows as u32) {
                wanted.remove_range(first_unwanted..);
            }
            let groups = Reader::open(local?, file.bytes)?.read_groups(&schema, wanted);
            Ok(stream::iter(groups.map(Ok)))
        })
    });
    opened.try_flatten()
}

/// The queue ends with `None`, so that a task that dies cannot pass for the end of the rows.
fn decode_ahead(mut group: Group, batches: usize) -> Receiver<Result<Option<RecordBatch>>> {
    let (sender, queue) = mpsc::channel(batches);
    tokio::spawn(async move {
        while let Ok(room) = sender.reserve().await {
            match blocking(move || Ok((group.next().transpose()?, group))).await {
                Ok((Some(rows), rest)) => {
                    room.send(Ok(Some(rows)));
                    group = rest;
                }
                end => return room.send(end.map(|_| None)),
            }
        }
    });
    queue
}
