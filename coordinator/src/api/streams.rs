use std::cmp::Reverse;

use tabletide_catalog::Command;
use tabletide_common::ids::BatchId;
use tabletide_common::{Code, Name, Result, Timestamp, layout};
use tabletide_proto::api::stream_service_server::StreamService;
use tabletide_proto::api::*;
use tabletide_proto::stored;
use tonic::{Request, Response};

use super::{Api, Page, Reply, scope, time};
use crate::scheduler::Scheduler;

/// Each start of a reader has a log of its own; older ones are not shown.
const READER_LOGS_SHOWN: usize = 20;
/// Keeps the reply under gRPC's default limit of 4 MiB.
const LOG_BYTES_SHOWN: usize = 2 << 20;

#[tonic::async_trait]
impl StreamService for Api {
    async fn list_streams(
        &self,
        request: Request<ListStreamsRequest>,
    ) -> Reply<ListStreamsResponse> {
        let ListStreamsRequest { collection, max_results } = request.into_inner();
        let list = self.handle.ask(move |scheduler| {
            let catalog = scheduler.catalog();
            let in_scope = scope(catalog, &collection)?;
            let mut streams: Vec<_> =
                catalog.streams().filter(|s| in_scope(&s.name.collection)).collect();
            streams.sort_by_cached_key(|stream| {
                Reverse(catalog.function(&stream.name).ok().map(|f| f.id))
            });
            Ok(Page::new(max_results).cut(streams, |stream| view(scheduler, stream)))
        });
        let (streams, more) = list.await?;
        Ok(Response::new(ListStreamsResponse { streams, more }))
    }

    async fn get_stream(&self, request: Request<GetStreamRequest>) -> Reply<GetStreamResponse> {
        let GetStreamRequest { collection, name } = request.into_inner();
        let name = Name::new(collection, name);
        let stream = self.handle.ask(move |scheduler| named_view(scheduler, &name)).await?;
        Ok(Response::new(GetStreamResponse { stream: Some(stream) }))
    }

    async fn get_stream_logs(
        &self,
        request: Request<GetStreamLogsRequest>,
    ) -> Reply<GetStreamLogsResponse> {
        let GetStreamLogsRequest { collection, name } = request.into_inner();
        let name = Name::new(collection, name);
        let function =
            self.handle.read(move |catalog| Ok(catalog.function(&catalog.stream(&name)?.name)?.id));
        let paths = self.store.list(&layout::stream_logs(function.await?)).await?;

        let mut text = String::new();
        for path in paths.iter().rev().take(READER_LOGS_SHOWN) {
            if text.len() < LOG_BYTES_SHOWN {
                text.insert_str(
                    0,
                    &String::from_utf8_lossy(&self.store.get(path).await?.unwrap_or_default()),
                );
            }
        }
        Ok(Response::new(GetStreamLogsResponse { text }))
    }

    async fn set_stream_enabled(
        &self,
        request: Request<SetStreamEnabledRequest>,
    ) -> Reply<SetStreamEnabledResponse> {
        let SetStreamEnabledRequest { request_id, collection, name, enabled } =
            request.into_inner();
        let name = Name::new(collection, name);
        let command = Command::SetStreamEnabled { stream: name.clone(), enabled };
        let stream = self.change_stream(name, command, request_id).await?;
        Ok(Response::new(SetStreamEnabledResponse { stream: Some(stream) }))
    }

    async fn skip_batch(&self, request: Request<SkipBatchRequest>) -> Reply<SkipBatchResponse> {
        let SkipBatchRequest { request_id, collection, name } = request.into_inner();
        let name = Name::new(collection, name);
        let stream = self.change_stream(name.clone(), Command::Skip(name), request_id).await?;
        Ok(Response::new(SkipBatchResponse { stream: Some(stream) }))
    }

    async fn wait_for_stream(
        &self,
        request: Request<WaitForStreamRequest>,
    ) -> Reply<WaitForStreamResponse> {
        let WaitForStreamRequest { collection, name } = request.into_inner();
        let name = Name::new(collection, name);
        loop {
            let asked = name.clone();
            let mut wait = self.handle.ask(move |scheduler| Wait::begin(scheduler, asked)).await?;
            let ended =
                self.handle.until(move |scheduler| wait.poll(scheduler).transpose()).await??;
            if let WaitEnd::Committed(stream) = ended {
                return Ok(Response::new(WaitForStreamResponse { stream: Some(*stream) }));
            }
        }
    }
}

impl Api {
    async fn change_stream(
        &self,
        name: Name,
        command: Command,
        request_id: String,
    ) -> Result<Stream> {
        self.handle
            .ask(move |scheduler| {
                scheduler.execute(command, &request_id)?;
                named_view(scheduler, &name)
            })
            .await
    }
}

/// Waits for the reader to catch up with its source, then for the batches that wait by then,
/// deliveries included.
struct Wait {
    stream: Name,
    ticket: u64,
    /// Known once the reader has caught up. The default id is below every batch's.
    last_batch: Option<BatchId>,
}

enum WaitEnd {
    Committed(Box<Stream>),
    /// The batches were dropped, not committed, so the wait must begin again.
    Reset,
}

impl Wait {
    fn begin(scheduler: &mut Scheduler, stream: Name) -> Result<Self> {
        scheduler.catalog().stream(&stream)?;
        Ok(Self { ticket: scheduler.ask_to_catch_up(&stream), stream, last_batch: None })
    }

    fn poll(&mut self, scheduler: &Scheduler) -> Result<Option<WaitEnd>> {
        let stream = scheduler.catalog().stream(&self.stream)?;
        if !scheduler.catalog().is_enabled(stream) {
            return Err(Code::Conflict
                .because(format!("{} is disabled, so it will not catch up", stream.name))
                .fix(format!("Run `tdk stream enable {}`.", stream.name.flags())));
        }
        if !stream.finished && !scheduler.has_caught_up(&stream.name, self.ticket) {
            return Ok(None);
        }
        if stream.position.is_none() {
            return Ok(Some(WaitEnd::Reset));
        }
        let of_stream = scheduler.catalog().unconfirmed().map(|(plan, _)| &plan.trigger);
        let delivering =
            of_stream.filter(|it| it.function == stream.name).filter_map(|it| it.batch);
        let unfinished: Vec<_> = delivering.chain(stream.waiting.iter().map(|it| it.id)).collect();
        let newest = unfinished.iter().max().copied().unwrap_or_default();
        let last_batch = *self.last_batch.get_or_insert(newest);
        let done = unfinished.iter().all(|batch| *batch > last_batch);
        Ok(done.then(|| WaitEnd::Committed(Box::new(view(scheduler, stream)))))
    }
}

fn named_view(scheduler: &Scheduler, name: &Name) -> Result<Stream> {
    Ok(view(scheduler, scheduler.catalog().stream(name)?))
}

fn view(scheduler: &Scheduler, stream: &stored::Stream) -> Stream {
    let status = scheduler.reader_status(&stream.name).filter(|_| stream.worker.is_some());
    let (reader, batch) = (stream.reader_setback.as_ref(), stream.batch_setback.as_ref());
    let state = match status {
        _ if !scheduler.catalog().is_enabled(stream) => StreamState::Disabled,
        _ if reader.is_some_and(|setback| setback.retry_at.is_some()) => StreamState::Backoff,
        _ if batch.is_some() => StreamState::Blocked,
        None if stream.finished && stream.waiting.is_empty() => StreamState::Finished,
        None if stream.finished => StreamState::Running,
        None => StreamState::Starting,
        Some(status) if status.loading => StreamState::Loading,
        Some(_) => StreamState::Running,
    };
    let setback = if state == StreamState::Backoff { reader } else { batch.or(reader) };
    // A reader that has reached its source again keeps its count until it makes progress.
    let recovered = matches!(state, StreamState::Running | StreamState::Loading);
    let behind = |since: Timestamp| Timestamp::now().since(since).as_secs_f64();
    Stream {
        collection: stream.name.collection.clone(),
        name: stream.name.local.clone(),
        state: state.into(),
        worker: stream.worker.clone(),
        position: stream.position.as_ref().map(|position| position.text.clone()),
        lag: status.map(|status| status.behind_since.map_or(0.0, behind)),
        rows_waiting: stream.uncommitted_rows() + status.map_or(0, |status| status.unlogged_rows),
        batches_waiting: stream.waiting.len() as u64,
        failures: setback.map_or(0, |setback| setback.failures),
        retry_at: setback.and_then(|setback| setback.retry_at).and_then(time),
        error: setback.filter(|_| !recovered).map(|setback| setback.failure.clone().into()),
        warnings: stream.warnings.clone(),
        retained_bytes: status.and_then(|status| status.retained_bytes),
        pass: status.and_then(|status| status.pass),
        pass_progress: status.and_then(|status| status.pass_progress),
        blocked_plan: batch
            .and(stream.waiting.first())
            .and_then(|first| first.plan)
            .map(|id| id.to_string()),
        blocked_by: batch.and_then(|setback| setback.function.as_ref()).map(Name::to_string),
    }
}
