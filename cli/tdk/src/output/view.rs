//! The API's messages as the JSON that `tdk` prints. A field that is unset is null, never absent.

use chrono::{DateTime, SecondsFormat};
use prost_types::Timestamp;
use serde_json::{Value, json};
use tabletide_proto::api::trigger_spec::Kind;
use tabletide_proto::api::*;

pub(crate) trait View {
    fn view(&self) -> Value;
}

/// `CODE: cause`, then the way out, then the user's traceback.
pub(crate) fn failure_text(failure: &Failure) -> String {
    let first = format!("{}: {}", failure.code, failure.cause);
    let parts = [&first, &failure.fix, &failure.traceback].map(|part| part.trim_end());
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

/// `queued` for `PLAN_STATUS_QUEUED`: the enum's name is the first two words.
pub(crate) fn label(proto_name: &str) -> String {
    proto_name.splitn(3, '_').last().unwrap_or_default().to_ascii_lowercase()
}

fn mode_label(mode: OutputMode) -> &'static str {
    match mode {
        OutputMode::Unspecified => "replace",
        OutputMode::Append => "append",
        OutputMode::Merge => "merge",
    }
}

/// The mode of each output, by table.
pub(crate) fn modes(outputs: &[OutputSpec]) -> Value {
    outputs.iter().map(|output| (&output.table, mode_label(output.mode()))).collect()
}

/// The keys of each output that has some, by table.
pub(crate) fn keys(outputs: &[OutputSpec]) -> Value {
    let keyed = outputs.iter().filter(|output| !output.keys.is_empty());
    keyed.map(|output| (&output.table, output.keys.clone())).collect()
}

fn embedded(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| json!({}))
}

impl<T: View> View for Option<T> {
    fn view(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::view)
    }
}

impl<T: View> View for Vec<T> {
    fn view(&self) -> Value {
        self.iter().map(T::view).collect()
    }
}

macro_rules! views {
    ($($type:ty: |$it:ident| $view:expr;)*) => {$(
        impl View for $type {
            fn view(&self) -> Value {
                let $it = self;
                $view
            }
        }
    )*};
}

views! {
    Timestamp: |time| {
        let time = DateTime::from_timestamp(time.seconds, time.nanos.unsigned_abs());
        time.map(|time| time.to_rfc3339_opts(SecondsFormat::Micros, true)).into()
    };
    Failure: |failure| failure_text(failure).into();
    TableVersionRef: |it| json!({"table": it.table, "version": it.version});
    GetStatusResponse: |status| json!({
        "version": status.version,
        "leader": status.leader,
        "paused": status.paused,
        "started_at": status.started_at.view(),
        "collections": status.collections,
        "functions": status.functions,
        "tables": status.tables,
        "streams": status.streams,
        "workers": status.workers,
        "active_plans": status.active_plans,
    });
    Worker: |worker| json!({
        "name": worker.name,
        "slots": worker.slots,
        "runs": worker.runs,
        "streams": worker.streams,
        "draining": worker.draining,
        "connected_at": worker.connected_at.view(),
    });
    Token: |token| json!({
        "name": token.name,
        "role": token.role().as_str_name().trim_start_matches("ROLE_").to_ascii_lowercase(),
        "created_at": token.created_at.view(),
    });
    Collection: |collection| json!({
        "name": collection.name,
        "connection": collection.connection.view(),
        "functions": collection.functions,
        "tables": collection.tables,
        "created_at": collection.created_at.view(),
    });
    Connection: |it| json!({"type": it.r#type, "spec": embedded(&it.spec_json)});
    ConnectionCheck: |check| json!({
        "name": check.name,
        "ok": check.problem.is_none(),
        "error": check.problem.view(),
    });
    Function: |function| {
        let spec = function.spec.clone().unwrap_or_default();
        let outputs = [&spec.outputs[..], &spec.action_outputs].concat();
        json!({
            "collection": function.collection,
            "name": spec.name,
            "kind": label(spec.kind().as_str_name()),
            "enabled": function.enabled,
            "inputs": spec.inputs,
            "outputs": outputs.iter().map(|output| &output.table).collect::<Vec<_>>(),
            "modes": modes(&outputs),
            "keys": keys(&outputs),
            "trigger": spec.trigger.view(),
            "next_tick_at": function.next_tick_at.view(),
            "stream": spec.stream.view(),
            "source": spec.source.view(),
            "destination": spec.destination.view(),
            "file": spec.file,
            "code_hash": function.code_hash,
            "requirements": Some(&function.requirements).filter(|text| !text.is_empty()),
            "secrets": function.secret_names,
            "run_timeout_secs": function.timeout_secs,
            "run_memory_bytes": function.memory_bytes,
            "attributes": embedded(&function.attributes_json),
            "created_at": function.created_at.view(),
            "updated_at": function.updated_at.view(),
        })
    };
    TriggerSpec: |trigger| match &trigger.kind {
        Some(Kind::Tables(on)) => json!({"tables": on.tables}),
        Some(Kind::Cron(on)) => json!({"cron": {"mask": on.mask, "timezone": on.timezone}}),
        None => Value::Null,
    };
    ExternalSpec: |external| json!({
        "type": external.r#type,
        "slots": external.slots,
        "settings": embedded(&external.settings_json),
    });
    StreamSpec: |stream| json!({
        "source": stream.source,
        "settings": embedded(&stream.settings_json),
        "batch": stream.batch.view(),
    });
    BatchRules: |rules| json!({
        "batch_min_secs": rules.batch_min_secs,
        "batch_max_secs": rules.batch_max_secs,
        "batch_max_rows": rules.batch_max_rows,
        "batch_max_bytes": rules.batch_max_bytes,
        "batch_idle_secs": rules.batch_idle_secs,
        "flush_interval_mins": rules.flush_interval_mins,
        "low_latency": rules.low_latency,
    });
    Registration: |registration| {
        let mut function = registration.function.view();
        let change = registration.change().as_str_name().trim_start_matches("CHANGE_");
        function["change"] = change.to_ascii_lowercase().into();
        function
    };
    Stream: |stream| json!({
        "collection": stream.collection,
        "name": stream.name,
        "state": label(stream.state().as_str_name()),
        "worker": stream.worker,
        "position": stream.position,
        "pass": stream.pass,
        "pass_progress": stream.pass_progress,
        "lag": stream.lag,
        "retained_bytes": stream.retained_bytes,
        "rows_waiting": stream.rows_waiting,
        "batches_waiting": stream.batches_waiting,
        "failures": stream.failures,
        "retry_at": stream.retry_at.view(),
        "blocked_plan": stream.blocked_plan,
        "blocked_by": stream.blocked_by,
        "error": stream.error.view(),
        "warnings": stream.warnings,
    });
    Plan: |plan| json!({
        "id": plan.id,
        "status": label(plan.status().as_str_name()),
        "trigger": label(plan.trigger().as_str_name()),
        "function": plan.function,
        "created_at": plan.created_at.view(),
        "finished_at": plan.finished_at.view(),
        "runs": plan.runs.view(),
        "error": plan.error.view(),
        "retry_at": plan.retry_at.view(),
        "warnings": plan.warnings,
    });
    Run: |run| json!({
        "function": run.function,
        "status": label(run.status().as_str_name()),
        "reads": run.reads.view(),
        "writes": run.writes.view(),
        "started_at": run.started_at.view(),
        "finished_at": run.finished_at.view(),
        "worker": run.worker,
        "code_hash": run.code_hash,
        "error": run.error.view(),
    });
    GetPlanLogsResponse: |log| json!({"function": log.function, "text": log.text});
    Table: |table| json!({
        "collection": table.collection,
        "name": table.name,
        "writer": table.writer,
        "mode": mode_label(table.mode()),
        "keys": table.keys,
        "rows": table.head.as_ref().map_or(0, |head| head.rows),
        "head": table.head.view(),
        "oldest_version": table.oldest_version,
        "bytes_kept": table.bytes_kept,
        "retention": table.retention.unwrap_or_default().view(),
        "created_at": table.created_at.view(),
    });
    Retention: |it| json!({"keep_versions": it.keep_versions, "keep_days": it.keep_days});
    Version: |version| json!({
        "version": version.version,
        "plan": version.plan,
        "committed_at": version.committed_at.view(),
        "rows": version.rows,
        "bytes": version.bytes,
        "has_data": version.has_data,
    });
    Column: |column| json!({"name": column.name, "type": column.r#type});
    Origin: |origin| json!({
        "table": origin.table,
        "version": origin.version,
        "depth": origin.depth,
        "plan": origin.plan,
        "committed_at": origin.committed_at.view(),
        "function": origin.function,
        "code_hash": origin.code_hash,
        "reads": origin.reads.view(),
        "source_position": origin.source_position,
    });
}
