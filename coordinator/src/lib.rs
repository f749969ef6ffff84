//! The coordinator: the catalog's log, the scheduler and the API.

mod actor;
mod api;
mod cluster;
mod log;
mod read;
mod scheduler;
#[cfg(test)]
mod simulation;
mod spec;
mod upkeep;
mod vault;

use std::sync::Arc;
use std::time::Duration;

use tabletide_common::backoff::Backoff;
use tabletide_common::descriptor::Descriptor;
use tabletide_common::{Code, Context, Error, Result, Secret, Timestamp};
use tabletide_table::Store;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::actor::Handle;
use crate::log::{Checkpointer, Checkpoints, Journal};
pub use crate::log::{EmbeddedLog, Log};
use crate::read::Archive;
use crate::scheduler::Scheduler;
use crate::upkeep::{Upkeep, compact_continuously};
use crate::vault::Vault;

pub struct Config {
    pub log: Arc<dyn Log>,
    pub store: Store,
    pub descriptors: Vec<Arc<dyn Descriptor>>,
    pub grpc: TcpListener,
    pub http: TcpListener,
    pub admin_token: Secret,
    pub worker_token: Secret,
    /// Encrypts connections and functions' secrets.
    pub secret_key: Secret,
    pub backoff: Backoff,
    /// How many log records call for a checkpoint.
    pub checkpoint_records: u64,
    /// How often versions expire and the collector looks.
    pub upkeep_every: Duration,
    /// How long a file outlives its last reference, for the sake of reads under way.
    pub grace: Duration,
}

/// A running coordinator. Dropping it stops it.
pub struct Coordinator {
    handle: Handle,
    tasks: JoinSet<Result<()>>,
}

impl Coordinator {
    /// Loads the catalog, logs a new term and starts serving. Must run on an actix system.
    pub async fn start(config: Config) -> Result<Self> {
        let Config { log, store, .. } = &config;
        let loaded = log::load(log.as_ref(), store, config.backoff).await?;
        let (journal, writer) = Journal::new(log.clone(), loaded.sequence);
        let vault = Arc::new(Vault::new(&config.secret_key)?);
        let archive = Arc::new(Archive::new(store.clone()));
        let keys = api::Keys::new(&config.admin_token, &config.worker_token);
        let scheduler = Scheduler::take_over(
            loaded.catalog,
            loaded.catalog_id,
            journal,
            vault.clone(),
            keys.clone(),
        )?;
        let handle = actor::start(scheduler, archive.clone());

        let mut tasks = JoinSet::new();
        tasks.spawn(writer);
        handle.flush().await?;
        let checkpoints = Checkpoints::default();
        let checkpointer = Checkpointer {
            checkpoints: checkpoints.clone(),
            handle: handle.clone(),
            log: log.clone(),
            store: store.clone(),
            every_records: config.checkpoint_records,
        };
        tasks.spawn(checkpointer.run());
        let upkeep = Upkeep {
            handle: handle.clone(),
            archive: archive.clone(),
            store: store.clone(),
            checkpoints,
            every: config.upkeep_every,
            grace: config.grace,
        };
        tasks.spawn(upkeep.run());
        tasks.spawn(compact_continuously(handle.clone()));

        let api = api::Api {
            handle: handle.clone(),
            archive,
            store: config.store,
            vault,
            descriptors: spec::Descriptors(config.descriptors),
            started_at: Timestamp::now(),
        };
        tasks.spawn(api::serve_grpc(api, keys, config.grpc));
        tasks.spawn(api::serve_http(handle.clone(), config.http));
        Ok(Self { handle, tasks })
    }

    /// Resolves if a part of it has failed. Memory may then be ahead of the log, and only a
    /// restart mends that.
    pub async fn failed(&mut self) -> Error {
        let ended = self.tasks.join_next().await.unwrap_or(Ok(Ok(())));
        match ended.context(Code::Internal, "the coordinator crashed").flatten() {
            Ok(()) => Code::Internal.because("the coordinator stopped unexpectedly"),
            Err(error) => error,
        }
    }

    /// Waits until the log holds all that has been decided.
    pub async fn stop(self) -> Result<()> {
        self.handle.flush().await
    }
}
