//! Where a Postgres is and how to log in: a connection's `spec`, understood.

mod certificate;
#[cfg(test)]
mod tests;
mod tls;

use std::fmt;
use std::time::Duration;

pub(crate) use certificate::end_point_hash;
use serde_json::Value;
use tabletide_common::{Code, Result, Secret};
use tabletide_connector::login::{Dialect, Parameters};
use tabletide_connector::spec::invalid;
pub(crate) use tls::{Encryption, Tls};
use tokio_postgres::config::ChannelBinding;

use crate::failure::Failure;

/// What a URI's query and `conn_cfg` may set. Each means what it means to libpq.
const PARAMETERS: [&str; 14] = [
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "ssl",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "channel_binding",
    "connect_timeout",
    "application_name",
    "options",
];

static DIALECT: Dialect = Dialect {
    schemes: &["postgres", "postgresql"],
    parameters: &PARAMETERS,
    database: "dbname",
    ignored: &[
        "client_encoding",
        "fallback_application_name",
        "keepalives",
        "keepalives_count",
        "keepalives_idle",
        "keepalives_interval",
        "tcp_user_timeout",
    ],
    spec_keys: &[],
};

/// Set at login, where they outrank the server's, the database's and the role's settings, so that
/// text forms are the ones that the decoders read.
const TEXT_FORMS: &str = "-c DateStyle=ISO,YMD -c TimeZone=UTC -c IntervalStyle=postgres \
    -c bytea_output=hex -c extra_float_digits=3";
/// Likewise, for a stream's own statements: no timeout cuts a load short, a row security policy
/// fails a load instead of thinning it, and warnings reach us.
const FOR_STREAMS: &str = "-c search_path=pg_catalog \
    -c statement_timeout=0 -c lock_timeout=0 -c idle_in_transaction_session_timeout=0 \
    -c row_security=off -c synchronous_commit=local -c client_min_messages=warning";

/// TCP keepalive, by which a host that has vanished is noticed within a minute.
pub(crate) const PROBE_AFTER: Duration = Duration::from_secs(30);
pub(crate) const PROBE_INTERVAL: Duration = Duration::from_secs(10);
pub(crate) const PROBES: u32 = 3;

#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    /// A name, an address, or the folder of a Unix socket.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) database: String,
    pub(crate) user: String,
    pub(crate) password: Option<Secret>,
    pub(crate) tls: Tls,
    pub(crate) channel_binding: ChannelBinding,
    pub(crate) application_name: String,
    pub(crate) warnings: Vec<String>,
    given_options: String,
    pinned_options: &'static str,
    connect_timeout: Duration,
}

impl Endpoint {
    pub(crate) fn parse(spec: &Value) -> Result<Self> {
        let mut parameters = DIALECT.parse(spec)?;
        let (host, user) = (parameters.take_host()?, parameters.take_user()?);
        Ok(Self {
            host,
            port: parameters.take_number("port", 5432)?,
            database: parameters.take("dbname").unwrap_or(user.clone()),
            user,
            password: parameters.take("password").map(Secret::new),
            tls: Tls::from_parameters(&mut parameters)?,
            channel_binding: match parameters.take("channel_binding").as_deref() {
                Some("disable") => ChannelBinding::Disable,
                None | Some("prefer") => ChannelBinding::Prefer,
                Some("require") => ChannelBinding::Require,
                _ => return Err(invalid("channel_binding must be disable, prefer or require")),
            },
            application_name: parameters.take("application_name").unwrap_or("tabletide".into()),
            warnings: std::mem::take(&mut parameters.warnings),
            given_options: parameters.take("options").unwrap_or_default(),
            pinned_options: FOR_STREAMS,
            connect_timeout: Duration::from_secs(
                parameters.take_number("connect_timeout", 10)?.into(),
            ),
        })
    }

    /// Leaves the role its search path, timeouts, row security and durability.
    pub(crate) fn for_users_sql(&self) -> Self {
        Self { pinned_options: "", ..self.clone() }
    }

    /// The `options` of the startup message.
    pub(crate) fn options(&self) -> String {
        format!("{} {TEXT_FORMS} {}", self.given_options, self.pinned_options)
    }

    pub(crate) fn socket_path(&self) -> Option<String> {
        self.host.starts_with('/').then(|| format!("{}/.s.PGSQL.{}", self.host, self.port))
    }

    /// Runs `attempt` with each kind of encryption that `sslmode` allows, until one logs in.
    pub(crate) async fn connect<T, F>(
        &self,
        attempt: impl Fn(Encryption) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let timed = |encryption| {
            let attempt = tokio::time::timeout(self.connect_timeout, attempt(encryption));
            async {
                attempt.await.unwrap_or_else(|_| {
                    let secs = self.connect_timeout.as_secs();
                    Err(Code::SourceUnavailable.because(format!("no answer in {secs} s")).into())
                })
            }
        };
        let (first, second) = match self.socket_path() {
            Some(_) => (Encryption::Off, None),
            None => self.tls.attempts(),
        };
        let result = match (timed(first).await, second) {
            (Err(failure), Some(second)) if failure.may_depend_on_encryption() => {
                // The more telling error is the one that is not about the encryption.
                timed(second).await.map_err(|again| match again.may_depend_on_encryption() {
                    true => failure,
                    false => again,
                })
            }
            (result, _) => result,
        };
        result.map_err(|Failure { state, mut error }| {
            if error.fix.is_empty() && state.is_none() {
                error = error.fix("Check that Postgres is running, and the connection's uri.");
            }
            Failure { state, error: error.about(format!("cannot connect to {self}")) }
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}/{} as {}", self.host, self.port, self.database, self.user)
    }
}

pub(crate) fn redact(spec: &mut Value) {
    DIALECT.redact(spec);
}
