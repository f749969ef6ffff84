//! What a decorator declares.

use std::collections::BTreeSet;

use serde_json::Value;
use tabletide_catalog::Declared;
use tabletide_catalog::cron::Schedule;
use tabletide_common::descriptor::{Descriptor, SlotsInfo, StreamSourceInfo};
use tabletide_common::limits::FUNCTION_TABLES;
use tabletide_common::selector::parse_reference;
use tabletide_common::{Code, Context, Name, Result, check_name};
use tabletide_proto::api::{
    ExternalSpec, FunctionKind, FunctionSpec, OutputMode, OutputSpec, StreamSpec, trigger_spec,
};
use tabletide_proto::stored::{
    Cron, Definition, External, Input, Lenders, Mode, ModeKind, Output, RunOptions,
    StreamDefinition,
};

use super::{Descriptors, Packed, batch_rules};

impl Descriptors {
    pub(crate) fn declare(
        &self,
        collection: &str,
        spec: FunctionSpec,
        bundle: &Packed,
        options: RunOptions,
        warnings: &mut Vec<String>,
    ) -> Result<Declared> {
        check_name("function", &spec.name)?;
        let name = Name::new(collection, &spec.name);
        let definition = self.define(collection, spec, bundle, warnings);
        let definition = Definition { options, ..definition.map_err(|error| error.about(&name))? };
        Ok(Declared { name, definition })
    }

    fn define(
        &self,
        collection: &str,
        spec: FunctionSpec,
        bundle: &Packed,
        warnings: &mut Vec<String>,
    ) -> Result<Definition> {
        if !bundle.holds(&spec.file) {
            return Err(invalid(format!("its file {:?} is not in the bundle", spec.file)));
        }
        let mut definition = Definition {
            file: spec.file.clone(),
            code_hash: bundle.code_hash.clone(),
            inputs: inputs(collection, &spec)?,
            outputs: outputs(collection, &spec)?,
            ..Definition::default()
        };
        let trigger = spec.trigger.clone().and_then(|trigger| trigger.kind);
        let takes_inputs = !definition.inputs.is_empty();
        let has_outputs = !definition.outputs.is_empty();
        match (spec.kind(), spec.stream, spec.source, spec.destination) {
            (FunctionKind::Transformer, None, None, None) => {}
            (FunctionKind::StreamPublisher, Some(stream), None, None) => {
                if trigger.is_some() || takes_inputs {
                    return Err(invalid("a stream publisher has no inputs and no trigger"));
                }
                definition.stream = Some(self.define_stream(stream, warnings)?);
            }
            (FunctionKind::Publisher, None, Some(source), None) if !takes_inputs => {
                let check = Descriptor::check_source;
                definition.source = Some(self.define_external(source, check, warnings)?);
            }
            (FunctionKind::Subscriber, None, None, Some(destination)) if !has_outputs => {
                let check = Descriptor::check_destination;
                definition.destination =
                    Some(self.define_external(destination, check, warnings)?);
            }
            _ => {
                return Err(invalid(
                    "it must be a transformer, a publisher with a source and no inputs, or a \
                     subscriber with a destination and no outputs",
                ));
            }
        }
        if definition.destination.is_none() && spec.outputs.is_empty() {
            return Err(invalid("output_tables is empty"));
        }
        set_trigger(&mut definition, collection, trigger)?;
        Ok(definition)
    }

    fn define_external(
        &self,
        spec: ExternalSpec,
        check: fn(&(dyn Descriptor + 'static), &str, &Value) -> Result<SlotsInfo>,
        warnings: &mut Vec<String>,
    ) -> Result<External> {
        let ExternalSpec { r#type: class, settings_json, .. } = spec;
        let (descriptor, settings) = self.read_settings(&class, &settings_json)?;
        let info = check(descriptor, &class, &settings)?;
        check_count("slots", info.slots.len())?;
        warnings.extend(info.warnings);
        let system = descriptor.system().to_owned();
        Ok(External {
            system,
            class,
            settings_json,
            slots: info.slots,
            appends: info.appends,
            merges: info.merges,
        })
    }

    fn define_stream(
        &self,
        spec: StreamSpec,
        warnings: &mut Vec<String>,
    ) -> Result<StreamDefinition> {
        let batch = batch_rules::check(spec.batch.unwrap_or_default())?;
        let (system, info) = self.describe_source(&spec.source, &spec.settings_json)?;
        check_count("slots", info.slots.len())?;
        warnings.extend(info.warnings);
        Ok(StreamDefinition {
            system: system.to_owned(),
            source: spec.source,
            settings_json: spec.settings_json,
            slots: info.slots,
            position_scope: info.position_scope,
            batch,
            frame_per_schema: info.frame_per_schema,
            lenders: info.lenders.map(|collections| Lenders { collections }),
            finite_scope: info.finite_scope,
        })
    }

    /// A stream source's system, and what its settings mean.
    pub(crate) fn describe_source(
        &self,
        class: &str,
        settings_json: &str,
    ) -> Result<(&'static str, StreamSourceInfo)> {
        let (descriptor, settings) = self.read_settings(class, settings_json)?;
        Ok((descriptor.system(), descriptor.check_stream_source(class, &settings)?))
    }

    fn read_settings(
        &self,
        class: &str,
        json: &str,
    ) -> Result<(&(dyn Descriptor + 'static), Value)> {
        let descriptor = self.0.iter().find(|descriptor| descriptor.classes().contains(&class));
        let descriptor = descriptor.ok_or_else(|| {
            invalid(format!("this server has no source or destination named {class:?}"))
        })?;
        let settings = serde_json::from_str(json)
            .context(Code::InvalidFunction, format!("the settings of {class} are not JSON"))?;
        Ok((descriptor.as_ref(), settings))
    }
}

fn inputs(collection: &str, spec: &FunctionSpec) -> Result<Vec<Input>> {
    check_count("inputs", spec.inputs.len())?;
    let input = |text: &String| {
        let (table, selector) = parse_reference(text, collection)?;
        Ok(Input { table, selector: selector.to_string() })
    };
    spec.inputs.iter().map(input).collect()
}

fn outputs(collection: &str, spec: &FunctionSpec) -> Result<Vec<Output>> {
    check_count("outputs", spec.outputs.len() + spec.action_outputs.len())?;
    let returned = spec.outputs.iter().map(|output| (output, false));
    let by_actions = spec.action_outputs.iter().map(|output| (output, true));
    let mut seen = BTreeSet::new();
    let output = |(output, by_action): (&OutputSpec, bool)| {
        let table = &output.table;
        check_name("table", table)?;
        if !seen.insert(table.clone()) {
            return Err(invalid(format!("it writes {table} twice")));
        }
        Ok(Output { table: Name::new(collection, table), by_action, mode: mode(output)? })
    };
    returned.chain(by_actions).map(output).collect()
}

fn mode(OutputSpec { table, mode, keys }: &OutputSpec) -> Result<Mode> {
    let kind = match OutputMode::try_from(*mode) {
        Ok(OutputMode::Unspecified) => ModeKind::Replace,
        Ok(OutputMode::Append) => ModeKind::Append,
        Ok(OutputMode::Merge) => ModeKind::Merge,
        Err(_) => {
            return Err(invalid(format!("{table} has a mode that this server does not know")));
        }
    };
    if keys.is_empty() == (kind == ModeKind::Merge) {
        return Err(invalid(format!("{table} must have keys if it is a Merge, and only then")));
    }
    let mut seen = BTreeSet::new();
    match keys.iter().find(|key| key.starts_with("@td.cdc.") || !seen.insert(*key)) {
        Some(key) => {
            Err(invalid(format!("the key {key:?} of {table} is repeated, or a change column")))
        }
        None => Ok(Mode { kind: kind.into(), keys: keys.clone() }),
    }
}

fn set_trigger(
    definition: &mut Definition,
    collection: &str,
    trigger: Option<trigger_spec::Kind>,
) -> Result<()> {
    let tables: BTreeSet<Name> = match trigger {
        Some(trigger_spec::Kind::Cron(cron)) => {
            let timezone = if cron.timezone.is_empty() { "UTC".to_owned() } else { cron.timezone };
            Schedule::parse(definition.cron.insert(Cron { mask: cron.mask, timezone }))?;
            BTreeSet::new()
        }
        Some(trigger_spec::Kind::Tables(trigger)) => {
            check_count("trigger tables", trigger.tables.len())?;
            trigger
                .tables
                .iter()
                .map(|table| Name::parse_table(table, collection))
                .collect::<Result<_>>()?
        }
        None => {
            let inputs = definition.inputs.iter().map(|input| &input.table);
            inputs
                .filter(|input| definition.output_tables().all(|own| own != *input))
                .cloned()
                .collect()
        }
    };
    definition.trigger_tables = tables.into_iter().collect();
    Ok(())
}

fn check_count(what: &str, count: usize) -> Result<()> {
    if count <= FUNCTION_TABLES {
        return Ok(());
    }
    Err(Code::TooLarge
        .because(format!("it has {count} {what}, and the limit is {FUNCTION_TABLES}"))
        .fix("Split it into several functions."))
}

fn invalid(cause: impl Into<String>) -> tabletide_common::Error {
    Code::InvalidFunction.because(cause)
}
