//! Each way to log in, and each way to fail at it.

use std::path::PathBuf;
use std::process::Command;

use yarnflow_hadoop::{Credentials as TokenFile, Token};
use yarnflow_testbed::{REALM, Signal, Testbed, binary, wait_for};
use yarnflow_tests::{Ended, Launch, Run, hdfs_lines};

use crate::kerberos::support::{Credentials, scratch, ticket};

const EXPIRY: &str = "the job loses access to HDFS at 2";
const NO_FALL_BACK: &str = "falling back to simple authentication is refused";

fn wordcount(bed: &Testbed) -> Launch {
    Launch::example("wordcount").on_yarn(bed)
}

/// Asserts that `launch` counts a private file of `user`, and that the output is that user's.
fn count_as(bed: &Testbed, user: &str, launch: Launch) -> Ended {
    let (hdfs, directory) = (bed.hdfs(), bed.hdfs().unique_path("private"));
    let (input, output) = (format!("{directory}/in"), format!("{directory}/out"));
    hdfs.put(&input, "b a b\n");
    hdfs.set_owner(&directory, user);
    hdfs.set_permission(&directory, 0o700);

    let ended = launch.args(["--input", &hdfs.url(&input), "--output", &hdfs.url(&output)]).run();
    let ended = ended.succeeded();

    assert_eq!(hdfs_lines(bed, &output), ["a\t1", "b\t2"]);
    assert!(hdfs.files_under(&output).iter().all(|file| file.owner == user));
    ended
}

pub(crate) fn a_ticket_runs_a_job_and_its_expiry_is_printed(bed: &Testbed) {
    // As in Java, this name counts for nothing beside a ticket.
    let ended = count_as(bed, "user1", wordcount(bed).env("HADOOP_USER_NAME", "hdfs"));
    assert_eq!(bed.yarn().application(ended.application_id()).user, "user1");
    assert!(ended.stderr().contains(EXPIRY));
    assert!(!bed.hdfs().exists(&format!("/user/user1/.yarnflow/{}", ended.application_id())));
}

pub(crate) fn a_keytab_runs_a_job_without_a_ticket(bed: &Testbed) {
    let ended = count_as(bed, "user2", wordcount(bed).with_keytab(bed, "user2").option("-p2"));
    assert_eq!(bed.yarn().application(ended.application_id()).user, "user2");
    assert!(!ended.stderr().contains(EXPIRY));
}

pub(crate) fn a_local_job_reaches_hdfs_with_a_keytab(bed: &Testbed) {
    count_as(bed, "user2", Launch::example("wordcount").using(bed).with_keytab(bed, "user2"));
}

pub(crate) fn a_local_job_acts_as_its_clients_user(bed: &Testbed) {
    let service = Launch::new(binary("test-jobs")).using(bed);
    let service = service.env("KRB5CCNAME", ticket(bed, "scheduler", "1h"));
    count_as(bed, "user2", service.args(["run-locally-as", "user2"]).arg(binary("wordcount")));
}

/// What a scheduler gives an action of `user2`.
fn token_file(bed: &Testbed) -> PathBuf {
    let file = scratch(bed, "tokens");
    Launch::new(binary("test-jobs"))
        .using(bed)
        .env("KRB5CCNAME", ticket(bed, "scheduler", "1h"))
        .env("HADOOP_PROXY_USER", "user2")
        .arg("fetch-tokens")
        .arg(&file)
        .run()
        .succeeded();
    file
}

pub(crate) fn a_token_file_runs_jobs_without_kerberos(bed: &Testbed) {
    let file = token_file(bed);
    // The second shows that the end of the first has not cancelled the scheduler's tokens.
    for _ in 0..2 {
        let launch = wordcount(bed).without_gssapi(bed).env("HADOOP_TOKEN_FILE_LOCATION", &file);
        let ended = count_as(bed, "user2", launch);
        assert_eq!(bed.yarn().application(ended.application_id()).user, "user2");
    }
}

pub(crate) fn each_missing_credential_has_its_own_error(bed: &Testbed) {
    let principal = format!("user1@{REALM}");
    // A retry would end in the words for a ResourceManager that does not answer.
    let refused = |launch: Launch, texts: &[&str]| {
        assert!(!launch.run().failed_saying(texts).stderr().contains("no answer"));
    };
    refused(wordcount(bed).without_ticket(bed), &["no Kerberos ticket", "/no-ticket", "kinit"]);

    let cache = ticket(bed, "user1", "1s");
    wait_for("the ticket to expire", || {
        let is_valid = Command::new("klist").args(["-s", &cache]).status().unwrap().success();
        (!is_valid).then_some(())
    });
    refused(wordcount(bed).env("KRB5CCNAME", &cache), &["has expired", &principal, &cache]);

    let keytab = bed.keytab("user2").display().to_string();
    let launch = wordcount(bed).with_keytab(bed, "user1").set("security.keytab", &keytab);
    refused(launch, &["holds no key of that principal", &principal, &keytab]);

    let launch = wordcount(bed).with_keytab(bed, "user1").without_gssapi(bed);
    refused(launch, &["needs MIT's libgssapi_krb5.so.2", "as user1", "user1.keytab"]);

    refused(
        wordcount(bed).env("HADOOP_PROXY_USER", "user2"),
        &["not allowed to impersonate user2"],
    );
}

pub(crate) fn nothing_weaker_than_the_site_asks_for_is_accepted(bed: &Testbed) {
    let with = |bed, key: &str, value| wordcount(bed).set(&format!("flink.hadoop.{key}"), value);
    with(bed, "hadoop.rpc.protection", "authentication")
        .run()
        .failed_saying(&["`authentication` here, but `privacy` on the server"]);
    with(bed, "yarn.resourcemanager.principal", "other/_HOST")
        .run()
        .failed_saying(&["calls itself \"yarn/localhost\""]);

    let plain = Testbed::from_env();
    with(&plain, "hadoop.security.authentication", "kerberos")
        .set("flink.hadoop.yarn.resourcemanager.principal", "yarn/_HOST")
        .env("KRB5_CONFIG", &bed.environment()["KRB5_CONFIG"])
        .with_keytab(bed, "user1")
        .run()
        .failed_saying(&[NO_FALL_BACK]);
}

/// With a ticket, and with a token file.
pub(crate) fn a_local_job_refuses_a_name_node_without_kerberos(bed: &Testbed) {
    let plain = Testbed::from_env();
    let directory = plain.hdfs().unique_path("unsecured");
    let (input, output) = (format!("{directory}/in"), format!("{directory}/out"));
    plain.hdfs().put(&input, "a\n");
    plain.hdfs().set_permission(&directory, 0o777);
    let files = ["--input", &plain.hdfs().url(&input), "--output", &plain.hdfs().url(&output)];
    let count = || Launch::example("wordcount").using(bed).args(files);

    count().run().failed_saying(&["SIMPLE authentication is disabled"]);

    let file = token_file(bed);
    let mut tokens = TokenFile::read(&file).unwrap();
    let service = plain.hdfs().url("").replace("hdfs://", "");
    let token = tokens.take(Token::HDFS_KIND).unwrap().for_service(service);
    tokens.insert(token);
    std::fs::write(&file, tokens.encode()).unwrap();
    count()
        .env(TokenFile::FILE_VARIABLE, &file)
        .run()
        .failed_saying(&["cannot authenticate with Hadoop"]);
    assert!(!plain.hdfs().exists(&output));
}

pub(crate) fn a_silent_kdc_is_named_as_the_cause(bed: &Testbed) {
    // A new cache has no ticket for the ResourceManager yet.
    let with_ticket = wordcount(bed).env("KRB5CCNAME", ticket(bed, "user1", "1h"));
    bed.signal_daemon("kdc", Signal::STOP).unwrap();
    let runs = [with_ticket, wordcount(bed).with_keytab(bed, "user1")].map(Launch::spawn);
    let ends = runs.map(Run::wait);
    bed.signal_daemon("kdc", Signal::CONT).unwrap();
    for ended in ends {
        let ended = ended.failed_saying(&["no KDC answered", &format!("user1@{REALM}")]);
        assert!(!ended.stderr().contains("ResourceManager"));
    }
}
