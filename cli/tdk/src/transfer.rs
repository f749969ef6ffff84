//! Brings the rows of a table or a query to standard output or to a file.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tabletide_common::{Code, Context, Result};
use tabletide_proto::api::{Column, FileFormat};
use tonic::Streaming;

use crate::client::{Client, present};
use crate::output::{Output, Rows};
use crate::stop::{Exit, Stop};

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

/// Gives the first message. Rows that are out cannot be taken back, so only the start is retried.
pub(crate) async fn print<S: RowSource>(
    client: &Client,
    out: &Output,
    source: &S,
    max_rows: Option<u64>,
) -> Result<S::Message> {
    let open = async || source.open(client, FileFormat::JsonLines, max_rows).await;
    let mut messages = client.retrying(open).await?;
    let first = present(client.next(&mut messages).await?)?;
    let mut rows = Rows::new(out, S::columns(&first).iter().map(|it| it.name.clone()).collect());
    while !out.is_closed()
        && let Some(message) = client.next(&mut messages).await?
    {
        rows.feed(S::data(&message))?;
    }
    rows.finish()?;
    Ok(first)
}

/// Gives the first message.
pub(crate) async fn download<S: RowSource>(
    client: &Client,
    source: &S,
    target: &Target,
) -> Result<S::Message, Stop> {
    tokio::select! {
        // The handler is in place before the temporary file, which dropping the download removes.
        biased;
        Ok(()) = tokio::signal::ctrl_c() => {
            Err(Exit::Interrupted.with(Code::Cancelled.because("nothing was saved")))
        }
        first = client.retrying(async || save(client, source, target).await) => Ok(first?),
    }
}

async fn save<S: RowSource>(client: &Client, source: &S, target: &Target) -> Result<S::Message> {
    let Target { path, format } = target;
    let what = format!("cannot write {}", path.display());
    let mut draft = tempfile::Builder::new()
        .prefix(".tdk-download-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))
        .map_err(|error| error.kind())
        .context(Code::Storage, &what)?;
    let mut messages = source.open(client, *format, None).await?;
    let first = present(client.next(&mut messages).await?)?;
    while let Some(message) = client.next(&mut messages).await? {
        draft.as_file_mut().write_all(S::data(&message)).context(Code::Storage, &what)?;
    }
    draft.as_file().sync_all().context(Code::Storage, &what)?;
    draft.persist(path).map_err(|failed| failed.error).context(Code::Storage, &what)?;
    Ok(first)
}
