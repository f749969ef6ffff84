//! Small conveniences on generated types.

use tabletide_common::{Code, Error, Name, Timestamp};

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
        self.finished_at.is_some()
    }

    /// Whether it is queued or running, and so has changed nothing yet.
    pub fn is_undecided(&self) -> bool {
        !self.has_ended() && self.committed_at.is_none()
    }

    pub fn delivery(&self, collection: &str) -> Option<&stored::Delivery> {
        self.deliveries.iter().find(|delivery| delivery.collection == collection)
    }
}

impl stored::Delivery {
    pub fn subscribers(&self) -> impl Iterator<Item = &Name> {
        self.shipments.iter().map(|shipment| &shipment.subscriber)
    }

    pub fn retry_at(&self) -> Option<Timestamp> {
        self.setback.as_ref()?.retry_at
    }
}

impl stored::Parcel {
    pub fn files(&self) -> &[stored::DataFile] {
        match &self.contents {
            Some(stored::parcel::Contents::Rows(rows)) => &rows.files,
            Some(stored::parcel::Contents::File(file)) => std::slice::from_ref(file),
            None => &[],
        }
    }
}

impl stored::Definition {
    pub fn output_tables(&self) -> impl Iterator<Item = &Name> {
        self.outputs.iter().map(|output| &output.table)
    }

    /// Its source or destination, unless it is a transformer or a stream publisher.
    pub fn external(&self) -> Option<&stored::External> {
        self.source.as_ref().or(self.destination.as_ref())
    }

    /// The system that its collection's connection must lead to.
    pub fn system(&self) -> Option<&str> {
        let of_stream = self.stream.as_ref().filter(|stream| stream.lenders.is_none());
        of_stream
            .map(|stream| &*stream.system)
            .or(self.external().map(|external| &*external.system))
    }

    pub fn kind(&self) -> api::FunctionKind {
        match (&self.stream, &self.source, &self.destination) {
            (Some(_), ..) => api::FunctionKind::StreamPublisher,
            (_, Some(_), _) => api::FunctionKind::Publisher,
            (.., Some(_)) => api::FunctionKind::Subscriber,
            (None, None, None) => api::FunctionKind::Transformer,
        }
    }
}

impl stored::StreamDefinition {
    /// The collections whose connections the stream `name` reads through.
    pub fn connections<'a>(&'a self, name: &'a Name) -> &'a [String] {
        self.lenders.as_ref().map_or(std::slice::from_ref(&name.collection), |it| &it.collections)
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
