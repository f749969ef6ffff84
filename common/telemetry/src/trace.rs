//! Spans, of two kinds.
//!
//! A worker's are `tracing` spans with the target [`TRACED`], open while the work goes on. A plan
//! may outlive the coordinator that began it, so a coordinator's spans are never open: a [`Trace`]
//! derives their ids from names, and whoever sees one end records it whole.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::SystemTime;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{
    Span as _, SpanBuilder, SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags,
    TraceId, TraceState, TracerProvider,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{
    Config, IdGenerator, RandomIdGenerator, SamplingDecision, SdkTracer, SdkTracerProvider,
    ShouldSample,
};
use tabletide_common::{Code, Timestamp};
use tracing::{Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::VERSION;
use crate::export::{Exporter, variable};

/// The target of the spans that are exported. Others only give their fields to log lines.
pub const TRACED: &str = "tabletide::traced";

const SCOPE: &str = "tabletide";
const HEADER: &str = "traceparent";
const ERROR_TYPE: &str = "error.type";

/// Unset while tracing is off.
static RECORDER: OnceLock<Recorder> = OnceLock::new();

struct Recorder {
    tracer: SdkTracer,
    sampler: Box<dyn ShouldSample>,
}

/// Exports from a thread of its own, through a bounded queue that drops what does not fit.
pub(crate) fn provider(role: &str, exporter: Exporter) -> SdkTracerProvider {
    let ids = RandomIdGenerator::default();
    let resource = Resource::builder_empty()
        .with_service_name(format!("tabletide-{role}"))
        .with_attribute(KeyValue::new("service.version", VERSION))
        .with_attribute(KeyValue::new("service.instance.id", ids.new_span_id().to_string()))
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|it| KeyValue::new("service.name", it)));
    let provider = SdkTracerProvider::builder()
        .with_resource(resource.build())
        .with_id_generator(Ids(ids))
        .with_batch_exporter(exporter)
        .build();
    RECORDER.get_or_init(|| Recorder {
        tracer: provider.tracer(SCOPE),
        sampler: Config::default().sampler,
    });
    provider
}

pub(crate) fn layer<S>(provider: &SdkTracerProvider) -> impl Layer<S> + use<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    tracing_opentelemetry::layer()
        .with_tracer(provider.tracer(SCOPE))
        .with_context_activation(false)
        .with_location(false)
        .with_target(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        .with_filter(filter_fn(|what| what.is_span() && what.target() == TRACED))
}

/// Makes a new span the child of one in another process.
pub fn adopt(span: &Span, traceparent: Option<&str>) {
    if let Some(traceparent) = traceparent {
        let headers = HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]);
        // Fails only if tracing is off here.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
    }
}

/// The W3C name of a span, for its children elsewhere. `None` while tracing is off.
pub fn traceparent(span: &Span) -> Option<String> {
    RECORDER.get().and_then(|_| header_of(&span.context()))
}

/// Marks a span as failed. It takes no cause, since that may quote a row.
pub fn fail(span: &Span, code: Code) {
    span.set_attribute(ERROR_TYPE, code.as_str());
    span.set_status(Status::error(code.as_str()));
}

fn header_of(context: &Context) -> Option<String> {
    let mut headers = HashMap::<String, String>::new();
    TraceContextPropagator::new().inject_context(context, &mut headers);
    headers.remove(HEADER)
}

/// A trace that any process can find from its name.
#[derive(Clone, Copy)]
pub struct Trace {
    id: TraceId,
    recorder: &'static Recorder,
}

/// A span that has ended.
pub struct PastSpan {
    /// Tells it from all others of its trace.
    pub key: String,
    /// The key of its parent.
    pub parent: Option<String>,
    pub name: String,
    pub start: Timestamp,
    pub end: Timestamp,
    pub attributes: Vec<(&'static str, String)>,
    pub failure: Option<Code>,
}

impl Trace {
    /// `None` while tracing is off.
    pub fn named(name: impl std::fmt::Display) -> Option<Self> {
        let recorder = RECORDER.get()?;
        let id = TraceId::from_bytes(xxh3_128(name.to_string().as_bytes()).to_be_bytes());
        Some(Self { id, recorder })
    }

    pub fn id(self) -> String {
        self.id.to_string()
    }

    /// Of the span that has, or will have, this key.
    pub fn traceparent(self, key: &str) -> Option<String> {
        header_of(&self.within(key))
    }

    pub fn record(self, past: PastSpan) {
        let parent = past.parent.map_or_else(Context::new, |key| self.within(&key));
        let code = past.failure.map(Code::as_str);
        let attributes = past.attributes.into_iter().map(|(key, value)| KeyValue::new(key, value));
        let builder = SpanBuilder::from_name(past.name)
            .with_start_time(SystemTime::from(past.start))
            .with_attributes(attributes.chain(code.map(|code| KeyValue::new(ERROR_TYPE, code))));

        CHOSEN.set(Some((self.id, self.span_id(&past.key))));
        let mut span = builder.start_with_context(&self.recorder.tracer, &parent);
        CHOSEN.set(None);
        span.set_status(code.map_or(Status::Unset, Status::error));
        span.end_with_timestamp(past.end.into());
    }

    fn span_id(self, key: &str) -> SpanId {
        SpanId::from_bytes(xxh3_64(format!("{}/{key}", self.id).as_bytes()).to_be_bytes())
    }

    fn within(self, key: &str) -> Context {
        // Every sampler that the variables can pick decides by the trace's id alone.
        let sampler = &self.recorder.sampler;
        let sampling = sampler.should_sample(None, self.id, "", &SpanKind::Internal, &[], &[]);
        let flags = TraceFlags::default()
            .with_sampled(matches!(sampling.decision, SamplingDecision::RecordAndSample));
        let span = SpanContext::new(self.id, self.span_id(key), flags, false, TraceState::NONE);
        Context::new().with_remote_span_context(span)
    }
}

thread_local! {
    /// The library has no other way to be told a new span's ids.
    static CHOSEN: Cell<Option<(TraceId, SpanId)>> = const { Cell::new(None) };
}

/// Random, unless they have been chosen.
#[derive(Debug)]
struct Ids(RandomIdGenerator);

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        CHOSEN.get().map_or_else(|| self.0.new_trace_id(), |(trace, _)| trace)
    }

    fn new_span_id(&self) -> SpanId {
        CHOSEN.get().map_or_else(|| self.0.new_span_id(), |(_, span)| span)
    }
}
