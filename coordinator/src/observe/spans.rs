//! The spans of plans and runs. A worker hangs its own under them.

use tabletide_common::ids::Attempt;
use tabletide_proto::stored::TriggerKind;
use tabletide_telemetry::trace::PastSpan;

use super::plans::{EndedRun, EndedTry, Start};

/// The catalog keeps when a plan was pinned, so the next leader comes to the same key.
pub(super) fn try_key(start: Start) -> String {
    format!("try {}", start.pinned_at.unwrap_or(start.queued_at).0)
}

pub(super) fn run_key(attempt: Attempt) -> String {
    format!("run {attempt}")
}

pub(super) fn record_try(EndedTry { what, trace, ending, at }: &EndedTry) {
    let Some(trace) = trace else { return };
    let key = try_key(what.start);
    if let Some(pinned_at) = what.start.pinned_at.filter(|it| *it > what.start.queued_at) {
        trace.record(PastSpan {
            key: format!("queue of {key}"),
            parent: Some(key.clone()),
            name: "queue".to_owned(),
            start: what.start.queued_at,
            end: pinned_at,
            attributes: Vec::new(),
            failure: None,
        });
    }
    let trigger = match what.trigger {
        TriggerKind::Manual => "manual",
        TriggerKind::Cron => "cron",
        TriggerKind::Stream => "stream",
        TriggerKind::Backlog => "backlog",
    };
    let mut attributes = vec![
        ("plan", what.plan.to_string()),
        ("function", what.function.to_string()),
        ("trigger", trigger.to_owned()),
        ("outcome", ending.as_str().to_owned()),
    ];
    attributes.extend(what.batch.map(|batch| ("batch", batch.to_string())));
    trace.record(PastSpan {
        key,
        parent: None,
        name: format!("plan {}", what.function),
        start: what.start.queued_at,
        end: *at,
        attributes,
        failure: ending.failure(),
    });
}

pub(super) fn record_run(run: &EndedRun) {
    let Some(trace) = run.trace else { return };
    trace.record(PastSpan {
        key: run_key(run.what.attempt),
        parent: Some(try_key(run.within)),
        name: format!("run {}", run.function),
        start: run.what.started_at,
        end: run.at,
        attributes: vec![
            ("plan", run.plan.to_string()),
            ("function", run.function.to_string()),
            ("attempt", run.what.attempt.to_string()),
            ("worker", run.what.worker.clone()),
            ("outcome", run.ending.as_str().to_owned()),
        ],
        failure: run.ending.failure(),
    });
}
