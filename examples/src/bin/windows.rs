//! Counts and sums events in tumbling, sliding or session windows of event time.

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use yarnflow::parse_duration;
use yarnflow::prelude::*;

/// Reads `time_ms,key,value` lines, and writes `start<TAB>end<TAB>key<TAB>count<TAB>sum` for each
/// window and key.
#[derive(Parser)]
struct Args {
    /// A file, a directory or a glob of events.
    #[arg(long, value_name = "PATH")]
    input: String,
    /// The directory for the rows.
    #[arg(long, value_name = "DIR")]
    output: String,
    /// The length of each window, such as `10s`.
    #[arg(long, value_parser = parse_duration, required_unless_present = "gap")]
    size: Option<Duration>,
    /// The time from one window to the next. Without it, windows tumble.
    #[arg(long, value_parser = parse_duration, requires = "size")]
    slide: Option<Duration>,
    /// The silence that ends a session, in place of a size.
    #[arg(long, value_parser = parse_duration, conflicts_with_all = ["size", "slide"])]
    gap: Option<Duration>,
    /// How much older an event may be than the newest one before it.
    #[arg(long, value_parser = parse_duration, default_value = "0s")]
    disorder: Duration,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Event {
    time: i64,
    key: Text,
    value: i64,
}

/// A field without the spaces and quotes around it.
fn bare(field: &str) -> &str {
    let field = field.trim();
    field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(field)
}

/// Reads one line. An empty one holds no event.
fn parse(line: &str) -> Result<Option<Event>, String> {
    let mut fields = line.split(',').map(bare);
    if fields.clone().all(str::is_empty) {
        return Ok(None);
    }
    let mut event = || {
        let (time, key, value) = (fields.next()?, fields.next()?, fields.next()?);
        let event = Event { time: time.parse().ok()?, key: key.into(), value: value.parse().ok()? };
        fields.all(str::is_empty).then_some(event)
    };
    event().map(Some).ok_or_else(|| {
        format!(
            "expected `time_ms,key,value` with whole numbers, but found `{}`",
            line.escape_debug()
        )
    })
}

fn rows(lines: Stream<String>, windows: Windows, disorder: Duration) -> Stream<String> {
    // No sum of 64-bit values can overflow 128 bits.
    let sum = aggregate::sum(|event: &Event| i128::from(event.value));
    lines
        .try_flat_map(|line| parse(&line))
        .name("parse")
        .event_time(|event| event.time, Watermarks::bounded(disorder))
        .key_by(|event| &event.key)
        .window(windows)
        .aggregate((aggregate::count(), sum))
        .map(|(Window { start, end }, key, (count, sum))| {
            format!("{start}\t{end}\t{key}\t{count}\t{sum}")
        })
}

fn main() -> ExitCode {
    yarnflow::main(|env, args: Args| {
        let windows = match args.size {
            Some(size) => Windows::sliding(size, args.slide.unwrap_or(size)),
            None => Windows::session(args.gap.ok_or("give `--size` or `--gap`")?),
        };
        rows(env.read_text(args.input), windows, args.disorder).write_lines(args.output);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use yarnflow::testing::TestJob;

    use super::*;

    #[test]
    fn a_window_fires_once_the_disorder_has_passed() -> yarnflow::Result<()> {
        let second = Duration::from_secs(1);
        let mut job = TestJob::new(move |lines| rows(lines, Windows::tumbling(second), second))?;
        for line in ["-1,a,5", "", "999,a,1", "-1000,a,-7"] {
            job.send(line.into())?;
        }
        assert_eq!(job.output(), [""; 0]);
        job.send("1000,b,2".into())?;
        assert_eq!(job.output(), ["-1000\t0\ta\t2\t-2"]);
        Ok(())
    }

    #[test]
    fn a_line_of_another_shape_is_refused() {
        for line in ["1,a", "1,a,2,3", "1.5,a,2", "1;a;2"] {
            assert!(parse(line).unwrap_err().ends_with(&format!("`{line}`")));
        }
    }
}
