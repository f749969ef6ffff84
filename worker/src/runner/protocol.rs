//! A run is one line of JSON to the runner, and one back. The other side is `tabsdatak._runner`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tabletide_proto::stored::Failure;
use tabletide_telemetry::trace::TRACED;
use tracing::{Span, info_span};

#[derive(Serialize)]
pub(crate) struct Run<'a> {
    pub bundle: &'a Path,
    pub file: &'a str,
    pub function: &'a str,
    pub output_dir: &'a Path,
    /// One per parameter.
    pub inputs: Vec<Input<'a>>,
    pub attributes: &'a str,
    /// The worker enforces it; the runner sizes Polars' buffers by it.
    pub memory_bytes: u64,
    /// With one, the runner says when it enters each phase.
    pub traceparent: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Query<'a> {
    pub sql: &'a str,
    pub tables: BTreeMap<&'a str, FileSet>,
    pub output_dir: &'a Path,
    pub memory_bytes: u64,
}

#[derive(Serialize)]
pub(crate) struct Input<'a> {
    /// A list of frames, not one.
    pub many: bool,
    pub frames: Vec<Option<&'a FileSet>>,
    /// From a publisher's source. The runner makes a frame of each.
    pub files: &'a [SourceFile],
}

#[derive(Serialize)]
pub(crate) struct SourceFile {
    pub name: String,
    pub path: PathBuf,
}

#[derive(Serialize)]
pub(crate) struct FileSet {
    /// An Arrow IPC stream without batches, in base64.
    pub schema: String,
    pub files: Vec<File>,
    /// An Arrow file of the positions of deleted rows, counted across `files`.
    pub deleted: Option<PathBuf>,
    pub preface: Option<Preface>,
    /// With a preface: the schema whose change columns the frame gets too.
    pub change_schema: Option<String>,
}

/// Shows rows as the changes that would build them.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Preface {
    Inserts,
    TruncateThenInserts,
}

#[derive(Serialize)]
pub(crate) struct File {
    pub path: PathBuf,
    pub rows: u64,
    pub drifted: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Reply {
    Returned(Returned),
    Failed {
        error: Raised,
    },
    /// Sent once, when Python and Polars have started.
    Ready {
        ready: bool,
    },
    Entered {
        phase: Phase,
    },
}

/// Each lasts until the next, or the end of the run.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Phase {
    Import,
    Read,
    Call,
    Write,
}

impl Phase {
    pub(super) fn span(self) -> Span {
        match self {
            Self::Import => info_span!(target: TRACED, "import"),
            Self::Read => info_span!(target: TRACED, "read"),
            Self::Call => info_span!(target: TRACED, "call"),
            Self::Write => info_span!(target: TRACED, "write"),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Returned {
    /// One per output table or destination slot; `None` where the function returned that.
    pub outputs: Vec<Option<Output>>,
    /// All attributes, if one was set.
    pub attributes: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Output {
    File(PathBuf),
    /// This frame of this parameter came back untouched, so its files serve as they are.
    Adopt(usize, usize),
    /// A file in a destination's format.
    Encoded(PathBuf),
}

#[derive(Deserialize)]
pub(super) struct Raised {
    code: String,
    cause: String,
    fix: String,
    traceback: String,
}

impl From<Raised> for Failure {
    fn from(Raised { code, cause, fix, traceback }: Raised) -> Self {
        Self { code, cause, fix, traceback: Some(traceback).filter(|text| !text.is_empty()) }
    }
}
