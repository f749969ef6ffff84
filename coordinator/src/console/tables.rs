use std::cmp::Ordering;
use std::ops::RangeInclusive;

use axum::Json;
use axum::extract::{Query, State};
use futures::TryStreamExt;
use serde_json::json;
use tabletide_catalog::{Catalog, TableHistory};
use tabletide_common::ids::PlanId;
use tabletide_common::{Code, Name, Result, Timestamp};
use tabletide_proto::api::table_service_server::TableService;
use tabletide_proto::api::{
    FileFormat, GetLineageRequest, ListTablesRequest, ListTablesResponse, ListVersionsRequest,
    ReadTableRequest, TableRef,
};
use tabletide_proto::stored::{Function, Mark, Version};
use tabletide_table::{Format, export};
use tonic::Request;

use super::answer::{Answer, to_json};
use super::graph::activities;
use super::rows::grid;
use super::{ALL, Asked, Console};
use crate::api::Api;
use crate::read::Direction;

const MOST_ROWS: u32 = 1000;
/// The columns by which the table of a data quality `Summary` is known.
const SUMMARY: [&str; 4] = ["verdict", "classifier", "true_count", "unjudged_count"];

impl Asked {
    fn table(&self) -> Option<TableRef> {
        Some(TableRef { collection: self.collection.clone(), name: self.name.clone(), at: None })
    }
}

/// Those of one collection; all, if it is empty.
pub(super) async fn of(api: &Api, collection: &str) -> Result<ListTablesResponse> {
    let request = ListTablesRequest { collection: collection.to_owned(), max_results: ALL };
    Ok(api.list_tables(Request::new(request)).await?.into_inner())
}

pub(super) async fn list(State(Console { api, .. }): State<Console>) -> Answer {
    Ok(Json(to_json(&of(&api, "").await?)?))
}

/// The table, the chosen version with those before it, and how its writer is doing.
pub(super) async fn one(
    State(Console { api, .. }): State<Console>,
    Query(asked): Query<Asked>,
) -> Answer {
    let request = ListVersionsRequest { table: asked.table(), max_results: asked.limit };
    let mut answer = to_json(api.list_versions(Request::new(request)).await?.get_ref())?;
    let name = asked.subject();
    let table =
        of(&api, &name.collection).await?.tables.into_iter().find(|it| it.name == name.local);
    answer["table"] = to_json(&table.unwrap_or_default())?;
    let read = api.handle.read(move |it| Ok((it.table(&name)?.writer.clone(), it.plan_history())));
    let (writer, plans) = read.await?;
    let activities = activities(&plans);
    answer["activity"] = json!(writer.as_ref().and_then(|writer| activities.get(writer)));
    Ok(Json(answer))
}

pub(super) async fn rows(
    State(Console { api, .. }): State<Console>,
    Query(asked): Query<Asked>,
) -> Answer {
    let request = ReadTableRequest {
        table: asked.table(),
        format: FileFormat::JsonLines.into(),
        max_rows: Some(asked.limit.min(MOST_ROWS).into()),
    };
    let mut replies = api.read_table(Request::new(request)).await?.into_inner();
    let header = replies.try_next().await?.unwrap_or_default();
    let columns = header.columns.into_iter().map(|column| (column.name, column.r#type)).collect();
    Ok(Json(grid(columns, replies.map_ok(|reply| reply.data).err_into()).await?))
}

pub(super) async fn lineage(
    State(Console { api, .. }): State<Console>,
    Query(asked): Query<Asked>,
) -> Answer {
    let mut answer = json!({});
    for (side, downstream) in [("upstream", false), ("downstream", true)] {
        let request =
            GetLineageRequest { table: asked.table(), downstream, max_results: asked.limit };
        answer[side] = to_json(api.get_lineage(Request::new(request)).await?.get_ref())?;
    }
    Ok(Json(answer))
}

/// The tables that data quality operators wrote along with a table in one plan, with the rows of
/// those that are summaries.
pub(super) async fn quality(
    State(Console { api, .. }): State<Console>,
    Query(asked): Query<Asked>,
) -> Answer {
    let (name, id) = (asked.subject(), asked.plan.parse().map(PlanId));
    let id = id.map_err(|_| Code::InvalidArgument.because("the plan's id is not a number"))?;
    let read = api.handle.read(move |catalog| {
        let writer = catalog.table(&name)?.writer.as_ref().map(|it| catalog.function(it));
        let by_actions = writer.transpose()?.into_iter().flat_map(|it| outputs(catalog, it, true));
        Ok((by_actions.collect::<Vec<_>>(), catalog.plan_history()))
    });
    let (tables, plans) = read.await?;
    let at = api.archive.plan(&plans, id).await?.committed_at.unwrap_or_default();
    let mut written = Vec::new();
    for (table, history) in tables {
        let version = committed(&api, &history, at..=at).await?.pop().filter(Version::has_data);
        let Some(Version { number, returned: Some(rows), .. }) = version else { continue };
        let mut entry =
            json!({ "table": table.to_string(), "version": number, "rows": rows.rows() });
        let columns = tabletide_table::columns(&rows)?;
        if SUMMARY.iter().all(|wanted| columns.iter().any(|(name, _)| name == wanted)) {
            let lines = export(api.store.clone(), rows, Format::JsonLines, Some(MOST_ROWS.into()));
            entry["summary"] = grid(columns, lines).await?;
        }
        written.push(entry);
    }
    Ok(Json(written.into()))
}

/// The tables that a function returns, or those that its actions write.
pub(super) fn outputs(
    catalog: &Catalog,
    function: &Function,
    by_action: bool,
) -> impl Iterator<Item = (Name, TableHistory)> {
    let chosen = function.definition.outputs.iter().filter(move |it| it.by_action == by_action);
    let tables = chosen.filter_map(move |output| catalog.table(&output.table).ok());
    tables.map(move |table| (table.name.clone(), catalog.table_history(table.id)))
}

/// A table's versions that were committed in a span of time.
pub(super) async fn committed(
    api: &Api,
    table: &TableHistory,
    span: RangeInclusive<Timestamp>,
) -> Result<Vec<Version>> {
    let place = |mark: Mark| match mark.committed_at {
        at if at < *span.start() => Ordering::Less,
        at if at > *span.end() => Ordering::Greater,
        _ => Ordering::Equal,
    };
    api.archive.versions(table, place, |_| true, Direction::OldestFirst, usize::MAX).await
}
