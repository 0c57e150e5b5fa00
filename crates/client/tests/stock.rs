//! A service that links this crate alone runs a job of the stock binaries on real YARN.

use yarnflow_client::{Client, Job, Target};
use yarnflow_testbed::{Testbed, binary};

#[tokio::test]
#[ignore = "needs the testbed"]
async fn the_stock_entrypoint_runs_the_stock_wordcount() {
    let bed = Testbed::from_env();
    let (hdfs, root) = (bed.hdfs(), bed.hdfs().unique_path("stock"));
    hdfs.put(&format!("{root}/in"), "to be or\nnot to be\n");

    let client = Client::builder().hadoop_conf_dir(bed.conf_dir()).build().unwrap();
    let job = Job::named(binary("taskexecutor"), "wordcount")
        .args(["--input", &format!("hdfs://{root}/in"), "--output", &format!("hdfs://{root}/out")])
        .target(Target::YarnPerJob);
    let handle = client.deploy(job).await.unwrap();
    let result = handle.wait().await.unwrap();
    assert!(result.is_success(), "{result}");

    let files = hdfs.list(&format!("{root}/out"));
    let text = String::from_utf8(files.iter().flat_map(|file| hdfs.read(&file.path)).collect());
    let mut counts: Vec<_> = text.as_ref().unwrap().lines().collect();
    counts.sort_unstable();
    assert_eq!(counts, ["be\t2", "not\t1", "or\t1", "to\t2"]);
    let report = bed.yarn().wait_until_ended(handle.application_id().unwrap());
    assert_eq!(report.final_status, "SUCCEEDED");
}
