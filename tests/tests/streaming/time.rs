//! Watermarks with empty readers, silent splits, backpressure and files that come later.

use std::fs;
use std::ops::Range;

use yarnflow_tests::Launch;

use crate::streaming::site::{Site, cancel, resuming, sorted};

/// The rows for one record in each millisecond of `times`.
fn full_windows(times: Range<u64>) -> Vec<String> {
    sorted(times.step_by(100).map(|start| format!("window {start} 100")))
}

fn two_splits(options: &[&str]) -> Launch {
    Launch::test_job("two-splits").option("-p4").args(options)
}

#[test]
#[ignore = "needs the built executables"]
fn readers_without_a_split_never_hold_the_watermark() {
    for options in [&[][..], &["--per-task"]] {
        let running = two_splits(options).spawn();
        assert_eq!(running.wait_for_output("window 0 "), "200");
        cancel(running);
    }
}

#[test]
#[ignore = "needs the built executables"]
fn a_silent_split_holds_the_watermark_until_it_is_idle() {
    let running = two_splits(&["--silent", "--idle-after=300ms"]).spawn();
    assert_eq!(running.wait_for_output("window 0 "), "100");
    cancel(running);

    let site = Site::new();
    let held = two_splits(&["--silent"]).spawn();
    held.wait_for_output("read 1500");
    assert!(!held.stdout().contains("window"));
    Launch::yarnflow("stop")
        .args(["--drain", "-p"])
        .arg(site.root())
        .arg(held.job_id())
        .run()
        .succeeded();
    assert!(held.wait().succeeded().stdout().contains("window 1400 100"));
}

fn a_stalled_sink_makes_no_record_late(idle_after: &str, stall: &str, options: &[&str]) {
    const COUNT: u64 = 30_000;
    let site = Site::new();
    let job = Launch::test_job("stalling").option("-p2").arg(site.path("out"));
    let ended = job.args([&COUNT.to_string(), idle_after, stall]).args(options).run().succeeded();
    assert!(ended.stdout().contains("stalled"));
    assert_eq!(site.output(), full_windows(0..COUNT));
}

#[test]
#[ignore = "needs the built executables"]
fn a_stall_longer_than_the_idle_timeout_makes_no_record_late() {
    a_stalled_sink_makes_no_record_late("200ms", "2s", &[]);
}

mod full {
    #[test]
    #[ignore = "needs the built executables"]
    fn a_stall_of_20_s_makes_no_record_late_with_watermarks_per_split_or_per_task() {
        super::a_stalled_sink_makes_no_record_late("2s", "20s", &[]);
        super::a_stalled_sink_makes_no_record_late("2s", "20s", &["--per-task"]);
    }
}

/// Adds twenty files at once, with the consecutive times of one batch of 2 s.
fn deliver(site: &Site, batch: u64) {
    for start in (batch * 2000..).step_by(100).take(20) {
        let lines = (start..start + 100).map(|time| format!("{time}\n"));
        site.put(&format!("next/{start:05}"), String::from_iter(lines));
    }
    fs::rename(site.path("next"), site.path(&format!("in/{batch}"))).unwrap();
}

#[test]
#[ignore = "needs the built executables"]
fn watched_files_are_read_once_and_in_time_across_a_stop_and_only_a_drain_fires_the_last_window() {
    let site = Site::new();
    fs::create_dir(site.path("in")).unwrap();
    let job = |parallelism: &str| {
        let job = Launch::test_job("watching").option(parallelism);
        site.checkpointed(job).arg(site.path("in")).arg(site.path("out"))
    };
    let running = job("-p2").spawn();
    for (batch, last_fired) in [(0, "window 1800 "), (1, "window 3800 ")] {
        deliver(&site, batch);
        site.wait_for_line(&running, last_fired);
    }
    let savepoint = site.stop(running, &[]);
    assert_eq!(site.output(), full_windows(0..3900));

    deliver(&site, 2);
    let resumed = resuming(job("-p3"), &savepoint).spawn();
    site.wait_for_line(&resumed, "window 5800 ");
    site.stop(resumed, &["--drain"]);
    assert_eq!(site.output(), full_windows(0..6000));
}
