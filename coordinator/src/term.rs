//! One spell of leading: a catalog in memory, and all the tasks that work on it.

use std::sync::Arc;
use std::time::Duration;

use tabletide_common::{Code, Context, Result, Timestamp};
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::actor::{self, Handle};
use crate::gateway::Upstream;
use crate::log::{self, Checkpointer, Checkpoints, Journal, Log};
use crate::read::Archive;
use crate::scheduler::{Inheritance, Scheduler};
use crate::upkeep::{Upkeep, compact_continuously};
use crate::vault::Vault;
use crate::{Config, api, spec};

/// The log holds everything without the last checkpoint, so a stop does not wait long for it.
const LAST_CHECKPOINT_PATIENCE: Duration = Duration::from_secs(5);

/// Dropping it ends the term as a crash would.
pub(crate) struct Term<'a> {
    handle: Handle,
    checkpoints: Checkpoints,
    tasks: JoinSet<Result<()>>,
    upstream: &'a watch::Sender<Upstream>,
}

impl<'a> Term<'a> {
    /// Loads the catalog, logs a new term, and answers `upstream` until `stop` or a failure.
    pub(crate) async fn serve(
        config: &Config,
        log: Arc<dyn Log>,
        upstream: &'a watch::Sender<Upstream>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let Some(begun) = stop.run_until_cancelled(Self::begin(config, log, upstream)).await else {
            return Ok(());
        };
        let mut term = begun?;
        let (handle, checkpoints) = (term.handle.clone(), term.checkpoints.clone());
        let last_checkpoint = async {
            stop.cancelled().await;
            let reach = async { checkpoints.reach(handle.sequence().await?).await };
            drop(tokio::time::timeout(LAST_CHECKPOINT_PATIENCE, reach).await);
        };
        tokio::select! {
            failed = term.failure() => failed,
            () = last_checkpoint => Ok(()),
        }
    }

    async fn begin(
        config: &Config,
        log: Arc<dyn Log>,
        upstream: &'a watch::Sender<Upstream>,
    ) -> Result<Self> {
        let store = &config.store;
        let loaded = log::load(log.as_ref(), store, config.backoff).await?;
        let (journal, writer) = Journal::new(log.clone(), loaded.sequence);
        let vault = Arc::new(Vault::new(&config.secret_key)?);
        let archive = Arc::new(Archive::new(store.clone()));
        let keys = api::Keys::new(&config.admin_token, &config.worker_token);
        let inheritance = Inheritance {
            catalog: loaded.catalog,
            catalog_id: loaded.base.identity.catalog_id.clone(),
            // Workers give up on a silent leader about when its lease runs out.
            patience: config.failover / 2,
        };
        let scheduler = Scheduler::take_over(
            inheritance,
            journal,
            vault.clone(),
            keys.clone(),
            Timestamp::now(),
        )?;
        let handle = actor::start(scheduler, archive.clone());

        let (checkpoints, tasks) = (Checkpoints::default(), JoinSet::new());
        let mut term = Self { handle: handle.clone(), checkpoints, tasks, upstream };
        term.tasks.spawn(writer);
        // The flush fails only because the writer has, which knows why.
        if handle.flush().await.is_err() {
            term.failure().await?;
        }
        let checkpointer = Checkpointer {
            checkpoints: term.checkpoints.clone(),
            handle: handle.clone(),
            log: log.clone(),
            store: store.clone(),
            every_records: config.checkpoint_records,
        };
        term.tasks.spawn(checkpointer.run(loaded.base));
        let upkeep = Upkeep {
            handle: handle.clone(),
            archive: archive.clone(),
            log,
            store: store.clone(),
            checkpoints: term.checkpoints.clone(),
            every: config.upkeep_every,
            grace: config.grace,
            keep_checkpoints: config.keep_checkpoints,
        };
        term.tasks.spawn(upkeep.run());
        term.tasks.spawn(compact_continuously(handle.clone()));

        let api = api::Api {
            handle,
            archive,
            store: store.clone(),
            vault,
            descriptors: spec::Descriptors(config.descriptors.clone()),
            started_at: Timestamp::now(),
            address: config.address.grpc.clone(),
            console_url: config.address.http.clone(),
        };
        upstream.send_replace(Upstream::Here(api::routes(api, keys, config.failover)?));
        Ok(term)
    }

    /// Resolves, never with `Ok`, once a part of it has ended.
    async fn failure(&mut self) -> Result<()> {
        outcome_of(self.tasks.join_next().await.unwrap_or(Ok(Ok(()))))
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        // In this order, or the scheduler would see its workers cut off, and log them as lost.
        self.handle.stop();
        self.upstream.send_replace(Upstream::Nobody);
    }
}

/// The error of a task that should never have ended.
pub(crate) fn outcome_of(ended: Result<Result<()>, JoinError>) -> Result<()> {
    ended.context(Code::Internal, "the coordinator crashed")??;
    Err(Code::Internal.because("the coordinator stopped unexpectedly"))
}
