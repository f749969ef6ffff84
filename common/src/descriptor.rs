//! What the coordinator knows of a connector: how to check its settings, with no I/O.

use serde_json::Value;

use crate::{Code, Error, Result};

/// The pure half of a connector. A source's `settings` are the arguments of its Python class, by
/// name.
pub trait Descriptor: Send + Sync {
    /// The system's module under `tabsdatak.conn`, such as `postgres`.
    fn system(&self) -> &'static str;

    /// The Python classes of its sources and destinations. With `Conn` added, each names a
    /// connection type.
    fn classes(&self) -> &'static [&'static str];

    /// `None` for a source that reads through other collections' connections.
    fn connection(&self) -> Option<&dyn ConnectionDescriptor>;

    fn check_stream_source(&self, class: &str, _settings: &Value) -> Result<StreamSourceInfo> {
        Err(is_not(class, "a stream source"))
    }

    fn check_source(&self, class: &str, _settings: &Value) -> Result<SlotsInfo> {
        Err(is_not(class, "a publisher's source"))
    }

    fn check_destination(&self, class: &str, _settings: &Value) -> Result<SlotsInfo> {
        Err(is_not(class, "a destination"))
    }
}

/// What a system's connection file holds.
///
/// A `spec` arrives in one shape however the file spelled it: `str:` and `secret:` prefixes are
/// gone, and `credentials` is the bare mapping.
pub trait ConnectionDescriptor {
    /// The `spec:` section of a connection file, with comments, indented by two spaces.
    fn template(&self) -> &'static str;

    /// Errors never quote a value that may be secret.
    fn check_connection(&self, spec: &Value) -> Result<ConnectionInfo>;

    /// Replaces every password and key in `spec`, also inside a URI, with `***`.
    fn redact(&self, spec: &mut Value);
}

/// For a class that is used in a role that it does not have.
pub fn is_not(class: &str, role: &str) -> Error {
    Code::InvalidFunction.because(format!("{class} is not {role}"))
}

/// What the settings of a publisher's source, or of a destination, mean to the rest of the system.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlotsInfo {
    /// What messages call each slot: a table, a path, `query 2`.
    pub slots: Vec<String>,
    /// Whether a destination that is given the same rows twice then holds them twice.
    pub appends: bool,
    /// Whether a destination applies changes by key, a truncate included.
    pub merges: bool,
    /// Shown at registration.
    pub warnings: Vec<String>,
}

/// What a connection means to the rest of the system.
pub struct ConnectionInfo {
    /// Names the server, such as `host:port`, so that two connections to it can be told for such.
    pub address: String,
    /// Shown when a function that uses it is registered.
    pub warnings: Vec<String>,
}

/// What a stream source's settings mean to the rest of the system.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamSourceInfo {
    /// The source table behind each slot, in a canonical spelling. Waiting rows follow this name.
    pub slots: Vec<String>,
    pub buffer: BufferLimits,
    /// A slot gets a frame for each run of rows of one schema, not one frame under their union.
    pub frame_per_schema: bool,
    /// What a stored position belongs to, such as a replication slot's name. It changes only
    /// with `--reset-stage`, and no two streams on one server share it. May be empty.
    pub position_scope: String,
    /// Collections whose connections it reads through, if not its own collection's.
    pub lenders: Option<Vec<String>>,
    /// Present if it ends by itself. When this changes, a stream that has ended starts again.
    pub finite_scope: Option<String>,
    /// What stays on the source when the stream is deleted, and how to remove it. May be empty.
    pub leftovers: String,
    /// Shown at registration.
    pub warnings: Vec<String>,
}

/// When rows held in memory are written to a part.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BufferLimits {
    pub max_rows: Option<u64>,
    pub max_bytes: u64,
    pub max_secs: Option<f64>,
}

impl Default for BufferLimits {
    fn default() -> Self {
        Self { max_rows: None, max_bytes: 32 << 20, max_secs: None }
    }
}
