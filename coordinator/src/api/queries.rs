use std::time::Duration;

use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use tabletide_common::selector::Point;
use tabletide_common::{Code, Context, Result};
use tabletide_proto::api::query_service_server::QueryService;
use tabletide_proto::api::{Moment, RunQueryRequest, RunQueryResponse};
use tabletide_proto::stored::FileSet;
use tabletide_proto::worker::{Frame, QueryJob, chore, chore_finished};
use tonic::{Request, Response, Status};

use super::pick::Among;
use super::tables::{columns, file_format};
use super::{Api, Reply};
use crate::read::sql;
use crate::scheduler::{Lease, other_answer};

const QUERY_TIMEOUT: Duration = Duration::from_secs(3600);

/// A query's rows, which stay in the store for as long as this lives.
pub(super) struct Answer {
    pub rows: FileSet,
    _lease: Lease,
}

#[tonic::async_trait]
impl QueryService for Api {
    type RunQueryStream = BoxStream<'static, Result<RunQueryResponse, Status>>;

    async fn run_query(&self, request: Request<RunQueryRequest>) -> Reply<Self::RunQueryStream> {
        let request = request.into_inner();
        let format = file_format(request.format());
        let answer = self.query(request.sql, request.at).await?;
        let header = RunQueryResponse {
            rows: Some(answer.rows.rows()),
            columns: columns(&answer.rows)?,
            ..Default::default()
        };
        let data = tabletide_table::export(
            self.store.clone(),
            answer.rows.clone(),
            format,
            request.max_rows,
        );
        let data =
            keeping(answer, data).map_ok(|data| RunQueryResponse { data, ..Default::default() });
        Ok(Response::new(stream::iter([Ok(header)]).chain(data).err_into().boxed()))
    }
}

impl Api {
    pub(super) async fn query(&self, text: String, at: Option<Moment>) -> Result<Answer> {
        let parsed = tokio::task::spawn_blocking(move || sql::parse(&text)).await;
        let sql::Query { sql, tables } =
            parsed.context(Code::InvalidQuery, "cannot parse the query")??;
        let heads = tables.into_iter().map(|table| (table, Point::Head { back: 0 }));
        let mut job = QueryJob { sql, ..QueryJob::default() };
        let mut read = Vec::new();
        for picked in self.pick_together(Among::Retained, heads.collect(), at).await? {
            read.extend(picked.reference());
            let identifier = format!("{}.{}", picked.table.collection, picked.table.local);
            job.tables.insert(
                identifier,
                Frame { rows: Some(picked.with_data()?.1), ..Frame::default() },
            );
        }
        let done = tokio::time::timeout(QUERY_TIMEOUT, self.handle.chore(chore::Kind::Query(job)));
        match done.await {
            Ok(Ok((chore_finished::Result::Queried(rows), lease))) => {
                Ok(Answer { rows, _lease: lease })
            }
            Ok(Ok(_)) => Err(other_answer()),
            // A mistake in a query over busy tables must not pass for expiry.
            Ok(Err(error)) if !error.cause.contains(".parquet") => Err(error),
            Ok(Err(error)) => Err(self.blame_expiry(error, &read).await),
            Err(_) => Err(Code::RunTimeout.because("the query did not finish within an hour")),
        }
    }
}

/// `items`, with `kept` alive until they are dropped.
pub(super) fn keeping<T>(kept: impl Send, items: impl Stream<Item = T>) -> impl Stream<Item = T> {
    items.inspect(move |_| {
        let _kept = &kept;
    })
}
