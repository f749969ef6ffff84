//! Finds versions and plans, whether memory or a history segment holds them.
//!
//! The catalog hands out a cheap snapshot of where things are; the searching, which may read the
//! store, happens here, off the actor.

mod archive;
mod inputs;
mod job;
mod lineage;
mod plans;
pub(crate) mod sql;
mod timeline;

pub(crate) use archive::{Archive, Direction};
pub(crate) use inputs::Consumed;
pub(crate) use job::{JobDraft, Private, ResolvedJob};
pub(crate) use lineage::{Origin, downstream, upstream};
pub(crate) use timeline::Timeline;
