//! Deployments that must fail, clearly and with nothing left behind.

use yarnflow_core::{Config, describe};
use yarnflow_hadoop::Configuration;
use yarnflow_testbed::{NO_SUCH_QUEUE, Testbed};
use yarnflow_yarn::{Error, YarnClusterDescriptor};

use crate::fixture::Job;

#[track_caller]
fn assert_mentions(error: &Error, parts: &[&str]) {
    let message = describe(error);
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn assert_only_shared_is_left(job: &Job<'_>) {
    let (hdfs, checkpoints) = (job.bed.hdfs(), format!("{}/checkpoints-{}", job.root(), job.user));
    let mut left = Vec::from_iter(hdfs.list(&job.root()).into_iter().map(|file| file.path));
    left.retain(|path| *path != checkpoints || !hdfs.list(path).is_empty());
    assert_eq!(left, [job.shared()]);
}

#[tokio::test]
async fn an_incomplete_site_is_refused_with_the_directory_and_the_key() {
    let directory = tempfile::tempdir().unwrap();
    let mut site = Configuration::from_directories(&[directory.path().to_owned()]).unwrap();
    for (missing, value) in [
        ("yarn.resourcemanager.hostname", "rm.invalid"),
        ("fs.defaultFS", "file:///"),
        ("fs.defaultFS", "hdfs://namenode.invalid"),
    ] {
        let error =
            YarnClusterDescriptor::new(Config::default(), site.clone(), "u".into()).unwrap_err();
        assert_mentions(&error, &[missing, directory.path().to_str().unwrap()]);
        site.set(missing, value);
    }
    let mut config = Config::default();
    YarnClusterDescriptor::new(config.clone(), site.clone(), "u".into()).unwrap();
    config.set("yarn.staging-directory", "/tmp").unwrap();
    let error = YarnClusterDescriptor::new(config, site, "u".into()).unwrap_err();
    assert_mentions(&error, &["yarn.staging-directory", "rm.invalid:8032"]);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn an_oversized_worker_is_refused_before_any_upload() {
    let bed = Testbed::from_env();
    let mut job = Job::new(&bed);
    job.set("taskmanager.memory.process.size", "500g");
    assert_mentions(&job.deploy().await.unwrap_err(), &["512000 MB", "8192 MB"]);
    assert!(!bed.hdfs().exists(&job.root()));
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn an_unknown_queue_is_refused_with_the_known_ones() {
    let bed = Testbed::from_env();
    let mut job = Job::new(&bed);
    job.set("yarn.application.queue", NO_SUCH_QUEUE);
    assert_mentions(&job.deploy().await.unwrap_err(), &["nope", "root.default, root.etl"]);
    assert_only_shared_is_left(&job);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn an_unknown_node_label_is_refused_in_yarns_words() {
    let bed = Testbed::from_env();
    let mut job = Job::new(&bed);
    job.set("yarn.application.node-label", "gpu");
    let error = job.deploy().await.unwrap_err();
    assert!(matches!(&error, Error::Rejected { queues, .. } if queues.is_empty()), "{error}");
    assert_mentions(&error, &["label"]);
    assert_only_shared_is_left(&job);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn an_executable_that_is_rebuilt_meanwhile_is_not_shared() {
    let bed = Testbed::from_env();
    let job = Job::new(&bed);
    let descriptor = job.descriptor();
    let cluster = descriptor.prepare(job.files()).await.unwrap();
    let application = cluster.application().clone();
    job.write("master", "rebuilt");
    let error = descriptor.upload(cluster, &|_| {}).await.unwrap_err();
    assert!(matches!(error, Error::Changed(_)), "{error}");
    application.abort("Its upload failed.").await.unwrap();
    assert_only_shared_is_left(&job);
    assert!(bed.hdfs().list(&job.shared()).is_empty());
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn directories_that_are_not_the_users_alone_are_refused() {
    let bed = Testbed::from_env();
    let (job, hdfs) = (Job::new(&bed), bed.hdfs());
    hdfs.create_dir(&job.shared());
    assert_mentions(&job.deploy().await.unwrap_err(), &["yarn.staging-directory", "denied"]);
    hdfs.set_permission(&job.root(), 0o777);
    hdfs.set_permission(&job.shared(), 0o777);
    assert_mentions(&job.deploy().await.unwrap_err(), &[&job.shared(), "open to other users"]);
    assert_only_shared_is_left(&job);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn users_share_a_staging_directory_once_it_is_set_up_as_the_refusal_says() {
    let bed = Testbed::from_env();
    let [mut first, mut second] = [(); 2].map(|()| Job::new(&bed));
    let (directory, root) = (bed.hdfs().url(&first.remote("")), first.remote(".yarnflow"));
    first.set("yarn.staging-directory", &directory);
    second.set("yarn.staging-directory", &directory);
    let (application, _) = first.deploy().await.unwrap();
    assert_mentions(&second.deploy().await.unwrap_err(), &["mode 1777"]);

    bed.hdfs().set_owner(&root, bed.user());
    bed.hdfs().set_permission(&root, 0o1777);
    second.deploy().await.unwrap().0.abort("").await.unwrap();
    application.abort("").await.unwrap();
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_site_in_which_the_master_would_find_no_scheduler_is_refused() {
    let bed = Testbed::from_env();
    let (job, empty) = (Job::new(&bed), tempfile::tempdir().unwrap());
    let whole = Configuration::from_directories(&[bed.conf_dir()]).unwrap();
    let mut site = Configuration::from_directories(&[empty.path().to_owned()]).unwrap();
    for key in ["fs.defaultFS", "yarn.resourcemanager.address"] {
        site.set(key, whole.require(key).unwrap());
    }
    let descriptor =
        YarnClusterDescriptor::new(Config::default(), site, job.user.clone().into()).unwrap();
    let Err(error) = descriptor.prepare(job.files()).await else { panic!("it was prepared") };
    assert_mentions(&error, &["yarn.resourcemanager.scheduler.address"]);
}
