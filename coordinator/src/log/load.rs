//! Start-up: the newest checkpoint, then the log's tail.

use tabletide_catalog::Catalog;
use tabletide_common::backoff::Backoff;
use tabletide_common::{Code, Error, Result, layout};
use tabletide_proto::stored::{Checkpoint, Identity, LogBase};
use tabletide_table::Store;

use super::{Log, LogContents, StoredCheckpoint, codec};

/// Of all stored records. It rises only with a change that an older release would misread.
const FORMAT: u32 = 1;

pub(crate) struct Loaded {
    pub catalog: Catalog,
    pub base: LogBase,
    /// The number of its last record.
    pub sequence: u64,
}

pub(crate) async fn load(log: &dyn Log, store: &Store, backoff: Backoff) -> Result<Loaded> {
    let contents = log.read().await?;
    let base = pair(log, store, &contents).await?;
    let checkpoint = match &base.checkpoint {
        Some(path) => codec::get(store, path).await?,
        None => Checkpoint::default(),
    };
    let mut catalog = Catalog::restore(checkpoint, backoff);
    let mut records = contents.records.into_iter();
    for sequence in base.sequence + 1..=contents.last {
        let what = format!("log record {sequence}");
        let Some((_, record)) = records.next().filter(|(number, _)| *number == sequence) else {
            return Err(Code::Corrupt.because(format!("{what} is missing")).fix(codec::RESTORE));
        };
        catalog.replay(codec::decode(&what, &record)?).map_err(|error| error.about(what))?;
    }
    Ok(Loaded { catalog, base, sequence: contents.last })
}

/// Checks that log and store belong together, or makes them if both are new.
async fn pair(log: &dyn Log, store: &Store, contents: &LogContents) -> Result<LogBase> {
    let in_store = identity_of(store).await?;
    let base = match &contents.base {
        Some(stored) => codec::decode("the log's base", stored)?,
        None if in_store.is_some() => return Err(lost("the log is new, and the store is in use")),
        None => {
            let catalog_id = hex::encode(rand::random::<[u8; 16]>());
            let base =
                LogBase { identity: Identity { catalog_id, format: FORMAT }, ..LogBase::default() };
            log.cut(0, codec::encode(&base), 0).await?;
            base
        }
    };
    check_format(&base.identity)?;
    match in_store {
        Some(identity) if identity == base.identity => {}
        Some(_) => return Err(mismatch("the store belongs to another catalog")),
        // The log is marked first, so a first start that was cut short is finished here.
        None if contents.last == 0 => {
            store.put(layout::IDENTITY, codec::encode(&base.identity)).await?;
        }
        None => return Err(mismatch("the log is in use, and the store is new")),
    }
    // A checkpoint is written only once the log holds all of it.
    if StoredCheckpoint::all(store).await?.pop().is_some_and(|it| it.sequence > contents.last) {
        log.check_lead().await?;
        return Err(lost("the log is older than the store's newest checkpoint"));
    }
    Ok(base)
}

pub(super) async fn identity_of(store: &Store) -> Result<Option<Identity>> {
    let stored = store.get(layout::IDENTITY).await?;
    stored.map(|stored| codec::decode("the store's identity", &stored)).transpose()
}

pub(super) fn check_format(&Identity { format, .. }: &Identity) -> Result<()> {
    if format == FORMAT {
        return Ok(());
    }
    Err(Code::Conflict
        .because(format!("the data is in format {format}, and this release reads {FORMAT}"))
        .fix("Start the newer release that wrote it."))
}

fn mismatch(cause: &str) -> Error {
    Code::Conflict
        .because(cause)
        .fix("Nothing was changed. Give the --store that this log has always had.")
}

fn lost(cause: &str) -> Error {
    Code::Conflict.because(cause).fix(
        "Nothing was changed. Check --store, and TDK_HOME or --etcd. If the log is lost, \
         `tdkserver restore` starts a new one from the store's newest checkpoint.",
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::EmbeddedLog;

    const BACKOFF: Backoff = Backoff { min: Duration::ZERO, max: Duration::ZERO };

    #[tokio::test]
    async fn a_log_starts_only_with_its_own_store() {
        let folder = tempfile::tempdir().unwrap();
        let log = |name: &str| EmbeddedLog::open(&folder.path().join(name)).unwrap();
        let store = |name: &str| Store::local(&folder.path().join(name)).unwrap();
        let (first, second) = (log("first.redb"), log("second.redb"));
        load(&first, &store("first"), BACKOFF).await.unwrap();
        first.append(1, 1, vec![codec::encode(&())]).await.unwrap();

        let refusal = async |log, name| load(log, &store(name), BACKOFF).await.err().unwrap().cause;
        assert!(refusal(&first, "empty").await.contains("the store is new"));
        assert!(refusal(&second, "first").await.contains("the log is new"));
        load(&second, &store("second"), BACKOFF).await.unwrap();
        assert!(refusal(&first, "second").await.contains("another catalog"));
        assert_eq!(load(&first, &store("first"), BACKOFF).await.unwrap().sequence, 1);
    }
}
