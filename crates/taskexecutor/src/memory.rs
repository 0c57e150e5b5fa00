//! Notices that a worker is running out of memory, while it can still say why.
//!
//! YARN would kill it without a word about the cause, and the job would start again and again.

use std::time::Duration;

use yarnflow_core::config::{MemorySize, keys};
use yarnflow_core::{Failure, FailureKind, JobGraph, OperatorId};
use yarnflow_process::resident_bytes;

/// The rest of the limit is what the process may still grow by while the failure is on its way.
const ALARM_PERCENT: u64 = 90;
/// Bytes a millisecond: about three times what one task can fill. A process that is far from its
/// limit is looked at rarely, and stays idle.
const FASTEST_GROWTH: u64 = 4 << 20;
const MIN_PAUSE_MILLIS: u64 = 10;
/// YARN looks every three seconds.
const MAX_PAUSE_MILLIS: u64 = 1000;

/// Completes with the process's resident bytes when they near `limit`. Where the system does not
/// tell them, it never does.
pub(crate) async fn near(limit: MemorySize) -> u64 {
    let alarm = limit.bytes() / 100 * ALARM_PERCENT;
    loop {
        let resident = resident_bytes().unwrap_or(0);
        let Some(room) = alarm.checked_sub(resident) else { return resident };
        let pause = (room / FASTEST_GROWTH).clamp(MIN_PAUSE_MILLIS, MAX_PAUSE_MILLIS);
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
}

/// Why the job ends. A restart would restore the same state, so none is tried.
pub(crate) fn failure(
    graph: &JobGraph,
    resident: u64,
    limit: MemorySize,
    largest_state: Option<(OperatorId, usize)>,
) -> Failure {
    let usage = format!(
        "a worker is running out of memory: it uses {} MB of its {limit} (`{}`)",
        resident >> 20,
        keys::WORKER_MEMORY.name()
    );
    let largest = largest_state.and_then(|(id, bytes)| {
        Some((&graph.operators().find(|operator| operator.id == id)?.name, bytes as u64 >> 20))
    });
    let fail = |rest: &str| Failure::new(FailureKind::Unrecoverable, format!("{usage}, {rest}"));
    match largest {
        Some((name, megabytes)) if megabytes > 0 => fail(&format!(
            "and this operator has the largest state there, about {megabytes} MB; give workers \
             more memory, spread the job over more of them, or let state expire"
        ))
        .in_operator(name),
        _ => {
            fail("and hardly any of that is state; raise the limit, or look at the job's own code")
        }
    }
}
