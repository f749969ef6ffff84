//! An ordinary connection, through tokio-postgres.

use std::ops::{Deref, DerefMut};

use tokio_postgres::config::SslMode;
use tokio_postgres::{Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use crate::endpoint::{Encryption, Endpoint, PROBE_AFTER, PROBE_INTERVAL, PROBES};
use crate::failure::Failure;

/// Dropping it closes the connection.
pub(crate) struct Client {
    client: tokio_postgres::Client,
    _driver: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

impl Client {
    pub(crate) async fn connect(endpoint: &Endpoint) -> Result<Self, Failure> {
        endpoint.connect(|encryption| Self::open(endpoint, encryption)).await
    }

    async fn open(endpoint: &Endpoint, encryption: Encryption) -> Result<Self, Failure> {
        let mut config = Config::new();
        config
            .host(&endpoint.host)
            .port(endpoint.port)
            .dbname(&endpoint.database)
            .user(&endpoint.user)
            .channel_binding(endpoint.channel_binding)
            .application_name(&endpoint.application_name)
            .options(endpoint.options())
            .keepalives_idle(PROBE_AFTER)
            .keepalives_interval(PROBE_INTERVAL)
            .keepalives_retries(PROBES)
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
        Ok(Self { client, _driver: AbortOnDropHandle::new(driver) })
    }
}

impl Deref for Client {
    type Target = tokio_postgres::Client;

    fn deref(&self) -> &Self::Target {
        &self.client
    }
}

impl DerefMut for Client {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.client
    }
}
