//! Lets the coordinator decide ahead of the log without ever telling anyone too early.
//!
//! Records and effects share one queue. The writer takes all that has gathered, appends the
//! records in one write, and only then runs the effects. So a reply or an acknowledgement leaves
//! after every record decided before it is durable, and under load one sync serves many.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tabletide_common::Result;
use tabletide_proto::stored::Record;
use tokio::sync::mpsc;

use super::{Log, codec};
use crate::observe;

const ENTRIES_PER_WRITE: usize = 1024;

pub(crate) struct Journal {
    /// Bounded in effect: calls take a permit, and a reader or run has one report in flight.
    queue: mpsc::UnboundedSender<Entry>,
    sequence: u64,
}

enum Entry {
    Record { term: u64, encoded: Bytes },
    Effect(Box<dyn FnOnce() + Send>),
}

impl Journal {
    /// `sequence` is the log's last record. The future is the writer, which ends if the log fails.
    pub(crate) fn new(
        log: Arc<dyn Log>,
        sequence: u64,
    ) -> (Self, impl Future<Output = Result<()>>) {
        let (queue, entries) = mpsc::unbounded_channel();
        (Self { queue, sequence }, write(log, sequence, entries))
    }

    /// The number of the last record handed in, durable or not.
    pub(crate) fn sequence(&self) -> u64 {
        self.sequence
    }

    pub(crate) fn append(&mut self, term: u64, record: &Record) {
        self.sequence += 1;
        self.push(Entry::Record { term, encoded: codec::encode(record) });
    }

    /// Runs `effect` once all records so far are durable; never, if the log fails first.
    pub(crate) fn then(&self, effect: impl FnOnce() + Send + 'static) {
        self.push(Entry::Effect(Box::new(effect)));
    }

    fn push(&self, entry: Entry) {
        // With the writer gone the term is over, and must tell no one anything more.
        let _ = self.queue.send(entry);
    }
}

async fn write(
    log: Arc<dyn Log>,
    mut sequence: u64,
    mut queue: mpsc::UnboundedReceiver<Entry>,
) -> Result<()> {
    let mut entries = Vec::new();
    while queue.recv_many(&mut entries, ENTRIES_PER_WRITE).await > 0 {
        let (mut records, mut effects, mut last_term) = (Vec::new(), Vec::new(), 0);
        for entry in entries.drain(..) {
            match entry {
                Entry::Record { term, encoded } => {
                    last_term = term;
                    records.push(encoded);
                }
                Entry::Effect(effect) if records.is_empty() => effect(),
                Entry::Effect(effect) => effects.push(effect),
            }
        }
        if !records.is_empty() {
            let (count, began) = (records.len(), Instant::now());
            log.append(last_term, sequence + 1, records).await?;
            observe::log_written(count, began.elapsed());
            sequence += count as u64;
        }
        effects.into_iter().for_each(|effect| effect());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;
    use crate::EmbeddedLog;

    #[tokio::test]
    async fn no_effect_runs_after_a_record_that_the_log_refused() {
        let folder = tempfile::tempdir().unwrap();
        let log = Arc::new(EmbeddedLog::open(&folder.path().join("log")).unwrap());
        log.append(2, 1, vec!["of a newer coordinator".into()]).await.unwrap();

        let (mut journal, writer) = Journal::new(log, 1);
        let ((before, ran_before), (after, ran_after)) = (oneshot::channel(), oneshot::channel());
        journal.then(move || before.send(()).unwrap());
        journal.append(1, &Record::default());
        journal.then(move || after.send(()).unwrap());

        assert!(writer.await.is_err());
        assert!(ran_before.await.is_ok());
        assert!(ran_after.await.is_err());
    }
}
