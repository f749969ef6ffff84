use std::cmp::Reverse;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tabletide_catalog::Command;
use tabletide_common::selector::Point;
use tabletide_common::{Code, Name, Result};
use tabletide_proto::api::table_service_server::TableService;
use tabletide_proto::api::*;
use tabletide_proto::stored::{self, FileSet};
use tabletide_table::Format;
use tonic::{Request, Response, Status};

use super::pick::Among;
use super::{Api, Page, Reply, scope, time};
use crate::read;

#[tonic::async_trait]
impl TableService for Api {
    type ReadTableStream = BoxStream<'static, Result<ReadTableResponse, Status>>;

    async fn list_tables(&self, request: Request<ListTablesRequest>) -> Reply<ListTablesResponse> {
        let ListTablesRequest { collection, max_results } = request.into_inner();
        let list = self.handle.read(move |catalog| {
            let in_scope = scope(catalog, &collection)?;
            let mut tables: Vec<_> =
                catalog.tables().filter(|t| in_scope(&t.name.collection)).collect();
            tables.sort_by_key(|table| Reverse(table.id));
            Ok(Page::new(max_results).cut(tables, table_view))
        });
        let (tables, more) = list.await?;
        Ok(Response::new(ListTablesResponse { tables, more }))
    }

    async fn get_table_schema(
        &self,
        request: Request<GetTableSchemaRequest>,
    ) -> Reply<GetTableSchemaResponse> {
        let (_, rows) = self.pick(request.into_inner().table).await?.with_data()?;
        let rows = self.files(rows).await?;
        Ok(Response::new(GetTableSchemaResponse { columns: columns(&rows)? }))
    }

    async fn list_versions(
        &self,
        request: Request<ListVersionsRequest>,
    ) -> Reply<ListVersionsResponse> {
        let ListVersionsRequest { table, max_results } = request.into_inner();
        let picked = self.pick(table).await?;
        let newest = match &picked.version {
            Some(version) => version.number,
            None if picked.point == (Point::Head { back: 0 }) => 0,
            None => return Err(picked.missing().into()),
        };
        let page = Page::new(max_results);
        let versions = self
            .newest(&picked.history, picked.oldest, |mark| mark.number <= newest, page.probe())
            .await?;
        let (versions, more) = page.cut(versions, |version| version_view(&version));
        Ok(Response::new(ListVersionsResponse { versions, more }))
    }

    async fn read_table(&self, request: Request<ReadTableRequest>) -> Reply<Self::ReadTableStream> {
        let request = request.into_inner();
        let format = file_format(request.format());
        let picked = self.pick(request.table).await?;
        let (version, rows) = picked.with_data()?;
        let (version, rows) = (version_view(version), self.files(rows).await?);
        let header = ReadTableResponse {
            version: Some(version),
            columns: columns(&rows)?,
            ..Default::default()
        };
        let data = tabletide_table::export(self.store.clone(), rows, format, request.max_rows);
        let data = self
            .guarded(&picked, data)
            .map_ok(|data| ReadTableResponse { data, ..Default::default() });
        Ok(Response::new(stream::iter([Ok(header)]).chain(data).err_into().boxed()))
    }

    async fn get_lineage(&self, request: Request<GetLineageRequest>) -> Reply<GetLineageResponse> {
        let GetLineageRequest { table, downstream, max_results } = request.into_inner();
        let picked = self.pick_among(Among::All, table).await?;
        let version = picked.version.clone().ok_or_else(|| picked.missing())?;
        let plans = self.handle.read(|catalog| Ok(catalog.plan_history())).await?;
        let (start, page) = ((picked.table, version), Page::new(max_results));
        let origins = if downstream {
            read::downstream(&self.archive, &plans, start, page.probe()).await?
        } else {
            read::upstream(&self.archive, &plans, start, page.probe()).await?
        };
        let (versions, more) = page.cut(origins, origin_view);
        Ok(Response::new(GetLineageResponse { versions, more }))
    }

    async fn retain_versions(
        &self,
        request: Request<RetainVersionsRequest>,
    ) -> Reply<RetainVersionsResponse> {
        let RetainVersionsRequest { request_id, collection, name, retention } =
            request.into_inner();
        if retention
            .and_then(|given| given.keep_days)
            .is_some_and(|days| !(days.is_finite() && days >= 0.0))
        {
            return Err(Code::InvalidArgument.because("the days to keep must be 0 or more").into());
        }
        let retention = retention.map(|Retention { keep_versions, keep_days }| stored::Retention {
            keep_versions,
            keep_days,
        });
        let name = Name::new(collection, name);
        let table = self.handle.ask(move |scheduler| {
            scheduler.execute(Command::Retain { table: name.clone(), retention }, &request_id)?;
            scheduler.catalog().table(&name).map(table_view)
        });
        Ok(Response::new(RetainVersionsResponse { table: Some(table.await?) }))
    }

    async fn delete_table(
        &self,
        request: Request<DeleteTableRequest>,
    ) -> Reply<DeleteTableResponse> {
        let DeleteTableRequest { request_id, collection, name } = request.into_inner();
        self.handle.execute(Command::DeleteTable(Name::new(collection, name)), request_id).await?;
        Ok(Response::new(DeleteTableResponse {}))
    }
}

pub(super) fn file_format(format: FileFormat) -> Format {
    match format {
        FileFormat::Unspecified | FileFormat::Parquet => Format::Parquet,
        FileFormat::Csv => Format::Csv,
        FileFormat::JsonLines => Format::JsonLines,
    }
}

pub(super) fn mode_view(mode: &stored::Mode) -> OutputMode {
    match mode.kind() {
        stored::ModeKind::Replace => OutputMode::Unspecified,
        stored::ModeKind::Append => OutputMode::Append,
        stored::ModeKind::Merge => OutputMode::Merge,
    }
}

pub(super) fn columns(rows: &FileSet) -> Result<Vec<Column>> {
    Ok(tabletide_table::columns(rows)?
        .into_iter()
        .map(|(name, r#type)| Column { name, r#type })
        .collect())
}

fn table_view(table: &stored::Table) -> Table {
    let stored::Retention { keep_versions, keep_days } = table.retention_in_force();
    let written_bytes = table.head.as_ref().map_or(0, |head| head.written_bytes);
    Table {
        collection: table.name.collection.clone(),
        name: table.name.local.clone(),
        writer: table.writer.as_ref().map(Name::to_string),
        head: table.head.as_ref().map(version_view),
        created_at: time(table.created_at),
        mode: mode_view(&table.mode).into(),
        keys: table.mode.keys.clone(),
        retention: Some(Retention { keep_versions, keep_days }),
        oldest_version: table.head.as_ref().map(|_| table.horizon.mark.number.max(1)),
        bytes_kept: written_bytes.saturating_sub(table.horizon.freed_bytes),
    }
}

fn version_view(version: &stored::Version) -> Version {
    let (rows, bytes) = version.size();
    Version {
        version: version.number,
        plan: version.plan.to_string(),
        committed_at: time(version.committed_at),
        rows,
        bytes,
        has_data: version.has_data(),
    }
}

fn origin_view(read::Origin { version, depth, plan, step: index }: read::Origin) -> Origin {
    let step = &plan.steps[index];
    let run = step.run.as_ref();
    Origin {
        table: version.table.to_string(),
        version: version.number,
        depth,
        plan: plan.id.to_string(),
        committed_at: plan.committed_at.and_then(time),
        function: step.function.to_string(),
        code_hash: run.map(|run| run.code_hash.clone()).unwrap_or_default(),
        reads: run.iter().flat_map(|run| &run.reads).map(Into::into).collect(),
        source_position: plan
            .trigger
            .position
            .clone()
            .filter(|_| step.function == plan.trigger.function),
    }
}
