//! Small conveniences on generated types.

use tabletide_common::{Code, Error, Name};

use crate::{api, stored, worker};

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

impl stored::DataFile {
    pub fn live_rows(&self) -> u64 {
        self.rows.saturating_sub(self.deleted.as_ref().map_or(0, |deleted| deleted.count))
    }
}

impl stored::FileSet {
    pub fn rows(&self) -> u64 {
        self.files.iter().map(stored::DataFile::live_rows).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }
}

impl stored::Version {
    pub fn has_data(&self) -> bool {
        self.data_number == self.number
    }

    /// What the table holds at this version. `None` while no version has had data.
    pub fn holds(&self) -> Option<worker::frame::Rows> {
        let contents = self.contents.clone().map(worker::frame::Rows::Contents);
        contents.or_else(|| self.returned.clone().map(worker::frame::Rows::Files))
    }

    /// The rows and the bytes of what it holds.
    pub fn size(&self) -> (u64, u64) {
        match (&self.contents, &self.returned) {
            (Some(contents), _) => (contents.rows, contents.bytes),
            (None, Some(returned)) => (returned.rows(), returned.bytes()),
            (None, None) => (0, 0),
        }
    }

    pub fn mark(&self) -> stored::Mark {
        stored::Mark { number: self.number, ordinal: self.ordinal, committed_at: self.committed_at }
    }
}

impl stored::Plan {
    pub fn has_ended(&self) -> bool {
        !matches!(self.status(), stored::PlanStatus::Queued | stored::PlanStatus::Running)
    }
}

impl stored::Definition {
    pub fn output_tables(&self) -> impl Iterator<Item = &Name> {
        self.outputs.iter().map(|output| &output.table)
    }
}

impl stored::RunOptions {
    pub fn timeout_secs_or_default(&self) -> f64 {
        self.timeout_secs.unwrap_or(6.0 * 3600.0)
    }
}

impl stored::Stream {
    /// Rows that are logged and not yet committed: those of waiting batches, then the open one's.
    pub fn uncommitted(&self) -> impl Iterator<Item = &stored::SourceRows> {
        self.waiting.iter().flat_map(|batch| &batch.rows).chain(&self.open)
    }

    pub fn uncommitted_rows(&self) -> u64 {
        self.uncommitted().map(|rows| rows.rows.rows()).sum()
    }
}

impl From<&stored::VersionRef> for api::TableVersionRef {
    fn from(version: &stored::VersionRef) -> Self {
        Self { table: version.table.to_string(), version: version.number }
    }
}

impl stored::Table {
    pub fn has_data(&self) -> bool {
        self.head.as_ref().is_some_and(|head| head.ordinal > 0)
    }

    pub fn contents(&self) -> Option<&stored::Contents> {
        self.head.as_ref()?.contents.as_ref()
    }

    pub fn retention_in_force(&self) -> stored::Retention {
        let keep_days = (self.mode.kind() != stored::ModeKind::Replace).then_some(7.0);
        self.retention.unwrap_or(stored::Retention { keep_versions: None, keep_days })
    }
}
