//! The MySQL connector: change data capture from the binary log, queries, and a destination.

mod binlog;
mod cdc;
mod deliver;
mod descriptor;
mod endpoint;
mod failure;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod query;
mod table_name;
mod types;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;
use tabletide_common::descriptor::Descriptor;
use tabletide_common::{Result, Secret};
use tabletide_connector::{
    Check, Connector, Delivery, FetchOutput, FetchRequest, Output, PagedTable, Pager, Prepared,
    ReadRequest, Usage,
};

pub struct MySql;

#[async_trait]
impl Connector for MySql {
    fn descriptor(&self) -> Arc<dyn Descriptor> {
        Arc::new(Self)
    }

    async fn check(
        &self,
        connection: &Secret<Value>,
        typed_for: &str,
        usages: &[Usage],
    ) -> Vec<Check> {
        let (connection, mut checks) = (connection.expose(), Vec::new());
        if let Some(sources) = Usage::to_check(usages, cdc::CLASS, typed_for) {
            checks.extend(cdc::check(connection, &sources).await);
        }
        if let Some(sources) = Usage::to_check(usages, query::CLASS, typed_for) {
            checks.extend(query::check(connection, &sources).await);
        }
        if let Some(destinations) = Usage::to_check(usages, deliver::CLASS, typed_for) {
            checks.extend(deliver::check(connection, &destinations).await);
        }
        checks
    }

    async fn read(&self, request: ReadRequest, output: Output) -> Result<()> {
        cdc::read(request, output).await
    }

    async fn fetch(&self, request: FetchRequest, output: FetchOutput) -> Result<Option<Bytes>> {
        query::fetch(request, output).await.map(|()| None)
    }

    async fn prepare(&self, delivery: Delivery) -> Result<Box<dyn Prepared>> {
        deliver::prepare(delivery).await
    }

    async fn pager(
        &self,
        connection: &Secret<Value>,
        table: &PagedTable,
    ) -> Result<Box<dyn Pager>> {
        query::pager::open(connection.expose(), table).await
    }
}
