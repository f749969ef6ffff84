//! Small conveniences on generated types.

use tabletide_common::{Code, Error};

use crate::{api, stored};

impl From<Error> for stored::Failure {
    fn from(Error { code, cause, fix }: Error) -> Self {
        Self { code: code.as_str().to_owned(), cause, fix, traceback: None }
    }
}

impl From<stored::Failure> for Error {
    fn from(failure: stored::Failure) -> Self {
        Code::from_text(&failure.code).because(failure.cause).fix(failure.fix)
    }
}

impl From<stored::Failure> for api::Failure {
    fn from(stored::Failure { code, cause, fix, traceback }: stored::Failure) -> Self {
        Self { code, cause, fix, traceback: traceback.unwrap_or_default() }
    }
}

impl stored::FileSet {
    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }
}
