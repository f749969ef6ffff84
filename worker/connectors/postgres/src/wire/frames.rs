//! Cuts the server's bytes into messages, without copying them.
//!
//! Postgres writes each change to the socket on its own. A reader that waits on the socket is woken
//! for every one, and both sides then spend their time in the kernel. So after a read that found
//! little, the next one waits a moment and takes all that has gathered. During a backlog it
//! waits longer: a socket that is not read stops acknowledging at once, so the server's kernel joins
//! its small writes into few packets, and sending costs it far less.

use std::io;
use std::time::Duration;

use futures::FutureExt;
use tabletide_common::Code;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_postgres::error::SqlState;

use super::Cursor;
use crate::failure::{Failure, unexpected};

const HEADER_BYTES: usize = 5;
/// The largest row. It is held whole, and once more when decoded.
const MAX_FRAME_BYTES: usize = 512 << 20;
const READ_BYTES: usize = 512 << 10;
const SHORT_PAUSE: Duration = Duration::from_millis(1);
/// A read of this much after a short pause means that a backlog is flowing.
const BACKLOG_BYTES: usize = 8 << 10;
const BACKLOG_PAUSE: Duration = Duration::from_millis(20);

/// How the server writes a long flow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    /// Many rows at a time, as in a `COPY`.
    Buffered,
    /// Each change on its own, as in replication.
    Unbuffered,
}

pub(crate) struct Frame<'a> {
    pub(crate) tag: u8,
    pub(crate) body: &'a [u8],
}

pub(crate) struct Frames<R> {
    socket: R,
    buffer: Vec<u8>,
    /// Where the first message that has not been handed out begins.
    start: usize,
    pause_until: Option<Instant>,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub(super) fn new(socket: R) -> Self {
        Self { socket, buffer: Vec::new(), start: 0, pause_until: None }
    }

    /// The next message if it has arrived whole. An error from the server is an `Err`.
    pub(crate) fn buffered(&mut self) -> Result<Option<Frame<'_>>, Failure> {
        self.whole_length()?.map(|length| self.take(length)).transpose()
    }

    /// Waits for the next message.
    pub(crate) async fn next(&mut self, patience: Duration) -> Result<Frame<'_>, Failure> {
        loop {
            if let Some(length) = self.whole_length()? {
                return self.take(length);
            }
            self.read(patience).await?;
        }
    }

    /// Waits for more bytes of a long flow. Nothing is lost if the future is dropped, or if it
    /// fails with [`silence`].
    pub(crate) async fn fill(&mut self, flow: Flow, patience: Duration) -> Result<(), Failure> {
        if let Some(moment) = self.pause_until {
            sleep_until(moment).await;
        }
        let count = self.read(patience).await?;
        let is_backlog = flow == Flow::Unbuffered && count >= BACKLOG_BYTES;
        let pause = if is_backlog { BACKLOG_PAUSE } else { SHORT_PAUSE };
        let is_drained = count < if is_backlog { READ_BYTES } else { READ_BYTES / 2 };
        self.pause_until = is_drained.then(|| Instant::now() + pause);
        Ok(())
    }

    async fn read(&mut self, patience: Duration) -> Result<usize, Failure> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let held = self.buffer.len();
        if held < READ_BYTES {
            self.buffer.shrink_to(4 * READ_BYTES);
        }
        self.buffer.reserve(READ_BYTES);
        let mut socket = (&mut self.socket).take(READ_BYTES as u64);
        let first = timeout(patience, socket.read_buf(&mut self.buffer)).await;
        let first = first.map_err(|_| silence(patience))??;
        if first == 0 {
            return Err(io::Error::other("the server closed it").into());
        }
        // TLS yields one record a read. An end or error shows again at the next call.
        while let Some(Ok(1..)) = socket.read_buf(&mut self.buffer).now_or_never() {}
        Ok(self.buffer.len() - held)
    }

    fn whole_length(&self) -> Result<Option<usize>, Failure> {
        let waiting = &self.buffer[self.start..];
        let Some([_, length @ ..]) = waiting.first_chunk::<HEADER_BYTES>() else { return Ok(None) };
        match (u32::from_be_bytes(*length) as usize).saturating_add(1) {
            ..HEADER_BYTES => Err(unexpected("a message of impossible length").into()),
            length @ ..=MAX_FRAME_BYTES => Ok((length <= waiting.len()).then_some(length)),
            length => Err(too_large(length)),
        }
    }

    fn take(&mut self, length: usize) -> Result<Frame<'_>, Failure> {
        let message = &self.buffer[self.start..self.start + length];
        self.start += length;
        match (message[0], &message[HEADER_BYTES..]) {
            (b'E', body) => Err(server_error(body)),
            (tag, body) => Ok(Frame { tag, body }),
        }
    }
}

pub(crate) fn silence(patience: Duration) -> Failure {
    let secs = patience.as_secs();
    let error = Code::SourceUnavailable.because(format!("Postgres has sent nothing for {secs} s"));
    Failure { state: Some(SqlState::CONNECTION_FAILURE), error }
}

#[cold]
fn too_large(length: usize) -> Failure {
    let (size, limit) = (length >> 20, MAX_FRAME_BYTES >> 20);
    Code::TooLarge
        .because(format!("the server sent a message of {size} MiB; a row may have {limit} MiB"))
        .into()
}

/// A field of an error or a notice, or nothing if it has none of that kind.
pub(crate) fn notice_field(body: &[u8], kind: u8) -> String {
    let mut fields = Cursor(body);
    let mut fields = std::iter::from_fn(|| fields.u8().ok().zip(fields.text().ok()));
    fields.find(|(found, _)| *found == kind).map(|(_, text)| text).unwrap_or_default()
}

#[cold]
fn server_error(body: &[u8]) -> Failure {
    let [state, message, detail, hint] = b"CMDH".map(|kind| notice_field(body, kind));
    Failure::from_server(SqlState::from_code(&state), &message, &detail, &hint)
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    async fn first_error(bytes: &[u8]) -> Failure {
        Frames::new(bytes).next(PATIENCE).await.err().unwrap()
    }

    #[tokio::test]
    async fn messages_survive_any_split() {
        let (mut server, client) = tokio::io::duplex(3);
        tokio::spawn(async move { server.write_all(b"d\0\0\0\x07abcZ\0\0\0\x04").await });
        let mut frames = Frames::new(client);
        assert_eq!(frames.next(PATIENCE).await.unwrap().body, b"abc");
        assert_eq!(frames.next(PATIENCE).await.unwrap().tag, b'Z');
    }

    #[tokio::test]
    async fn bad_lengths_errors_and_silence_are_failures() {
        assert_eq!(first_error(b"d\0\0\0\x03").await.error.code, Code::SourceProtocol);
        assert_eq!(first_error(b"d\xff\xff\xff\xff").await.error.code, Code::TooLarge);
        assert_eq!(first_error(b"d\0\0\0\x09ab").await.error.code, Code::SourceUnavailable);
        assert!(first_error(b"E\0\0\0\x10C28P01\0Mno\0\0").await.is(&SqlState::INVALID_PASSWORD));

        let (_server, client) = tokio::io::duplex(1);
        let silence =
            Frames::new(client).fill(Flow::Buffered, Duration::from_millis(1)).await.unwrap_err();
        assert!(silence.error.cause.contains("has sent nothing"));
    }
}
