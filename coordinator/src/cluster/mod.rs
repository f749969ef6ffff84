//! The other nodes: the coordinators, who elect a leader, and that leader's workers.

mod election;
mod etcd;
mod session;
mod standby;
mod worker;

pub use election::Leader;
pub(crate) use election::{Mandate, deposed};
pub use etcd::{Etcd, EtcdSettings};
pub(crate) use session::Sessions;
pub(crate) use standby::take_part;
pub(crate) use worker::Worker;
