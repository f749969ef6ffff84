//! The groups of flags that several commands share.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};

/// Those of every role.
#[derive(Args)]
pub(crate) struct Node {
    /// The port for gRPC and Flight; 0 picks a free one
    #[arg(long, env = "TDK_PORT", default_value_t = 2457)]
    pub port: u16,
    /// The port of the console, /metrics, /healthz and /readyz [default: the next one]
    #[arg(long, env = "TDK_HTTP_PORT")]
    pub http_port: Option<u16>,
    /// The address to listen on
    #[arg(long, env = "TDK_BIND", default_value = "127.0.0.1")]
    pub bind: IpAddr,
    /// Where the tables are: a folder or s3://BUCKET/PREFIX [quickstart: $TDK_HOME/server/store]
    #[arg(long, env = "TDK_STORE")]
    pub store: Option<String>,
    /// A folder for this process alone [default: in $TDK_HOME]
    #[arg(long, env = "TDK_SCRATCH")]
    pub scratch: Option<PathBuf>,
    /// How much of a bucket is kept in that folder
    #[arg(long, env = "TDK_CACHE_SIZE", default_value = "10GiB")]
    pub cache_size: ByteSize,
    /// The wait after a reader's or a batch's first failure
    #[arg(long, env = "TDK_BACKOFF_MIN_SECS", default_value = "60", value_parser = seconds)]
    pub backoff_min_secs: Duration,
    /// The longest wait, which repeated failures double up to
    #[arg(long, env = "TDK_BACKOFF_MAX_SECS", default_value = "1800", value_parser = seconds)]
    pub backoff_max_secs: Duration,
    /// How log lines are written to stderr
    #[arg(long, env = "TDK_LOG_FORMAT", value_enum, default_value = "text")]
    pub log_format: LogFormat,

    /// A PEM file with the certificate for both ports
    #[arg(long, env = "TDK_TLS_CERT", requires = "tls_key", help_heading = "TLS")]
    pub tls_cert: Option<PathBuf>,
    /// A PEM file with its key
    #[arg(long, env = "TDK_TLS_KEY", requires = "tls_cert", help_heading = "TLS")]
    pub tls_key: Option<PathBuf>,
    /// The authorities that sign the coordinators' certificates [default: the system's]
    #[arg(long, env = "TDK_TLS_CA", help_heading = "TLS")]
    pub tls_ca: Option<PathBuf>,
    /// Listen beyond loopback without TLS
    #[arg(long, env = "TDK_ALLOW_PLAINTEXT", help_heading = "TLS")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub allow_plaintext: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Those of a process that keeps the catalog.
#[derive(Args)]
pub(crate) struct Upkeep {
    /// How long a file stays after its last version has expired, for reads under way
    #[arg(long, env = "TDK_GRACE_SECS", default_value = "600", value_parser = seconds)]
    pub grace_secs: Duration,
    /// How far back `restore` can go. The files of that time are kept too
    #[arg(long, env = "TDK_KEEP_CHECKPOINTS_SECS", default_value = "86400")]
    #[arg(value_parser = seconds_or_zero)]
    pub keep_checkpoints_secs: Duration,
    /// How often versions expire and unused files are looked for
    #[arg(long, env = "TDK_UPKEEP_SECS", default_value = "60", value_parser = seconds, hide = true)]
    pub upkeep_secs: Duration,
    /// How many log records call for a checkpoint
    #[arg(long, env = "TDK_CHECKPOINT_RECORDS", default_value_t = 1000, hide = true)]
    #[arg(value_parser = clap::value_parser!(u64).range(2..))]
    pub checkpoint_records: u64,
}

/// Those of a process that runs functions.
#[derive(Args)]
pub(crate) struct Capacity {
    /// How many functions run at once [default: the cores, at least 2]
    #[arg(long, env = "TDK_SLOTS", value_parser = clap::value_parser!(u32).range(1..))]
    pub slots: Option<u32>,
}

/// How to reach a cluster's etcd.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Membership {
    /// The URLs of etcd's members, separated by commas
    #[arg(long, env = "TDK_ETCD", value_delimiter = ',', hide_env_values = true)]
    pub etcd: Vec<String>,
    /// What this cluster's keys in etcd start with
    #[arg(long, env = "TDK_ETCD_PREFIX", default_value = "/tabletide")]
    pub etcd_prefix: String,
    /// The authorities that sign etcd's certificates [default: the system's]
    #[arg(long, env = "TDK_ETCD_CA")]
    pub etcd_ca: Option<PathBuf>,
    /// A certificate to show to etcd
    #[arg(long, env = "TDK_ETCD_CERT", requires = "etcd_key")]
    pub etcd_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, env = "TDK_ETCD_KEY", requires = "etcd_cert")]
    pub etcd_key: Option<PathBuf>,
    /// A user of etcd, whose password is in TDK_ETCD_PASSWORD
    #[arg(long, env = "TDK_ETCD_USER")]
    pub etcd_user: Option<String>,
    /// How long a leader or a worker may be silent before it is replaced
    #[arg(long, env = "TDK_FAILOVER_SECS", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u64).range(2..=3600))]
    pub failover_secs: u64,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = seconds_or_zero(text).ok().filter(|duration| !duration.is_zero());
    duration.ok_or("expected a number of seconds above 0")
}

pub(crate) fn seconds_or_zero(text: &str) -> Result<Duration, &'static str> {
    const A_CENTURY: f64 = 3.2e9;
    let secs = text.parse().ok().filter(|secs| (0.0..A_CENTURY).contains(secs));
    secs.map(Duration::from_secs_f64).ok_or("expected a number of seconds")
}
