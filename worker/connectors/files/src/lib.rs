//! The connectors for local files and S3.
//!
//! They list, fetch and deliver whole files. The runner parses and encodes them.

mod blocking;
mod classes;
mod destination;
mod local;
mod path;
mod s3;
mod settings;
mod source;
mod spec;

pub use local::LocalFile;
pub use s3::S3;
