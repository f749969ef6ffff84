//! The gRPC services, one file each, and the health checks.

mod auth;
mod collections;
mod functions;
mod http;
mod plans;
mod server;
mod streams;
mod tables;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tabletide_catalog::Catalog;
use tabletide_common::{Code, Context, Result, Timestamp, limits};
use tabletide_proto::api::collection_service_server::CollectionServiceServer;
use tabletide_proto::api::function_service_server::FunctionServiceServer;
use tabletide_proto::api::plan_service_server::PlanServiceServer;
use tabletide_proto::api::server_service_server::ServerServiceServer;
use tabletide_proto::api::stream_service_server::StreamServiceServer;
use tabletide_proto::api::table_service_server::TableServiceServer;
use tabletide_proto::worker::worker_service_server::WorkerServiceServer;
use tabletide_table::Store;
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Response, Status};

pub(crate) use auth::Tokens;
pub(crate) use http::serve_http;

use crate::actor::Handle;
use crate::cluster::Sessions;
use crate::read::Archive;
use crate::spec::Descriptors;
use crate::vault::Vault;

const DEFAULT_MAX_RESULTS: usize = 100;
/// Ends the stream of a worker or client that has gone silent.
const KEEPALIVE: Duration = Duration::from_secs(20);

/// Implements every public service.
#[derive(Clone)]
pub(crate) struct Api {
    pub handle: Handle,
    pub archive: Arc<Archive>,
    pub store: Store,
    pub vault: Arc<Vault>,
    pub descriptors: Descriptors,
    pub started_at: Timestamp,
}

type Reply<T> = Result<Response<T>, Status>;

pub(crate) async fn serve_grpc(api: Api, tokens: Tokens, listener: TcpListener) -> Result<()> {
    let (admin, worker) = (auth::require(&tokens.admin), auth::require(&tokens.worker));
    let sessions = WorkerServiceServer::new(Sessions(api.handle.clone()))
        .max_decoding_message_size(limits::MESSAGE_BYTES);
    let functions =
        FunctionServiceServer::new(api.clone()).max_decoding_message_size(limits::MESSAGE_BYTES);

    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(tabletide_proto::PUBLIC_DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let what = "cannot serve gRPC";
    let (_, health) = tonic_health::server::health_reporter();
    Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .add_service(health)
        .add_service(InterceptedService::new(
            reflection().build_v1().context(Code::Internal, what)?,
            admin.clone(),
        ))
        .add_service(InterceptedService::new(
            reflection().build_v1alpha().context(Code::Internal, what)?,
            admin.clone(),
        ))
        .add_service(InterceptedService::new(ServerServiceServer::new(api.clone()), admin.clone()))
        .add_service(InterceptedService::new(
            CollectionServiceServer::new(api.clone()),
            admin.clone(),
        ))
        .add_service(InterceptedService::new(functions, admin.clone()))
        .add_service(InterceptedService::new(StreamServiceServer::new(api.clone()), admin.clone()))
        .add_service(InterceptedService::new(PlanServiceServer::new(api.clone()), admin.clone()))
        .add_service(InterceptedService::new(TableServiceServer::new(api), admin))
        .add_service(InterceptedService::new(sessions, worker))
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await
        .context(Code::Unavailable, what)
}

fn time(at: Timestamp) -> Option<prost_types::Timestamp> {
    Some(SystemTime::from(at).into())
}

/// The length of a list.
#[derive(Clone, Copy)]
struct Page(usize);

impl Page {
    fn new(max_results: u32) -> Self {
        Self(if max_results == 0 { DEFAULT_MAX_RESULTS } else { max_results as usize })
    }

    /// How many to fetch in order to know whether there are more.
    fn probe(self) -> usize {
        self.0 + 1
    }

    /// The page, and whether there were more.
    fn cut<T, V>(self, items: Vec<T>, view: impl FnMut(T) -> V) -> (Vec<V>, bool) {
        let more = items.len() > self.0;
        (items.into_iter().take(self.0).map(view).collect(), more)
    }
}

/// Tests for the collection that a list is narrowed to, which must exist. Empty means all.
fn scope<'a>(catalog: &Catalog, collection: &'a str) -> Result<impl Fn(&str) -> bool + use<'a>> {
    if !collection.is_empty() {
        catalog.collection(collection)?;
    }
    Ok(move |other: &str| collection.is_empty() || other == collection)
}
