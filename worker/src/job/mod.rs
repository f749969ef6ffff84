//! One-off work that the coordinator orders.

mod check;
mod function;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tabletide_common::ids::Attempt;
use tabletide_common::{Code, Error};
use tabletide_proto::worker::{CheckJob, RunJob, report};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::Shared;
use crate::session::Reports;

/// The jobs of one session. Dropping it ends them, with no report.
pub(crate) struct Jobs {
    shared: Arc<Shared>,
    reports: Reports,
    tasks: JoinSet<()>,
    cancels: BTreeMap<Attempt, oneshot::Sender<()>>,
}

impl Jobs {
    pub(crate) fn new(shared: Arc<Shared>, reports: Reports) -> Self {
        Self { shared, reports, tasks: JoinSet::new(), cancels: BTreeMap::new() }
    }

    pub(crate) fn run(&mut self, job: RunJob) {
        let (cancel, cancelled) = oneshot::channel();
        self.cancels.retain(|_, cancel| !cancel.is_closed());
        self.cancels.insert(job.attempt, cancel);
        let shared = self.shared.clone();
        self.spawn(async move {
            report::Kind::RunFinished(function::run(&shared, job, cancelled).await)
        });
    }

    /// The run is still reported as finished, which frees its slot.
    pub(crate) fn cancel(&mut self, attempt: Attempt) {
        if let Some(cancel) = self.cancels.remove(&attempt) {
            let _ = cancel.send(());
        }
    }

    pub(crate) fn check(&mut self, job: CheckJob) {
        let shared = self.shared.clone();
        self.spawn(async move { report::Kind::CheckFinished(check::run(&shared, job).await) });
    }

    fn spawn(&mut self, job: impl Future<Output = report::Kind> + Send + 'static) {
        while self.tasks.try_join_next().is_some() {}
        let reports = self.reports.clone();
        self.tasks.spawn(async move { reports.send(job.await) });
    }
}

/// The coordinator waits for every job's report, so a panic must become one.
async fn catching_panics<T, E: From<Error>>(
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.unwrap_or_else(|_| {
        Err(Code::Internal.because("the worker crashed; see the server's log").into())
    })
}
