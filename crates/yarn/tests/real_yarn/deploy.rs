//! What reaches HDFS, YARN and the containers.

use std::fs;
use std::process::Command;

use parking_lot::Mutex;
use yarnflow_testbed::{PLACED_IN_ETL, Testbed};
use yarnflow_yarn::{ApplicationState, UploadProgress, YarnApplication};

use crate::fixture::{Job, SLEEP};

const AWKWARD: &str = "$HOME `id` $(id) \"'\\ {{PWD}} <LOG_DIR><CPS> %41 !* é\nline";

async fn deploy_watching(job: &Job<'_>) -> (YarnApplication, UploadProgress) {
    let (descriptor, progress) = (job.descriptor(), Mutex::default());
    let cluster = descriptor.prepare(job.files()).await.unwrap();
    let application = cluster.application().clone();
    let cluster = descriptor.upload(cluster, &|latest| *progress.lock() = latest).await.unwrap();
    descriptor.deploy_job_cluster(cluster).await.unwrap();
    (application, progress.into_inner())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn staging_is_private_and_goes_with_an_abort() {
    let bed = Testbed::from_env();
    let mut job = Job::new(&bed);
    job.set("yarn.file-replication", "2");
    let (application, _) = job.deploy().await.unwrap();

    let (hdfs, staging) = (bed.hdfs(), format!("{}/{}", job.root(), application.id()));
    assert_eq!(hdfs.status(&staging).unwrap().permission, 0o700);
    let mut files = hdfs.list(&staging);
    assert_eq!(hdfs.status(&format!("{staging}/job")).unwrap().permission, 0o700);
    files.retain(|file| !file.name().starts_with("uses-") && !file.is_dir);
    let names: Vec<_> = files.iter().map(|file| file.name()).collect();
    assert_eq!(names, [".yarnflow-secret", "config.json", "hadoop.json", "job.graph"]);
    for file in &files {
        assert_eq!((file.permission, file.replication, &file.owner), (0o600, 2, &job.user));
    }
    let secret = job.descriptor().application(application.id()).read_secret().await.unwrap();
    let stored = hdfs.read(&format!("{staging}/.yarnflow-secret"));
    assert!(!String::from_utf8_lossy(&stored).contains(&secret.expose()));

    let (ended, aborted) =
        tokio::join!(application.wait_for(|_| false), application.abort("Enough."));
    let (report, ()) = (ended.unwrap(), aborted.unwrap());
    assert_eq!(report.state, ApplicationState::Killed);
    assert!(report.diagnostics.contains("Enough."), "{}", report.diagnostics);
    assert!(!hdfs.exists(&staging));
    application.abort("Again.").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn a_sweep_and_a_submission_that_overlap_leave_the_job_its_executable() {
    let bed = Testbed::from_env();
    let mut job = Job::new(&bed);
    job.set("yarnflow.gc.min-age", "0s");
    let (hdfs, sweeper) = (bed.hdfs(), job.descriptor());
    job.deploy().await.unwrap().0.abort("Done.").await.unwrap();
    let [executable] = &sweeper.leftovers().await.unwrap()[..] else { panic!("one is unused") };

    // The submission comes between the survey and the removal.
    let (reusing, uploaded) = deploy_watching(&job).await;
    assert!(uploaded.total == 0 && !sweeper.remove(executable).await.unwrap());
    job.process(&reusing, "_01_000001");
    reusing.abort("Done.").await.unwrap();

    // It comes after the sweep has found no user, and the file goes while it starts.
    hdfs.put(&format!("{}/.doomed-{}", job.shared(), executable.path.name()), "");
    let (late, uploaded) = deploy_watching(&job).await;
    assert_eq!(uploaded.total, SLEEP.len() as u64);
    hdfs.remove(executable.path.path());
    job.process(&late, "_01_000001");

    let [notice] = &sweeper.leftovers().await.unwrap()[..] else { panic!("the notice is left") };
    assert!(sweeper.remove(notice).await.unwrap() && hdfs.list(&job.shared()).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn simultaneous_and_later_submissions_share_one_upload() {
    let bed = Testbed::from_env();
    let job = Job::new(&bed);
    let ((first, sent), (second, also_sent)) =
        tokio::join!(deploy_watching(&job), deploy_watching(&job));
    let whole = UploadProgress { sent: SLEEP.len() as u64, total: SLEEP.len() as u64 };
    assert_eq!([sent, also_sent], [whole; 2], "both should have raced to publish");
    for application in [first, second] {
        job.process(&application, "_000001");
        application.abort("").await.unwrap();
    }
    assert_eq!(deploy_watching(&job).await.1, UploadProgress::default());
    assert_eq!(bed.hdfs().list(&job.shared()).len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn the_submission_carries_the_settings_and_reports_the_queue_granted() {
    let bed = Testbed::from_env();
    let by_rule = Some(("nope", PLACED_IN_ETL)).filter(|_| !bed.has_fair_scheduler());
    for (queue, name) in [("etl", AWKWARD), ("root.etl", "plain")].into_iter().chain(by_rule) {
        let mut job = Job::new(&bed);
        job.set("yarn.application.queue", queue);
        job.set("yarn.application.name", name);
        job.set("yarn.application.type", "Other");
        job.set("yarn.tags", "one, ,two");
        let (_, mut report) = job.deploy().await.unwrap();
        report.tags.sort();
        assert!(report.queue.ends_with("etl"), "{}", report.queue);
        assert_eq!((report.name.as_str(), report.application_type.as_str()), (name, "Other"));
        assert_eq!(report.tags, ["one", "two"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn files_and_variables_reach_both_roles_byte_for_byte() {
    let bed = Testbed::from_env();
    let (mut job, hdfs) = (Job::new(&bed), bed.hdfs());
    job.write(&format!("conf/{AWKWARD}/{AWKWARD}"), "awkward");
    job.write("conf/plain", "plain");
    job.write("packed/inner", "packed");
    let tar = ["-czf", &job.local("my $data.tgz"), "-C", &job.local("packed"), "inner"];
    assert!(Command::new("tar").args(tar).status().unwrap().success());
    hdfs.put(&job.remote("lib/sub/a b%41.so"), "provided");
    hdfs.put(&job.remote("in-place"), "remote");

    let files = format!("{};hdfs://{}", job.local("conf"), job.remote("in-place"));
    job.set("yarn.ship-files", &files);
    job.set("yarn.ship-archives", &job.local("my $data.tgz"));
    job.set("yarn.provided.lib.dirs", &hdfs.url(&job.remote("lib")));
    job.set("yarn.staging-directory", &hdfs.url(&job.remote("$staging {{x}} %41")));
    job.set("containerized.master.env.VALUE", &format!("master{AWKWARD}"));
    job.set("containerized.taskmanager.env.VALUE", &format!("worker{AWKWARD}"));
    job.set(
        "yarn.container-start-command-template",
        "OWN='$1 }}' %java% %class% %args% %redirects%",
    );

    let (application, mut master) = job.start().await;
    let (worker, _) = master.worker(1).await;
    for (role, process) in
        [("master", &master.process), ("worker", &job.process(&application, &worker.0))]
    {
        assert_eq!(process.environment["VALUE"], format!("{role}{AWKWARD}"));
        assert_eq!(process.environment["OWN"], "$1 }}");
        for (name, contents) in [
            (format!("conf/{AWKWARD}/{AWKWARD}").as_str(), "awkward"),
            ("conf/plain", "plain"),
            ("my $data.tgz/inner", "packed"),
            ("lib/sub/a b%41.so", "provided"),
            ("in-place", "remote"),
        ] {
            let path = process.directory().unwrap().join(name);
            assert_eq!(fs::read_to_string(path).unwrap(), contents, "{role}: {name}");
        }
    }
    assert_eq!(
        hdfs.files_under(&format!("{}/ship", application.staging_directory().path())).len(),
        3
    );
    assert!(!bed.logs(application.id()).contains("`id`"), "a value is in the logs");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn a_master_that_cannot_start_leaves_the_cause_and_its_host() {
    let bed = Testbed::from_env();
    let job = Job::new(&bed);
    job.write("master", "#!/no/such/loader\n");
    let (application, _) = job.deploy().await.unwrap();
    let report = application.wait_for(|_| false).await.unwrap();
    assert_eq!(report.state, ApplicationState::Failed);
    let host = format!("entrypoint on host {}", bed.containers(application.id())[0].host);
    for part in ["/entrypoint: ", &host] {
        assert!(report.diagnostics.contains(part), "{}", report.diagnostics);
    }
}
