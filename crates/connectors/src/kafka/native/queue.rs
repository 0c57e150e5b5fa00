//! One queue for many partitions. The `rdkafka` crate's does not say whose end or error it reports.

use std::ffi::{CStr, c_void};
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

    /// Takes what is next, without waiting.
    #[inline]
    pub(in crate::kafka) fn poll(&self) -> Option<Fetched<'_>> {
        // SAFETY: the queue is live, and what it gives is ours.
        let handle = unsafe {
            Owned::new(ffi::rd_kafka_consume_queue(self.handle.0, 0), ffi::rd_kafka_message_destroy)
        };
        Some(Fetched { handle: handle?, client: PhantomData })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is live. This takes the lock under which the waker is called.
        unsafe { ffi::rd_kafka_queue_cb_event_enable(self.handle.0, None, ptr::null_mut()) };
    }
}

/// A message, or an error in its place.
pub(in crate::kafka) struct Fetched<'a> {
    handle: Owned<ffi::rd_kafka_message_t>,
    client: PhantomData<&'a Queue>,
}

impl Fetched<'_> {
    fn fields(&self) -> &ffi::rd_kafka_message_t {
        // SAFETY: the handle is live, and nothing else has it.
        unsafe { &*self.handle.0 }
    }

    /// The topic and the partition. An error need not have any.
    pub(in crate::kafka) fn origin(&self) -> Option<(&CStr, i32)> {
        let &ffi::rd_kafka_message_t { rkt: topic, partition, .. } = self.fields();
        // SAFETY: a message keeps its topic alive, and that has a C string for a name.
        (!topic.is_null())
            .then(|| (unsafe { CStr::from_ptr(ffi::rd_kafka_topic_name(topic)) }, partition))
    }

    /// At the end of a partition, this is the offset after all that the partition holds.
    pub(in crate::kafka) fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub(in crate::kafka) fn error(&self) -> Option<Code> {
        (self.fields().err != OK).then(|| self.fields().err.into())
    }

    /// The value, or an error's description.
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
        let millis = unsafe { ffi::rd_kafka_message_timestamp(self.handle.0, ptr::null_mut()) };
        (millis != -1).then(|| Timestamp::from_millis(millis))
    }

    /// The epoch of the leader that took the message.
    pub(in crate::kafka) fn epoch(&self) -> Option<i32> {
        // SAFETY: the message is live.
        Some(unsafe { ffi::rd_kafka_message_leader_epoch(self.handle.0) }).filter(|&it| it >= 0)
    }

    /// What is not UTF-8 in a name is replaced, as Java's client does.
    pub(in crate::kafka) fn headers(&self) -> Vec<(String, Option<Vec<u8>>)> {
        let (mut headers, mut all) = (ptr::null_mut(), Vec::new());
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the message owns its headers, and outlives this. After a success, `name` is a C
        // string and `value` is null or has `size` bytes.
        unsafe {
            if ffi::rd_kafka_message_headers(self.handle.0, &mut headers) != OK {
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
