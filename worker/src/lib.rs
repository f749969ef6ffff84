//! The worker: stream readers and function runners.
