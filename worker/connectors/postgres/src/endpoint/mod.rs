//! Where a Postgres is and how to log in: a connection's `spec`, understood.

mod certificate;
#[cfg(test)]
mod tests;
mod tls;
mod uri;

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

pub(crate) use certificate::end_point_hash;
use serde_json::{Map, Value};
use tabletide_common::{Code, Error, Result, Secret};
use tabletide_connector::config::unused_key_warning;
pub(crate) use tls::{Encryption, Tls};
use tokio_postgres::config::ChannelBinding;

use crate::failure::Failure;

/// What a URI's query and `conn_cfg` may set. Each means what it means to libpq.
const PARAMETERS: [&str; 13] = [
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "channel_binding",
    "connect_timeout",
    "application_name",
    "options",
];

/// Set at login, where they outrank the server's, the database's and the role's settings: text
/// forms are the ones that the decoders read, no timeout cuts a load short, and a row security
/// policy fails a load instead of thinning it.
const PINNED: &str = "-c DateStyle=ISO,YMD -c TimeZone=UTC -c IntervalStyle=postgres \
    -c bytea_output=hex -c extra_float_digits=3 -c search_path=pg_catalog \
    -c statement_timeout=0 -c lock_timeout=0 -c idle_in_transaction_session_timeout=0 \
    -c row_security=off -c synchronous_commit=local";

const HIDDEN: &str = "***";

#[derive(Debug)]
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
    /// The `options` of the startup message.
    pub(crate) options: String,
    pub(crate) warnings: Vec<String>,
    connect_timeout: Duration,
}

#[derive(Default)]
struct Parameters(HashMap<&'static str, String>);

impl Parameters {
    fn set(&mut self, key: &str, value: String) -> Result<()> {
        let Some(key) = PARAMETERS.iter().find(|known| **known == key) else {
            return Err(invalid(format!("the parameter {key:?} is not supported"))
                .fix(format!("The parameters are {}.", PARAMETERS.join(", "))));
        };
        if value.contains('\0') {
            return Err(invalid(format!("{key} holds a NUL character")));
        }
        if !value.is_empty() {
            self.0.insert(key, value);
        }
        Ok(())
    }

    fn set_scalar(&mut self, key: &str, value: &Value) -> Result<()> {
        match value {
            Value::String(text) => self.set(key, text.clone()),
            Value::Number(number) => self.set(key, number.to_string()),
            Value::Null => self.set(key, String::new()),
            _ => Err(invalid(format!("{key} must be text"))),
        }
    }

    fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    fn take_number(&mut self, key: &str, default: u16) -> Result<u16> {
        let Some(text) = self.take(key) else { return Ok(default) };
        let number = text.parse().ok().filter(|number| *number > 0);
        number.ok_or_else(|| invalid(format!("{key} must be a number from 1 to 65535")))
    }
}

impl Endpoint {
    pub(crate) fn parse(spec: &Value) -> Result<Self> {
        let spec = mapping("spec", spec, &["uri", "credentials", "conn_cfg"])?;
        let uri = spec.get("uri").and_then(Value::as_str);
        let mut parameters = uri::parse(uri.ok_or_else(|| uri::malformed("is missing"))?)?;
        let mut warnings = Vec::new();
        let given = |key| spec.get(key).filter(|value| !value.is_null());
        if let Some(config) = given("conn_cfg") {
            let config = config.as_object().ok_or_else(|| invalid("conn_cfg must be a mapping"))?;
            for (key, value) in config {
                match unused_key_warning("conn_cfg", key) {
                    Some(warning) => warnings.push(warning),
                    None => parameters.set_scalar(key, value).map_err(|e| e.about("conn_cfg"))?,
                }
            }
        }
        if let Some(credentials) = given("credentials") {
            for (key, value) in mapping("credentials", credentials, &["user", "password"])? {
                parameters.set_scalar(key, value)?;
            }
        }
        Self::from_parameters(parameters, warnings)
    }

    fn from_parameters(mut parameters: Parameters, warnings: Vec<String>) -> Result<Self> {
        let host = parameters.take("host").ok_or_else(|| uri::malformed("names no host"))?;
        if host.contains(',') {
            return Err(uri::malformed("names more than one host"));
        }
        let user = parameters.take("user").ok_or_else(|| {
            invalid("the connection names no user").fix("Add credentials with user and password.")
        })?;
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
            options: format!("{} {PINNED}", parameters.take("options").unwrap_or_default()),
            warnings,
            connect_timeout: Duration::from_secs(
                parameters.take_number("connect_timeout", 10)?.into(),
            ),
        })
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
    if let Some(uri) = spec.get_mut("uri") {
        *uri = uri.as_str().and_then(uri::redact).unwrap_or(HIDDEN.to_owned()).into();
    }
    for section in ["credentials", "conn_cfg"] {
        let entries = spec.get_mut(section).and_then(Value::as_object_mut);
        for (key, value) in entries.into_iter().flatten() {
            // A key that has no effect here may well hold a secret for something else.
            if key == "password" || !PARAMETERS.contains(&key.as_str()) {
                *value = HIDDEN.into();
            }
        }
    }
}

fn mapping<'a>(name: &str, value: &'a Value, keys: &[&str]) -> Result<&'a Map<String, Value>> {
    let fix = format!("Its keys are {}.", keys.join(", "));
    let map =
        value.as_object().ok_or_else(|| invalid(format!("{name} must be a mapping")).fix(&fix))?;
    match map.keys().find(|key| !keys.contains(&key.as_str())) {
        Some(key) => Err(invalid(format!("{name} has the unknown key {key:?}")).fix(fix)),
        None => Ok(map),
    }
}

fn invalid(cause: impl Into<String>) -> Error {
    Code::InvalidConnection.because(cause)
}
