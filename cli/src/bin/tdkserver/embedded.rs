//! A coordinator and a worker in one process. They talk gRPC as they would across machines.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use tabletide_common::grpc::Trust;
use tabletide_common::home::{Login, python};
use tabletide_common::{Code, Context, Result};
use tabletide_coordinator::{EmbeddedLog, Seat};
use tabletide_worker::Worker;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::flags::{Capacity, Node, Upkeep};
use crate::home::{Addresses, Home};
use crate::ports::{listen, short};
use crate::process::{self, READY};
use crate::say;
use crate::secrets::Secrets;
use crate::systems::connectors;

/// The two halves live and freeze together, so neither should give up on the other.
const NO_FAILOVER: Duration = Duration::from_secs(7 * 86_400);

#[derive(Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    capacity: Capacity,
    #[command(flatten)]
    upkeep: Upkeep,
    #[command(flatten)]
    node: Node,
}

pub(crate) fn run(home: &Home, flags: Flags) -> Result<()> {
    let _lock = home.lock()?;
    process::run("quickstart", flags.node.log_format, async |stop| serve(home, &flags, stop).await)
}

async fn serve(home: &Home, flags: &Flags, stop: CancellationToken) -> Result<()> {
    let Flags { node, upkeep, capacity } = flags;
    let (mut ports, urls) = node.open_ports(None).await?;
    let (inner, inner_address) = listen(Ipv4Addr::LOCALHOST.into(), 0, "--bind").await?;
    ports.inner = Some(inner);
    let scratch = node.scratch.clone().unwrap_or_else(|| home.path("scratch"));
    let scratch = std::path::absolute(scratch).context(Code::InvalidArgument, "--scratch")?;
    let store = node.open_store(&home.store(node.store.as_deref()), &scratch).await?;
    let secrets = Secrets::kept_in(&home.path(""))?;

    let addresses = Addresses { server: short(&urls.grpc).into(), http: short(&urls.http).into() };
    let tls_ca = node.tls_ca.as_ref().map(std::path::absolute).transpose();
    let login = Login {
        server: addresses.server.clone(),
        token: secrets.admin_token.expose().clone(),
        tls_ca: tls_ca.context(Code::InvalidArgument, "--tls-ca")?,
    };
    let worker = tabletide_worker::Config {
        name: "embedded".to_owned(),
        find_leader: Arc::new(move || {
            Box::pin(async move { Ok(Some(format!("http://{inner_address}"))) })
        }),
        trust: Trust::default(),
        token: secrets.worker_token.clone(),
        failover: NO_FAILOVER,
        slots: capacity.slots(),
        store: store.clone(),
        scratch,
        python: python(),
        connectors: connectors(),
    };
    let config = node.coordinator(upkeep, secrets, store, urls, NO_FAILOVER);
    let seat = Seat::Alone(EmbeddedLog::open(&home.log())?);

    let ((is_leading, leads), worker_gone) = (oneshot::channel(), CancellationToken::new());
    let ready = move || is_leading.send(()).unwrap_or_default();
    let coordinator = tabletide_coordinator::run(config, seat, ports, ready, worker_gone.clone());
    let work = async {
        let _then_the_coordinator = worker_gone.drop_guard_ref();
        let Some(Ok(())) = stop.run_until_cancelled(leads).await else { return Ok(()) };
        let announce = || {
            login.save(&home.root)?;
            home.announce(&addresses)?;
            let (server, folder) = (&addresses.server, home.root.display());
            say(format_args!("{READY} on {server}, with its data in {folder}"));
            Ok(())
        };
        // Its runs start again with the server, so a stop need not wait for them.
        Worker::start(worker)?.serve(announce, &stop, Duration::ZERO).await
    };
    tokio::try_join!(coordinator, work).map(drop)
}
