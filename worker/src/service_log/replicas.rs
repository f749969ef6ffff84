//! A table of a database, read from whichever of its replicas answers.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use tabletide_common::{Code, Result};
use tabletide_connector::{KeySpan, Output, PagedTable, Pager, SourceEvent};

use super::fetcher::{Fetcher, Landmark, Span};
use super::keys::{Key, Keys};
use super::settings::SqlSettings;
use super::survey::survey;
use crate::Connection;

/// With another replica to turn to, one that takes longer than this over a page counts as dead.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Replicas {
    table: PagedTable,
    /// Each with the name of its collection.
    replicas: Vec<(String, Connection)>,
    rounds: usize,
    retry_after: Duration,
    output: Output,
    current: Mutex<Current>,
    /// So that the stream's log does not get a warning again with every page.
    warned: Mutex<HashSet<String>>,
}

#[derive(Default)]
struct Current {
    replica: usize,
    idle: Vec<Box<dyn Pager>>,
}

impl Replicas {
    pub(super) fn new(
        table: PagedTable,
        replicas: Vec<(String, Connection)>,
        settings: &SqlSettings,
        output: Output,
    ) -> Self {
        let (rounds, retry_after) = (settings.attempts, settings.retry_after());
        let (current, warned) = Default::default();
        Self { table, replicas, rounds, retry_after, output, current, warned }
    }

    /// Tries `call` on each replica in turn, starting with the one that last answered.
    async fn call<T, F>(&self, call: impl Fn(Box<dyn Pager>) -> F) -> Result<T>
    where
        F: Future<Output = Result<(T, Box<dyn Pager>)>>,
    {
        let count = self.replicas.len();
        let patience = if count > 1 { PATIENCE } else { Duration::MAX };
        let mut failures = 0;
        loop {
            let (replica, idle) = {
                let mut current = lock(&self.current);
                (current.replica, current.idle.pop())
            };
            let (collection, Connection { connector, spec }) = &self.replicas[replica];
            let attempt = async {
                match idle {
                    Some(pager) => call(pager).await,
                    None => call(connector.pager(spec, &self.table).await?).await,
                }
            };
            let silent =
                |_| Err(Code::SourceUnavailable.because("it did not answer within a minute"));
            let error = match tokio::time::timeout(patience, attempt).await.unwrap_or_else(silent) {
                Ok((answer, mut pager)) => {
                    self.warn(pager.take_warnings()).await?;
                    let mut current = lock(&self.current);
                    if current.replica == replica {
                        current.idle.push(pager);
                    }
                    return Ok(answer);
                }
                // That is no fault of the replica.
                Err(error) if error.code == Code::TooLarge => return Err(error),
                Err(error) => error.about(format_args!("through {collection}")),
            };
            self.leave(replica);
            failures += 1;
            // Waiting mends a connection; anything else has now been seen on every replica.
            let rounds = if error.code == Code::SourceUnavailable { self.rounds } else { 1 };
            if failures >= rounds.saturating_mul(count) {
                return Err(error);
            }
            let note = format!("scanning {} {}; trying again", self.table.table, error.cause);
            self.output.send(SourceEvent::Note(note)).await?;
            if failures.is_multiple_of(count) {
                tokio::time::sleep(self.retry_after).await;
            }
        }
    }

    /// Moves on from `replica`, unless another range has already.
    fn leave(&self, replica: usize) {
        let mut current = lock(&self.current);
        if current.replica == replica {
            *current = Current { replica: (replica + 1) % self.replicas.len(), idle: Vec::new() };
        }
    }

    async fn warn(&self, warnings: impl IntoIterator<Item = String>) -> Result<()> {
        for warning in warnings {
            if lock(&self.warned).insert(warning.clone()) {
                self.output.send(SourceEvent::Warning(warning)).await?;
            }
        }
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn bound(keys: &Keys, key: Option<&Key>) -> Result<Option<RecordBatch>> {
    key.map(|key| keys.decode([key.row()])).transpose()
}

#[async_trait]
impl Fetcher for Replicas {
    async fn schema(&self) -> Result<Option<SchemaRef>> {
        // A pager knows the columns that the table had when it was opened.
        lock(&self.current).idle.clear();
        self.call(|pager| async { Ok((Some(pager.schema()), pager)) }).await
    }

    async fn survey(&self, keys: &Keys, wanted: usize) -> Result<Vec<Landmark>> {
        let inspect = |mut pager: Box<dyn Pager>| async { Ok((pager.inspect().await?, pager)) };
        self.warn(self.call(inspect).await?).await?;
        survey(wanted, |after, rows| async move {
            let after = &bound(keys, after.as_ref())?;
            let stride = |mut pager: Box<dyn Pager>| async move {
                Ok((pager.stride(after.as_ref(), rows).await?, pager))
            };
            let reached = keys.encode(&keys.columns(&self.call(stride).await?)?)?;
            Ok(reached.iter().next().map(|key| key.owned()))
        })
        .await
    }

    async fn page(&self, keys: &Keys, span: &Span, limit: usize) -> Result<RecordBatch> {
        let (after, until) = (bound(keys, span.after.as_ref())?, bound(keys, span.until.as_ref())?);
        let span = &KeySpan { after, until };
        self.call(|mut pager| async move { Ok((pager.page(span, limit).await?, pager)) }).await
    }
}
