//! Input that is awkward or wrong.

use std::fmt::Write;
use std::fs;

use yarnflow_tests::local_lines;

use crate::formats::{checkpointed, job, visits};

#[test]
#[ignore = "needs the built executables"]
fn quoted_line_breaks_survive_a_parallel_read() {
    let root = tempfile::tempdir().unwrap();
    let (input, output) = (root.path().join("in.csv"), root.path().join("out"));
    let mut text = String::from("\u{feff}Visits\r\n\r\nNote;N;Time\r\n");
    // Any line within a note looks like a record.
    (0..3000).for_each(|n| write!(text, "\"{}\";{n};0\r\n", "\nx;1;2".repeat(10)).unwrap());
    fs::write(&input, text).unwrap();
    job("read-csv").option("-p3").arg(input).arg(&output).run().succeeded();

    let line = |n| format!(r#"{{"n":{n},"time":0,"note":"{}"}}"#, r"\nx;1;2".repeat(10));
    let mut expected: Vec<_> = (0..3000).map(line).collect();
    expected.sort();
    assert!(local_lines(&output) == expected);
    assert_eq!(fs::read_dir(output).unwrap().count(), 3, "each task has read a piece");
}

#[test]
#[ignore = "needs the built executables"]
fn a_bad_record_fails_the_job_without_a_restart_or_goes_to_the_side_output() {
    let root = tempfile::tempdir().unwrap();
    let path = |name| root.path().join(name);
    let mut lines = visits(5000);
    lines.insert(4000, r#"{"n":"many"}"#.into());
    fs::write(path("in.jsonl"), lines.join("\n")).unwrap();
    let place =
        format!("line 4001 of file://{}: column `n` has `many`", path("in.jsonl").display());
    let read = || job("read-json").arg(path("in.jsonl"));

    // With checkpoints, any other failure would be retried without end.
    checkpointed(read(), path("checkpoints").display())
        .arg(path("none"))
        .run()
        .failed_saying(&[&place]);

    read().arg(path("out")).arg("--rejects").arg(path("rejects")).run().succeeded();
    assert!(local_lines(path("out")) == visits(5000));
    let rejects = local_lines(path("rejects"));
    assert!(matches!(&rejects[..], [only] if only.starts_with(&place)), "{rejects:?}");
}

#[test]
#[ignore = "needs Java and the built executables"]
fn a_job_reads_what_hadoops_codecs_write() {
    // LZ4 has the blocks of Snappy, and needs a jar that Hadoop does not bring.
    let codecs = ["gzip", "bzip2", "deflate", "snappy"];
    let (root, lines) = (tempfile::tempdir().unwrap(), visits(20_000));
    let path = |name| root.path().join(name);
    fs::write(path("plain"), lines.join("\n")).unwrap();
    fs::create_dir(path("in")).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/Compress.java");
    let mut java = yarnflow_testbed::java_with_hadoop(source.as_ref(), &[""; 0]).unwrap();
    let output = java.args([path("plain"), path("in")]).args(codecs).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    job("read-json").arg(path("in")).arg(path("out")).run().succeeded();

    let expected = lines.iter().flat_map(|line| codecs.map(|_| line));
    assert!(local_lines(path("out")).iter().eq(expected));
}
