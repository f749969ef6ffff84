//! Sends spans to the collector that the standard `OTEL_*` variables name.
//!
//! The library reads most of them. Left to itself it would send to localhost when none is set,
//! take an unknown protocol for its default, ignore certificates and fail in silence.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig, Identity};
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use prometheus_client::metrics::counter::Counter;
use tabletide_common::{Code, Context, Error, Result};

use crate::metric;

#[derive(Debug)]
pub(crate) struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
    failures: Counter,
}

impl Exporter {
    /// `None` if nothing is to be sent.
    pub(crate) fn from_env() -> Result<Option<Self>> {
        let Some(endpoint) = Setting::read("ENDPOINT").filter(|_| !is_disabled()) else {
            return Ok(None);
        };
        // The library's errors quote the endpoint.
        if endpoint.value.contains('@') {
            return Err(endpoint
                .refused("holds a login")
                .fix("Give it in OTEL_EXPORTER_OTLP_HEADERS instead."));
        }
        let otlp = match Setting::read("PROTOCOL") {
            Some(protocol) if protocol.is("grpc") => over_grpc(&endpoint)?,
            Some(protocol) if !protocol.is("http/protobuf") => {
                return Err(protocol
                    .refused(format!("is {:?}", protocol.value))
                    .fix("Set it to grpc or http/protobuf."));
            }
            _ => over_http(&endpoint)?,
        };
        let help = "Batches of spans that the collector did not take";
        let failures = metric("trace_export_failures", help, Counter::default());
        Ok(Some(Self { otlp, failing: AtomicBool::new(false), failures }))
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.otlp.export(batch).await;
        self.failures.inc_by(result.is_err().into());
        match (&result, self.failing.swap(result.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => {
                tracing::warn!("cannot send traces, so they are dropped: {error}")
            }
            (Ok(()), true) => tracing::info!("traces are being sent again"),
            (Ok(()), false) | (Err(_), true) => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

fn over_grpc(endpoint: &Setting) -> Result<opentelemetry_otlp::SpanExporter> {
    let mut builder =
        opentelemetry_otlp::SpanExporter::builder().with_tonic().with_protocol(Protocol::Grpc);
    let is_insecure = Setting::read("INSECURE").is_some_and(|it| it.is("true"));
    if endpoint.value.starts_with("https://") || !(endpoint.value.contains("://") || is_insecure) {
        let Pems { roots, chain_and_key } = Pems::read()?;
        let mut tls = match roots {
            Some(roots) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(roots)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some((chain, key)) = chain_and_key {
            tls = tls.identity(Identity::from_pem(chain, key));
        }
        builder = builder.with_tls_config(tls);
    }
    builder.build().context(Code::InvalidArgument, CANNOT_EXPORT)
}

const CANNOT_EXPORT: &str = "cannot export traces with these OTEL_EXPORTER_OTLP_* variables";

fn over_http(endpoint: &Setting) -> Result<opentelemetry_otlp::SpanExporter> {
    let Some((scheme @ ("http" | "https"), _)) = endpoint.value.split_once("://") else {
        return Err(endpoint
            .refused("is not an http:// or https:// URL")
            .fix("Give one such as http://collector:4318."));
    };
    let timeout = Setting::read("TIMEOUT").and_then(|millis| millis.value.parse().ok());
    let timeout = timeout.map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
    let Pems { roots, chain_and_key } = Pems::read()?;
    // Without TLS it needs no roots, and the machine may have none.
    let roots = roots.or_else(|| (scheme == "http").then(Vec::new));
    let build = move || {
        let mut client = reqwest::blocking::Client::builder().timeout(timeout);
        if let Some(roots) = roots {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&roots)?);
        }
        if let Some((chain, key)) = chain_and_key {
            client = client.identity(reqwest::Identity::from_pem(&[chain, key].join(&b'\n'))?);
        }
        client.build()
    };
    // A blocking client cannot be built on a runtime's thread.
    let client =
        std::thread::spawn(build).join().map_err(|_| Code::Internal.because(CANNOT_EXPORT))?;
    opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_protocol(Protocol::HttpBinary)
        .with_http_client(client.context(Code::InvalidArgument, CANNOT_EXPORT)?)
        .build()
        .context(Code::InvalidArgument, CANNOT_EXPORT)
}

struct Pems {
    roots: Option<Vec<u8>>,
    chain_and_key: Option<(Vec<u8>, Vec<u8>)>,
}

impl Pems {
    fn read() -> Result<Self> {
        let file = |name| Setting::read(name).map(|setting| setting.file()).transpose();
        let chain_and_key = match (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?) {
            (Some(chain), Some(key)) => Some((chain, key)),
            (None, None) => None,
            _ => {
                return Err(Code::InvalidArgument.because(
                    "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together",
                ));
            }
        };
        Ok(Self { roots: file("CERTIFICATE")?, chain_and_key })
    }
}

/// One of the exporter's variables.
struct Setting {
    name: String,
    value: String,
}

impl Setting {
    /// The one for traces wins over the one for all signals.
    fn read(suffix: &str) -> Option<Self> {
        ["OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_"].into_iter().find_map(|prefix| {
            let name = format!("{prefix}{suffix}");
            Some(Self { value: variable(&name)?, name })
        })
    }

    fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    fn file(&self) -> Result<Vec<u8>> {
        let what = format!("cannot read the file that {} names", self.name);
        std::fs::read(&self.value).context(Code::InvalidArgument, what)
    }

    fn refused(&self, why: impl std::fmt::Display) -> Error {
        Code::InvalidArgument.because(format!("{} {why}", self.name))
    }
}

fn is_disabled() -> bool {
    let lacks_otlp =
        |list: String| !list.split(',').any(|it| it.trim().eq_ignore_ascii_case("otlp"));
    variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("OTEL_TRACES_EXPORTER").is_some_and(lacks_otlp)
}

/// An empty one counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
