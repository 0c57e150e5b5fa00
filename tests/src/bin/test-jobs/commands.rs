//! Jobs for the commands that inspect and upgrade.

use std::time::Duration;
use std::{fmt, fs};

use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};
use yarnflow::connector::{Discovery, Progress, Source, SplitReader};
use yarnflow::prelude::*;
use yarnflow::process::{KeyContext, Process, Timer, ValueState};
use yarnflow::{Context, Data, Jobs, NoArgs, Result};

pub(crate) fn add(jobs: Jobs) -> Jobs {
    jobs.job("evolving", evolving).job("one-silent-split", one_silent_split).job("recite", recite)
}

const KEYS: u64 = 1000;

/// The builds of one job, as its author might write them in turn.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Build {
    /// Only this one sets timers.
    First,
    /// Has one more `map`, and one more field in its state.
    Extended,
    /// Keeps its count as text.
    Retyped,
    /// Fails at its first record.
    Broken,
}

#[derive(Parser)]
struct Evolving {
    build: Build,
    count: u64,
    rate: u64,
    output: String,
}

/// The `ledger` example, which also writes `timer KEY` at its end for each key of the first build.
fn evolving(env: &Environment, args: Evolving) -> Result<()> {
    let numbers = env.source(Sequence::new(0..args.count).per_second(args.rate));
    let lines = match args.build {
        Build::First => ledger::<Seen>(numbers, args.build),
        Build::Extended => ledger::<SeenAndTagged>(numbers.map(|n| n), args.build),
        Build::Retyped => ledger::<SeenAsText>(numbers, args.build),
        Build::Broken => ledger::<Seen>(numbers, args.build),
    };
    lines.write_lines(args.output);
    Ok(())
}

fn ledger<S: Counter>(numbers: Stream<u64>, build: Build) -> Stream<String> {
    let keyed = numbers.key_by_value(|n| n % KEYS);
    keyed.process(move |it| Ok(Ledger::<S> { seen: it.value("seen")?, build })).name("ledger")
}

trait Counter: Data + Default {
    fn next(&mut self) -> u64;
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Seen {
    count: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct SeenAndTagged {
    #[serde(default)]
    tag: String,
    count: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct SeenAsText {
    count: String,
}

impl Counter for Seen {
    fn next(&mut self) -> u64 {
        self.count += 1;
        self.count
    }
}

impl Counter for SeenAndTagged {
    fn next(&mut self) -> u64 {
        self.count += 1;
        self.count
    }
}

impl Counter for SeenAsText {
    fn next(&mut self) -> u64 {
        self.count.push('|');
        self.count.len() as u64
    }
}

struct Ledger<S> {
    seen: ValueState<S>,
    build: Build,
}

impl<S: Counter> Process<u64, u64> for Ledger<S> {
    type Out = String;

    fn process(
        &mut self,
        n: u64,
        cx: &mut KeyContext<u64>,
        out: &mut Collector<String>,
    ) -> Result<()> {
        match self.build {
            Build::First => cx.set_timer(Timer::EventTime(Timestamp::from_millis(1))),
            Build::Broken => return Err("this build is broken".into()),
            Build::Extended | Build::Retyped => {}
        }
        out.emit(format!("{n}\t{}", self.seen.update(cx, S::next)));
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        cx: &mut KeyContext<u64>,
        out: &mut Collector<String>,
    ) -> Result<()> {
        out.emit(format!("timer {}", cx.key()));
        Ok(())
    }
}

/// Counts in windows that never fire, because one of its two splits never has a record.
fn one_silent_split(env: &Environment, _: NoArgs) -> Result<()> {
    env.source(Sensors)
        .event_time(|millis| Timestamp::from_millis(*millis), Watermarks::ascending())
        .window_all(Windows::tumbling(Duration::from_secs(1)))
        .count()
        .map(|_| "a window fired".to_owned())
        .print();
    Ok(())
}

#[derive(Clone)]
struct Sensors;

#[derive(Clone, Serialize, Deserialize)]
struct Sensor {
    /// The time of its next record, if it has any.
    next: Option<i64>,
}

impl fmt::Display for Sensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.next.is_some() { "lively-sensor" } else { "silent-sensor" })
    }
}

impl Source for Sensors {
    type Record = i64;
    type Split = Sensor;
    type Discovered = ();
    type Reader = Sensor;

    fn name(&self) -> &str {
        "sensors"
    }

    fn is_bounded(&self) -> bool {
        false
    }

    fn discover(&mut self, _: &Context, _: u32, (): &mut ()) -> Result<Discovery<Sensor>> {
        Ok(Discovery::last(vec![Sensor { next: Some(0) }, Sensor { next: None }]))
    }

    fn open(&mut self, _: &Context, split: Sensor) -> Result<Sensor> {
        Ok(split)
    }
}

impl SplitReader for Sensor {
    type Record = i64;
    type Split = Self;

    fn read(&mut self, records: &mut Vec<i64>) -> Result<Progress> {
        records.extend(self.next);
        self.next = self.next.map(|millis| millis + 1000);
        Ok(Progress::Pending(Duration::from_millis(200)))
    }

    fn remainder(&self) -> Self {
        self.clone()
    }
}

#[derive(Parser)]
struct Recite {
    file: String,
}

/// Prints a file of its container's working directory over and over, and fails without it.
fn recite(env: &Environment, Recite { file }: Recite) -> Result<()> {
    let ticks = env.source(Sequence::endless().per_second(5));
    ticks.try_map(move |_| fs::read_to_string(&file)).name("recite").print();
    Ok(())
}
