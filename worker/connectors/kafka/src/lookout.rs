//! Asks the cluster what it holds, and copies offsets to the consumer group.
//!
//! It is a client of its own, because a broker answers a connection's requests in order, and the
//! reader's always has a fetch waiting.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::metadata::MetadataTopic;
use rdkafka::{Offset, TopicPartitionList};
use tabletide_common::{Code, Error, Result};

use crate::client::{self, Caller, Client, allow, code_of, failure};
use crate::connection::Connection;
use crate::native;
use crate::topics::Topics;

/// Long enough for an election, or for a broker to restart.
const PATIENCE: Duration = Duration::from_secs(30);
/// For brokers that have never answered. A name may have several addresses to try.
const PATIENCE_WHEN_REFUSED: Duration = Duration::from_secs(1);
/// Short at first, since a refused login shows only between attempts.
const FIRST_TIMEOUT: Duration = Duration::from_millis(500);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(8);
const PAUSE: Duration = Duration::from_millis(100);

/// Those of a stream's topics that exist.
pub(crate) type Survey = BTreeMap<String, Topic>;

#[derive(Default)]
pub(crate) struct Topic {
    pub(crate) id: Option<String>,
    pub(crate) partitions: Vec<Extent>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    /// The oldest offset that is retained.
    pub(crate) start: i64,
    /// The offset after the last message, or of the first one whose transaction is still open.
    pub(crate) end: i64,
}

pub(crate) struct Lookout {
    client: Client,
    caller: Caller,
    has_connected: Cell<bool>,
}

impl Lookout {
    pub(crate) fn new(connection: &Connection, caller: Caller) -> Result<Self> {
        let mut config = connection.client_config();
        if let Some(group) = &connection.group {
            config.set("group.id", group);
        }
        Ok(Self { client: client::create(&config)?, caller, has_connected: Cell::new(false) })
    }

    pub(crate) fn connect(&self) -> Result<()> {
        self.patiently(|timeout| {
            self.client.fetch_metadata(None, timeout).map(drop).map_err(unanswered)
        })
    }

    /// As of the last answer. `None` if the brokers give no id.
    pub(crate) fn cluster_id(&self) -> Option<String> {
        self.client.client().fetch_cluster_id(FIRST_TIMEOUT)
    }

    pub(crate) fn has_topic(&self, name: &str) -> Result<bool> {
        self.patiently(|timeout| Ok(!self.list(Some(name), |_| true, timeout)?.is_empty()))
    }

    pub(crate) fn survey(&self, topics: &Topics) -> Result<Survey> {
        self.patiently(|timeout| {
            let mut survey = Survey::new();
            if topics.has_patterns() {
                survey = self.list(None, |name| topics.contains(name), timeout)?;
            }
            // A list of all topics leaves out those that we may not see, and does not say so.
            for name in &topics.names {
                if !survey.contains_key(name) {
                    survey.extend(self.list(Some(name), |_| true, timeout)?);
                }
            }
            if !survey.is_empty() {
                self.measure(&mut survey, Offset::Beginning, |extent| &mut extent.start, timeout)?;
                self.measure(&mut survey, Offset::End, |extent| &mut extent.end, timeout)?;
                let names: Vec<_> = survey.keys().map(String::as_str).collect();
                let mut ids = native::topic_ids(&self.client, &names, timeout)
                    .map_err(|code| failure(code, ""))?;
                survey.iter_mut().for_each(|(name, topic)| topic.id = ids.remove(name));
            }
            Ok(survey)
        })
    }

    /// Does not wait for the answer; see [`Self::copy_error`].
    pub(crate) fn copy_offsets(&self, offsets: &TopicPartitionList) -> KafkaResult<()> {
        self.client.commit(offsets, CommitMode::Async)
    }

    /// Why a copy has failed, if that was heard since the last call.
    pub(crate) fn copy_error(&self) -> Option<KafkaError> {
        self.client.context().take_commit_error()
    }

    /// The topic `only`, or all, with partitions whose extents are yet to be measured.
    fn list(
        &self,
        only: Option<&str>,
        wanted: impl Fn(&str) -> bool,
        timeout: Duration,
    ) -> Result<Survey> {
        let metadata = self.client.fetch_metadata(only, timeout).map_err(unanswered)?;
        let topics = metadata.topics().iter().filter(|topic| wanted(topic.name()));
        topics.filter_map(|topic| listed(topic).transpose()).collect()
    }

    fn measure(
        &self,
        survey: &mut Survey,
        bound: Offset,
        field: impl Fn(&mut Extent) -> &mut i64,
        timeout: Duration,
    ) -> Result<()> {
        let mut asked = TopicPartitionList::new();
        for (name, topic) in &*survey {
            for partition in (0..).take(topic.partitions.len()) {
                asked.add_partition_offset(name, partition, bound).map_err(unanswered)?;
            }
        }
        for answer in self.client.offsets_for_times(asked, timeout).map_err(unanswered)?.elements()
        {
            let about = |error: Error| {
                error.about(format_args!(
                    "topic {}, partition {}",
                    answer.topic(),
                    answer.partition()
                ))
            };
            answer.error().map_err(unanswered).map_err(about)?;
            let topic = survey.get_mut(answer.topic());
            let extent =
                topic.and_then(|topic| topic.partitions.get_mut(answer.partition() as usize));
            let (Some(extent), Offset::Offset(offset)) = (extent, answer.offset()) else {
                return Err(about(failure(RDKafkaErrorCode::LeaderNotAvailable, "")));
            };
            *field(extent) = offset;
        }
        Ok(())
    }

    /// Asks again while the cluster is unavailable, for a while.
    fn patiently<T>(&self, ask: impl Fn(Duration) -> Result<T>) -> Result<T> {
        let (began, mut timeout, mut patience) = (Instant::now(), FIRST_TIMEOUT, PATIENCE);
        let mut explained = None;
        loop {
            self.caller.is_waiting()?;
            let answer = ask(timeout);
            let reports = self.reports();
            let mut error = match answer {
                Err(error) if error.code == Code::SourceUnavailable => error,
                answer => {
                    self.has_connected.set(true);
                    return answer;
                }
            };
            for (code, reason) in reports {
                match code {
                    RDKafkaErrorCode::AllBrokersDown if self.has_connected.get() => {}
                    RDKafkaErrorCode::AllBrokersDown => patience = PATIENCE_WHEN_REFUSED,
                    RDKafkaErrorCode::GroupAuthorizationFailed => {}
                    _ if error.code == Code::SourceUnavailable => {
                        error = failure(code, &reason);
                        explained = Some(error.clone());
                    }
                    _ => {}
                }
            }
            if error.code != Code::SourceUnavailable || began.elapsed() >= patience {
                return Err(explained.unwrap_or(error));
            }
            std::thread::sleep(PAUSE);
            timeout = LONGEST_TIMEOUT.min(timeout * 2);
        }
    }

    /// What the library's own threads have met since the last call.
    fn reports(&self) -> Vec<(RDKafkaErrorCode, String)> {
        let mut reports = Vec::new();
        // An answer to a commit, or a line for the log, ends a poll as if nothing were waiting.
        for _ in 0..64 {
            if let Some(Err(error)) = self.client.poll(Duration::ZERO) {
                reports.push((code_of(&error), self.client.context().take_reason()));
            }
        }
        reports
    }
}

fn listed(topic: &MetadataTopic) -> Result<Option<(String, Topic)>> {
    let name = topic.name();
    match topic.error().map(RDKafkaErrorCode::from) {
        None => {
            let partitions = vec![Extent::default(); topic.partitions().len()];
            Ok(Some((name.to_owned(), Topic { id: None, partitions })))
        }
        Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(None),
        Some(RDKafkaErrorCode::TopicAuthorizationFailed) => Err(Code::SourceSetup
            .because(format!("the user has no access to the topic {name}"))
            .fix(allow("Read", name))),
        Some(code) => Err(failure(code, "").about(format_args!("topic {name}"))),
    }
}

fn unanswered(error: KafkaError) -> Error {
    failure(code_of(&error), "")
}
