//! Copies a Kafka topic to another, exactly once.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use yarnflow::format::Raw;
use yarnflow::kafka::{Kafka, KafkaSink, KafkaSource, Position};

/// Copies a topic from its earliest offset. Each checkpoint commits what has been copied.
#[derive(Parser)]
struct Args {
    /// Some of the cluster's brokers, with commas between them.
    #[arg(long, value_name = "HOST:PORT")]
    brokers: String,
    /// The topic to read.
    #[arg(long, value_name = "TOPIC")]
    from: String,
    /// The topic to write.
    #[arg(long, value_name = "TOPIC")]
    to: String,
    /// A file of Kafka's client properties, such as those of SASL and TLS.
    #[arg(long, value_name = "FILE")]
    properties: Option<PathBuf>,
    /// End after the messages that the topic has now.
    #[arg(long)]
    once: bool,
}

fn main() -> ExitCode {
    yarnflow::main(|env, args: Args| {
        let kafka = args.properties.iter().fold(Kafka::new(args.brokers), Kafka::properties_file);
        let mut source = KafkaSource::new(&kafka, [&args.from], Raw);
        if args.once {
            source = source.end_at(Position::Latest);
        }
        // The length tells a relay from `a-b` to `c` from one from `a` to `b-c`.
        let prefix = format!("relay-{}-{}-{}", args.from, args.to, args.from.len());
        env.source(source).sink(KafkaSink::exactly_once(&kafka, args.to, Raw, prefix));
        Ok(())
    })
}
