//! The savepoints, stops and disposals that clients have asked for, kept until they are polled.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use yarnflow_core::TriggerId;

use super::refusal::Refusal;
use crate::dispatcher::{self, Operation, Outcome};

pub(super) const MAX_IN_PROGRESS: usize = 64;
/// Past this many, the oldest completed operation is forgotten.
pub(super) const MAX_STORED: usize = 256;

#[derive(Debug)]
struct Entry {
    id: TriggerId,
    operation: Operation,
    outcome: Option<Outcome>,
    collected: bool,
}

/// The operations, oldest first.
#[derive(Debug, Default, Clone)]
pub(super) struct Operations(watch::Sender<VecDeque<Entry>>);

impl Operations {
    /// Starts `operation`, unless this repeats the request that did.
    pub(super) fn trigger(
        &self,
        id: TriggerId,
        operation: Operation,
        dispatcher: &dispatcher::Handle,
    ) -> Result<(), Refusal> {
        if self.modify(|entries| admit(entries, id, &operation, dispatcher))? {
            let (outcome, operations) = (dispatcher.perform(operation), self.clone());
            tokio::spawn(async move {
                let outcome = outcome.await;
                operations.modify(|entries| find(entries, id).map(|e| e.outcome = Some(outcome)))
            });
        }
        Ok(())
    }

    /// The outcome of an operation, if it has one within `wait`.
    pub(super) async fn collect(
        &self,
        id: TriggerId,
        wait: Duration,
    ) -> Result<Option<Outcome>, Refusal> {
        let _ = timeout(wait, self.until_all(|e| e.id != id || e.outcome.is_some())).await;
        self.modify(|entries| {
            let entry = find(entries, id).ok_or(Refusal::UnknownOperation(id))?;
            entry.collected = entry.outcome.is_some();
            Ok(entry.outcome.clone())
        })
    }

    /// Completes when the outcome of every savepoint and stop has been collected.
    pub(super) async fn savepoints_collected(&self) {
        self.until_all(|e| e.collected || matches!(e.operation, Operation::Dispose { .. })).await;
    }

    async fn until_all(&self, holds: impl Fn(&Entry) -> bool) {
        let _ = self.0.subscribe().wait_for(|entries| entries.iter().all(&holds)).await;
    }

    fn modify<T>(&self, change: impl FnOnce(&mut VecDeque<Entry>) -> T) -> T {
        let mut returned = None;
        self.0.send_modify(|entries| returned = Some(change(entries)));
        returned.expect("`send_modify` calls its closure")
    }
}

fn find(entries: &mut VecDeque<Entry>, id: TriggerId) -> Option<&mut Entry> {
    entries.iter_mut().find(|entry| entry.id == id)
}

/// Stores a request, and says whether it is new.
fn admit(
    entries: &mut VecDeque<Entry>,
    id: TriggerId,
    operation: &Operation,
    dispatcher: &dispatcher::Handle,
) -> Result<bool, Refusal> {
    match find(entries, id) {
        Some(known) if known.operation == *operation => return Ok(false),
        Some(_) => return Err(Refusal::TriggerReused(id)),
        None => {}
    }
    let status = dispatcher.job().status;
    if status.is_terminal() {
        return Err(Refusal::Ended(status));
    }
    if entries.iter().filter(|entry| entry.outcome.is_none()).count() >= MAX_IN_PROGRESS {
        return Err(Refusal::Busy);
    }
    if entries.len() >= MAX_STORED
        && let Some(oldest) = entries.iter().position(|entry| entry.outcome.is_some())
    {
        entries.remove(oldest);
    }
    entries.push_back(Entry { id, operation: operation.clone(), outcome: None, collected: false });
    Ok(true)
}
