//! Where one consumer is in each of its partitions.

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use tabletide_common::Timestamp;

use super::bookmark::{Bookmark, Lost, Place, Seen, extent_in};
use crate::client::Client;
use crate::lookout::Survey;
use crate::native::leader_epoch;

pub(super) struct Cursors<'c> {
    /// Sorted by topic and partition.
    all: Vec<Cursor<'c>>,
    /// That of the last message, and nearly always of the next.
    current: usize,
    /// Since the last [`Self::save`].
    pub(super) have_moved: bool,
}

struct Cursor<'c> {
    topic: String,
    partition: i32,
    place: Place,
    /// The offset that the consumer has come to. Below `place.next` while it reads again.
    at: i64,
    /// Newer than `place.last`. It is held so that only the last of a chunk is digested.
    newest: Option<BorrowedMessage<'c>>,
    is_verified: bool,
    /// As of the last survey.
    end: i64,
    /// The end when someone began to wait.
    goal: i64,
}

impl Cursor<'_> {
    fn pass(&mut self, offset: i64) -> bool {
        self.at = self.at.max(offset);
        let moves = self.at > self.place.next;
        self.place.next = self.place.next.max(self.at);
        moves
    }

    fn millis(&self) -> Option<i64> {
        match &self.newest {
            Some(newest) => newest.timestamp().to_millis(),
            None => self.place.last?.millis,
        }
    }
}

impl<'c> Cursors<'c> {
    pub(super) fn assign(
        consumer: &'c Client,
        bookmark: &Bookmark,
        survey: &Survey,
    ) -> KafkaResult<Self> {
        let (mut all, mut assignment) = (Vec::new(), TopicPartitionList::new());
        for (topic, partition, place) in bookmark.places() {
            let Some(extent) = extent_in(survey, topic, partition) else { continue };
            let (topic, at, end) = (topic.to_owned(), place.resume_at(extent), extent.end);
            assignment.add_partition_offset(&topic, partition, Offset::Offset(at))?;
            all.push(Cursor {
                topic,
                partition,
                place,
                at,
                newest: None,
                is_verified: false,
                end,
                goal: end,
            });
        }
        consumer.assign(&assignment)?;
        Ok(Self { all, current: 0, have_moved: true })
    }

    /// Turns to the message's partition. False if the stream has had the message before.
    #[inline]
    pub(super) fn meet(&mut self, message: &BorrowedMessage) -> Result<bool, Lost> {
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        let lost = |cause| Lost(format!("topic {topic}, partition {partition} {cause}"));
        if !self
            .all
            .get(self.current)
            .is_some_and(|it| it.partition == partition && it.topic == topic)
        {
            self.current =
                self.find(topic, partition).ok_or_else(|| lost("was not asked for".to_owned()))?;
        }
        let cursor = &mut self.all[self.current];
        let agrees = match std::mem::replace(&mut cursor.is_verified, true) {
            true => offset >= cursor.place.next,
            false => cursor.place.agrees_with(&Seen::new(message, leader_epoch(message))),
        };
        if !agrees {
            return Err(lost(format!(
                "is not the log that the stream has read, at offset {offset}: the topic was created \
                 again, or an unclean leader election has rewritten it"
            )));
        }
        let is_new = offset >= cursor.place.next;
        if !is_new {
            cursor.at = offset + 1;
        }
        Ok(is_new)
    }

    /// Moves past the message that was last met.
    #[inline]
    pub(super) fn advance(&mut self, message: BorrowedMessage<'c>) {
        let cursor = &mut self.all[self.current];
        self.have_moved |= cursor.pass(message.offset() + 1);
        cursor.newest = Some(message);
    }

    /// Moves past transaction markers, which take offsets and are never delivered. Every message
    /// that the consumer has given must have been dealt with.
    pub(super) fn pass_markers(&mut self, consumer: &Client) -> KafkaResult<()> {
        for position in consumer.position()?.elements() {
            if let (Some(index), Offset::Offset(offset)) =
                (self.find(position.topic(), position.partition()), position.offset())
            {
                self.have_moved |= self.all[index].pass(offset);
            }
        }
        Ok(())
    }

    /// Some topic's `partition` has been read up to `offset`; the library does not say which.
    /// This alone tells of aborted or compacted messages at the end of a partition.
    pub(super) fn reach_end(&mut self, partition: i32, offset: i64) {
        let mut candidates =
            self.all.iter_mut().filter(|it| it.partition == partition && it.at <= offset);
        if let (Some(only), None) = (candidates.next(), candidates.next()) {
            self.have_moved |= only.pass(offset);
        }
    }

    /// False if the survey has other partitions than these.
    pub(super) fn update_ends(&mut self, survey: &Survey) -> bool {
        let mut are_same =
            self.all.len() == survey.values().map(|topic| topic.partitions.len()).sum::<usize>();
        for cursor in &mut self.all {
            match extent_in(survey, &cursor.topic, cursor.partition) {
                Some(extent) if extent.end >= cursor.place.next => cursor.end = extent.end,
                _ => are_same = false,
            }
        }
        are_same
    }

    pub(super) fn aim_at_ends(&mut self) {
        self.all.iter_mut().for_each(|cursor| cursor.goal = cursor.end);
    }

    pub(super) fn have_reached_goals(&self) -> bool {
        self.all.iter().all(|cursor| cursor.at >= cursor.goal)
    }

    pub(super) fn are_short_of_ends(&self) -> bool {
        self.all.iter().any(|cursor| cursor.at < cursor.end)
    }

    /// The time of the last message read in the partition that is furthest behind. With
    /// `more_is_waiting`, a partition that has outgrown the survey is behind too.
    pub(super) fn behind_since(&self, more_is_waiting: bool) -> Option<Timestamp> {
        let behind = self
            .all
            .iter()
            .filter(|it| it.place.next < it.end || (more_is_waiting && it.at > it.end));
        behind.filter_map(Cursor::millis).min().map(|millis| Timestamp(millis.saturating_mul(1000)))
    }

    pub(super) fn save(&mut self, bookmark: &mut Bookmark) {
        for cursor in &mut self.all {
            if let Some(newest) = cursor.newest.take() {
                cursor.place.last = Some(Seen::new(&newest, leader_epoch(&newest)));
            }
            bookmark.set(&cursor.topic, cursor.partition, cursor.place);
        }
        self.have_moved = false;
    }

    fn find(&self, topic: &str, partition: i32) -> Option<usize> {
        self.all
            .binary_search_by(|it| (it.topic.as_str(), it.partition).cmp(&(topic, partition)))
            .ok()
    }
}
