use std::fs;

use tokio::net::TcpSocket;
use yarnflow_testbed::{Testbed, unique_name};
use yarnflow_tests::{Launch, hdfs_lines};

use crate::commands::support::{command, job_on_yarn, objects};

#[test]
#[ignore = "needs the testbed"]
fn a_file_alone_takes_a_job_to_yarn_and_its_hadoop_settings_to_the_workers() {
    let bed = Testbed::from_env();
    let (name, output) = (unique_name("from-a-file"), bed.hdfs().unique_path("from-a-file"));
    let directory = tempfile::tempdir().unwrap();
    let text = format!(
        "execution.target: yarn-per-job\n\
         env: {{hadoop.conf.dir: {}, java.opts.all: -Xss1m}}\n\
         jobmanager: {{bind-host: localhost, rpc: {{address: localhost, port: 6123}}}}\n\
         taskmanager.heap.size: 256m\n\
         pipeline.name: {name}\n\
         yarn.application.queue: etl\n\
         flink.hadoop.dfs.replication: 2\n",
        bed.conf_dir().display()
    );
    fs::write(directory.path().join("config.yaml"), text).unwrap();

    let run = Launch::example("wordcount").env("FLINK_CONF_DIR", directory.path());
    let run = run.args(["--output", &bed.hdfs().url(&output)]).run().succeeded();

    let application = bed.yarn().application(run.application_id());
    // Hadoop 3.3 reports a queue's short name.
    let queue = application.queue.trim_start_matches("root.");
    assert_eq!((application.name, queue), (name, "etl"));
    assert_eq!(run.stderr().matches("warning: ").count(), 1, "{}", run.stderr());
    assert!(hdfs_lines(&bed, &output).contains(&"job\t2".to_owned()));
    let files = bed.hdfs().files_under(&output);
    assert!(files.iter().any(|file| file.length > 0 && file.replication == 2), "{files:?}");
}

#[test]
#[ignore = "needs the testbed"]
fn a_proxy_in_the_environment_carries_no_cluster_traffic() {
    // Bound, so that nobody else gets the port, and closed, as it does not listen.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let proxy = format!("http://{}", closed.local_addr().unwrap());
    let variables = ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
    let behind_proxy = |launch: Launch| {
        let launch = launch.env("no_proxy", "").env("NO_PROXY", "");
        variables.iter().fold(launch, |launch, name| launch.env(name, &proxy))
    };
    let bed = Testbed::from_env();
    let mut job = behind_proxy(job_on_yarn(&bed, "endless")).option("-d");
    for (role, name) in
        ["master", "taskmanager"].into_iter().flat_map(|r| variables.map(|v| (r, v)))
    {
        job = job.set(&format!("containerized.{role}.env.{name}"), &proxy);
    }
    let run = job.run().succeeded();
    let id = run.application_id();

    yarnflow_testbed::wait_for("the job to run", || {
        (objects(behind_proxy(command(&bed, "status", &id)))[0]["status"] == "RUNNING")
            .then_some(())
    });
    let savepoints = bed.hdfs().unique_path("behind-a-proxy");
    let stop = command(&bed, "stop", &id).option("-p").option(bed.hdfs().url(&savepoints));
    behind_proxy(stop).run().succeeded();
    assert_eq!(bed.hdfs().list(&savepoints).len(), 1);
}
