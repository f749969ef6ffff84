//! What all uses of librdkafka share: a thread to block on, and its errors in our terms.

use std::sync::{Mutex, PoisonError};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};
use tabletide_common::{Code, Context, Error, Result};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

/// As much as a main thread has: schemas are parsed by recursion.
const STACK_BYTES: usize = 8 << 20;

pub(crate) type Client = BaseConsumer<Listener>;

/// The future that waits for work on a thread.
#[derive(Clone)]
pub(crate) struct Caller(CancellationToken);

impl Caller {
    /// Fails if the future has been dropped.
    pub(crate) fn is_waiting(&self) -> Result<()> {
        if self.0.is_cancelled() {
            return Err(Code::Cancelled.because("the stream was stopped"));
        }
        Ok(())
    }
}

pub(crate) async fn on_thread<T: Send + 'static>(
    work: impl FnOnce(Caller) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (caller, (finish, finished)) = (Caller(CancellationToken::new()), oneshot::channel());
    let _waiting = caller.0.clone().drop_guard();
    std::thread::Builder::new()
        .name("kafka".to_owned())
        .stack_size(STACK_BYTES)
        .spawn(move || finish.send(work(caller)).ok())
        .context(Code::Internal, "cannot start a thread for Kafka")?;
    finished.await.context(Code::Internal, "the Kafka client crashed")?
}

pub(crate) fn create(config: &ClientConfig) -> Result<Client> {
    config.create_with_context(Listener::default()).map_err(unusable)
}

/// Closing a consumer waits for its brokers, and no error should wait for that.
pub(crate) fn close_aside(client: impl Send + 'static) {
    std::thread::Builder::new().spawn(move || drop(client)).ok();
}

pub(crate) fn unusable(error: KafkaError) -> Error {
    match error {
        // Its text would quote the value.
        KafkaError::ClientConfig(_, _, key, _) => {
            Code::InvalidConnection.because(format!("{key} is invalid"))
        }
        other => Code::InvalidConnection.because(other.to_string()),
    }
}

/// Keeps what the library says beside its error codes.
#[derive(Default)]
pub(crate) struct Listener {
    reason: Mutex<String>,
    commit_error: Mutex<Option<KafkaError>>,
}

impl Listener {
    /// Of the error that the last poll gave.
    pub(crate) fn take_reason(&self) -> String {
        replace(&self.reason, String::new())
    }

    pub(crate) fn take_commit_error(&self) -> Option<KafkaError> {
        replace(&self.commit_error, None)
    }
}

impl ClientContext for Listener {
    /// All that matters is also an error, which the stream shows.
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, _: KafkaError, reason: &str) {
        replace(&self.reason, reason.to_owned());
    }
}

impl ConsumerContext for Listener {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        replace(&self.commit_error, result.err());
    }
}

fn replace<T>(shared: &Mutex<T>, value: T) -> T {
    std::mem::replace(&mut shared.lock().unwrap_or_else(PoisonError::into_inner), value)
}

pub(crate) fn code_of(error: &KafkaError) -> RDKafkaErrorCode {
    error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown)
}

/// Only [`Code::SourceUnavailable`] may pass by itself.
pub(crate) fn failure(code: RDKafkaErrorCode, reason: &str) -> Error {
    use RDKafkaErrorCode as Kafka;
    let cause =
        if reason.is_empty() { format!("Kafka: {code}") } else { format!("Kafka: {reason}") };
    match code {
        Kafka::Authentication | Kafka::SaslAuthenticationFailed => Code::SourceLogin
            .because(cause)
            .fix("Check the connection's credentials and sasl.mechanism."),
        Kafka::SSL => Code::SourceSetup
            .because(cause)
            .fix("Check that the port is one for TLS, and the ssl.* properties in conn_cfg."),
        Kafka::TopicAuthorizationFailed => {
            Code::SourceSetup.because(cause).fix(allow("Read", "TOPIC"))
        }
        Kafka::BadMessage | Kafka::BadCompression | Kafka::NotImplemented => {
            Code::SourceProtocol.because(cause)
        }
        _ => Code::SourceUnavailable.because(cause).fix(
            "Check the connection's servers, and whether the brokers need TLS or credentials.",
        ),
    }
}

pub(crate) fn allow(operation: &str, topic: &str) -> String {
    format!(
        "kafka-acls.sh --bootstrap-server SERVER --add --allow-principal User:USER --operation \
         {operation} --topic {topic}"
    )
}

pub(crate) fn no_topic(topic: &str) -> Error {
    Code::SourceSetup
        .because(format!("the topic {topic} does not exist"))
        .fix(format!("kafka-topics.sh --bootstrap-server SERVER --create --topic {topic}"))
}
