//! One-off work that the coordinator orders.

mod check;
mod deliver;
mod fetch;
mod frames;
mod function;
mod query;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tabletide_common::ids::Attempt;
use tabletide_common::{Code, Error, layout};
use tabletide_proto::worker::{
    Chore, ChoreFinished, DeliveryJob, RunJob, chore, chore_finished, delivery_report, report,
};
use tabletide_telemetry::trace::{self, TRACED};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, JoinSet};
use tracing::{Instrument, Span, info_span};

use crate::Shared;
use crate::session::Reports;

/// The jobs of one session. Dropping it ends them, with no report.
pub(crate) struct Jobs {
    shared: Arc<Shared>,
    reports: Reports,
    tasks: JoinSet<()>,
    cancels: BTreeMap<Attempt, oneshot::Sender<()>>,
    chores: BTreeMap<Attempt, AbortHandle>,
    /// Sending confirms a delivery, and dropping discards it.
    verdicts: BTreeMap<Attempt, oneshot::Sender<()>>,
}

impl Jobs {
    pub(crate) fn new(shared: Arc<Shared>, reports: Reports) -> Self {
        Self {
            shared,
            reports,
            tasks: JoinSet::new(),
            cancels: BTreeMap::new(),
            chores: BTreeMap::new(),
            verdicts: BTreeMap::new(),
        }
    }

    pub(crate) fn run(&mut self, job: RunJob) {
        let (cancel, cancelled) = oneshot::channel();
        self.cancels.retain(|_, cancel| !cancel.is_closed());
        self.cancels.insert(job.attempt, cancel);
        let shared = self.shared.clone();
        let RunJob { plan, function, attempt, .. } = &job;
        let span = info_span!(target: TRACED, "execute", %plan, %function, %attempt);
        trace::adopt(&span, job.traceparent.as_deref());
        self.spawn(traced(span, async move {
            report::Kind::RunFinished(function::run(&shared, job, cancelled).await)
        }));
    }

    /// The run is still reported as finished, which frees its slot.
    pub(crate) fn cancel_run(&mut self, attempt: Attempt) {
        if let Some(cancel) = self.cancels.remove(&attempt) {
            let _ = cancel.send(());
        }
    }

    pub(crate) fn prepare(&mut self, job: DeliveryJob) {
        let (verdict, heard) = oneshot::channel();
        self.verdicts.retain(|_, verdict| !verdict.is_closed());
        self.verdicts.insert(job.attempt, verdict);
        let (shared, reports) = (self.shared.clone(), self.reports.clone());
        let DeliveryJob { plan, attempt, consignments, .. } = &job;
        let collection = consignments.first().map(|it| it.shipment.subscriber.collection.as_str());
        let span = info_span!(target: TRACED, "deliver", %plan, collection, %attempt);
        trace::adopt(&span, job.traceparent.as_deref());
        self.spawn(traced(span, async move { deliver::run(&shared, job, &reports, heard).await }));
    }

    pub(crate) fn confirm(&mut self, attempt: Attempt) {
        if let Some(verdict) = self.verdicts.remove(&attempt) {
            let _ = verdict.send(());
        }
    }

    pub(crate) fn discard(&mut self, attempt: Attempt) {
        self.verdicts.remove(&attempt);
    }

    pub(crate) fn chore(&mut self, Chore { id, kind }: Chore) {
        let shared = self.shared.clone();
        let task = self.spawn(async move {
            let result = catching_panics(do_chore(&shared, id, kind)).await;
            let result =
                result.unwrap_or_else(|error| chore_finished::Result::Failed(error.into()));
            report::Kind::ChoreFinished(ChoreFinished { id, result: Some(result) })
        });
        self.chores.retain(|_, task| !task.is_finished());
        self.chores.insert(id, task);
    }

    pub(crate) fn cancel_chore(&mut self, id: Attempt) {
        if let Some(task) = self.chores.remove(&id) {
            task.abort();
        }
    }

    fn spawn(&mut self, job: impl Future<Output = report::Kind> + Send + 'static) -> AbortHandle {
        while self.tasks.try_join_next().is_some() {}
        let reports = self.reports.clone();
        self.tasks.spawn(async move { reports.send(job.await) })
    }
}

/// Runs a job in `span`, which fails if the job reports a failure.
async fn traced(span: Span, job: impl Future<Output = report::Kind>) -> report::Kind {
    let report = job.instrument(span.clone()).await;
    let failure = match &report {
        report::Kind::RunFinished(finished) => finished.failure.as_ref(),
        report::Kind::Delivery(delivery) => match &delivery.kind {
            Some(delivery_report::Kind::Failed(failure)) => Some(failure),
            _ => None,
        },
        _ => None,
    };
    if let Some(failure) = failure {
        trace::fail(&span, Code::from_text(&failure.code));
    }
    report
}

async fn do_chore(
    shared: &Shared,
    id: Attempt,
    kind: Option<chore::Kind>,
) -> Result<chore_finished::Result, Error> {
    use chore_finished::Result::{Checked, Compacted, Queried};
    match kind.ok_or_else(|| Code::Internal.because("this worker does not know the chore"))? {
        chore::Kind::Check(job) => check::run(shared, job).await.map(Checked),
        chore::Kind::Query(job) => query::run(shared, id, job).await.map(Queried),
        chore::Kind::Compact(contents) => {
            let round = shared.store.compact(&contents, &layout::chore_output(id)).await;
            round.map(|round| Compacted(round.map(Into::into).unwrap_or_default()))
        }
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
