//! Questions to the source's system catalog, over an ordinary connection.

pub(crate) mod attributes;
pub(crate) mod publication;
pub(crate) mod server;
pub(crate) mod slot;
pub(crate) mod table;

use std::sync::Arc;
use std::time::Duration;

use tabletide_common::{Code, Context, Result};
use tokio::sync::Mutex;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{FromSql, ToSql};
use tokio_postgres::{Client, Config, NoTls, Row};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use crate::endpoint::{Encryption, Endpoint};
use crate::failure::{Failure, unexpected};
use crate::lsn::Lsn;

const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

type Parameters<'a> = [&'a (dyn ToSql + Sync)];

/// Connects when asked something, and again after the connection has ended. A stream must outlive
/// this connection: Postgres closes it first at shutdown, and then waits for the stream.
pub(crate) struct Catalog {
    endpoint: Arc<Endpoint>,
    connection: Mutex<Option<Connection>>,
}

struct Connection {
    client: Client,
    _driver: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

impl Catalog {
    pub(crate) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, connection: Mutex::new(None) }
    }

    pub(crate) async fn query(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let mut kept = self.connection.lock().await;
        let connection = match kept.take().filter(|open| !open.client.is_closed()) {
            Some(open) => open,
            None => self.endpoint.connect(|encryption| connect(&self.endpoint, encryption)).await?,
        };
        let rows = tokio::time::timeout(QUERY_TIMEOUT, connection.client.query(sql, parameters))
            .await
            .map_err(|_| {
                let secs = QUERY_TIMEOUT.as_secs();
                Code::SourceUnavailable
                    .because(format!("Postgres has not answered in {secs} s"))
                    .fix("Look in pg_stat_activity for a session that holds a lock on the tables.")
            })??;
        *kept = Some(connection);
        Ok(rows)
    }

    async fn query_row(&self, sql: &str, parameters: &Parameters<'_>) -> Result<Row, Failure> {
        Ok(self.query(sql, parameters).await?.pop().ok_or_else(|| unexpected("no row"))?)
    }
}

async fn connect(endpoint: &Endpoint, encryption: Encryption) -> Result<Connection, Failure> {
    let mut config = Config::new();
    config
        .host(&endpoint.host)
        .port(endpoint.port)
        .dbname(&endpoint.database)
        .user(&endpoint.user)
        .channel_binding(endpoint.channel_binding)
        .application_name(&endpoint.application_name)
        .options(&endpoint.options)
        .keepalives_idle(Duration::from_secs(30))
        .ssl_mode(match encryption {
            Encryption::Off => SslMode::Disable,
            Encryption::IfOffered => SslMode::Prefer,
            Encryption::Required => SslMode::Require,
        });
    if let Some(password) = &endpoint.password {
        config.password(password.expose());
    }
    let (client, driver) = if encryption == Encryption::Off {
        let (client, driver) = config.connect(NoTls).await?;
        (client, tokio::spawn(driver))
    } else {
        let tls = MakeRustlsConnect::new(endpoint.tls.client_config()?);
        let (client, driver) = config.connect(tls).await?;
        (client, tokio::spawn(driver))
    };
    Ok(Connection { client, _driver: AbortOnDropHandle::new(driver) })
}

pub(crate) fn get<'a, T: FromSql<'a>>(row: &'a Row, column: usize) -> Result<T> {
    row.try_get(column).context(Code::SourceProtocol, "cannot read the catalog")
}

/// An LSN that the query cast to text.
fn get_lsn(row: &Row, column: usize) -> Result<Option<Lsn>> {
    get::<Option<&str>>(row, column)?.map(str::parse).transpose()
}
