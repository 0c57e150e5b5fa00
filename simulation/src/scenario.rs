//! What a seed decides before the job starts.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use yarnflow_core::graph::{Edge, Partitioning, SlotLayout, VertexId};
use yarnflow_core::{Config, JobGraph};

use crate::fault::Fault;

/// Timeouts that are short enough for a pause or a partition to outlast them.
const SHORT_TIMEOUTS: &str = "heartbeat.interval=1s heartbeat.timeout=4s pekko.ask.timeout=2s
    slot.request.timeout=15s slot.idle.timeout=3s taskmanager.slot.timeout=3s
    taskmanager.registration.timeout=12s resourcemanager.taskmanager-registration.timeout=8s
    resourcemanager.taskmanager-timeout=3s task.cancellation.timeout=3s
    execution.checkpointing.timeout=6s restart-strategy.exponential-delay.max-backoff=2s";

/// What the job is up against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Weather {
    /// Any fault, for a while. The job may restart as often as it has to.
    Storm,
    /// One fault that never ends. The job has default timeouts, and one restart to spend.
    LastingFault,
    /// Preemptions, decommissions and a broken node. The job has no restart to spend.
    Preemption,
    /// YARN never grants the last worker, so the job has to fail.
    Starvation,
    /// Only the faults that the caller injects.
    Fair,
}

/// The chance, in percent, of each small fault at each of its occasions.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Odds {
    pub(crate) drop: u8,
    pub(crate) repeat: u8,
    pub(crate) delay: u8,
    pub(crate) grant_late: u8,
    pub(crate) grant_twice: u8,
    pub(crate) fail_launch: u8,
    pub(crate) slow_storage: u8,
    /// A large fault comes at a delicate moment: in a deployment, a publication or a takeover.
    pub(crate) ambush: u8,
}

pub(crate) struct Scenario {
    pub(crate) weather: Weather,
    pub(crate) graph: Arc<JobGraph>,
    pub(crate) config: Config,
    settings: String,
    /// How many workers the job fills.
    pub(crate) workers: u32,
    /// How many records each task has to read.
    pub(crate) records: u32,
    pub(crate) hosts: u32,
    /// How many failed attempts would end the application.
    pub(crate) attempt_limit: u32,
    /// Whether host 0 fails every launch of a worker. YARN prefers it, since it is always empty.
    pub(crate) broken_host: bool,
    /// Whether a new process gets the port of a dead one.
    pub(crate) reuses_ports: bool,
    /// Whether the input lasts until the job has given back all that it does not need.
    pub(crate) audited: bool,
    /// For how long faults begin.
    pub(crate) storm: Duration,
    pub(crate) odds: Odds,
    /// The large faults that may come, and how many do, not counting ambushes.
    pub(crate) faults: Vec<Fault>,
    pub(crate) strikes: u32,
}

impl Scenario {
    /// Each seed has only some kinds of fault, so that none always hides what another would show.
    pub(crate) fn random(random: &mut Rng) -> Self {
        let parallelisms = [random.u32(1..=2), random.u32(1..=4)];
        let slots = random.u32(1..=3);
        let fair = |random: &mut Rng, settings: &str| Self {
            records: random.u32(2..16),
            reuses_ports: random.bool(),
            attempt_limit: random.u32(2..=4),
            ..Self::fair(parallelisms, slots, settings)
        };
        match random.u8(..20) {
            0 => {
                let settings = format!("{SHORT_TIMEOUTS} restart-strategy=fixed-delay");
                Self { weather: Weather::Starvation, ..fair(random, &settings) }
            }
            1 | 2 => Self {
                weather: Weather::Preemption,
                broken_host: true,
                audited: true,
                storm: Duration::from_secs(20),
                faults: vec![Fault::Preempt, Fault::Decommission],
                strikes: 5,
                ..fair(
                    random,
                    "restart-strategy=fixed-delay restart-strategy.fixed-delay.attempts=0",
                )
            },
            4 | 5 => Self {
                weather: Weather::LastingFault,
                audited: true,
                storm: Duration::from_millis(random.u64(10_000..15_000)),
                faults: Vec::from_iter(random.choice(Fault::LASTING)),
                ..fair(random, "restart-strategy=fixed-delay")
            },
            roll => {
                let settings = format!(
                    "{} execution.checkpointing.interval={}s execution.checkpointing.num-retained={} \
                     execution.checkpointing.tolerable-failed-checkpoints={}",
                    if roll == 3 { "" } else { SHORT_TIMEOUTS },
                    random.u8(1..=3),
                    random.u8(1..=2),
                    random.u8(..=2),
                );
                let mut up_to = |most| if random.bool() { random.u8(1..=most) } else { 0 };
                let odds = Odds {
                    drop: up_to(20),
                    repeat: up_to(20),
                    delay: up_to(20),
                    grant_late: up_to(60),
                    grant_twice: up_to(60),
                    fail_launch: up_to(30),
                    slow_storage: up_to(40),
                    ambush: up_to(60),
                };
                Self {
                    weather: Weather::Storm,
                    broken_host: random.u8(..8) == 0,
                    audited: random.bool(),
                    storm: Duration::from_secs(random.u64(5..30)),
                    odds,
                    faults: Fault::PASSING.into_iter().filter(|_| random.u8(..3) == 0).collect(),
                    strikes: random.u32(1..8),
                    ..fair(random, &settings)
                }
            }
        }
    }

    /// A job of two vertices, on workers with so many `slots`. `settings` are `key=value` words.
    pub(crate) fn fair(parallelisms: [u32; 2], slots: u32, settings: &str) -> Self {
        let settings = format!(
            "taskmanager.numberOfTaskSlots={slots} execution.checkpointing.interval=2s {settings}"
        );
        let mut config = Config::default();
        for (key, value) in settings.split_whitespace().filter_map(|pair| pair.split_once('=')) {
            config.set(key, value).expect("the settings are valid");
        }
        let shuffle = Edge { from: VertexId(0), to: VertexId(1), partitioning: Partitioning::Hash };
        let (key_groups, edges) = (parallelisms[1].max(128), vec![shuffle]);
        let graph = Arc::new(JobGraph { key_groups, edges, ..JobGraph::stand_in(&parallelisms) });
        let workers = SlotLayout::of(&graph).slots().div_ceil(slots);
        Self {
            weather: Weather::Fair,
            graph,
            config,
            settings,
            workers,
            records: 1,
            hosts: workers.max(3),
            attempt_limit: 2,
            broken_host: false,
            reuses_ports: false,
            audited: false,
            storm: Duration::ZERO,
            odds: Odds::default(),
            faults: Vec::new(),
            strikes: 0,
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { weather, storm, faults, odds, workers, records, .. } = self;
        let tasks = self.graph.tasks().count();
        writeln!(f, "{tasks} tasks of {records} records each, on {workers} worker(s)")?;
        writeln!(f, "{}", Vec::from_iter(self.settings.split_whitespace()).join(" "))?;
        write!(f, "{weather:?} for {storm:?}: {faults:?}, {odds:?}")
    }
}
