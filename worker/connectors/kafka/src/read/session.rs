//! The loop of one consumer.

use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::{Chunk, Progress, SafePoint, SourceEvent};

use super::Reader;
use super::bookmark::{Place, Seen};
use super::cursors::Cursors;
use crate::client::{Client, code_of, failure};
use crate::decode::{Flaw, Rejection};
use crate::lookout::Survey;
use crate::native::leader_epoch;

/// How long rows wait for more, when they trickle in.
const LINGER: Duration = Duration::from_millis(20);
/// The same while there are always more, so that chunks fill.
const LINGER_WHEN_BUSY: Duration = Duration::from_millis(250);
/// So many messages are read between two looks at the clock.
const BURST: usize = 1024;
/// Finds new partitions and topics, and measures the lag.
const SURVEY_EVERY: Duration = Duration::from_secs(5);

/// Why a session is over, though the stream goes on.
type Doubt = String;

enum Burst {
    /// More may be waiting.
    Full,
    Drained,
    Ended(Doubt),
}

pub(super) struct Session<'s> {
    reader: &'s mut Reader,
    consumer: &'s Client,
    cursors: Cursors<'s>,
    /// The value of `catch_up` that the cursors' goals stand for.
    awaited: Option<u64>,
    has_fetched: bool,
    /// The first position may have new partitions, whose start must not be decided twice.
    wants_ack: bool,
    flushed_at: Instant,
    surveyed_at: Instant,
}

impl<'s> Session<'s> {
    pub(super) fn new(
        reader: &'s mut Reader,
        consumer: &'s Client,
        survey: &Survey,
    ) -> Result<Self> {
        let cursors = Cursors::assign(consumer, &reader.bookmark, survey).map_err(failed)?;
        let now = Instant::now();
        Ok(Self {
            reader,
            consumer,
            cursors,
            awaited: None,
            has_fetched: false,
            wants_ack: true,
            flushed_at: now,
            surveyed_at: now,
        })
    }

    pub(super) fn run(mut self) -> Result<Doubt> {
        self.flush()?;
        let ended = self.follow();
        self.flush()?;
        ended
    }

    fn follow(&mut self) -> Result<Doubt> {
        loop {
            self.reader.caller.is_waiting()?;
            if !self.look_around()? {
                return Ok("the partitions have changed".to_owned());
            }
            let is_busy = match self.burst()? {
                Burst::Full => true,
                Burst::Drained => false,
                Burst::Ended(doubt) => return Ok(doubt),
            };
            if !is_busy && self.cursors.are_short_of_ends() {
                self.cursors.pass_markers(self.consumer).map_err(failed)?;
            }
            let linger = if is_busy { LINGER_WHEN_BUSY } else { LINGER };
            if let Some(awaited) = self.awaited.take_if(|_| self.cursors.have_reached_goals()) {
                (self.reader.caught_up, self.cursors.have_moved) = (awaited, true);
            } else if !self.reader.decoder.is_full() && self.flushed_at.elapsed() < linger {
                continue;
            }
            self.flush()?;
            self.report_progress(is_busy)?;
        }
    }

    /// Does what is due besides reading. False if the cluster no longer has just our partitions.
    fn look_around(&mut self) -> Result<bool> {
        let reader = &mut *self.reader;
        if let Some(group) = &mut reader.group {
            let warning = group.update(&reader.lookout, &reader.topics)?;
            reader.warn(warning)?;
        }
        let catch_up = reader.feedback.borrow().catch_up;
        let is_asked = self.awaited.is_none() && catch_up > reader.caught_up;
        if !is_asked && self.surveyed_at.elapsed() < SURVEY_EVERY {
            return Ok(true);
        }
        self.flush()?;
        let survey = self.reader.lookout.survey(&self.reader.topics)?;
        self.surveyed_at = Instant::now();
        self.reader.adopt(&survey)?;
        let are_same = self.cursors.update_ends(&survey);
        if is_asked {
            self.cursors.aim_at_ends();
            self.awaited = Some(catch_up);
        }
        Ok(are_same)
    }

    fn burst(&mut self) -> Result<Burst> {
        let mut timeout = LINGER;
        for _ in 0..BURST {
            let message = match self.consumer.poll(std::mem::take(&mut timeout)) {
                Some(Ok(message)) => message,
                Some(Err(error)) => match self.hear(&error)? {
                    Some(doubt) => return Ok(Burst::Ended(doubt)),
                    None => continue,
                },
                None => return Ok(Burst::Drained),
            };
            self.has_fetched = true;
            if !self.cursors.meet(&message).map_err(|lost| self.reader.lost(lost))? {
                continue;
            }
            match self.reader.decoder.add(&message) {
                Ok(()) => self.cursors.advance(message),
                Err(Rejection::Failed(error)) => return Err(error),
                Err(Rejection::Bad(flaw)) => {
                    self.reject(&message, &flaw)?;
                    self.cursors.advance(message);
                    // It has cost a round trip.
                    break;
                }
            }
            if self.reader.decoder.is_full() {
                break;
            }
        }
        Ok(Burst::Full)
    }

    /// An error that is not known to be harmless fails the reader: after some, such as a wrong
    /// checksum, the library would go on without the messages.
    #[cold]
    fn hear(&mut self, error: &KafkaError) -> Result<Option<Doubt>> {
        use RDKafkaErrorCode as Kafka;
        let reason = self.consumer.context().take_reason();
        if let KafkaError::PartitionEOF(partition) = error {
            self.has_fetched = true;
            if let Some(offset) = end_offset(&reason) {
                self.cursors.reach_end(*partition, offset);
            }
            return Ok(None);
        }
        match code_of(error) {
            Kafka::AutoOffsetReset
            | Kafka::UnknownTopicOrPartition
            | Kafka::UnknownTopic
            | Kafka::UnknownPartition => Ok(Some(reason)),
            Kafka::AllBrokersDown => Ok(self.has_fetched.then_some(reason)),
            // The library tries again, and a survey fails if that does not help.
            Kafka::BrokerTransportFailure | Kafka::Resolve | Kafka::OperationTimedOut => Ok(None),
            // This consumer has no use for its group.
            Kafka::GroupAuthorizationFailed
            | Kafka::CoordinatorNotAvailable
            | Kafka::NotCoordinator => Ok(None),
            code => Err(failure(code, &reason)),
        }
    }

    /// Fails unless the message has been stored as a dead letter.
    #[cold]
    fn reject(&mut self, message: &BorrowedMessage, flaw: &Flaw) -> Result<()> {
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        let what = format!("the message at topic {topic}, partition {partition}, offset {offset}");
        let reader = &mut *self.reader;
        let skip =
            format!("To drop this message, run `tdk stream skip --yes {}`.", reader.stream_flags);
        let error = match &mut reader.dead_letters {
            None => Code::BadMessage
                .because(format!("{what} is bad: {flaw}"))
                .fix(format!("Change the source's schema, or give it a dlq_topic. {skip}")),
            Some(letters) => match letters.send(message, flaw, &reader.lookout) {
                Ok(()) => {
                    let (dlq_topic, count) = (letters.topic.clone(), letters.sent);
                    if count.is_power_of_two() {
                        reader.send(SourceEvent::Note(format!(
                            "dead letter {count}: {what} is bad: {flaw}"
                        )))?;
                    }
                    return reader.warn([format!(
                        "Bad messages have gone to the topic {dlq_topic}, so the outputs lack them. \
                         The header tabletide.error of each says why."
                    )]);
                }
                Err(error) => Code::BadMessage
                    .because(format!(
                        "{what} is bad ({flaw}), and cannot go to {}: {}",
                        letters.topic, error.cause
                    ))
                    .fix(format!("{}\n{skip}", error.fix).trim_start()),
            },
        };
        self.flush()?;
        let mut past = self.reader.bookmark.clone();
        past.set(
            topic,
            partition,
            Place { next: offset + 1, last: Some(Seen::new(message, leader_epoch(message))) },
        );
        self.reader.send(SourceEvent::Skippable { past: past.encode()?, what })?;
        Err(error)
    }

    /// Sends the rows so far, with the position after them.
    fn flush(&mut self) -> Result<()> {
        if !self.cursors.have_moved {
            return Ok(());
        }
        let reader = &mut *self.reader;
        let chunks =
            reader.decoder.take_rows()?.into_iter().map(|rows| Chunk { slot: 0, rows }).collect();
        self.cursors.save(&mut reader.bookmark);
        reader.decoder.inferred().clone_into(&mut reader.bookmark.inferred);
        let warnings = reader.decoder.take_warnings();
        reader.warn(warnings)?;
        let (position, caught_up) = (reader.bookmark.encode()?, reader.caught_up);
        let wants_ack = std::mem::take(&mut self.wants_ack);
        reader.send(SourceEvent::Safe(chunks, SafePoint { position, caught_up, wants_ack }))?;
        self.flushed_at = Instant::now();
        Ok(())
    }

    fn report_progress(&mut self, is_busy: bool) -> Result<()> {
        let progress =
            Progress { behind_since: self.cursors.behind_since(is_busy), retained_bytes: None };
        if std::mem::replace(&mut self.reader.progress, progress) != progress {
            self.reader.send(SourceEvent::Progress(progress))?;
        }
        Ok(())
    }
}

/// Only the text of the library's report has it.
fn end_offset(reason: &str) -> Option<i64> {
    reason.split_once("end of partition at offset ")?.1.split(' ').next()?.parse().ok()
}

fn failed(error: KafkaError) -> Error {
    failure(code_of(&error), &error.to_string())
}
