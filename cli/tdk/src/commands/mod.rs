//! The commands, a file for each group.

/// The end of a command's `--help`.
macro_rules! examples {
    ($line:literal) => { concat!("Example:\n  tdk ", $line) };
    ($($line:literal),+ $(,)?) => { concat!("Examples:", $("\n  tdk ", $line),+) };
}

mod collection;
mod connection;
mod function;
mod graph;
mod init;
mod login;
mod plan;
mod server;
mod sql;
mod stream;
mod table;
mod token;

use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;
use serde_json::json;
use tabletide_common::Result;

use crate::Cli;
use crate::session::Session;
use crate::stop::Outcome;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a small project that works at once
    #[command(after_help = examples!("init shop"))]
    Init(init::Command),
    /// Test a token and save it. Without --token it is read from standard input
    #[command(after_help = examples!(
        "login --server tabletide.internal:2457 --token TOKEN",
        "login --server https://one:2457,https://two:2457 --tls-ca ca.pem < token.txt",
    ))]
    Login,
    /// Forget the saved login
    #[command(after_help = examples!("logout"))]
    Logout,
    /// Show the server's release, its leader and what it holds
    #[command(after_help = examples!("status -o json"))]
    Status,
    /// Print a link that signs a browser in to the web console
    #[command(after_help = examples!("console"))]
    Console,
    /// Let streams, deliveries and schedules go on after `tdkserver restore`
    #[command(after_help = examples!("resume"))]
    Resume,
    /// Tokens for other people and programs
    #[command(subcommand, after_help = examples!("token create --name dashboards --role reader"))]
    Token(token::Command),
    /// Groups of functions and tables
    #[command(subcommand, after_help = examples!("collection create --name shop"))]
    Collection(collection::Command),
    /// How a collection reaches an outside system
    #[command(subcommand, after_help = examples!("connection check --coll shop"))]
    Connection(connection::Command),
    /// Register and run functions
    #[command(name = "fn", subcommand)]
    #[command(after_help = examples!("fn register --coll shop --path pipeline.py"))]
    Function(function::Command),
    /// The readers of stream publishers
    #[command(subcommand, after_help = examples!("stream wait --coll shop --name billing"))]
    Stream(stream::Command),
    /// What a trigger ran
    #[command(subcommand, after_help = examples!("plan list --status failed"))]
    Plan(plan::Command),
    /// Tables and their versions
    #[command(subcommand, after_help = examples!("table data --coll shop --name orders"))]
    Table(table::Command),
    /// Query tables, all at one consistent moment
    #[command(after_help = examples!(
        r#"sql "SELECT country, sum(amount) FROM shop.orders GROUP BY country""#,
        "sql - --at 2031-02-03T04:05:06Z --file report.csv < report.sql",
    ))]
    Sql(sql::Command),
    /// Draw the functions and the tables between them
    #[command(after_help = examples!("graph --coll shop", "graph --format dot > graph.dot"))]
    Graph(graph::Command),
    /// The processes that read streams and run functions
    #[command(subcommand, after_help = examples!("worker list"))]
    Worker(server::WorkerCommand),
    /// Print a script that completes commands and flags
    #[command(after_help = examples!("completion bash > ~/.local/share/bash-completion/completions/tdk"))]
    Completion {
        /// The shell that will run it
        shell: Shell,
    },
}

impl Command {
    pub(crate) async fn run(self, session: &Session) -> Outcome {
        match self {
            Self::Init(command) => command.run(session)?,
            Self::Login => login::login(session).await?,
            Self::Logout => login::logout(session)?,
            Self::Status => server::status(session).await?,
            Self::Console => server::console(session).await?,
            Self::Resume => server::resume(session).await?,
            Self::Token(command) => command.run(session).await?,
            Self::Collection(command) => command.run(session).await?,
            Self::Connection(command) => command.run(session).await?,
            Self::Function(command) => command.run(session).await?,
            Self::Stream(command) => command.run(session).await?,
            Self::Plan(command) => command.run(session).await?,
            Self::Table(command) => command.run(session).await?,
            Self::Sql(command) => command.run(session).await?,
            Self::Graph(command) => command.run(session).await?,
            Self::Worker(command) => command.run(session).await?,
            Self::Completion { shell } => completion(session, shell)?,
        }
        Ok(())
    }
}

fn completion(session: &Session, shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tdk", &mut script);
    let script = String::from_utf8_lossy(&script);
    session.out.either(&script, &json!({"text": script}))
}
