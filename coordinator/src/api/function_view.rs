//! A stored function as the API shows it.

use tabletide_common::{Name, Result};
use tabletide_proto::api::*;
use tabletide_proto::stored;

use super::tables::mode_view;
use super::time;
use crate::scheduler::Scheduler;

pub(super) fn registration(
    scheduler: &Scheduler,
    registered: &stored::Registered,
) -> Result<Registration> {
    let change = match registered.change() {
        stored::Change::Created => Change::Created,
        stored::Change::Updated => Change::Updated,
        stored::Change::Unchanged => Change::Unchanged,
    };
    Ok(Registration {
        function: Some(named_view(scheduler, &registered.function)?),
        change: change.into(),
    })
}

pub(super) fn named_view(scheduler: &Scheduler, name: &Name) -> Result<Function> {
    Ok(view(scheduler, scheduler.catalog().function(name)?))
}

pub(super) fn view(scheduler: &Scheduler, function: &stored::Function) -> Function {
    let options = &function.definition.options;
    let attributes = Some(&*function.attributes).filter(|text| !text.is_empty());
    Function {
        collection: function.name.collection.clone(),
        spec: Some(spec_view(&function.name, &function.definition)),
        enabled: function.enabled,
        code_hash: function.definition.code_hash.clone(),
        requirements: options
            .requirements
            .as_ref()
            .map(|file| file.shown.clone())
            .unwrap_or_default(),
        secret_names: options.secrets.iter().flat_map(|secrets| secrets.names.clone()).collect(),
        timeout_secs: options.timeout_secs_or_default(),
        memory_bytes: options.memory_bytes,
        attributes_json: attributes.unwrap_or("{}").to_owned(),
        created_at: time(function.created_at),
        updated_at: time(function.updated_at),
        next_tick_at: scheduler.next_tick(&function.name).and_then(time),
    }
}

fn spec_view(name: &Name, definition: &stored::Definition) -> FunctionSpec {
    let input = |input: &stored::Input| match &*input.selector {
        "HEAD" => input.table.to_string(),
        selector => format!("{}@{selector}", input.table),
    };
    let output = |output: &stored::Output| OutputSpec {
        table: output.table.to_string(),
        mode: mode_view(&output.mode).into(),
        keys: output.mode.keys.clone(),
    };
    let outputs = |by_action| {
        let chosen = definition.outputs.iter().filter(|output| output.by_action == by_action);
        chosen.map(output).collect()
    };
    let trigger = match definition.cron.clone() {
        Some(stored::Cron { mask, timezone }) => {
            trigger_spec::Kind::Cron(CronTrigger { mask, timezone })
        }
        None => trigger_spec::Kind::Tables(TablesTrigger {
            tables: definition.trigger_tables.iter().map(Name::to_string).collect(),
        }),
    };
    let external = |external: &stored::External| ExternalSpec {
        r#type: external.class.clone(),
        settings_json: external.settings_json.clone(),
        slots: external.slots.clone(),
    };
    FunctionSpec {
        name: name.local.clone(),
        kind: definition.kind().into(),
        file: definition.file.clone(),
        inputs: definition.inputs.iter().map(input).collect(),
        outputs: outputs(false),
        action_outputs: outputs(true),
        trigger: definition.stream.is_none().then_some(TriggerSpec { kind: Some(trigger) }),
        source: definition.source.as_ref().map(external),
        destination: definition.destination.as_ref().map(external),
        stream: definition.stream.as_ref().map(stream_view),
    }
}

fn stream_view(stream: &stored::StreamDefinition) -> StreamSpec {
    let rules = stream.batch;
    let batch = BatchRules {
        batch_min_secs: Some(rules.min_secs),
        batch_max_secs: rules.max_secs,
        batch_max_rows: rules.max_rows.map(u64::cast_signed),
        batch_max_bytes: rules.max_bytes.map(u64::cast_signed),
        batch_idle_secs: rules.idle_secs,
        flush_interval_mins: None,
        low_latency: rules.low_latency,
    };
    StreamSpec {
        source: stream.source.clone(),
        settings_json: stream.settings_json.clone(),
        batch: Some(batch),
    }
}
