//! The credit of one channel, at its producer.

use parking_lot::{Condvar, Mutex};
use yarnflow_dataflow::runtime::{AnyBatch, Credit, Halt, InFlight};

use super::Budget;

/// Blocks a producer while its channel is full, and carries emptied batches back to it.
pub(crate) struct Credits {
    budget: Budget,
    state: Mutex<State>,
    opened: Condvar,
}

struct State {
    credit: u32,
    in_flight: InFlight,
    /// The cost of the batch that a blocked producer holds.
    awaited: u32,
    spares: Vec<Box<dyn AnyBatch>>,
    closed: Option<Halt>,
}

impl Credits {
    pub(crate) fn new(budget: Budget) -> Self {
        let state = State {
            credit: budget.depth,
            in_flight: InFlight::LEAST,
            awaited: 0,
            spares: Vec::new(),
            closed: None,
        };
        Self { budget, state: Mutex::new(state), opened: Condvar::new() }
    }

    /// How many records the consumer wants in a batch.
    pub(crate) fn batch_records(&self) -> usize {
        self.state.lock().in_flight.batch_records()
    }

    /// The credit that a batch of this cost needs, with what the consumer wants left unused.
    fn needed(&self, state: &State, cost: u32) -> u32 {
        let depth = self.budget.depth;
        depth.min(cost + depth.saturating_sub(state.in_flight.batches()))
    }

    /// Going on after every single batch would cost two context switches a batch.
    fn may_go_on(&self, state: &State) -> bool {
        state.credit >= self.needed(state, state.awaited).max(self.budget.burst())
    }

    /// Takes credit, and a spare batch if there is one. Calls `before_blocking` if it must wait.
    pub(crate) fn acquire(
        &self,
        cost: u32,
        before_blocking: impl FnOnce(),
    ) -> Result<Option<Box<dyn AnyBatch>>, Halt> {
        let mut state = self.state.lock();
        if state.credit < self.needed(&state, cost) {
            drop(state);
            before_blocking();
            state = self.state.lock();
            state.awaited = cost;
            self.opened.wait_while(&mut state, |it| !self.may_go_on(it) && it.closed.is_none());
        }
        if let Some(halt) = &state.closed {
            return Err(halt.clone());
        }
        state.credit -= cost;
        Ok(state.spares.pop())
    }

    /// Returns credit. The channel never gets more than its depth, whatever a peer claims.
    pub(crate) fn release(
        &self,
        Credit { cost, in_flight }: Credit,
        spare: Option<Box<dyn AnyBatch>>,
    ) {
        let mut state = self.state.lock();
        state.credit = state.credit.saturating_add(cost).min(self.budget.depth);
        state.in_flight = in_flight;
        state.spares.extend(spare);
        let enough = self.may_go_on(&state);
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
