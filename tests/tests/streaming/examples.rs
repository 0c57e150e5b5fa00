//! The `windows`, `ledger` and `fraud` examples, on this machine.

use std::collections::BTreeMap;
use std::path::Path;

use yarnflow_tests::{Launch, assert_ledger_is_exact, local_lines};

use crate::streaming::site::{Site, sorted};

/// A time, a key and a value.
type Event = (i64, String, i64);

/// Events from before 1970 to after it, with pauses, up to 2 s out of order.
pub(crate) fn events() -> Vec<Event> {
    let event = |n: i64| {
        let random = (n * n * 7919 + n * 104_729) % 1_000_003;
        let time = n * 10 + n / 700 * 6000 - 40_000 - random % 2001;
        (time, format!("key é{}", random % 5), random % 200 - 100)
    };
    (0..12_000).map(event).collect()
}

pub(crate) fn text(events: &[Event]) -> String {
    events.iter().map(|(time, key, value)| format!("{time},{key},{value}\n")).collect()
}

fn rows<'a>(panes: impl IntoIterator<Item = ((i64, i64), &'a Event)>) -> Vec<String> {
    let mut totals = BTreeMap::<_, (u64, i64)>::new();
    for ((start, end), (_, key, value)) in panes {
        let (count, sum) = totals.entry(format!("{start}\t{end}\t{key}")).or_default();
        (*count, *sum) = (*count + 1, *sum + value);
    }
    sorted(totals.iter().map(|(pane, (count, sum))| format!("{pane}\t{count}\t{sum}")))
}

pub(crate) fn sliding(events: &[Event], size: i64, slide: i64) -> Vec<String> {
    rows(events.iter().flat_map(|event| {
        let starts = (0..).map(move |back| (event.0.div_euclid(slide) - back) * slide);
        starts
            .map(move |start| ((start, start + size), event))
            .take_while(|((_, end), _)| *end > event.0)
    }))
}

fn sessions(events: &[Event], gap: i64) -> Vec<String> {
    let mut events = events.to_vec();
    events.sort_by(|a, b| (&a.1, a.0).cmp(&(&b.1, b.0)));
    rows(events.chunk_by(|a, b| a.1 == b.1 && b.0 - a.0 <= gap).flat_map(|session| {
        session.iter().map(|event| ((session[0].0, session[session.len() - 1].0 + gap), event))
    }))
}

fn windows(input: &Path, output: &Path, shape: &[&str]) -> Launch {
    Launch::example("windows").arg("--input").arg(input).arg("--output").arg(output).args(shape)
}

#[test]
#[ignore = "needs the built executables"]
fn windows_gives_the_same_rows_for_one_file_as_for_twenty() {
    let (site, events) = (Site::new(), events());
    site.put("one", text(&events));
    for (number, part) in events.chunks(events.len() / 20).enumerate() {
        // Not padded, so the order of the names is not that of the times.
        site.put(&format!("twenty/{number}"), text(part));
    }
    let shapes: [(&[&str], _); 3] = [
        (&["--size", "10s"], sliding(&events, 10_000, 10_000)),
        (&["--size", "10s", "--slide", "700ms"], sliding(&events, 10_000, 700)),
        (&["--gap", "3s"], sessions(&events, 3000)),
    ];
    for (number, (shape, expected)) in shapes.iter().enumerate() {
        for (input, parallelism) in [("one", "-p3"), ("twenty", ["-p1", "-p2", "-p4"][number])] {
            let output = site.path(&format!("{input}-{number}"));
            let job = windows(&site.path(input), &output, shape).args(["--disorder", "2s"]);
            job.option(parallelism).set("pipeline.auto-watermark-interval", 0).run().succeeded();
            assert_eq!(local_lines(output), *expected, "{input} {shape:?}");
        }
    }
}

#[test]
#[ignore = "needs the built executables"]
fn windows_reads_a_file_as_a_spreadsheet_saves_it_and_says_how_many_events_were_late() {
    let site = Site::new();
    let input =
        site.put("in", "\u{feff}-1, a ,+5\r\n,,\r\n\r\n\"1000\",\"a\",-7,\r\n1,a,1\r\n2,a,1");
    let job = windows(&input, &site.path("out"), &["--size", "1s"]);
    let ended = job.set("pipeline.auto-watermark-interval", 0).run().succeeded();
    assert_eq!(site.output(), ["-1000\t0\ta\t1\t5", "1000\t2000\ta\t1\t-7"]);
    assert!(ended.stderr().contains("late records dropped by task 0 of `window`: 2"));
}

#[test]
#[ignore = "needs the built executables"]
fn windows_refuses_a_bad_line_or_a_bad_size_and_commits_nothing() {
    let site = Site::new();
    let input = site.put("in", "1,a,1\n99999,a,1\n2;a;1\n");
    let run = |shape| windows(&input, &site.path("out"), shape).run();
    run(&["--size", "1s"]).failed_saying(&["`2;a;1`", "time_ms,key,value"]);
    run(&["--size", "0s"]).failed_saying(&["at least 1 ms"]);
    run(&["--size", "1s", "--gap", "1s"]).exited_with(2);
    assert!(site.output().is_empty());
}

#[test]
#[ignore = "needs the built executables"]
fn ledger_commits_at_its_end_without_periodic_checkpoints() {
    let site = Site::new();
    let job = Launch::example("ledger").option("-p3").args(["--count=2500", "--rate=100000"]);
    job.arg("--output").arg(site.path("out")).run().succeeded();
    assert_ledger_is_exact(&site.output(), 2500);
}

#[test]
#[ignore = "needs the built executables"]
fn fraud_applies_the_rules_of_each_payments_time() {
    let site = Site::new();
    let payments = site.put("payments", "2000,b,60\n1000,b,50\n1500,a,100\n9000,a,500\n9500,c,7\n");
    let rules = site.put("rules", "0,burst,5s,100\n8000,burst,5s,1000\n8000,day,24h,550\n");
    let job = Launch::example("fraud").option("-p2").arg("--payments").arg(payments);
    job.arg("--rules").arg(rules).arg("--output").arg(site.path("out")).run().succeeded();
    let alerts = local_lines(site.path("out/day=1970-01-01"));
    assert_eq!(alerts, ["2000\tb\tburst\t110", "9000\ta\tday\t600"]);
}
