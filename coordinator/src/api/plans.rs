use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tabletide_catalog::{Command, no_plan};
use tabletide_common::ids::PlanId;
use tabletide_common::{Result, layout};
use tabletide_proto::api::plan_service_server::PlanService;
use tabletide_proto::api::*;
use tabletide_proto::stored;
use tonic::{Request, Response, Status};

use super::{Api, Page, Reply, scope, time};

/// How often a watcher is shown progress. A plan's end is sent at once.
const PROGRESS_EVERY: Duration = Duration::from_millis(250);
/// Each showing has every run, so a large plan is shown less often.
const PROGRESS_PER_RUN: Duration = Duration::from_millis(1);

#[tonic::async_trait]
impl PlanService for Api {
    type WatchPlanStream = BoxStream<'static, Result<WatchPlanResponse, Status>>;
    type GetPlanLogsStream = BoxStream<'static, Result<GetPlanLogsResponse, Status>>;

    async fn list_plans(&self, request: Request<ListPlansRequest>) -> Reply<ListPlansResponse> {
        let request = request.into_inner();
        let status = match request.status() {
            PlanStatus::Unspecified => None,
            PlanStatus::Queued => Some(stored::PlanStatus::Queued),
            PlanStatus::Running => Some(stored::PlanStatus::Running),
            PlanStatus::Delivering => Some(stored::PlanStatus::Delivering),
            PlanStatus::Committed => Some(stored::PlanStatus::Committed),
            PlanStatus::Failed => Some(stored::PlanStatus::Failed),
            PlanStatus::Cancelled => Some(stored::PlanStatus::Cancelled),
        };
        let collection = request.collection.clone();
        let history = self
            .handle
            .read(move |catalog| scope(catalog, &collection).map(|_| catalog.plan_history()));
        let matches = |filter: &str, name: &str| filter.is_empty() || filter == name;
        let wanted = |plan: &stored::Plan| {
            plan.steps.iter().any(|stored::Step { function, .. }| {
                matches(&request.collection, &function.collection)
                    && matches(&request.function, &function.local)
            })
        };
        let page = Page::new(request.max_results);
        let plans = self.archive.plans(&history.await?, status, wanted, page.probe()).await?;
        let (plans, more) = page.cut(plans, |plan| view(&plan));
        Ok(Response::new(ListPlansResponse { plans, more }))
    }

    async fn get_plan(&self, request: Request<GetPlanRequest>) -> Reply<GetPlanResponse> {
        let plan = self.find_plan(&request.into_inner().plan).await?;
        Ok(Response::new(GetPlanResponse { plan: Some(view(&plan)) }))
    }

    async fn watch_plan(&self, request: Request<WatchPlanRequest>) -> Reply<Self::WatchPlanStream> {
        let first = self.find_plan(&request.into_inner().plan).await?;
        let (id, api) = (first.id, self.clone());
        let first = view(&first);
        let later =
            stream::try_unfold(first.clone(), move |shown| next_view(api.clone(), id, shown));
        let plans = stream::iter([Ok(first)]).chain(later);
        Ok(Response::new(
            plans.map_ok(|plan| WatchPlanResponse { plan: Some(plan) }).err_into().boxed(),
        ))
    }

    async fn get_plan_logs(
        &self,
        request: Request<GetPlanLogsRequest>,
    ) -> Reply<Self::GetPlanLogsStream> {
        let plan = self.find_plan(&request.into_inner().plan).await?;
        let log_of = |step: &stored::Step| {
            Some((step.function.to_string(), layout::run_log(plan.id, step.run.as_ref()?.attempt)))
        };
        let (logs, store): (Vec<_>, _) =
            (plan.steps.iter().filter_map(log_of).collect(), self.store.clone());
        let responses = stream::iter(logs).map(Ok).try_filter_map(move |(function, path)| {
            let store = store.clone();
            async move {
                let text =
                    store.get(&path).await?.map(|log| String::from_utf8_lossy(&log).into_owned());
                Ok(text.map(|text| GetPlanLogsResponse { function, text }))
            }
        });
        Ok(Response::new(responses.boxed()))
    }

    async fn recover_plan(
        &self,
        request: Request<RecoverPlanRequest>,
    ) -> Reply<RecoverPlanResponse> {
        let RecoverPlanRequest { request_id, plan } = request.into_inner();
        self.handle.execute(Command::Recover(plan_id(&plan)?), request_id).await?;
        Ok(Response::new(RecoverPlanResponse {}))
    }

    async fn cancel_plan(&self, request: Request<CancelPlanRequest>) -> Reply<CancelPlanResponse> {
        let CancelPlanRequest { request_id, plan, abandon } = request.into_inner();
        self.handle.execute(Command::Cancel { plan: plan_id(&plan)?, abandon }, request_id).await?;
        let plan = self.find_plan(&plan).await?;
        Ok(Response::new(CancelPlanResponse { plan: Some(view(&plan)) }))
    }
}

impl Api {
    pub(super) async fn find_plan(&self, id: &str) -> Result<Arc<stored::Plan>> {
        self.plan(plan_id(id)?).await
    }

    async fn plan(&self, id: PlanId) -> Result<Arc<stored::Plan>> {
        let history = self.handle.read(|catalog| Ok(catalog.plan_history())).await?;
        self.archive.plan(&history, id).await
    }
}

fn plan_id(text: &str) -> Result<PlanId> {
    text.parse().map(PlanId).map_err(|_| no_plan(format_args!("{text:?}")))
}

/// The plan when it next differs from what was `shown`, twice: to send, and to remember.
async fn next_view(api: Api, id: PlanId, shown: Plan) -> Result<Option<(Plan, Plan)>> {
    let pause = PROGRESS_EVERY + PROGRESS_PER_RUN * shown.runs.len() as u32;
    while shown.finished_at.is_none() {
        let ended = api.handle.until(move |scheduler| match scheduler.catalog().plan(id) {
            Some(plan) => plan.has_ended().then(|| Some(view(plan))),
            None => Some(None),
        });
        let plan = match tokio::time::timeout(pause, ended).await.unwrap_or(Ok(None))? {
            Some(ended) => ended,
            None => view(&*api.plan(id).await?),
        };
        if plan != shown {
            return Ok(Some((plan.clone(), plan)));
        }
    }
    Ok(None)
}

fn view(plan: &stored::Plan) -> Plan {
    let status = match plan.status() {
        stored::PlanStatus::Queued => PlanStatus::Queued,
        stored::PlanStatus::Running => PlanStatus::Running,
        stored::PlanStatus::Delivering => PlanStatus::Delivering,
        stored::PlanStatus::Committed => PlanStatus::Committed,
        stored::PlanStatus::Failed => PlanStatus::Failed,
        stored::PlanStatus::Cancelled => PlanStatus::Cancelled,
    };
    let trigger = match plan.trigger.kind() {
        stored::TriggerKind::Manual => PlanTrigger::Manual,
        stored::TriggerKind::Cron => PlanTrigger::Cron,
        stored::TriggerKind::Stream => PlanTrigger::Stream,
        stored::TriggerKind::Backlog => PlanTrigger::Backlog,
    };
    let stuck = plan.deliveries.iter().find_map(|delivery| delivery.setback.as_ref());
    Plan {
        id: plan.id.to_string(),
        status: status.into(),
        trigger: trigger.into(),
        function: plan.trigger.function.to_string(),
        created_at: time(plan.created_at),
        finished_at: plan.finished_at.and_then(time),
        runs: plan.steps.iter().map(run_view).collect(),
        error: plan.failure.as_ref().or(stuck.map(|it| &it.failure)).cloned().map(Into::into),
        retry_at: stuck.and_then(|setback| time(setback.retry_at?)),
        warnings: plan.warnings.clone(),
    }
}

fn run_view(step: &stored::Step) -> Run {
    let status = match step.status() {
        stored::StepStatus::Waiting => RunStatus::Waiting,
        stored::StepStatus::Running => RunStatus::Running,
        stored::StepStatus::Succeeded => RunStatus::Succeeded,
        stored::StepStatus::Reused => RunStatus::Reused,
        stored::StepStatus::Skipped => RunStatus::Skipped,
        stored::StepStatus::Failed => RunStatus::Failed,
        stored::StepStatus::Cancelled => RunStatus::Cancelled,
    };
    let run = step.run.as_ref();
    Run {
        function: step.function.to_string(),
        status: status.into(),
        reads: run.iter().flat_map(|run| &run.reads).map(Into::into).collect(),
        writes: step.writes.iter().map(Into::into).collect(),
        error: run.and_then(|run| run.failure.clone()).map(Into::into),
        started_at: run.and_then(|run| time(run.started_at)),
        finished_at: run.and_then(|run| run.finished_at).and_then(time),
        worker: run.map(|run| run.worker.clone()),
        code_hash: run.map(|run| run.code_hash.clone()),
    }
}
