//! The calls of librdkafka that the `rdkafka` crate lacks, or in which it can panic.

#![allow(unsafe_code, reason = "foreign calls")]

mod admin;
mod queue;

use std::ffi::CStr;

use rdkafka::bindings as ffi;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

pub(super) use self::admin::{topic_id, topic_setting};
pub(super) use self::queue::{Fetched, Queue, Report};
use super::client::Reports;

/// The leader epoch of what was last polled from a partition, if that ends just before `next`.
/// It may be a transaction's marker.
pub(super) fn epoch_before(
    consumer: &BaseConsumer<Reports>,
    (topic, index): (&str, i32),
    next: i64,
) -> Option<i32> {
    let mut list = TopicPartitionList::new();
    list.add_partition(topic, index);
    // SAFETY: both handles are live, and the calls only touch the list's one element.
    let epoch = unsafe {
        ffi::rd_kafka_position(consumer.client().native_ptr(), list.ptr());
        ffi::rd_kafka_topic_partition_get_leader_epoch((*list.ptr()).elems)
    };
    let position = list.find_partition(topic, index)?.offset();
    (position == Offset::Offset(next) && epoch >= 0).then_some(epoch)
}

/// Gives the last partition of `list`, if it has any, the leader epoch that its offset was read in.
pub(super) fn set_last_epoch(list: &mut TopicPartitionList, epoch: i32) {
    let Some(last) = list.count().checked_sub(1) else { return };
    // SAFETY: the list is live, and has an element at `last`.
    unsafe { ffi::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems.add(last), epoch) };
}

/// The end of a partition as of the last fetch, open transactions included. This asks no broker.
pub(super) fn known_end(consumer: &BaseConsumer<Reports>, topic: &CStr, index: i32) -> Option<i64> {
    let (client, mut start, mut end) = (consumer.client().native_ptr(), -1, -1);
    // SAFETY: the client is live, the topic is a C string, and the results go to locals.
    unsafe {
        ffi::rd_kafka_get_watermark_offsets(client, topic.as_ptr(), index, &mut start, &mut end)
    };
    (end >= 0).then_some(end)
}

/// A handle that is destroyed when this is dropped.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `handle` is null, or is the caller's to give to `destroy`.
    unsafe fn new(handle: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!handle.is_null()).then(|| Self(handle, destroy))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was promised this.
        unsafe { (self.1)(self.0) }
    }
}
