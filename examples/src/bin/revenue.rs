//! Orders from Kafka, deduplicated and summed for each shop and Berlin day, into Parquet.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use yarnflow::files::{FileSink, FileSource};
use yarnflow::format::{Csv, Json, Parquet};
use yarnflow::kafka::{Kafka, KafkaSource};
use yarnflow::{Decimal, LookupTable, Zone, prelude::*};

#[derive(clap::Parser)]
struct Args {
    #[arg(long)]
    brokers: String,
    #[arg(long)]
    topic: String,
    #[arg(long)]
    shops: String,
    #[arg(long)]
    output: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: Text,
    shop: i64,
    at: Timestamp,
    amount: Decimal<18, 2>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Shop {
    shop: i64,
    name: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Revenue {
    shop: i64,
    name: Option<String>,
    revenue: Decimal<38, 2>,
}

fn main() -> std::process::ExitCode {
    yarnflow::main(|env, args: Args| {
        let berlin: Zone = "Europe/Berlin".parse()?;
        let output = args.output.trim_end_matches('/');
        let format = Json::<Order>::new().or_undecodable();
        let topic = KafkaSource::new(&Kafka::new(args.brokers), [args.topic], format);
        let (orders, broken) = env.source(topic).uid("orders").flat_map(|it| it.value).split();
        broken.sink(FileSink::new(format!("{output}-rejected"), Json::new())).uid("rejected");
        let shops = FileSource::new(args.shops, Csv::<Shop>::new());
        let shops = LookupTable::new(shops, |it| it.shop).refresh_every(Duration::from_hours(1));
        let disorder = Watermarks::bounded(Duration::from_mins(10));
        let orders = orders.event_time(|it| it.at, disorder.idle_after(Duration::from_mins(1)));
        // No order is too late for this while the longest day still takes it.
        let orders = orders.key_by(|it| &it.id).deduplicate(Duration::from_hours(25)).uid("ids");
        let days = orders.key_by(|it| &it.shop).window(Windows::days(berlin));
        let totals = days.sum(|it| it.amount).uid("totals");
        let named = |(_, shop, revenue), row: Option<&Shop>| Revenue {
            shop,
            name: row.map(|it| it.name.clone()),
            revenue,
        };
        let table = FileSink::new(output, Parquet::new()).partition_by_time("day=%Y-%m-%d");
        totals.lookup(shops, |it| it.1, named).sink(table.time_zone(berlin)).uid("table");
        Ok(())
    })
}
