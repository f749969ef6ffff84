//! Where servers listen.

use std::fmt;
use std::str::FromStr;

use tabletide_common::{Code, Error, Result};
use tonic::transport::Uri;

const DEFAULT_PORT: u16 = 2457;

/// Where a server listens, in one spelling, so that two can be compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(super) tls: bool,
    pub(crate) host: String,
    port: u16,
}

impl Default for Address {
    fn default() -> Self {
        Self { tls: false, host: "127.0.0.1".into(), port: DEFAULT_PORT }
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (tls, default_port, rest) = match text.split_once("://") {
                None => (false, DEFAULT_PORT, text),
                Some(("http", rest)) => (false, 80, rest),
                Some(("https", rest)) => (true, 443, rest),
                Some(_) => return None,
            };
            let rest = rest.trim_end_matches('/');
            let uri: Uri = format!("http://{rest}").parse().ok()?;
            let host = uri.host().filter(|host| !host.is_empty())?;
            let port = match rest.strip_prefix(host)? {
                "" => default_port,
                port => port.strip_prefix(':')?.parse().ok()?,
            };
            Some(Self { tls, host: host.to_ascii_lowercase(), port })
        };
        // Not quoted, since a mistaken URL may hold a password.
        parse().ok_or_else(|| {
            Code::InvalidArgument
                .because("the server's address is malformed")
                .fix("Use HOST:PORT, http://HOST:PORT or https://HOST:PORT, with commas between several.")
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}:{}", if self.tls { "https://" } else { "" }, self.host, self.port)
    }
}

impl Address {
    pub(super) fn url(&self) -> String {
        format!("{}{self}", if self.tls { "" } else { "http://" })
    }

    /// The same port with TLS instead of without, or the reverse.
    pub(super) fn in_other_protocol(&self) -> Self {
        Self { tls: !self.tls, ..self.clone() }
    }
}

/// One server, or the coordinators of one cluster. Never empty.
#[derive(Clone)]
pub(crate) struct Servers(Vec<Address>);

impl Servers {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Address> {
        self.0.iter()
    }

    pub(crate) fn are_among(&self, others: &Self) -> bool {
        self.iter().all(|address| others.0.contains(address))
    }
}

impl Default for Servers {
    fn default() -> Self {
        Self(vec![Address::default()])
    }
}

impl FromStr for Servers {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.split(',').map(|address| address.trim().parse()).collect::<Result<_>>().map(Self)
    }
}

impl fmt::Display for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Address::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_spelling() {
        for (typed, canonical) in [
            ("Example.org", "example.org:2457"),
            ("http://127.0.0.1:9/", "127.0.0.1:9"),
            ("https://example.org", "https://example.org:443"),
            ("[::1]:9", "[::1]:9"),
            ("a, https://b:9", "a:2457,https://b:9"),
        ] {
            assert_eq!(typed.parse::<Servers>().unwrap().to_string(), canonical);
        }
        for bad in
            ["", "a,", ":9", "a b", "a:x", "a:99999", "ftp://a", "http://a/b", "a:pw@a", "a@a:9"]
        {
            assert!(bad.parse::<Servers>().is_err(), "{bad}");
        }
    }
}
