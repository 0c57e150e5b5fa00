//! The example service, killed and started again while it works for one tenant.

use std::fs;
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;
use yarnflow_testbed::{Signal, Testbed, binary, clean_up, unique_name, wait_for};

use crate::{Launch, Run, assert_ledger_so_far, hdfs_lines, request};

const TOKEN: &str = "a tenant's token";
/// An operation may get from one of these events to its end before a signal arrives.
const LAST_EVENTS: [&str; 2] = ["started", "awaiting-checkpoint"];

/// A running service with one tenant. Dropping it ends the tenant's jobs.
pub struct Service<'a> {
    bed: &'a Testbed,
    /// Names the job, its key and its applications.
    name: String,
    root: String,
    launch: Box<dyn Fn() -> Launch + 'a>,
    run: Run,
    requests: usize,
    directory: TempDir,
}

impl<'a> Service<'a> {
    /// Starts it for `user`, whose files go under the HDFS path `root`. `log_in` adds its credentials.
    pub fn start(
        bed: &'a Testbed,
        user: &str,
        root: &str,
        log_in: impl Fn(Launch) -> Launch + 'a,
    ) -> Self {
        let (directory, name) = (TempDir::new().expect("a directory"), unique_name("served"));
        let (tenants, journal) =
            (directory.path().join("tenants"), directory.path().join("journal"));
        fs::write(&tenants, json!([{"user": user, "token": TOKEN}]).to_string()).expect("a file");
        let (application, url) = (name.clone(), bed.hdfs().url(root));
        let launch = move || {
            log_in(Launch::new(binary("job-service")).using(bed))
                .set("yarn.application.name", &application)
                .set("yarn.staging-directory", &url)
                .set("execution.checkpointing.interval", "500ms")
                .set("execution.checkpointing.savepoint-dir", format!("{url}/savepoints"))
                .args(["--port=0", "--taskexecutor"])
                .arg(binary("test-jobs"))
                .args([
                    "--tenants".as_ref(),
                    tenants.as_os_str(),
                    "--journal".as_ref(),
                    journal.as_os_str(),
                ])
        };
        let (run, launch) = (launch().spawn(), Box::new(launch));
        Self { bed, name, root: root.into(), launch, run, requests: 0, directory }
    }

    /// Deploys, upgrades and stops the job. The service is killed at the named event of each, if any.
    /// Every step must take effect once, and the output must be exact. For the event `rolling-back`,
    /// the upgrade is to a broken build.
    pub fn live_through(&mut self, [deployment, upgrade, stop]: [Option<&str>; 3]) {
        let output = format!("{}/output", self.root);
        let url = self.bed.hdfs().url(&output);
        let args = |build| json!([build, "1000000", "50", url]);
        let launch = json!({"request_id": format!("r{}", self.requests), "name": "evolving", "args": args("first")});
        self.requests += 1;
        let before = hdfs_lines(self.bed, &output).len();
        self.operate("PUT", "", launch, deployment);
        let first = self.only_live();
        wait_for("a commit", || (hdfs_lines(self.bed, &output).len() > before).then_some(()));

        let build = if upgrade == Some("rolling-back") { "broken" } else { "first" };
        let changes = json!({"parallelism": 1 + self.requests % 2, "args": args(build)});
        self.operate("POST", "/upgrade", changes, upgrade);
        assert_ne!(self.only_live(), first);

        self.operate("POST", "/stop", Value::Null, stop);
        let (status, shown) = request("GET", &self.url(""), Some(TOKEN)).expect("a reply");
        let shown: Value = serde_json::from_str(&shown).expect("JSON");
        assert!(status == 200 && shown["result"]["savepoint"].is_string(), "{shown}");
        assert_eq!(request("GET", &self.url(""), Some("another token")).expect("a reply").0, 401);
        assert_eq!(self.live(), [""; 0]);
        assert_ledger_so_far(&hdfs_lines(self.bed, &output));
    }

    fn operate(&mut self, method: &'static str, route: &str, body: Value, kill_at: Option<&str>) {
        let (url, seen) = (self.url(route), self.run.stdout().len());
        let call = thread::spawn(move || send(method, &url, &body));
        let step = |run: &Run, from: usize, event: &str| {
            let lines =
                Vec::from_iter(run.stdout()[from..].lines().filter_map(|it| it.parse().ok()));
            lines
                .into_iter()
                .map(|line: Value| line["step"].clone())
                .find(|step| step["event"] == event)
        };
        let mut from = seen;
        if let Some(event) = kill_at {
            wait_for(event, || step(&self.run, seen, event));
            self.run.signal(Signal::KILL);
            wait_for("the service to die", || self.run.exit_status());
            let is_cut_short = self.has_journal_entry();
            let was_answered = call.join().expect("the call returns").is_some();
            let is_late = LAST_EVENTS.contains(&event) || route == "/stop";
            assert!(is_cut_short && !was_answered || is_late, "the kill at {event} came too late");
            self.run = (self.launch)().spawn();
            self.run.wait_for_output("Listening on ");
            if !is_cut_short {
                return;
            }
            from = 0;
        }
        let ended = wait_for("the operation's end", || step(&self.run, from, "ended"));
        assert_eq!(ended["error"], Value::Null, "after a kill at {kill_at:?}");
    }

    fn has_journal_entry(&self) -> bool {
        let tenants = fs::read_dir(self.directory.path().join("journal")).expect("a journal");
        tenants.flatten().any(|tenant| tenant.path().join(&self.name).exists())
    }

    fn url(&self, route: &str) -> String {
        format!("{}/jobs/{}{route}", self.run.wait_for_output("Listening on "), self.name)
    }

    fn live(&self) -> Vec<String> {
        let applications = self.bed.yarn().applications().into_iter();
        applications.filter(|it| it.name == self.name && !it.has_ended()).map(|it| it.id).collect()
    }

    #[track_caller]
    fn only_live(&self) -> String {
        let [id] = self.live().try_into().expect("exactly one application runs");
        id
    }
}

impl Drop for Service<'_> {
    fn drop(&mut self) {
        clean_up(|| self.live().into_iter().for_each(|id| self.bed.yarn().kill(id)));
    }
}

#[tokio::main(flavor = "current_thread")]
async fn send(method: &str, url: &str, body: &Value) -> Option<u16> {
    let client = reqwest::Client::builder().no_proxy().build().expect("a client");
    let request =
        client.request(method.parse().expect("a method"), url).bearer_auth(TOKEN).json(body);
    request.send().await.ok().map(|response| response.status().as_u16())
}
