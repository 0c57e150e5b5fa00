//! The `revenue` example across the end of daylight saving, a stop and a resume, against DuckDB.

use std::fmt::Write;
use std::fs;

use rdkafka::producer::{BaseRecord, Producer};
use yarnflow_testbed::{Pyarrow, Testbed, debug_binary, wait_for};
use yarnflow_tests::{Launch, Run, Topic, hdfs_lines};

use crate::kafka::scene::{INTERVAL, Scene};

const SHOPS: u32 = 200_000;
const PARTITIONS: usize = 3;
const BROKEN: [&str; 3] = [
    "not JSON",
    r#"{"id":"cut","shop":7,"#,
    r#"{"id":"no time","shop":7,"at":"soon","amount":1.00}"#,
];
/// Berlin's days begin at 22:00 UTC until the clocks change at 01:00 UTC on the 25th, and then at 23:00.
const COMPARE: &str = r#"
import os, sys, duckdb
os.chdir(sys.argv[1])
expected = duckdb.sql("""
    with orders as (
        select distinct id, shop, replace("at", 'Z', '')::timestamp as utc, amount::decimal(18, 2) as amount
        from read_json('orders.json', columns={id: 'text', shop: 'bigint', "at": 'text', amount: 'text'}))
    select (utc + to_hours(if(utc < '2026-10-25 01:00', 2, 1)))::date, shop, name, sum(amount)
    from orders left join read_csv('shops.csv') using (shop) group by all order by all""").fetchall()
found = duckdb.sql("select day, shop, name, revenue from 'table/*/*.parquet' order by all").fetchall()
assert found == expected, (len(found), len(expected), set(found) ^ set(expected))
print(*sorted({str(row[0]) for row in found}), sum(row[2] is None for row in found) > 0)
"#;

/// An order for each minute from the 24th to the 26th of October, up to 10 minutes out of order.
fn orders() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut orders = Vec::new();
    for number in 10..3 * 24 * 60 {
        let minute = number - random.u32(0..10);
        let (day, hour, minute) = (24 + minute / 1440, minute / 60 % 24, minute % 60);
        // The last of these shops is not in the table.
        let (shop, cents) = (random.u32(0..=20) * (SHOPS / 20), random.u32(1..100_000));
        let order = format!(
            r#"{{"id":"a{number}","shop":{shop},"at":"2026-10-{day}T{hour:02}:{minute:02}:00Z","amount":{}.{:02}}}"#,
            cents / 100,
            cents % 100
        );
        orders.extend(vec![order; if number % 7 == 0 { 2 } else { 1 }]);
    }
    orders
}

fn send(topic: &Topic, messages: &[impl AsRef<str>]) {
    let producer = topic.producer(&[]);
    for (partition, message) in (0..PARTITIONS as i32).cycle().zip(messages) {
        let record = BaseRecord::<(), _>::to(&topic.name).partition(partition);
        producer.send(record.payload(message.as_ref())).unwrap();
    }
    producer.flush(Topic::TIMEOUT).unwrap();
}

#[test]
#[ignore = "needs the testbed, a broker and DuckDB"]
fn revenue_equals_duckdbs_across_a_change_of_clocks_a_stop_and_a_rescale() {
    let (scene, bed) = (Scene::new(), Testbed::from_env());
    let (topic, hdfs, orders) = (scene.topic(PARTITIONS as i32), bed.hdfs(), orders());
    let root = hdfs.unique_path("revenue");
    let mut shops = String::from("shop,name\n");
    (0..SHOPS).for_each(|shop| writeln!(shops, "{shop},\"Laden {shop}, Süd\"").unwrap());
    hdfs.put(&format!("{root}/shops.csv"), shops.as_bytes());
    fs::write(scene.path("shops.csv"), shops).unwrap();
    fs::write(scene.path("orders.json"), orders.join("\n")).unwrap();

    let url = |name: &str| hdfs.url(&format!("{root}/{name}"));
    let job = |job: Launch| {
        job.on_yarn(&bed)
            .set("yarnflow.single-container", true)
            .set(INTERVAL, "500ms")
            .args(["--brokers", scene.brokers(), "--topic", &topic.name])
            .args(["--shops", &url("shops.csv"), "--output", &url("table")])
            .spawn()
    };
    let rejected = || hdfs_lines(&bed, &format!("{root}/table-rejected"));
    // Each partition ends with a broken message, so all orders have been read when those are committed.
    let read_and_stop = |client: Run, rounds: usize, stop: Launch| {
        send(&topic, &BROKEN);
        wait_for("the broken messages", || {
            assert_eq!(client.exit_status(), None, "the job has ended");
            (rejected().len() == rounds * PARTITIONS).then_some(())
        });
        let stop = stop.using(&bed).arg("-p").arg(url("savepoints")).arg(client.application_id());
        let path = stop.run().succeeded().wait_for_output("hdfs://");
        client.wait().succeeded();
        format!("hdfs://{}", path.trim_end_matches('.'))
    };

    // The stop comes in the day of 25 hours, and the orders before it are sent again after it.
    let half = orders.len() / 2;
    send(&topic, &orders[..half]);
    let first = job(Launch::new(debug_binary("revenue")).option("-p2"));
    let savepoint = read_and_stop(first, 1, Launch::yarnflow("stop"));
    send(&topic, &orders[half - 100..]);
    let second =
        job(Launch::new(debug_binary("revenue")).option("-p3").option("-s").option(savepoint));
    read_and_stop(second, 2, Launch::yarnflow("stop").arg("--drain"));

    hdfs.download(&format!("{root}/table"), &scene.path("table"));
    let python = Pyarrow::fetch().unwrap().with_duckdb().unwrap();
    let compared = python.script(COMPARE).arg(scene.path("")).output().unwrap();
    assert!(compared.status.success(), "{}", String::from_utf8_lossy(&compared.stderr));
    assert_eq!(compared.stdout, b"2026-10-24 2026-10-25 2026-10-26 2026-10-27 True\n");
    assert_eq!(rejected().concat().matches(r#""text":"not JSON""#).count(), 2);
    hdfs.remove(&root);
}
