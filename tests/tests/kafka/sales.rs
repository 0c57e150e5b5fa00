//! The `sales` example, from a topic to a table on HDFS that pyarrow reads.

use rdkafka::producer::{BaseRecord, Producer};
use yarnflow_testbed::{Pyarrow, Testbed, debug_binary, wait_for};
use yarnflow_tests::{Launch, Topic};

use crate::kafka::scene::{INTERVAL, Scene};

/// 2026-01-31 07:00 UTC.
const SEVEN: i64 = 1_769_842_800_000;
const READ: &str = "
import sys, pyarrow.parquet
for row in pyarrow.parquet.read_table(sys.argv[1]).to_pylist():
    print(row['dt'], row['hour'], f\"{row['window_start']:%H:%M}\", row['shop'], row['sales'], row['cents'])
";

#[test]
#[ignore = "needs the testbed, a broker and pyarrow"]
fn sales_become_hourly_partitions_that_are_marked_once_the_watermark_has_passed() {
    let (scene, bed) = (Scene::new(), Testbed::from_env());
    let (topic, hdfs) = (scene.topic(3), bed.hdfs());
    let (producer, table) = (topic.producer(&[]), hdfs.unique_path("sales"));
    // The third partition stays silent.
    for (partition, shop) in [(0, "north"), (1, "süd")] {
        for minute in 0..=61 {
            let time = SEVEN + minute * 60_000;
            let sale = format!(r#"{{"time": {time}, "shop": "{shop}", "cents": {minute}}}"#);
            let record = BaseRecord::<(), _>::to(&topic.name).partition(partition).payload(&sale);
            producer.send(record).unwrap();
        }
    }
    producer.flush(Topic::TIMEOUT).unwrap();

    let client = Launch::new(debug_binary("sales"))
        .on_yarn(&bed)
        .option("-p2")
        .set("yarnflow.single-container", true)
        .set(INTERVAL, "500ms")
        .args(["--brokers", scene.brokers(), "--topic", &topic.name, "--output", &hdfs.url(&table)])
        .args(["--window=30min", "--idle-after=1s"])
        .spawn();
    let marker = |hour| format!("{table}/dt=2026-01-31/hour={hour}/_SUCCESS");
    wait_for("the first hour to be complete", || {
        assert_eq!(client.exit_status(), None, "the job has ended");
        hdfs.exists(&marker("07")).then_some(())
    });
    assert!(!hdfs.exists(&marker("08")));

    hdfs.download(&table, &scene.path("table"));
    let read = Pyarrow::fetch().unwrap().script(READ).arg(scene.path("table")).output().unwrap();
    assert!(read.status.success(), "{}", String::from_utf8_lossy(&read.stderr));
    let mut rows = Vec::from_iter(str::from_utf8(&read.stdout).unwrap().lines());
    rows.sort_unstable();
    let expected =
        ["07:00 north 30 435", "07:00 süd 30 435", "07:30 north 30 1335", "07:30 süd 30 1335"];
    assert_eq!(rows, expected.map(|row| format!("2026-01-31 7 {row}")));
    drop(client);
    hdfs.remove(&table);
}
