//! `postgres://[user[:password]@][host][:port][/database][?key=value&…]`
//!
//! A password with a bare `/` or `?` spills into the parts after it, so a URI that has an `@`
//! there is refused, without quoting any of it.

use percent_encoding::percent_decode_str;
use tabletide_common::{Error, Result};

use super::{HIDDEN, Parameters, invalid};

/// The parts, still percent-encoded.
struct Uri<'a> {
    scheme: &'a str,
    user: &'a str,
    password: &'a str,
    address: &'a str,
    database: &'a str,
    query: Vec<(&'a str, &'a str)>,
}

fn split(uri: &str) -> Result<Uri<'_>> {
    let (scheme, rest) = cut(uri, "://");
    if !matches!(scheme, "postgres" | "postgresql") {
        return Err(malformed("does not start with postgres://"));
    }
    let (rest, query) = cut(rest, "?");
    let (authority, database) = cut(rest, "/");
    if database.contains('@') || query.contains('@') {
        return Err(malformed("has an @ after its host"));
    }
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = cut(login, ":");
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let query =
        pairs.collect::<Option<_>>().ok_or_else(|| malformed("has a parameter without ="))?;
    Ok(Uri { scheme, user, password, address, database, query })
}

pub(super) fn parse(uri: &str) -> Result<Parameters> {
    let Uri { user, password, address, database, query, .. } = split(uri)?;
    let (host, port) = match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, port)) => (host, port.strip_prefix(':').unwrap_or(port)),
        None => cut(address, ":"),
    };
    let parts = [
        ("user", user),
        ("password", password),
        ("host", host),
        ("port", port),
        ("dbname", database),
    ];
    let mut parameters = Parameters::default();
    for (key, value) in parts.into_iter().chain(query) {
        let value =
            percent_decode_str(value).decode_utf8().map_err(|_| malformed("is not UTF-8"))?;
        parameters.set(key, value.into_owned())?;
    }
    Ok(parameters)
}

/// The URI without its passwords, or `None` if they cannot be told from the rest.
pub(super) fn redact(uri: &str) -> Option<String> {
    parse(uri).ok()?;
    let Uri { scheme, user, password, address, database, query } = split(uri).ok()?;
    let login = match (user, password) {
        ("", "") => String::new(),
        (_, "") => format!("{user}@"),
        _ => format!("{user}:{HIDDEN}@"),
    };
    let mut redacted = format!("{scheme}://{login}{address}/{database}");
    for (index, (key, value)) in query.into_iter().enumerate() {
        let value = if key == "password" { HIDDEN } else { value };
        redacted += &format!("{}{key}={value}", if index == 0 { '?' } else { '&' });
    }
    Some(redacted)
}

pub(super) fn malformed(how: &str) -> Error {
    invalid(format!("the uri {how}")).fix(
        "Write it as postgres://HOST:PORT/DATABASE, with special characters percent-encoded. \
         A password needs no encoding under credentials.",
    )
}

fn cut<'a>(text: &'a str, separator: &str) -> (&'a str, &'a str) {
    text.split_once(separator).unwrap_or((text, ""))
}
