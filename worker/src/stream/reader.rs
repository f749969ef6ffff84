//! Moves a source's rows into the catalog, exactly once.
//!
//! Rows become durable parts; a `BatchReady` names them together with the position after them; the
//! coordinator logs it; only then does the source hear of that position. A crash before the log
//! loses nothing, since the source still has all after the logged position. A crash after it
//! repeats nothing, since the next reader starts from the catalog's position, not the source's.

use std::convert::Infallible;
use std::sync::Arc;

use tabletide_common::{Code, Context, Result, layout};
use tabletide_connector::{Feedback, Output, Position, ReadRequest};
use tabletide_proto::stored;
use tabletide_proto::worker::{StartStream, StreamUpdate};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::batcher::{Batcher, Reporter};
use super::stage::Stage;
use crate::log_file::LogFile;
use crate::{Connection, Shared, parse_json, service_log};

/// Reads until something fails.
pub(super) async fn read(
    shared: Arc<Shared>,
    start: StartStream,
    mut updates: watch::Receiver<StreamUpdate>,
    reporter: Reporter,
    log: LogFile,
) -> Result<Infallible> {
    let definition = &start.definition;
    let Connection { connector, spec } = match start.connections.get(&start.name.collection) {
        Some(own) if definition.lenders.is_none() => shared.connect(own)?,
        _ => service_log::connect(&shared, &start, reporter.reports.clone()),
    };
    let settings = parse_json(&definition.settings_json)?;
    let limits = connector.descriptor().check_stream_source(&definition.source, &settings)?.buffer;
    let for_source = |at: stored::Position| Position { encoded: at.encoded.into(), text: at.text };
    let position = start.position.clone().map(for_source);
    match &position {
        Some(position) => log.note(format_args!("resuming at {}", position.text)),
        None => log.note("starting"),
    }
    if definition.batch.from_flush_interval {
        log.note("warning: flush_interval_mins is deprecated; use batch_max_secs");
    }
    log.save().await;

    let (feedback, heard) =
        watch::channel(Feedback { logged: position.clone(), catch_up: start.update.catch_up });
    let request = ReadRequest {
        key: start.key.clone(),
        epoch: start.epoch,
        stream_flags: start.name.flags(),
        connection: spec,
        settings,
        position,
        former_position: start.former_position.clone().map(for_source),
        published: definition.slots.iter().map(|table| start.published.contains(table)).collect(),
        feedback: heard,
    };
    let (output, mut events) = Output::channel();
    let mut source =
        AbortOnDropHandle::new(tokio::spawn(async move { connector.read(request, output).await }));

    let epoch = start.epoch;
    let stage = Stage::new(
        shared.store.clone(),
        move |part| layout::stream_part(epoch, part),
        definition.slots.clone(),
        limits,
        shared.budget.share(),
    );
    let mut batcher = Batcher::new(&start, stage, feedback, reporter, log);
    let ended = loop {
        let wake_at = batcher.act().await?;
        tokio::select! {
            Some(event) = events.recv() => batcher.take(event).await?,
            Ok(()) = updates.changed() => {
                let update = *updates.borrow_and_update();
                batcher.hear(update).await;
            }
            () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
            ended = &mut source => break ended,
        }
    };
    let error = ended.context(Code::Internal, "the source crashed").flatten().err();
    let error =
        error.unwrap_or_else(|| Code::Internal.because("the source ended without a reason"));
    while let Ok(event) = events.try_recv() {
        batcher.take(event).await?;
    }
    batcher.salvage().await?;
    Err(error)
}
