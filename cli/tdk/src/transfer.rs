//! Brings the rows of a table or a query to standard output or to a file.
//!
//! Rows that are printed cannot be taken back, and a query that is repeated may give others. So all
//! arrive before the first is printed, and a transfer that is cut off simply starts again.

use std::fs::Permissions;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use indicatif::{HumanBytes, HumanCount};
use tabletide_common::{Code, Context, Result};
use tabletide_proto::api::{Column, FileFormat};
use tonic::Streaming;

use crate::client::{Client, present};
use crate::interrupt;
use crate::output::{Output, Progress, Rows};

/// More than this waits to be printed in a temporary file.
const MEMORY_BYTES: usize = 64 << 20;
const PIECE_BYTES: usize = 1 << 16;

/// A call that answers with a message that describes the rows, and then the bytes of one file.
pub(crate) trait RowSource {
    type Message;

    async fn open(
        &self,
        client: &Client,
        format: FileFormat,
        max_rows: Option<u64>,
    ) -> Result<Streaming<Self::Message>>;

    fn columns(first: &Self::Message) -> &[Column];

    /// How many there are, whatever `max_rows` was.
    fn rows(first: &Self::Message) -> u64;

    fn data(message: &Self::Message) -> &[u8];
}

#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) path: PathBuf,
    format: FileFormat,
}

impl Target {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let extension = Path::new(text).extension().unwrap_or_default().to_ascii_lowercase();
        let format = match extension.to_str() {
            Some("parquet") => FileFormat::Parquet,
            Some("csv") => FileFormat::Csv,
            Some("jsonl" | "ndjson") => FileFormat::JsonLines,
            _ => return Err("the name must end in .parquet, .csv or .jsonl"),
        };
        Ok(Self { path: text.into(), format })
    }
}

/// Gives the first message.
pub(crate) async fn print<S: RowSource>(
    client: &Client,
    out: &Output,
    source: &S,
    max_rows: Option<u64>,
) -> Result<S::Message> {
    interrupt::would_say("Nothing goes on running.");
    let what = format!("cannot keep the rows in {}", std::env::temp_dir().display());
    let transfer =
        Transfer { client, source, format: FileFormat::JsonLines, max_rows, what: &what };
    let (first, mut spool) = transfer.run(|| Ok(tempfile::spooled_tempfile(MEMORY_BYTES))).await?;
    spool.rewind().context(Code::Storage, &what)?;

    let mut spool = BufReader::with_capacity(PIECE_BYTES, spool);
    let mut rows = Rows::new(out, S::columns(&first).iter().map(|it| it.name.clone()).collect());
    while !out.is_closed() && !spool.fill_buf().context(Code::Storage, &what)?.is_empty() {
        rows.feed(spool.buffer())?;
        spool.consume(spool.buffer().len());
    }
    rows.finish()?;
    Ok(first)
}

/// Gives the first message.
pub(crate) async fn download<S: RowSource>(
    client: &Client,
    source: &S,
    Target { path, format }: &Target,
) -> Result<S::Message> {
    interrupt::would_say("Nothing was saved, and nothing goes on running.");
    let what = format!("cannot write {}", path.display());
    let new_draft = || {
        let mut draft = tempfile::Builder::new();
        draft.prefix(".tdk-download-").permissions(Permissions::from_mode(0o666));
        interrupt::temporary(|| draft.tempfile_in(path.parent().unwrap_or(path)))
    };
    let transfer = Transfer { client, source, format: *format, max_rows: None, what: &what };
    let (first, draft) = transfer.run(new_draft).await?;
    draft.as_file().sync_all().context(Code::Storage, &what)?;
    draft.persist(path).map_err(|failed| failed.error).context(Code::Storage, &what)?;
    interrupt::would_say(format!("{} is saved.", path.display()));
    Ok(first)
}

struct Transfer<'a, S> {
    client: &'a Client,
    source: &'a S,
    format: FileFormat,
    max_rows: Option<u64>,
    /// Starts the error of a failed write.
    what: &'a str,
}

impl<S: RowSource> Transfer<'_, S> {
    /// The first message, and the sink that got all the data. Each attempt takes a new sink.
    async fn run<W: Write>(&self, new_sink: impl Fn() -> io::Result<W>) -> Result<(S::Message, W)> {
        let Self { client, source, format, max_rows, what } = *self;
        let progress = Progress::start();
        // The kind alone, since the message would name a temporary file.
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => {
                Code::Storage.because(format!("{what}: no such folder")).fix("Create it first.")
            }
            kind => Code::Storage.because(format!("{what}: {kind}")),
        };
        let attempt = async || -> Result<_> {
            progress.say("Waiting for the rows");
            let mut sink = new_sink().map_err(failed)?;
            let mut messages = source.open(client, format, max_rows).await?;
            let first = present(client.next(&mut messages).await?)?;
            let rows = HumanCount(S::rows(&first).min(max_rows.unwrap_or(u64::MAX)));
            let mut bytes = 0;
            loop {
                progress.say(format_args!("Receiving {rows} rows: {} so far", HumanBytes(bytes)));
                let Some(message) = client.next(&mut messages).await? else { break };
                sink.write_all(S::data(&message)).map_err(failed)?;
                bytes += S::data(&message).len() as u64;
            }
            Ok((first, sink))
        };
        client.retrying(attempt).await
    }
}
