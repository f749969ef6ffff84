//! Sorts the driver's errors by what the user must do.

use odbc_api::Error as OdbcError;
use tabletide_common::{Code, Error};

use crate::endpoint::Endpoint;

/// Db2's code for a refused user or password, which it files under a state of the connection.
const SECURITY_FAILURE: i32 = -30082;

pub(super) fn explain(error: OdbcError) -> Error {
    match &error {
        OdbcError::Diagnostics { record, .. } => {
            let (state, said) = diagnosis(&error);
            code(&state, record.native_error).because(format!("Db2 says: {said}"))
        }
        OdbcError::TooLargeValueForBuffer { buffer_index, .. } => {
            unexpected(&format!("a value longer than declared, in column {}", buffer_index + 1))
        }
        _ => Code::SourceUnavailable.because(format!("the ODBC driver failed: {error}")),
    }
}

pub(super) fn explain_connecting(error: &OdbcError, endpoint: &Endpoint) -> Error {
    let (state, said) = diagnosis(error);
    let said = endpoint.without_secrets(said);
    if state.starts_with("IM") || said.contains("Can't open lib") {
        return Code::SourceSetup.because(format!("cannot load Db2's ODBC driver: {said}")).fix(
            "Install the IBM Data Server Driver for ODBC and CLI where tdkserver runs, and set \
             Driver in the connection's conn_cfg to the path of its libdb2o.so.",
        );
    }
    let refused = matches!(error, OdbcError::Diagnostics { record, .. }
        if code(&state, record.native_error) == Code::SourceLogin);
    let cause = format!("cannot connect to Db2 at {}: {said}", endpoint.address);
    match refused {
        true => Code::SourceLogin.because(cause).fix("Check the connection's user and password."),
        false => Code::SourceUnavailable.because(cause),
    }
}

pub(super) fn unexpected(what: &str) -> Error {
    Code::SourceProtocol.because(format!("Db2 sent {what}"))
}

/// The SQLSTATE, and the message on one line.
fn diagnosis(error: &OdbcError) -> (String, String) {
    let OdbcError::Diagnostics { record, .. } = error else {
        return (String::new(), error.to_string());
    };
    let message = String::from_utf8_lossy(&record.message);
    let state = String::from_utf8_lossy(&record.state.0).into_owned();
    (state, message.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn code(state: &str, native: i32) -> Code {
    match state {
        _ if native == SECURITY_FAILURE || state.starts_with("28") => Code::SourceLogin,
        // A missing object or privilege.
        _ if state.starts_with("42") => Code::SourceSetup,
        _ if state.starts_with("23") => Code::Conflict,
        // The statement's own time limit, the database's for locks, or a deadlock.
        "HYT00" | "HY008" | "57014" | "57033" | "40001" => Code::Timeout,
        _ => Code::SourceUnavailable,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn db2s_states_are_sorted() {
        for (state, native, expected) in [
            ("08001", -30082, Code::SourceLogin),
            ("08001", -30081, Code::SourceUnavailable),
            ("40003", -30081, Code::SourceUnavailable),
            ("42501", -551, Code::SourceSetup),
            ("42S02", -204, Code::SourceSetup),
            ("23505", -803, Code::Conflict),
            ("40001", -911, Code::Timeout),
            ("HY008", -952, Code::Timeout),
        ] {
            assert_eq!(code(state, native), expected, "{state}");
        }
    }
}
