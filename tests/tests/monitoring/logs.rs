//! Containers' logs.

use std::fs;

use yarnflow_testbed::{Testbed, wait_for};

use crate::monitoring::job::{Job, items, small};

const CAP: usize = 1 << 20;
const FLOOD: u64 = 20_000_000;

#[test]
#[ignore = "needs the testbed"]
fn a_flood_is_capped_and_the_panic_after_it_can_be_read_when_the_job_has_ended() {
    let (bed, scratch) = (Testbed::from_env(), tempfile::tempdir().unwrap());
    let fuse = scratch.path().join("fuse");
    let flood = small(&bed, "flood").set("restart-strategy.type", "none");
    let job = Job::start(&bed, flood.set("yarnflow.log.max-size", CAP).arg(&fuse));
    let flooded = wait_for("both streams to be flooded", || {
        let mut logs = items(&job.get_privately("logs")["logs"]).to_vec();
        logs.retain(|log| log["size"].as_u64() >= Some(FLOOD));
        (logs.len() == 2).then_some(logs)
    });
    let worker = bed.containers(&job.application).pop().unwrap();
    let on_disk = || worker.logs().into_values().collect::<String>();
    wait_for("the logs to be capped", || (on_disk().len() <= 2 * CAP).then_some(()));

    for log in flooded {
        let route = format!("logs/{}/{}", worker.id, log["name"].as_str().unwrap());
        let oldest = job.get_privately(&route)["offset"].as_u64().unwrap();
        assert!(oldest >= FLOOD - CAP as u64, "{route} starts at {oldest}");
        let end = job.get_privately(&format!("{route}?offset={}", FLOOD - 5000));
        assert!(end["text"].as_str().unwrap().contains(" 19999\n"), "{end}");
    }

    fs::write(fuse, "").unwrap();
    job.run.wait().failed_saying(&["the fuse has blown"]);
    let report = bed.yarn().wait_until_ended(&job.application);
    assert!(report.diagnostics.contains("the fuse has blown"), "{}", report.diagnostics);
    wait_for("the worker to end", || bed.processes(&job.application).is_empty().then_some(()));
    let kept = on_disk();
    assert!(kept.contains("panicked at") && kept.contains("the fuse has blown"));
    assert!(kept.len() <= 2 * CAP + 4096 && !kept.contains("error: "));
}
