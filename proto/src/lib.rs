//! The public API, the worker protocol and the stored records.

mod convert;

pub use generated::stored::v1 as stored;
pub use generated::v1 as api;
pub use generated::worker::v1 as worker;

/// The public API's descriptors, for gRPC reflection.
pub const PUBLIC_DESCRIPTORS: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/public_descriptors.bin"));

/// Mirrors the packages, since generated code names its imports by relative path.
#[allow(clippy::large_enum_variant)]
mod generated {
    pub mod v1 {
        include!(concat!(env!("OUT_DIR"), "/tabletide.v1.rs"));
    }

    pub(crate) mod stored {
        pub mod v1 {
            include!(concat!(env!("OUT_DIR"), "/tabletide.stored.v1.rs"));
        }
    }

    pub(crate) mod worker {
        pub mod v1 {
            include!(concat!(env!("OUT_DIR"), "/tabletide.worker.v1.rs"));
        }
    }
}
