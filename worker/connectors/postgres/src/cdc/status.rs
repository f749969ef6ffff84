//! Tells Postgres what it may forget, and that we are alive. This is a task of its own, so it goes
//! on while the reader waits for a slow store.

use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;
use postgres_protocol::message::frontend::CopyData;
use tabletide_common::Timestamp;
use tabletide_connector::Feedback;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::bookmark::Bookmark;
use crate::lsn::Lsn;
use crate::types::EPOCH_MICROS;
use crate::wire::Writer;

const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
/// A server that is shutting down answers each status with a request for another.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Status {
    pub(super) writer: Writer,
    pub(super) logged: Lsn,
    pub(super) feedback: watch::Receiver<Feedback>,
    pub(super) requested: Arc<Notify>,
    pub(super) sender_timeout: Duration,
}

impl Status {
    /// Ends when the connection does, which the reader notices for itself.
    pub(super) async fn run(mut self) -> Option<()> {
        let interval = match self.sender_timeout {
            Duration::ZERO => LONGEST_INTERVAL,
            timeout => LONGEST_INTERVAL.min(timeout / 4),
        };
        // The regular status asks for a reply, so that silence means a dead connection.
        let mut next_ping = Instant::now();
        loop {
            let logged = self.feedback.borrow_and_update().logged.as_ref().map(Bookmark::read);
            if let Some(Ok(bookmark)) = logged {
                self.logged = self.logged.max(bookmark.lsn());
            }
            let ping = Instant::now() >= next_ping;
            if ping {
                next_ping = Instant::now() + interval;
            }
            let status = message(self.logged, ping);
            let sent =
                self.writer.send(|out| CopyData::new(&status[..]).map(|data| data.write(out)));
            sent.await.ok()?;
            sleep(SHORTEST_INTERVAL).await;
            tokio::select! {
                changed = self.feedback.changed() => changed.ok()?,
                () = self.requested.notified() => {}
                () = sleep_until(next_ping) => {}
            }
        }
    }
}

fn message(logged: Lsn, wants_reply: bool) -> Vec<u8> {
    let mut message = vec![b'r'];
    // Written, flushed and applied. Postgres falls back on the first, so it is no further ahead.
    for _ in 0..3 {
        message.put_u64(logged.0);
    }
    message.put_i64(Timestamp::now().0 - EPOCH_MICROS);
    message.put_u8(wants_reply.into());
    message
}
