//! The workers, as the coordinator knows them.

mod session;

use tabletide_common::Timestamp;
use tabletide_proto::worker::{Order, order};
use tokio::sync::mpsc;

pub(crate) use session::Sessions;

/// One session of a worker.
#[derive(Clone)]
pub(crate) struct Worker {
    pub name: String,
    pub slots: usize,
    pub connected_at: Timestamp,
    /// Bounded in effect, by the worker's slots and streams.
    orders: mpsc::UnboundedSender<Order>,
}

impl Worker {
    pub(crate) fn send(&self, order: order::Kind) {
        // A worker that has gone is about to be removed, and its work given to another.
        let _ = self.orders.send(Order { kind: Some(order) });
    }

    /// The sending of `order`, to be done later.
    pub(crate) fn deferred(&self, order: order::Kind) -> impl FnOnce() + Send + 'static {
        let worker = self.clone();
        move || worker.send(order)
    }

    pub(crate) fn is_same_session(&self, other: &Self) -> bool {
        self.orders.same_channel(&other.orders)
    }
}
