use tabletide_catalog::Command;
use tabletide_proto::api::server_service_server::ServerService;
use tabletide_proto::api::{
    GetStatusRequest, GetStatusResponse, ListWorkersRequest, ListWorkersResponse, ResumeRequest,
    ResumeResponse, Worker,
};
use tonic::{Request, Response};

use super::{Api, Reply, time};

#[tonic::async_trait]
impl ServerService for Api {
    async fn get_status(&self, _: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        let (started_at, leader) = (time(self.started_at), self.address.clone());
        let status = self.handle.ask(move |scheduler| {
            let catalog = scheduler.catalog();
            Ok(GetStatusResponse {
                version: env!("CARGO_PKG_VERSION").to_owned(),
                started_at,
                collections: catalog.collections().len() as u64,
                functions: catalog.functions().len() as u64,
                tables: catalog.tables().len() as u64,
                streams: catalog.streams().len() as u64,
                workers: scheduler.workers().len() as u64,
                active_plans: catalog.unfinished_plans().count() as u64,
                paused: catalog.is_paused(),
                leader,
            })
        });
        Ok(Response::new(status.await?))
    }

    async fn list_workers(&self, _: Request<ListWorkersRequest>) -> Reply<ListWorkersResponse> {
        let workers = self.handle.ask(|scheduler| {
            let views = scheduler.workers().map(|worker| Worker {
                name: worker.name.clone(),
                slots: worker.slots as u32,
                runs: scheduler.runs_on(worker) as u32,
                streams: scheduler.readers_on(worker) as u32,
                connected_at: time(worker.connected_at),
                draining: worker.draining,
            });
            Ok(views.collect())
        });
        Ok(Response::new(ListWorkersResponse { workers: workers.await? }))
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Reply<ResumeResponse> {
        self.handle.execute(Command::Resume, request.into_inner().request_id).await?;
        Ok(Response::new(ResumeResponse {}))
    }
}
