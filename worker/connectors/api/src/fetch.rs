//! The contract between a publisher's source and the worker that runs the publisher.
//!
//! The source is read to its end first, and only then does the function run. A database sends rows,
//! which the worker stages as Parquet; a file system names local files, which the runner parses.

use std::path::PathBuf;

use bytes::Bytes;
use serde_json::{Map, Value};
use tabletide_common::{Code, Result, Secret};
use tokio::sync::mpsc;

use crate::Chunk;

pub struct FetchRequest {
    /// `--coll C --name N`, for errors that name a command.
    pub function_flags: String,
    pub connection: Secret<Value>,
    /// Has passed `Descriptor::check_source`.
    pub settings: Value,
    /// What `ctx.set_attr` has committed. Types that JSON lacks are tagged: `{"$date": "…"}`, and
    /// likewise `$datetime`, `$decimal`, `$float` (not finite) and `$int` (past 64 bits).
    pub attributes: Map<String, Value>,
    /// What the last committed run returned, such as the files read. It is stored, so every later
    /// release of the connector must read it.
    pub memory: Option<Bytes>,
    /// An empty folder that lasts until the function has run.
    pub scratch: PathBuf,
}

#[derive(Debug)]
pub enum Fetched {
    /// All of a slot's chunks have one schema. A result without rows is one empty chunk.
    Rows(Chunk),
    /// A slot's files, oldest first.
    File(SourceFile),
    /// A line for the run's log.
    Warning(String),
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub slot: usize,
    /// What messages and `@td.file.path` call it.
    pub name: String,
    /// Where its bytes are, unpacked if `name` ends in `.gz` or `.zst`.
    pub path: PathBuf,
}

/// Where a source sends what it reads. Bounded: a slow store slows the source.
#[derive(Clone)]
pub struct FetchOutput(mpsc::Sender<Fetched>);

impl FetchOutput {
    /// Enough for decoding and encoding to overlap; each item may hold megabytes.
    const CAPACITY: usize = 4;

    pub fn channel() -> (Self, mpsc::Receiver<Fetched>) {
        let (sender, receiver) = mpsc::channel(Self::CAPACITY);
        (Self(sender), receiver)
    }

    pub async fn send(&self, fetched: Fetched) -> Result<()> {
        self.0.send(fetched).await.map_err(|_| Code::Cancelled.because("the run was stopped"))
    }
}
