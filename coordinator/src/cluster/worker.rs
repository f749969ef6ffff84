use tabletide_common::Timestamp;
use tabletide_proto::worker::{Hello, Order, order};
use tokio::sync::mpsc;

/// One session of a worker, as the scheduler knows it.
#[derive(Clone)]
pub(crate) struct Worker {
    pub name: String,
    pub instance: u64,
    pub slots: usize,
    pub connected_at: Timestamp,
    /// It finishes what it has, and takes no more.
    pub draining: bool,
    /// Bounded in effect, by the worker's slots and streams.
    orders: mpsc::UnboundedSender<Order>,
}

impl Worker {
    /// With the orders that it is sent.
    pub(crate) fn open(hello: &Hello, now: Timestamp) -> (Self, mpsc::UnboundedReceiver<Order>) {
        let (orders, outbox) = mpsc::unbounded_channel();
        let (name, instance, slots) = (hello.name.clone(), hello.instance, hello.slots as usize);
        (Self { name, instance, slots, connected_at: now, draining: false, orders }, outbox)
    }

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
