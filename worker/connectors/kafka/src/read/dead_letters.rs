//! Sends bad messages to the `dlq_topic`.
//!
//! Each is stored before the reader moves past it. So no position is ever beyond a letter that
//! could still fail, and a crash can only send one again.

use futures::executor::block_on;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, Header};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message};
use tabletide_common::{Code, Error, Result};

use crate::client::{Listener, allow, code_of, no_topic, unusable};
use crate::connection::Connection;
use crate::decode::Flaw;
use crate::lookout::Lookout;

const PROPERTIES: [(&str, &str); 3] = [
    ("linger.ms", "0"),
    ("message.timeout.ms", "30000"),
    // The greatest there is, so that the topic's own limit decides.
    ("message.max.bytes", "1000000000"),
];

pub(super) struct DeadLetters {
    pub(super) topic: String,
    pub(super) sent: u64,
    config: ClientConfig,
    /// Made for the first letter.
    producer: Option<FutureProducer<Listener>>,
}

impl DeadLetters {
    pub(super) fn new(topic: String, connection: &Connection) -> Self {
        let mut config = connection.client_config();
        config.remove("delivery.timeout.ms").remove("queue.buffering.max.ms");
        for (key, value) in PROPERTIES {
            config.set(key, value);
        }
        Self { topic, sent: 0, config, producer: None }
    }

    pub(super) fn send(
        &mut self,
        message: &BorrowedMessage,
        flaw: &Flaw,
        lookout: &Lookout,
    ) -> Result<()> {
        let producer = match &mut self.producer {
            Some(producer) => producer,
            none => {
                require_dlq_topic(lookout, &self.topic)?;
                none.insert(self.config.create_with_context(Listener::default()).map_err(unusable)?)
            }
        };
        let mut headers = message.headers().map(BorrowedHeaders::detach).unwrap_or_default();
        for (key, value) in [
            ("tabletide.topic", message.topic().to_owned()),
            ("tabletide.partition", message.partition().to_string()),
            ("tabletide.offset", message.offset().to_string()),
            ("tabletide.error", flaw.to_string()),
        ] {
            headers = headers.insert(Header { key, value: Some(&value) });
        }
        let (key, payload) = (message.key(), message.payload());
        let letter =
            FutureRecord { key, payload, ..FutureRecord::to(&self.topic).headers(headers) };
        let delivery = producer.send_result(letter).map_err(|(error, _)| code_of(&error));
        let stored = delivery.and_then(|delivery| match block_on(delivery) {
            Ok(outcome) => outcome.map_err(|(error, _)| code_of(&error)),
            Err(_) => Err(RDKafkaErrorCode::BrokerDestroy),
        });
        stored.map_err(|code| refusal(code, &self.topic))?;
        self.sent += 1;
        Ok(())
    }
}

pub(crate) fn require_dlq_topic(lookout: &Lookout, topic: &str) -> Result<()> {
    match lookout.has_topic(topic) {
        Ok(true) => Ok(()),
        Ok(false) => Err(no_topic(topic)),
        Err(error) if error.code == Code::SourceSetup => Err(error.fix(allow("Write", topic))),
        Err(error) => Err(error),
    }
}

fn refusal(code: RDKafkaErrorCode, topic: &str) -> Error {
    let error = Code::SourceSetup.because(code.to_string());
    match code {
        RDKafkaErrorCode::MessageSizeTooLarge => error.fix(format!(
            "kafka-configs.sh --bootstrap-server SERVER --alter --topic {topic} --add-config max.message.bytes=BYTES"
        )),
        RDKafkaErrorCode::TopicAuthorizationFailed => error.fix(allow("Write", topic)),
        RDKafkaErrorCode::UnknownTopic | RDKafkaErrorCode::UnknownTopicOrPartition => no_topic(topic),
        _ => error,
    }
}
