//! A database connection's `spec`: a `uri`, `credentials` and `conn_cfg`, as one set of parameters.
//!
//! `scheme://[user[:password]@][host][:port][/database][?key=value&…]`
//!
//! A password with a bare `/` or `?` spills into the parts after it, so a URI that has an `@`
//! there is refused, without quoting any of it.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use tabletide_common::{Error, Result};

use crate::config::unused_key_warning;
use crate::spec::{HIDDEN, conn_cfg, invalid, mapping, shown_key, text};

/// How one system spells its connections.
#[derive(Debug)]
pub struct Dialect {
    /// The first is the one that messages show. Each may be followed by `+` and a driver's name.
    pub schemes: &'static [&'static str],
    /// What a URI's query and `conn_cfg` may set. Among them are `host`, `port`, `user`,
    /// `password` (the only secret one) and [`Self::database`].
    pub parameters: &'static [&'static str],
    /// The parameter that a URI's path sets.
    pub database: &'static str,
    /// Other clients' parameters that may be passed over with a warning. None is about TLS.
    pub ignored: &'static [&'static str],
    /// The parameters that may also stand in the `spec` itself.
    pub spec_keys: &'static [&'static str],
}

impl Dialect {
    /// `credentials` outrank `conn_cfg`, which outranks the URI.
    pub fn parse(&'static self, spec: &Value) -> Result<Parameters> {
        let keys = [&["uri", "credentials", "conn_cfg"], self.spec_keys].concat();
        let fields = mapping("spec", spec, &keys)?;
        let uri = spec["uri"].as_str().ok_or_else(|| self.malformed("is missing"))?;
        let mut parameters = self.parse_uri(uri)?;
        for (key, value) in conn_cfg(spec)? {
            match unused_key_warning("conn_cfg", key) {
                Some(warning) => parameters.warnings.push(warning),
                None => parameters.set_scalar(key, value).map_err(|e| e.about("conn_cfg"))?,
            }
        }
        let given = |key| fields.get(key).filter(|value| !value.is_null());
        if let Some(credentials) = given("credentials") {
            for (key, value) in mapping("credentials", credentials, &["user", "password"])? {
                parameters.set_scalar(key, value)?;
            }
        }
        for key in self.spec_keys {
            given(key).map_or(Ok(()), |value| parameters.set_scalar(key, value))?;
        }
        Ok(parameters)
    }

    /// Replaces every password in `spec` with [`HIDDEN`].
    pub fn redact(&'static self, spec: &mut Value) {
        if let Some(uri) = spec.get_mut("uri") {
            let redacted = uri.as_str().and_then(|uri| self.redact_uri(uri));
            *uri = redacted.unwrap_or(HIDDEN.to_owned()).into();
        }
        for section in ["credentials", "conn_cfg"] {
            let entries = spec.get_mut(section).and_then(Value::as_object_mut);
            for (key, value) in entries.into_iter().flatten() {
                // A key that has no effect here may well hold a secret for something else.
                if !self.is_public(key) {
                    *value = HIDDEN.into();
                }
            }
        }
    }

    /// `how` completes "the uri …".
    pub fn malformed(&self, how: &str) -> Error {
        let scheme = self.schemes.first().unwrap_or(&"");
        invalid(format!("the uri {how}")).fix(format!(
            "Write it as {scheme}://HOST:PORT/DATABASE, with special characters percent-encoded. \
             A password needs no encoding under credentials."
        ))
    }

    fn parameter(&self, key: &str) -> Option<&'static str> {
        self.parameters.iter().copied().find(|name| is_spelling_of(name, key))
    }

    fn is_public(&self, key: &str) -> bool {
        self.parameter(key).is_some_and(|name| name != "password")
    }

    fn split<'a>(&self, uri: &'a str) -> Result<Uri<'a>> {
        let (scheme, rest) = cut(uri, "://");
        if !self.schemes.contains(&cut(scheme, "+").0) {
            let expected = self.schemes.first().unwrap_or(&"");
            return Err(self.malformed(&format!("does not start with {expected}://")));
        }
        let (rest, query) = cut(rest, "?");
        let (authority, database) = cut(rest, "/");
        if database.contains('@') || query.contains('@') {
            return Err(self.malformed("has an @ after its host"));
        }
        let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = cut(login, ":");
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let query = pairs.map(|pair| pair.split_once('=')).collect::<Option<_>>();
        let query = query.ok_or_else(|| self.malformed("has a parameter without ="))?;
        Ok(Uri { scheme, user, password, address, database, query })
    }

    fn parse_uri(&'static self, uri: &str) -> Result<Parameters> {
        let Uri { user, password, address, database, query, .. } = self.split(uri)?;
        let (host, port) = match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((host, port)) => (host, port.strip_prefix(':').unwrap_or(port)),
            None => cut(address, ":"),
        };
        let parts = [
            ("user", user),
            ("password", password),
            ("host", host),
            ("port", port),
            (self.database, database),
        ];
        let mut parameters =
            Parameters { dialect: self, values: HashMap::new(), warnings: Vec::new() };
        for (key, value) in parts.into_iter().chain(query) {
            let value = percent_decode_str(value).decode_utf8();
            parameters.set(key, value.map_err(|_| self.malformed("is not UTF-8"))?.into_owned())?;
        }
        Ok(parameters)
    }

    /// The URI without its passwords, or `None` if they cannot be told from the rest.
    fn redact_uri(&'static self, uri: &str) -> Option<String> {
        self.parse_uri(uri).ok()?;
        let Uri { scheme, user, password, address, database, query } = self.split(uri).ok()?;
        let login = match (user, password) {
            ("", "") => String::new(),
            (_, "") => format!("{user}@"),
            _ => format!("{user}:{HIDDEN}@"),
        };
        let mut redacted = format!("{scheme}://{login}{address}/{database}");
        for (index, (key, value)) in query.into_iter().enumerate() {
            let value = if self.is_public(key) { value } else { HIDDEN };
            redacted += &format!("{}{key}={value}", if index == 0 { '?' } else { '&' });
        }
        Some(redacted)
    }
}

/// The parts, still percent-encoded.
struct Uri<'a> {
    scheme: &'a str,
    user: &'a str,
    password: &'a str,
    address: &'a str,
    database: &'a str,
    query: Vec<(&'a str, &'a str)>,
}

/// What a connection sets. An empty value sets nothing. It holds the password, so it has no `Debug`.
pub struct Parameters {
    dialect: &'static Dialect,
    values: HashMap<&'static str, String>,
    /// About keys that have no effect.
    pub warnings: Vec<String>,
}

impl Parameters {
    pub fn take(&mut self, key: &str) -> Option<String> {
        self.values.remove(key)
    }

    /// A number from 1 to 65535.
    pub fn take_number(&mut self, key: &str, default: u16) -> Result<u16> {
        let Some(text) = self.take(key) else { return Ok(default) };
        let number = text.parse().ok().filter(|number| *number > 0);
        number.ok_or_else(|| invalid(format!("{key} must be a number from 1 to 65535")))
    }

    pub fn take_host(&mut self) -> Result<String> {
        let host = self.take("host").ok_or_else(|| self.dialect.malformed("names no host"))?;
        if host.contains(',') {
            return Err(self.dialect.malformed("names more than one host"));
        }
        Ok(host)
    }

    pub fn take_user(&mut self) -> Result<String> {
        self.take("user").ok_or_else(|| {
            invalid("the connection names no user").fix("Add credentials with user and password.")
        })
    }

    fn set(&mut self, key: &str, value: String) -> Result<()> {
        if self.dialect.ignored.iter().any(|name| is_spelling_of(name, key)) {
            self.warnings.push(format!("the connection's parameter {key:?} has no effect"));
            return Ok(());
        }
        let Some(key) = self.dialect.parameter(key) else {
            return Err(invalid(format!("the parameter {} is not supported", shown_key(key)))
                .fix(format!("The parameters are {}.", self.dialect.parameters.join(", "))));
        };
        if value.contains('\0') {
            return Err(invalid(format!("{key} holds a NUL character")));
        }
        if !value.is_empty() {
            self.values.insert(key, value);
        }
        Ok(())
    }

    fn set_scalar(&mut self, key: &str, value: &Value) -> Result<()> {
        self.set(key, text(key, value)?.unwrap_or_default())
    }
}

/// Clients write `ssl-mode`, `ssl_mode` and `sslMode`.
fn is_spelling_of(name: &str, key: &str) -> bool {
    let letters = |text: &str| text.replace(['-', '_'], "").to_ascii_lowercase();
    letters(name) == letters(key)
}

fn cut<'a>(text: &'a str, separator: &str) -> (&'a str, &'a str) {
    text.split_once(separator).unwrap_or((text, ""))
}
