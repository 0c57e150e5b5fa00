//! Encryption zones, mount tables, and a second cluster with another principal in another realm.

use std::time::{Duration, SystemTime};

use yarnflow_hadoop::{Credentials, Token};
use yarnflow_testbed::{Options, Signal, Testbed, wait_for};
use yarnflow_tests::{Launch, assert_ledger_is_exact};

use crate::hdfs::erasure_coding::set_policy;
use crate::hdfs::support::{Files, MIB, WORDS, noise, start, wordcount};

const COUNTS: &str = "be\t2\nnot\t1\nor\t1\nto\t2";

pub(crate) fn cluster() -> Options {
    Options { kerberos: true, kms: true, second_cluster: true, ..Options::default() }
}

/// The sorted lines of a job's output, as Hadoop's command decrypts them.
fn output_lines(bed: &Testbed, directory: &str) -> Vec<String> {
    let text = bed.administer("dfs", &["-cat", &format!("{directory}/part-*")]);
    let mut lines = Vec::from_iter(text.lines().map(String::from));
    lines.sort();
    lines
}

/// The job's own files are in the zone too, and the view is the default file system.
pub(crate) fn a_job_reads_another_realm_and_writes_to_a_zone(bed: &Testbed) {
    bed.create_encryption_zone("/zone");
    bed.other_hdfs().put("/tmp/words/a", WORDS);
    let mount = |point: &str| format!("flink.hadoop.fs.viewfs.mounttable.company.link.{point}");

    wordcount(bed, "viewfs://company/data/*/wor*", "viewfs:///secret/counts")
        .set("flink.hadoop.fs.defaultFS", "viewfs://company")
        .set(&mount("/data/remote"), bed.other_hdfs().url("/tmp"))
        .set(&mount("/secret"), bed.hdfs().url("/zone"))
        .set(&mount("/user"), bed.hdfs().url("/zone/homes"))
        .run()
        .succeeded();

    assert_eq!(output_lines(bed, "/zone/counts").join("\n"), COUNTS);
    assert!(bed.hdfs().exists("/zone/homes/user1/.yarnflow"));
    let raw = bed.administer("dfs", &["-cat", "/.reserved/raw/zone/counts/part-*"]);
    assert!(!raw.is_empty() && !raw.contains("be\t2"));
}

pub(crate) fn a_cluster_that_yarn_must_not_ask_is_still_reached(bed: &Testbed) {
    let other = bed.other_hdfs();
    let renewals = || bed.daemon_log("other-namenode").matches("Token renewal").count();
    let before = renewals();
    assert!(before > 0);
    // The key names hosts, so this cluster gets another name than the default one has.
    let [input, output] =
        ["/tmp/words", "/tmp/counts"].map(|it| other.url(it).replace("localhost", "127.0.0.1"));

    wordcount(bed, &input, &output)
        .set("security.kerberos.access.hadoopFileSystems", &input)
        .set("flink.hadoop.mapreduce.job.hdfs-servers.token-renewal.exclude", "127.0.0.1")
        .run()
        .succeeded();

    assert_eq!(output_lines(bed, &output).join("\n"), COUNTS);
    assert_eq!(renewals(), before);
}

pub(crate) fn files_in_a_zone_are_encrypted_as_hadoop_does(files: &Files) {
    let (bed, bytes) = (files.bed, noise(4 * MIB + 11));
    bed.create_encryption_zone("/zone");
    set_policy(bed, "/zone/striped", "RS-3-2-1024k");
    for directory in ["/zone", "/zone/striped"] {
        let [ours, hadoops] = ["ours", "hadoops"].map(|name| format!("{directory}/{name}"));
        files.put(&ours, &bytes);
        files.assert_hadoop_reads(&ours, &bytes);
        assert!(files.get(&format!("/.reserved/raw{ours}"), 0..usize::MAX) != bytes);
        bed.administer("dfs", &["-cp", &ours, &hadoops]);
        files.assert_read(&hadoops, &bytes);
    }
}

pub(crate) fn a_job_outlives_its_kms_token() {
    let lifetime = ("hadoop.kms.authentication.delegation-token.max-lifetime.sec", "120");
    let bed = start(Options { second_cluster: false, ..cluster() }, &[lifetime]);
    bed.create_encryption_zone("/zone");
    let run = Launch::example("ledger")
        .on_yarn(&bed)
        .set("security.kerberos.login.principal", "user1")
        .set("security.kerberos.login.keytab", bed.keytab("user1").display())
        .set("security.kerberos.krb5-conf.path", &bed.environment()["KRB5_CONFIG"])
        .set("execution.checkpointing.interval", "2s")
        .set("execution.checkpointing.dir", "hdfs:///zone/checkpoints")
        .args(["--count", "1500", "--rate", "10", "--output", "hdfs:///zone/ledger"])
        .spawn();
    let application = run.application_id();
    let worker = wait_for("a worker", || {
        bed.processes(&application).into_iter().find(|it| it.name() == "taskexecutor")
    });
    let token_ends = || {
        let file = Credentials::read(worker.environment[Credentials::FILE_VARIABLE].as_ref());
        file.unwrap().of_kind(Token::KMS_KIND).next().unwrap().terms().unwrap().ends
    };
    let first_ends = token_ends() + Duration::from_secs(1);

    wait_for("the first token to end", || (SystemTime::now() > first_ends).then_some(()));
    assert!(token_ends() > SystemTime::now());
    assert!(!bed.logs(&application).contains("Restarting the job"));
    // Its successor restores from the zone.
    worker.signal(Signal::KILL);

    run.wait().succeeded();
    assert_ledger_is_exact(&output_lines(&bed, "/zone/ledger"), 1500);
}
