//! The two roles of a cluster.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;
use tabletide_common::grpc::Trust;
use tabletide_common::home::python;
use tabletide_common::{Code, Context, Result};
use tabletide_coordinator::{Etcd, Seat, serve_probes};
use tabletide_table::Store;
use tabletide_worker::{FindLeader, Worker};

use crate::flags::{Capacity, Membership, Node, Upkeep, seconds_or_zero};
use crate::home::{Home, lock_scratch};
use crate::ports::short;
use crate::process::{self, READY};
use crate::say;
use crate::secrets::{Secrets, worker_token};
use crate::systems::connectors;

#[derive(Args)]
pub(crate) struct CoordinatorFlags {
    /// The host name or address at which the other nodes reach it [default: that of --bind]
    #[arg(long, env = "TDK_ADVERTISE", value_parser = host)]
    advertise: Option<String>,
    /// Leave etcd's history alone. Something else must then compact it
    #[arg(long, env = "TDK_NO_ETCD_COMPACTION", value_parser = BoolishValueParser::new())]
    no_etcd_compaction: bool,
    #[command(flatten)]
    upkeep: Upkeep,
    #[command(flatten)]
    member: Member,
}

#[derive(Args)]
pub(crate) struct WorkerFlags {
    /// A name that no other worker has [default: the host's]
    #[arg(long, env = "TDK_NAME", value_parser = host)]
    name: Option<String>,
    /// How long its runs may go on after SIGTERM
    #[arg(long, env = "TDK_DRAIN_SECS", default_value = "60", value_parser = seconds_or_zero)]
    drain_secs: Duration,
    #[command(flatten)]
    capacity: Capacity,
    #[command(flatten)]
    member: Member,
}

#[derive(Args)]
struct Member {
    #[command(flatten)]
    node: Node,
    /// The name that coordinators' certificates bear [default: the one that each advertises]
    #[arg(long, env = "TDK_TLS_SERVER_NAME", help_heading = "TLS")]
    tls_server_name: Option<String>,
    #[command(flatten)]
    membership: Membership,
}

impl Member {
    fn trust(&self) -> Result<Trust> {
        let trust =
            Trust { ca: self.node.tls_ca.clone(), server_name: self.tls_server_name.clone() };
        trust.tls().map(|_| trust)
    }

    fn scratch(&self, default: PathBuf) -> Result<PathBuf> {
        let scratch = self.node.scratch.clone().unwrap_or(default);
        std::path::absolute(scratch).context(Code::InvalidArgument, "--scratch")
    }

    async fn open_store(&self, scratch: &Path) -> Result<Store> {
        let location = self.node.store.as_deref().ok_or_else(|| {
            Code::InvalidArgument.because("a cluster needs --store").fix(
                "Give every node the same s3://BUCKET/PREFIX, or a folder that all of them see.",
            )
        })?;
        self.node.open_store(location, scratch).await
    }
}

pub(crate) fn run_coordinator(home: &Home, flags: CoordinatorFlags) -> Result<()> {
    let CoordinatorFlags { advertise, no_etcd_compaction, upkeep, member } = flags;
    let Member { node, membership, .. } = &member;
    let etcd = membership.connect(!no_etcd_compaction)?;
    let (secrets, trust) = (Secrets::from_env()?, member.trust()?);
    let advertise = advertise.or_else(|| node.bind.is_unspecified().then(host_name));
    process::run("coordinator", node.log_format, async |stop| {
        let (ports, urls) = node.open_ports(advertise.as_deref()).await?;
        let scratch = member.scratch(home.root.join(format!("coordinator-{}", node.port)))?;
        let _lock = lock_scratch(&scratch)?;
        let store = member.open_store(&scratch).await?;
        let (server, http) = (short(&urls.grpc), short(&urls.http));
        let line = format!("{READY} on {server} as a coordinator, with HTTP on {http}");
        let config = node.coordinator(&upkeep, secrets, store, urls, membership.failover());
        let seat = Seat::Elected { etcd, trust };
        tabletide_coordinator::run(config, seat, ports, || say(line), stop).await
    })
}

pub(crate) fn run_worker(home: &Home, flags: WorkerFlags) -> Result<()> {
    let WorkerFlags { name, drain_secs, capacity, member } = flags;
    let Member { node, membership, .. } = &member;
    let etcd = membership.connect(false)?;
    let (token, trust, name) = (worker_token()?, member.trust()?, name.unwrap_or_else(host_name));
    process::run("worker", node.log_format, async |stop| {
        let tls = node.tls()?;
        let (listener, http) = node.open_http_port().await?;
        let scratch = member.scratch(home.root.join(format!("worker-{name}")))?;
        let _lock = lock_scratch(&scratch)?;
        let line = format!("{READY} as the worker {name}, with HTTP on {http}");
        let worker = Worker::start(tabletide_worker::Config {
            name,
            find_leader: leader_in(etcd),
            trust,
            token,
            failover: membership.failover(),
            slots: capacity.slots(),
            store: member.open_store(&scratch).await?,
            scratch,
            python: python(),
            connectors: connectors(),
        })?;
        let (connected, stopping) = (worker.connected(), stop.clone());
        let is_ready = move || *connected.borrow() && !stopping.is_cancelled();
        let announce = || {
            say(line);
            Ok(())
        };
        tokio::select! {
            failed = serve_probes(listener, tls, is_ready) => failed,
            served = worker.serve(announce, &stop, drain_secs) => served,
        }
    })
}

fn leader_in(etcd: Etcd) -> FindLeader {
    Arc::new(move || {
        let etcd = etcd.clone();
        // A restore holds the lead without an address.
        Box::pin(
            async move { Ok(etcd.leader().await?.map(|it| it.grpc).filter(|it| !it.is_empty())) },
        )
    })
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_name = (1..=253).contains(&text.len())
        && text.chars().all(|each| each.is_ascii_alphanumeric() || "-._".contains(each));
    if is_name || text.parse::<IpAddr>().is_ok() {
        return Ok(text.to_owned());
    }
    Err("expected a name of letters, digits, `-`, `_` and `.`, or an address, with no port")
}
