//! DataNodes that are dead, die midway, hang, fill up or hold damaged replicas.

use std::fs;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use yarnflow_testbed::{Signal, wait_for};
use yarnflow_tests::{Launch, assert_ledger_is_exact};

use crate::hdfs::support::{Files, MIB, noise, timed, url};

/// More than a writer keeps in memory, so that it cannot begin the block again.
const LONG: usize = 6 * MIB;
/// Hadoop's client waits longer than this for a hung node, and does so for each file.
const ONE_HADOOP_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn a_hung_node_costs_one_short_wait(files: &Files) {
    let (bed, bytes) = (files.bed, noise(1000));
    let names = |group: &str| Vec::from_iter((0..30).map(|n| format!("/tmp/{group}/{n}")));
    let count = || files.replicas("datanode2", "finalized").len();
    let before = count();
    names("before").iter().for_each(|name| files.put(name, &bytes));
    assert!(count() > before + 5, "the node must hold some of the files");

    bed.signal_daemon("datanode2", Signal::STOP).unwrap();
    let took = timed(|| {
        names("before").iter().for_each(|name| files.assert_read(name, &bytes));
        names("during").iter().for_each(|name| files.put(name, &bytes));
    });
    assert!(took < ONE_HADOOP_TIMEOUT, "{took:?}");

    let before = count();
    bed.signal_daemon("datanode2", Signal::CONT).unwrap();
    wait_for("the node to be used again", || {
        files.put(&bed.hdfs().unique_path("after"), &bytes);
        (count() > before).then_some(())
    });
    assert!(names("during").iter().all(|name| bed.hdfs().read(name) == bytes));
}

pub(crate) fn a_pipeline_goes_on_without_a_node_that_hangs_or_fills_up(files: &Files) {
    let (bed, bytes) = (files.bed, noise(10 * MIB + 7));
    let limit_files = |node: &str, current| {
        let id = fs::read_to_string(bed.root().join("pid").join(node)).unwrap().parse().unwrap();
        prlimit(Pid::from_raw(id), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    // A short block is written anew, and a long one goes on.
    for (written, hangs) in [(MIB, true), (LONG, true), (MIB, false), (LONG, false)] {
        let path = bed.hdfs().unique_path("midway");
        let mut writer = files.create(&path);
        files.append(&mut writer, &bytes[..written]);
        let victim = files.pipeline(3, written, &[]).remove(0);
        if hangs {
            bed.signal_daemon(&victim, Signal::STOP).unwrap();
        } else {
            limit_files(&victim, Some(written as u64 + 1000));
        }
        let took = timed(|| {
            files.append(&mut writer, &bytes[written..]);
            files.run(writer.close()).unwrap();
        });
        assert!(took < ONE_HADOOP_TIMEOUT, "{took:?}");
        files.assert_read(&path, &bytes);

        bed.signal_daemon(&victim, Signal::CONT).unwrap();
        limit_files(&victim, None);
        assert!(hangs || bed.daemon_log(&victim).contains("File too large"));
        assert!(bed.hdfs().read(&path) == bytes);
    }
    assert!(bed.daemon_log("namenode").contains("updatePipeline"));
}

/// Two nodes are dead, and the NameNode will offer them for ten minutes more.
pub(crate) fn every_job_runs_while_nodes_are_dead(files: &Files) {
    let bed = files.bed;
    let output = bed.hdfs().unique_path("ledger");
    let run = Launch::example("ledger")
        .on_yarn(bed)
        .option("-p4")
        .set("taskmanager.numberOfTaskSlots", 2)
        .set("execution.checkpointing.interval", "200ms")
        .set("restart-strategy.type", "none")
        .args(["--count", "3000", "--rate", "1000", "--output", &bed.hdfs().url(&output)])
        .run()
        .succeeded();

    assert!(bed.logs(run.application_id()).contains("the DataNode at "), "no dead node was met");
    let text = bed.administer("dfs", &["-cat", &format!("{output}/part-*")]);
    assert_ledger_is_exact(&Vec::from_iter(text.lines().map(String::from)), 3000);
}

pub(crate) fn a_thin_pipeline_gets_new_nodes(files: &Files) {
    let (bed, bytes) = (files.bed, noise(4 * LONG + 7));
    let mut writer = files.create("/tmp/long");
    let mut parts = bytes.chunks(LONG);
    files.append(&mut writer, parts.next().unwrap());
    let first = files.pipeline(3, LONG, &[]);
    for (round, node) in first.iter().enumerate() {
        bed.stop_daemon(node).unwrap();
        files.append(&mut writer, parts.next().unwrap());
        files.pipeline(2, (round + 2) * LONG, &first[..=round]);
    }
    files.append(&mut writer, parts.next().unwrap());
    files.run(writer.close()).unwrap();
    files.assert_read("/tmp/long", &bytes);
    files.assert_hadoop_reads("/tmp/long", &bytes);
}

pub(crate) fn a_damaged_replica_is_passed_over(files: &Files) {
    let bytes = noise(MIB / 2);
    files.put("/tmp/damaged", &bytes);
    for node in &files.bed.data_nodes()[..2] {
        let [replica] = &files.replicas(node, "finalized")[..] else { panic!("one replica") };
        let mut damaged = bytes.clone();
        damaged[MIB / 3] ^= 1;
        fs::write(replica, damaged).unwrap();
    }
    // The NameNode shuffles nodes that are equally near.
    wait_for("a damaged replica to be reported", || {
        files.assert_read("/tmp/damaged", &bytes);
        files.bed.daemon_log("namenode").contains("reportBadBlocks").then_some(())
    });
}

/// The cluster's block tokens last a minute.
pub(crate) fn a_slow_read_fetches_new_tokens(files: &Files) {
    let (bed, bytes) = (files.bed, noise(2 * MIB));
    files.put("/tmp/slow", &bytes);
    let reader = files.run(files.storage.open(&url("/tmp/slow"), 0..u64::MAX)).unwrap();
    let expiry = Instant::now() + Duration::from_secs(62);
    wait_for("the tokens to end", || (Instant::now() > expiry).then_some(()));

    assert!(files.run(reader.map_ok(Vec::from).try_concat()).unwrap() == bytes);
    assert!(bed.daemon_log("datanode").contains("Block token verification failed"));
}
