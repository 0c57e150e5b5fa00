//! Jobs that show what the Kafka source and sink do.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser};
use yarnflow::format::{Format, Json, Utf8};
use yarnflow::kafka::{Kafka, KafkaSink, KafkaSource, Position};
use yarnflow::prelude::*;
use yarnflow::{Environment, Jobs, LookupTable, Result, parse_duration};

#[derive(Args)]
struct Input {
    brokers: String,
    /// A topic, or a pattern if it has a `*`.
    topic: String,
    /// `name=value`.
    #[arg(long)]
    property: Vec<String>,
    #[arg(long, value_parser = position, default_value = "earliest")]
    start: Position,
    #[arg(long, value_parser = position)]
    end: Option<Position>,
}

/// A word, `@MILLIS`, or `TOPIC=OFFSET,OFFSET` for the partitions in turn.
fn position(text: &str) -> Result<Position> {
    Ok(match (text, text.split_once('=')) {
        ("earliest", _) => Position::Earliest,
        ("latest", _) => Position::Latest,
        ("committed", _) => Position::Committed,
        (_, Some((topic, offsets))) => {
            let each = offsets.split(',').zip(0..);
            let each = each.map(|(offset, index)| Ok(((topic.into(), index), offset.parse()?)));
            Position::Offsets(each.collect::<Result<_>>()?)
        }
        _ => Position::Time(text.trim_start_matches('@').parse::<i64>()?.into()),
    })
}

impl Input {
    fn kafka(&self) -> Kafka {
        let pairs = self.property.iter().filter_map(|pair| pair.split_once('='));
        pairs.fold(Kafka::new(&self.brokers), |kafka, (name, value)| kafka.property(name, value))
    }

    fn source<F>(&self, format: F) -> KafkaSource<F> {
        let source = match self.topic.contains('*') {
            true => KafkaSource::matching(&self.kafka(), &self.topic, format),
            false => KafkaSource::new(&self.kafka(), [&self.topic], format),
        };
        let source = source.start_at(self.start.clone());
        self.end.iter().cloned().fold(source, KafkaSource::end_at)
    }
}

/// Prints each value, which is a number in JSON, or else copies it to a topic.
#[derive(Parser)]
struct Copy {
    #[command(flatten)]
    input: Input,
    /// Writes at least once.
    #[arg(long)]
    to: Option<String>,
    /// Prints what is no number, and goes on.
    #[arg(long)]
    tolerant: bool,
    /// Fails at a message if this file exists, and deletes it.
    #[arg(long)]
    trip: Option<PathBuf>,
}

fn copy(env: &Environment, Copy { input, to, tolerant, trip }: Copy) -> Result<()> {
    let numbers = Json::<i64>::new();
    if tolerant {
        let values = env.source(input.source(numbers.or_undecodable())).flat_map(|it| it.value);
        values.split().1.print();
    } else if let Some(topic) = to {
        let sink = KafkaSink::at_least_once(&input.kafka(), topic, Utf8);
        env.source(input.source(numbers)).sink(sink);
    } else {
        let show = move |number| match trip.as_ref().map(fs::remove_file) {
            Some(Ok(())) => Err("tripped"),
            _ => Ok(format!("={number}")),
        };
        env.source(input.source(numbers)).flat_map(|it| it.value).try_map(show).print();
    }
    Ok(())
}

/// Counts messages in windows of 100 ms. A value is its event time.
#[derive(Parser)]
struct Count {
    #[command(flatten)]
    input: Input,
    #[arg(long, value_parser = parse_duration)]
    idle_after: Option<Duration>,
}

fn count(env: &Environment, Count { input, idle_after }: Count) -> Result<()> {
    let watermarks = idle_after.into_iter().fold(Watermarks::ascending(), Watermarks::idle_after);
    env.source(input.source(Json::<i64>::new()))
        .flat_map(|message| message.value)
        .event_time(|time| *time, watermarks)
        .key_by_value(|_| ())
        .window(Windows::tumbling(Duration::from_millis(100)))
        .count()
        .map(|(window, (), count)| format!("window {} {count}", window.start))
        .print();
    Ok(())
}

/// Keeps looking up the numbers 0 to 9 in a table of the topic's values, and prints those that it finds.
#[derive(Parser)]
struct LookUp {
    #[command(flatten)]
    input: Input,
}

fn look_up(env: &Environment, LookUp { input }: LookUp) -> Result<()> {
    let table = LookupTable::new(input.source(Json::<u64>::new()), |message| message.value);
    let table = table.refresh_every(Duration::from_millis(200));
    let keys = env.source(Sequence::endless().per_second(100)).map(|n| n % 10);
    let found =
        keys.lookup(table, |key| Some(*key), |key, row| row.map(|_| format!("found={key}")));
    found.flat_map(|line| line).print();
    Ok(())
}

fn main() -> ExitCode {
    Jobs::new().job("copy", copy).job("look-up", look_up).job("count", count).main()
}
