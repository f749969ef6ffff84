//! A connection's `spec`, as the connection string of an ODBC driver.

use serde_json::Value;
use tabletide_common::{Result, Secret};
use tabletide_connector::login::Dialect;
use tabletide_connector::spec::{HIDDEN, invalid};

const DEFAULT_PORT: u16 = 50_000;
/// Found on the loader's path.
const DEFAULT_DRIVER: &str = "libdb2o.so";
/// Each parameter with the driver's keyword for it, apart from host, port and user.
const KEYWORDS: [(&str, &str); 7] = [
    ("Driver", "Driver"),
    ("DSN", "DSN"),
    ("database", "Database"),
    ("password", "PWD"),
    ("Security", "Security"),
    ("SSLServerCertificate", "SSLServerCertificate"),
    ("CurrentSchema", "CurrentSchema"),
];

/// Only `conn_cfg` takes further keywords, and their values all count as secrets.
static DIALECT: Dialect = Dialect {
    schemes: &["db2"],
    parameters: &[
        "host",
        "port",
        "database",
        "user",
        "password",
        "Driver",
        "DSN",
        "Security",
        "SSLServerCertificate",
        "CurrentSchema",
    ],
    database: "database",
    ignored: &[],
    spec_keys: &[],
};

/// It holds the password, so it has no `Debug`.
pub(crate) struct Endpoint {
    /// `host:port`.
    pub(crate) address: String,
    pub(crate) warnings: Vec<String>,
    keywords: Vec<(String, String)>,
}

impl Endpoint {
    pub(crate) fn parse(spec: &Value) -> Result<Self> {
        let mut spec = spec.clone();
        let mut further = Vec::new();
        if let Some(config) = spec.get_mut("conn_cfg").and_then(Value::as_object_mut) {
            config.retain(|key, value| {
                let is_further = !DIALECT.parameters.contains(&key.as_str()) && !key.contains('.');
                further.extend(is_further.then(|| (key.clone(), value.take())));
                !is_further
            });
        }
        let mut parameters = DIALECT.parse(&spec)?;
        let (host, port) = (parameters.take_host()?, parameters.take_number("port", DEFAULT_PORT)?);
        let warnings = std::mem::take(&mut parameters.warnings);
        let mut endpoint =
            Self { address: format!("{host}:{port}"), warnings, keywords: Vec::new() };
        for (parameter, keyword) in KEYWORDS {
            parameters.take(parameter).into_iter().for_each(|value| endpoint.set(keyword, value));
        }
        endpoint.set("UID", parameters.take_user()?);
        endpoint.set("Hostname", host);
        endpoint.set("Port", port.to_string());
        endpoint.set("Protocol", "TCPIP".to_owned());
        for (keyword, value) in further {
            let value = further_value(&keyword, value).map_err(|error| error.about("conn_cfg"))?;
            endpoint.set(&keyword, value);
        }
        if !endpoint.has("Database") {
            return Err(DIALECT.malformed("names no database"));
        }
        if !endpoint.has("Driver") && !endpoint.has("DSN") {
            endpoint.keywords.insert(0, ("Driver".to_owned(), DEFAULT_DRIVER.to_owned()));
        }
        Ok(endpoint)
    }

    fn has(&self, keyword: &str) -> bool {
        self.keywords.iter().any(|(given, _)| given.eq_ignore_ascii_case(keyword))
    }

    fn set(&mut self, keyword: &str, value: String) {
        self.keywords.retain(|(given, _)| !given.eq_ignore_ascii_case(keyword));
        self.keywords.push((keyword.to_owned(), value));
    }

    pub(crate) fn connection_string(&self) -> Secret {
        let pairs = self.keywords.iter().map(|(key, value)| format!("{key}={};", escape(value)));
        Secret::new(pairs.collect())
    }

    /// A driver may quote what it was given.
    pub(crate) fn without_secrets(&self, message: String) -> String {
        let secrets = self.keywords.iter().filter(|(keyword, value)| {
            let keyword = keyword.to_ascii_lowercase();
            let words = ["pwd", "pass", "token", "key", "secret"];
            !value.is_empty() && words.iter().any(|word| keyword.contains(word))
        });
        secrets.fold(message, |message, (_, value)| {
            message.replace(&escape(value), HIDDEN).replace(value, HIDDEN)
        })
    }
}

pub(crate) fn redact(spec: &mut Value) {
    DIALECT.redact(spec);
}

fn further_value(keyword: &str, value: Value) -> Result<String> {
    if keyword.is_empty() || !keyword.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_') {
        return Err(invalid(format!("{keyword:?} cannot be a keyword of an ODBC driver")));
    }
    // The driver would ignore these, and connect in the clear.
    if ["ssl", "sslmode", "sslconnection"].contains(&keyword.to_ascii_lowercase().as_str()) {
        return Err(invalid(format!("Db2's ODBC driver has no keyword {keyword}"))
            .fix("For TLS, set Security to SSL."));
    }
    match value {
        Value::String(text) if !text.contains('\0') => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        Value::Bool(flag) => Ok(u8::from(flag).to_string()),
        _ => Err(invalid(format!("{keyword} must be a number, or text without NUL characters"))),
    }
}

/// Drivers differ in what they make of a bare value, so all but plain ones go in braces.
fn escape(value: &str) -> String {
    match value.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-./:".contains(&c)) {
        true => value.to_owned(),
        false => format!("{{{}}}", value.replace('}', "}}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn connection_string(spec: Value) -> Result<String> {
        Endpoint::parse(&spec).map(|endpoint| endpoint.connection_string().expose().clone())
    }

    #[test]
    fn a_uri_becomes_the_keywords_of_ibms_driver() {
        assert_eq!(
            connection_string(json!({"uri": "db2://me:pw@db/SHOP?Security=SSL"})).unwrap(),
            "Driver=libdb2o.so;Database=SHOP;PWD=pw;Security=SSL;UID=me;Hostname=db;Port=50000;\
             Protocol=TCPIP;"
        );
    }

    #[test]
    fn no_value_can_add_a_keyword() {
        let spec = json!({
            "uri": "db2://db:1/SHOP",
            "credentials": {"user": "me", "password": "a};Security=none"},
            "conn_cfg": {"driver": "IBM Db2", "PROTOCOL": "{x", "ConnectTimeout": 5},
        });
        assert_eq!(
            connection_string(spec).unwrap(),
            "Database=SHOP;PWD={a}};Security=none};UID=me;Hostname=db;Port=1;driver={IBM Db2};\
             PROTOCOL={{x};ConnectTimeout=5;"
        );
    }

    #[test]
    fn each_mistake_is_named() {
        for (uri, conn_cfg, named) in [
            ("db2://me@db", json!({}), "names no database"),
            ("db2://db/SHOP", json!({}), "names no user"),
            ("db2://me@db/SHOP?sslConnection=true", json!({}), "sslConnection"),
            ("db2://me@db/SHOP", json!({"sslmode": "require"}), "no keyword sslmode"),
            ("db2://me@db/SHOP", json!({"A=1;B": 2}), "cannot be a keyword"),
            ("db2://me@db/SHOP", json!({"A": "x\0"}), "NUL"),
        ] {
            let error = connection_string(json!({"uri": uri, "conn_cfg": conn_cfg})).unwrap_err();
            assert!(error.cause.contains(named), "{error}");
        }
    }

    #[test]
    fn secrets_are_hidden_in_the_spec_and_in_the_drivers_messages() {
        let mut spec = json!({
            "uri": "db2://me:one@db/SHOP",
            "conn_cfg": {"Driver": "Db2", "SSLClientKeystoreDBPassword": "t}wo"},
        });
        let endpoint = Endpoint::parse(&spec).unwrap();
        assert_eq!(endpoint.without_secrets("me one {t}}wo} t}wo".into()), "me *** *** ***");
        redact(&mut spec);
        let conn_cfg = json!({"Driver": "Db2", "SSLClientKeystoreDBPassword": "***"});
        assert_eq!(spec, json!({"uri": "db2://me:***@db/SHOP", "conn_cfg": conn_cfg}));
    }
}
