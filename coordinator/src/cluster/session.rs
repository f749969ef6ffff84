//! The gRPC stream that a worker opens. The worker is alive for as long as it is.

use futures::stream::{BoxStream, StreamExt};
use tabletide_common::{Code, Name, Timestamp};
use tabletide_proto::stored::Version;
use tabletide_proto::worker::worker_service_server::WorkerService;
use tabletide_proto::worker::{Frame, Order, Report, report};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::Worker;
use crate::actor::Handle;

pub(crate) struct Sessions(pub Handle);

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
        let (orders, outbox) = mpsc::unbounded_channel();
        let (name, slots) = (hello.name, hello.slots as usize);
        let worker = Worker { name, slots, connected_at: Timestamp::now(), orders };

        let (handle, joining) = (self.0.clone(), worker.clone());
        handle.tell(move |scheduler| scheduler.add_worker(joining));
        tokio::spawn(async move {
            while let Ok(Some(Report { kind: Some(report) })) = reports.message().await {
                handle.tell(move |scheduler| scheduler.receive(report));
            }
            handle.tell(move |scheduler| scheduler.remove_worker(&worker));
        });
        Ok(Response::new(UnboundedReceiverStream::new(outbox).map(Ok).boxed()))
    }

    async fn get_table(&self, request: Request<Name>) -> Result<Response<Frame>, Status> {
        let name = request.into_inner();
        let holds = self
            .0
            .read(move |catalog| Ok(catalog.table(&name)?.head.as_ref().and_then(Version::holds)));
        Ok(Response::new(Frame { rows: holds.await?, ..Frame::default() }))
    }
}
