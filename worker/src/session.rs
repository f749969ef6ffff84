//! The one gRPC stream between a worker and its coordinator.
//!
//! When it ends, the coordinator gives this worker's streams and runs to others. So the worker
//! drops them too, and comes back with empty hands.

use std::sync::Arc;
use std::time::Duration;

use actix::Actor;
use tabletide_common::{Code, Context, Name, Result, Secret, limits};
use tabletide_proto::worker::worker_service_client::WorkerServiceClient;
use tabletide_proto::worker::{Hello, Order, Report, frame, order, report};
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Streaming};

use crate::job::Jobs;
use crate::runner::Pool;
use crate::scratch::Scratch;
use crate::stream::{Budget, Directive, Supervisor};
use crate::{Config, Shared};

const RECONNECT_AFTER: Duration = Duration::from_millis(500);

/// A running worker. Dropping it stops its streams and runs.
pub struct Worker {
    task: tokio::task::JoinHandle<()>,
}

impl Worker {
    /// Returns once the coordinator knows of it. Must run on an actix system.
    pub async fn start(config: Config) -> Result<Self> {
        let scratch = Scratch::open(config.scratch)?;
        let shared = Arc::new(Shared {
            runners: Pool::start(config.python, scratch.environments()),
            store: config.store,
            scratch,
            budget: Budget::default(),
            queries: Semaphore::new(config.slots as usize),
            connectors: config.connectors,
        });
        let link = Link {
            endpoint: Endpoint::new(config.coordinator)
                .context(Code::InvalidArgument, "the coordinator")?,
            token: config.token,
            hello: Hello { name: config.name, slots: config.slots },
        };
        let mut session = link.connect().await?;
        let task = actix::spawn(async move {
            loop {
                session.serve(shared.clone()).await;
                session = link.reconnect().await;
            }
        });
        Ok(Self { task })
    }

    /// Ends the session first, so that the runs which it kills are not reported as failed.
    pub async fn stop(mut self) {
        self.task.abort();
        drop((&mut self.task).await);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The way to the coordinator.
#[derive(Clone)]
pub(crate) struct Reports {
    /// Bounded in effect: a stream or job has few reports under way.
    outbox: mpsc::UnboundedSender<Report>,
    client: WorkerServiceClient<Channel>,
    bearer: AsciiMetadataValue,
}

impl Reports {
    pub(crate) fn send(&self, report: report::Kind) {
        // If the session has ended, the coordinator no longer wants it.
        let _ = self.outbox.send(Report { kind: Some(report) });
    }

    /// What a table holds now; `None` if it has had no data.
    pub(crate) async fn table(&self, name: Name) -> Result<Option<frame::Rows>> {
        Ok(self.client.clone().get_table(self.signed(name)).await?.into_inner().rows)
    }

    fn signed<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", self.bearer.clone());
        request
    }
}

struct Link {
    endpoint: Endpoint,
    token: Secret,
    hello: Hello,
}

impl Link {
    async fn connect(&self) -> Result<Session> {
        let bearer = format!("Bearer {}", self.token.expose()).parse();
        let bearer = bearer.context(Code::InvalidArgument, "the worker's token")?;
        let channel =
            self.endpoint.connect().await.context(Code::Unavailable, "the coordinator")?;
        let mut client =
            WorkerServiceClient::new(channel).max_decoding_message_size(limits::MESSAGE_BYTES);
        let (outbox, sent) = mpsc::unbounded_channel();
        let reports = Reports { outbox, client: client.clone(), bearer };
        reports.send(report::Kind::Hello(self.hello.clone()));
        let orders = client.session(reports.signed(UnboundedReceiverStream::new(sent))).await?;
        Ok(Session { orders: orders.into_inner(), reports })
    }

    async fn reconnect(&self) -> Session {
        loop {
            tokio::time::sleep(RECONNECT_AFTER).await;
            match self.connect().await {
                Ok(session) => return session,
                Err(error) => tracing::warn!("cannot reach the coordinator: {error}"),
            }
        }
    }
}

struct Session {
    orders: Streaming<Order>,
    reports: Reports,
}

impl Session {
    async fn serve(mut self, shared: Arc<Shared>) {
        // The supervisor stops with its last address, and jobs with `jobs`.
        let supervisor = Supervisor::new(shared.clone(), self.reports.clone()).start();
        let mut jobs = Jobs::new(shared, self.reports);
        while let Ok(Some(Order { kind: Some(order) })) = self.orders.message().await {
            match order {
                order::Kind::StartStream(start) => {
                    supervisor.do_send(Directive::Start(Box::new(start)))
                }
                order::Kind::UpdateStream(update) => supervisor.do_send(Directive::Update(update)),
                order::Kind::StopStream(epoch) => supervisor.do_send(Directive::Stop(epoch)),
                order::Kind::Run(job) => jobs.run(job),
                order::Kind::CancelRun(attempt) => jobs.cancel_run(attempt),
                order::Kind::Chore(chore) => jobs.chore(chore),
                order::Kind::CancelChore(id) => jobs.cancel_chore(id),
                order::Kind::Prepare(job) => jobs.prepare(job),
                order::Kind::Confirm(attempt) => jobs.confirm(attempt),
                order::Kind::Discard(attempt) => jobs.discard(attempt),
            }
        }
        tracing::warn!("lost the coordinator");
    }
}
