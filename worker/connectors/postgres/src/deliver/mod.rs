//! `PostgresDest`: what [`sql_destination`] needs to know of Postgres.

mod columns;
mod dialect;
mod grants;
mod lookout;
mod session;

use serde_json::Value;
use tabletide_common::Result;
use tabletide_common::descriptor::SlotsInfo;
use tabletide_connector::sql_destination::{self, Table};
use tabletide_connector::{Check, Delivery, Prepared};

use self::lookout::Lookout;
use self::session::Session;
use crate::endpoint::Endpoint;
use crate::table_name::TableName;

pub(crate) const CLASS: &str = "PostgresDest";

pub(crate) fn describe(settings: &Value) -> Result<SlotsInfo> {
    sql_destination::describe(settings, resolve)
}

pub(crate) async fn check(connection: &Value, destinations: &[Value]) -> Vec<Check> {
    let session = async { Session::open(&Endpoint::parse(connection)?.for_users_sql()).await };
    sql_destination::check(session.await, destinations).await
}

pub(crate) async fn prepare(delivery: Delivery) -> Result<Box<dyn Prepared>> {
    let endpoint = Endpoint::parse(delivery.connection.expose())?.for_users_sql();
    let session = Session::open(&lookout::signed(&endpoint, delivery.attempt)).await?;
    let lookout = Lookout::new(endpoint, session.pid, delivery.attempt);
    sql_destination::prepare(session, lookout, &delivery).await
}

fn resolve(name: &str) -> Result<Table> {
    TableName::parse(name).map(|TableName { schema, table }| Table { schema, name: table })
}
