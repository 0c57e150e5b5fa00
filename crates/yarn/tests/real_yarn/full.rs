//! Faults that need a cluster of their own.

use yarnflow_testbed::{Options, Signal};
use yarnflow_yarn::FinalStatus;

use crate::fixture::Job;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn a_master_keeps_its_workers_through_restarts_of_the_resource_manager() {
    let bed = Options::default().start_temporary().unwrap();
    let restart = || {
        let started = || bed.yarn().get("info")["clusterInfo"]["startedOn"].clone();
        let before = started();
        bed.stop_daemon("rm").unwrap();
        bed.start_daemon("rm").unwrap();
        assert_ne!(started(), before);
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
