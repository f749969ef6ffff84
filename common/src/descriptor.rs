//! What the coordinator knows of a connector: how to check its settings, with no I/O.

use serde_json::Value;

use crate::Result;

/// The pure half of a connector.
///
/// A connection's `spec` arrives in one shape however the file spelled it: `str:` and `secret:`
/// prefixes are gone, and `credentials` is the bare mapping. A source's `settings` are the
/// arguments of its Python class, by name.
pub trait Descriptor: Send + Sync {
    /// The system's module under `tabsdatak.conn`, such as `postgres`.
    fn system(&self) -> &'static str;

    /// The Python classes of its sources and destinations. With `Conn` added, each names a
    /// connection type.
    fn classes(&self) -> &'static [&'static str];

    /// The `spec:` section of a connection file, with comments, indented by two spaces.
    fn template(&self) -> &'static str;

    /// Errors never quote a value that may be secret.
    fn check_connection(&self, spec: &Value) -> Result<Address>;

    /// Replaces every password and key in `spec`, also inside a URI, with `***`.
    fn redact(&self, spec: &mut Value);

    fn check_stream_source(&self, class: &str, settings: &Value) -> Result<StreamSourceInfo>;
}

/// Names a server, such as `host:port`, so that two connections to it can be told for such.
pub struct Address(pub String);

/// What a stream source's settings mean to the rest of the system.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamSourceInfo {
    /// The source table behind each slot, in a canonical spelling. Waiting rows follow this name.
    pub slots: Vec<String>,
    pub buffer: BufferLimits,
    /// What a stored position belongs to, such as a replication slot's name. It changes only
    /// with `--reset-stage`, and no two streams on one server share it. May be empty.
    pub position_scope: String,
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
