//! Arrow Flight: tables and query results as Arrow, for reading only.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::encode::{DictionaryHandling, FlightDataEncoderBuilder};
use arrow_flight::flight_descriptor::DescriptorType;
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tabletide_common::{Code, Context, Name, Result};
use tabletide_proto::api::TableRef;
use tabletide_proto::stored::Version;
use tabletide_table::{arrow_schema, scan};
use tonic::{Request, Response, Status, Streaming};

use super::pick::Picked;
use super::queries::{Answer, keeping};
use super::{Api, Reply, scope};

/// No collection's name can start so.
const ANSWER_PREFIX: &str = "#query/";
/// How long the result of a query waits to be fetched.
const ANSWER_KEPT: Duration = Duration::from_secs(600);

type Answers = Mutex<HashMap<String, Arc<Answer>>>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub(super) struct Flight {
    api: Api,
    /// By ticket.
    answers: Arc<Answers>,
}

#[tonic::async_trait]
impl FlightService for Flight {
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListFlightsStream = Replies<FlightInfo>;
    type DoGetStream = Replies<FlightData>;
    type DoPutStream = Replies<PutResult>;
    type DoExchangeStream = Replies<FlightData>;
    type DoActionStream = Replies<arrow_flight::Result>;
    type ListActionsStream = Replies<ActionType>;

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        let ticket = text("ticket", &request.into_inner().ticket)?;
        let (schema, batches) = self.rows_for(&ticket).await?;
        let data = FlightDataEncoderBuilder::new()
            .with_dictionary_handling(DictionaryHandling::Resend)
            .with_schema(schema)
            .build(batches.map_err(|error| Status::from(error).into()));
        Ok(Response::new(data.err_into().boxed()))
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        Ok(Response::new(self.describe(request.into_inner()).await?))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        Ok(Response::new(SchemaResult {
            schema: self.describe(request.into_inner()).await?.schema,
        }))
    }

    /// The tables that have data. The criteria, if given, name a collection.
    async fn list_flights(&self, request: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        let collection = text("criteria", &request.into_inner().expression)?;
        let heads = self.api.handle.read(move |catalog| {
            let in_scope = scope(catalog, &collection)?;
            let tables = catalog
                .tables()
                .filter(|table| table.has_data() && in_scope(&table.name.collection));
            Ok(tables
                .filter_map(|table| Some((table.name.clone(), table.head.clone()?)))
                .collect::<Vec<_>>())
        });
        let infos = heads.await?.into_iter().map(|(table, head)| {
            let path =
                FlightDescriptor::new_path(vec![table.collection.clone(), table.local.clone()]);
            Ok(table_info(&table, &head)?.with_descriptor(path))
        });
        Ok(Response::new(stream::iter(infos).boxed()))
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Self::ListActionsStream> {
        Ok(Response::new(stream::empty().boxed()))
    }

    async fn handshake(
        &self,
        _: Request<Streaming<HandshakeRequest>>,
    ) -> Reply<Self::HandshakeStream> {
        Err(Status::unimplemented("send `authorization: Bearer TOKEN` with each call instead"))
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Reply<PollInfo> {
        Err(Status::unimplemented("use GetFlightInfo"))
    }

    async fn do_put(&self, _: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        Err(read_only())
    }

    async fn do_exchange(
        &self,
        _: Request<Streaming<FlightData>>,
    ) -> Reply<Self::DoExchangeStream> {
        Err(read_only())
    }

    async fn do_action(&self, _: Request<Action>) -> Reply<Self::DoActionStream> {
        Err(read_only())
    }
}

impl Flight {
    pub(super) fn new(api: Api) -> Self {
        Self { api, answers: Arc::default() }
    }

    async fn rows_for(
        &self,
        ticket: &str,
    ) -> Result<(SchemaRef, BoxStream<'static, Result<RecordBatch>>)> {
        let store = self.api.store.clone();
        if ticket.starts_with(ANSWER_PREFIX) {
            let answer = lock(&self.answers).get(ticket).cloned().ok_or_else(|| {
                Code::NotFound
                    .because("the query's result is no longer kept")
                    .fix("Call GetFlightInfo again.")
            })?;
            let (schema, batches) = scan(store, answer.rows.clone())?;
            return Ok((schema, keeping(answer, batches).boxed()));
        }
        let picked = self.pick(ticket).await?;
        let (schema, batches) = scan(store, self.api.files(picked.with_data()?.1).await?)?;
        Ok((schema, self.api.guarded(&picked, batches)))
    }

    async fn pick(&self, reference: &str) -> Result<Picked> {
        let (collection, name) = reference.split_once('/').ok_or_else(|| {
            Code::InvalidArgument
                .because(format!("{reference:?} names no table"))
                .fix("Use `collection/table` or `collection/table@version`.")
        })?;
        self.api
            .pick(Some(TableRef { collection: collection.into(), name: name.into(), at: None }))
            .await
    }

    async fn describe(&self, descriptor: FlightDescriptor) -> Result<FlightInfo> {
        let info = if descriptor.r#type() == DescriptorType::Cmd {
            let answer = self.api.query(text("command", &descriptor.cmd)?, None).await?;
            let (rows, ticket) = (answer.rows.clone(), self.keep(answer));
            info(&rows.schema, ticket, (rows.rows(), rows.bytes()))?
        } else {
            let picked = self.pick(&descriptor.path.join("/")).await?;
            table_info(&picked.table, picked.with_data()?.0)?
        };
        Ok(info.with_descriptor(descriptor))
    }

    /// Returns the ticket.
    fn keep(&self, answer: Answer) -> String {
        let ticket = format!("{ANSWER_PREFIX}{}", hex::encode(rand::random::<[u8; 16]>()));
        lock(&self.answers).insert(ticket.clone(), Arc::new(answer));
        let (answers, expired) = (Arc::downgrade(&self.answers), ticket.clone());
        tokio::spawn(async move {
            tokio::time::sleep(ANSWER_KEPT).await;
            if let Some(answers) = answers.upgrade() {
                lock(&answers).remove(&expired);
            }
        });
        ticket
    }
}

/// The ticket names the version by number, so it gives the rows described here whenever it is used.
fn table_info(table: &Name, version: &Version) -> Result<FlightInfo> {
    let schema = version.contents.as_ref().map(|contents| &contents.schema);
    let schema = schema.or(version.returned.as_ref().map(|returned| &returned.schema));
    info(schema.map_or(&[], |schema| schema), format!("{table}@{}", version.number), version.size())
}

fn info(schema: &[u8], ticket: String, (rows, bytes): (u64, u64)) -> Result<FlightInfo> {
    let info = FlightInfo::new()
        .try_with_schema(&*arrow_schema(schema)?)
        .context(Code::Internal, "a schema")?;
    Ok(info
        .with_endpoint(FlightEndpoint::new().with_ticket(Ticket::new(ticket)))
        .with_total_records(rows.cast_signed())
        .with_total_bytes(bytes.cast_signed())
        .with_ordered(true))
}

fn text(what: &str, bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec())
        .context(Code::InvalidArgument, format!("the {what} is not text"))
}

fn read_only() -> Status {
    Status::unimplemented("Flight is for reading; tables are written by functions")
}

fn lock(answers: &Answers) -> MutexGuard<'_, HashMap<String, Arc<Answer>>> {
    answers.lock().unwrap_or_else(PoisonError::into_inner)
}
