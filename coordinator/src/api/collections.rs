use std::cmp::Reverse;

use tabletide_catalog::{Catalog, Command, RegisterMode};
use tabletide_common::{Result, check_name};
use tabletide_proto::api::collection_service_server::CollectionService;
use tabletide_proto::api::*;
use tabletide_proto::stored;
use tabletide_proto::worker::{CheckJob, Usage, chore, chore_finished};
use tonic::{Request, Response};

use super::auth::Access;
use super::{Api, Page, Reply, time};
use crate::scheduler::other_answer;

#[tonic::async_trait]
impl CollectionService for Api {
    async fn create_collection(
        &self,
        request: Request<CreateCollectionRequest>,
    ) -> Reply<CreateCollectionResponse> {
        let access =
            request.extensions().get().copied().unwrap_or(Access::Api(stored::Role::Reader));
        let CreateCollectionRequest { request_id, name, connection, update } = request.into_inner();
        if connection.is_some() {
            access.require(Access::Api(stored::Role::Admin))?;
        }
        let mode = if update { RegisterMode::CreateOrUpdate } else { RegisterMode::Create };
        let collection = self.save_collection(request_id, name, connection, mode).await?;
        Ok(Response::new(CreateCollectionResponse { collection: Some(collection) }))
    }

    async fn update_collection(
        &self,
        request: Request<UpdateCollectionRequest>,
    ) -> Reply<UpdateCollectionResponse> {
        let UpdateCollectionRequest { request_id, name, connection } = request.into_inner();
        let collection =
            self.save_collection(request_id, name, connection, RegisterMode::Update).await?;
        Ok(Response::new(UpdateCollectionResponse { collection: Some(collection) }))
    }

    async fn get_collection(
        &self,
        request: Request<GetCollectionRequest>,
    ) -> Reply<GetCollectionResponse> {
        let name = request.into_inner().name;
        let collection =
            self.handle.read(move |catalog| Ok(view(catalog, catalog.collection(&name)?)));
        Ok(Response::new(GetCollectionResponse { collection: Some(collection.await?) }))
    }

    async fn list_collections(
        &self,
        request: Request<ListCollectionsRequest>,
    ) -> Reply<ListCollectionsResponse> {
        let page = Page::new(request.into_inner().max_results);
        let list = self.handle.read(move |catalog| {
            let mut collections: Vec<_> = catalog.collections().collect();
            collections.sort_by_key(|collection| Reverse(collection.created_at));
            Ok(page.cut(collections, |collection| view(catalog, collection)))
        });
        let (collections, more) = list.await?;
        Ok(Response::new(ListCollectionsResponse { collections, more }))
    }

    async fn delete_collection(
        &self,
        request: Request<DeleteCollectionRequest>,
    ) -> Reply<DeleteCollectionResponse> {
        let DeleteCollectionRequest { request_id, name } = request.into_inner();
        self.handle.execute(Command::DeleteCollection(name), request_id).await?;
        Ok(Response::new(DeleteCollectionResponse {}))
    }

    async fn get_connection_template(
        &self,
        request: Request<GetConnectionTemplateRequest>,
    ) -> Reply<GetConnectionTemplateResponse> {
        let yaml = self.descriptors.template(&request.into_inner().r#type)?;
        Ok(Response::new(GetConnectionTemplateResponse { yaml }))
    }

    async fn check_connection(
        &self,
        request: Request<CheckConnectionRequest>,
    ) -> Reply<CheckConnectionResponse> {
        let collection = request.into_inner().collection;
        let job = self.handle.ask(move |scheduler| {
            let (connection, catalog) =
                (scheduler.open_connection(&collection)?, scheduler.catalog());
            let usages = catalog.functions_in(&collection).filter_map(usage).collect();
            let class =
                catalog.connection(&collection)?.r#type.rsplit(':').next().unwrap_or_default();
            let typed_for = class.trim_end_matches("Conn").to_owned();
            Ok(chore::Kind::Check(CheckJob { connection, typed_for, usages }))
        });
        let results = match self.handle.chore(job.await?).await? {
            (chore_finished::Result::Checked(checked), _) => checked.results,
            _ => return Err(other_answer().into()),
        };
        let checks = results.into_iter().map(|result| ConnectionCheck {
            name: result.name,
            problem: result.problem.map(Into::into),
        });
        Ok(Response::new(CheckConnectionResponse { checks: checks.collect() }))
    }
}

impl Api {
    async fn save_collection(
        &self,
        request_id: String,
        name: String,
        connection: Option<Connection>,
        mode: RegisterMode,
    ) -> Result<Collection> {
        check_name("collection", &name)?;
        let connection =
            connection.map(|given| self.descriptors.connection(given, &self.vault)).transpose()?;
        self.handle
            .ask(move |scheduler| {
                let command = Command::SaveCollection { name: name.clone(), connection, mode };
                scheduler.execute(command, &request_id)?;
                Ok(view(scheduler.catalog(), scheduler.catalog().collection(&name)?))
            })
            .await
    }
}

fn usage(stored::Function { definition, .. }: &stored::Function) -> Option<Usage> {
    definition.system()?;
    let (class, settings_json) = match &definition.stream {
        Some(stream) => (&stream.source, &stream.settings_json),
        None => definition.external().map(|it| (&it.class, &it.settings_json))?,
    };
    Some(Usage { class: class.clone(), settings_json: settings_json.clone() })
}

fn view(catalog: &Catalog, collection: &stored::Collection) -> Collection {
    Collection {
        name: collection.name.clone(),
        connection: collection.connection.as_ref().map(|connection| Connection {
            r#type: connection.r#type.clone(),
            spec_json: connection.shown_spec.clone(),
        }),
        created_at: time(collection.created_at),
        functions: catalog.functions_in(&collection.name).count() as u64,
        tables: catalog.tables_in(&collection.name).count() as u64,
    }
}
