//! Runs code that blocks for a caller that must not.
//!
//! The work gets a thread of its own, since a reader never ends. A call into the driver cannot be
//! interrupted, so the work looks before each whether it is still wanted, and each has a time limit.

use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use tabletide_common::{Code, Context, Result};
use tabletide_connector::Feedback;
use tokio::sync::{oneshot, watch};

/// The future that waits for the work.
pub(crate) struct Caller(Receiver<()>);

impl Caller {
    /// Fails if the future has been dropped.
    pub(crate) fn is_waiting(&self) -> Result<()> {
        self.pause(Duration::ZERO)
    }

    /// Ends early when there is feedback, and fails as soon as the future is dropped.
    pub(crate) fn pause(&self, time: Duration) -> Result<()> {
        match self.0.recv_timeout(time) {
            Ok(()) | Err(RecvTimeoutError::Timeout) => Ok(()),
            Err(RecvTimeoutError::Disconnected) => {
                Err(Code::Cancelled.because("the stream was stopped"))
            }
        }
    }
}

pub(crate) async fn on_thread<T: Send + 'static>(
    feedback: Option<watch::Receiver<Feedback>>,
    work: impl FnOnce(&Caller) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (wake, woken) = sync_channel(1);
    let (finish, mut finished) = oneshot::channel();
    std::thread::Builder::new()
        .name("db2".to_owned())
        .spawn(move || finish.send(work(&Caller(woken))).ok())
        .context(Code::Internal, "cannot start a thread for ODBC")?;
    let relay = async {
        let Some(mut feedback) = feedback else { return };
        while feedback.changed().await.is_ok() {
            wake.try_send(()).ok();
        }
    };
    let outcome = tokio::select! {
        outcome = &mut finished => outcome,
        () = relay => finished.await,
    };
    // odbc-api panics when a driver fails to close a cursor or a connection, as on a broken one.
    outcome.unwrap_or_else(|_| {
        Err(Code::SourceUnavailable
            .because("the connection to Db2 ended abruptly; the server's log has the details"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn dropping_the_future_stops_the_work() {
        let (begin, begun) = oneshot::channel();
        let (end, ended) = oneshot::channel();
        let work = on_thread(None, |caller| {
            begin.send(()).unwrap();
            end.send(caller.pause(Duration::MAX)).unwrap();
            Ok(())
        });
        tokio::select! {
            _ = work => panic!("the work ended by itself"),
            _ = begun => {}
        }
        assert_eq!(ended.await.unwrap().unwrap_err().code, Code::Cancelled);
    }
}
