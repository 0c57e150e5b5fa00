//! Parquet, against pyarrow.

use std::path::Path;

use yarnflow_testbed::{Pyarrow, Testbed};
use yarnflow_tests::{hdfs_lines, local_lines};

use crate::formats::{checkpointed, job, merged_tree, time_of, tree, visits};

const READ: &str = r#"
import sys, pyarrow.dataset
table = pyarrow.dataset.dataset(sys.argv[1], partitioning="hive").to_table().sort_by("n")
print(*(f"{field.name}:{field.type}" for field in table.schema))
table = table.set_column(1, "time", table["time"].cast("int64"))
for row in table.to_pylist():
    print(*row.values(), sep="|")
"#;

/// Writes 1000 visits with each codec, in several row groups, and in one file with Spark's INT96.
const WRITE: &str = r#"
import sys, pyarrow as pa, pyarrow.parquet as pq
for index, codec in enumerate(["none", "snappy", "gzip", "zstd", "lz4", "brotli"]):
    ns = range(index * 1000, index * 1000 + 1000)
    table = pa.table({
        "padding": [f"{n:0200}" for n in ns],
        "Note": pa.array([f"note {n}" if n % 5 == 0 else None for n in ns]).dictionary_encode(),
        "time": pa.array([(1769842800000 + n * 6000) * 1000 for n in ns], pa.timestamp("us", "Asia/Tokyo")),
        "n": pa.array(ns, pa.int32()),
    })
    pq.write_table(table, f"{sys.argv[1]}/{codec}.parquet", compression=codec, row_group_size=300,
                   use_deprecated_int96_timestamps=codec == "snappy")
"#;

fn python(script: &str, directory: &Path) -> String {
    let output = Pyarrow::fetch().unwrap().script(script).arg(directory).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_pyarrow_reads(directory: &Path, count: u64) {
    let row = |n: u64| {
        let note = if n.is_multiple_of(5) { format!("note {n}") } else { "None".into() };
        let shop = ["plain", "a/b=c: é%"][n as usize / 3 % 2];
        format!("{n}|{}|{note}|2026-01-31|{}|{shop}\n", time_of(n), 7 + n / 600)
    };
    let columns =
        "n:uint64 time:timestamp[ms, tz=UTC] note:string dt:string hour:int32 shop:string\n";
    assert_eq!(
        python(READ, directory),
        columns.to_owned() + &(0..count).map(row).collect::<String>()
    );
}

#[test]
#[ignore = "needs the built executables and pyarrow"]
fn pyarrow_reads_partitions_that_were_written_across_a_kill() {
    let root = tempfile::tempdir().unwrap();
    let path = |name| root.path().join(name);
    let write = checkpointed(job("write-parquet"), path("checkpoints").display());
    write.arg(path("out")).args(["1200", "--die-once"]).arg(path("died")).run().succeeded();
    assert!(path("died").exists());
    assert_pyarrow_reads(&path("out"), 1200);
}

#[test]
#[ignore = "needs the built executables and pyarrow"]
fn a_job_reads_what_pyarrow_writes() {
    let (input, output) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    python(WRITE, input.path());
    job("read-parquet").arg(input.path()).arg(output.path()).run().succeeded();
    assert_eq!(local_lines(output.path()), visits(6000));
}

#[test]
#[ignore = "needs the testbed and pyarrow"]
fn pyarrow_and_a_job_read_merged_partitions_from_hdfs() {
    let (bed, local) = (Testbed::from_env(), tempfile::tempdir().unwrap());
    let (hdfs, died) = (bed.hdfs(), local.path().join("died"));
    let root = hdfs.unique_path("formats");
    let url = |name| format!("hdfs://{root}/{name}");
    let write = checkpointed(job("write-parquet").using(&bed), url("checkpoints"));
    write.arg(url("out")).args(["1800", "--merge", "--die-once"]).arg(&died).run().succeeded();
    assert!(died.exists());

    hdfs.download(&format!("{root}/out"), &local.path().join("out"));
    assert_eq!(tree(&local.path().join("out")), merged_tree(3));
    assert_pyarrow_reads(&local.path().join("out"), 1800);

    job("read-parquet").using(&bed).args([url("out"), url("back")]).run().succeeded();
    assert_eq!(hdfs_lines(&bed, &format!("{root}/back")), visits(1800));
    hdfs.remove(&root);
}
