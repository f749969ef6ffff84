//! The coordinator: the catalog's log, the scheduler and the API.

mod actor;
mod api;
mod cluster;
mod console;
mod gateway;
mod log;
mod observe;
mod read;
mod scheduler;
#[cfg(test)]
mod simulation;
mod spec;
mod term;
mod upkeep;
mod vault;

use std::sync::Arc;
use std::time::Duration;

use tabletide_common::backoff::Backoff;
use tabletide_common::descriptor::Descriptor;
use tabletide_common::grpc::Trust;
use tabletide_common::{Result, Secret};
use tabletide_table::Store;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use crate::cluster::{Etcd, EtcdSettings, Leader};
use crate::gateway::Upstream;
pub use crate::gateway::{Ports, Tls, serve_probes};
pub use crate::log::{EmbeddedLog, Restoration, StoredCheckpoint};
use crate::term::Term;

pub struct Config {
    pub store: Store,
    pub descriptors: Vec<Arc<dyn Descriptor>>,
    /// Where others reach this coordinator.
    pub address: Leader,
    pub admin_token: Secret,
    pub worker_token: Secret,
    /// Encrypts connections and functions' secrets.
    pub secret_key: Secret,
    pub backoff: Backoff,
    /// How long a worker may be silent before its work moves.
    pub failover: Duration,
    /// How many log records call for a checkpoint.
    pub checkpoint_records: u64,
    /// How long a checkpoint stays, with its files, after the next has been written.
    pub keep_checkpoints: Duration,
    /// How often versions expire and the collector looks.
    pub upkeep_every: Duration,
    /// How long a file outlives its last reference, for the sake of reads under way.
    pub grace: Duration,
}

/// Where the log is, which also decides who leads.
pub enum Seat {
    Alone(EmbeddedLog),
    /// `trust` is for forwarding to whoever else wins.
    Elected {
        etcd: Etcd,
        trust: Trust,
    },
}

/// Serves until `stop`, and calls `ready` once a leader is known. Must run on an actix system.
///
/// After a failure, memory may be ahead of the log, and only a restart mends that.
pub async fn run(
    config: Config,
    seat: Seat,
    ports: Ports,
    ready: impl FnOnce(),
    stop: CancellationToken,
) -> Result<()> {
    let (upstream, mut known) = watch::channel(Upstream::Nobody);
    let trust = match &seat {
        Seat::Alone(_) => Trust::default(),
        Seat::Elected { trust, .. } => trust.clone(),
    };
    let serve = gateway::serve(ports, trust, known.clone());
    let serve = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(serve));
    let announce = async {
        if known.wait_for(Upstream::is_known).await.is_ok() {
            ready();
        }
        std::future::pending().await
    };
    let lead = async {
        match seat {
            Seat::Alone(log) => Term::serve(&config, Arc::new(log), &upstream, &stop).await,
            Seat::Elected { etcd, .. } => cluster::take_part(&config, etcd, &upstream, &stop).await,
        }
    };
    tokio::select! {
        served = serve => term::outcome_of(served),
        led = lead => led,
        never = announce => never,
    }
}
