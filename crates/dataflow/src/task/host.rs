//! What a task needs of whatever runs it: a worker's thread, or a test.

use std::time::Duration;

use yarnflow_core::Failure;
use yarnflow_core::checkpoint::Barrier;
use yarnflow_core::task::Directive;
use yarnflow_state::PendingState;

use crate::channel::{AnyBatch, Credit, Item, Payload};

/// A batch, and the credit that its consumer owes for it.
pub struct Parcel {
    /// The batch.
    pub payload: Payload,
    /// The credit.
    pub cost: u32,
}

/// What a task finds in its mailbox, most urgent first.
pub enum Mail {
    /// The master has changed what it wants of the task.
    Directive(Directive),
    /// Something outside the task's thread has failed, such as a connection.
    Broken(Failure),
    /// The next item of the input channel with this index.
    Input(usize, Item<Parcel>),
}

/// A task's mailbox and its way out. No call may block.
pub trait TaskHost {
    /// Takes the next mail.
    fn take_mail(&mut self) -> Option<Mail>;

    /// Takes the directive, and leaves all other mail where it is.
    fn take_directive(&mut self) -> Option<Directive>;

    /// Whether there is mail, or the task was woken.
    fn has_mail(&self) -> bool;

    /// Stops giving the items of `channel`.
    fn hold(&mut self, channel: usize);

    /// Gives the items of all channels again.
    fn release(&mut self);

    /// A batch of `channel` has been processed. `emptied` can be used again.
    fn return_credit(&mut self, _channel: usize, _: Credit, _emptied: Option<Box<dyn AnyBatch>>) {}

    /// The task has sent all partly filled batches.
    fn flushed(&mut self) {}

    /// The task has sent its last record. It may say so more than once.
    fn exhausted(&mut self);

    /// Takes the task's state at `barrier`. Capturing it has paused the task for `pause`.
    fn store(&mut self, barrier: Barrier, states: Vec<PendingState>, pause: Duration);
}
