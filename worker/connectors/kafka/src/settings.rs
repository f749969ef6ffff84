//! The arguments of `KafkaStreamSrc`.

use serde::Deserialize;
use serde_json::{Map, Value};
use tabletide_common::{Code, Context, Error, Result};
use tabletide_connector::config::SourceConfig;

use crate::decode::{Format, Shape};
use crate::topics::{Topics, check_name};

pub(crate) const CLASS: &str = "KafkaStreamSrc";

pub(crate) struct Settings {
    pub(crate) topics: Topics,
    pub(crate) format: Format,
    pub(crate) dlq_topic: Option<String>,
    pub(crate) start: Start,
    pub(crate) config: SourceConfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Start {
    Head,
    Tail,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    data_format: DataFormat,
    schema: Option<Schema>,
    topic: Vec<String>,
    dlq_topic: Option<String>,
    src_cfg: Option<Map<String, Value>>,
    start_from: Start,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum DataFormat {
    Json,
    Avro,
    Bytes,
    /// With the name of the message type.
    Protobuf(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Schema {
    Text(String),
    Columns(Vec<Shape>),
}

impl Settings {
    pub(crate) fn parse(settings: &Value) -> Result<Self> {
        let arguments = Arguments::deserialize(settings).context(Code::InvalidFunction, CLASS)?;
        if arguments.topic.is_empty() {
            return Err(invalid("topic names no topic"));
        }
        let topics = Topics::parse(&arguments.topic)?;
        if let Some(dlq_topic) = &arguments.dlq_topic {
            check_name("dlq_topic", dlq_topic)?;
            if topics.contains(dlq_topic) {
                return Err(invalid(format!("dlq_topic {dlq_topic:?} is also a source topic"))
                    .fix(
                        "Its messages would go round for ever. Name one that topic does not match.",
                    ));
            }
        }
        Ok(Self {
            topics,
            format: format(arguments.data_format, arguments.schema)?,
            dlq_topic: arguments.dlq_topic,
            start: arguments.start_from,
            config: SourceConfig::read("kafka", &arguments.src_cfg.unwrap_or_default())?,
        })
    }

    pub(crate) fn check_schema(&self, has_registry: bool) -> Result<()> {
        if self.format.needs_registry() && !has_registry {
            return Err(Code::SourceSetup
                .because("the source has no schema, and the connection has no schema registry")
                .fix("Give the source a schema, or add schema_registry to the connection."));
        }
        Ok(())
    }
}

fn format(data_format: DataFormat, schema: Option<Schema>) -> Result<Format> {
    let text = match &schema {
        Some(Schema::Text(text)) => Some(text.as_str()),
        _ => None,
    };
    let format = match (data_format, &schema) {
        (DataFormat::Json, Some(Schema::Columns(columns))) => Format::json_columns(columns.clone()),
        (_, Some(Schema::Columns(_))) => {
            return Err(invalid("only JSON takes a dict as its schema"));
        }
        (DataFormat::Bytes, Some(_)) => {
            return Err(invalid("data_format \"bytes\" takes no schema"));
        }
        (DataFormat::Bytes, None) => Format::bytes(),
        (DataFormat::Json, _) => Format::json(text),
        (DataFormat::Avro, _) => Format::avro(text),
        (DataFormat::Protobuf(message), _) => Format::protobuf(message, text),
    };
    format.context(Code::InvalidFunction, "schema")
}

fn invalid(cause: impl Into<String>) -> Error {
    Code::InvalidFunction.because(cause)
}
