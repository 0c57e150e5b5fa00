//! One queue for many partitions. The `rdkafka` crate's does not say whose end or error it reports.

use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::Waker;
use std::{ptr, slice};

use rdkafka::bindings as ffi;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;
use yarnflow_dataflow::{Result, Timestamp};

use super::Owned;
use crate::kafka::client::Reports;

/// What a consumer has fetched. Its limits on a queue hold for all partitions of this together.
pub(in crate::kafka) struct Queue {
    /// It is dropped before the two that it points to.
    handle: Owned<ffi::rd_kafka_queue_t>,
    consumer: Arc<BaseConsumer<Reports>>,
    _waker: Arc<Waker>,
}

// SAFETY: librdkafka's queues may be used from any thread.
unsafe impl Send for Queue {}

impl Queue {
    /// An empty queue, which wakes `waker` whenever it is empty no longer.
    pub(in crate::kafka) fn new(
        consumer: &Arc<BaseConsumer<Reports>>,
        waker: Waker,
    ) -> Result<Self> {
        unsafe extern "C" fn wake(_: *mut ffi::rd_kafka_t, waker: *mut c_void) {
            // SAFETY: the queue keeps its waker until it has turned this call off.
            unsafe { &*waker.cast::<Waker>() }.wake_by_ref();
        }
        let waker = Arc::new(waker);
        // SAFETY: the client is live, and the new queue is ours.
        unsafe {
            let handle = ffi::rd_kafka_queue_new(consumer.client().native_ptr());
            let handle = Owned::new(handle, ffi::rd_kafka_queue_destroy);
            let handle = handle.ok_or("Kafka's client cannot make a queue")?;
            let argument = Arc::as_ptr(&waker).cast_mut().cast();
            ffi::rd_kafka_queue_cb_event_enable(handle.0, Some(wake), argument);
            Ok(Self { handle, consumer: Arc::clone(consumer), _waker: waker })
        }
    }

    /// Makes a partition's messages come here. Call it before the partition is assigned.
    pub(in crate::kafka) fn include(&self, topic: &CStr, index: i32) -> Result<()> {
        let client = self.consumer.client().native_ptr();
        // SAFETY: the handles are live, and the partition's is ours. The forwarding outlasts it.
        unsafe {
            let own = ffi::rd_kafka_queue_get_partition(client, topic.as_ptr(), index);
            let own = Owned::new(own, ffi::rd_kafka_queue_destroy);
            let own = own.ok_or_else(|| format!("Kafka's client has no queue for {topic:?}"))?;
            ffi::rd_kafka_queue_forward(own.0, self.handle.0);
        }
        Ok(())
    }

    /// Takes what is next, without waiting. Only as an event does the client pass on that a partition
    /// has gone: `rd_kafka_consume_queue` would log that and drop it.
    #[inline]
    pub(in crate::kafka) fn poll(&self) -> Option<Fetched<'_>> {
        loop {
            // SAFETY: the queue is live, and what it gives is ours. An event owns its message.
            unsafe {
                let event = ffi::rd_kafka_queue_poll(self.handle.0, 0);
                let event = Owned::new(event, ffi::rd_kafka_event_destroy)?;
                if ffi::rd_kafka_event_type(event.0) == ffi::RD_KAFKA_EVENT_ERROR {
                    match Report::of(&event) {
                        Some(report) => return Some(Fetched::Report(report)),
                        None => continue,
                    }
                }
                let message = ffi::rd_kafka_event_message_next(event.0);
                if !message.is_null() {
                    let received = Received { message, _event: event, client: PhantomData };
                    return Some(Fetched::Message(received));
                }
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is live. This takes the lock under which the waker is called.
        unsafe { ffi::rd_kafka_queue_cb_event_enable(self.handle.0, None, ptr::null_mut()) };
    }
}

pub(in crate::kafka) enum Fetched<'a> {
    Message(Received<'a>),
    Report(Report),
}

impl Fetched<'_> {
    /// The topic and the partition.
    pub(in crate::kafka) fn origin(&self) -> (&CStr, i32) {
        match self {
            Self::Message(received) => {
                let message = received.fields();
                // SAFETY: a message keeps its topic alive, and that has a C string for a name.
                (
                    unsafe { CStr::from_ptr(ffi::rd_kafka_topic_name(message.rkt)) },
                    message.partition,
                )
            }
            Self::Report(report) => (&report.topic, report.index),
        }
    }
}

/// An error of one partition, or its end.
pub(in crate::kafka) struct Report {
    topic: CString,
    index: i32,
    pub(in crate::kafka) code: Code,
    pub(in crate::kafka) reason: String,
    /// At the end of a partition, this is the offset after all that the partition holds.
    pub(in crate::kafka) offset: i64,
}

impl Report {
    /// `None` if the error concerns no one partition.
    fn of(event: &Owned<ffi::rd_kafka_event_t>) -> Option<Self> {
        // SAFETY: the event is live and has a description. The place is ours, and names its topic.
        unsafe {
            let place = ffi::rd_kafka_event_topic_partition(event.0);
            let place = Owned::new(place, ffi::rd_kafka_topic_partition_destroy)?;
            let reason = CStr::from_ptr(ffi::rd_kafka_event_error_string(event.0));
            Some(Self {
                topic: CStr::from_ptr((*place.0).topic).into(),
                index: (*place.0).partition,
                code: ffi::rd_kafka_event_error(event.0).into(),
                reason: reason.to_string_lossy().into(),
                offset: (*place.0).offset,
            })
        }
    }
}

/// A message that the client still holds.
pub(in crate::kafka) struct Received<'a> {
    /// A pointer, since it dies with the event and since reading its headers changes it.
    message: *const ffi::rd_kafka_message_t,
    _event: Owned<ffi::rd_kafka_event_t>,
    client: PhantomData<&'a Queue>,
}

impl Received<'_> {
    fn fields(&self) -> &ffi::rd_kafka_message_t {
        // SAFETY: the event that owns the message is live, and nothing else has it.
        unsafe { &*self.message }
    }

    pub(in crate::kafka) fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub(in crate::kafka) fn value(&self) -> Option<&[u8]> {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.fields().payload, self.fields().len) }
    }

    pub(in crate::kafka) fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.fields().key, self.fields().key_len) }
    }

    pub(in crate::kafka) fn timestamp(&self) -> Option<Timestamp> {
        // SAFETY: the message is live, and the timestamp's kind need not be asked for.
        let millis = unsafe { ffi::rd_kafka_message_timestamp(self.message, ptr::null_mut()) };
        (millis != -1).then(|| Timestamp::from_millis(millis))
    }

    /// The epoch of the leader that took the message.
    pub(in crate::kafka) fn epoch(&self) -> Option<i32> {
        // SAFETY: the message is live.
        Some(unsafe { ffi::rd_kafka_message_leader_epoch(self.message) }).filter(|&it| it >= 0)
    }

    /// What is not UTF-8 in a name is replaced, as Java's client does.
    pub(in crate::kafka) fn headers(&self) -> Vec<(String, Option<Vec<u8>>)> {
        let (mut headers, mut all) = (ptr::null_mut(), Vec::new());
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the message owns its headers, and outlives this. After a success, `name` is a C
        // string and `value` is null or has `size` bytes.
        unsafe {
            if ffi::rd_kafka_message_headers(self.message, &mut headers) != OK {
                return all;
            }
            while ffi::rd_kafka_header_get_all(headers, all.len(), &mut name, &mut value, &mut size)
                == OK
            {
                let name = CStr::from_ptr(name).to_string_lossy().into_owned();
                all.push((name, bytes(value, size).map(Vec::from)));
            }
        }
        all
    }
}

/// # Safety
///
/// `first` is null, or has `count` bytes for `'a`.
unsafe fn bytes<'a>(first: *const c_void, count: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller has promised this.
    (!first.is_null()).then(|| unsafe { slice::from_raw_parts(first.cast(), count) })
}
