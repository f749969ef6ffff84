//! `tdk plan`.

use std::collections::HashMap;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use tabletide_common::Result;
use tabletide_proto::api::*;

use crate::client::{Client, Plans, present, request_id};
use crate::flags::Within;
use crate::interrupt;
use crate::output::{Output, View, warn};
use crate::session::Session;
use crate::stop::Outcome;
use crate::watch::{Waiting, get_plan, has_ended, show_plan, why_it_failed};

const LISTED: &[&str] = &["id", "status", "function", "created_at", "trigger", "error"];
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);
/// How much of a log's end must match to find the place again.
const ANCHOR_BYTES: usize = 256;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List plans
    #[command(after_help = examples!("plan list --status failed --fn shop/totals"))]
    List {
        /// Only plans with this status
        #[arg(long, value_parser = status_parser())]
        status: Option<PlanStatus>,
        /// Only plans with a run of this function
        #[arg(long = "fn", value_name = "[COLLECTION/]NAME")]
        function: Option<String>,
        #[command(flatten)]
        within: Within,
    },
    /// Show a plan and its runs
    #[command(after_help = examples!("plan get --plan 42"))]
    Get(Which),
    /// Print what a plan's functions printed
    #[command(after_help = examples!("plan logs --plan 42 --follow"))]
    Logs {
        #[command(flatten)]
        which: Which,
        /// Go on until the plan has ended
        #[arg(short, long)]
        follow: bool,
    },
    /// Run a failed or cancelled plan again with today's code, reusing the steps that still hold
    #[command(after_help = examples!("plan recover --plan 42"))]
    Recover {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Stop a plan's runs, and commit nothing
    #[command(after_help = examples!("plan cancel --plan 42"))]
    Cancel {
        #[command(flatten)]
        which: Which,
        /// Abandon the deliveries of a plan that has committed
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
pub(crate) struct Which {
    /// The plan's id
    #[arg(long, value_name = "ID")]
    plan: String,
}

fn status_parser() -> impl TypedValueParser<Value = PlanStatus> {
    PossibleValuesParser::new([
        "queued",
        "running",
        "delivering",
        "committed",
        "failed",
        "cancelled",
    ])
    .map(|word| PlanStatus::from_str_name(&format!("PLAN_STATUS_{}", word.to_uppercase())))
    .map(Option::unwrap_or_default)
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let (out, client, request_id) = (&session.out, session.connect().await?, request_id());
        match self {
            Self::List { status, function, within } => {
                let function = function.unwrap_or_default();
                let (collection, function) = match function.split_once('/') {
                    Some((collection, name)) => (collection.into(), name.into()),
                    None => (within.collection(), function),
                };
                let (status, max_results) = (status.unwrap_or_default().into(), session.max_result);
                let request = ListPlansRequest { status, collection, function, max_results };
                let list = client.call(Plans::list_plans, request).await?;
                out.list(&list.plans, LISTED, list.more)?;
            }
            Self::Get(Which { plan }) => {
                let plan = get_plan(&client, &plan).await?;
                show_plan(out, &plan)?;
                if out.is_for_people() && plan.error.is_some() {
                    out.text(&format!("\n{}\n", why_it_failed(&plan)))?;
                }
            }
            Self::Logs { which, follow } => print_logs(&client, out, &which.plan, follow).await?,
            Self::Recover { which: Which { plan }, waiting } => {
                let request = RecoverPlanRequest { request_id, plan: plan.clone() };
                client.call(Plans::recover_plan, request).await?;
                waiting.see_through(&client, out, &plan).await?;
            }
            Self::Cancel { which: Which { plan }, yes } => {
                let request = CancelPlanRequest { request_id, plan, abandon: yes };
                let plan = present(client.call(Plans::cancel_plan, request).await?.plan)?;
                show_plan(out, &plan)?;
                plan.warnings.iter().for_each(warn);
            }
        }
        Ok(())
    }
}

/// A program gets one document, so with `follow` it gets that when the plan has ended.
async fn print_logs(client: &Client, out: &Output, plan: &str, follow: bool) -> Result<()> {
    if follow {
        let stop = format!("`tdk plan cancel --plan {plan}`");
        interrupt::would_say(format!("Plan {plan} goes on. Stop it with {stop}."));
    }
    let mut transcript = Transcript::default();
    while !out.is_closed() {
        // Asked first, so that the logs that follow a plan's end are complete.
        let is_last = !follow || has_ended(&get_plan(client, plan).await?);
        if out.is_for_people() {
            for log in fetch_logs(client, plan).await? {
                out.text(&transcript.advance(log))?;
            }
        } else if is_last {
            out.one(&fetch_logs(client, plan).await?.view())?;
        }
        if is_last {
            break;
        }
        tokio::time::sleep(FOLLOW_INTERVAL).await;
    }
    out.text(transcript.end_line())
}

async fn fetch_logs(client: &Client, plan: &str) -> Result<Vec<GetPlanLogsResponse>> {
    let attempt = async || {
        let request = GetPlanLogsRequest { plan: plan.into() };
        let mut messages = client.call_once(Plans::get_plan_logs, request).await?;
        let mut logs = Vec::new();
        while let Some(log) = client.next(&mut messages).await? {
            logs.push(log);
        }
        Ok(logs)
    };
    client.retrying(attempt).await
}

/// Turns snapshots of several growing logs into one text, with a title where the function changes.
#[derive(Default)]
struct Transcript {
    shown: HashMap<String, String>,
    speaker: String,
    mid_line: bool,
}

impl Transcript {
    fn advance(&mut self, GetPlanLogsResponse { function, text }: GetPlanLogsResponse) -> String {
        let mut news =
            unseen(self.shown.get(&function).map_or("", String::as_str), &text).to_owned();
        if !news.is_empty() {
            if self.speaker != function {
                news.insert_str(0, &format!("{}==> {function} <==\n", self.end_line()));
                self.speaker.clone_from(&function);
            }
            self.mid_line = !news.ends_with('\n');
        }
        self.shown.insert(function, text);
        news
    }

    fn end_line(&self) -> &'static str {
        if self.mid_line { "\n" } else { "" }
    }
}

/// What `now` adds to `shown`. A long log loses its middle, so it does not always just grow.
fn unseen<'a>(shown: &str, now: &'a str) -> &'a str {
    let common = shown.bytes().zip(now.bytes()).take_while(|(a, b)| a == b).count();
    let changed = &now[now.floor_char_boundary(common)..];
    if common == shown.len() {
        return changed;
    }
    let anchor = &shown[shown.floor_char_boundary(shown.len().saturating_sub(ANCHOR_BYTES))..];
    changed.rsplit_once(anchor).map_or(changed, |(_, after)| after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn following_prints_each_piece_once() {
        let mut transcript = Transcript::default();
        let snapshots = [("c/a", "1\n"), ("c/a", "1\n2"), ("c/b", "x\n"), ("c/a", "1\n2")];
        let printed = snapshots.map(|(function, text)| {
            transcript.advance(GetPlanLogsResponse { function: function.into(), text: text.into() })
        });
        assert_eq!(printed.concat(), "==> c/a <==\n1\n2\n==> c/b <==\nx\n");
    }

    #[test]
    fn following_finds_its_place_in_a_log_that_lost_its_middle() {
        let lines =
            |numbers: std::ops::Range<u32>| numbers.map(|n| format!("{n}\n")).collect::<String>();
        let log = |tail| format!("start\n[cut]\n{}", lines(tail));
        assert_eq!(unseen(&log(100..400), &log(200..500)), lines(400..500));
        assert_eq!(unseen(&log(100..400), &log(600..900)), lines(600..900));
    }
}
