//! The same promises across workers on YARN, with files and checkpoints on HDFS.

use yarnflow_testbed::{Signal, Testbed};
use yarnflow_tests::{Launch, Run, assert_ledger_is_exact, assert_ledger_so_far, hdfs_lines};

use crate::streaming::examples::{events, sliding, text};
use crate::streaming::savepoints::WHOLE;
use crate::streaming::site::{CHECKPOINTS, INTERVAL, savepoint_of, wait_while_running};

/// A test's directory on HDFS.
struct Place {
    bed: Testbed,
    root: String,
}

impl Place {
    fn new() -> Self {
        let bed = Testbed::from_env();
        Self { root: bed.hdfs().unique_path("streaming"), bed }
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    fn url(&self, name: &str) -> String {
        format!("hdfs://{}", self.path(name))
    }

    fn on_workers(&self, job: Launch, workers: u32) -> Launch {
        job.on_yarn(&self.bed)
            .option(format!("-p{workers}"))
            .set("taskmanager.memory.process.size", "512m")
            .set(INTERVAL, "500ms")
            .set(CHECKPOINTS, self.url("checkpoints"))
    }

    fn output(&self) -> Vec<String> {
        hdfs_lines(&self.bed, &self.path("out"))
    }

    fn wait_for_more_than(&self, job: &Run, lines: usize) -> usize {
        wait_while_running(job, "more lines", || Some(self.output().len()).filter(|n| *n > lines))
    }

    fn command(&self, verb: &str) -> Launch {
        Launch::yarnflow(verb).using(&self.bed)
    }

    /// Stops `job` at a savepoint, and moves that to `moved`.
    fn stop_and_move(&self, job: Run) {
        let stop = self.command("stop").args(["-p", &self.url("savepoints")]);
        let savepoint = savepoint_of(stop.arg(job.application_id()).run());
        job.wait().succeeded();
        let path = &savepoint[savepoint.find(&self.root).unwrap()..];
        self.bed.hdfs().rename(path, &self.path("moved"));
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.bed.hdfs().remove(&self.root);
        }
    }
}

#[test]
#[ignore = "needs the testbed"]
fn ledger_is_exact_after_a_killed_worker_a_stop_at_2_and_a_resume_at_3() {
    const COUNT: u64 = 60_000;
    let place = Place::new();
    let ledger = |workers, rate: &str| {
        let job = place.on_workers(Launch::example("ledger"), workers);
        job.args(["--count", &COUNT.to_string(), "--rate", rate, "--output", &place.url("out")])
    };
    let running = ledger(2, "200").spawn();
    let application = running.application_id();
    place.wait_for_more_than(&running, 1000);

    let processes = place.bed.processes(&application);
    processes.iter().find(|p| p.name() == "taskexecutor").unwrap().signal(Signal::KILL);
    wait_while_running(&running, "another worker", || {
        place.bed.containers(&application).get(3).map(drop)
    });
    let refused = place.command("stop").arg(&application).run();
    refused.failed_saying(&["execution.checkpointing.savepoint-dir"]);
    // The restore may commit once more, and then the new attempt does.
    place.wait_for_more_than(&running, place.output().len() + 400);

    place.stop_and_move(running);
    assert!((assert_ledger_so_far(&place.output()).len() as u64) < COUNT);
    let resumed = ledger(3, "30000").option("-s").option(place.url("moved")).run().succeeded();
    assert_ledger_is_exact(&place.output(), COUNT);
    let files = place.bed.hdfs().files_under(&place.path("out"));
    assert!(files.iter().all(|file| !file.name().starts_with('.')), "{files:?}");

    place.command("stop").arg(resumed.application_id()).run().succeeded();
    place.command("savepoint").args(["-d", &place.url("moved")]).run().succeeded();
    assert!(!place.bed.hdfs().exists(&place.path("moved")));
}

#[test]
#[ignore = "needs the testbed"]
fn every_kind_of_state_goes_from_2_workers_to_3_with_a_new_map_and_a_new_field() {
    let place = Place::new();
    let job = |workers| {
        place.on_workers(Launch::test_job("every-kind-of-state"), workers).arg(place.url("out"))
    };
    let running = job(2).arg("--pause").spawn();
    wait_while_running(&running, "the first half", || {
        place.output().iter().any(|line| line.starts_with("total 39 ")).then_some(())
    });
    place.stop_and_move(running);
    let later = job(3).option("-s").option(place.url("moved")).arg("--change=add-map-and-field");
    later.run().succeeded();
    assert_eq!(place.output(), *WHOLE);
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs the testbed"]
    fn windows_reads_twenty_files_on_two_workers() {
        let (place, events) = (Place::new(), events());
        for (number, part) in events.chunks(events.len() / 20).enumerate() {
            place.bed.hdfs().put(&place.path(&format!("in/{number:02}")), text(part));
        }
        let job = place.on_workers(Launch::example("windows"), 2);
        let job = job.args(["--input", &place.url("in"), "--output", &place.url("out")]);
        job.args(["--size=10s", "--slide=3s", "--disorder=2s"]).run().succeeded();
        assert_eq!(place.output(), sliding(&events, 10_000, 3000));
    }
}
