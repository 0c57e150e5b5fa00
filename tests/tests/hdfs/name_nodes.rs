//! NameNodes that hang, lag, shed load or are in safe mode.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use yarnflow_testbed::{Options, Pair, Testbed, wait_for};
use yarnflow_tests::{Launch, Streaming, assert_ledger_is_exact, get_json, hdfs_lines};

use crate::hdfs::support::{Files, MIB, WORDS, assert_counts, noise, start, timed, url, wordcount};

/// The observer reads edits from a folder, and so is minutes behind.
pub(crate) fn an_observer_gives_no_stale_answer(bed: &Testbed) {
    bed.administer("haadmin", &["-transitionToObserver", "namenode2"]);
    let provider = "org.apache.hadoop.hdfs.server.namenode.ha.ObserverReadProxyProvider";
    let settings = [
        ("dfs.ha.namenodes.testbed", "namenode2, namenode"),
        ("dfs.client.failover.proxy.provider.testbed", provider),
    ];
    bed.hdfs().put("/tmp/fresh/file", WORDS);

    // Each client begins with another call, and with the observer.
    Files::on(bed, &settings).assert_read("/tmp/fresh/file", WORDS.as_bytes());
    let files = Files::on(bed, &settings);
    assert_eq!(files.run(files.storage.list(&url("/tmp/fresh"))).unwrap().len(), 1);
    let files = Files::on(bed, &settings);
    files.run(files.storage.status(&url("testbed:8020/tmp/fresh/file"))).unwrap();
    bed.administer("haadmin", &["-transitionToStandby", "namenode2"]);
}

/// Safe mode lasts for `seconds` after both have begun to wait.
pub(crate) fn submissions_and_jobs_wait_out_safe_mode(bed: &Testbed, seconds: u64) {
    let hdfs = bed.hdfs();
    let [input, counts, ledger] = ["input", "counts", "ledger"].map(|name| hdfs.unique_path(name));
    hdfs.put(&input, WORDS);
    let running = Launch::example("ledger")
        .on_yarn(bed)
        .set("restart-strategy.type", "none")
        .args(["--count", "2000", "--rate", "100", "--output", &hdfs.url(&ledger)])
        .spawn();
    running.job_id();

    bed.administer("dfsadmin", &["-safemode", "enter"]);
    let submission = wordcount(bed, &hdfs.url(&input), &hdfs.url(&counts)).spawn();
    wait_for("the submission to say why it waits", || {
        assert_eq!(submission.exit_status(), None);
        submission.stderr().contains("safe mode").then_some(())
    });
    let logs = || bed.logs(running.application_id());
    wait_for("the job to say why it waits", || logs().contains("safe mode").then_some(()));
    let end = Instant::now() + Duration::from_secs(seconds);
    wait_for("safe mode to have lasted", || (Instant::now() > end).then_some(()));
    bed.administer("dfsadmin", &["-safemode", "leave"]);

    submission.wait().succeeded();
    assert_counts(bed, &counts);
    running.wait().succeeded();
    assert_ledger_is_exact(&hdfs_lines(bed, &ledger), 2000);
}

pub(crate) fn a_hung_first_name_node_is_left(bed: &Testbed) {
    let spaced = ("flink.hadoop.dfs.ha.namenodes.testbed", "namenode, namenode2");
    let job = Streaming::start(bed, &[spaced]);

    assert_eq!(bed.fail_over_frozen(Pair::NameNodes).unwrap(), "namenode");
    let took = timed(|| job.await_checkpoints(2));
    assert!(took < Duration::from_secs(60), "{took:?}");
    assert_eq!(job.restarts(), 0);

    let [input, output] = ["input", "counts"].map(|name| bed.hdfs().unique_path(name));
    bed.hdfs().put(&input, WORDS);
    let [from, to] = [&input, &output].map(|path| format!("hdfs://testbed:8020{path}"));
    wordcount(bed, &from, &to).set(spaced.0, spaced.1).run().succeeded();
    assert_counts(bed, &output);
    job.stop_and_assert_exact();
}

/// The NameNode adds no block to a file until the one before the last has been reported.
pub(crate) fn late_block_reports_are_waited_for(bed: &Testbed) {
    let (files, bytes) = (Files::on(bed, &[("dfs.blocksize", "1m")]), noise(6 * MIB));
    files.put("/tmp/late", &bytes);
    assert!(bed.hdfs().read("/tmp/late") == bytes);
    assert!(bed.daemon_log("namenode").contains("Not replicated yet"));
}

/// With `dfs.namenode.file.close.num-committed-allowed`, a file closes before its last block is
/// reported, and the NameNode then leaves that block out of the length that it gives readers.
pub(crate) fn a_block_that_is_not_reported_yet_is_read(bed: &Testbed) {
    let (files, bytes) = (Files::on(bed, &[]), noise(1000));
    wait_for("a read before the report", || {
        let path = bed.hdfs().unique_path("committed");
        files.put(&path, &bytes);
        files.assert_read(&path, &bytes);
        let web = &bed.environment()["NN_WEB"];
        let blocks = get_json(&format!("{web}/webhdfs/v1{path}?op=GET_BLOCK_LOCATIONS"))?;
        (blocks["LocatedBlocks"]["isLastBlockComplete"] == false).then_some(())
    });
}

pub(crate) fn back_off_is_waited_out() {
    let settings = [
        ("ipc.backoff.enable", "true"),
        ("dfs.namenode.handler.count", "1"),
        ("ipc.server.handler.queue.size", "1"),
    ];
    let bed = start(Options::default(), &settings);
    let (files, bytes) = (Files::on(&bed, &[]), noise(100));
    let metrics = format!(
        "{}/jmx?qry=Hadoop:service=NameNode,name=RpcActivityForPort*",
        bed.environment()["NN_WEB"]
    );
    // A quick NameNode may keep up with one burst, and its metrics lag.
    wait_for("the NameNode to turn a call away", || {
        let directory = bed.hdfs().unique_path("busy");
        let paths = Vec::from_iter((0..100).map(|n| url(&format!("{directory}/{n}"))));
        let writes = paths.iter().map(|path| async {
            files.storage.write(path, bytes.clone(), Default::default()).await?;
            files.storage.rename(path, &url(&format!("{directory}/moved-{}", path.name()))).await
        });
        files.run(try_join_all(writes)).unwrap();

        let names = bed.hdfs().list(&directory);
        let moved = names.iter().filter(|it| it.name().starts_with("moved-") && it.length == 100);
        assert_eq!(moved.count(), 100);
        get_json(&metrics)?["beans"][0]["RpcClientBackoff"].as_u64().filter(|count| *count > 0)
    });
}
