//! The credit of one channel, at its producer.

use parking_lot::{Condvar, Mutex};
use yarnflow_dataflow::runtime::{AnyBatch, Halt};

use super::Budget;

/// Blocks a producer while its channel is full, and carries emptied batches back to it.
pub(crate) struct Credits {
    budget: Budget,
    state: Mutex<State>,
    opened: Condvar,
}

struct State {
    credit: u32,
    /// The credit at which a blocked producer goes on.
    awaited: u32,
    spares: Vec<Box<dyn AnyBatch>>,
    closed: Option<Halt>,
}

impl Credits {
    pub(crate) fn new(budget: Budget) -> Self {
        let state = State { credit: budget.depth, awaited: 0, spares: Vec::new(), closed: None };
        Self { budget, state: Mutex::new(state), opened: Condvar::new() }
    }

    /// Takes credit, and a spare batch if there is one. Calls `before_blocking` if it must wait.
    pub(crate) fn acquire(
        &self,
        cost: u32,
        before_blocking: impl FnOnce(),
    ) -> Result<Option<Box<dyn AnyBatch>>, Halt> {
        let mut state = self.state.lock();
        if state.credit < cost {
            drop(state);
            before_blocking();
            state = self.state.lock();
            // Going on after every single batch would cost two context switches a batch.
            state.awaited = cost.max(self.budget.burst());
            self.opened.wait_while(&mut state, |s| s.credit < s.awaited && s.closed.is_none());
        }
        if let Some(halt) = &state.closed {
            return Err(halt.clone());
        }
        state.credit -= cost;
        Ok(state.spares.pop())
    }

    /// Returns credit. The channel never gets more than its depth, whatever a peer claims.
    pub(crate) fn release(&self, cost: u32, spare: Option<Box<dyn AnyBatch>>) {
        let mut state = self.state.lock();
        state.credit = state.credit.saturating_add(cost).min(self.budget.depth);
        state.spares.extend(spare);
        let enough = state.credit >= state.awaited;
        drop(state);
        if enough {
            self.opened.notify_one();
        }
    }

    /// Makes this and every later [`acquire`](Self::acquire) fail with the first reason given.
    pub(crate) fn close(&self, halt: &Halt) {
        self.state.lock().closed.get_or_insert_with(|| halt.clone());
        self.opened.notify_one();
    }
}
