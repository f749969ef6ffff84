//! Reaches a gRPC server, and carries [`Error`] over the wire.
//!
//! A status message is the error as printed, `CODE: cause` with the way out on its last line, so
//! a generated client shows something useful with no decoding.

use std::path::{Path, PathBuf};

use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code as Grpc, Status};

use crate::{Code, Context, Error, Result};

/// Clients commonly cap trailers at 8 KiB, and percent-encoding can triple a message.
const MAX_CAUSE_BYTES: usize = 2000;
const FIX_MARK: &str = "\nFix: ";

/// What a server's certificate must be.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// The authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// The name that it must bear, in place of the URL's host.
    pub server_name: Option<String>,
}

impl Trust {
    /// With TLS if the URL is `https`.
    pub fn endpoint(&self, url: &str) -> Result<Endpoint> {
        let endpoint = Endpoint::from_shared(url.to_owned()).context(Code::InvalidArgument, url)?;
        if !url.starts_with("https://") {
            return Ok(endpoint);
        }
        endpoint.tls_config(self.tls()?).map_err(|error| {
            Code::InvalidArgument.because(format!("cannot set up TLS: {}", with_causes(&error)))
        })
    }

    pub fn tls(&self) -> Result<ClientTlsConfig> {
        let tls = match &self.ca {
            Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read_pem(ca)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        Ok(self.server_name.iter().fold(tls, ClientTlsConfig::domain_name))
    }
}

/// A certificate or a key.
pub fn read_pem(path: &Path) -> Result<String> {
    let what = format!("cannot read {}", path.display());
    let text = std::fs::read_to_string(path).context(Code::InvalidArgument, &what)?;
    if !text.contains("-----BEGIN ") {
        return Err(Code::InvalidArgument.because(format!("{what}: it is not a PEM file")));
    }
    Ok(text)
}

/// A transport's error says little by itself; the reason is at the end of its chain.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let cause = &error.cause[..error.cause.floor_char_boundary(MAX_CAUSE_BYTES)];
        let cut = if cause.len() < error.cause.len() { "…" } else { "" };
        let mark = if error.fix.is_empty() { "" } else { FIX_MARK };
        let fix = &error.fix[..error.fix.floor_char_boundary(MAX_CAUSE_BYTES / 2)];
        let code = error.code.as_str();
        Status::new(grpc_code(error.code), format!("{code}: {cause}{cut}{mark}{fix}"))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let ours = status.message().split_once(": ").and_then(|(text, rest)| {
            Some((Code::from_text(text), rest)).filter(|(code, _)| code.as_str() == text)
        });
        if let Some((code, rest)) = ours {
            let (cause, fix) = rest.rsplit_once(FIX_MARK).unwrap_or((rest, ""));
            return code.because(cause).fix(fix);
        }
        let code = match status.code() {
            Grpc::Unavailable | Grpc::Unknown | Grpc::Cancelled => Code::Unavailable,
            Grpc::DeadlineExceeded => Code::Timeout,
            Grpc::OutOfRange | Grpc::ResourceExhausted => Code::TooLarge,
            Grpc::Unauthenticated => Code::Unauthenticated,
            _ => Code::Internal,
        };
        code.because(status.message())
    }
}

fn grpc_code(code: Code) -> Grpc {
    match code {
        Code::InvalidArgument
        | Code::InvalidFunction
        | Code::InvalidConnection
        | Code::InvalidBatchRules
        | Code::MixedBatchRules
        | Code::InvalidQuery
        | Code::TriggerCycle
        | Code::TooLarge => Grpc::InvalidArgument,
        Code::NotFound | Code::Expired => Grpc::NotFound,
        Code::PermissionDenied => Grpc::PermissionDenied,
        Code::AlreadyExists => Grpc::AlreadyExists,
        Code::Conflict
        | Code::FunctionFailed
        | Code::RunnerDied
        | Code::WorkerLost
        | Code::RunTimeout
        | Code::RunOutOfMemory
        | Code::Environment
        | Code::QualityFailed
        | Code::BadFile
        | Code::BadMessage
        | Code::DestinationUnavailable
        | Code::DestinationRefused
        | Code::DeliveryMismatch
        | Code::SourceUnavailable
        | Code::SourceLogin
        | Code::SourceSetup
        | Code::SourceProtocol
        | Code::LostPosition
        | Code::Value
        | Code::InvalidMerge
        | Code::Schema => Grpc::FailedPrecondition,
        Code::Stale | Code::Cancelled => Grpc::Aborted,
        Code::Unauthenticated => Grpc::Unauthenticated,
        Code::Unavailable => Grpc::Unavailable,
        Code::Timeout => Grpc::DeadlineExceeded,
        Code::Corrupt => Grpc::DataLoss,
        Code::Storage | Code::Internal => Grpc::Internal,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_survives_the_wire() {
        let error = Code::NotFound.because("no table: a\nsecond line").fix("Run `tdk table list`.");
        assert_eq!(Error::from(Status::from(error.clone())), error);
    }

    #[test]
    fn a_transport_failure_is_unavailable() {
        assert_eq!(Error::from(Status::unknown("h2: reset")).code, Code::Unavailable);
    }
}
