//! `tdk sql`.

use clap::Args;
use serde_json::json;
use tabletide_common::Result;
use tabletide_proto::api::{Column, FileFormat, Moment, RunQueryRequest, RunQueryResponse};
use tonic::Streaming;

use crate::client::{Client, Queries, present};
use crate::files::text;
use crate::flags::At;
use crate::output::note;
use crate::session::Session;
use crate::stop::Outcome;
use crate::transfer::{self, RowSource, Target};

const QUERY_BYTES: usize = 1 << 20;

#[derive(Args)]
pub(crate) struct Command {
    /// One SELECT, with tables named collection.table; or - to read it from standard input
    // A query may start with a comment.
    #[arg(allow_hyphen_values = true)]
    query: String,
    #[command(flatten)]
    at: At,
    /// Save the result as .parquet, .csv or .jsonl. It is replaced only once the result is whole
    #[arg(long, value_parser = Target::parse)]
    file: Option<Target>,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let sql = if self.query == "-" { text::read_stdin(QUERY_BYTES)? } else { self.query };
        let query = Query { sql, at: self.at.moment() };
        let (client, out) = (session.connect().await?, &session.out);
        if let Some(target) = self.file {
            let rows = present(transfer::download(&client, &query, &target).await?.rows)?;
            let path = target.path.display().to_string();
            let done = format!("Saved {rows} rows as {path}.");
            return Ok(out.either(done, &json!({"rows": rows, "file": path}))?);
        }
        // A program gets every row: it would not notice that some are missing.
        let shown = out.is_for_people().then_some(session.max_result.into());
        let total = present(transfer::print(&client, out, &query, shown).await?.rows)?;
        if shown.is_some_and(|shown| total > shown) {
            note(format_args!("There are more rows: {total} in all. Raise --max-result."));
        }
        Ok(())
    }
}

struct Query {
    sql: String,
    at: Option<Moment>,
}

impl RowSource for Query {
    type Message = RunQueryResponse;

    async fn open(
        &self,
        client: &Client,
        format: FileFormat,
        max_rows: Option<u64>,
    ) -> Result<Streaming<RunQueryResponse>> {
        let (sql, at, format) = (self.sql.clone(), self.at.clone(), format.into());
        client.call_once(Queries::run_query, RunQueryRequest { sql, at, format, max_rows }).await
    }

    fn columns(first: &RunQueryResponse) -> &[Column] {
        &first.columns
    }

    fn rows(first: &RunQueryResponse) -> u64 {
        first.rows()
    }

    fn data(message: &RunQueryResponse) -> &[u8] {
        &message.data
    }
}
