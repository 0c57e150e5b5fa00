//! The examples of jobs, each as its page prints it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use yarnflow::files::{FileSink, FileSource};
use yarnflow::format::{Csv, Json, Parquet, Utf8};
use yarnflow::prelude::*;
use yarnflow::testing::TestJob;
use yarnflow::{AsyncCalls, Date, Decimal, KeySelector, KeyedStream, Result};

#[derive(Clone, Serialize, Deserialize)]
struct Sale { shop: String }

#[derive(Clone, Serialize, Deserialize)]
struct Payment { country_code: String }

#[derive(Clone, Serialize, Deserialize)]
struct Order { customer: String }

#[derive(Clone, Serialize, Deserialize)]
struct View { page: String, millis: i64 }

impl View {
    fn parse(line: &str) -> Result<Self> {
        Ok(serde_json::from_str(line)?)
    }
}

mod readme {
    use yarnflow::prelude::*;

    #[derive(clap::Parser)]
    struct Args {
        input: String,
        output: String,
    }

    fn main() -> std::process::ExitCode {
        yarnflow::main(|env, args: Args| {
            env.read_text(args.input)
                .flat_map_into(|line, words| {
                    words.extend(line.split_ascii_whitespace().map(Text::from));
                    Ok(())
                })
                .key_by(|word| word)
                .at_end()
                .count()
                .map(|(word, count)| format!("{word}\t{count}"))
                .write_lines(args.output);
            Ok(())
        })
    }
}

mod orders {
    use std::time::Duration;

    use serde::{Deserialize, Serialize};
    use yarnflow::files::FileSource;
    use yarnflow::format::Json;
    use yarnflow::prelude::*;

    #[derive(Clone, Serialize, Deserialize)]
    struct Order { time: Timestamp, shop: String, cents: i64 }

    fn main() -> std::process::ExitCode {
        yarnflow::main(|env, _: yarnflow::NoArgs| {
            let files = FileSource::new("hdfs:///orders", Json::<Order>::new()).watch(Duration::from_secs(10));
            env.source(files)
                .uid("orders")
                .event_time(|order| order.time, Watermarks::bounded(Duration::from_secs(300)))
                .key_by(|order| &order.shop)
                .window(Windows::tumbling(Duration::from_secs(60)))
                .sum(|order| order.cents)
                .uid("revenue")
                .map(|(window, shop, cents)| format!("{}\t{shop}\t{cents}", window.start))
                .write_lines("hdfs:///revenue")
                .uid("revenue-files");
            Ok(())
        })
    }
}

mod first_job {
    use yarnflow::prelude::*;

    #[derive(clap::Parser)]
    struct Args {
        #[arg(long)]
        input: String,
        #[arg(long)]
        output: String,
    }

    fn main() -> std::process::ExitCode {
        yarnflow::main(|env, args: Args| {
            env.read_text(args.input)
                .flat_map(|line| line.split_whitespace().map(Text::from).collect::<Vec<_>>())
                .key_by(|word| word)
                .at_end()
                .count()
                .uid("counts")
                .map(|(word, count)| format!("{word}\t{count}"))
                .write_lines(args.output);
            Ok(())
        })
    }
}

mod several_jobs {
    use super::{Environment, Result};

    fn orders(_: &Environment) -> Result<()> { Ok(()) }
    fn refunds(_: &Environment) -> Result<()> { Ok(()) }

    use yarnflow::{Jobs, NoArgs};

    fn main() -> std::process::ExitCode {
        Jobs::new().job("orders", |env, _: NoArgs| orders(env)).job("refunds", |env, _: NoArgs| refunds(env)).main()
    }
}

fn a_field_with_its_own_encoding() {
    mod cents {
        pub(super) fn serialize<S: serde::Serializer>(cents: &i64, to: S) -> Result<S::Ok, S::Error> {
            to.serialize_i64(*cents)
        }

        pub(super) fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
            serde::Deserialize::deserialize(from)
        }
    }

    #[derive(Clone, Serialize, Deserialize)]
    struct Sale {
        #[serde(with = "cents")] // both directions
        amount: i64,
    }
}

fn views_per_minute(env: &Environment) {
    env.read_text("hdfs:///views")
        .try_map(|line| View::parse(&line))
        .event_time(|view| view.millis, Watermarks::bounded(Duration::from_secs(5)))
        .key_by(|view| &view.page)
        .window(Windows::tumbling(Duration::from_secs(60)))
        .count()
        .map(|(window, page, views)| format!("{}\t{page}\t{views}", window.start))
        .write_lines("hdfs:///views-per-minute");
}

fn calendar_windows(keyed: KeyedStream<Sale, impl KeySelector<Sale, Key = String>>) -> Result<Stream<(Option<Date>, String, u64)>> {
    Ok({
        use yarnflow::{Date, Zone};

        let berlin: Zone = "Europe/Berlin".parse()?;
        keyed.window(Windows::days(berlin)).count().map(move |(day, shop, n)| (Date::at(day.start, berlin), shop, n))
    })
}

fn late_records(keyed: KeyedStream<Sale, impl KeySelector<Sale, Key = String>>, windows: Windows) {
    let (counts, late) = keyed.window(windows).with_late().count().split();
    let _: (Stream<(Window, String, u64)>, Stream<Sale>) = (counts, late);
}

fn async_calls(ids: Stream<u64>) -> Stream<String> {
    async fn look_up(id: u64) -> Result<String> {
        Ok(id.to_string())
    }

    ids.map_async(AsyncCalls::ordered(100, Duration::from_secs(5)), look_up)
}

fn clicks_per_second(clicks: Stream<char>) -> Stream<(char, u64)> {
    let seconds = clicks.key_by(|click| click).window(Windows::tumbling(Duration::from_secs(1)));
    seconds.count().map(|(_, click, count)| (click, count))
}

#[test]
fn clicks_are_counted_across_a_restart() -> yarnflow::Result<()> {
    let mut job = TestJob::new(clicks_per_second)?;
    job.send_at(100, 'a')?;
    job.restart(3)?; // from a savepoint, at a parallelism of 3
    job.send_at(900, 'a')?;
    job.watermark(999)?;
    assert_eq!(job.output(), [('a', 2)]);
    Ok(())
}

fn error_lines(env: &Environment) {
    env.read_text("hdfs:///logs/2026-01-*")
        .filter(|line| line.contains("ERROR"))
        .write_lines("hdfs:///errors");
}

fn recent_partitions() -> impl yarnflow::connector::Source {
    FileSource::new("hdfs:///warehouse/sales", Parquet::<Sale>::new())
        .partition_filter("dt", |day| day >= Some("2026-03-01"))
}

fn watched_directory(env: &Environment) -> Stream<String> {
    env.source(FileSource::new("hdfs:///incoming", Utf8).watch(Duration::from_secs(10)))
}

fn partitioned_sink(payments: Stream<Payment>) {
    payments.sink(
        FileSink::new("hdfs:///payments", Parquet::new())
            .partition_by_time("dt=%Y-%m-%d/hour=%H")
            .partition_by("country", |payment: &Payment| payment.country_code.clone())
            .merge_files(),
    );
}

fn csv_to_parquet(env: &Environment) {
    use yarnflow::files::{FileSink, FileSource};
    use yarnflow::format::{Csv, Parquet};

    #[derive(Clone, Serialize, Deserialize)]
    struct Sale { time: Timestamp, shop: String, cents: i64, note: Option<String> }

    env.source(FileSource::new("hdfs:///sales/*.csv.gz", Csv::<Sale>::new()))
        .sink(FileSink::new("hdfs:///warehouse/sales", Parquet::new()));
}

fn revenue(env: &Environment) -> Stream<(Date, Decimal<38, 2>)> {
    let orders = env.source(FileSource::new("orders.csv", Csv::<Order>::new()));
    use yarnflow::{Date, Decimal};

    #[derive(Clone, Serialize, Deserialize)]
    struct Order { day: Date, price: Decimal<10, 2>, quantity: u32 }

    orders
        .try_map(|order| order.price.mul_rounded(order.quantity).map(|total| (order.day, total)).ok_or("too large"))
        .key_by(|(day, _)| day)
        .at_end()
        .sum(|(_, total)| *total)   // (Date, Decimal<38, 2>)
}

fn another_encoding(env: &Environment) -> Stream<Sale> {
    env.source(FileSource::new("hdfs:///exports/*.csv.bz2", Csv::<Sale>::new()).encoding("gbk"))
}

fn undecodable_records(env: &Environment) -> Stream<Sale> {
    let format = Json::<Sale>::new().or_undecodable();
    let (sales, rejects) = env.source(FileSource::new("hdfs:///sales", format)).split();
    rejects.sink(FileSink::new("hdfs:///rejects", Json::new()));
    sales
}

fn invoice(order: &Order) -> Sale {
    Sale { shop: order.customer.clone() }
}

fn invoices(env: &Environment) {
    use yarnflow::format::Json;
    use yarnflow::kafka::{Kafka, KafkaSink, KafkaSource, Message};

    let kafka = Kafka::new("broker1:9092,broker2:9092").property("group.id", "billing");
    env.source(KafkaSource::new(&kafka, ["orders"], Json::<Order>::new()))
        .uid("orders")
        .flat_map(|message| message.value)
        .map(|order| Message::new(invoice(&order)).with_key(order.customer))
        .sink(KafkaSink::exactly_once(&kafka, "invoices", Json::new(), "billing"))
        .uid("invoices");
}

mod operators {
    use std::time::Duration;

    use serde::{Deserialize, Serialize};
    use yarnflow::files::FileSource;
    use yarnflow::format::Csv;
    use yarnflow::prelude::*;
    use yarnflow::{LookupTable, Rejected};

    #[derive(Clone, Serialize, Deserialize)]
    struct Order { id: u64, shop: u32 }

    #[derive(Clone, Serialize, Deserialize)]
    struct Shop { id: u32, name: String }

    fn errors_and_counters(lines: Stream<String>) -> (Stream<u64>, Stream<String>) {
        let (numbers, rejected) = lines.try_map_or_reject(|line| line.parse::<u64>()).split();
        let reasons = rejected.map_with_context(|context| {
            let counter = context.counter("rejected");
            Ok(move |line: Rejected<String>| {
                counter.add(1);
                format!("{}: {}", line.record, line.reason)
            })
        });
        (numbers, reasons)
    }

    fn deduplication(orders: Stream<Order>) -> Stream<Order> {
        orders.key_by(|order| &order.id).deduplicate(Duration::from_secs(3600))
    }

    fn lookup(orders: Stream<Order>) -> Stream<(u64, Option<String>)> {
        let shops = FileSource::new("hdfs:///shops.csv", Csv::<Shop>::new());
        let shops = LookupTable::new(shops, |shop| shop.id).refresh_every(Duration::from_secs(3600));
        orders.lookup(shops, |order| order.shop, |order, shop| (order.id, shop.map(|shop| shop.name.clone())))
    }
}
