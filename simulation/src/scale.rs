//! What a large job costs its master.

use std::fmt;
use std::time::{Duration, Instant};

use yarnflow_core::Attempt;

use crate::Violation;
use crate::fault::Fault;
use crate::scenario::Scenario;
use crate::world::{SimEvent, World};

const SLOTS_PER_WORKER: u32 = 10;

/// What the masters' coordinators have spent. All but the time repeat exactly.
#[derive(Debug, Default, Clone, Copy)]
pub struct Cost {
    /// How many requests, replies, events and wake-ups they took in.
    pub inputs: u64,
    /// How long they took over them.
    pub time: Duration,
    /// How many bytes they allocated meanwhile.
    pub allocated: u64,
    /// How many bytes those of the last master hold while the job runs.
    pub held: u64,
}

impl Cost {
    pub(crate) fn measure<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (start, mut output) = (Instant::now(), None);
        self.allocated += allocation_counter::measure(|| output = Some(work())).bytes_total;
        self.time += start.elapsed();
        self.inputs += 1;
        output.expect("the work was done")
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { inputs, time, allocated, held } = self;
        let (allocated, held) = (allocated >> 10, held >> 10);
        write!(f, "{inputs} inputs in {time:.1?}, {allocated} KiB allocated, {held} KiB held")
    }
}

/// Schedules a job on so many workers of ten slots, kills a worker, and then kills the master. Every
/// slot holds two tasks, one at each end of an all-to-all edge. Each of the three attempts runs until
/// it has published a checkpoint.
pub fn scale(workers: u32) -> Result<Cost, Violation> {
    let scenario = Scenario::fair([workers * SLOTS_PER_WORKER; 2], SLOTS_PER_WORKER, "");
    let mut world = World::new(scenario, fastrand::Rng::with_seed(0));
    (world.env.input_ends, world.env.cost) = (false, Some(Cost::default()));
    run_to_checkpoint(&mut world, 1, Attempt(0))?;
    world.perform(SimEvent::Fault(Fault::CrashWorker));
    run_to_checkpoint(&mut world, 1, Attempt(1))?;
    world.perform(SimEvent::Fault(Fault::CrashMaster));
    run_to_checkpoint(&mut world, 2, Attempt(0))?;
    let coordinators = world.master().and_then(|master| master.take_coordinators());
    let held = allocation_counter::measure(|| drop(coordinators)).bytes_current.unsigned_abs();
    Ok(Cost { held, ..world.env.cost.unwrap_or_default() })
}

fn run_to_checkpoint(world: &mut World, master: u32, attempt: Attempt) -> Result<(), Violation> {
    let is_there = |world: &World| {
        let last = world.env.captures.last().map(|capture| capture.barrier);
        last.is_some_and(|((epoch, its), id)| {
            (epoch.attempt, its) == (master, attempt)
                && world.env.oracle.published.contains(&(epoch, id))
        })
    };
    while !is_there(world) {
        let sim_event = world.next()?.expect("a job whose input never ends runs on");
        world.perform(sim_event);
    }
    Ok(())
}
