//! Who sees a job's page, through the real proxy and beside it.
//!
//! These checks close YARN's web port to the testbed, so they come last.

use std::fs;
use std::path::Path;

use yarnflow_testbed::{Testbed, wait_for};
use yarnflow_tests::{Ended, Launch, secret_of};

use crate::kerberos::support::{scratch, ticket};

const REST_PORT: u16 = 8081;
const REST: &str = "node1.test:8081";
const METRICS_TOKEN: &str = "Authorization: Bearer scraper";
const METRICS_DIGEST: &str = "7c09b62405a2c0917f8b7440599ce947d2dc40bc8ece294d8be99fd808b593f0";
/// Each may be seen by `user2`, who is in the ACL, and not by `scheduler`.
const ROUTES: [(&str, &str); 3] =
    [("", "<html"), ("metrics", "yarnflow_job_running"), ("v1/jobs/overview", "ledger")];

/// The proxy demands HTTPS and SPNEGO, but has no policy, and so calls masters over plain HTTP.
pub(crate) fn a_proxy_without_a_certificate_is_known_by_its_address(bed: &Testbed) {
    let trusted = bed.secure_web("NONE").unwrap();
    let application = start_job(bed).application_id();
    assert_only_viewers_see(bed, &application, &trusted);

    let (plain, metrics) = (format!("http://{REST}/v1/jobs"), format!("http://{REST}/metrics"));
    assert_reply(curl(bed, &[&plain]), 307, "/proxy/");
    assert_reply(negotiate(bed, "user1", &trusted, &["--location-trusted", &plain]), 200, "jobs");
    assert_reply(curl(bed, &["-b", "proxy-user=user1", &plain]), 403, "is not that proxy");
    assert_reply(curl(bed, &["-H", METRICS_TOKEN, &metrics]), 200, "yarnflow_job_running");
    assert_reply(curl(bed, &["-H", METRICS_TOKEN, &plain]), 401, "opens only `/metrics`");

    let bearer = format!("Authorization: Bearer {}", secret_of(bed, &application));
    assert_reply(curl(bed, &["-H", &bearer, &plain]), 403, "only over HTTPS");
    let certificate = scratch(bed, "certificate").display().to_string();
    let printed = run(bed, Launch::yarnflow("secret").args(["--certificate", &application]));
    fs::write(&certificate, printed.succeeded().stdout()).unwrap();
    let documented =
        ["--cacert", &certificate, "--connect-to", &format!("::{REST}"), "-H", &bearer];
    let logs = curl(bed, &[&documented[..], &["https://yarnflow/v1/logs"]].concat());
    assert_reply(logs, 200, "jobmanager.stderr");
    run(bed, Launch::yarnflow("cancel").arg(&application)).succeeded();
}

pub(crate) fn a_strict_proxy_serves_viewers_and_a_client_behind_a_firewall(bed: &Testbed) {
    through_a_secure_proxy(bed, "STRICT");
}

pub(crate) fn a_lenient_proxy_does_too(bed: &Testbed) {
    through_a_secure_proxy(bed, "LENIENT");
}

fn through_a_secure_proxy(bed: &Testbed, policy: &str) {
    let trusted = bed.secure_web(policy).unwrap();
    let rule = format!("tcp dport {REST_PORT} counter reject with tcp reset");
    nft(
        bed,
        &format!(
            "add table ip wall; add chain ip wall out {{ type filter hook output priority 0; }}; add rule ip wall out {rule}"
        ),
    );
    let application = start_job(bed).application_id();
    assert_only_viewers_see(bed, &application, &trusted);

    // The proxy's own host gains nothing by its address, now that the proxy has a certificate.
    let beside_proxy = |arguments: &[&str]| curl_on(bed, "master1", None, arguments);
    let [jobs, metrics] = ["v1/jobs", "metrics"].map(|route| format!("https://{REST}/{route}"));
    assert_reply(beside_proxy(&["-k", "-b", "proxy-user=user1", &jobs]), 403, "is not that proxy");
    assert_reply(beside_proxy(&["-k", "-H", METRICS_TOKEN, &metrics]), 200, "yarnflow_job_running");
    let plain = metrics.replace("https:", "http:");
    assert_reply(beside_proxy(&["-H", METRICS_TOKEN, &plain]), 403, "only HTTPS");

    let command = |verb| Launch::yarnflow(verb).arg(&application);
    wait_for("the job to run", || {
        run(bed, command("status")).stdout().contains("RUNNING").then_some(())
    });
    assert!(run(bed, command("logs")).succeeded().stdout().contains("the data port at"));
    let as_service = command("stop").option("-p").option("hdfs:///user/user1/savepoints");
    let as_service = as_service.env("HADOOP_PROXY_USER", "user1");
    let stopped = run_with(bed, as_service, &ticket(bed, "scheduler", "1h")).succeeded();
    assert!(stopped.stdout().contains("/user/user1/savepoints/savepoint-"), "{}", *stopped);
    assert!(!nft(bed, "list table ip wall").contains("packets 0 "), "the firewall stopped nothing");
    nft(bed, "delete table ip wall");
}

fn assert_only_viewers_see(bed: &Testbed, application: &str, trusted: &Path) {
    let proxy = bed.environment()["RM_WEB"].replace("http:", "https:");
    // This skips the proxy's warning about other users' pages.
    let approval = format!("checked_{application}=true");
    for (route, content) in ROUTES {
        let url = format!("{proxy}/proxy/{application}/{route}");
        let get = |user| negotiate(bed, user, trusted, &["-b", &approval, &url]);
        assert_reply(get("user1"), 200, content);
        assert_reply(get("user2"), 200, content);
        assert_reply(get("scheduler"), 403, "yarn.view.acls");
        assert_eq!(curl(bed, &["-k", &url]).0, 401);
    }
}

fn start_job(bed: &Testbed) -> Ended {
    let output = bed.hdfs().url(&bed.hdfs().unique_path("ledger"));
    let launch = Launch::example("ledger")
        .option("-d")
        .set("execution.target", "yarn-per-job")
        .set("rest.bind-port", REST_PORT)
        .set("yarn.view.acls", "user2")
        .set("metrics.prometheus.token-sha256", METRICS_DIGEST)
        .args(["--count", "1000000", "--rate", "10", "--output", &output]);
    run(bed, launch).succeeded()
}

fn run(bed: &Testbed, launch: Launch) -> Ended {
    run_with(bed, launch, &bed.environment()["KRB5CCNAME"])
}

/// Unlike [`Launch::using`], this leaves the job alone, and so needs no web port of YARN.
fn run_with(bed: &Testbed, launch: Launch, tickets: &str) -> Ended {
    let launch = bed.environment().iter().fold(launch, |it, (name, value)| it.env(name, value));
    bed.as_client(|| launch.env("KRB5CCNAME", tickets).run())
}

fn nft(bed: &Testbed, script: &str) -> String {
    let output = bed.host("edge").unwrap().command("nft").arg(script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn negotiate(bed: &Testbed, user: &str, trusted: &Path, arguments: &[&str]) -> (u16, String) {
    let login = ["--negotiate", "-u", ":", "--cacert", trusted.to_str().unwrap()];
    curl_on(bed, "edge", Some(ticket(bed, user, "1h")), &[&login, arguments].concat())
}

fn curl(bed: &Testbed, arguments: &[&str]) -> (u16, String) {
    curl_on(bed, "edge", None, arguments)
}

/// The status, and the body or curl's complaint.
fn curl_on(bed: &Testbed, host: &str, tickets: Option<String>, words: &[&str]) -> (u16, String) {
    let mut curl = bed.host(host).unwrap().command("curl");
    curl.args(["-sS", "--noproxy", "*", "-m", "120", "-w", "\n%{http_code}"]).args(words);
    let output = curl.envs(tickets.map(|cache| ("KRB5CCNAME", cache))).output().unwrap();
    let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    let (body, status) = text.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), body.to_owned())
}

#[track_caller]
fn assert_reply((status, body): (u16, String), expected: u16, content: &str) {
    assert!(status == expected && body.contains(content), "{status}: {body}");
}
