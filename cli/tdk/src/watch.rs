//! Waits for a plan that a command has just started, and says how it ended.

use clap::Args;
use tabletide_common::{Code, Result};
use tabletide_proto::api::{GetPlanRequest, Plan, PlanStatus, RunStatus, WatchPlanRequest};

use crate::client::{Client, Plans, present};
use crate::flags::Patience;
use crate::interrupt;
use crate::output::{Output, Progress, View, failure_text, label, warn};
use crate::stop::{Exit, Outcome};

const RUN_COLUMNS: &[&str] = &["function", "status", "reads", "writes"];

#[derive(Args)]
pub(crate) struct Waiting {
    /// Print the plan at once instead of waiting for its end
    #[arg(long, conflicts_with = "timeout")]
    detach: bool,
    #[command(flatten)]
    patience: Patience,
}

impl Waiting {
    pub(crate) async fn see_through(&self, client: &Client, out: &Output, id: &str) -> Outcome {
        if self.detach {
            return Ok(show_plan(out, &get_plan(client, id).await?)?);
        }
        interrupt::would_say(goes_on(id));
        let mut latest = None;
        let waited = self.patience.bound(watch(client, id, &mut latest)).await;
        let gave_up_after = match waited {
            Ok(watched) => {
                watched.map(|()| None).map_err(|error| error.about(format!("plan {id}")))?
            }
            Err(limit) => Some(limit),
        };
        let plan = match latest {
            Some(plan) => plan,
            None => get_plan(client, id).await?,
        };
        show_plan(out, &plan)?;
        match gave_up_after {
            _ if plan.status() == PlanStatus::Committed => Ok(()),
            Some(limit) if !has_ended(&plan) => {
                let status = label(plan.status().as_str_name());
                let error = Code::Timeout
                    .because(format!("plan {id} is still {status} after {limit}"))
                    .fix(goes_on(id));
                Err(Exit::TimedOut.with(error))
            }
            _ => Err(Exit::PlanFailed.with(format!(
                "{}\nPlan {id} committed nothing. See what it printed with \
                 `tdk plan logs --plan {id}`, and run it again with `tdk plan recover --plan {id}`.",
                why_it_failed(&plan)
            ))),
        }
    }
}

fn goes_on(id: &str) -> String {
    format!(
        "Plan {id} goes on. Follow it with `tdk plan logs --plan {id} --follow`, \
         or stop it with `tdk plan cancel --plan {id}`."
    )
}

pub(crate) async fn get_plan(client: &Client, id: &str) -> Result<Plan> {
    present(client.call(Plans::get_plan, GetPlanRequest { plan: id.into() }).await?.plan)
}

pub(crate) fn show_plan(out: &Output, plan: &Plan) -> Result<()> {
    if !out.is_for_people() {
        return out.one(&plan.view());
    }
    out.fields(&plan.view(), &["runs", "error"])?;
    out.text("\n")?;
    out.list(&plan.runs, RUN_COLUMNS, false)
}

pub(crate) fn has_ended(plan: &Plan) -> bool {
    matches!(plan.status(), PlanStatus::Committed | PlanStatus::Failed | PlanStatus::Cancelled)
}

/// The plan's error, with the traceback of the run that raised.
pub(crate) fn why_it_failed(plan: &Plan) -> String {
    let failed = plan.runs.iter().filter(|run| run.status() == RunStatus::Failed);
    let mut of_runs = failed.filter_map(|run| run.error.as_ref());
    let Some(mut error) = plan.error.clone().or_else(|| of_runs.clone().next().cloned()) else {
        return Code::Cancelled.because(format!("plan {} was cancelled", plan.id)).to_string();
    };
    if error.traceback.is_empty()
        && let Some(raised) = of_runs.find(|run| run.code == error.code)
    {
        error.traceback.clone_from(&raised.traceback);
    }
    failure_text(&error)
}

/// Keeps `latest` current until the plan has ended.
async fn watch(client: &Client, id: &str, latest: &mut Option<Plan>) -> Result<()> {
    let progress = Progress::start();
    let attempt = async || {
        let request = WatchPlanRequest { plan: id.into() };
        let mut updates = client.call_once(Plans::watch_plan, request).await?;
        while let Some(update) = client.next(&mut updates).await? {
            let shown = latest.take().and_then(|before| before.error);
            let plan = latest.insert(present(update.plan)?);
            if has_ended(plan) {
                return Ok(());
            }
            if let Some(error) = plan.error.as_ref().filter(|error| shown.as_ref() != Some(error)) {
                warn(format!(
                    "plan {id} has committed, and goes on trying to deliver. {}",
                    failure_text(error)
                ));
            }
            progress.say(how_far(plan));
        }
        Err(Code::Unavailable.because("the server stopped reporting"))
    };
    client.retrying(attempt).await
}

fn how_far(plan: &Plan) -> String {
    let open = [RunStatus::Waiting, RunStatus::Running];
    let done = plan.runs.iter().filter(|run| !open.contains(&run.status())).count();
    let running = plan.runs.iter().filter(|run| run.status() == RunStatus::Running);
    let now: String = running.map(|run| format!(", {}", run.function)).collect();
    let now = now.replacen(',', "; now", 1);
    let status = label(plan.status().as_str_name());
    format!("Plan {} is {status}: {done} of {} runs done{now}", plan.id, plan.runs.len())
}
