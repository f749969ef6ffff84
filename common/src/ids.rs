//! Numbers that must not be mixed up. Each is also the stored message of the same name.

use std::fmt;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
        pub struct $name(#[prost(uint64, tag = "1")] pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// Rises in trigger order.
    PlanId,
    /// Tells a function from an earlier, deleted one of the same name.
    FunctionId,
    /// Tells a table from an earlier, deleted one of the same name.
    TableId,
    /// One life of a stream's reader. Rises with every start, update, reset and stop.
    Epoch,
    /// A closed batch of a stream.
    BatchId,
}

/// One dispatch of a run.
///
/// Dispatch does not wait for the log, so a number may be handed out again after a crash. The
/// coordinator's term, which is logged first, keeps the pair unique.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Attempt {
    #[prost(uint64, tag = "1")]
    pub term: u64,
    #[prost(uint64, tag = "2")]
    pub number: u64,
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.term, self.number)
    }
}
