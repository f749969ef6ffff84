use std::cmp::Reverse;

use tabletide_catalog::{self as catalog, Command};
use tabletide_common::{Code, Name, Result, check_name, layout};
use tabletide_proto::api::function_service_server::FunctionService;
use tabletide_proto::api::*;
use tabletide_proto::stored;
use tonic::{Request, Response};

use super::function_view::{named_view, registration, view};
use super::{Api, Page, Reply, scope};
use crate::spec::{Packed, run_options};

#[tonic::async_trait]
impl FunctionService for Api {
    async fn register_functions(
        &self,
        request: Request<RegisterFunctionsRequest>,
    ) -> Reply<RegisterFunctionsResponse> {
        let request = request.into_inner();
        let mode = match request.mode() {
            RegisterMode::Unspecified => catalog::RegisterMode::Create,
            RegisterMode::CreateOrUpdate => catalog::RegisterMode::CreateOrUpdate,
            RegisterMode::Update => catalog::RegisterMode::Update,
        };
        check_name("collection", &request.collection)?;
        if request.functions.is_empty() {
            return Err(Code::InvalidFunction.because("there is no function to register").into());
        }
        let bundle = Packed::new(request.bundle.unwrap_or_default())?;
        let options = run_options(request.options, &self.vault)?;
        let mut warnings = Vec::new();
        let declare = |spec| {
            self.descriptors.declare(
                &request.collection,
                spec,
                &bundle,
                options.clone(),
                &mut warnings,
            )
        };
        let functions = request.functions.into_iter().map(declare).collect::<Result<_>>()?;

        self.store.put(&layout::bundle(&bundle.code_hash), bundle.encoded).await?;
        let command = Command::Register { functions, mode, resets: resets(request.resets) };
        let response = self.handle.ask(move |scheduler| {
            let receipt = scheduler.execute(command, &request.request_id)?;
            warnings.extend(receipt.warnings);
            let registrations = receipt.registered.iter().map(|done| registration(scheduler, done));
            Ok(RegisterFunctionsResponse {
                registrations: registrations.collect::<Result<_>>()?,
                warnings,
            })
        });
        Ok(Response::new(response.await?))
    }

    async fn update_function(
        &self,
        request: Request<UpdateFunctionRequest>,
    ) -> Reply<UpdateFunctionResponse> {
        let request = request.into_inner();
        let name = Name::new(request.collection, request.name);
        let options = run_options(request.options, &self.vault)?;
        let command =
            Command::Update { function: name.clone(), options, resets: resets(request.resets) };
        let (function, warnings) = self.change_function(name, command, request.request_id).await?;
        Ok(Response::new(UpdateFunctionResponse { function: Some(function), warnings }))
    }

    async fn preview_rebuild(
        &self,
        request: Request<PreviewRebuildRequest>,
    ) -> Reply<PreviewRebuildResponse> {
        let PreviewRebuildRequest { collection, name } = request.into_inner();
        let name = Name::new(collection, name);
        let preview = self.handle.ask(move |scheduler| {
            let function = scheduler.catalog().function(&name)?;
            let downstream =
                scheduler.catalog().downstream_of(&name, function.definition.output_tables());
            let functions: Vec<_> = [function].into_iter().chain(downstream).collect();
            Ok(PreviewRebuildResponse {
                warnings: functions.iter().filter_map(|each| rebuild_warning(each)).collect(),
                functions: functions.iter().map(|each| view(scheduler, each)).collect(),
            })
        });
        Ok(Response::new(preview.await?))
    }

    async fn trigger_function(
        &self,
        request: Request<TriggerFunctionRequest>,
    ) -> Reply<TriggerFunctionResponse> {
        let TriggerFunctionRequest { request_id, collection, name } = request.into_inner();
        let receipt =
            self.handle.execute(Command::Trigger(Name::new(collection, name)), request_id).await?;
        let plan = receipt.plan.ok_or_else(|| {
            Code::InvalidArgument.because("this request id was used for another kind of call")
        })?;
        Ok(Response::new(TriggerFunctionResponse { plan: plan.to_string() }))
    }

    async fn set_function_enabled(
        &self,
        request: Request<SetFunctionEnabledRequest>,
    ) -> Reply<SetFunctionEnabledResponse> {
        let SetFunctionEnabledRequest { request_id, collection, name, enabled } =
            request.into_inner();
        let name = Name::new(collection, name);
        let command = Command::SetFunctionEnabled { function: name.clone(), enabled };
        let (function, _) = self.change_function(name, command, request_id).await?;
        Ok(Response::new(SetFunctionEnabledResponse { function: Some(function) }))
    }

    async fn get_function(
        &self,
        request: Request<GetFunctionRequest>,
    ) -> Reply<GetFunctionResponse> {
        let GetFunctionRequest { collection, name } = request.into_inner();
        let name = Name::new(collection, name);
        let function = self.handle.ask(move |scheduler| named_view(scheduler, &name)).await?;
        Ok(Response::new(GetFunctionResponse { function: Some(function) }))
    }

    async fn list_functions(
        &self,
        request: Request<ListFunctionsRequest>,
    ) -> Reply<ListFunctionsResponse> {
        let ListFunctionsRequest { collection, max_results } = request.into_inner();
        let list = self.handle.ask(move |scheduler| {
            let in_scope = scope(scheduler.catalog(), &collection)?;
            let mut functions: Vec<_> = scheduler.catalog().functions().collect();
            functions.retain(|function| in_scope(&function.name.collection));
            functions.sort_by_key(|function| Reverse(function.id));
            Ok(Page::new(max_results).cut(functions, |function| view(scheduler, function)))
        });
        let (functions, more) = list.await?;
        Ok(Response::new(ListFunctionsResponse { functions, more }))
    }

    async fn delete_function(
        &self,
        request: Request<DeleteFunctionRequest>,
    ) -> Reply<DeleteFunctionResponse> {
        let DeleteFunctionRequest { request_id, collection, name } = request.into_inner();
        let name = Name::new(collection, name);
        let deleted = self.handle.ask(move |scheduler| {
            let catalog = scheduler.catalog();
            // Gone already if this call is a repeat.
            let definition = catalog.function(&name).map(|function| function.definition.clone());
            let dropped = catalog.stream(&name).map_or(0, stored::Stream::uncommitted_rows);
            scheduler.execute(Command::DeleteFunction(name), &request_id)?;
            Ok(definition.ok().map(|definition| (definition, dropped)))
        });
        let notes =
            deleted.await?.map(|(definition, dropped)| self.what_remains(&definition, dropped));
        Ok(Response::new(DeleteFunctionResponse { notes: notes.unwrap_or_default() }))
    }

    async fn get_graph(&self, request: Request<GetGraphRequest>) -> Reply<GetGraphResponse> {
        let collection = request.into_inner().collection;
        let functions = self.handle.ask(move |scheduler| {
            let in_scope = scope(scheduler.catalog(), &collection)?;
            let mut functions = scheduler.catalog().functions_in_dependency_order();
            functions.retain(|function| in_scope(&function.name.collection));
            Ok(functions.into_iter().map(|function| view(scheduler, function)).collect())
        });
        Ok(Response::new(GetGraphResponse { functions: functions.await? }))
    }
}

impl Api {
    /// Returns the function afterwards, and any warnings.
    async fn change_function(
        &self,
        name: Name,
        command: Command,
        request_id: String,
    ) -> Result<(Function, Vec<String>)> {
        self.handle
            .ask(move |scheduler| {
                let warnings = scheduler.execute(command, &request_id)?.warnings;
                Ok((named_view(scheduler, &name)?, warnings))
            })
            .await
    }

    fn what_remains(&self, deleted: &stored::Definition, dropped_rows: u64) -> Vec<String> {
        let tables: Vec<_> = deleted.output_tables().map(Name::to_string).collect();
        let mut notes = vec![match &deleted.destination {
            Some(to) => format!("What it delivered stays in {}.", to.slots.join(", ")),
            None => format!("Its tables stay until `tdk table delete`: {}.", tables.join(", ")),
        }];
        if dropped_rows > 0 {
            notes.push(format!(
                "{dropped_rows} row(s) that it had read and not published were dropped."
            ));
        }
        let source = deleted.stream.as_ref().and_then(|stream| {
            self.descriptors.describe_source(&stream.source, &stream.settings_json).ok()
        });
        notes.extend(source.map(|(_, info)| info.leftovers).filter(|text| !text.is_empty()));
        notes
    }
}

fn rebuild_warning(stored::Function { name, definition, .. }: &stored::Function) -> Option<String> {
    if definition.stream.is_some() {
        return Some(format!(
            "without --reset-stage, the outputs of {name} will hold later changes only"
        ));
    }
    let stored::External { slots, appends, merges, .. } = definition.destination.as_ref()?;
    let effect = match (appends, merges) {
        (true, _) => ", which would then hold them twice",
        (_, true) => ", which a Merge table's NEW would first empty",
        _ => "",
    };
    Some(format!("{name} would send its rows again to {}{effect}", slots.join(", ")))
}

fn resets(given: Option<Resets>) -> catalog::Resets {
    let Resets { stage, state, rebuild } = given.unwrap_or_default();
    catalog::Resets { stage, state, rebuild }
}
