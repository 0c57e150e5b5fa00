//! Random faults, one after another, for a job whose output must stay exact.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use yarnflow_testbed::{Pair, Process, Signal, Testbed, wait_for};

use crate::Streaming;

/// The job's settings: it never gives up, and notices a frozen worker soon.
const SETTINGS: [(&str, &str); 6] = [
    ("execution.checkpointing.interval", "1s"),
    ("execution.checkpointing.timeout", "20s"),
    ("heartbeat.interval", "1s"),
    ("heartbeat.timeout", "6s"),
    ("yarn.application-attempt-failures-validity-interval", "5000"),
    ("yarnflow.start-worker.max-attempts", "1000"),
];

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillWorker,
    KillAllWorkers,
    /// Thawed after a time that may or may not pass the heartbeat timeout.
    FreezeWorker,
    KillMaster,
    KillMasterAndWorker,
    /// Thawed after such a time too.
    FreezeMaster,
    /// Never thawed, so that YARN replaces it.
    HangMaster,
    FailOver(Pair),
    RestartNodeManager,
    RestartDataNode,
}

/// With their weights.
const OF_THE_JOB: [(Fault, usize); 6] = [
    (Fault::KillWorker, 9),
    (Fault::KillAllWorkers, 2),
    (Fault::FreezeWorker, 6),
    (Fault::KillMaster, 9),
    (Fault::KillMasterAndWorker, 3),
    (Fault::FreezeMaster, 4),
];
const OF_THE_CLUSTER: [(Fault, usize); 5] = [
    (Fault::HangMaster, 1),
    (Fault::FailOver(Pair::ResourceManagers), 2),
    (Fault::FailOver(Pair::NameNodes), 2),
    (Fault::RestartNodeManager, 1),
    (Fault::RestartDataNode, 1),
];

/// Runs `ledger` through `faults` faults, and asserts that its output is exact and nothing is left.
///
/// The seed decides the faults and the pauses. What they hit in the job depends on timing too.
/// Daemons are killed only on an HA cluster, which the caller must have to itself.
pub fn chaos(bed: &Testbed, seed: u64, faults: usize) {
    let of_the_cluster = OF_THE_CLUSTER.iter().filter(|_| bed.is_ha());
    let weighted = OF_THE_JOB.iter().chain(of_the_cluster);
    let lots: Vec<_> = weighted.flat_map(|&(fault, weight)| vec![fault; weight]).collect();
    let (job, start) = (Streaming::start(bed, &SETTINGS), Instant::now());
    let mut chaos = Chaos { bed, job: &job, random: Rng::with_seed(seed) };
    for number in 1..=faults {
        let fault = lots[chaos.random.usize(..lots.len())];
        println!("{:>5} s  fault {number}: {fault:?}", start.elapsed().as_secs());
        chaos.inflict(fault);
        // Otherwise the next fault hits the recovery from this one.
        if chaos.random.u8(..3) > 0 {
            job.await_checkpoints(1);
        }
        chaos.pause(1000);
    }
    job.await_checkpoints(3);
    let checkpoints = job.checkpoints();
    job.stop_and_assert_exact();
    println!(
        "{faults} faults, {checkpoints} checkpoints: the output is exact, and nothing is left"
    );
}

struct Chaos<'a> {
    bed: &'a Testbed,
    job: &'a Streaming,
    random: Rng,
}

impl Chaos<'_> {
    fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::KillWorker => drop(self.signal_worker(Signal::KILL)),
            Fault::KillAllWorkers => {
                self.signal_worker(Signal::KILL);
                for worker in self.job.processes("taskexecutor") {
                    worker.try_signal(Signal::KILL);
                }
            }
            Fault::FreezeWorker => {
                let worker = self.signal_worker(Signal::STOP);
                self.thaw_later(&worker);
            }
            Fault::KillMaster => drop(self.signal_master(Signal::KILL)),
            Fault::KillMasterAndWorker => {
                self.signal_worker(Signal::KILL);
                self.signal_master(Signal::KILL);
            }
            Fault::FreezeMaster => {
                let master = self.signal_master(Signal::STOP);
                self.thaw_later(&master);
            }
            Fault::HangMaster => self.job.await_exit(&self.signal_master(Signal::STOP)),
            Fault::FailOver(pair) => {
                let dead = self.bed.fail_over(pair).expect("the standby takes over");
                self.restart(dead);
            }
            Fault::RestartNodeManager => {
                let host = self.random.choice(self.bed.node_hosts()).expect("there are nodes");
                self.restart(&self.bed.node_manager(&host).expect("each has a NodeManager"));
            }
            Fault::RestartDataNode => self.restart("datanode"),
        }
    }

    /// Waits for a victim if there is none, so that every fault fires.
    fn signal_worker(&mut self, signal: Signal) -> Process {
        let lot = self.random.usize(..);
        wait_for("a worker", || {
            let workers = self.job.processes("taskexecutor");
            let victim = workers.get(lot.checked_rem(workers.len())?)?;
            victim.try_signal(signal).then(|| victim.clone())
        })
    }

    fn signal_master(&self, signal: Signal) -> Process {
        wait_for("a master", || Some(self.job.master()).filter(|it| it.try_signal(signal)))
    }

    /// YARN may have killed it meanwhile.
    fn thaw_later(&mut self, frozen: &Process) {
        self.pause(9000);
        frozen.try_signal(Signal::CONT);
    }

    fn restart(&self, daemon: &str) {
        self.bed.stop_daemon(daemon).expect("the daemon stops");
        self.bed.start_daemon(daemon).expect("the daemon starts");
    }

    fn pause(&mut self, at_most_millis: u64) {
        thread::sleep(Duration::from_millis(self.random.u64(..at_most_millis)));
    }
}
