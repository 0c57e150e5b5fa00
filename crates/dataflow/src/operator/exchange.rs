//! The end of a chain: spreads records over an edge's channels.
//!
//! A job must give one result wherever its tasks run, although only records for another worker
//! need encoding. So a record moves by pointer only if its type is proved to hide nothing from
//! serde, and a sample of all records takes the round trip that would refuse them on a cluster.

use std::any::{Any, type_name};
use std::collections::HashMap;
use std::{iter, mem, slice};

use yarnflow_core::checkpoint::owner_of;
use yarnflow_core::{Failure, FailureKind};
use yarnflow_state::{KeyGrouper, size_of_record};

use super::key_spelling::has_another_spelling;
use super::node::guard;
use super::{Control, Signal, Stage};
use crate::channel::{AnyBatch, Batch, Event, MAX_RECORD_BYTES, Outlet, Proofs, round_trip};
use crate::context::Activity;
use crate::halt::Halt;
use crate::{Data, Error, Key, KeySelector, Result, Timestamp};

/// So many bytes of an exchange's first records are audited.
const AUDITED_BYTES: usize = 256 << 10;
/// After those, one record in about so many is.
const AUDIT_INTERVAL: usize = 8192;

/// So many of an exchange's first keys are probed for other spellings.
const PROBED_KEYS: usize = 16;

const TWO_SPELLINGS: &str = "two that are equal can be serialised differently, and would give a \
    row each. Key by a normal form, such as the text in lower case";

/// What the producer's end of an edge is made from, in one task.
pub struct ExchangeSetup {
    /// The channels to the consumers.
    pub outlet: Box<dyn Outlet>,
    /// How many channels there are.
    pub channels: u32,
    /// The producer's index among its operator's tasks.
    pub subtask: u32,
    /// How many key groups the job has.
    pub key_groups: u32,
    /// The name of the operator whose output this is.
    pub producer: String,
}

/// Chooses a record's channel.
pub(crate) trait Router<T>: 'static {
    /// Whether every record goes to all channels, whatever [`route`](Self::route) says.
    const TO_ALL: bool = false;

    fn route(&mut self, record: &T) -> Result<u32>;

    /// Fails if `record` may not be routed as equal records are. `copy` is what another worker would
    /// get. With `remember`, later records are compared with this one.
    fn audit(&mut self, _record: &T, _copy: &T, _remember: bool) -> Result<()> {
        Ok(())
    }
}

/// Routes to each channel in turn.
pub(crate) struct InTurn {
    next: u32,
    channels: u32,
}

impl InTurn {
    pub(crate) fn new(setup: &ExchangeSetup) -> Self {
        Self { next: setup.subtask % setup.channels, channels: setup.channels }
    }
}

impl<T> Router<T> for InTurn {
    #[inline]
    fn route(&mut self, _: &T) -> Result<u32> {
        let following = if self.next + 1 == self.channels { 0 } else { self.next + 1 };
        Ok(mem::replace(&mut self.next, following))
    }
}

/// Routes to every channel.
pub(crate) struct ToAll;

impl<T> Router<T> for ToAll {
    const TO_ALL: bool = true;

    #[inline]
    fn route(&mut self, _: &T) -> Result<u32> {
        Ok(0)
    }
}

/// Routes to the owner of the record's key group.
pub(crate) struct ByKey<S, K> {
    selector: S,
    grouper: KeyGrouper,
    owners: Box<[u32]>,
    /// The groups of the first keys.
    audited: HashMap<K, u32>,
}

impl<S, K> ByKey<S, K> {
    pub(crate) fn new(selector: S, setup: &ExchangeSetup) -> Self {
        let groups = setup.key_groups;
        let owners = (0..groups).map(|group| owner_of(group, setup.channels, groups)).collect();
        Self { selector, grouper: KeyGrouper::new(groups), owners, audited: HashMap::new() }
    }
}

impl<T, S: KeySelector<T>> Router<T> for ByKey<S, S::Key> {
    #[inline]
    fn route(&mut self, record: &T) -> Result<u32> {
        let group = self.grouper.group(&*self.selector.key(record))?;
        Ok(self.owners[group as usize])
    }

    fn audit(&mut self, record: &T, copy: &T, remember: bool) -> Result<()> {
        let key = self.selector.key(record);
        if key != self.selector.key(copy) {
            return Err(bad_key::<S::Key>(
                "it changes when its record is serialised, or when it is selected again. Do not \
                 take it from a field with `#[serde(skip)]`, the clock or a random number",
            ));
        }
        let group = self.grouper.group(&*key)?;
        let is_probed = remember && self.audited.len() < PROBED_KEYS;
        match self.audited.get(&*key) {
            Some(&earlier) if earlier != group => Err(bad_key::<S::Key>(TWO_SPELLINGS)),
            None if is_probed && has_another_spelling(&*key) => {
                Err(bad_key::<S::Key>(TWO_SPELLINGS))
            }
            None if remember => {
                self.audited.insert(key.into_owned(), group);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn bad_key<K: Key>(reason: &str) -> Error {
    let message = format!("a `{}` cannot be this key: {reason}", type_name::<K>());
    Failure::new(FailureKind::Unrecoverable, message).into()
}

/// Chooses the records to audit.
#[derive(Default)]
struct Auditor {
    audited_bytes: usize,
    records_since: usize,
}

impl Auditor {
    fn audit<T: Data>(&mut self, records: &[T], router: &mut impl Router<T>) -> Result<()> {
        let mut first = 0;
        while first < records.len() && self.audited_bytes < AUDITED_BYTES {
            self.audited_bytes += size_of_record(&records[first]).max(size_of::<u128>());
            first += 1;
        }
        self.records_since += records.len();
        let sample = match (first, records) {
            (1.., _) => &records[..first],
            (0, [.., last]) if self.records_since >= AUDIT_INTERVAL => slice::from_ref(last),
            (0, _) => return Ok(()),
        };
        self.records_since = 0;
        let copies = round_trip(sample).map_err(unnamed)?;
        iter::zip(sample, &copies)
            .try_for_each(|(record, copy)| router.audit(record, copy, first > 0))
    }
}

/// The failure in `halt`, so that [`guard`] puts the producer's name on it.
fn unnamed(halt: Halt) -> Error {
    match halt {
        Halt::Failed(failure) => failure,
        Halt::Canceled => halt.into(),
    }
}

pub(crate) struct Exchange<T, R> {
    router: R,
    auditor: Auditor,
    /// The channel of each record of the batch in hand.
    routes: Vec<u32>,
    channels: Channels<T>,
    producer: String,
    input_ended: bool,
    finished: bool,
}

/// The batch that is being filled for each channel.
struct Channels<T> {
    outlet: Box<dyn Outlet>,
    /// Each with the number of records that fills it.
    batches: Vec<(Batch<T>, usize)>,
    batch_bytes: usize,
    /// Which records may move within the process as they are.
    proofs: Proofs<T>,
}

impl<T: Data, R: Router<T>> Exchange<T, R> {
    pub(crate) fn open(router: R, setup: ExchangeSetup) -> Box<dyn Stage> {
        let empty = |channel| (Batch::default(), setup.outlet.batch_records(channel));
        let channels = Channels::<T> {
            batches: (0..setup.channels as usize).map(empty).collect(),
            batch_bytes: setup.outlet.batch_bytes(),
            outlet: setup.outlet,
            proofs: Proofs::default(),
        };
        let (producer, routes, auditor) = (setup.producer, Vec::new(), Auditor::default());
        Box::new(Self {
            router,
            auditor,
            routes,
            channels,
            producer,
            input_ended: false,
            finished: false,
        })
    }
}

impl<T: Data> Channels<T> {
    /// Empties `batch` into the channels that `routes` name.
    #[inline(never)]
    fn add_all(&mut self, batch: &mut Batch<T>, routes: impl Iterator<Item = usize>) -> Result<()> {
        let mut routed = batch.records.drain(..).zip(routes);
        if batch.times.is_empty() {
            routed.try_for_each(|(record, channel)| self.add(channel, record, None))?;
        } else {
            let mut timed = routed.by_ref().zip(&batch.times);
            timed
                .try_for_each(|((record, channel), time)| self.add(channel, record, Some(*time)))?;
        }
        drop(routed);
        batch.clear();
        Ok(())
    }

    #[inline(always)]
    fn add(&mut self, channel: usize, record: T, time: Option<Timestamp>) -> Result<()> {
        let size = size_of_record(&record);
        let (batch, batch_records) = &mut self.batches[channel];
        batch.push(record, time);
        batch.bytes += size;
        if batch.bytes < self.batch_bytes && batch.records.len() < *batch_records {
            return Ok(());
        }
        self.send_full(channel, size)
    }

    #[cold]
    fn send_full(&mut self, channel: usize, last_size: usize) -> Result<()> {
        if last_size > MAX_RECORD_BYTES {
            let message =
                format!("a record has {last_size} bytes; the limit is {MAX_RECORD_BYTES}");
            return Err(Failure::new(FailureKind::Unrecoverable, message).into());
        }
        let records = self.batches[channel].0.records.len();
        self.send(channel)?;
        self.batches[channel].0.claim_memory(records);
        Ok(())
    }

    fn send(&mut self, channel: usize) -> Result<()> {
        let mut batch = mem::take(&mut self.batches[channel].0);
        if self.outlet.is_local(channel) && !self.proofs.cover(&batch.records) {
            batch.records = round_trip(&batch.records).map_err(unnamed)?;
        }
        let spare = self.outlet.send(channel, Box::new(batch))?;
        let spare = spare.and_then(|spare| (spare as Box<dyn Any>).downcast().ok());
        self.batches[channel] =
            (spare.map_or_else(Batch::default, |spare| *spare), self.outlet.batch_records(channel));
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        for channel in 0..self.batches.len() {
            if !self.batches[channel].0.records.is_empty() {
                self.send(channel)?;
            }
        }
        Ok(())
    }

    fn broadcast(&mut self, event: &Event) -> Result<()> {
        self.flush()?;
        Ok(self.outlet.broadcast(event)?)
    }
}

impl<T: Data, R: Router<T>> Stage for Exchange<T, R> {
    fn push(&mut self, _: usize, batch: &mut dyn AnyBatch) -> Result<(), Halt> {
        let batch = Batch::<T>::downcast(batch);
        let Self { router, auditor, routes, channels, producer, .. } = self;
        guard(producer, || {
            auditor.audit(&batch.records, router)?;
            // With all routes known in advance, no record's stores wait for its key to be hashed.
            routes.resize(batch.records.len(), 0);
            for (record, route) in batch.records.iter().zip(&mut *routes) {
                *route = router.route(record)?;
            }
            if R::TO_ALL {
                for channel in 1..channels.batches.len() {
                    channels.add_all(&mut batch.clone(), iter::repeat(channel))?;
                }
            }
            channels.add_all(batch, routes.iter().map(|route| *route as usize))
        })
    }

    fn signal(&mut self, signal: Signal) -> Result<(), Halt> {
        let event = match signal {
            Signal::Watermark(time) => Event::Watermark(time),
            Signal::Idle(idle) => Event::Idle(idle),
            Signal::Source(event) => Event::Source(event),
            Signal::Split(_) => return Ok(()),
        };
        guard(&self.producer, || self.channels.broadcast(&event))
    }

    fn control(&mut self, control: &mut Control<'_>) -> Result<(), Halt> {
        guard(&self.producer, || match control {
            Control::Flush => self.channels.flush(),
            Control::Forward(barrier) => self.channels.broadcast(&Event::Barrier(barrier.clone())),
            Control::Snapshot(..) | Control::Commit(_) => Ok(()),
        })
    }

    fn poll(&mut self) -> Result<Activity, Halt> {
        if !self.input_ended {
            return Ok(Activity::Idle);
        }
        if !mem::replace(&mut self.finished, true) {
            guard(&self.producer, || self.channels.broadcast(&Event::EndOfData))?;
        }
        Ok(Activity::Exhausted)
    }

    fn end_input(&mut self) {
        self.input_ended = true;
    }
}
