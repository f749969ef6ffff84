//! Carries [`Error`] over gRPC.
//!
//! A status message is the error as printed, `CODE: cause` with the way out on its last line, so
//! a generated client shows something useful with no decoding.

use tonic::{Code as Grpc, Status};

use crate::{Code, Error};

/// Clients commonly cap trailers at 8 KiB, and percent-encoding can triple a message.
const MAX_CAUSE_BYTES: usize = 2000;
const FIX_MARK: &str = "\nFix: ";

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
