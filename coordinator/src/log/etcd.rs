//! The log of a cluster: a few keys in etcd.
//!
//! | Key | Holds |
//! |---|---|
//! | `head` | the number of the last record, and a mark that no two writes share |
//! | `base` | what the records follow on from |
//! | `log/N` | the records of one write, of which the last is number N |
//!
//! A write is one transaction of two or three operations, however much it commits. It takes effect
//! only if the writer's lease still leads and the head is the one that it last saw. So it can be sent
//! again when its outcome is unknown: if the first one landed, the second finds its own head there.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use etcd_client::{Compare, CompareOp, DeleteOptions, GetOptions, Txn, TxnOp, TxnOpResponse};
use prost::Message;
use tabletide_common::{Code, Result, Timestamp, layout};
use tabletide_proto::stored::{LogEntry, LogHead};
use tabletide_table::Store;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::{Log, LogContents, codec};
use crate::cluster::{Etcd, Mandate, deposed};

/// A third of the request that etcd takes by default. A larger entry goes to the store.
const LARGEST_ENTRY: usize = 512 << 10;
const ENTRIES_PER_READ: i64 = 128;
const RETRY_AFTER: Duration = Duration::from_millis(50);

pub(crate) struct EtcdLog {
    mandate: Mandate,
    store: Store,
    /// Locked for the whole of a write, since each builds on the one before.
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// As stored. `None` in a new log.
    stored: Option<Bytes>,
    head: LogHead,
    /// etcd's revision at this leader's last cut.
    cut_at: Option<i64>,
}

impl EtcdLog {
    pub(crate) fn new(mandate: Mandate, store: Store) -> Self {
        Self { mandate, store, seen: Mutex::default() }
    }

    fn etcd(&self) -> &Etcd {
        &self.mandate.etcd
    }

    fn entry_key(&self, last: u64) -> String {
        self.etcd().key(&format!("log/{last:020}"))
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        let key = self.etcd().key(name);
        let found = self.etcd().kv(async |mut kv| kv.get(key, None).await).await?;
        Ok(found.kvs().first().map(|entry| Bytes::copy_from_slice(entry.value())))
    }

    /// The records of the entries after `cut`, numbered by their keys, so that a gap shows.
    async fn records_after(&self, cut: u64) -> Result<Vec<(u64, Bytes)>> {
        let (mut records, mut from) = (Vec::new(), cut + 1);
        loop {
            let range = GetOptions::new().with_range(self.entry_key(u64::MAX));
            let (start, options) = (self.entry_key(from), range.with_limit(ENTRIES_PER_READ));
            let page = self.etcd().kv(async |mut kv| kv.get(start, Some(options)).await).await?;
            for stored in page.kvs() {
                let key = String::from_utf8_lossy(stored.key());
                let what = format!("{key} in etcd");
                let last = key.rsplit('/').next().and_then(|last| last.parse::<u64>().ok());
                let last =
                    last.ok_or_else(|| Code::Corrupt.because(format!("{what} is foreign")))?;
                let entry = match codec::decode(&what, stored.value())? {
                    LogEntry { spilled: Some(path), .. } => codec::get(&self.store, &path).await?,
                    entry => entry,
                };
                let first = (last + 1).saturating_sub(entry.records.len() as u64);
                // A cut may fall inside an entry.
                records.extend((first..).zip(entry.records).filter(|(number, _)| *number > cut));
                from = last + 1;
            }
            if !page.more() {
                return Ok(records);
            }
        }
    }

    /// Returns etcd's revision after the write.
    async fn write(&self, seen: &mut Seen, head: LogHead, mut changes: Vec<TxnOp>) -> Result<i64> {
        if head.term < seen.head.term {
            return Err(deposed());
        }
        let head = LogHead { lease: self.mandate.lease, writes: seen.head.writes + 1, ..head };
        let (key, stored) = (self.etcd().key("head"), codec::encode(&head));
        let is_unchanged = match &seen.stored {
            Some(before) => Compare::value(key.as_str(), CompareOp::Equal, before.to_vec()),
            None => Compare::create_revision(key.as_str(), CompareOp::Equal, 0),
        };
        changes.push(TxnOp::put(key.as_str(), stored.to_vec(), None));
        let write = Txn::new()
            .when([self.mandate.fence(), is_unchanged])
            .and_then(changes)
            .or_else([TxnOp::get(key, None)]);

        // Giving up is safe: the term ends, and the next one reads what is there.
        let deadline = Instant::now() + self.etcd().settings.failover * 2;
        let answer = loop {
            match self.etcd().kv(async |mut kv| kv.txn(write.clone()).await).await {
                Err(error) if error.code == Code::Unavailable && Instant::now() < deadline => {
                    tracing::debug!("repeating a write whose outcome is unknown: {error}");
                    sleep(RETRY_AFTER).await;
                }
                answer => break answer?,
            }
        };
        let is_ours = |found: &TxnOpResponse| match found {
            TxnOpResponse::Get(found) => found.kvs().iter().any(|head| head.value() == stored),
            _ => false,
        };
        if !answer.succeeded() && !answer.op_responses().iter().any(is_ours) {
            return Err(deposed());
        }
        (seen.stored, seen.head) = (Some(stored), head);
        Ok(answer.header().map_or(0, |header| header.revision()))
    }

    /// Deleting frees nothing in etcd until its history is dropped too. Staying one cut behind
    /// leaves time for others who watch it.
    async fn compact(&self, revision: i64) {
        let compacted = self.etcd().kv(async |mut kv| kv.compact(revision, None).await).await;
        if let Err(error) = compacted
            && !error.cause.contains("has been compacted")
        {
            tracing::warn!(
                "cannot compact etcd, so let it compact itself and give --no-etcd-compaction: {}",
                error.cause
            );
        }
    }
}

#[async_trait]
impl Log for EtcdLog {
    /// Takes several calls, between which no one else can write unless this has been deposed.
    async fn read(&self) -> Result<LogContents> {
        let mut seen = self.seen.lock().await;
        seen.stored = self.get("head").await?;
        let what = format!("{} in etcd", self.etcd().key("head"));
        let head = seen.stored.as_ref().map(|stored| codec::decode(what, stored)).transpose()?;
        seen.head = head.unwrap_or_default();
        let (base, records) = (self.get("base").await?, self.records_after(seen.head.cut).await?);
        Ok(LogContents { base, records, last: seen.head.last })
    }

    async fn append(&self, term: u64, first: u64, records: Vec<Bytes>) -> Result<()> {
        let last = first + records.len() as u64 - 1;
        let mut entry = LogEntry { records, spilled: None };
        if entry.encoded_len() > LARGEST_ENTRY {
            let path = layout::of_record(layout::RECORDS, last, Timestamp::now());
            let address = LogEntry { records: Vec::new(), spilled: Some(path.clone()) };
            codec::put(&self.store, &path, std::mem::replace(&mut entry, address)).await?;
        }
        let mut seen = self.seen.lock().await;
        if first != seen.head.last + 1 {
            return Err(deposed());
        }
        let put = TxnOp::put(self.entry_key(last), codec::encode(&entry).to_vec(), None);
        let head = LogHead { term, last, ..seen.head };
        self.write(&mut seen, head, vec![put]).await.map(drop)
    }

    async fn cut(&self, term: u64, base: Bytes, through: u64) -> Result<()> {
        let range = DeleteOptions::new().with_range(self.entry_key(through + 1));
        let changes = vec![
            TxnOp::put(self.etcd().key("base"), base.to_vec(), None),
            TxnOp::delete(self.entry_key(0), Some(range)),
        ];
        let mut seen = self.seen.lock().await;
        let head = LogHead { term, last: seen.head.last.max(through), cut: through, ..seen.head };
        let revision = self.write(&mut seen, head, changes).await?;
        let earlier = seen.cut_at.replace(revision);
        drop(seen);
        if let Some(earlier) = earlier.filter(|_| self.etcd().settings.compacts) {
            self.compact(earlier).await;
        }
        Ok(())
    }

    async fn check_lead(&self) -> Result<()> {
        self.mandate.check().await
    }
}
