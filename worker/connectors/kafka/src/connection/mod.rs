//! A connection's `spec`, as properties of librdkafka. No error quotes a value.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;
use serde_json::Value;
use tabletide_common::Result;
use tabletide_connector::config::unused_key_warning;
use tabletide_connector::spec::{HIDDEN, conn_cfg, invalid, mapping, shown_key, text};
use url::Url;

const KEYS: [&str; 5] = ["servers", "group_id", "credentials", "schema_registry", "conn_cfg"];
const DEFAULTS: [(&str, &str); 7] = [
    ("client.id", "tabletide"),
    ("check.crcs", "true"),
    ("socket.keepalive.enable", "true"),
    ("reconnect.backoff.max.ms", "1000"),
    ("fetch.wait.max.ms", "100"),
    ("queued.max.messages.kbytes", "32768"),
    // The library's own is a second, in which the reader would run dry.
    ("fetch.queue.backoff.ms", "10"),
];
/// What reading each committed message once depends on.
const FIXED: [(&str, &str); 7] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("enable.partition.eof", "true"),
    ("allow.auto.create.topics", "false"),
    ("acks", "all"),
];
/// These would undo the fixed ones, or the report that a dead letter was stored.
const IGNORED: [&str; 6] = [
    "auto.commit.enable",
    "request.required.acks",
    "bootstrap.servers",
    "metadata.broker.list",
    "delivery.report.only.error",
    "transactional.id",
];
/// These would run outside code inside the server.
const REFUSED: [&str; 4] =
    ["plugin.library.paths", "ssl.engine.location", "ssl.providers", "sasl.kerberos.kinit.cmd"];
const SECRET_WORDS: [&str; 7] =
    ["password", "passphrase", "secret", "key", "config", "token", "user.info"];

/// It holds passwords, so it has no `Debug`.
pub(crate) struct Connection {
    pub(crate) servers: String,
    pub(crate) group: Option<String>,
    pub(crate) registry: Option<RegistryAddress>,
    /// About keys of `conn_cfg` that have no effect.
    pub(crate) warnings: Vec<String>,
    properties: BTreeMap<String, String>,
}

#[derive(Clone)]
pub(crate) struct RegistryAddress {
    /// Without a user or a password.
    pub(crate) url: Url,
    pub(crate) login: Option<Login>,
}

#[derive(Clone)]
pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) password: String,
}

impl Connection {
    pub(crate) fn parse(spec: &Value) -> Result<Self> {
        mapping("spec", spec, &KEYS)?;
        let mut connection = Self {
            servers: servers(&spec["servers"])?,
            group: None,
            registry: registry(&spec["schema_registry"])?,
            warnings: Vec::new(),
            properties: DEFAULTS.map(|(key, value)| (key.into(), value.into())).into(),
        };
        for (key, value) in conn_cfg(spec)? {
            connection.configure(key, value).map_err(|error| error.about("conn_cfg"))?;
        }
        let configured = connection.properties.remove("group.id");
        connection.group = text("group_id", &spec["group_id"])?.or(configured);
        // The library would ignore these, and connect in the clear.
        if connection.properties.keys().any(|key| key.starts_with("ssl.")) {
            connection.properties.entry("security.protocol".into()).or_insert("ssl".into());
        }
        if let Some(login) = login(&spec["credentials"])? {
            connection.log_in(login);
        }
        Ok(connection)
    }

    pub(crate) fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        let given = self.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for (key, value) in given.chain(FIXED) {
            config.set(key, value);
        }
        config.set("bootstrap.servers", &self.servers);
        config
    }

    fn configure(&mut self, key: &str, value: &Value) -> Result<()> {
        // The library takes `topic.` before the properties of topics.
        let plain = key.trim_start_matches("topic.");
        if REFUSED.contains(&plain) {
            return Err(invalid(format!("{key} is not supported")));
        }
        let Some(value) = text(key, value)? else { return Ok(()) };
        let fixed = FIXED.iter().find(|(name, _)| *name == plain);
        if let Some(warning) = unused_key_warning("conn_cfg", key) {
            self.warnings.push(warning);
        } else if fixed.is_some_and(|(_, fixed)| *fixed != value) || IGNORED.contains(&plain) {
            self.warnings
                .push(format!("the conn_cfg key {key:?} has no effect: Tabletide sets it"));
        } else if fixed.is_none() {
            check_property(key, &value)?;
            let key = if key == "sasl.mechanisms" { "sasl.mechanism" } else { key };
            self.properties.insert(key.to_owned(), value);
        }
        Ok(())
    }

    fn log_in(&mut self, login: Login) {
        let properties = &mut self.properties;
        let mechanism = properties.entry("sasl.mechanism".into()).or_insert("SCRAM-SHA-256".into());
        // PLAIN sends the password itself, which goes unencrypted only if the user says so.
        let wants_tls = mechanism == "PLAIN";
        let protocol = match properties.get("security.protocol") {
            Some(given) => given.to_lowercase().trim_start_matches("sasl_").to_owned(),
            None => if wants_tls { "ssl" } else { "plaintext" }.to_owned(),
        };
        properties.insert("security.protocol".into(), format!("sasl_{protocol}"));
        properties.insert("sasl.username".into(), login.user);
        properties.insert("sasl.password".into(), login.password);
    }
}

fn check_property(key: &str, value: &str) -> Result<()> {
    let (cause, fix) = match ClientConfig::new().set(key, value).create_native_config() {
        Ok(_) => return Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => (
            format!("{} is unknown", shown_key(key)),
            "Use the names of librdkafka, not those of Java's client.",
        ),
        Err(_) => (
            format!("{key} cannot have this value, or needs a feature that is not built in"),
            "See CONFIGURATION.md of librdkafka.",
        ),
    };
    Err(invalid(cause).fix(fix))
}

fn servers(given: &Value) -> Result<String> {
    let items = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
    let lists: Option<Vec<_>> = items.iter().map(Value::as_str).collect();
    let joined = lists.unwrap_or_default().join(",");
    let servers: Vec<_> = joined.split(',').map(str::trim).collect();
    let is_legal = |each: char| each.is_ascii_alphanumeric() || "._-:[]/%".contains(each);
    if servers.iter().any(|server| server.is_empty() || !server.chars().all(is_legal)) {
        return Err(invalid("servers must be HOST:PORT, or several with commas between them"));
    }
    Ok(servers.join(","))
}

fn registry(given: &Value) -> Result<Option<RegistryAddress>> {
    if given.is_null() {
        return Ok(None);
    }
    mapping("schema_registry", given, &["url", "credentials"])?;
    let mut url = given["url"].as_str().and_then(registry_url).ok_or_else(|| {
        invalid("schema_registry needs a url such as https://HOST:PORT")
            .fix("Put a user and a password under its credentials.")
    })?;
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let password = decoded(url.password().unwrap_or_default());
    let in_url = Some(Login { user: decoded(url.username()), password });
    let login = login(&given["credentials"])?.or(in_url.filter(|login| !login.user.is_empty()));
    url.set_password(None).and(url.set_username("")).ok();
    Ok(Some(RegistryAddress { url, login }))
}

/// `None` too if a password may have spilled into what follows the host.
fn registry_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let ends_plainly =
        !url.path().contains('@') && url.query().is_none() && url.fragment().is_none();
    (ends_plainly && ["http", "https"].contains(&url.scheme())).then_some(url)
}

fn login(given: &Value) -> Result<Option<Login>> {
    if given.is_null() {
        return Ok(None);
    }
    mapping("credentials", given, &["user", "password"])?;
    match (text("user", &given["user"])?, text("password", &given["password"])?) {
        (Some(user), Some(password)) => Ok(Some(Login { user, password })),
        _ => Err(invalid("credentials need a user and a password")),
    }
}

pub(crate) fn redact(spec: &mut Value) {
    for pointer in ["/credentials/password", "/schema_registry/credentials/password"] {
        if let Some(password) = spec.pointer_mut(pointer) {
            *password = HIDDEN.into();
        }
    }
    if let Some(given) = spec.pointer_mut("/schema_registry/url") {
        match given.as_str().and_then(registry_url) {
            Some(url) if url.password().is_none() => {}
            Some(mut url) => {
                url.set_password(Some(HIDDEN)).ok();
                *given = url.as_str().into();
            }
            None => *given = HIDDEN.into(),
        }
    }
    for (key, value) in
        spec.get_mut("conn_cfg").and_then(Value::as_object_mut).into_iter().flatten()
    {
        // A key that has no effect here may well hold a secret for something else.
        let is_foreign = unused_key_warning("conn_cfg", key).is_some();
        if is_foreign || SECRET_WORDS.iter().any(|word| key.contains(word)) {
            *value = HIDDEN.into();
        }
    }
}
