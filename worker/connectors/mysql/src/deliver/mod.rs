//! `MySQLDest`: what [`sql_destination`] needs to know of MySQL.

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

pub(crate) const CLASS: &str = "MySQLDest";

pub(crate) fn describe(settings: &Value) -> Result<SlotsInfo> {
    // The connection's database is not known yet, and no database has an empty name.
    sql_destination::describe(settings, |name| resolve(name, Some("")))
}

pub(crate) async fn check(connection: &Value, destinations: &[Value]) -> Vec<Check> {
    let session = async { Session::open(&Endpoint::parse(connection)?).await };
    sql_destination::check(session.await, destinations).await
}

pub(crate) async fn prepare(delivery: Delivery) -> Result<Box<dyn Prepared>> {
    let endpoint = Endpoint::parse(delivery.connection.expose())?;
    let session = Session::open(&endpoint).await?;
    let lookout = Lookout::new(endpoint, session.id());
    sql_destination::prepare(session, lookout, &delivery).await
}

fn resolve(name: &str, default_database: Option<&str>) -> Result<Table> {
    let name = TableName::parse(name)?;
    Ok(Table { schema: name.database_or(default_database)?.to_owned(), name: name.table })
}
