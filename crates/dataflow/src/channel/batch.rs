//! Batches of records, and their form on the wire.

use std::any::{Any, type_name};
use std::fmt::Display;
use std::iter;
use std::mem::{ManuallyDrop, MaybeUninit};

use bincode::config::Config;
use bincode::enc::write::{SizeWriter, Writer};
use bincode::error::{DecodeError, EncodeError};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use yarnflow_core::{Failure, FailureKind};
use yarnflow_state::{READS_BACK_OTHERWISE, SYMMETRY_RULE, encode_alike, is_standard};

use crate::halt::Halt;
use crate::{Data, Timestamp};

/// The largest record that may cross an exchange.
pub const MAX_RECORD_BYTES: usize = 256 << 20;

/// The limit keeps a damaged length from allocating without bound.
fn wire() -> impl Config {
    bincode::config::standard().with_fixed_int_encoding().with_limit::<{ 2 * MAX_RECORD_BYTES }>()
}

/// How many records in a row have one time. In a fast stream, many share each millisecond.
type Run = (u8, Timestamp);

/// A batch as it arrives on a channel.
pub enum Payload {
    /// From a task of this process.
    Typed(Box<dyn AnyBatch>),
    /// From a socket, as [`AnyBatch::encode`] wrote it.
    Encoded(Bytes),
}

/// A batch of records of some type.
pub trait AnyBatch: Any + Send {
    /// Appends the batch's wire form to `out`.
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Halt>;

    /// Replaces the records with those that `encode` wrote.
    fn decode(&mut self, bytes: &[u8]) -> Result<(), Halt>;

    /// Drops the records and keeps the memory.
    fn clear(&mut self);

    /// How many records it holds.
    fn count(&self) -> usize;

    /// About how many bytes the records take. Only an exchange keeps count.
    fn bytes(&self) -> usize;
}

/// A batch of records of type `T`.
#[derive(Clone)]
pub struct Batch<T> {
    pub(crate) records: Vec<T>,
    /// The event time of each record, or nothing if the stream has none.
    pub(crate) times: Vec<Timestamp>,
    pub(crate) bytes: usize,
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Self { records: Vec::new(), times: Vec::new(), bytes: 0 }
    }
}

impl<T: Data> Batch<T> {
    /// The batch behind `erased`, which the plan's types guarantee to hold `T`s.
    pub fn downcast(erased: &mut dyn AnyBatch) -> &mut Self {
        (erased as &mut dyn Any).downcast_mut().expect("both ends of a stream have one type")
    }

    /// Appends a record.
    #[inline]
    pub fn push(&mut self, record: T, time: Option<Timestamp>) {
        // `Vec::push` keeps the record on the stack, to drop it if growing panics. Reading it back
        // from there in wider pieces than it was written stalls the processor.
        self.records.extend(iter::once(ManuallyDrop::new(record)).map(ManuallyDrop::into_inner));
        if let Some(time) = time {
            self.times.push(time);
        }
    }

    /// Brings the memory for so many records into this core's cache in one sweep. A recycled batch
    /// was last read by another core, and records that are pushed one by one would each wait for it.
    pub(crate) fn claim_memory(&mut self, records: usize) {
        fn claim<T>(items: &mut Vec<T>, count: usize) {
            let spare = items.spare_capacity_mut();
            let count = count.min(spare.len());
            spare[..count].fill_with(MaybeUninit::zeroed);
        }
        claim(&mut self.records, records);
        claim(&mut self.times, records);
    }

    /// Takes the records out, each with its time or [`Timestamp::MIN`].
    #[inline]
    pub fn drain(&mut self) -> impl Iterator<Item = (T, Timestamp)> {
        self.bytes = 0;
        let mut times = self.times.drain(..);
        self.records.drain(..).map(move |record| (record, times.next().unwrap_or(Timestamp::MIN)))
    }
}

/// `records` as they would arrive at another worker.
pub(crate) fn round_trip<T: Data>(records: &[T]) -> Result<Vec<T>, Halt> {
    let mut bytes = Vec::new();
    write::<T>(&records, &mut bytes)?;
    match read_records(&bytes)? {
        (copies, []) => Ok(copies),
        _ => Err(unsendable::<T>(READS_BACK_OTHERWISE)),
    }
}

/// Appends a part of a batch of `T`s.
fn write<T>(part: &impl Serialize, out: &mut Vec<u8>) -> Result<(), Halt> {
    // Measuring first pays, since writing into a slice is so simple that it is inlined.
    let (start, mut size) = (out.len(), SizeWriter::default());
    bincode::serde::encode_into_writer(part, &mut size, wire()).map_err(unsendable::<T>)?;
    out.resize(start + size.bytes_written, 0);
    let written = bincode::serde::encode_into_slice(part, &mut out[start..], wire());
    out.truncate(start + written.map_err(unsendable::<T>)?);
    Ok(())
}

/// Fails unless it is given the bytes that it holds.
struct Comparer<'a>(&'a [u8]);

impl Writer for Comparer<'_> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        let Some(rest) = self.0.strip_prefix(bytes) else { return Err(EncodeError::UnexpectedEnd) };
        self.0 = rest;
        Ok(())
    }
}

/// Reads a part of a batch of `T`s, and returns it with the bytes that follow it.
fn read<T, P: DeserializeOwned>(bytes: &[u8]) -> Result<(P, &[u8]), Halt> {
    let decoded = bincode::serde::borrow_decode_from_slice(bytes, wire());
    let (part, used) = decoded.map_err(|error| match error {
        DecodeError::OtherString(own_words) => unsendable::<T>(own_words),
        _ => unsendable::<T>(READS_BACK_OTHERWISE),
    })?;
    Ok((part, &bytes[used..]))
}

/// The bytes name no types, so a job's own `Deserialize` could misread them without an error.
/// Its records are therefore encoded once more, and must give the same bytes.
fn read_records<T: Data>(bytes: &[u8]) -> Result<(Vec<T>, &[u8]), Halt> {
    let (records, rest) = read::<T, Vec<T>>(bytes)?;
    let written = &bytes[..bytes.len() - rest.len()];
    let is_identical = || {
        let mut left = Comparer(written);
        bincode::serde::encode_into_writer(&records, &mut left, wire()).is_ok() && left.0.is_empty()
    };
    if !is_standard::<T>() && !is_identical() {
        let mut again = Vec::new();
        write::<T>(&records, &mut again)?;
        if !encode_alike(written, &again) {
            return Err(unsendable::<T>(READS_BACK_OTHERWISE));
        }
    }
    Ok((records, rest))
}

impl<T: Data> AnyBatch for Batch<T> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Halt> {
        let runs = self.times.chunk_by(Timestamp::eq).flat_map(|run| run.chunks(u8::MAX.into()));
        let runs: Vec<Run> = runs.map(|run| (run.len() as u8, run[0])).collect();
        write::<T>(&(&self.records, runs), out)
    }

    fn decode(&mut self, bytes: &[u8]) -> Result<(), Halt> {
        let (records, rest) = read_records(bytes)?;
        let (runs, rest) = read::<T, Vec<Run>>(rest)?;
        let timed: usize = runs.iter().map(|&(count, _)| usize::from(count)).sum();
        if !rest.is_empty() || !(runs.is_empty() || timed == records.len()) {
            return Err(unsendable::<T>(READS_BACK_OTHERWISE));
        }
        (self.records, self.bytes) = (records, bytes.len());
        self.times.clear();
        for (count, time) in runs {
            self.times.extend(iter::repeat_n(time, count.into()));
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.records.clear();
        self.times.clear();
        self.bytes = 0;
    }

    fn count(&self) -> usize {
        self.records.len()
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

#[cold]
fn unsendable<T>(cause: impl Display) -> Halt {
    let message = format!(
        "a `{}` cannot travel between workers ({cause}). {SYMMETRY_RULE}. Records travel without \
         field names, so they cannot use serde's `flatten`, `untagged`, `tag` or \
         `skip_serializing_if`",
        type_name::<T>()
    );
    Failure::new(FailureKind::Unrecoverable, message).into()
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[test]
    fn a_batch_reads_back_with_its_times() {
        let batch = Batch { records: vec!["é".to_owned()], times: vec![7.into()], bytes: 0 };
        let (mut bytes, mut copy) = (Vec::new(), Batch::<String>::default());
        batch.encode(&mut bytes).unwrap();
        copy.decode(&bytes).unwrap();
        assert_eq!((&copy.records, &copy.times), (&batch.records, &batch.times));
        for cut in 0..bytes.len() {
            assert!(copy.decode(&bytes[..cut]).is_err());
        }
        assert!(copy.decode(&[0xff; 64]).is_err());
    }

    #[test]
    fn equal_times_travel_once_for_many_records() {
        let times = [vec![7.into(); 600], vec![3.into(), 7.into()]].concat();
        let batch = Batch { records: vec![0u8; times.len()], times, bytes: 0 };
        let (mut bytes, mut copy) = (Vec::new(), Batch::<u8>::default());
        batch.encode(&mut bytes).unwrap();
        copy.decode(&bytes).unwrap();
        assert_eq!(copy.times, batch.times);
        assert_eq!(bytes.len(), (8 + 602) + (8 + 5 * 9));
    }

    #[test]
    fn a_record_that_needs_field_names_is_refused() {
        #[derive(Clone, Serialize, Deserialize)]
        struct Sparse {
            #[serde(skip_serializing_if = "Option::is_none")]
            note: Option<u8>,
        }
        let message = round_trip(&[Sparse { note: None }]).err().unwrap().to_string();
        assert!(message.contains("Sparse` cannot travel between workers"), "{message}");
    }
}
