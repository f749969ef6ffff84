//! The server program. The only place that knows coordinator, worker and connectors together.

mod background;
mod embedded;
mod home;
mod systems;

use std::io::{IsTerminal, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tabletide_common::Result;
use tracing_subscriber::EnvFilter;

use crate::home::Home;

/// The Tabletide server. Its data is in $TDK_HOME (default ~/.tdk).
#[derive(Parser)]
#[command(name = "tdkserver", version, after_help = "Example:\n  tdkserver start && tdk status")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run everything in one process, in the foreground, and log tdk in
    #[command(after_help = "Example:\n  tdkserver quickstart --port 2457")]
    Quickstart {
        #[command(flatten)]
        settings: Settings,
        /// Leave the terminal's session, as `start` needs
        #[arg(long, hide = true)]
        detached: bool,
    },
    /// Do the same in the background
    #[command(after_help = "Example:\n  TDK_HOME=./data tdkserver start")]
    Start(Settings),
    /// Stop the server, and wait until it has gone
    #[command(after_help = "Example:\n  tdkserver stop")]
    Stop,
    /// Say whether the server runs; exit with 1 if not
    #[command(after_help = "Example:\n  tdkserver status -o json")]
    Status {
        #[arg(short, long, value_enum, default_value = "table")]
        output: Output,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Table,
    Json,
}

#[derive(Args)]
struct Settings {
    /// The gRPC port; 0 picks a free one
    #[arg(long, env = "TDK_PORT", default_value_t = 2457)]
    port: u16,
    /// The port of /healthz and /readyz [default: the next one]
    #[arg(long, env = "TDK_HTTP_PORT")]
    http_port: Option<u16>,
    /// The address to listen on
    #[arg(long, env = "TDK_BIND", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The folder that holds the tables [default: $TDK_HOME/server/store]
    #[arg(long, env = "TDK_STORE")]
    store: Option<PathBuf>,
    /// The wait after a reader's or a batch's first failure
    #[arg(long, env = "TDK_BACKOFF_MIN_SECS", default_value = "60", value_parser = seconds)]
    backoff_min_secs: Duration,
    /// The longest wait, which repeated failures double up to
    #[arg(long, env = "TDK_BACKOFF_MAX_SECS", default_value = "1800", value_parser = seconds)]
    backoff_max_secs: Duration,
    /// How many functions run at once [default: the cores, at least 2]
    #[arg(long, env = "TDK_SLOTS", value_parser = clap::value_parser!(u32).range(1..))]
    slots: Option<u32>,
    /// How long a file stays after its last version has expired, for reads under way
    #[arg(long, env = "TDK_GRACE_SECS", default_value = "600", value_parser = seconds)]
    grace_secs: Duration,
    /// How often versions expire and unused files are looked for
    #[arg(long, env = "TDK_UPKEEP_SECS", default_value = "60", value_parser = seconds, hide = true)]
    upkeep_secs: Duration,
    /// How many log records call for a checkpoint
    #[arg(long, env = "TDK_CHECKPOINT_RECORDS", default_value_t = 1000, hide = true)]
    #[arg(value_parser = clap::value_parser!(u64).range(2..))]
    checkpoint_records: u64,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|secs| Duration::try_from_secs_f64(secs).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    run(command).unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {error}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    let home = Home::locate()?;
    match command {
        Command::Quickstart { settings, detached } => {
            if detached {
                background::leave_session()?;
            }
            start_logging();
            embedded::run(&home, &settings)?;
        }
        Command::Start(_) => background::start(&home)?,
        Command::Stop => background::stop(&home)?,
        Command::Status { output } => return background::status(&home, output),
    }
    Ok(ExitCode::SUCCESS)
}

/// `TDK_LOG` sets the level of our own crates only: a driver's debug lines may hold secrets.
fn start_logging() {
    let level = std::env::var("TDK_LOG").ok().and_then(|level| level.parse().ok());
    let level = level.unwrap_or(tracing::Level::INFO);
    tracing_subscriber::fmt()
        // odbc_api logs all that a driver says, and a driver may quote a password.
        .with_env_filter(EnvFilter::new(format!(
            "warn,odbc_api=off,tabletide={level},tdkserver={level}"
        )))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
}

/// Prints a line. A reader that has gone away is no reason to fail.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
