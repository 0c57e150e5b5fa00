//! Plays seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use crate::scenario::Scenario;
use crate::world::World;
use crate::{Invariant, Violation, keys};

/// Under how many seeds each fault fired, and each rare path was taken.
pub type Tally = BTreeMap<&'static str, u64>;

/// What is simulated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Subject {
    /// One job's master and workers.
    Coordinators,
    /// The clients of one job key.
    Clients,
}

/// A seed under which an invariant does not hold.
#[derive(Debug, thiserror::Error)]
#[error("seed {seed} {violation}")]
pub struct FailedSeed {
    /// The seed.
    pub seed: u64,
    /// What went wrong.
    pub violation: Violation,
}

/// Plays `seeds` on all cores. If any fails, the error is that of the lowest.
pub fn run(subject: Subject, seeds: Range<u64>) -> Result<Tally, FailedSeed> {
    let (next, end) = (AtomicU64::new(seeds.start), AtomicU64::new(seeds.end));
    let play_some = || {
        let mut tally = Tally::new();
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < end.load(Ordering::Relaxed)
        {
            let marks =
                play(subject, seed, None).inspect_err(|_| end.store(0, Ordering::Relaxed))?;
            marks.into_iter().for_each(|mark| *tally.entry(mark).or_default() += 1);
        }
        Ok(tally)
    };
    let shares: Vec<Result<Tally, FailedSeed>> = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(play_some)).collect();
        threads.into_iter().map(|thread| thread.join().expect("panics are caught")).collect()
    });
    let mut total = Tally::new();
    for (mark, seeds) in shares.iter().flatten().flatten() {
        *total.entry(mark).or_default() += seeds;
    }
    shares.into_iter().filter_map(Result::err).min_by_key(|it| it.seed).map_or(Ok(total), Err)
}

/// Plays one seed, and writes a line for everything that happens.
pub fn trace(subject: Subject, seed: u64, out: &mut dyn Write) -> Result<(), FailedSeed> {
    play(subject, seed, Some(out)).map(drop)
}

fn play(
    subject: Subject,
    seed: u64,
    mut trace: Option<&mut dyn Write>,
) -> Result<BTreeSet<&'static str>, FailedSeed> {
    let played = catch_unwind(AssertUnwindSafe(|| {
        if subject == Subject::Clients {
            return keys::play(seed, trace.take());
        }
        let mut random = fastrand::Rng::with_seed(seed);
        let scenario = Scenario::random(&mut random);
        // A reader who has seen enough closes the pipe, which changes nothing.
        trace.iter_mut().for_each(|out| drop(writeln!(out, "{scenario}")));
        let mut world = World::new(scenario, random);
        while let Some(sim_event) = world.next()? {
            let time = world.env.event_queue.elapsed().as_secs_f64();
            trace.iter_mut().for_each(|out| drop(writeln!(out, "{time:10.6} {sim_event:?}")));
            world.perform(sim_event);
        }
        Ok(world.env.event_queue.marks)
    }));
    let panicked = |_| Err(Violation::new(Invariant::NoPanic, "see the message above".into()));
    played.unwrap_or_else(panicked).map_err(|violation| FailedSeed { seed, violation })
}
