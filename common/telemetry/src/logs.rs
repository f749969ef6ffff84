//! What is logged, and in which form.

use std::fmt;
use std::io::IsTerminal;

use serde_json::{Map, Value};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::format::{JsonFields, Writer};
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

/// How the targets of our own crates begin.
const OURS: [&str; 2] = ["tabletide", "tdkserver"];
/// These log what a driver or a server says, which may quote a password.
const SILENCED: [&str; 2] = ["etcd_client", "odbc_api"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    /// One object a line.
    Json,
}

/// `TDK_LOG` sets the level of our own crates only: a driver's debug lines may hold secrets.
pub(crate) fn filter<S: Subscriber>() -> impl Layer<S> {
    let level = std::env::var("TDK_LOG").ok().and_then(|level| level.parse().ok());
    let level = level.unwrap_or(Level::INFO);
    let events = Targets::new()
        .with_default(Level::WARN)
        .with_targets(OURS.map(|target| (target, level)))
        .with_targets(SILENCED.map(|target| (target, LevelFilter::OFF)));
    filter_fn(move |what| {
        // Our spans give a warning its plan and make up the traces, whatever the level.
        if what.is_span() {
            return OURS.iter().any(|ours| what.target().starts_with(ours));
        }
        events.would_enable(what.target(), what.level())
    })
    .with_max_level_hint(level.max(Level::INFO))
}

pub(crate) fn layer<S>(format: LogFormat) -> Box<dyn Layer<S> + Send + Sync>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let lines =
        tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => {
            lines.with_ansi(std::io::stderr().is_terminal()).with_target(false).boxed()
        }
        LogFormat::Json => {
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
            lines.with_ansi(false).fmt_fields(JsonFields::new()).event_format(FlatJson).boxed()
        }
    }
}

/// Puts the fields of an event and of its spans side by side. The library's format nests them,
/// so a search for one plan's lines would have to look in several places.
struct FlatJson;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for FlatJson {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, JsonFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (mut time, mut fields) = (String::new(), String::new());
        SystemTime.format_time(&mut Writer::new(&mut time))?;
        context.field_format().format_fields(Writer::new(&mut fields), event)?;

        let mut line = Map::new();
        line.insert("time".into(), time.into());
        line.insert("level".into(), event.metadata().level().as_str().into());
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(of_span) = span.extensions().get::<FormattedFields<JsonFields>>() {
                line.extend(parse(&of_span.fields));
            }
        }
        line.extend(parse(&fields));
        writeln!(writer, "{}", Value::Object(line))
    }
}

fn parse(fields: &str) -> Map<String, Value> {
    serde_json::from_str(fields).unwrap_or_default()
}
