//! Start-up: the newest checkpoint, then the log's tail.

use tabletide_catalog::Catalog;
use tabletide_common::backoff::Backoff;
use tabletide_common::{Code, Result, layout};
use tabletide_proto::stored::{Checkpoint, Identity, LogBase};
use tabletide_table::Store;

use super::{Log, LogContents, codec};

/// Of all stored records. It rises only with a change that an older release would misread.
const FORMAT: u32 = 1;

pub(crate) struct Loaded {
    pub catalog: Catalog,
    pub catalog_id: String,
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
    let mut sequence = base.sequence;
    for (number, record) in contents.records {
        sequence += 1;
        let what = format!("log record {sequence}");
        if number != sequence {
            return Err(Code::Corrupt.because(format!("{what} is missing")));
        }
        catalog.replay(codec::decode(&what, &record)?).map_err(|error| error.about(what))?;
    }
    Ok(Loaded { catalog, catalog_id: base.identity.catalog_id, sequence })
}

/// Checks that log and store belong together, or makes them if both are new.
async fn pair(log: &dyn Log, store: &Store, contents: &LogContents) -> Result<LogBase> {
    let in_store = store.get(layout::IDENTITY).await?;
    let in_store: Option<Identity> =
        in_store.map(|stored| codec::decode("the store's identity", &stored)).transpose()?;
    let base = match &contents.base {
        Some(stored) => codec::decode("the log's base", stored)?,
        None if in_store.is_some() => {
            return Err(mismatch("the log is new, and the store is in use"));
        }
        None => {
            let catalog_id = hex::encode(rand::random::<[u8; 16]>());
            let base =
                LogBase { identity: Identity { catalog_id, format: FORMAT }, ..LogBase::default() };
            log.cut(0, codec::encode(&base), 0).await?;
            base
        }
    };
    if base.identity.format != FORMAT {
        let format = base.identity.format;
        return Err(Code::Conflict
            .because(format!("the data is in format {format}, and this release reads {FORMAT}"))
            .fix("Start the newer release that wrote it."));
    }
    // The log is marked first, so a first start that was cut short is finished here.
    let unused = base.sequence == 0 && contents.records.is_empty();
    match in_store {
        Some(identity) if identity == base.identity => {}
        Some(_) => return Err(mismatch("the store belongs to another catalog")),
        None if unused => store.put(layout::IDENTITY, codec::encode(&base.identity)).await?,
        None => return Err(mismatch("the log is in use, and the store is new")),
    }
    Ok(base)
}

fn mismatch(cause: &str) -> tabletide_common::Error {
    Code::Conflict
        .because(cause)
        .fix("Nothing was changed. Give --store the folder that this TDK_HOME has always used.")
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
