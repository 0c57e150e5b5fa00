//! JSON events from Kafka, through an event-time window, into partitioned Parquet.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use yarnflow::files::FileSink;
use yarnflow::format::{Json, Parquet};
use yarnflow::kafka::{Kafka, KafkaSource};
use yarnflow::parse_duration;
use yarnflow::prelude::*;

/// Reads sales such as `{"time": 1769842800000, "shop": "north", "cents": 250}`, and writes each
/// shop's totals for each window under `dt=2026-01-31/hour=07`. Each checkpoint commits files.
#[derive(Parser)]
struct Args {
    /// Some of the cluster's brokers, with commas between them.
    #[arg(long, value_name = "HOST:PORT")]
    brokers: String,
    /// The topic of the sales.
    #[arg(long)]
    topic: String,
    /// The directory of the table.
    #[arg(long, value_name = "DIR")]
    output: String,
    /// A file of Kafka's client properties, such as those of SASL and TLS.
    #[arg(long, value_name = "FILE")]
    properties: Option<PathBuf>,
    /// The length of a window.
    #[arg(long, value_parser = parse_duration, default_value = "1min")]
    window: Duration,
    /// How far out of order the sales of one partition may be.
    #[arg(long, value_parser = parse_duration, default_value = "10s")]
    disorder: Duration,
    /// After how long a silent partition stops holding the windows back.
    #[arg(long, value_parser = parse_duration, default_value = "1min")]
    idle_after: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    time: Timestamp,
    shop: Text,
    cents: i32,
}

#[derive(Clone, Serialize, Deserialize)]
struct Totals {
    window_start: Timestamp,
    shop: Text,
    sales: u64,
    cents: i64,
}

fn main() -> ExitCode {
    yarnflow::main(|env, args: Args| {
        let kafka = args.properties.iter().fold(Kafka::new(args.brokers), Kafka::properties_file);
        let watermarks = Watermarks::bounded(args.disorder).idle_after(args.idle_after);
        let table = FileSink::new(args.output, Parquet::new());
        env.source(KafkaSource::new(&kafka, [args.topic], Json::<Sale>::new()))
            .uid("sales")
            .flat_map(|message| message.value)
            .event_time(|sale| sale.time, watermarks)
            .key_by(|sale| &sale.shop)
            .window(Windows::tumbling(args.window))
            .aggregate((aggregate::count(), aggregate::sum(|sale: &Sale| i64::from(sale.cents))))
            .uid("totals")
            .map(|(window, shop, (sales, cents))| Totals {
                window_start: window.start,
                shop,
                sales,
                cents,
            })
            .sink(table.partition_by_time("dt=%Y-%m-%d/hour=%H"))
            .uid("table");
        Ok(())
    })
}
