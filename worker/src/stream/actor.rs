//! One life of one stream.
//!
//! The actor only routes. Rows flow in a task of their own, on the thread pool, so they pass
//! through no mailbox; and a panic there is a result like any other, where one in a handler would
//! end the actor without a word.

use std::sync::Arc;

use actix::{
    Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, WrapFuture,
};
use tabletide_common::{Code, Context as _, layout};
use tabletide_proto::worker::{StartStream, StreamUpdate, stream_report};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::batcher::Reporter;
use super::reader;
use crate::Shared;
use crate::log_file::{LogFile, Mask};
use crate::session::Reports;

pub(super) struct StreamActor {
    updates: watch::Sender<StreamUpdate>,
    log: LogFile,
}

pub(super) enum Signal {
    Update(StreamUpdate),
    Stop,
}

impl Message for Signal {
    type Result = ();
}

impl Actor for StreamActor {
    type Context = Context<Self>;
}

impl StreamActor {
    pub(super) fn spawn(
        shared: Arc<Shared>,
        reports: Reports,
        start: StartStream,
        at: Instant,
    ) -> Addr<Self> {
        let path = layout::stream_log(start.function, start.epoch);
        let log = LogFile::new(shared.store.clone(), path, Mask::default());
        let reporter = Reporter { reports, name: start.name.clone(), epoch: start.epoch };
        let (updates, updated) = watch::channel(start.update);

        let reading = reader::read(shared, start, updated, reporter.clone(), log.clone());
        let reading = AbortOnDropHandle::new(tokio::spawn(async move {
            sleep_until(at).await;
            reading.await
        }));
        let actor = Self { updates, log: log.clone() };
        let until_failure = async move {
            let Err(error) = reading.await.context(Code::Internal, "the reader crashed").flatten();
            log.note(format_args!("failed: {error}"));
            log.finish().await;
            reporter.send(stream_report::Kind::Failed(error.into()));
        };
        Self::create(|context| {
            context.spawn(until_failure.into_actor(&actor).map(|(), _, context| context.stop()));
            actor
        })
    }
}

impl Handler<Signal> for StreamActor {
    type Result = ();

    fn handle(&mut self, signal: Signal, context: &mut Context<Self>) {
        match signal {
            Signal::Update(update) => drop(self.updates.send_replace(update)),
            Signal::Stop => {
                self.log.note("stopped");
                context.stop();
            }
        }
    }
}
