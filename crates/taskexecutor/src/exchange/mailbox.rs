//! The one place at which a task waits.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::Wake;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use yarnflow_core::Failure;
use yarnflow_core::task::Directive;
use yarnflow_dataflow::runtime::{Event, Item, Mail, Parcel, Queues};

use super::Budget;

/// Everything that other threads have for one task. Delivery never blocks.
pub(crate) struct Mailbox {
    burst: u32,
    state: Mutex<State>,
    bell: Condvar,
}

struct State {
    queues: Queues<Parcel>,
    directive: Option<Directive>,
    broken: Option<Failure>,
    woken: bool,
    /// While the task sleeps and nobody has rung, the cost of the batches that have arrived.
    unannounced: Option<u32>,
}

impl State {
    fn has_mail(&self) -> bool {
        self.woken || self.directive.is_some() || self.broken.is_some() || self.queues.is_ready()
    }
}

impl Mailbox {
    pub(crate) fn new(channels: usize, budget: Budget) -> Self {
        let queues = Queues::new(channels);
        let state =
            State { queues, directive: None, broken: None, woken: false, unannounced: None };
        Self { burst: budget.burst(), state: Mutex::new(state), bell: Condvar::new() }
    }

    /// Delivers an item, and wakes the task.
    pub(crate) fn deliver(&self, channel: usize, item: Item<Parcel>) {
        let mut state = self.state.lock();
        state.queues.push(channel, item);
        self.ring_locked(state);
    }

    /// Replaces the directive that the task has not yet seen, so pass a merged one.
    pub(crate) fn direct(&self, directive: Directive) {
        let mut state = self.state.lock();
        state.directive = Some(directive);
        self.ring_locked(state);
    }

    pub(crate) fn break_off(&self, failure: &Failure) {
        let mut state = self.state.lock();
        state.broken.get_or_insert_with(|| failure.clone());
        self.ring_locked(state);
    }

    /// Wakes the task if it has mail.
    pub(crate) fn ring(&self) {
        self.ring_locked(self.state.lock());
    }

    fn ring_locked(&self, mut state: MutexGuard<'_, State>) {
        if state.has_mail() && state.unannounced.take().is_some() {
            drop(state);
            self.bell.notify_one();
        }
    }

    /// Takes the next mail. The task must poll its chain afterwards: this also consumes a wake-up.
    pub(crate) fn take(&self) -> Option<Mail> {
        let mut state = self.state.lock();
        state.woken = false;
        if let Some(directive) = state.directive.take() {
            return Some(Mail::Directive(directive));
        }
        if let Some(failure) = &state.broken {
            return Some(Mail::Broken(failure.clone()));
        }
        state.queues.pop().map(|(channel, item)| Mail::Input(channel, item))
    }

    pub(crate) fn take_directive(&self) -> Option<Directive> {
        self.state.lock().directive.take()
    }

    pub(crate) fn has_mail(&self) -> bool {
        self.state.lock().has_mail()
    }

    /// Sleeps until there is mail or `deadline` has come.
    pub(crate) fn wait(&self, deadline: Option<Instant>) {
        let mut state = self.state.lock();
        if !state.has_mail() {
            self.sleep(&mut state, deadline);
        }
    }

    /// Sleeps until there is a directive, whatever other mail comes.
    pub(crate) fn wait_for_directive(&self) {
        let mut state = self.state.lock();
        while state.directive.is_none() {
            self.sleep(&mut state, None);
        }
    }

    fn sleep(&self, state: &mut MutexGuard<'_, State>, deadline: Option<Instant>) {
        state.unannounced = Some(0);
        match deadline {
            Some(deadline) => drop(self.bell.wait_until(state, deadline)),
            None => self.bell.wait(state),
        }
        state.unannounced = None;
    }

    /// Stops reading `channel`, whose producer goes on until it runs out of credit.
    pub(crate) fn hold(&self, channel: usize) {
        self.state.lock().queues.hold(channel);
    }

    /// Reads all channels again.
    pub(crate) fn release(&self) {
        self.state.lock().queues.release();
    }
}

impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        let mut state = self.state.lock();
        state.woken = true;
        self.ring_locked(state);
    }
}

/// The consumers for which one producer has left mail without waking them.
///
/// A consumer that is woken for each batch spends much of its time being scheduled. So it sleeps
/// until a few have gathered, or until the producer rings, as it does before it sleeps or blocks.
/// The worker's buffer timer rings too, in case the producer is stuck in user code.
#[derive(Default)]
pub(crate) struct Doorbells(RefCell<Vec<Arc<Mailbox>>>);

impl Doorbells {
    /// Delivers an item, and wakes the task only if that is urgent or worth it.
    pub(crate) fn deliver(&self, mailbox: &Arc<Mailbox>, channel: usize, item: Item<Parcel>) {
        let cost = match &item {
            Item::Batch(parcel) => parcel.cost,
            Item::Event(Event::Watermark(_)) => 0,
            Item::Event(_) => return mailbox.deliver(channel, item),
        };
        let mut state = mailbox.state.lock();
        state.queues.push(channel, item);
        let Some(unannounced) = &mut state.unannounced else { return };
        *unannounced += cost;
        if *unannounced >= mailbox.burst {
            mailbox.ring_locked(state);
        } else {
            self.0.borrow_mut().push(Arc::clone(mailbox));
        }
    }

    pub(crate) fn ring(&self) {
        self.0.borrow_mut().drain(..).for_each(|mailbox| mailbox.ring());
    }
}
