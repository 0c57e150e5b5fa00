//! Questions about a topic, put through any client.

use std::ffi::{CStr, CString};
use std::slice;
use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::{RDKafkaAdminOp, RDKafkaResourceType, RDKafkaRespErr};

use super::Owned;
use crate::kafka::client::Reports;

const UNANSWERED: KafkaError = KafkaError::AdminOp(Code::BadMessage);

/// The id that `broker` has for `topic`. Before Kafka 2.8 topics have none.
pub(in crate::kafka) fn topic_id(
    client: &Client<Reports>,
    broker: i32,
    topic: &str,
    timeout: Duration,
) -> KafkaResult<Option<u128>> {
    let topic = CString::new(topic)?;
    // SAFETY: the calls copy their arguments. What is read from the answer belongs to it, and it
    // lives until the end of the block.
    unsafe {
        let names = ffi::rd_kafka_TopicCollection_of_topic_names(&mut topic.as_ptr(), 1);
        let names = Owned::new(names, ffi::rd_kafka_TopicCollection_destroy).ok_or(UNANSWERED)?;
        let answer = ask(client, broker, timeout, |options, queue| {
            ffi::rd_kafka_DescribeTopics(client.native_ptr(), names.0, options, queue);
        })?;
        let topics = items(|count| ffi::rd_kafka_DescribeTopics_result_topics(answer.0, count));
        let described = *topics.first().ok_or(UNANSWERED)?;
        check(ffi::rd_kafka_error_code(ffi::rd_kafka_TopicDescription_error(described)))?;
        let id = ffi::rd_kafka_TopicDescription_topic_id(described);
        let high = ffi::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned();
        let low = ffi::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned();
        Ok(Some(u128::from(high) << 64 | u128::from(low)).filter(|&id| id != 0))
    }
}

/// The value that `broker` has for a setting of `topic`, its own default included.
pub(in crate::kafka) fn topic_setting(
    client: &Client<Reports>,
    broker: i32,
    topic: &str,
    name: &CStr,
    timeout: Duration,
) -> KafkaResult<Option<String>> {
    let (topic, kind) = (CString::new(topic)?, RDKafkaResourceType::RD_KAFKA_RESOURCE_TOPIC);
    // SAFETY: as in `topic_id`. An entry's name is a C string, and its value is one or is null.
    unsafe {
        let asked = ffi::rd_kafka_ConfigResource_new(kind, topic.as_ptr());
        let mut asked =
            Owned::new(asked, ffi::rd_kafka_ConfigResource_destroy).ok_or(UNANSWERED)?;
        let answer = ask(client, broker, timeout, |options, queue| {
            ffi::rd_kafka_DescribeConfigs(client.native_ptr(), &mut asked.0, 1, options, queue);
        })?;
        let topics = items(|count| ffi::rd_kafka_DescribeConfigs_result_resources(answer.0, count));
        let described = *topics.first().ok_or(UNANSWERED)?;
        check(ffi::rd_kafka_ConfigResource_error(described))?;
        let entries = items(|count| ffi::rd_kafka_ConfigResource_configs(described, count));
        let entry =
            entries.iter().find(|&&it| CStr::from_ptr(ffi::rd_kafka_ConfigEntry_name(it)) == name);
        let value = entry.map(|&it| ffi::rd_kafka_ConfigEntry_value(it)).filter(|it| !it.is_null());
        Ok(value.map(|value| CStr::from_ptr(value).to_string_lossy().into_owned()))
    }
}

/// Has `send` make a request with these options and this queue, and waits for its answer.
fn ask(
    client: &Client<Reports>,
    broker: i32,
    timeout: Duration,
    send: impl FnOnce(*const ffi::rd_kafka_AdminOptions_t, *mut ffi::rd_kafka_queue_t),
) -> KafkaResult<Owned<ffi::rd_kafka_event_t>> {
    let (client, mut reason) = (client.native_ptr(), [0; 256]);
    let (millis, room) = (timeout.as_millis().try_into().unwrap_or(i32::MAX), reason.len());
    // SAFETY: the client is live, each new handle is ours, and `reason` has `room` bytes.
    unsafe {
        let options = ffi::rd_kafka_AdminOptions_new(client, RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned::new(options, ffi::rd_kafka_AdminOptions_destroy).ok_or(UNANSWERED)?;
        let reason = reason.as_mut_ptr();
        check(ffi::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, reason, room))?;
        // A broker that is only known by its address has no id, and the client then picks one.
        if broker >= 0 {
            check(ffi::rd_kafka_AdminOptions_set_broker(options.0, broker, reason, room))?;
        }
        let queue = ffi::rd_kafka_queue_new(client);
        let queue = Owned::new(queue, ffi::rd_kafka_queue_destroy).ok_or(UNANSWERED)?;
        send(options.0, queue.0);
        let answer =
            Owned::new(ffi::rd_kafka_queue_poll(queue.0, millis), ffi::rd_kafka_event_destroy);
        let answer = answer.ok_or(KafkaError::AdminOp(Code::OperationTimedOut))?;
        check(ffi::rd_kafka_event_error(answer.0))?;
        Ok(answer)
    }
}

/// # Safety
///
/// `list` gives an array that lasts for `'a`, and writes its length.
unsafe fn items<'a, T>(list: impl FnOnce(*mut usize) -> *mut *const T) -> &'a [*const T] {
    let mut count = 0;
    let first = list(&mut count);
    // SAFETY: the caller has promised this.
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(first, count) } }
}

fn check(code: RDKafkaRespErr) -> KafkaResult<()> {
    match Code::from(code) {
        Code::NoError => Ok(()),
        code => Err(KafkaError::AdminOp(code)),
    }
}
