use std::cmp::{Ordering, Reverse};

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tabletide_catalog::{Command, TableHistory};
use tabletide_common::selector::{Point, Selector, parse_reference};
use tabletide_common::{Code, Error, Name, Result, Timestamp};
use tabletide_proto::api::table_service_server::TableService;
use tabletide_proto::api::*;
use tabletide_proto::stored::{self, FileSet, Mark};
use tabletide_table::Format;
use tonic::{Request, Response, Status};

use super::{Api, Page, Reply, scope, time};
use crate::read::{self, Direction, Timeline};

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
        let versions =
            self.newest(&picked.history, |mark| mark.number <= newest, page.probe()).await?;
        let (versions, more) = page.cut(versions, |version| version_view(&version));
        Ok(Response::new(ListVersionsResponse { versions, more }))
    }

    async fn read_table(&self, request: Request<ReadTableRequest>) -> Reply<Self::ReadTableStream> {
        let request = request.into_inner();
        let format = match request.format() {
            FileFormat::Unspecified | FileFormat::Parquet => Format::Parquet,
            FileFormat::Csv => Format::Csv,
            FileFormat::JsonLines => Format::JsonLines,
        };
        let (version, rows) = self.pick(request.table).await?.with_data()?;
        let header = ReadTableResponse {
            version: Some(version),
            columns: columns(&rows)?,
            ..Default::default()
        };
        let data = tabletide_table::export(self.store.clone(), rows, format, request.max_rows)
            .map_ok(|data| ReadTableResponse { data, ..Default::default() });
        Ok(Response::new(stream::iter([Ok(header)]).chain(data).err_into().boxed()))
    }

    async fn get_lineage(&self, request: Request<GetLineageRequest>) -> Reply<GetLineageResponse> {
        let GetLineageRequest { table, downstream, max_results } = request.into_inner();
        let picked = self.pick(table).await?;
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

    async fn delete_table(
        &self,
        request: Request<DeleteTableRequest>,
    ) -> Reply<DeleteTableResponse> {
        let DeleteTableRequest { request_id, collection, name } = request.into_inner();
        self.handle.execute(Command::DeleteTable(Name::new(collection, name)), request_id).await?;
        Ok(Response::new(DeleteTableResponse {}))
    }
}

/// What a [`TableRef`] led to.
struct Picked {
    table: Name,
    point: Point,
    history: TableHistory,
    /// The newest version at the moment asked for; 0 if there was none.
    newest: u64,
    in_the_past: bool,
    version: Option<stored::Version>,
}

impl Api {
    async fn pick(&self, reference: Option<TableRef>) -> Result<Picked> {
        let TableRef { collection, name, at } = reference.unwrap_or_default();
        let (table, Selector::One(point)) = parse_reference(&name, &collection)? else {
            return Err(Code::InvalidArgument
                .because(format!("{name:?} does not pick one version"))
                .fix("Use HEAD, HEAD~n, INITIAL or a number."));
        };
        let moment = self.moment(at.and_then(|at| at.kind)).await?;
        let wanted = table.clone();
        let now = self.handle.read(move |catalog| {
            let table = catalog.table(&wanted)?;
            Ok((catalog.table_history(table.id), table.head.clone()))
        });
        let (history, mut head) = now.await?;
        if let Some(moment) = moment {
            head = self.newest(&history, |mark| mark.committed_at <= moment, 1).await?.pop();
        }
        let newest = head.as_ref().map_or(0, |head| head.number);
        let version = Timeline::at(&self.archive, history.clone(), head).point(point).await?;
        Ok(Picked { table, point, history, newest, in_the_past: moment.is_some(), version })
    }

    async fn moment(&self, moment: Option<moment::Kind>) -> Result<Option<Timestamp>> {
        match moment {
            None => Ok(None),
            Some(moment::Kind::Time(time)) => {
                let micros = time.seconds.saturating_mul(1_000_000);
                Ok(Some(Timestamp(micros.saturating_add(i64::from(time.nanos) / 1000))))
            }
            Some(moment::Kind::Plan(id)) => {
                let plan = self.find_plan(&id).await?;
                if plan.status() != stored::PlanStatus::Committed {
                    return Err(Code::Conflict
                        .because(format!("plan {id} has not committed, so it marks no moment"))
                        .fix("`tdk plan list --status committed` shows those that have."));
                }
                Ok(plan.finished_at)
            }
        }
    }

    /// The newest `limit` of the versions that are `early_enough`.
    async fn newest(
        &self,
        history: &TableHistory,
        early_enough: impl Fn(Mark) -> bool,
        limit: usize,
    ) -> Result<Vec<stored::Version>> {
        let place = |mark| if early_enough(mark) { Ordering::Equal } else { Ordering::Greater };
        self.archive.versions(history, place, |_| true, Direction::NewestFirst, limit).await
    }
}

impl Picked {
    fn with_data(self) -> Result<(Version, FileSet)> {
        let version = self.version.as_ref().ok_or_else(|| self.missing())?;
        let rows = version.holds.clone().ok_or_else(|| {
            let cause = format!("{} has had no data up to version {}", self.table, version.number);
            Code::NotFound.because(cause).fix("Its function has returned None for it so far.")
        })?;
        Ok((version_view(version), rows))
    }

    fn missing(&self) -> Error {
        let Self { table, point, newest, .. } = self;
        let (has, when) = if self.in_the_past { ("had", " at that moment") } else { ("has", "") };
        match newest {
            0 => Code::NotFound
                .because(format!("{table} {has} no versions{when}"))
                .fix("A version appears when a plan that writes it commits; see `tdk plan list`."),
            _ => Code::NotFound
                .because(format!("{table} {has} no version {point}{when}; its newest is {newest}"))
                .fix(format!("`tdk table versions {}` lists them.", table.flags())),
        }
    }
}

fn columns(rows: &FileSet) -> Result<Vec<Column>> {
    Ok(tabletide_table::columns(rows)?
        .into_iter()
        .map(|(name, r#type)| Column { name, r#type })
        .collect())
}

fn table_view(table: &stored::Table) -> Table {
    Table {
        collection: table.name.collection.clone(),
        name: table.name.local.clone(),
        writer: table.writer.as_ref().map(Name::to_string),
        head: table.head.as_ref().map(version_view),
        created_at: time(table.created_at),
    }
}

fn version_view(version: &stored::Version) -> Version {
    Version {
        version: version.number,
        plan: version.plan.to_string(),
        committed_at: time(version.committed_at),
        rows: version.holds.as_ref().map_or(0, FileSet::rows),
        bytes: version.holds.as_ref().map_or(0, FileSet::bytes),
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
        committed_at: plan.finished_at.and_then(time),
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
