//! Work on files, off the async threads, that ends soon after its future is dropped.

use std::fs::File;
use std::io::{self, Read};

use tabletide_common::{Code, Context, Result};
use tokio_util::sync::CancellationToken;

/// How much is copied between two looks at the [`Stop`].
const STRIDE_BYTES: u64 = 64 << 20;

pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce(&Stop) -> Result<T> + Send + 'static,
) -> Result<T> {
    let token = CancellationToken::new();
    let _cancels_when_dropped = token.clone().drop_guard();
    let done = tokio::task::spawn_blocking(move || work(&Stop(token))).await;
    done.context(Code::Internal, "work on a file was cut short")?
}

pub(crate) struct Stop(CancellationToken);

impl Stop {
    /// Returns the number of bytes. Between two files, the kernel does the copying.
    pub(crate) fn copy(&self, from: &mut impl Read, to: &mut File) -> io::Result<u64> {
        let mut total = 0;
        while !self.0.is_cancelled() {
            match io::copy(&mut from.by_ref().take(STRIDE_BYTES), to)? {
                0 => return Ok(total),
                copied => total += copied,
            }
        }
        Err(io::Error::other("the run was stopped"))
    }
}
