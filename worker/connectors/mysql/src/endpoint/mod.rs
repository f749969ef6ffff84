//! Where a MySQL is and how to log in: a connection's `spec`, understood.

mod session;
#[cfg(test)]
mod tests;
mod tls;

use std::fmt;
use std::time::Duration;

use mysql_async::{Conn, DriverError, OptsBuilder};
use serde_json::Value;
pub(crate) use session::Session;
use tabletide_common::{Code, Result, Secret};
use tabletide_connector::login::Dialect;
use tabletide_connector::spec::invalid;
use tls::Tls;

use crate::failure::Failure;

/// The parameters mean what the options of these names mean to the `mysql` client.
pub(crate) static DIALECT: Dialect = Dialect {
    schemes: &["mysql"],
    parameters: &[
        "host",
        "port",
        "database",
        "user",
        "password",
        "ssl-mode",
        "ssl-ca",
        "ssl-cert",
        "ssl-key",
        "connect-timeout",
        "net-read-timeout",
        "server_id",
    ],
    database: "database",
    ignored: &["autocommit", "charset", "use_unicode"],
    spec_keys: &["server_id"],
};

/// Outranks the server's settings: text is UTF-8 and times are UTC, as the decoders expect; no
/// limit thins a result; and no timeout cuts off a reader that waits for a slow store.
const PINNED: &str = "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, \
    sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO', \
    transaction_isolation = 'REPEATABLE-READ', completion_type = 'NO_CHAIN', \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, \
    sql_auto_is_null = 0, max_execution_time = 0, net_write_timeout = 86400, wait_timeout = 86400";

/// The most that the protocol allows. A logged row may be larger than the server's own setting.
const MAX_PACKET_BYTES: usize = 1 << 30;
const KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) database: Option<String>,
    pub(crate) user: String,
    /// What a stream calls itself as a replica, if the connection says.
    pub(crate) server_id: Option<u32>,
    /// How long a stream bears silence from a server that owes it an answer or a heartbeat.
    pub(crate) read_timeout: Duration,
    pub(crate) warnings: Vec<String>,
    password: Option<Secret>,
    tls: Tls,
    connect_timeout: Duration,
}

impl Endpoint {
    pub(crate) fn parse(spec: &Value) -> Result<Self> {
        let mut parameters = DIALECT.parse(spec)?;
        let server_id = parameters.take("server_id").map(|text| {
            let id = text.parse().ok().filter(|id| *id > 0);
            id.ok_or_else(|| invalid("server_id must be a number from 1 to 4294967295"))
        });
        let secs = |count: u16| Duration::from_secs(count.into());
        Ok(Self {
            host: parameters.take_host()?,
            port: parameters.take_number("port", 3306)?,
            database: parameters.take("database"),
            user: parameters.take_user()?,
            server_id: server_id.transpose()?,
            read_timeout: secs(parameters.take_number("net-read-timeout", 60)?),
            password: parameters.take("password").map(Secret::new),
            tls: Tls::from_parameters(&mut parameters)?,
            connect_timeout: secs(parameters.take_number("connect-timeout", 10)?),
            warnings: parameters.warnings,
        })
    }

    /// Logs in over TCP, and pins the session's settings.
    pub(crate) async fn connect(&self) -> Result<Session, Failure> {
        let attempt = tokio::time::timeout(self.connect_timeout, self.log_in()).await;
        let result = attempt.unwrap_or_else(|_| {
            let secs = self.connect_timeout.as_secs();
            Err(Code::SourceUnavailable.because(format!("no answer in {secs} s")).into())
        });
        result.map_err(|Failure { number, mut error }| {
            if error.fix.is_empty() && number.is_none() {
                error = error.fix("Check that MySQL is running, and the connection's uri.");
            }
            Failure { number, error: error.about(format!("cannot connect to {self}")) }
        })
    }

    async fn log_in(&self) -> Result<Session, Failure> {
        let options = OptsBuilder::default()
            .ip_or_hostname(&self.host)
            .tcp_port(self.port)
            .prefer_socket(false)
            .user(Some(&self.user))
            .pass(self.password.as_ref().map(Secret::expose))
            .db_name(self.database.as_ref())
            .tcp_keepalive(Some(KEEPALIVE))
            .max_allowed_packet(Some(MAX_PACKET_BYTES))
            .connect_attribute("program_name", "tabletide");
        let connection = match Conn::new(options.clone().ssl_opts(self.tls.options().await?)).await
        {
            Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                if self.tls.is_optional() =>
            {
                Conn::new(options).await?
            }
            result => result?,
        };
        let mut session = Session::new(connection);
        session.refuse_other_servers().await?;
        session.run(PINNED).await?;
        Ok(session)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let database = self.database.as_deref().unwrap_or("");
        write!(f, "{}:{}/{database} as {}", self.host, self.port, self.user)
    }
}
