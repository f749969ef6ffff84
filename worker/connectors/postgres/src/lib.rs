//! The Postgres connector: change data capture over `pgoutput`.

mod catalog;
mod cdc;
mod descriptor;
mod endpoint;
mod failure;
mod lsn;
mod settings;
mod table_name;
#[cfg(test)]
mod testing;
mod types;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tabletide_common::descriptor::Descriptor;
use tabletide_common::{Result, Secret};
use tabletide_connector::{Check, Connector, Output, ReadRequest};

pub struct Postgres;

#[async_trait]
impl Connector for Postgres {
    fn descriptor(&self) -> Arc<dyn Descriptor> {
        Arc::new(Self)
    }

    async fn check(&self, connection: &Secret<Value>, sources: &[Value]) -> Vec<Check> {
        cdc::check(connection.expose(), sources).await
    }

    async fn read(&self, request: ReadRequest, output: Output) -> Result<()> {
        cdc::read(request, output).await
    }
}
