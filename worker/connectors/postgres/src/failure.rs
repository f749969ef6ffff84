//! Errors that Postgres sends, from either client, in our terms.

use std::error::Error as _;
use std::fmt::Display;
use std::io;

use tabletide_common::{Code, Error};
use tokio_postgres::error::SqlState;

/// An error that still has its SQLSTATE, for callers that act on some.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) state: Option<SqlState>,
    pub(crate) error: Error,
}

impl Failure {
    pub(crate) fn from_server(state: SqlState, message: &str, detail: &str, hint: &str) -> Self {
        let (code, fix) = match state.code().get(..2) {
            Some("28") => (
                Code::SourceLogin,
                "Check the connection's user and password, and the server's pg_hba.conf.",
            ),
            Some("3D") => (Code::SourceSetup, "Check the database name in the connection's uri."),
            Some("0A" | "22" | "25" | "3F" | "42" | "55") => (Code::SourceSetup, hint),
            _ => (Code::SourceUnavailable, hint),
        };
        let detail = if detail.is_empty() { String::new() } else { format!(" ({detail})") };
        let error = code.because(format!("Postgres says: {message}{detail}")).fix(fix);
        Self { state: Some(state), error }
    }

    pub(crate) fn is(&self, state: &SqlState) -> bool {
        self.state.as_ref() == Some(state)
    }

    /// Whether a login that failed so might succeed with TLS switched on or off: `pg_hba.conf`
    /// has no line for it, or the handshake failed.
    pub(crate) fn may_depend_on_encryption(&self) -> bool {
        self.is(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
            || self.is(&SqlState::SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION)
    }

    pub(crate) fn handshake(cause: impl Display) -> Self {
        let error = Code::SourceSetup
            .because(format!("TLS failed: {cause}"))
            .fix("Check the connection's sslmode and sslrootcert, and the server's certificate.");
        Self { state: Some(SqlState::SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION), error }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { state: None, error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Code::SourceUnavailable
            .because(format!("the connection to Postgres failed: {error}"))
            .into()
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(sent) = error.as_db_error() {
            let (detail, hint) = (sent.detail().unwrap_or(""), sent.hint().unwrap_or(""));
            return Self::from_server(sent.code().clone(), sent.message(), detail, hint);
        }
        // The library tells its own kinds of error apart only in words.
        let kind = error.to_string();
        match error.source() {
            Some(cause) if kind.contains("TLS") => Self::handshake(cause),
            Some(cause) => io::Error::other(format!("{kind}: {cause}")).into(),
            None => io::Error::other(kind).into(),
        }
    }
}

/// Postgres sent something that its protocol does not allow.
#[cold]
pub(crate) fn unexpected(what: &str) -> Error {
    Code::SourceProtocol.because(format!("Postgres sent {what}"))
}
