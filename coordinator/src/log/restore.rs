//! Starts a new log from a checkpoint, when the old log is lost or cannot be trusted.
//!
//! The new log is the next *incarnation*: its records, and all that the catalog counts, go on from
//! a number that the old one cannot have reached. So no epoch, attempt or delivery number repeats.

use std::path::Path;
use std::time::Duration;

use tabletide_catalog::{Catalog, Command};
use tabletide_common::backoff::Backoff;
use tabletide_common::{Code, Context, Result, Timestamp, layout};
use tabletide_proto::stored::{Identity, LogBase};
use tabletide_table::Store;

use super::load::{check_format, identity_of};
use super::{EmbeddedLog, EtcdLog, Log, StoredCheckpoint, codec};
use crate::cluster::{Etcd, Leader};
use crate::read::Archive;
use crate::upkeep::mark;

/// At a thousand records a second, thirty years' worth.
const RECORDS_PER_INCARNATION: u64 = 1_000_000_000_000;

pub(crate) fn incarnation(sequence: u64) -> u64 {
    sequence / RECORDS_PER_INCARNATION
}

/// A checkpoint that has been read and found whole. Nothing has been changed yet.
pub struct Restoration {
    pub checkpoint: StoredCheckpoint,
    catalog: Catalog,
    identity: Identity,
    store: Store,
    /// The last record of any checkpoint in the store.
    newest: u64,
}

impl Restoration {
    /// Takes the checkpoint of that name, or else the newest.
    pub async fn prepare(store: &Store, name: Option<&str>) -> Result<Self> {
        let read = Self::read(store, name).await?;
        let checked = check_files(store, &read.catalog).await;
        checked.map_err(|error| error.about(&read.checkpoint.path)).map(|()| read)
    }

    pub(crate) async fn read(store: &Store, name: Option<&str>) -> Result<Self> {
        let all = StoredCheckpoint::all(store).await?;
        let (Some(identity), Some(newest)) = (identity_of(store).await?, all.last()) else {
            return Err(Code::NotFound
                .because("the store holds no checkpoint")
                .fix("Give the --store that the server used."));
        };
        check_format(&identity)?;
        let is_wanted = |stored: &&StoredCheckpoint| name.is_none_or(|name| stored.name() == name);
        let checkpoint = all.iter().rfind(is_wanted).cloned().ok_or_else(|| {
            Code::NotFound
                .because(format!("there is no checkpoint {:?}", name.unwrap_or_default()))
                .fix("`tdkserver restore --list` shows those that exist.")
        })?;
        let unused = Backoff { min: Duration::ZERO, max: Duration::ZERO };
        let catalog = Catalog::restore(codec::get(store, &checkpoint.path).await?, unused);
        Ok(Self { checkpoint, catalog, identity, store: store.clone(), newest: newest.sequence })
    }

    /// Any log at `path` is kept beside it. The caller must hold the home's lock.
    pub async fn into_file(self, path: &Path) -> Result<()> {
        if path.exists() {
            let aside = path.with_extension(format!("redb.replaced-{}", Timestamp::now().0));
            let what = format!("cannot move {} aside", path.display());
            std::fs::rename(path, aside).context(Code::Storage, what)?;
        }
        self.start(&EmbeddedLog::open(path)?).await
    }

    /// Stands for election like any leader, so that it cannot run beside one.
    pub async fn into_etcd(self, etcd: &Etcd) -> Result<()> {
        let mandate = etcd.new_mandate().await?;
        if !mandate.win(&Leader::default()).await? {
            return Err(Code::Conflict
                .because("a coordinator leads this cluster")
                .fix("Stop every coordinator, wait --failover-secs, and try again."));
        }
        let log = EtcdLog::new(mandate.clone(), self.store.clone());
        let started = tokio::select! {
            lost = mandate.uphold() => Err(lost),
            started = self.start(&log) => started,
        };
        mandate.resign().await;
        started
    }

    pub(crate) async fn start(mut self, log: &dyn Log) -> Result<()> {
        let old = match log.read().await {
            // That may be why it is being replaced.
            Err(error) if error.code == Code::Corrupt => Default::default(),
            old => old?,
        };
        let base = old.base.and_then(|base| codec::decode::<LogBase>("the base", &base).ok());
        if base.is_some_and(|base| base.identity != self.identity && old.last > 0) {
            return Err(Code::Conflict
                .because("the log belongs to another catalog than the store")
                .fix("Nothing was changed. Check --etcd-prefix and --store."));
        }
        let floor = (incarnation(self.newest.max(old.last)) + 1) * RECORDS_PER_INCARNATION;
        let now = Timestamp::now();
        self.catalog.execute(Command::Restore(floor), "", now)?;
        // From here the old log is older than the store, so it cannot start by mistake.
        let path = layout::of_record(layout::CHECKPOINTS, floor, now);
        codec::put(&self.store, &path, self.catalog.checkpoint()).await?;
        let base = LogBase { identity: self.identity, sequence: floor, checkpoint: Some(path) };
        log.cut(floor, codec::encode(&base), floor).await
    }
}

async fn check_files(store: &Store, catalog: &Catalog) -> Result<()> {
    let roots = catalog.roots(Timestamp::now());
    let needed = mark(store, &Archive::new(store.clone()), &roots).await?;
    let present = store.list_where(layout::DATA, |path| needed.contains(path)).await?;
    match needed.count().saturating_sub(present.len()) {
        0 => Ok(()),
        missing => Err(Code::Corrupt
            .because(format!("the store lacks {missing} of the files that it names"))
            .fix("Choose another with --checkpoint, or copy the files back first.")),
    }
}
