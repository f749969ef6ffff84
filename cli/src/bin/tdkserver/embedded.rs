//! A coordinator and a worker in one process. They talk gRPC as they would across machines.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tabletide_common::backoff::Backoff;
use tabletide_common::home::{Login, python};
use tabletide_common::{Code, Context, Result};
use tabletide_coordinator::{Coordinator, EmbeddedLog};
use tabletide_table::Store;
use tabletide_worker::Worker;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::home::{Addresses, Home, random_secret};
use crate::systems::{connectors, descriptors};
use crate::{Settings, say};

pub(crate) const READY: &str = "Tabletide is ready";

pub(crate) fn run(home: &Home, settings: &Settings) -> Result<()> {
    let _lock = home.lock()?;
    allow_many_files();
    let runtime = tokio::runtime::Runtime::new().context(Code::Internal, "cannot start threads")?;
    // Actors run on this thread; tasks, which carry the rows, on the runtime's others.
    actix::System::with_tokio_rt(|| runtime).block_on(serve(home, settings))
}

async fn serve(home: &Home, settings: &Settings) -> Result<()> {
    let listen = |kind| signal(kind).context(Code::Internal, "cannot listen for signals");
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);

    let next_port = if settings.port == 0 { 0 } else { settings.port.wrapping_add(1) };
    let (grpc, grpc_address) = bind(settings.bind, settings.port, "--port").await?;
    let (http, http_address) =
        bind(settings.bind, settings.http_port.unwrap_or(next_port), "--http-port").await?;
    if !settings.bind.is_loopback() {
        tracing::warn!(
            "listening beyond this machine without TLS: tokens and data travel in the clear"
        );
    }
    let store = open_store(home, settings)?;
    let (admin_token, worker_token) =
        (home.secret("TDK_ADMIN_TOKEN", "admin.token")?, random_secret());

    let mut coordinator = Coordinator::start(tabletide_coordinator::Config {
        log: Arc::new(EmbeddedLog::open(&home.path("log.redb"))?),
        store: store.clone(),
        descriptors: descriptors(),
        grpc,
        http,
        admin_token: admin_token.clone(),
        worker_token: worker_token.clone(),
        secret_key: home.secret("TDK_SECRET_KEY", "secret.key")?,
        backoff: Backoff { min: settings.backoff_min_secs, max: settings.backoff_max_secs },
        checkpoint_records: settings.checkpoint_records,
        upkeep_every: settings.upkeep_secs,
        grace: settings.grace_secs,
    })
    .await?;
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    let worker = Worker::start(tabletide_worker::Config {
        name: "embedded".to_owned(),
        coordinator: format!("http://{grpc_address}"),
        token: worker_token,
        // With one, a long run would hold up every stream.
        slots: settings.slots.unwrap_or(cores.max(2)),
        store,
        scratch: home.path("scratch"),
        python: python(),
        connectors: connectors(),
    })
    .await?;

    let addresses = Addresses { server: grpc_address.to_string(), http: http_address.to_string() };
    Login { server: addresses.server.clone(), token: admin_token.expose().clone() }
        .save(&home.root)?;
    home.announce(&addresses)?;
    say(format_args!("{READY} on {}, with its data in {}", addresses.server, home.root.display()));

    tokio::select! {
        error = coordinator.failed() => return Err(error),
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    tracing::info!("stopping");
    worker.stop().await;
    coordinator.stop().await
}

fn open_store(home: &Home, settings: &Settings) -> Result<Store> {
    let folder = settings.store.clone().unwrap_or_else(|| home.path("store"));
    if folder.to_string_lossy().contains("://") {
        return Err(Code::InvalidArgument.because("--store must be a folder, not a URL"));
    }
    Store::local(&std::path::absolute(folder).context(Code::InvalidArgument, "--store")?)
}

/// Returns the listener, and the address at which this machine reaches it.
async fn bind(address: IpAddr, port: u16, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    let wanted = SocketAddr::new(address, port);
    let what = format!("cannot listen on {wanted}");
    let listener = TcpListener::bind(wanted).await.context(Code::Unavailable, &what);
    let listener = listener.map_err(|error| error.fix(format!("Choose another with {flag}.")))?;
    let mut bound = listener.local_addr().context(Code::Unavailable, what)?;
    if address.is_unspecified() {
        bound.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    Ok((listener, bound))
}

/// The usual soft limit of 1,024 is too few for hundreds of streams and warm runners.
fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(65_536);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
