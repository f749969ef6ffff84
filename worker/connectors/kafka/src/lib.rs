//! The Kafka connector: messages as rows, exactly once, on librdkafka.

mod check;
mod client;
mod connection;
mod decode;
mod descriptor;
mod lookout;
mod native;
mod read;
mod registry;
mod settings;
mod topics;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tabletide_common::descriptor::Descriptor;
use tabletide_common::{Result, Secret};
use tabletide_connector::{Check, Connector, Output, ReadRequest, Usage};

pub struct Kafka;

#[async_trait]
impl Connector for Kafka {
    fn descriptor(&self) -> Arc<dyn Descriptor> {
        Arc::new(Self)
    }

    async fn check(&self, connection: &Secret<Value>, _: &str, usages: &[Usage]) -> Vec<Check> {
        let (connection, usages) = (connection.clone(), usages.to_vec());
        let checks = client::on_thread(move |caller| check::all(&connection, &usages, caller));
        checks.await.unwrap_or_else(|problem| vec![Check::new("connection", Err(problem))])
    }

    async fn read(&self, request: ReadRequest, output: Output) -> Result<()> {
        client::on_thread(move |caller| read::read(request, output, caller)).await
    }
}
