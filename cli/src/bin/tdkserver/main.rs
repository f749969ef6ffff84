//! The server program. The only place that knows coordinator, worker and connectors together.

mod background;
mod cluster;
mod embedded;
mod flags;
mod home;
mod ports;
mod process;
mod restore;
mod roles;
mod secrets;
mod systems;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};
use tabletide_common::Result;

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
        flags: embedded::Flags,
        /// Leave the terminal's session, as `start` needs
        #[arg(long, hide = true)]
        detached: bool,
    },
    /// Do the same in the background
    #[command(after_help = "Example:\n  TDK_HOME=./data tdkserver start")]
    Start(embedded::Flags),
    /// Stop the server, and wait until it has gone
    #[command(after_help = "Example:\n  tdkserver stop")]
    Stop,
    /// Say whether the server runs; exit with 1 if not
    #[command(after_help = "Example:\n  tdkserver status -o json")]
    Status {
        #[arg(short, long, value_enum, default_value = "table")]
        output: Output,
    },
    /// Run one of a cluster's coordinators
    ///
    /// It needs TDK_ADMIN_TOKEN, TDK_WORKER_TOKEN and TDK_SECRET_KEY, the same on all of them.
    #[command(after_help = "Example:\n  \
        tdkserver coordinator --etcd http://127.0.0.1:2379 --store s3://bucket/tabletide")]
    Coordinator(cluster::CoordinatorFlags),
    /// Run one of a cluster's workers
    ///
    /// It needs the coordinators' TDK_WORKER_TOKEN.
    #[command(after_help = "Example:\n  \
        tdkserver worker --etcd http://127.0.0.1:2379 --store s3://bucket/tabletide")]
    Worker(cluster::WorkerFlags),
    /// Replace a lost or damaged log with a new one that starts from a checkpoint in the store
    #[command(after_help = "Example:\n  tdkserver restore --list && tdkserver restore --yes")]
    Restore(restore::Flags),
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Table,
    Json,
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
        Command::Quickstart { flags, detached } => {
            if detached {
                background::leave_session()?;
            }
            embedded::run(&home, flags)?;
        }
        Command::Start(_) => background::start(&home)?,
        Command::Stop => background::stop(&home)?,
        Command::Status { output } => return background::status(&home, output),
        Command::Coordinator(flags) => cluster::run_coordinator(&home, flags)?,
        Command::Worker(flags) => cluster::run_worker(&home, flags)?,
        Command::Restore(flags) => restore::run(&home, flags)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a line. A reader that has gone away is no reason to fail.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
