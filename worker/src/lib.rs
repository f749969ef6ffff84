//! The worker: it reads streams and runs functions as a coordinator orders, and holds no state
//! that matters.

mod failpoint;
mod job;
mod log_file;
mod runner;
mod scratch;
mod service_log;
mod session;
mod stream;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tabletide_common::grpc::Trust;
use tabletide_common::{Code, Result, Secret};
use tabletide_connector::Connector;
use tabletide_proto::worker::OpenConnection;
use tabletide_table::Store;
use tokio::sync::Semaphore;

use crate::runner::Pool;
use crate::scratch::Scratch;
pub use crate::service_log::ServiceLog;
pub use crate::session::{FindLeader, Worker};
use crate::stream::Budget;
pub use crate::stream::policy;

pub struct Config {
    pub name: String,
    pub find_leader: FindLeader,
    pub trust: Trust,
    pub token: Secret,
    /// How long a leader may be silent, until one has said.
    pub failover: Duration,
    /// How many functions run at once.
    pub slots: u32,
    pub store: Store,
    /// A folder of its own. On the file system of a local store, outputs need no copying.
    pub scratch: PathBuf,
    /// An interpreter that has `tabsdatak`.
    pub python: PathBuf,
    pub connectors: Vec<Arc<dyn Connector>>,
}

/// What all of a worker's streams and jobs share.
struct Shared {
    store: Store,
    scratch: Scratch,
    runners: Arc<Pool>,
    budget: Budget,
    /// Queries have slots of their own, so that readers cannot hold up plans.
    queries: Semaphore,
    connectors: Vec<Arc<dyn Connector>>,
}

impl Shared {
    fn connect(&self, OpenConnection { system, spec_json }: &OpenConnection) -> Result<Connection> {
        let found =
            self.connectors.iter().find(|connector| connector.descriptor().system() == system);
        let connector =
            found.ok_or_else(|| Code::Internal.because(format!("this worker lacks {system}")))?;
        Ok(Connection { connector: connector.clone(), spec: Secret::new(parse_json(spec_json)?) })
    }
}

/// A collection's connection, with the connector that understands it.
struct Connection {
    connector: Arc<dyn Connector>,
    spec: Secret<serde_json::Value>,
}

/// Parses JSON from the coordinator. The error does not quote it, since it may hold secrets.
fn parse_json(text: &str) -> Result<serde_json::Value> {
    serde_json::from_str(text).map_err(|_| Code::Internal.because("an order holds malformed JSON"))
}
