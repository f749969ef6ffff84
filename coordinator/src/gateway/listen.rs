//! Accepts connections, with TLS or without.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use futures::stream::{self, BoxStream, StreamExt};
use tabletide_common::{Code, Context, Result};
use tokio::net::{TcpListener, TcpStream};
use tonic::transport::Server;

use super::Tls;

/// These only free what a vanished peer held. One that is suspended in a pager gets long to answer.
const PING_EVERY: Duration = Duration::from_secs(60);
const PING_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) async fn serve_grpc(
    listener: TcpListener,
    tls: Option<Tls>,
    routes: Router,
) -> Result<()> {
    serve(Server::builder(), listener, tls, routes).await
}

pub(super) async fn serve_http(
    listener: TcpListener,
    tls: Option<Tls>,
    routes: Router,
) -> Result<()> {
    serve(Server::builder().accept_http1(true), listener, tls, routes).await
}

async fn serve(
    server: Server,
    listener: TcpListener,
    tls: Option<Tls>,
    routes: Router,
) -> Result<()> {
    let server = server
        .http2_keepalive_interval(Some(PING_EVERY))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .add_routes(routes.into());
    let connections = connections(listener);
    let served = match tls {
        Some(tls) => server.serve_with_incoming(tls.accept_all(connections).map(infallible)).await,
        None => server.serve_with_incoming(connections.map(infallible)).await,
    };
    served.context(Code::Unavailable, "cannot serve")
}

fn connections(listener: TcpListener) -> BoxStream<'static, TcpStream> {
    let connections = stream::unfold(listener, |mut listener| async move {
        // This one waits out errors, such as having no file descriptor left.
        let (connection, _) = axum::serve::Listener::accept(&mut listener).await;
        // It fails only if the peer has gone, which the first read finds out.
        let _ = connection.set_nodelay(true);
        Some((connection, listener))
    });
    connections.boxed()
}

fn infallible<T>(connection: T) -> Result<T, Infallible> {
    Ok(connection)
}
