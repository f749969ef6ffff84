//! The log of a server on one machine: a redb file.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use tabletide_common::{Code, Context, Error, Result};

use super::codec::RESTORE;
use super::{Log, LogContents};

const RECORDS: TableDefinition<u64, &[u8]> = TableDefinition::new("records");
const BASE: TableDefinition<(), &[u8]> = TableDefinition::new("base");
/// The highest term that has written, and the number of the last record.
const FENCE: TableDefinition<(), (u64, u64)> = TableDefinition::new("fence");

/// The log is read once, at start, so a large cache would only hold dead pages.
const CACHE_BYTES: usize = 4 << 20;

pub struct EmbeddedLog(Arc<Database>);

impl EmbeddedLog {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Database, redb::Error> {
            let database = Database::builder().set_cache_size(CACHE_BYTES).create(path)?;
            let transaction = database.begin_write()?;
            transaction.open_table(RECORDS)?;
            transaction.open_table(BASE)?;
            transaction.open_table(FENCE)?;
            transaction.commit()?;
            Ok(database)
        };
        let what = format!("cannot open the log {}", path.display());
        Ok(Self(Arc::new(open().map_err(|error| explain(&what, error))?)))
    }

    async fn with_database<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T> {
        let database = self.0.clone();
        let done = tokio::task::spawn_blocking(move || work(&database)).await;
        let done = done.context(Code::Internal, "the log crashed")?;
        done.map_err(|error| explain("the log failed", error))
    }

    /// Commits `change` if the fence allows. It is given the last record's number, and returns the
    /// new one, or `None` to refuse.
    async fn write_fenced(
        &self,
        term: u64,
        change: impl FnOnce(&WriteTransaction, u64) -> Result<Option<u64>, redb::Error> + Send + 'static,
    ) -> Result<()> {
        let write = move |database: &Database| {
            let mut transaction = database.begin_write()?;
            // Otherwise redb takes a damaged last write for a torn one, and drops it in silence.
            transaction.set_two_phase_commit(true);
            let fence = transaction.open_table(FENCE)?.get(())?.map(|fence| fence.value());
            let (highest_term, last) = fence.unwrap_or_default();
            if term < highest_term {
                return Ok(false);
            }
            let Some(last) = change(&transaction, last)? else { return Ok(false) };
            transaction.open_table(FENCE)?.insert((), (term, last))?;
            transaction.commit()?;
            Ok(true)
        };
        if self.with_database(write).await? {
            return Ok(());
        }
        Err(Code::Stale.because("another coordinator has written to the log"))
    }
}

fn explain(what: &str, error: redb::Error) -> Error {
    let is_damage = match &error {
        redb::Error::Io(error) => {
            matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof)
        }
        other => matches!(other, redb::Error::Corrupted(_)),
    };
    let cause = format!("{what}: {error}");
    if is_damage { Code::Corrupt.because(cause).fix(RESTORE) } else { Code::Storage.because(cause) }
}

#[async_trait]
impl Log for EmbeddedLog {
    async fn read(&self) -> Result<LogContents> {
        self.with_database(|database| {
            let transaction = database.begin_read()?;
            let base = transaction.open_table(BASE)?.get(())?.map(|base| base.value().to_vec());
            let mut records = Vec::new();
            for entry in transaction.open_table(RECORDS)?.iter()? {
                let (number, record) = entry?;
                records.push((number.value(), Bytes::copy_from_slice(record.value())));
            }
            let last = transaction.open_table(FENCE)?.get(())?.map_or(0, |fence| fence.value().1);
            Ok(LogContents { base: base.map(Bytes::from), records, last })
        })
        .await
    }

    async fn append(&self, term: u64, first: u64, records: Vec<Bytes>) -> Result<()> {
        self.write_fenced(term, move |transaction, last| {
            if first != last + 1 {
                return Ok(None);
            }
            let mut table = transaction.open_table(RECORDS)?;
            for (number, record) in (first..).zip(&records) {
                table.insert(number, &record[..])?;
            }
            Ok(Some(last + records.len() as u64))
        })
        .await
    }

    async fn cut(&self, term: u64, base: Bytes, through: u64) -> Result<()> {
        self.write_fenced(term, move |transaction, last| {
            transaction.open_table(BASE)?.insert((), &base[..])?;
            let mut records = transaction.open_table(RECORDS)?;
            while records.first()?.is_some_and(|(number, _)| number.value() <= through) {
                records.pop_first()?;
            }
            Ok(Some(last.max(through)))
        })
        .await
    }

    /// The file is locked, so no one else can have opened it.
    async fn check_lead(&self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records(texts: &[&'static str]) -> Vec<Bytes> {
        texts.iter().map(|text| Bytes::from(*text)).collect()
    }

    #[tokio::test]
    async fn an_old_term_or_a_wrong_number_writes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let log = EmbeddedLog::open(&folder.path().join("log")).unwrap();
        log.append(1, 1, records(&["a"])).await.unwrap();
        log.append(2, 2, records(&["b"])).await.unwrap();

        assert_eq!(log.append(1, 3, records(&["late"])).await.unwrap_err().code, Code::Stale);
        assert_eq!(log.append(2, 2, records(&["again"])).await.unwrap_err().code, Code::Stale);
        assert_eq!(log.cut(1, "base".into(), 2).await.unwrap_err().code, Code::Stale);
        assert_eq!(log.read().await.unwrap().records, [(1, "a".into()), (2, "b".into())]);
    }

    #[tokio::test]
    async fn numbering_goes_on_after_a_cut_and_a_reopening() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let log = EmbeddedLog::open(&path).unwrap();
        log.append(1, 1, records(&["a", "b"])).await.unwrap();
        log.cut(1, "base".into(), 2).await.unwrap();
        drop(log);

        let log = EmbeddedLog::open(&path).unwrap();
        log.append(2, 3, records(&["c"])).await.unwrap();
        let contents = log.read().await.unwrap();
        assert_eq!((contents.base, contents.records), (Some("base".into()), vec![(3, "c".into())]));
    }
}
