//! `connection check`: a worker does the connecting, as it would for a stream.

use std::collections::BTreeMap;

use tabletide_common::{Code, Result};
use tabletide_proto::worker::{CheckFinished, CheckJob, CheckResult, order};
use tokio::sync::oneshot;

use super::Scheduler;

#[derive(Default)]
pub(super) struct Checks {
    last_id: u64,
    /// With the worker's name.
    pending: BTreeMap<u64, (String, oneshot::Sender<Vec<CheckResult>>)>,
}

impl Checks {
    pub(super) fn finish(&mut self, finished: CheckFinished) {
        if let Some((_, caller)) = self.pending.remove(&finished.id) {
            drop(caller.send(finished.results));
        }
    }

    pub(super) fn abandon(&mut self, worker: &str) {
        self.pending.retain(|_, (name, _)| name != worker);
    }
}

impl Scheduler {
    /// The receiver fails if the worker is lost.
    pub(crate) fn check_connection(
        &mut self,
        collection: &str,
    ) -> Result<oneshot::Receiver<Vec<CheckResult>>> {
        let (system, connection_json) = self.open_connection(collection)?;
        let worker = self.workers.values().next();
        let worker = worker.ok_or_else(|| Code::Unavailable.because("no worker is connected"))?;
        let streams =
            self.catalog.functions_in(collection).filter_map(|f| f.definition.stream.as_ref());
        let settings_json = streams.map(|stream| stream.settings_json.clone()).collect();

        self.checks.last_id += 1;
        let id = self.checks.last_id;
        let (caller, results) = oneshot::channel();
        self.checks.pending.insert(id, (worker.name.clone(), caller));
        worker.send(order::Kind::Check(CheckJob { id, system, connection_json, settings_json }));
        Ok(results)
    }

    /// A collection's system, and its connection's spec with the secrets in it.
    pub(super) fn open_connection(&self, collection: &str) -> Result<(String, String)> {
        let connection =
            self.catalog.collection(collection)?.connection.as_ref().ok_or_else(|| {
                Code::InvalidConnection
                    .because(format!("collection {collection} has no connection"))
                    .fix(format!(
                        "Run `tdk collection update --name {collection} --conn-file FILE`."
                    ))
            })?;
        Ok((connection.system.clone(), self.vault.open(&connection.sealed_spec)?))
    }
}
