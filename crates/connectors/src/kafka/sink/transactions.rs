//! One writer's transactions.
//!
//! A transaction is open from its first message until the checkpoint that stores it is complete,
//! and the next begins meanwhile, so a writer takes turns between a few producers. Kafka cannot
//! tell two transactions of one producer apart. So a producer rests until no checkpoint that is
//! still retained names it, and one that a savepoint names is never used again.

use std::mem;
use std::time::Duration;

use yarnflow_core::JobId;
use yarnflow_core::config::keys;
use yarnflow_dataflow::{Checkpoint, Context, Result};

use super::Target;
use super::leftovers::Leftovers;
use super::producer::Producer;
use crate::kafka::unrecoverable;
use crate::kafka::wire::{Coordinators, Outcome, Transaction};

/// Each producer has threads and connections. Of any more that rest, only the id is kept.
const MOST_RESTING_PRODUCERS: usize = 4;
/// Enough to replace a silent master and to restore its job.
const RECOVERY: Duration = Duration::from_secs(120);

pub(super) struct Transactions {
    target: Target,
    context: Context,
    coordinators: Coordinators,
    open: Option<(String, Producer)>,
    prepared: Vec<Prepared>,
    resting: Vec<Resting>,
    /// The newest checkpoint that this writer has been through.
    newest: Option<Checkpoint>,
    has_found_leftovers: bool,
    pub(super) leftovers: Leftovers,
}

struct Prepared {
    id: String,
    producer: Producer,
    in_savepoint: bool,
}

struct Resting {
    id: String,
    producer: Option<Producer>,
    /// The newest checkpoint that names the id.
    named_by: Option<u64>,
    /// How many later ones must yet complete before that one is deleted.
    remaining: u32,
}

impl Transactions {
    pub(super) fn open(target: &Target, prefix: &str, context: &Context) -> Result<Self> {
        let interval = check_interval(context, target.transaction_timeout())?;
        let mut transactions = Self {
            target: target.clone(),
            context: context.clone(),
            coordinators: Coordinators::new(&target.kafka, context),
            open: None,
            prepared: Vec::new(),
            resting: Vec::new(),
            newest: None,
            has_found_leftovers: false,
            leftovers: Leftovers::new(prefix, &target.topic, interval, context),
        };
        // What the brokers refuse, of either client, shows now and not at the first recovery.
        let (id, producer) = transactions.take_producer()?;
        transactions.coordinators.open_transaction(&id)?;
        let first = Resting { id, producer: Some(producer), named_by: None, remaining: 0 };
        transactions.resting.push(first);
        Ok(transactions)
    }

    /// The producer of the open transaction, which begins now if there is none.
    #[inline]
    pub(super) fn current(&mut self) -> Result<&Producer> {
        if self.open.is_none() {
            let (id, producer) = self.take_producer()?;
            producer.begin()?;
            self.open = Some((id, producer));
        }
        Ok(&self.open.as_ref().expect("it has just begun").1)
    }

    fn take_producer(&mut self) -> Result<(String, Producer)> {
        let rested = self.resting.iter().position(|it| it.remaining == 0);
        let id = match rested.map(|index| self.resting.remove(index)) {
            Some(Resting { id, producer: Some(producer), .. }) => return Ok((id, producer)),
            Some(Resting { id, .. }) => id,
            None => {
                format!("{}{:016x}", self.leftovers.attempt(), JobId::random().to_bits() as u64)
            }
        };
        let producer = Producer::new(&self.target, Some(&id), &self.context)?;
        Ok((id, producer))
    }

    pub(super) fn check(&self) -> Result<()> {
        self.open.as_ref().map_or(Ok(()), |(_, producer)| producer.check())
    }

    pub(super) fn begin_checkpoint(&mut self, checkpoint: Checkpoint) {
        self.newest = Some(checkpoint);
    }

    /// Returns the transaction that has ended with this checkpoint, which stores all prepared ones.
    pub(super) fn prepare(&mut self) -> Result<Option<Transaction>> {
        let transaction = self.deliver_open()?;
        let is_savepoint = self.newest.is_some_and(|it| !it.is_periodic());
        self.prepared.iter_mut().for_each(|it| it.in_savepoint |= is_savepoint);
        if !mem::replace(&mut self.has_found_leftovers, true) {
            self.leftovers.find(&mut self.coordinators)?;
        }
        Ok(transaction)
    }

    /// Delivers the open transaction, and describes it for a successor to commit.
    fn deliver_open(&mut self) -> Result<Option<Transaction>> {
        self.resting.iter().flat_map(|it| &it.producer).for_each(Producer::serve_reports);
        let mut describe = |id: &str| -> Result<Transaction> {
            // Unless a complete checkpoint has it, the job writes its messages again after this.
            let open = self.coordinators.open_transaction(id)?;
            Ok(open.map(|(transaction, _)| transaction).ok_or_else(|| {
                format!(
                    "Kafka aborted the transaction {id} before a checkpoint was complete: it \
                     outlasted its `transaction.timeout.ms` of {}",
                    self.target.transaction_timeout().as_millis()
                )
            })?)
        };
        // Those of a savepoint, or of a checkpoint that failed, go into this checkpoint too.
        self.prepared.iter().try_for_each(|earlier| describe(&earlier.id).map(drop))?;
        let Some((id, producer)) = &self.open else { return Ok(None) };
        producer.deliver_all()?;
        let transaction = describe(id)?;
        let open = self.open.take();
        self.prepared.extend(open.map(|(id, producer)| Prepared {
            id,
            producer,
            in_savepoint: false,
        }));
        Ok(Some(transaction))
    }

    pub(super) fn commit(&mut self, transaction: &Transaction) -> Result<()> {
        let Some(index) = self.prepared.iter().position(|it| it.id == transaction.id) else {
            return recover(transaction, &self.target, &self.context);
        };
        let Prepared { id, producer, in_savepoint } = self.prepared.remove(index);
        producer.commit()?;
        if !in_savepoint {
            let kept = self.resting.iter().flat_map(|it| &it.producer).count();
            self.resting.push(Resting {
                id,
                producer: (kept < MOST_RESTING_PRODUCERS).then_some(producer),
                named_by: self.newest.map(Checkpoint::id),
                remaining: self.context.config().get(&keys::CHECKPOINTS_RETAINED).get(),
            });
        }
        Ok(())
    }

    pub(super) fn completed(&mut self, checkpoint: u64) -> Result<()> {
        for resting in self.resting.iter_mut().filter(|it| it.named_by < Some(checkpoint)) {
            resting.remaining = resting.remaining.saturating_sub(1);
        }
        self.leftovers.abort(&mut self.coordinators)
    }
}

impl Drop for Transactions {
    /// The prepared ones stay open, since a checkpoint may name them.
    fn drop(&mut self) {
        if let Some((_, producer)) = &self.open {
            producer.abort();
        }
    }
}

/// The timeout runs from a transaction's first message, so a job may stay down only for what is left
/// of it at the next checkpoint. Returns the longest time between two checkpoints.
fn check_interval(context: &Context, timeout: Duration) -> Result<Duration> {
    let config = context.config();
    let Some(interval) = config.checkpoint_interval() else {
        if context.subtask() == 0 {
            tracing::warn!(
                "Without periodic checkpoints, messages are committed to Kafka only \
                 when the job ends, which must be within {} s of the first",
                timeout.as_secs()
            );
        }
        return Ok(timeout);
    };
    let (interval, key) = match config.get(&keys::CHECKPOINT_MIN_PAUSE) {
        pause if pause > interval => (pause, keys::CHECKPOINT_MIN_PAUSE.name()),
        _ => (interval, keys::CHECKPOINT_INTERVAL.name()),
    };
    let least = interval.saturating_add(interval.min(RECOVERY));
    if timeout < least {
        return Err(unrecoverable(format!(
            "Kafka would abort a transaction before a job that fails could commit it: \
             `transaction.timeout.ms` is {}, and must be well above the {} ms of `{key}`, at least {}",
            timeout.as_millis(),
            interval.as_millis(),
            least.as_millis()
        )));
    }
    if context.subtask() == 0 {
        tracing::info!(
            "After a crash, the job must run again within {} s, less the time that a checkpoint \
             takes, or Kafka aborts what it has yet to commit",
            (timeout - interval).as_secs()
        );
    }
    Ok(interval)
}

/// Commits a transaction of a restored checkpoint.
pub(super) fn recover(transaction: &Transaction, target: &Target, context: &Context) -> Result<()> {
    let id = &transaction.id;
    let Outcome::Refused(reason) = Coordinators::new(&target.kafka, context).commit(transaction)?
    else {
        tracing::info!("Committed the restored transaction {id}");
        return Ok(());
    };
    let loss = format!(
        "Kafka will not commit the restored transaction {id} ({reason}). It has expired, was \
         aborted, or is forgotten, so messages for topic {} from before the checkpoint may be lost",
        target.topic
    );
    if !context.config().get(&keys::ACCEPT_LOST_TRANSACTIONS) {
        let advice = "To go on without them, set `yarnflow.kafka.accept-lost-transactions=true`";
        return Err(unrecoverable(format!("{loss}. {advice}")));
    }
    tracing::warn!("{loss}");
    Ok(())
}
