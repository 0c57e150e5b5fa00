//! Faults that need a cluster of their own.

use yarnflow_testbed::{Options, Signal, wait_for};
use yarnflow_yarn::FinalStatus;

use crate::fixture::Job;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn a_master_keeps_its_workers_through_restarts_of_the_resource_manager() {
    let bed = Options::default().start_temporary().unwrap();
    let restart = || {
        let starts = || bed.daemon_log("rm").matches("Transitioned to active state").count();
        let before = starts();
        bed.stop_daemon("rm").unwrap();
        bed.start_daemon("rm").unwrap();
        wait_for("the ResourceManager to return", || (starts() > before).then_some(()));
    };
    let job = Job::new(&bed);
    let (application, mut master) = job.start().await;
    let (old, _) = master.worker(1).await;
    let process = job.process(&application, &old.0);

    restart();
    let (new, _) = master.worker(2).await;
    job.process(&application, &new.0);
    process.signal(Signal::KILL);
    assert_eq!(master.exit_of(&old).await.code, Some(137));

    restart();
    master.registration.unregister(FinalStatus::Succeeded, "").await.unwrap();
    assert_eq!(application.wait_for(|_| false).await.unwrap().final_status, FinalStatus::Succeeded);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn yarn_applies_the_priority_the_masters_cores_and_both_access_lists() {
    let calculator = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
    let settings = [
        ("yarn.acl.enable", "true"),
        ("yarn.admin.acl", " "),
        ("yarn.scheduler.capacity.root.acl_administer_queue", " "),
        ("yarn.scheduler.capacity.resource-calculator", calculator),
        ("yarn.cluster.max-application-priority", "10"),
    ];
    let settings = settings.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let bed = Options { settings, nodes: 1, ..Options::default() }.start_temporary().unwrap();
    let [mut job, viewer, killer, stranger] = [(); 4].map(|()| Job::new(&bed));
    job.set("yarn.application.priority", "7");
    job.set("yarn.appmaster.vcores", "3");
    job.set("yarn.view.acls", &viewer.user);
    job.set("yarn.modify.acls", &killer.user);
    let (application, _) = job.deploy().await.unwrap();
    job.process(&application, "_000001");
    let report =
        &bed.yarn().get(&format!("apps/{}?user.name={}", application.id(), job.user))["app"];
    assert_eq!([&report["priority"], &report["allocatedVCores"]], [7, 3]);

    let seen_by = |user: &Job<'_>| user.descriptor().application(application.id());
    seen_by(&viewer).kill("Not mine to kill.").await.unwrap_err();
    seen_by(&killer).kill("Enough.").await.unwrap();
    assert!(seen_by(&viewer).report().await.unwrap().diagnostics.contains("Enough."));
    assert!(!seen_by(&stranger).report().await.unwrap().diagnostics.contains("Enough."));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn a_worker_over_its_memory_is_reported_with_usage_and_limit() {
    // Otherwise a NodeManager leaves both limits to cgroups, even where it has none.
    let settings = vec![("yarn.nodemanager.resource.memory.enforced".into(), "false".into())];
    let bed = Options { nodes: 1, settings, ..Options::default() }.start_temporary().unwrap();
    let job = Job::new(&bed);
    // `dd` maps its buffer and waits for input, so this passes only the virtual limit.
    job.write("worker", "#!/bin/sh\nsleep 600 | dd bs=3G of=/dev/null\n");
    let (_, mut master) = job.start().await;
    let (worker, _) = master.worker(1).await;
    let exit = master.exit_of(&worker).await;
    assert_eq!(exit.code, Some(-103));
    for part in ["Current usage", "of 2.1 GB virtual", "taskmanager.memory.process.size"] {
        assert!(exit.diagnostics.contains(part), "{}", exit.diagnostics);
    }
}
