//! Finds the leader and opens a session with it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tabletide_common::grpc::{Trust, with_causes};
use tabletide_common::{Code, Context, Result, layout, limits};
use tabletide_proto::worker::worker_service_client::WorkerServiceClient;
use tabletide_proto::worker::{Hello, Order};
use tabletide_table::Store;
use tokio::time::sleep;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};

use super::Reports;
use crate::Config;

/// Gives the URL of the leader's gRPC port, or `None` while no one leads.
pub type FindLeader = Arc<dyn Fn() -> BoxFuture<'static, Result<Option<String>>> + Send + Sync>;

pub(super) type Client = WorkerServiceClient<InterceptedService<Channel, Bearer>>;

const LOOK_EVERY: Duration = Duration::from_millis(200);

pub(super) struct Link {
    find_leader: FindLeader,
    trust: Trust,
    bearer: Bearer,
    store: Store,
    hello: Hello,
    patience: Duration,
}

impl Link {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let bearer = format!("Bearer {}", config.token.expose()).parse();
        let (name, slots) = (config.name.clone(), config.slots);
        Ok(Self {
            find_leader: config.find_leader.clone(),
            trust: config.trust.clone(),
            bearer: Bearer(bearer.context(Code::InvalidArgument, "the worker's token")?),
            store: config.store.clone(),
            hello: Hello { name, slots, instance: rand::random(), ..Hello::default() },
            patience: config.failover * 2,
        })
    }

    pub(super) async fn open(
        &self,
        reports: &Reports,
        is_rejoining: bool,
    ) -> Result<Streaming<Order>> {
        let url = (self.find_leader)().await?;
        let url = url.ok_or_else(|| Code::Unavailable.because("none leads at the moment"))?;
        let opened = tokio::select! {
            opened = self.greet(&url, reports, is_rejoining) => opened,
            // A frozen leader accepts the connection, and then says nothing.
            () = self.replaced(&url) => Err(Code::Unavailable.because("it has been replaced")),
            () = sleep(self.patience) => Err(Code::Unavailable.because("it does not answer")),
        };
        opened.map_err(|error| error.about(format!("the leader at {url}")))
    }

    async fn greet(
        &self,
        url: &str,
        reports: &Reports,
        is_rejoining: bool,
    ) -> Result<Streaming<Order>> {
        let channel = self.trust.endpoint(url)?.connect().await;
        let channel = channel.map_err(|error| Code::Unavailable.because(with_causes(&error)))?;
        let store_identity = self.store.get(layout::IDENTITY).await?.ok_or_else(|| {
            Code::Unavailable
                .because("its catalog is not in this worker's store")
                .fix("If this lasts, give the worker the same --store as the coordinators.")
        })?;
        let mut client = WorkerServiceClient::with_interceptor(channel, self.bearer.clone())
            .max_decoding_message_size(limits::MESSAGE_BYTES);
        let hello = Hello { is_rejoining, store_identity, ..self.hello.clone() };
        let sent = UnboundedReceiverStream::new(reports.attach(hello, client.clone()));
        match client.session(sent).await.map_err(tabletide_common::Error::from) {
            Ok(orders) => Ok(orders.into_inner()),
            Err(error) if matches!(error.code, Code::Unauthenticated | Code::PermissionDenied) => {
                Err(error.fix("Give the worker the same TDK_WORKER_TOKEN as the coordinators."))
            }
            Err(error) => Err(error),
        }
    }

    async fn replaced(&self, url: &str) {
        loop {
            sleep(LOOK_EVERY).await;
            if (self.find_leader)().await.is_ok_and(|now| now.as_deref() != Some(url)) {
                return;
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}
