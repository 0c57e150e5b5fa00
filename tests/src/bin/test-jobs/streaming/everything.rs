//! A job with every kind of state, whose lines do not depend on timing or on where it was resumed.
//!
//! The golden checkpoint and savepoint are this job's, so its first version must stay as it is.

use std::future;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yarnflow::prelude::*;
use yarnflow::process::{
    BroadcastContext, BroadcastProcess, BroadcastState, KeyContext, ListState, MapState, Process,
    StateName, States, Timer, ValueState,
};
use yarnflow::{AsyncCalls, Data, Error, Result};

use super::numbers::{Numbers, Span};

const COUNT: u64 = 80;
const HALF: u64 = COUNT / 2;
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
/// Too much to be stored in the manifest.
const BALLAST_BYTES: usize = 17_000;

#[derive(clap::Parser)]
pub(super) struct Args {
    output: String,
    /// Waits for ever halfway, with a call in flight.
    #[arg(long)]
    pause: bool,
    #[arg(long)]
    change: Option<Change>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Change {
    AddMapAndField,
    AlterType,
    RemoveOperator,
}

/// What the process function keeps for each key, in some version of the job.
trait Total: Data + Default {
    fn add(&mut self, n: u64) -> u64;
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Sum {
    sum: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct SumAndLast {
    #[serde(default)]
    last: u64,
    sum: u64,
}

impl Total for Sum {
    fn add(&mut self, n: u64) -> u64 {
        self.sum += n;
        self.sum
    }
}

impl Total for SumAndLast {
    fn add(&mut self, n: u64) -> u64 {
        (self.last, self.sum) = (n, self.sum + n);
        self.sum
    }
}

impl Total for u64 {
    fn add(&mut self, n: u64) -> u64 {
        *self += n;
        *self
    }
}

struct Accounts<V> {
    total: ValueState<V>,
    seen: ListState<u64>,
    by_digit: MapState<u64, u64>,
    ballast: BroadcastState<String>,
}

impl<V: Total> Accounts<V> {
    fn open(states: &mut States<Text>) -> Result<Self> {
        Ok(Self {
            total: states.value("total")?,
            seen: states.list(StateName::expiring("seen", CENTURY))?,
            by_digit: states.map("by digit")?,
            ballast: states.broadcast("ballast")?,
        })
    }
}

impl<V: Total> Process<Text, u64> for Accounts<V> {
    type Out = String;

    fn process(
        &mut self,
        n: u64,
        cx: &mut KeyContext<Text>,
        out: &mut Collector<String>,
    ) -> Result<()> {
        out.emit(format!("total {n} {}", self.total.update(cx, |total| total.add(n))));
        self.seen.push(cx, n);
        self.by_digit.update(cx, n % 10, |count| *count += 1);
        // Only the first half sets timers, so a job that lost them would not set them again.
        if n < HALF {
            cx.set_timer(Timer::EventTime(1000.into()));
            cx.set_timer(Timer::ProcessingTime(Timestamp::MAX));
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        cx: &mut KeyContext<Text>,
        out: &mut Collector<String>,
    ) -> Result<()> {
        let (seen, zeros) = (self.seen.take(cx), self.by_digit.get(cx, &0));
        out.emit(format!("timer {} {seen:?} {zeros:?} {}", cx.key(), self.ballast.get(cx).len()));
        Ok(())
    }
}

impl<V: Total> BroadcastProcess<Text, u64, u64> for Accounts<V> {
    fn on_broadcast(&mut self, _: u64, cx: &mut BroadcastContext<Text>) -> Result<()> {
        self.ballast.get_mut(cx).push_str(&"x".repeat(BALLAST_BYTES));
        Ok(())
    }
}

fn accounts<V: Total>(numbers: &Stream<u64>) -> Stream<String> {
    let keyed = numbers.clone().key_by_value(|n| Text::from(format!("account-{}", n % 7)));
    let first = numbers.clone().filter(|n| *n == 0);
    keyed.process_with_broadcast(first, Accounts::<V>::open).name("accounts")
}

fn lines<T: Data + std::fmt::Debug>(label: &'static str, rows: Stream<T>) -> Stream<String> {
    rows.map(move |row| format!("{label} {row:?}"))
}

pub(super) fn job(env: &Environment, Args { output, pause, change }: Args) -> Result<()> {
    let silent_from = if pause { HALF } else { COUNT };
    let mut numbers = env.source(Numbers { splits: vec![Span(0..COUNT)], silent_from });
    if change == Some(Change::AddMapAndField) {
        numbers = numbers.map(|n| n);
    }
    let numbers = numbers.event_time(|n| *n as i64 - 20, Watermarks::ascending());
    let keyed = || numbers.clone().key_by_value(|n| n % 3);
    let ms = Duration::from_millis;

    let windows = |windows| {
        let sums = keyed().window(windows).sum(|n| *n);
        sums.map(|(Window { start, end }, key, sum)| format!("window {start} {end} {key} {sum}"))
    };
    let calls = numbers.clone().map_async(AsyncCalls::unordered(4, CENTURY), move |n| async move {
        if pause && n == HALF - 1 {
            future::pending::<()>().await;
        }
        Ok::<_, Error>(n)
    });
    let mut all = windows(Windows::sliding(ms(25), ms(10)))
        .union(windows(Windows::session(ms(5))))
        .union(lines("count", keyed().sliding_count_window(5, 3).sum(|n| *n)))
        .union(lines("join", keyed().interval_join(keyed(), 5..=7)))
        .union(lines("call", calls))
        .union(match change {
            None | Some(Change::RemoveOperator) => accounts::<Sum>(&numbers),
            Some(Change::AddMapAndField) => accounts::<SumAndLast>(&numbers),
            Some(Change::AlterType) => accounts::<u64>(&numbers),
        });
    if change != Some(Change::RemoveOperator) {
        all = all.union(lines("running", keyed().running().count().name("tally")));
    }
    all.write_lines(output).uid("output");
    Ok(())
}
