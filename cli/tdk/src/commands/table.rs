//! `tdk table`.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use prost_types::Timestamp;
use tabletide_common::{Code, Context, Result};
use tabletide_proto::api::*;

use crate::client::{Client, Tables, present, request_id};
use crate::flags::{self, Named, Within};
use crate::output::{Output, Rows, View, note};
use crate::session::Session;
use crate::stop::{Exit, Outcome};

const LISTED: &[&str] =
    &["collection", "name", "writer", "head/version", "head/rows", "head/committed_at"];
const VERSIONS: &[&str] = &["version", "plan", "committed_at", "rows", "bytes", "has_data"];
const ORIGINS: &[&str] =
    &["depth", "table", "version", "plan", "function", "reads", "source_position"];

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List tables
    #[command(after_help = examples!("table list --coll shop"))]
    List(Within),
    /// Show the columns of a version
    #[command(after_help = examples!("table schema --coll shop --name orders"))]
    Schema(Pick),
    /// List a version and those before it
    #[command(after_help = examples!("table versions --coll shop --name orders"))]
    Versions(Pick),
    /// Print the first rows of a version
    #[command(after_help = examples!("table data --coll shop --name orders@HEAD~1 --len 10"))]
    Data {
        #[command(flatten)]
        pick: Pick,
        /// How many rows [default: --max-result]
        #[arg(long, value_name = "N")]
        len: Option<u64>,
    },
    /// Save a version as one file
    #[command(after_help = examples!(
        "table download --coll shop --name orders --file orders.parquet",
        "table download --coll shop --name orders --at 2031-02-03T04:05:06Z --file orders.csv",
    ))]
    Download {
        #[command(flatten)]
        pick: Pick,
        /// Ends in .parquet, .csv or .jsonl. It is replaced only once the download is whole
        #[arg(long, value_parser = Target::parse)]
        file: Target,
    },
    /// Show what a version was made from
    #[command(after_help = examples!("table lineage --coll shop --name orders@7 --downstream"))]
    Lineage {
        #[command(flatten)]
        pick: Pick,
        /// Show what was made from it instead
        #[arg(long)]
        downstream: bool,
    },
    /// Delete a table that no function writes, with all its versions
    #[command(after_help = examples!("table delete --coll shop --name orders"))]
    Delete(Named),
}

/// Picks one version.
#[derive(Args)]
pub(crate) struct Pick {
    /// The collection
    #[arg(short, long = "coll")]
    collection: String,
    /// The table, and a version other than the newest: orders, orders@7, orders@HEAD~1
    #[arg(short, long, value_name = "TABLE[@VERSION]")]
    name: String,
    /// Count HEAD from this time, such as 2031-02-03T04:05:06Z
    #[arg(long, value_name = "TIME", value_parser = flags::time, conflicts_with = "at_plan")]
    at: Option<Timestamp>,
    /// Count HEAD from just after this plan committed
    #[arg(long, value_name = "ID")]
    at_plan: Option<String>,
}

impl From<Pick> for Option<TableRef> {
    fn from(Pick { collection, name, at, at_plan }: Pick) -> Self {
        let kind = at.map(moment::Kind::Time).or(at_plan.map(moment::Kind::Plan));
        Some(TableRef { collection, name, at: kind.map(|kind| Moment { kind: Some(kind) }) })
    }
}

#[derive(Clone)]
pub(crate) struct Target {
    path: PathBuf,
    format: FileFormat,
}

impl Target {
    fn parse(text: &str) -> Result<Self, &'static str> {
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

impl Command {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let (out, max_results) = (&session.out, session.max_result);
        let client = session.connect().await?;
        match self {
            Self::List(within) => {
                let request = ListTablesRequest { collection: within.collection(), max_results };
                let list = client.call(Tables::list_tables, request).await?;
                out.list(&list.tables, LISTED, list.more)?;
            }
            Self::Schema(pick) => {
                let request = GetTableSchemaRequest { table: pick.into() };
                let schema = client.call(Tables::get_table_schema, request).await?;
                out.list(&schema.columns, &["name", "type"], false)?;
            }
            Self::Versions(pick) => {
                let request = ListVersionsRequest { table: pick.into(), max_results };
                let list = client.call(Tables::list_versions, request).await?;
                out.list(&list.versions, VERSIONS, list.more)?;
            }
            Self::Data { pick, len } => {
                print_rows(&client, out, pick, len.unwrap_or(max_results.into())).await?;
            }
            Self::Download { pick, file } => download(&client, out, pick, &file).await?,
            Self::Lineage { pick, downstream } => {
                let request = GetLineageRequest { table: pick.into(), downstream, max_results };
                let lineage = client.call(Tables::get_lineage, request).await?;
                out.list(&lineage.versions, ORIGINS, lineage.more)?;
            }
            Self::Delete(which) => {
                let (full, Named { collection, name }) = (which.full().to_string(), which);
                let request = DeleteTableRequest { request_id: request_id(), collection, name };
                client.call(Tables::delete_table, request).await?;
                out.either(
                    format_args!("Deleted table {full}."),
                    &serde_json::json!({"deleted": full}),
                )?;
            }
        }
        Ok(())
    }
}

/// Rows that are out cannot be taken back, so only the start is retried.
async fn print_rows(client: &Client, out: &Output, pick: Pick, len: u64) -> Result<()> {
    let format = FileFormat::JsonLines.into();
    let request = ReadTableRequest { table: pick.into(), format, max_rows: Some(len) };
    let mut messages = client.call(Tables::read_table, request).await?;
    let first = present(client.next(&mut messages).await?)?;
    let mut rows = Rows::new(out, first.columns.into_iter().map(|column| column.name).collect());
    while let Some(message) = client.next(&mut messages).await? {
        rows.feed(&message.data)?;
        if out.is_closed() {
            return Ok(());
        }
    }
    rows.finish()?;
    let total = present(first.version)?.rows;
    if total > len {
        note(format_args!("There are more rows: {total} in all. Raise --len."));
    }
    Ok(())
}

async fn download(client: &Client, out: &Output, pick: Pick, target: &Target) -> Outcome {
    let request =
        ReadTableRequest { table: pick.into(), format: target.format.into(), max_rows: None };
    let saving = client.retrying(async || save(client, request.clone(), &target.path).await);
    let version = tokio::select! {
        // The handler is in place before the temporary file, which dropping the download removes.
        biased;
        Ok(()) = tokio::signal::ctrl_c() => {
            return Err(Exit::Interrupted.with(Code::Cancelled.because("nothing was saved")));
        }
        version = saving => version?,
    };
    let (path, mut view) = (target.path.display(), version.view());
    view["file"] = path.to_string().into();
    let done = format!("Saved the {} rows of version {} as {path}.", version.rows, version.version);
    Ok(out.either(done, &view)?)
}

async fn save(client: &Client, request: ReadTableRequest, path: &Path) -> Result<Version> {
    let what = format!("cannot write {}", path.display());
    let mut draft = tempfile::Builder::new()
        .prefix(".tdk-download-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))
        .map_err(|error| error.kind())
        .context(Code::Storage, &what)?;
    let mut messages = client.call_once(Tables::read_table, request).await?;
    let first = present(client.next(&mut messages).await?)?;
    while let Some(message) = client.next(&mut messages).await? {
        draft.as_file_mut().write_all(&message.data).context(Code::Storage, &what)?;
    }
    draft.as_file().sync_all().context(Code::Storage, &what)?;
    draft.persist(path).map_err(|failed| failed.error).context(Code::Storage, &what)?;
    present(first.version)
}
