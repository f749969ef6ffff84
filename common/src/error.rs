//! The one error type that users see: a stable code, the cause, and the way out.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $text:literal,)*) => {
        /// What went wrong. The spellings are public: programs match on them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($(#[$doc])* $variant,)*
        }

        impl Code {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// A code from a newer release reads as [`Code::Internal`].
            pub fn from_text(text: &str) -> Self {
                match text {
                    $($text => Self::$variant,)*
                    _ => Self::Internal,
                }
            }
        }
    };
}

codes! {
    /// A name, selector, flag or setting is malformed.
    InvalidArgument = "INVALID_ARGUMENT",
    /// A function's declaration cannot be registered.
    InvalidFunction = "INVALID_FUNCTION",
    /// A connection file is malformed, or does not suit the function.
    InvalidConnection = "INVALID_CONNECTION",
    /// A stream's batch rules are out of range or contradict each other.
    InvalidBatchRules = "API_29",
    /// `flush_interval_mins` stands beside a `batch_*` parameter.
    MixedBatchRules = "API_30",
    /// SQL cannot be parsed or run, or is not a read-only query over tables.
    InvalidQuery = "INVALID_QUERY",
    /// A frame cannot be merged: a null key, an unknown op, a column that is missing.
    InvalidMerge = "INVALID_MERGE",
    /// Retention has removed the version.
    Expired = "VERSION_EXPIRED",
    /// A stated limit is exceeded.
    TooLarge = "TOO_LARGE",
    NotFound = "NOT_FOUND",
    AlreadyExists = "ALREADY_EXISTS",
    /// The command does not apply to the present state of things.
    Conflict = "CONFLICT",
    /// Triggers would form a loop.
    TriggerCycle = "TRIGGER_CYCLE",
    /// A report came from a stream epoch or run attempt that has been replaced.
    Stale = "STALE",
    Unauthenticated = "UNAUTHENTICATED",
    /// The token's role does not allow the call.
    PermissionDenied = "PERMISSION_DENIED",
    /// The server cannot be reached, or is shutting down.
    Unavailable = "UNAVAILABLE",
    Timeout = "TIMEOUT",
    /// User code raised, or returned something that cannot be stored.
    FunctionFailed = "FUNCTION_FAILED",
    /// The process that ran user code exited or was killed.
    RunnerDied = "RUNNER_DIED",
    /// The same run or reader has lost its worker too often.
    WorkerLost = "WORKER_LOST",
    RunTimeout = "RUN_TIMEOUT",
    RunOutOfMemory = "RUN_OUT_OF_MEMORY",
    /// A function's requirements cannot be installed, or Python cannot be started.
    Environment = "ENVIRONMENT",
    /// A data quality `Fail` operator reached its threshold.
    QualityFailed = "QUALITY_FAILED",
    Cancelled = "CANCELLED",
    /// The source cannot be reached, or dropped the connection.
    SourceUnavailable = "SOURCE_UNAVAILABLE",
    /// The source refused the credentials.
    SourceLogin = "SOURCE_LOGIN",
    /// The source lacks a setting, privilege, table or key that the reader needs.
    SourceSetup = "SOURCE_SETUP",
    /// The source sent something that its protocol does not allow.
    SourceProtocol = "SOURCE_PROTOCOL",
    /// The source no longer has the changes that follow the stored position.
    LostPosition = "LOST_POSITION",
    /// A source value has no exact form in its column's type.
    Value = "VALUE_ERROR",
    /// A source's file cannot be read in just one way.
    BadFile = "BAD_FILE",
    /// A message does not fit its format or schema.
    BadMessage = "BAD_MESSAGE",
    /// The destination cannot be reached, or dropped the connection.
    DestinationUnavailable = "DESTINATION_UNAVAILABLE",
    /// The destination refused the login, a statement or a row.
    DestinationRefused = "DESTINATION_REFUSED",
    /// The destination's record of a subscriber's deliveries is not what the catalog expects.
    DeliveryMismatch = "DELIVERY_MISMATCH",
    /// Two schemas of one table cannot be reconciled.
    Schema = "SCHEMA_MISMATCH",
    /// A file or the store cannot be read or written.
    Storage = "STORAGE",
    /// Stored bytes are not what was written.
    Corrupt = "CORRUPT",
    Internal = "INTERNAL",
}

impl Code {
    pub fn because(self, cause: impl Into<String>) -> Error {
        Error { code: self, cause: cause.into(), fix: String::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub code: Code,
    /// What happened, naming the thing that it happened to. Never holds a secret.
    pub cause: String,
    /// What the user can do about it. Empty if the cause says it all.
    pub fix: String,
}

impl Error {
    #[must_use]
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    /// Says what the error is about: `subject: cause`.
    #[must_use]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { cause: format!("{subject}: {}", self.cause), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code.as_str(), self.cause)?;
        if !self.fix.is_empty() {
            write!(f, "\n{}", self.fix)?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Turns a library's error into ours.
pub trait Context<T> {
    /// The cause reads `what: the library's message`.
    fn context(self, code: Code, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn context(self, code: Code, what: impl fmt::Display) -> Result<T> {
        self.map_err(|error| code.because(format!("{what}: {error}")))
    }
}
