//! The stated limits on input.

use crate::{Code, Result};

pub const BUNDLE_BYTES: usize = 16 << 20;
pub const CONNECTION_BYTES: usize = 1 << 20;
/// Slots, inputs or outputs of one function.
pub const FUNCTION_TABLES: usize = 1000;
/// Versions that one run takes through `NEW`, and that one selector may count out.
pub const VERSIONS_PER_RUN: u64 = 1000;
/// What a log keeps of its start, and again of its end.
pub const LOG_END_BYTES: usize = 512 << 10;
/// A gRPC message. Leaves room for a whole bundle, so that its own limit gives the error.
pub const MESSAGE_BYTES: usize = 64 << 20;

/// Refuses `what` if its `bytes` exceed `limit`.
pub fn check_size(what: &str, bytes: usize, limit: usize) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let limit = match limit >> 20 {
        0 => format!("{} KiB", limit >> 10),
        mebibytes => format!("{mebibytes} MiB"),
    };
    Err(Code::TooLarge.because(format!("{what} is larger than the limit of {limit}")))
}
