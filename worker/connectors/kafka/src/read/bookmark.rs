//! A stream's position: an offset in each partition, and proof that they are still the same logs.
//!
//! An offset alone proves nothing, since a topic that is created again, or cut back by an unclean
//! election, gives the same offsets to other messages. So the bookmark also has the ids of the
//! cluster and of each topic, and the leader epoch and a digest of each partition's last message.
//! A reader starts at that message, and goes on only if it finds it unchanged.

use std::collections::BTreeMap;

use rdkafka::Message;
use serde::{Deserialize, Serialize};
use tabletide_common::{Code, Context, Result};
use tabletide_connector::Position;

use crate::decode::Shape;
use crate::lookout::{Extent, Survey};
use crate::settings::Start;
use crate::topics::Topics;

const SHOWN_PARTITIONS: usize = 4;

/// Why the messages that follow a position cannot be read.
#[derive(Debug)]
pub(super) struct Lost(pub(super) String);

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Bookmark {
    cluster: Option<String>,
    /// The source's `topic` when the bookmark was last extended.
    selection: Vec<String>,
    /// Also those that are no longer read, so that one that returns is not read twice.
    topics: BTreeMap<String, Topic>,
    pub(super) inferred: Vec<Shape>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
struct Topic {
    id: Option<String>,
    partitions: Vec<Place>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Place {
    pub(super) next: i64,
    /// Only transaction markers and aborted messages lie between it and `next`.
    pub(super) last: Option<Seen>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Seen {
    pub(super) offset: i64,
    pub(super) millis: Option<i64>,
    pub(super) leader_epoch: Option<i32>,
    digest: u64,
}

impl Seen {
    pub(super) fn new(message: &impl Message, leader_epoch: Option<i32>) -> Self {
        // FNV-1a. Positions are stored, so this can never change.
        let bytes = [message.key(), message.payload()].into_iter().flatten().flatten();
        let digest = bytes.fold(0xcbf2_9ce4_8422_2325, |digest: u64, byte| {
            (digest ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3)
        });
        Self {
            offset: message.offset(),
            millis: message.timestamp().to_millis(),
            leader_epoch,
            digest,
        }
    }
}

impl Place {
    /// Where a reader starts: at the last message, if the partition still has it.
    pub(super) fn resume_at(&self, extent: Extent) -> i64 {
        self.last.map_or(self.next, |last| last.offset.max(extent.start))
    }

    /// Whether `first`, which a reader got when it resumed, is from the log that we were reading.
    pub(super) fn agrees_with(&self, first: &Seen) -> bool {
        match self.last {
            Some(last) if first.offset < self.next => *first == last,
            // Compaction or retention has taken the last one. Epochs never fall within a log.
            Some(last) => {
                last.leader_epoch.zip(first.leader_epoch).is_none_or(|(old, new)| old <= new)
            }
            None => first.offset >= self.next,
        }
    }
}

impl Bookmark {
    pub(super) fn decode(position: &Position) -> Result<Self> {
        serde_json::from_slice(&position.encoded).context(Code::Corrupt, "the stream's position")
    }

    pub(super) fn encode(&self) -> Result<Position> {
        let show = |(topic, partition, place): (&str, i32, Place)| {
            format!("{topic}[{partition}]={}", place.next)
        };
        let mut shown: Vec<_> = self.places().take(SHOWN_PARTITIONS).map(show).collect();
        match self.places().count() {
            0 => shown.push("no topic yet".to_owned()),
            count if count > SHOWN_PARTITIONS => {
                shown.push(format!("and {} more", count - SHOWN_PARTITIONS))
            }
            _ => {}
        }
        let encoded = serde_json::to_vec(self).context(Code::Internal, "the stream's position")?;
        Ok(Position { encoded, text: shown.join(" ") })
    }

    /// Sorted by topic and partition.
    pub(super) fn places(&self) -> impl Iterator<Item = (&str, i32, Place)> {
        self.topics.iter().flat_map(|(name, topic)| {
            (0..)
                .zip(&topic.partitions)
                .map(move |(partition, place)| (name.as_str(), partition, *place))
        })
    }

    pub(super) fn set(&mut self, topic: &str, partition: i32, place: Place) {
        let topic = self.topics.get_mut(topic);
        if let Some(known) = topic.and_then(|topic| topic.partitions.get_mut(partition as usize)) {
            *known = place;
        }
    }

    pub(super) fn check_cluster(&mut self, id: Option<String>) -> Result<(), Lost> {
        keep_id(&mut self.cluster, id.as_ref()).ok_or_else(|| {
            Lost("the brokers are of another cluster than the stream has read".to_owned())
        })
    }

    /// Checks that the known topics are still the same, and gives new partitions a place.
    /// Returns warnings.
    pub(super) fn extend(
        &mut self,
        survey: &Survey,
        topics: &Topics,
        start: Start,
    ) -> Result<Vec<String>, Lost> {
        let mut warnings = Vec::new();
        for name in
            self.topics.keys().filter(|name| topics.contains(name) && !survey.contains_key(*name))
        {
            if topics.is_named(name) {
                return Err(Lost(format!("the topic {name} has been deleted")));
            }
            warnings.push(format!(
                "The topic {name} is gone, with any messages that were not read yet."
            ));
        }
        // `start` is for the topics that the source has only now been given. The others, like new
        // partitions, came into being while the stream was there, so all their messages are due.
        let former =
            (self.selection != topics.given).then(|| Topics::parse(&self.selection).ok()).flatten();
        for (name, found) in survey {
            let starts_now = !self.topics.contains_key(name)
                && former.as_ref().is_some_and(|it| !it.contains(name));
            let known = self.topics.entry(name.clone()).or_default();
            if keep_id(&mut known.id, found.id.as_ref()).is_none()
                || found.partitions.len() < known.partitions.len()
            {
                return Err(Lost(format!("the topic {name} has been deleted and created again")));
            }
            for (partition, extent) in
                found.partitions.iter().enumerate().skip(known.partitions.len())
            {
                if !starts_now && extent.start > 0 {
                    warnings.push(format!(
                        "Topic {name}, partition {partition} had lost the offsets below {} when the stream found it.",
                        extent.start
                    ));
                }
                let next =
                    if starts_now && start == Start::Tail { extent.end } else { extent.start };
                known.partitions.push(Place { next, last: None });
            }
        }
        self.selection.clone_from(&topics.given);
        Ok(warnings)
    }

    /// Checks that each partition still has the next offset.
    pub(super) fn check_offsets(&self, survey: &Survey) -> Result<(), Lost> {
        for (topic, partition, Place { next, .. }) in self.places() {
            let Some(Extent { start, end }) = extent_in(survey, topic, partition) else { continue };
            let now = match next {
                _ if next < start => format!("has deleted the offsets below {start}"),
                _ if next > end => format!("now ends at {end}: it was cut back, or created again"),
                _ => continue,
            };
            return Err(Lost(format!(
                "the stream is at offset {next} of topic {topic}, partition {partition}, which {now}"
            )));
        }
        Ok(())
    }
}

pub(super) fn extent_in(survey: &Survey, topic: &str, partition: i32) -> Option<Extent> {
    survey.get(topic)?.partitions.get(partition as usize).copied()
}

/// `None` if the two differ. An old broker gives no id, and an upgraded one begins to.
fn keep_id(known: &mut Option<String>, found: Option<&String>) -> Option<()> {
    found.is_none_or(|found| known.get_or_insert_with(|| found.clone()) == found).then_some(())
}
