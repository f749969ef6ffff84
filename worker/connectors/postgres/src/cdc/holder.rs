//! Gets the slot from whoever holds it.
//!
//! The server process of a reader that froze, or was cut off without a word, lives on until
//! `wal_sender_timeout`. So each reader signs its connection, and ends that of an earlier epoch of
//! its own stream, whose reports the catalog would refuse anyway. Anyone else is waited for.

use std::mem::replace;
use std::time::Duration;

use tabletide_common::ids::Epoch;
use tabletide_common::{Code, Result};
use tokio::time::{Instant, sleep};

use super::Reader;
use crate::catalog::get;
use crate::catalog::slot::Slot;
use crate::endpoint::Endpoint;

const POLL: Duration = Duration::from_millis(100);
/// Of a stream's key. The server cuts an `application_name` at 63 bytes.
const KEY_BYTES: usize = 20;

pub(super) struct Signature {
    stream: String,
    epoch: Epoch,
}

impl Signature {
    pub(super) fn new(key: &str, epoch: Epoch) -> Self {
        let end = &key[key.ceil_char_boundary(key.len().saturating_sub(KEY_BYTES))..];
        Self { stream: end.to_owned(), epoch }
    }

    pub(super) fn on(&self, endpoint: &Endpoint) -> Endpoint {
        let (Self { stream, epoch }, mut signed) = (self, endpoint.clone());
        signed.application_name =
            format!("reader {stream} {epoch} of {}", endpoint.application_name);
        signed
    }

    fn succeeds(&self, application_name: &str) -> bool {
        matches!(
            application_name.split(' ').collect::<Vec<_>>()[..],
            ["reader", stream, epoch, "of", ..]
                if stream == self.stream && epoch.parse().is_ok_and(|it| Epoch(it) < self.epoch)
        )
    }
}

/// Returns the slot, if there is one, once no process reads it.
pub(super) async fn wait_for_slot(reader: &Reader) -> Result<Option<Slot>> {
    let name = &reader.settings.slot;
    let deadline = Instant::now() + Duration::from_secs(60) + reader.server.sender_timeout;
    let mut noted = false;
    loop {
        let slot = Slot::read(&reader.catalog, name).await?;
        let Some(pid) = slot.as_ref().filter(|slot| slot.suits).and_then(|slot| slot.holder) else {
            return Ok(slot);
        };
        let cause = format!("the slot {name} is active for PID {pid}");
        if Instant::now() > deadline {
            return Err(Code::SourceUnavailable.because(cause).fix(format!(
                "Stop what is reading it, or run: SELECT pg_terminate_backend({pid});"
            )));
        }
        if !replace(&mut noted, true) {
            reader.note(format!("Waiting, because {cause}.")).await?;
        }
        end_if_earlier(reader, pid).await?;
        sleep(POLL).await;
    }
}

async fn end_if_earlier(Reader { catalog, signature, .. }: &Reader, pid: i32) -> Result<()> {
    let query = "SELECT concat(application_name) FROM pg_stat_activity WHERE pid = $1";
    for row in catalog.query(query, &[&pid]).await? {
        if signature.succeeds(get(&row, 0)?) {
            // If the role may not, the timeout does it.
            catalog.query("SELECT pg_terminate_backend($1)", &[&pid]).await.ok();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_earlier_reader_of_the_same_stream_is_succeeded() {
        let names = ["reader a-1 4 of x", "reader a-1 5 of x", "reader b-1 4 of x", "psql", ""];
        let ours = Signature::new("a-1", Epoch(5));
        assert_eq!(names.map(|name| ours.succeeds(name)), [true, false, false, false, false]);
    }
}
