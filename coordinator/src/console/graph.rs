//! Functions: what each is joined to, and how its runs are going.

use std::collections::HashMap;

use axum::Json;
use axum::extract::{Query, State};
use serde::Serialize;
use serde_json::{Value, json};
use tabletide_catalog::PlanHistory;
use tabletide_common::Name;
use tabletide_proto::api::GetFunctionRequest;
use tabletide_proto::api::function_service_server::FunctionService;
use tabletide_proto::stored::{Function, Plan, PlanStatus, Step, StepStatus};
use tonic::Request;

use super::answer::{Answer, to_json};
use super::{Asked, Console, streams, tables};

/// What a function did last, or is doing.
#[derive(Serialize)]
pub(super) struct Activity {
    state: &'static str,
    plan: String,
}

pub(super) async fn all(State(Console { api, .. }): State<Console>) -> Answer {
    let read = api.handle.read(|catalog| {
        let wired = catalog.functions().map(|function| (function.name.clone(), wiring(function)));
        Ok((wired.collect::<Vec<_>>(), catalog.plan_history()))
    });
    let (wired, plans) = read.await?;
    let activities = activities(&plans);
    let functions = wired.into_iter().map(|(name, mut function)| {
        function["activity"] = json!(activities.get(&name));
        function
    });
    Ok(Json(json!({
        "functions": functions.collect::<Value>(),
        "tables": to_json(&tables::of(&api, "").await?)?["tables"],
        "streams": to_json(&streams::all(&api).await?)?["streams"],
    })))
}

pub(super) async fn function(
    State(Console { api, .. }): State<Console>,
    Query(asked): Query<Asked>,
) -> Answer {
    let subject = asked.subject();
    let request = GetFunctionRequest { collection: asked.collection, name: asked.name };
    let mut answer = to_json(api.get_function(Request::new(request)).await?.get_ref())?;
    let plans = api.handle.read(|catalog| Ok(catalog.plan_history())).await?;
    answer["activity"] = json!(activities(&plans).get(&subject));
    Ok(Json(answer))
}

fn wiring(Function { name, definition, enabled, .. }: &Function) -> Value {
    fn spelled<'a>(names: impl Iterator<Item = &'a Name>) -> Vec<String> {
        names.map(Name::to_string).collect()
    }
    let streamed = definition.stream.as_ref().map(|stream| &stream.slots);
    json!({
        "name": name.to_string(),
        "kind": definition.kind().as_str_name().trim_start_matches("FUNCTION_KIND_").to_lowercase(),
        "enabled": enabled,
        "inputs": spelled(definition.inputs.iter().map(|input| &input.table)),
        "triggers": spelled(definition.trigger_tables.iter()),
        "outputs": spelled(definition.output_tables()),
        "system": definition.system(),
        "slots": streamed.or(definition.external().map(|external| &external.slots)),
    })
}

/// From the plans in memory, which include every failed one that can still be recovered.
pub(super) fn activities(plans: &PlanHistory) -> HashMap<&Name, Activity> {
    let mut latest = HashMap::new();
    for plan in &plans.recent {
        for step in &plan.steps {
            let Some(state) = state_of(plan, step) else { continue };
            // A plan that waits its turn does not hide the one that it waits for.
            let busy =
                latest.get(&step.function).is_some_and(|(it, _): &(&Plan, _)| !it.has_ended());
            if !busy {
                latest.insert(&step.function, (plan.as_ref(), state));
            }
        }
    }
    let activity = |plan: &Plan, state| Activity { state, plan: plan.id.to_string() };
    latest.into_iter().map(|(name, (plan, state))| (name, activity(plan, state))).collect()
}

/// `None` if the step says nothing about its function, as when another one failed the plan.
fn state_of(plan: &Plan, step: &Step) -> Option<&'static str> {
    let delivery =
        plan.deliveries.iter().find(|it| it.subscribers().any(|name| *name == step.function));
    match (step.status(), delivery) {
        (StepStatus::Failed, _) => Some("failed"),
        (StepStatus::Skipped | StepStatus::Cancelled, _) => None,
        _ if matches!(plan.status(), PlanStatus::Failed | PlanStatus::Cancelled) => None,
        (StepStatus::Waiting, _) => Some("waiting"),
        (StepStatus::Running, _) => Some("running"),
        (_, Some(delivery)) if delivery.setback.is_some() => Some("backoff"),
        (_, Some(_)) => Some("delivering"),
        (StepStatus::Succeeded | StepStatus::Reused, None) => Some("succeeded"),
    }
}
