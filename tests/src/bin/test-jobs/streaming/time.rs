//! Jobs whose watermarks are put to the test.

use std::sync::Once;
use std::thread;
use std::time::Duration;

use yarnflow::files::FileSource;
use yarnflow::format::Utf8;
use yarnflow::prelude::*;
use yarnflow::{AsyncCalls, Error, Result, parse_duration};

use super::numbers::{Numbers, Span};

/// A time in milliseconds, and text that only takes up room.
type Event = (u64, String);

/// `window START COUNT` for windows of 100 ms, and `late TIME` for each late record.
fn count(timed: Stream<Event>) -> Stream<String> {
    let windows = timed.window_all(Windows::tumbling(Duration::from_millis(100)));
    let rows = windows.with_late().count().map(|row| match row {
        Either::Left((window, count)) => format!("window {} {count}", window.start),
        Either::Right((time, _)) => format!("late {time}"),
    });
    rows.parallelism(1)
}

fn stamp(times: Stream<u64>, padding: usize, idle_after: Option<Duration>) -> Stream<Event> {
    let watermarks = idle_after.into_iter().fold(Watermarks::ascending(), Watermarks::idle_after);
    let events = times.map(move |time| (time, "x".repeat(padding)));
    events.event_time(|(time, _)| *time as i64, watermarks)
}

/// Calls that keep the operator which assigns time from hearing of splits.
fn echo(numbers: Stream<u64>) -> Stream<u64> {
    numbers.map_async(AsyncCalls::ordered(100, Duration::MAX), async |n| Ok::<_, Error>(n))
}

#[derive(clap::Parser)]
pub(super) struct TwoSplits {
    /// The second split gives nothing.
    #[arg(long)]
    silent: bool,
    #[arg(long, value_parser = parse_duration)]
    idle_after: Option<Duration>,
    /// Keeps watermarks for each task, and not for each split.
    #[arg(long)]
    per_task: bool,
}

/// Prints its windows, and `read TIME` now and then.
pub(super) fn two_splits(env: &Environment, args: TwoSplits) -> Result<()> {
    const NEVER: u64 = 1 << 40;
    let second = if args.silent { NEVER } else { 0 };
    let splits = vec![Span(0..u64::MAX), Span(second..u64::MAX)];
    let times = env.source(Numbers { splits, silent_from: NEVER });
    let timed = stamp(if args.per_task { echo(times) } else { times }, 0, args.idle_after);
    let progress =
        timed.clone().filter(|(time, _)| time % 500 == 0).map(|(time, _)| format!("read {time}"));
    count(timed).union(progress).print();
    Ok(())
}

#[derive(clap::Parser)]
pub(super) struct Stalling {
    output: String,
    count: u64,
    #[arg(value_parser = parse_duration)]
    idle_after: Duration,
    #[arg(value_parser = parse_duration)]
    stall: Duration,
    /// Keeps watermarks for each task, and not for each split.
    #[arg(long)]
    per_task: bool,
}

/// Stalls once before its sink, at the first window, and says so.
pub(super) fn stalling(env: &Environment, args: Stalling) -> Result<()> {
    static STALL: Once = Once::new();
    let times = env.source(Sequence::new(0..args.count).per_second(20_000));
    let times = if args.per_task { echo(times) } else { times };
    let stall = move |row| {
        STALL.call_once(|| {
            thread::sleep(args.stall);
            println!("stalled");
        });
        row
    };
    // Records this large soon fill every buffer.
    let rows = count(stamp(times, 4000, Some(args.idle_after)));
    rows.map(stall).parallelism(1).write_lines(args.output);
    Ok(())
}

#[derive(clap::Parser)]
pub(super) struct Watching {
    input: String,
    output: String,
}

/// Counts the times in the files of a directory, one a line, as the files come.
pub(super) fn watching(env: &Environment, args: Watching) -> Result<()> {
    let lines = env.source(FileSource::new(args.input, Utf8).watch(Duration::from_millis(100)));
    count(stamp(lines.try_map(|line| line.parse()), 0, None)).write_lines(args.output);
    Ok(())
}

#[derive(clap::Parser)]
pub(super) struct Dropping {}

/// Drops the last of a second's records, whose window has long fired.
pub(super) fn dropping(env: &Environment, _: Dropping) -> Result<()> {
    let times = env.source(Sequence::new(0..1000).per_second(1000)).map(|number| number % 999);
    stamp(times, 0, None)
        .window_all(Windows::tumbling(Duration::from_millis(1)))
        .count()
        .map(|(_, count)| count)
        .print();
    Ok(())
}

#[derive(clap::Parser)]
pub(super) struct Twins {
    output: String,
    first: String,
    second: String,
}

/// Copies the lines of two paths, whose sources have nothing but their order to tell them apart.
pub(super) fn twins(env: &Environment, args: Twins) -> Result<()> {
    let watch = |path| env.source(FileSource::new(path, Utf8).watch(Duration::from_millis(100)));
    watch(args.first).union(watch(args.second)).write_lines(args.output);
    Ok(())
}
