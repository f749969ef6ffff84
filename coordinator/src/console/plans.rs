use axum::Json;
use axum::extract::{Query, State};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tabletide_common::Timestamp;
use tabletide_common::ids::PlanId;
use tabletide_proto::api::plan_service_server::PlanService;
use tabletide_proto::api::{GetPlanLogsRequest, GetPlanRequest, ListPlansRequest, PlanStatus};
use tonic::Request;

use super::answer::{Answer, to_json};
use super::{Asked, Console};

/// Each plan's `runs` is only their number.
pub(super) async fn list(
    State(Console { api, .. }): State<Console>,
    Query(asked): Query<Asked>,
) -> Answer {
    let status = PlanStatus::from_str_name(&format!("PLAN_STATUS_{}", asked.status.to_uppercase()));
    let request = ListPlansRequest {
        status: status.unwrap_or_default().into(),
        collection: asked.collection,
        function: asked.name,
        max_results: asked.limit,
    };
    let listed = api.list_plans(Request::new(request)).await?.into_inner();
    let mut plans = Vec::new();
    for mut plan in listed.plans {
        let runs = std::mem::take(&mut plan.runs).len();
        let mut plan = to_json(&plan)?;
        plan["runs"] = json!(runs);
        plans.push(plan);
    }
    Ok(Json(json!({ "plans": plans, "more": listed.more })))
}

pub(super) async fn one(
    State(Console { api, .. }): State<Console>,
    Query(asked): Query<Asked>,
) -> Answer {
    let id = asked.plan.parse().map(PlanId).ok();
    let request = GetPlanRequest { plan: asked.plan };
    let mut answer = to_json(api.get_plan(Request::new(request)).await?.get_ref())?;
    let recoverable = api.handle.read(move |catalog| {
        let plan = id.and_then(|id| catalog.plan(id));
        Ok(plan.is_some_and(|plan| catalog.check_recoverable(plan, Timestamp::now()).is_ok()))
    });
    answer["recoverable"] = Value::Bool(recoverable.await?);
    Ok(Json(answer))
}

pub(super) async fn logs(
    State(Console { api, .. }): State<Console>,
    Query(asked): Query<Asked>,
) -> Answer {
    let request = GetPlanLogsRequest { plan: asked.plan };
    let mut replies = api.get_plan_logs(Request::new(request)).await?.into_inner();
    let mut logs = Vec::new();
    while let Some(log) = replies.try_next().await? {
        logs.push(to_json(&log)?);
    }
    Ok(Json(Value::Array(logs)))
}
