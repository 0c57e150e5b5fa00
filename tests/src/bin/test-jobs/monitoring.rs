//! Jobs that give the page, the metrics, the diagnosis and the logs something to show.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use clap::Parser;
use yarnflow::connector::{Discovery, Progress, Sink, SinkWriter, Source, SplitReader};
use yarnflow::prelude::*;
use yarnflow::{Context, Counter, Jobs, NoArgs, Result};

pub(crate) fn add(jobs: Jobs) -> Jobs {
    jobs.job("clickstream", clickstream).job("stalled", stalled).job("flood", flood)
}

#[derive(Parser)]
struct Fuse {
    /// The job panics once, when this file appears.
    file: PathBuf,
}

impl Fuse {
    fn watch(self, env: &Environment) -> Stream<u64> {
        let ticks = env.source(Sequence::endless().per_second(10)).name("ticks").parallelism(1);
        let check = move |_: &u64| {
            assert!(fs::remove_file(&self.file).is_err(), "<b id=markup>the fuse has blown</b>");
            false
        };
        ticks.filter(check).name("fuse").parallelism(1)
    }
}

/// Counts clicks in windows, of which a few are late, and scores them more slowly than they come.
fn clickstream(env: &Environment, fuse: Fuse) -> Result<()> {
    let age = |click: u64| Duration::from_secs(if click % 1000 == 999 { 3600 } else { 0 });
    let clicks = env
        .source(Sequence::endless().per_second(20_000))
        .name("clicks")
        .event_time(move |&it| Timestamp::now() - age(it), Watermarks::ascending());
    let windows = clicks.clone().key_by_value(|click| click % 64);
    let counts = windows.window(Windows::tumbling(Duration::from_secs(1)));
    counts.aggregate(aggregate::count()).name("count by page").sink(Tally("page views"));
    let score = |_: &mut u64, click: &u64| {
        if (click / 64).is_multiple_of(8) {
            thread::sleep(Duration::from_millis(1));
        }
    };
    let scored = clicks.key_by_value(|click| click % 64).running().fold(0, score);
    scored.name("score fraud").sink(Tally("alerts"));
    fuse.watch(env).print().parallelism(1);
    Ok(())
}

/// Drops its records, and counts them.
#[derive(Clone)]
struct Tally(&'static str);

struct Tallying(Counter);

impl<T> Sink<T> for Tally {
    type Writer = Tallying;

    fn name(&self) -> &str {
        self.0
    }

    fn open(&self, context: &Context) -> Result<Tallying> {
        Ok(Tallying(context.counter("rows")))
    }
}

impl<T> SinkWriter<T> for Tallying {
    type Committable = ();

    fn write(&mut self, _: T, _: Option<Timestamp>) -> Result<()> {
        self.0.add(1);
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<()>> {
        Ok(Vec::new())
    }

    fn commit(&mut self, (): ()) -> Result<()> {
        Ok(())
    }
}

/// Reads the splits `lively` and `mute`, of which only the first has records.
fn stalled(env: &Environment, _: NoArgs) -> Result<()> {
    env.source(Pair).event_time(|&time| time, Watermarks::ascending()).sink(Tally("sink"));
    Ok(())
}

#[derive(Clone)]
struct Pair;

struct Partition(String);

impl Source for Pair {
    type Record = Timestamp;
    type Split = String;
    type Discovered = ();
    type Reader = Partition;

    fn name(&self) -> &str {
        "pair"
    }

    fn is_bounded(&self) -> bool {
        false
    }

    fn discover(&mut self, _: &Context, _: u32, (): &mut ()) -> Result<Discovery<String>> {
        Ok(Discovery::last(vec!["lively".into(), "mute".into()]))
    }

    fn open(&mut self, _: &Context, split: String) -> Result<Partition> {
        Ok(Partition(split))
    }
}

impl SplitReader for Partition {
    type Record = Timestamp;
    type Split = String;

    fn read(&mut self, records: &mut Vec<Timestamp>) -> Result<Progress> {
        records.extend((self.0 == "lively").then(Timestamp::now));
        Ok(Progress::Pending(Duration::from_millis(100)))
    }

    fn remainder(&self) -> String {
        self.0.clone()
    }
}

/// Writes 20 MB to standard output, and as much to the log.
fn flood(env: &Environment, fuse: Fuse) -> Result<()> {
    let lines = env.source(Sequence::new(0..20_000)).map(|number| format!("{number:>999}"));
    lines
        .map(|line| {
            eprintln!("{line}");
            line
        })
        .print();
    fuse.watch(env).print().parallelism(1);
    Ok(())
}
