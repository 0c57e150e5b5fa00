//! What a running job shows to people who are not its owner.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use walkdir::WalkDir;
use yarnflow_testbed::{Testbed, wait_for};
use yarnflow_tests::{Launch, Run, hdfs_lines, request, secret_of};

use crate::kerberos::secrets::{self, shows};
use crate::kerberos::support::{Credentials, ledger, process, ticket};

pub(crate) fn a_running_job_is_closed_to_others(bed: &Testbed) {
    let output = bed.hdfs().unique_path("ledger");
    let launch = ledger(bed, &output).with_keytab(bed, "user1").option("-p2");
    let run = launch.set("env.log.level", "trace").run().succeeded();
    let application = run.application_id();
    wait_for("a checkpoint", || hdfs_lines(bed, &output).pop());

    let staging = format!("/user/user1/.yarnflow/{application}");
    assert_eq!(bed.hdfs().status(&staging).unwrap().permission, 0o700);
    for file in bed.hdfs().list(&staging).iter().filter(|entry| !entry.is_dir) {
        assert_eq!(file.permission, 0o600, "{}", file.path);
    }
    let worker = process(bed, &application, "taskexecutor");
    assert!(!worker.directory().unwrap().join(".yarnflow-keytab").exists());
    assert_speaks_tls(&worker.environment["YARNFLOW_MASTER"]);
    assert_out_of_reach_of_user2(bed, &run, &staging);

    let master = process(bed, &application, "entrypoint").directory().unwrap();
    let mut secrets = secrets::sealed(&master);
    secrets.extend(secrets::in_token_file(&master));
    // Its name in HDFS is in the NameNode's audit log.
    let staging_key = secrets.remove("the staging key").unwrap();
    let tokens = fs::read(master.join("container_tokens")).unwrap();
    secrets.insert("the master's token", secrets::password(&tokens, "YARN_AM_RM_TOKEN"));
    let secret = secret_of(bed, &application);
    let logs = format!("{}/v1/logs/{}/taskmanager.stderr", run.rest_url(), worker.container);
    assert_eq!(request("GET", &logs, Some(&secret)).unwrap().0, 200, "TLS hides the worker");
    let mut places = live_places(bed, &run, &secret);
    let cancel = Launch::yarnflow("cancel").using(bed).arg(&application).run().succeeded();
    places.insert("the commands' output".into(), format!("{}{}", *run, *cancel).into());
    places.insert("YARN's report".into(), bed.yarn().get("apps").to_string().into());
    for directory in ["log", "nm1/logs"].map(|name| bed.root().join(name)) {
        for entry in WalkDir::new(directory).into_iter().flatten() {
            places.extend(
                fs::read(entry.path()).map(|log| (entry.path().display().to_string(), log)),
            );
        }
    }
    assert!(places.keys().any(|place| place.ends_with("launch_container.sh")));
    for (place, text) in &places {
        secrets.iter().for_each(|(name, it)| assert!(!shows(text, it), "{name} is in {place}"));
        assert!(place.ends_with("namenode.log") || !shows(text, &staging_key), "{place}");
    }
}

fn assert_speaks_tls(address: &str) {
    const ALERT: u8 = 21;
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), [0]);
    stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(reply, [ALERT]);
}

fn assert_out_of_reach_of_user2(bed: &Testbed, run: &Run, staging: &str) {
    let (application, cache) = (run.application_id(), ticket(bed, "user2", "1h"));
    Launch::yarnflow("cancel")
        .using(bed)
        .env("KRB5CCNAME", &cache)
        .set("yarn.staging-directory", "hdfs:///user/user1")
        .arg(&application)
        .run()
        .failed_saying(&["Permission denied: user=user2"]);
    let secret = format!("{staging}/.yarnflow-secret");
    for (tool, arguments, refusal) in [
        ("dfs", ["-cat", &secret], "Permission denied: user=user2"),
        ("yarn-app", ["-kill", &application], "user2 cannot perform operation MODIFY_APP"),
    ] {
        let output = bed.tool(tool).env("KRB5CCNAME", &cache).args(arguments).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(refusal), "{said}");
    }
    let job = format!("{}/v1/jobs/{}", run.rest_url(), run.job_id());
    assert_eq!(request("PATCH", &job, None).unwrap().0, 401);
    assert_eq!(request("PUT", &format!("{job}/tokens"), None).unwrap().0, 401);
    assert_eq!(request("GET", &job, None).unwrap().0, 401);
    assert_eq!(bed.yarn().application(&application).state, "RUNNING");
}

/// What can be seen only while the job runs.
fn live_places(bed: &Testbed, run: &Run, secret: &str) -> BTreeMap<String, Vec<u8>> {
    let mut places = BTreeMap::new();
    for process in bed.processes(run.application_id()) {
        places.insert(format!("process {}", process.id), format!("{process:?}").into());
    }
    let job = format!("v1/jobs/{}", run.job_id());
    let of_job = ["config", "plan", "exceptions", "checkpoints", "diagnosis", "startup"];
    let of_job = of_job.map(|route| format!("{job}/{route}"));
    let others = ["", "metrics", "v1/jobmanager/config", "v1/taskmanagers", &job].map(String::from);
    for route in others.iter().chain(&of_job) {
        let url = format!("{}/{route}", run.rest_url());
        let (status, text) = request("GET", &url, Some(secret)).unwrap();
        assert_eq!(status, 200, "{url}");
        places.insert(url, text.into());
    }
    places
}
