//! Two things that librdkafka knows and its Rust wrapper does not pass on.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::BorrowedMessage;

use crate::client::Client;

/// The epoch of the leader that stored the message, if the broker tells.
pub(crate) fn leader_epoch(message: &BorrowedMessage) -> Option<i32> {
    // SAFETY: the pointer is valid as long as the message is borrowed.
    let epoch = unsafe { c::rd_kafka_message_leader_epoch(message.ptr()) };
    (epoch >= 0).then_some(epoch)
}

/// The ids of those topics that have one. Kafka has given them since 2.8.
pub(crate) fn topic_ids(
    client: &Client,
    topics: &[&str],
    timeout: Duration,
) -> Result<HashMap<String, String>, RDKafkaErrorCode> {
    let names: Vec<_> = topics.iter().filter_map(|topic| CString::new(*topic).ok()).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let (handle, millis) =
        (client.client().native_ptr(), timeout.as_millis().try_into().unwrap_or(i32::MAX));
    // SAFETY: `client` keeps the handle alive. The collection copies the names, and the request
    // copies the collection. The request holds a reference of its own to the queue, so a reply
    // that comes late is discarded. The event is ours, and is not used after it is destroyed.
    unsafe {
        let collection =
            c::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let queue = c::rd_kafka_queue_new(handle);
        c::rd_kafka_DescribeTopics(handle, collection, ptr::null(), queue);
        c::rd_kafka_TopicCollection_destroy(collection);
        let event = c::rd_kafka_queue_poll(queue, millis);
        let ids =
            if event.is_null() { Err(RDKafkaErrorCode::OperationTimedOut) } else { ids_in(event) };
        c::rd_kafka_event_destroy(event);
        c::rd_kafka_queue_destroy(queue);
        ids
    }
}

/// # Safety
///
/// `event` must be a live event.
unsafe fn ids_in(
    event: *mut c::rd_kafka_event_t,
) -> Result<HashMap<String, String>, RDKafkaErrorCode> {
    // SAFETY: every pointer is into the event, and the list has `count` entries. A result is null
    // if the event is of another kind; a description always has a name and an id.
    unsafe {
        let result = c::rd_kafka_event_DescribeTopics_result(event);
        let error = RDKafkaErrorCode::from(c::rd_kafka_event_error(event));
        if error != RDKafkaErrorCode::NoError || result.is_null() {
            return Err(error);
        }
        let (mut count, mut ids) = (0, HashMap::new());
        let descriptions = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        for description in (0..count).map(|index| *descriptions.add(index)) {
            let id = c::rd_kafka_TopicDescription_topic_id(description);
            let high = c::rd_kafka_Uuid_most_significant_bits(id);
            let low = c::rd_kafka_Uuid_least_significant_bits(id);
            if c::rd_kafka_TopicDescription_error(description).is_null() && (high, low) != (0, 0) {
                let name = CStr::from_ptr(c::rd_kafka_TopicDescription_name(description));
                ids.insert(name.to_string_lossy().into_owned(), format!("{high:016x}{low:016x}"));
            }
        }
        Ok(ids)
    }
}
