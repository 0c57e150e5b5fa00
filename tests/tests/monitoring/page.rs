//! One busy job on two workers, seen through the routes, the metrics and the page.

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};
use yarnflow_testbed::{Testbed, wait_for};
use yarnflow_tests::get;

use crate::monitoring::browser::Browser;
use crate::monitoring::job::{Job, items, small};

/// Names a directory for pictures of the page.
const SCREENSHOTS_VAR: &str = "YARNFLOW_SCREENSHOTS";

#[test]
#[ignore = "needs the testbed and Chromium"]
fn a_running_job_shows_in_its_routes_its_metrics_and_its_page() {
    let (bed, scratch) = (Testbed::from_env(), tempfile::tempdir().unwrap());
    let fuse = scratch.path().join("fuse");
    let launch = small(&bed, "clickstream").option("-p2").arg(&fuse);
    let launch = launch.set("execution.checkpointing.interval", "1s");
    let job = Job::start(&bed, launch.set("containerized.taskmanager.env.DB_PASSWORD", "hunter2"));
    let message = job.finding("backpressure", "score fraud");
    assert!(message.starts_with("`clicks"), "{message}");
    job.until("jobs/JOB/checkpoints", |reply| reply["counts"]["completed"].as_u64() > Some(1));

    check_routes(&job);
    check_metrics(&job);
    for container in bed.containers(&job.application) {
        let script = container.log("launch_container.sh");
        assert!(script.contains("--yarnflow-role") && !script.contains("hunter2"), "{script}");
    }

    let mut browser = Browser::start();
    browser.open(&format!("{}/", job.url));
    check_page(&mut browser);
    if let Some(directory) = env::var_os(SCREENSHOTS_VAR) {
        photograph(&mut browser, Path::new(&directory));
    }
    check_logs(&mut browser, &job);

    let proxied = bed.yarn().application(&job.application).tracking_url;
    assert!(proxied.contains("/proxy/"), "{proxied}");
    let proxied = proxied.trim_end_matches('/');
    assert!(get(&format!("{proxied}/metrics")).is_some_and(|text| text.ends_with("# EOF\n")));
    browser.open(proxied);
    check_page(&mut browser);
    check_links_to_logs(&mut browser);
    fs::write(fuse, "").unwrap();
    browser.until_shown("exceptions", "<b id=markup>the fuse has blown</b>");
    browser.until_shown("tiles", "1 restart");
    assert_eq!(browser.evaluate("document.getElementById('markup')"), Value::Null);
    assert_eq!(items(&job.get("jobs/JOB/exceptions")["exceptionHistory"]["entries"]).len(), 1);
    job.finding("failure", "operator `fuse` failed");
}

fn check_routes(job: &Job) {
    let vertex = |head: &str| {
        let details = job.get("jobs/JOB");
        let has_head = |it: &&Value| it["operators"][0]["name"] == head;
        let vertex = items(&details["vertices"]).iter().find(has_head).expect("the vertex");
        format!("jobs/JOB/vertices/{}", vertex["id"].as_str().expect("an id"))
    };
    let (source, windows) = (vertex("clicks"), vertex("count by page"));
    job.until(&format!("{source}/backpressure"), |reply| reply["backpressureLevel"] == "high");
    let is_set = |it: &Value| it["value"].as_str().is_some_and(|time| !time.starts_with('-'));
    job.until(&format!("{windows}/watermarks"), |it| is_set(&it[0]) && is_set(&it[1]));

    let (tasks, workers) = (job.get(&windows), job.get("taskmanagers"));
    assert_eq!(items(&workers["taskmanagers"]).len(), 2);
    for (task, worker) in items(&tasks["subtasks"]).iter().zip(items(&workers["taskmanagers"])) {
        assert_eq!([&task["taskmanager-id"], &task["status"]], [&worker["id"], &json!("RUNNING")]);
        assert!(task["metrics"]["read-bytes"].as_u64() > Some(0), "{task}");
        let alone = job.get(&format!("taskmanagers/{}", worker["id"].as_str().expect("an id")));
        assert_eq!([&alone["slotsNumber"], &alone["freeSlots"]], [1, 0]);
    }

    let latest = &job.get("jobs/JOB/checkpoints")["latest"]["completed"];
    let details = job.get(&format!("jobs/JOB/checkpoints/details/{}", latest["id"]));
    assert_eq!(details["num_acknowledged_subtasks"], details["num_subtasks"]);
    assert_eq!(details["external_path"], latest["external_path"]);
    assert_eq!(job.get("jobs/JOB/checkpoints/config")["interval"], 1000);

    let startup = job.get("jobs/JOB/startup");
    let times: Vec<_> =
        items(&startup["steps"]).iter().flat_map(|it| it["first-time"].as_u64()).collect();
    assert!(times.len() == 13 && times[..4].is_sorted() && times[8..].is_sorted(), "{startup}");
}

fn check_metrics(job: &Job) {
    for (name, label) in [
        ("task_records_in_total", "count by page"),
        ("task_records_out_total", "clicks"),
        ("task_bytes_out_total", "clicks"),
        ("task_busy_seconds_total", "score fraud"),
        ("task_blocked_seconds_total", "clicks"),
        ("task_watermark_lag_seconds", "count by page"),
        ("operator_late_records_total", "count by page"),
        ("operator_counter_total", r#"operator="alerts",name="rows""#),
        ("checkpoints_completed_total", ""),
        ("last_checkpoint_size_bytes", ""),
        ("memory_resident_bytes", r#"container="container_"#),
    ] {
        wait_for(&format!("{name} of `{label}` to rise above 0"), || {
            let (text, start) =
                (get(&format!("{}/metrics", job.url))?, format!("yarnflow_{name}{{"));
            let lines = text.lines().filter(|it| it.starts_with(&start) && it.contains(label));
            lines.filter_map(|it| it.rsplit(' ').next()?.parse().ok()).find(|it: &f64| *it > 0.0)
        });
    }
}

fn check_page(browser: &mut Browser) {
    browser.until_shown("heading", "RUNNING");
    browser.until_shown("findings", "score fraud");
    browser.until_shown("nodes", "backpressured");
    browser.until_shown("nodes", "watermark");
    browser.until_shown("checkpoints", "COMPLETED");
    browser.until_shown("workers", "container_");
    browser.until("document.querySelectorAll('#startup .lane i').length === 13");
    browser.until("document.querySelectorAll('#edges path').length === 4");
    browser.until("!document.body.textContent.includes('hunter2') && offline.hidden");
    browser.evaluate("document.querySelector('.layer:last-child .node').click()");
    browser.until_shown("tasks", "2/2");
}

fn check_logs(browser: &mut Browser, job: &Job) {
    let unlock = |secret| format!("secret.value = '{secret}'; unlock.requestSubmit()");
    browser.evaluate(&unlock("wrong"));
    browser.until_shown("log-note", "not the job's secret");
    browser.evaluate(&unlock(&job.secret));
    browser.until_shown("log", "step 13/13");
    browser.evaluate("document.querySelector('[data-key$=\"taskmanager.stderr\"]').click()");
    browser.until_shown("log", "the data port at");
}

fn check_links_to_logs(browser: &mut Browser) {
    browser.until("unlock.hidden && document.querySelectorAll('#log-tabs a').length === 3");
    let links = browser.evaluate("[...document.querySelectorAll('#log-tabs a')].map(a => a.href)");
    let logs = ["jobmanager.stderr", "taskmanager.stderr", "taskmanager.stderr"];
    for (link, log) in items(&links).iter().zip(logs) {
        let link = link.as_str().expect("a URL");
        assert!(get(link).is_some_and(|listing| listing.contains(log)), "{link}");
    }
}

fn photograph(browser: &mut Browser, directory: &Path) {
    browser.evaluate("document.querySelector('.node[aria-pressed=true]').click()");
    browser.until("document.querySelector('.spark polyline')?.points.length > 12");
    for (name, width, height, scheme) in [
        ("page", 1200, 1010, "light"),
        ("dark", 1280, 1500, "dark"),
        ("narrow", 420, 1900, "light"),
    ] {
        let picture = browser.screenshot(width, height, scheme);
        fs::write(directory.join(format!("{name}.png")), picture).expect("the picture is written");
    }
}
