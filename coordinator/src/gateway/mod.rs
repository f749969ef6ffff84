//! The two ports, which stay open while leadership comes and goes.
//!
//! Health checks and metrics are about this process, which answers them. Every other call is the
//! leader's: it goes to the routes here, or is forwarded with its token unchecked.

mod forward;
mod listen;
mod probes;
mod relay;
mod tls;

use axum::Router;
use axum::extract::Request;
use tabletide_common::Result;
use tabletide_common::grpc::Trust;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

pub use probes::serve_probes;
pub use tls::Tls;

use crate::api::{self, Protocol, WORKER_SERVICE};
use crate::cluster::Leader;
use relay::{Relay, Target};

pub struct Ports {
    pub grpc: TcpListener,
    pub http: TcpListener,
    pub tls: Option<Tls>,
    /// A loopback port without TLS, for an embedded worker. It serves the worker protocol alone.
    pub inner: Option<TcpListener>,
}

/// Who leads.
#[derive(Clone)]
pub(crate) enum Upstream {
    Nobody,
    Here(api::Routes),
    Elsewhere(Leader),
}

impl Upstream {
    pub(crate) fn is_known(&self) -> bool {
        !matches!(self, Self::Nobody)
    }
}

/// Serves until it is dropped.
pub(crate) async fn serve(
    ports: Ports,
    trust: Trust,
    upstream: watch::Receiver<Upstream>,
) -> Result<()> {
    let Ports { grpc, http, tls, inner } = ports;
    let (target, targets) = watch::channel(Target::Nobody);
    let relay = Relay(targets);
    let (health, health_service) = tonic_health::server::health_reporter();
    let grpc_routes = relay.behind(Routes::new(health_service).into_axum_router(), Protocol::Grpc);
    let http_routes = relay.behind(probes::of_coordinator(upstream.clone()), Protocol::Http);
    let inner = async move {
        let Some(listener) = inner else { return Ok(()) };
        let calls = move |request: Request| relay.clone().pass(Protocol::Grpc, request);
        let routes = Routes::default().into_axum_router();
        let routes: Router =
            routes.route(&format!("{WORKER_SERVICE}{{method}}"), axum::routing::post(calls));
        listen::serve_grpc(listener, None, routes).await
    };
    tokio::select! {
        biased;
        () = follow(upstream, &target, health, &trust) => Ok(()),
        () = tls::keep_renewed(tls.clone()) => Ok(()),
        served = futures::future::try_join3(
            listen::serve_grpc(grpc, tls.clone(), grpc_routes),
            listen::serve_http(http, tls, http_routes),
            inner,
        ) => served.map(drop),
    }
}

/// Keeps `target` and the health service in step with `upstream`, for as long as that lives.
async fn follow(
    mut upstream: watch::Receiver<Upstream>,
    target: &watch::Sender<Target>,
    health: HealthReporter,
    trust: &Trust,
) {
    let mut reported = None;
    loop {
        let now = upstream.borrow_and_update().clone();
        let status =
            if now.is_known() { ServingStatus::Serving } else { ServingStatus::NotServing };
        // A change ends the calls under way, so the same leader named again is not one.
        let is_same = matches!(
            (&now, &*target.borrow()),
            (Upstream::Elsewhere(leader), Target::Elsewhere(link)) if *leader == link.leader
        );
        if !is_same {
            target.send_replace(match now {
                Upstream::Nobody => Target::Nobody,
                Upstream::Here(routes) => Target::Here(routes),
                Upstream::Elsewhere(leader) => Target::Elsewhere(forward::Link::new(leader, trust)),
            });
        }
        if reported.replace(status) != Some(status) {
            health.set_service_status("", status).await;
        }
        if upstream.changed().await.is_err() {
            return;
        }
    }
}
