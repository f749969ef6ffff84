//! What every role runs inside: threads, telemetry and signals.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tabletide_common::{Code, Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::flags::LogFormat;

/// How the line starts that a server prints once it can be used.
pub(crate) const READY: &str = "Tabletide is ready";

/// `serve` is given a token that SIGTERM or Ctrl-C cancels. A second signal ends it at once.
pub(crate) fn run(
    role: &'static str,
    format: LogFormat,
    serve: impl AsyncFnOnce(CancellationToken) -> Result<()>,
) -> Result<()> {
    allow_many_files();
    let format = match format {
        LogFormat::Text => tabletide_telemetry::LogFormat::Text,
        LogFormat::Json => tabletide_telemetry::LogFormat::Json,
    };
    let runtime = tokio::runtime::Runtime::new().context(Code::Internal, "cannot start threads")?;
    // Actors run on this thread; tasks, which carry the rows, on the runtime's others.
    actix::System::with_tokio_rt(|| runtime).block_on(async {
        let telemetry = tabletide_telemetry::start(role, format)?;
        let stop = CancellationToken::new();
        let ended = tokio::select! {
            biased;
            insisted = hear_signals(&stop) => insisted,
            served = serve(stop.clone()) => served,
        };
        telemetry.finish().await;
        ended
    })
}

async fn hear_signals(stop: &CancellationToken) -> Result<()> {
    let listen = |kind| signal(kind).context(Code::Internal, "cannot listen for signals");
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    loop {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        if stop.is_cancelled() {
            return Ok(());
        }
        tracing::info!("stopping");
        stop.cancel();
    }
}

/// The usual soft limit of 1,024 is too few for hundreds of streams and warm runners.
fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(65_536);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
