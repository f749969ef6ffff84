//! The Db2 connector: change data capture from the tables of SQL Replication, over ODBC.

mod cdc;
mod control;
mod descriptor;
mod endpoint;
mod name;
mod odbc;
mod sequence;
mod settings;
mod table;
mod types;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tabletide_common::descriptor::Descriptor;
use tabletide_common::{Result, Secret};
use tabletide_connector::{Check, Connector, Output, ReadRequest, Usage};

pub struct Db2;

#[async_trait]
impl Connector for Db2 {
    fn descriptor(&self) -> Arc<dyn Descriptor> {
        Arc::new(Self)
    }

    async fn check(&self, connection: &Secret<Value>, _: &str, usages: &[Usage]) -> Vec<Check> {
        let (connection, usages) = (connection.clone(), usages.to_vec());
        let checks = odbc::on_thread(None, move |caller| cdc::check(&connection, &usages, caller));
        checks.await.unwrap_or_else(|problem| vec![Check::new("connection", Err(problem))])
    }

    async fn read(&self, request: ReadRequest, output: Output) -> Result<()> {
        let feedback = Some(request.feedback.clone());
        odbc::on_thread(feedback, move |caller| cdc::read(request, output, caller)).await
    }
}
