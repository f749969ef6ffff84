//! The gRPC stream that a worker opens. The worker is alive for as long as it is.
//!
//! The heartbeats are messages, not HTTP/2 pings: those would have to be as strict for every client
//! of the port, and cut off one that is merely slow to read.

use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use tabletide_common::{Code, Name, Result, Timestamp};
use tabletide_proto::stored::Version;
use tabletide_proto::worker::worker_service_server::WorkerService;
use tabletide_proto::worker::{Frame, Heartbeat, Order, Report, order, report};
use tokio::sync::oneshot;
use tokio::time::{interval, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::Worker;
use crate::actor::Handle;

const BEATS_PER_SILENCE: u32 = 4;

#[derive(Clone)]
pub(crate) struct Sessions {
    pub handle: Handle,
    /// After this long without a word, each side takes the other for lost.
    pub silence: Duration,
}

#[tonic::async_trait]
impl WorkerService for Sessions {
    type SessionStream = BoxStream<'static, Result<Order, Status>>;

    async fn session(
        &self,
        request: Request<Streaming<Report>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let mut reports = request.into_inner();
        let Some(Report { kind: Some(report::Kind::Hello(hello)) }) = reports.message().await?
        else {
            return Err(Code::InvalidArgument.because("a session starts with Hello").into());
        };
        let (worker, orders) = Worker::open(&hello, Timestamp::now());
        let (sessions, (verdict, admitted)) = (self.clone(), oneshot::channel());
        // In a task, so that a worker is removed again even if it goes before it has its answer.
        let attending = tokio::spawn(async move {
            let joining = worker.clone();
            let added = sessions.handle.ask(|scheduler| scheduler.add_worker(joining, hello)).await;
            if verdict.send(added.clone()).is_ok() && added.is_ok() {
                sessions.attend(&worker, reports).await;
            }
            sessions.handle.tell(move |scheduler| scheduler.remove_worker(&worker));
        });
        admitted.await.map_err(|_| Code::Unavailable.because("the server is stopping"))??;
        let orders = UnboundedReceiverStream::new(orders).take_until(attending);
        Ok(Response::new(orders.map(Ok).boxed()))
    }

    async fn get_table(&self, request: Request<Name>) -> Result<Response<Frame>, Status> {
        let name = request.into_inner();
        let holds = (self.handle)
            .read(move |catalog| Ok(catalog.table(&name)?.head.as_ref().and_then(Version::holds)));
        Ok(Response::new(Frame { rows: holds.await?, ..Frame::default() }))
    }
}

impl Sessions {
    /// Passes a worker's reports on, until it hangs up or falls silent.
    async fn attend(&self, worker: &Worker, mut reports: Streaming<Report>) {
        let listen = async {
            while let Ok(Ok(Some(Report { kind }))) = timeout(self.silence, reports.message()).await
            {
                let from = worker.clone();
                if let Some(report) = kind {
                    self.handle.tell(move |scheduler| scheduler.receive(&from, report));
                }
            }
        };
        let beat = async {
            let mut beats = interval(self.silence / BEATS_PER_SILENCE);
            let silence_secs = self.silence.as_secs_f64();
            loop {
                beats.tick().await;
                worker.send(order::Kind::Heartbeat(Heartbeat { silence_secs }));
            }
        };
        tokio::select! {
            () = listen => {}
            () = beat => {}
        }
    }
}
