//! A job stays inside its containers, or fails and says why.

use yarnflow_testbed::Testbed;
use yarnflow_tests::{Ended, Launch};

/// With restarts to spare, none of which may be used.
fn launch(job: &str, bed: &Testbed, memory: &str) -> Launch {
    Launch::test_job(job)
        .on_yarn(bed)
        .set("taskmanager.memory.process.size", memory)
        .set("restart-strategy.type", "fixed-delay")
        .set("restart-strategy.fixed-delay.attempts", 100)
}

#[track_caller]
fn assert_failed_at_once(run: Ended, bed: &Testbed, texts: &[&str]) -> String {
    let run = run.failed_saying(texts);
    let diagnostics = bed.yarn().wait_until_ended(run.application_id()).diagnostics;
    assert!(texts.iter().all(|text| diagnostics.contains(text)), "{diagnostics}");
    assert!(!bed.logs(run.application_id()).contains("Restarting the job"));
    diagnostics
}

/// The number that follows `text`.
fn number_after(message: &str, text: &str) -> u64 {
    message.split_once(text).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs the testbed"]
fn state_that_grows_without_end_fails_the_job_and_names_its_operator() {
    let bed = Testbed::from_env();
    let run = launch("hoard", &bed, "256m").run();
    let texts = ["operator `hoarder`", "of its 256 MB (`taskmanager.memory.process.size`)"];
    let message = assert_failed_at_once(run, &bed, &texts);
    let [used, state] = ["it uses ", "about "].map(|text| number_after(&message, text));
    assert!((used / 4..2 * used).contains(&state), "{message}");
}

mod full {
    use std::fs;

    use yarnflow_testbed::{Options, wait_for};
    use yarnflow_tests::hdfs_lines;

    use super::*;

    #[test]
    #[ignore = "needs the testbed"]
    fn sixteen_small_workers_shuffle_all_to_all_and_count_exactly() {
        const WORKERS: usize = 16;
        let settings = vec![("yarn.scheduler.minimum-allocation-mb".into(), "128".into())];
        let bed = Options { settings, ..Options::default() }.start_temporary().unwrap();
        let (hdfs, words) = (bed.hdfs(), (0..10_000).map(|n| format!("word{n}")));
        let root = hdfs.unique_path("wide");
        let text = Vec::from_iter(words.clone()).join("\n");
        // Each reader gets a file, and each file has words for every counter.
        (0..WORKERS).for_each(|file| hdfs.put(&format!("{root}/in/{file}"), &text));
        let [input, output] = ["in", "out"].map(|name| format!("{root}/{name}"));

        let run = Launch::example("wordcount")
            .on_yarn(&bed)
            .set("parallelism.default", WORKERS)
            .set("taskmanager.memory.process.size", "256m")
            .set("execution.checkpointing.interval", "1s")
            .args(["--input", &hdfs.url(&input), "--output", &hdfs.url(&output)])
            .run()
            .succeeded();

        let mut counts = Vec::from_iter(words.map(|word| format!("{word}\t{WORKERS}")));
        counts.sort();
        assert_eq!(hdfs_lines(&bed, &output), counts);
        assert_eq!(bed.containers(run.application_id()).len(), WORKERS + 1);
    }

    /// The checks share a cluster that grants small containers and looks at them often.
    #[test]
    #[ignore = "needs the testbed"]
    fn small_containers_pass_both_of_yarns_checks_until_the_job_wants_too_much() {
        let settings = [
            ("yarn.scheduler.minimum-allocation-mb", "128"),
            ("yarn.nodemanager.container-monitor.interval-ms", "1000"),
            // Otherwise the NodeManager leaves both checks to cgroups, even where it has none.
            ("yarn.nodemanager.resource.memory.enforced", "false"),
            ("yarn.nodemanager.pmem-check-enabled", "true"),
            ("yarn.nodemanager.vmem-check-enabled", "true"),
        ];
        let settings = settings.map(|(key, value)| (key.into(), value.into())).into();
        let bed = Options { nodes: 1, settings, ..Options::default() }.start_temporary().unwrap();
        blocked_buffers_stay_small_and_growing_state_is_named(&bed);
        a_leak_in_blocked_code_is_not_blamed_on_state(&bed);
        a_kill_by_yarn_is_reported_with_usage_and_limit(&bed);
    }

    fn blocked_buffers_stay_small_and_growing_state_is_named(bed: &Testbed) {
        let directory = tempfile::tempdir().unwrap();
        let gate = directory.path().join("gate");
        let run = launch("hoard", bed, "512m")
            .option("-p8")
            .set("taskmanager.numberOfTaskSlots", 4)
            .arg("--gate")
            .arg(&gate)
            .spawn();
        let id = run.application_id();
        wait_for("a long blockage", || bed.logs(&id).contains("blocked for 5 s").then_some(()));
        assert_eq!(bed.yarn().application(&id).allocated_mb, 256 + 2 * 512);
        assert_eq!(bed.containers(&id).len(), 3, "a container was killed and replaced");
        for process in bed.processes(&id) {
            let megabytes = process.rss_bytes().unwrap() >> 20;
            assert!(megabytes < 128, "{} holds {megabytes} MB", process.name());
        }
        fs::write(gate, "").unwrap();
        assert_failed_at_once(run.wait(), bed, &["operator `hoarder`", "of its 512 MB"]);
    }

    fn a_leak_in_blocked_code_is_not_blamed_on_state(bed: &Testbed) {
        let run = launch("leak", bed, "256m").run();
        assert_failed_at_once(run, bed, &["of its 256 MB", "hardly any of that is state"]);
    }

    /// This also shows that the checks which the others passed are in force.
    fn a_kill_by_yarn_is_reported_with_usage_and_limit(bed: &Testbed) {
        let run = Launch::test_job("reserve")
            .set("restart-strategy.type", "none")
            .on_yarn(bed)
            .set("taskmanager.memory.process.size", "256m")
            .run();
        run.failed_saying(&["Current usage: ", "of 537.6 MB virtual memory used"]);
    }
}
