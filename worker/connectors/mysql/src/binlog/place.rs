use std::fmt;

use tabletide_common::Timestamp;

/// Where a file's first event starts, after its magic number.
pub(crate) const FIRST_OFFSET: u64 = 4;

/// A place between two events.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Place {
    #[prost(string, tag = "1")]
    pub(crate) file: String,
    #[prost(uint64, tag = "2")]
    pub(crate) offset: u64,
}

impl Place {
    pub(crate) fn start_of(file: &str) -> Self {
        Self { file: file.to_owned(), offset: FIRST_OFFSET }
    }

    /// The 7 of `binlog.000007`.
    pub(crate) fn file_number(&self) -> u32 {
        self.file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or(0)
    }

    pub(crate) fn is_before(&self, other: &Self) -> bool {
        (self.file_number(), self.offset) < (other.file_number(), other.offset)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.offset)
    }
}

/// The start of a transaction or of a file, with its time. File names, offsets and even GTIDs
/// come again after a log is reset, but not at the same time.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Landmark {
    #[prost(message, required, tag = "1")]
    pub(crate) place: Place,
    #[prost(message, required, tag = "2")]
    pub(crate) time: Timestamp,
}
