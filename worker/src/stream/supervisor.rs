//! Runs an actor for each stream that the coordinator has given this worker.
//!
//! A failed actor is started again when the coordinator says so: the backoff and its count are in
//! the catalog, where they outlast this process, and each start needs a new epoch from there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Addr, Context, Handler, Message};
use tabletide_common::ids::Epoch;
use tabletide_proto::worker::{StartStream, StreamUpdate};
use tokio::time::Instant;

use super::actor::{Signal, StreamActor};
use crate::Shared;
use crate::session::Reports;

/// The longest gap between two starts, so that a source is not met by all its readers at once.
const START_JITTER: Duration = Duration::from_millis(20);

pub(crate) struct Supervisor {
    shared: Arc<Shared>,
    reports: Reports,
    streams: BTreeMap<Epoch, Addr<StreamActor>>,
    next_start: Instant,
}

pub(crate) enum Directive {
    Start(Box<StartStream>),
    Update(StreamUpdate),
    /// Follows every `Start`, also if the actor has ended by itself.
    Stop(Epoch),
}

impl Message for Directive {
    type Result = ();
}

impl Supervisor {
    pub(crate) fn new(shared: Arc<Shared>, reports: Reports) -> Self {
        Self { shared, reports, streams: BTreeMap::new(), next_start: Instant::now() }
    }
}

impl Actor for Supervisor {
    type Context = Context<Self>;

    fn stopped(&mut self, _: &mut Context<Self>) {
        self.streams.values().for_each(|stream| stream.do_send(Signal::Stop));
    }
}

impl Handler<Directive> for Supervisor {
    type Result = ();

    fn handle(&mut self, directive: Directive, _: &mut Context<Self>) {
        match directive {
            Directive::Start(start) => {
                let (epoch, at) = (start.epoch, self.next_start.max(Instant::now()));
                self.next_start = at + START_JITTER.mul_f64(rand::random());
                let (shared, reports) = (self.shared.clone(), self.reports.clone());
                let actor = StreamActor::spawn(shared, reports, *start, at);
                self.streams.insert(epoch, actor);
            }
            Directive::Update(update) => {
                if let Some(stream) = self.streams.get(&update.epoch) {
                    stream.do_send(Signal::Update(update));
                }
            }
            Directive::Stop(epoch) => {
                if let Some(stream) = self.streams.remove(&epoch) {
                    stream.do_send(Signal::Stop);
                }
            }
        }
    }
}
