//! How a command ends when it does not succeed.

use std::process::ExitCode;

use tabletide_common::Error;

use crate::output;

pub(crate) type Outcome = Result<(), Stop>;

/// The exit codes. Scripts depend on them.
#[derive(Clone, Copy)]
pub(crate) enum Exit {
    Error = 1,
    Usage = 2,
    TimedOut = 7,
    PlanFailed = 8,
    Interrupted = 130,
}

impl Exit {
    /// `message` starts with the error's code.
    pub(crate) fn with(self, message: impl ToString) -> Stop {
        Stop { exit: self, message: message.to_string() }
    }
}

pub(crate) struct Stop {
    exit: Exit,
    message: String,
}

impl Stop {
    pub(crate) fn report(self) -> ExitCode {
        output::note(format_args!("error: {}", self.message));
        ExitCode::from(self.exit as u8)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Exit::Error.with(error)
    }
}
