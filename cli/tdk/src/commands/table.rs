//! `tdk table`.

use clap::{Args, Subcommand};
use tabletide_common::Result;
use tabletide_proto::api::*;
use tonic::Streaming;

use crate::client::{Client, Tables, present, request_id};
use crate::flags::{self, At, Named, Within};
use crate::output::{Output, View, note};
use crate::session::Session;
use crate::stop::Outcome;
use crate::transfer::{self, RowSource, Target};

const LISTED: &[&str] = &[
    "collection",
    "name",
    "head/version",
    "rows",
    "mode",
    "writer",
    "head/committed_at",
    "bytes_kept",
    "retention",
];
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
    /// Set which versions a table keeps. The others expire in the background
    #[command(after_help = examples!(
        "table retain --coll shop --name orders --keep-versions 100 --keep-days 2",
        "table retain --coll shop --name orders --keep-all",
    ))]
    Retain {
        #[command(flatten)]
        which: Named,
        #[command(flatten)]
        keep: Keep,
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
    #[command(flatten)]
    at: At,
}

impl From<Pick> for TableRef {
    fn from(Pick { collection, name, at }: Pick) -> Self {
        Self { collection, name, at: at.moment() }
    }
}

/// Replaces both limits: one that is left out keeps nothing by itself.
#[derive(Args)]
#[group(required = true)]
pub(crate) struct Keep {
    /// Keep the newest N versions
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    keep_versions: Option<u64>,
    /// Keep the versions of the last D days, which may be a fraction
    #[arg(long, value_name = "D", value_parser = flags::days)]
    keep_days: Option<f64>,
    /// Keep every version
    #[arg(long, conflicts_with_all = ["keep_versions", "keep_days"])]
    keep_all: bool,
    /// Keep every version of a plain table, and 7 days of an Append or Merge table
    #[arg(long, conflicts_with_all = ["keep_versions", "keep_days", "keep_all"])]
    default: bool,
}

impl From<Keep> for Option<Retention> {
    fn from(Keep { keep_versions, keep_days, default, .. }: Keep) -> Self {
        (!default).then_some(Retention { keep_versions, keep_days })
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
                let request = GetTableSchemaRequest { table: Some(pick.into()) };
                let schema = client.call(Tables::get_table_schema, request).await?;
                out.list(&schema.columns, &["name", "type"], false)?;
            }
            Self::Versions(pick) => {
                let request = ListVersionsRequest { table: Some(pick.into()), max_results };
                let list = client.call(Tables::list_versions, request).await?;
                out.list(&list.versions, VERSIONS, list.more)?;
            }
            Self::Data { pick, len } => {
                print_rows(&client, out, pick.into(), len.unwrap_or(max_results.into())).await?;
            }
            Self::Download { pick, file } => download(&client, out, pick.into(), &file).await?,
            Self::Lineage { pick, downstream } => {
                let request =
                    GetLineageRequest { table: Some(pick.into()), downstream, max_results };
                let lineage = client.call(Tables::get_lineage, request).await?;
                out.list(&lineage.versions, ORIGINS, lineage.more)?;
            }
            Self::Retain { which, keep } => {
                let (full, Named { collection, name }) = (which.full(), which);
                let (request_id, retention) = (request_id(), keep.into());
                let request = RetainVersionsRequest { request_id, collection, name, retention };
                let table = present(client.call(Tables::retain_versions, request).await?.table)?;
                let kept = kept(table.retention.unwrap_or_default());
                out.either(format_args!("{full} keeps {kept}."), &table.view())?;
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

fn kept(retention: Retention) -> String {
    let versions = retention.keep_versions.map(|count| format!("its newest {count} version(s)"));
    let days = retention.keep_days.map(|days| format!("the versions of the last {days} day(s)"));
    let limits: Vec<_> = versions.into_iter().chain(days).collect();
    if limits.is_empty() { "every version".into() } else { limits.join(" and ") }
}

impl RowSource for TableRef {
    type Message = ReadTableResponse;

    async fn open(
        &self,
        client: &Client,
        format: FileFormat,
        max_rows: Option<u64>,
    ) -> Result<Streaming<ReadTableResponse>> {
        let request =
            ReadTableRequest { table: Some(self.clone()), format: format.into(), max_rows };
        client.call_once(Tables::read_table, request).await
    }

    fn columns(first: &ReadTableResponse) -> &[Column] {
        &first.columns
    }

    fn rows(first: &ReadTableResponse) -> u64 {
        first.version.as_ref().map_or(0, |version| version.rows)
    }

    fn data(message: &ReadTableResponse) -> &[u8] {
        &message.data
    }
}

async fn print_rows(client: &Client, out: &Output, table: TableRef, len: u64) -> Result<()> {
    let total = present(transfer::print(client, out, &table, Some(len)).await?.version)?.rows;
    if total > len && !out.is_closed() {
        note(format_args!("There are more rows: {total} in all. Raise --len."));
    }
    Ok(())
}

async fn download(client: &Client, out: &Output, table: TableRef, target: &Target) -> Outcome {
    let version = present(transfer::download(client, &table, target).await?.version)?;
    let (path, mut view) = (target.path.display(), version.view());
    view["file"] = path.to_string().into();
    let done = format!("Saved the {} rows of version {} as {path}.", version.rows, version.version);
    Ok(out.either(done, &view)?)
}
