//! What a leader answers: the gRPC services, one file each, and the console.

mod auth;
mod collections;
mod flight;
mod function_view;
mod functions;
mod pick;
mod plans;
mod protocol;
mod queries;
mod server;
mod streams;
mod tables;
mod tokens;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::Router;
use tabletide_catalog::Catalog;
use tabletide_common::{Code, Context, Result, Timestamp, limits};
use tabletide_proto::api::collection_service_server::CollectionServiceServer;
use tabletide_proto::api::console_service_server::ConsoleServiceServer;
use tabletide_proto::api::function_service_server::FunctionServiceServer;
use tabletide_proto::api::plan_service_server::PlanServiceServer;
use tabletide_proto::api::query_service_server::QueryServiceServer;
use tabletide_proto::api::server_service_server::ServerServiceServer;
use tabletide_proto::api::stream_service_server::StreamServiceServer;
use tabletide_proto::api::table_service_server::TableServiceServer;
use tabletide_proto::api::token_service_server::TokenServiceServer;
use tabletide_proto::worker::worker_service_server::WorkerServiceServer;
use tabletide_table::Store;
use tonic::{Response, Status};

pub(crate) use auth::{Caller, Keys, WORKER_SERVICE, hash};
pub(crate) use protocol::Protocol;

use crate::actor::Handle;
use crate::cluster::Sessions;
use crate::read::Archive;
use crate::spec::Descriptors;
use crate::vault::Vault;

const DEFAULT_MAX_RESULTS: usize = 100;

/// Implements every public service.
#[derive(Clone)]
pub(crate) struct Api {
    pub handle: Handle,
    pub archive: Arc<Archive>,
    pub store: Store,
    pub vault: Arc<Vault>,
    pub descriptors: Descriptors,
    pub started_at: Timestamp,
    /// The URL of this coordinator's gRPC port.
    pub address: String,
    /// The URL of its HTTP port.
    pub console_url: String,
}

type Reply<T> = Result<Response<T>, Status>;

/// The routes of one term. Each router checks tokens itself.
#[derive(Clone)]
pub(crate) struct Routes {
    pub handle: Handle,
    pub grpc: Router,
    pub http: Router,
}

/// A worker that says nothing for `silence` is lost.
pub(crate) fn routes(api: Api, keys: Keys, silence: Duration) -> Result<Routes> {
    let guard = axum::middleware::from_fn_with_state(keys.clone(), auth::guard);
    Ok(Routes {
        handle: api.handle.clone(),
        grpc: services(api.clone(), silence)?.layer(guard),
        http: crate::console::routes(api, keys),
    })
}

fn services(api: Api, silence: Duration) -> Result<Router> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(tabletide_proto::PUBLIC_DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (what, large) = ("cannot serve gRPC", limits::MESSAGE_BYTES);
    let sessions = Sessions { handle: api.handle.clone(), silence };
    let routes =
        tonic::service::Routes::new(reflection().build_v1().context(Code::Internal, what)?)
            .add_service(reflection().build_v1alpha().context(Code::Internal, what)?)
            .add_service(ServerServiceServer::new(api.clone()))
            .add_service(TokenServiceServer::new(api.clone()))
            .add_service(ConsoleServiceServer::new(api.clone()))
            .add_service(CollectionServiceServer::new(api.clone()))
            .add_service(FunctionServiceServer::new(api.clone()).max_decoding_message_size(large))
            .add_service(StreamServiceServer::new(api.clone()))
            .add_service(PlanServiceServer::new(api.clone()))
            .add_service(TableServiceServer::new(api.clone()))
            .add_service(QueryServiceServer::new(api.clone()))
            .add_service(WorkerServiceServer::new(sessions).max_decoding_message_size(large))
            .add_service(FlightServiceServer::new(flight::Flight::new(api)));
    Ok(routes.prepare().into_axum_router())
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
