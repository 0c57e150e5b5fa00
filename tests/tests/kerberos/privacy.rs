//! What a running job shows to people who are not its owner.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use serde_json::Value;
use walkdir::WalkDir;
use yarnflow_testbed::{Testbed, wait_for};
use yarnflow_tests::{Launch, Run, get, hdfs_lines, request};

use crate::support::{Credentials, ledger, process, ticket};

/// By what they are.
type Secrets = BTreeMap<&'static str, Vec<u8>>;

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

    let secrets = secrets(&process(bed, &application, "entrypoint").directory().unwrap());
    let secret = hex::encode(&secrets["the job's secret"]);
    let logs = format!("{}/v1/logs/{}/taskmanager.stderr", run.rest_url(), worker.container);
    assert_eq!(request("GET", &logs, Some(&secret)).unwrap().0, 200, "TLS hides the worker");
    let mut places = live_places(bed, &run);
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
    for (name, secret) in &secrets {
        let spellings = spellings(secret);
        let holds = |text: &[u8]| spellings.iter().any(|s| memchr::memmem::find(text, s).is_some());
        for padding in ["", "x", "xx"] {
            assert!(holds(
                BASE64_STANDARD.encode([padding.as_bytes(), secret].concat()).as_bytes()
            ));
        }
        places.iter().for_each(|(place, text)| assert!(!holds(text), "{name} is in {place}"));
    }
}

/// The privacy of Hadoop's RPC is all that asks for it.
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
    let secret = format!("{staging}/secret");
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
    assert_eq!(request("PUT", &format!("{job}/tokens"), None).unwrap().0, 403);
    assert_eq!(bed.yarn().application(&application).state, "RUNNING");
}

/// At least 16 bytes of each.
fn secrets(master: &Path) -> Secrets {
    let bytes = |name| fs::read(master.join(name)).unwrap();
    let text = |name| String::from_utf8(bytes(name)).unwrap();
    let (tokens, keytab) = (bytes("container_tokens"), bytes(".yarnflow-keytab"));
    // A password is followed by the length and the text of its token's kind.
    let password = |kind: &str| {
        let end = memchr::memmem::find(&tokens, kind.as_bytes()).unwrap() - 1;
        tokens[end - 16..end].to_vec()
    };
    let renewal: Value = serde_json::from_slice(&bytes(".yarnflow-renewal.json")).unwrap();
    let pem = text(".yarnflow-tls.pem");
    let key_line = pem.lines().skip_while(|line| !line.contains("PRIVATE KEY")).nth(2).unwrap();
    Secrets::from([
        ("the job's secret", hex::decode(text("secret")).unwrap()),
        ("the key for pushes", hex::decode(renewal["key"].as_str().unwrap()).unwrap()),
        ("the TLS key", BASE64_STANDARD.decode(key_line).unwrap()[..18].to_vec()),
        ("the HDFS token", password("HDFS_DELEGATION_TOKEN")),
        ("the master's token", password("YARN_AM_RM_TOKEN")),
        // The last entry ends with its key and a version number.
        ("the keytab", keytab[keytab.len() - 20..keytab.len() - 4].to_vec()),
    ])
}

/// As bytes, in hexadecimal, as `Debug` prints them, and in base64 at any alignment.
fn spellings(secret: &[u8]) -> Vec<Vec<u8>> {
    let mut texts = vec![hex::encode(secret), hex::encode_upper(secret)];
    texts.push(format!("{secret:?}").trim_matches(['[', ']']).to_owned());
    for engine in [BASE64_STANDARD, BASE64_URL_SAFE] {
        texts.extend((0..3).map(|start| engine.encode(&secret[start..start + 12])));
    }
    texts.into_iter().map(Vec::from).chain([secret.to_vec()]).collect()
}

/// What can be seen only while the job runs.
fn live_places(bed: &Testbed, run: &Run) -> BTreeMap<String, Vec<u8>> {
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
        places.insert(url.clone(), get(&url).unwrap().into());
    }
    places
}
