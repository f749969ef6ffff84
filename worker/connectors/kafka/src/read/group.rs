//! Copies the logged offsets to the consumer group, for lag monitors. Nothing reads them back.

use std::time::{Duration, Instant};

use rdkafka::{Offset, TopicPartitionList};
use tabletide_common::Result;
use tabletide_connector::Feedback;
use tokio::sync::watch;

use super::bookmark::Bookmark;
use crate::client::code_of;
use crate::lookout::Lookout;
use crate::topics::Topics;

const COPY_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Group {
    name: String,
    feedback: watch::Receiver<Feedback>,
    due: Instant,
}

impl Group {
    pub(super) fn new(name: String, mut feedback: watch::Receiver<Feedback>) -> Self {
        feedback.mark_changed();
        Self { name, feedback, due: Instant::now() }
    }

    /// Returns a warning if the group refuses the offsets.
    pub(super) fn update(&mut self, lookout: &Lookout, topics: &Topics) -> Result<Option<String>> {
        let mut error = lookout.copy_error();
        if Instant::now() >= self.due && self.feedback.has_changed().unwrap_or(false) {
            let logged = self.feedback.borrow_and_update().logged.clone();
            let bookmark = logged.as_ref().map(Bookmark::decode).transpose()?.unwrap_or_default();
            let mut offsets = TopicPartitionList::new();
            for (topic, partition, place) in
                bookmark.places().filter(|(topic, ..)| topics.contains(topic))
            {
                offsets.add_partition_offset(topic, partition, Offset::Offset(place.next)).ok();
            }
            if offsets.count() > 0 {
                self.due = Instant::now() + COPY_EVERY;
                error = error.or(lookout.copy_offsets(&offsets).err());
            }
        }
        Ok(error.map(|error| {
            format!(
                "Offsets could not be copied to the consumer group {}: {}. Only lag monitors need \
                 them. Use a group_id that the user may read and that no other consumer has joined.",
                self.name,
                code_of(&error)
            )
        }))
    }
}
