//! `tdk`, the command-line client. It knows the server through the public gRPC API alone.

mod client;
mod commands;
mod files;
mod flags;
mod interrupt;
mod output;
mod session;
mod stop;
mod transfer;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use tabletide_common::{Code, Context};

use crate::commands::Command;
use crate::session::Session;
use crate::stop::{Exit, Outcome};

/// Register functions with a Tabletide server, run them, and read their tables.
#[derive(Parser)]
#[command(
    name = "tdk",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  tdk init shop
  tdk collection create --name shop --conn-file shop/connection.yaml
  tdk fn register --coll shop --path shop/pipeline.py
  tdk fn trigger --coll shop --name load_orders
  tdk table data --coll shop --name orders

Exit codes: 0 success, 1 error, 2 usage, 7 the wait timed out, 8 the plan failed."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    session: Session,
}

pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|refusal| {
        // It quotes the command line, which a script may have filled with data.
        let text = refusal.to_string();
        let is_plain = |word: OsString| {
            let word = word.to_string_lossy();
            output::printable(&word) == word
        };
        if !refusal.use_stderr() || std::env::args_os().all(is_plain) {
            refusal.exit();
        }
        output::note(text);
        std::process::exit(Exit::Usage as i32);
    });
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(stop) => stop.report(),
    }
}

fn run(Cli { command, session }: Cli) -> Outcome {
    // The second thread answers pings and Ctrl-C while this one is blocked, as on a full pipe.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.context(Code::Internal, "cannot start")?;
    let outcome = runtime.block_on(command.run(&session));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        Cli::command().debug_assert();
        let mut commands = vec![("tdk".to_owned(), Cli::command())];
        while let Some((path, command)) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  ")).collect();
            assert!(examples.iter().any(|example| example.contains(&path)), "{path}");
            for example in examples {
                // Every second piece is in quotes, and so one word.
                let pieces = example.split('"').enumerate();
                let words = pieces.flat_map(|(at, piece)| match at % 2 {
                    0 => piece.split_whitespace().collect(),
                    _ => vec![piece],
                });
                let words = words.take_while(|word| !matches!(*word, "<" | ">"));
                assert!(Cli::try_parse_from(words).is_ok(), "{example}");
            }
            let children = command.get_subcommands();
            commands.extend(children.map(|x| (format!("{path} {}", x.get_name()), x.clone())));
        }
    }
}
