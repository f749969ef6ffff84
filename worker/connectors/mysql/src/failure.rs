//! Errors of MySQL and its driver, in our terms.

use std::io::ErrorKind;

use mysql_async::{DriverError, IoError};
use tabletide_common::{Code, Error};

/// An error that still has MySQL's number, for callers that act on some.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) number: Option<u16>,
    pub(crate) error: Error,
}

impl Failure {
    pub(crate) const NO_SUCH_TABLE: u16 = 1146;
    pub(crate) const LOCK_WAIT_TIMEOUT: u16 = 1205;
    pub(crate) const DEADLOCK: u16 = 1213;

    pub(crate) fn is(&self, number: u16) -> bool {
        self.number == Some(number)
    }

    /// Whether the user lacks a privilege: on a database, a table, a column or the server.
    pub(crate) fn is_denied(&self) -> bool {
        matches!(self.number, Some(1044 | 1045 | 1142 | 1143 | 1227))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { number: None, error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<mysql_async::Error> for Failure {
    fn from(error: mysql_async::Error) -> Self {
        use mysql_async::Error::{Driver, Io, Server};
        let error = match error {
            Server(sent) => {
                let (code, fix) = match (sent.code, sent.state.get(..2)) {
                    (1130 | 1820 | 1862 | 3118, _) | (_, Some("28")) => {
                        (Code::SourceLogin, "Check the connection's user and password.")
                    }
                    (1049, _) => (Code::SourceSetup, "Check the database name."),
                    (3159, _) => (Code::SourceSetup, "Set the connection's ssl-mode to REQUIRED."),
                    (_, Some("0A" | "22" | "25" | "3D" | "42")) => (Code::SourceSetup, ""),
                    _ => (Code::SourceUnavailable, ""),
                };
                let error = code.because(format!("MySQL says: {}", sent.message)).fix(fix);
                return Self { number: Some(sent.code), error };
            }
            Driver(DriverError::NoClientSslFlagFromServer) => tls("the server does not offer it"),
            Driver(DriverError::NoKeyFound) => tls("ssl-key holds no unencrypted private key"),
            // These would quote the data.
            Driver(DriverError::FromRow { .. } | DriverError::FromValue { .. }) => {
                unexpected("a row of another shape than was asked for")
            }
            Driver(DriverError::UnexpectedPacket { .. }) => unexpected("a packet out of turn"),
            Driver(cause) => broken(cause),
            // The parser's own errors quote lines of the file.
            Io(IoError::Tls(mysql_async::TlsError::Pem(_))) => tls("a PEM file is malformed"),
            Io(IoError::Tls(cause)) => tls(cause),
            Io(IoError::Io(cause)) if cause.get_ref().is_some_and(|e| e.is::<rustls::Error>()) => {
                tls(cause)
            }
            // Under TLS its own text is about a missing `close_notify`.
            Io(IoError::Io(cause)) if cause.kind() == ErrorKind::UnexpectedEof => {
                broken("the other end closed it")
            }
            Io(IoError::Io(cause)) => broken(cause),
            other => broken(other),
        };
        error.into()
    }
}

/// For `map_err`, where MySQL's number does not matter.
pub(crate) fn failed(error: mysql_async::Error) -> Error {
    Failure::from(error).error
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Code::SourceUnavailable.because(format!("the connection to MySQL failed: {cause}"))
}

fn tls(cause: impl std::fmt::Display) -> Error {
    Code::SourceSetup
        .because(format!("TLS failed: {cause}"))
        .fix("Check the connection's ssl-mode and ssl-ca, and the server's certificate.")
}

/// MySQL sent something that its protocol does not allow.
#[cold]
pub(crate) fn unexpected(what: &str) -> Error {
    Code::SourceProtocol.because(format!("MySQL sent {what}"))
}
