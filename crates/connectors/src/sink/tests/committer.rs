//! Two writers and their committer, driven as a job drives them.

use std::collections::BTreeSet;

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_dataflow::Checkpoint;

use super::super::committable::{Names, Small};
use super::super::committer::{Committer, MERGED_BYTES};
use super::*;
use crate::format::Csv;
use crate::testing::{check_golden, dfs};

const HOUR: i64 = 3_600_000;

on_both! {
    a_partition_is_marked_once_the_watermark_and_a_checkpoint_have_passed_it,
    the_files_of_all_tasks_and_checkpoints_become_one_with_one_header,
    a_merge_is_finished_after_a_crash_at_any_point,
    waiting_files_survive_a_restart_and_later_ones_do_not,
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
struct Row {
    n: i64,
}

struct Job<F: WriteFormat<Row>> {
    writers: [FileWriter<Row, F>; 2],
    committer: Committer,
}

fn hourly<F: WriteFormat<Row>>(place: &Place, format: F) -> FileSink<Row, F> {
    let mut sink = FileSink::new(place.url("out"), format).partition_by_time("hour=%H");
    sink.plan(&Environment::detached()).unwrap();
    sink
}

impl<F: WriteFormat<Row>> Job<F> {
    fn start(place: &Place, sink: &FileSink<Row, F>, attempt: &str) -> Self {
        let context = |task| place.context(task, attempt, true);
        let committer = sink.commits().unwrap().open(&context(0)).unwrap();
        Self { writers: [0, 1].map(|task| sink.open(&context(task)).unwrap()), committer }
    }

    /// Writes a row for each time, in turn, and gives what a checkpoint at `watermark` would commit.
    fn checkpoint(&mut self, times: &[i64], watermark: i64) -> Vec<Committable> {
        for (index, &n) in times.iter().enumerate() {
            self.writers[index % 2].write(Row { n }, Some(n.into())).unwrap();
        }
        self.committer.watermark(watermark.into()).unwrap();
        let prepared = self.writers.each_mut().map(|writer| writer.prepare().unwrap());
        self.receive(prepared.concat());
        self.committer.prepare().unwrap()
    }

    fn receive(&mut self, prepared: Vec<Committable>) {
        prepared.into_iter().for_each(|one| self.committer.write(one, None).unwrap());
    }

    fn commit(&mut self, prepared: &[Committable]) {
        prepared.iter().for_each(|one| self.committer.commit(one.clone()).unwrap());
    }

    fn step(&mut self, times: &[i64], watermark: i64) {
        let prepared = self.checkpoint(times, watermark);
        self.commit(&prepared);
    }
}

fn steps(prepared: &[Committable]) -> &[Committable] {
    match prepared.last() {
        Some(Committable::Batch { steps, .. }) => steps,
        _ => &[],
    }
}

fn exists(place: &Place, name: &str) -> bool {
    place.storage.block_on(place.storage.try_status(&place.root.join(name))).unwrap().is_some()
}

fn a_partition_is_marked_once_the_watermark_and_a_checkpoint_have_passed_it(place: &Place) {
    let sink = hourly(place, Csv::new()).partition_by("odd", |row: &Row| row.n % 2);
    let mut job = Job::start(place, &sink, "first");
    let marked = || {
        ["00/odd=0", "00/odd=1", "00", "01"]
            .map(|hour| exists(place, &format!("out/hour={hour}/_SUCCESS")))
    };
    job.step(&[0, 1, HOUR], HOUR - 2);
    assert_eq!((texts(place).len(), marked()), (3, [false; 4]));

    let prepared = job.checkpoint(&[HOUR - 1], HOUR - 1);
    assert!(matches!(steps(&prepared)[0], Committable::Publish { .. }));
    assert_eq!(marked(), [false; 4]);
    job.commit(&[prepared.clone(), prepared.clone()].concat());
    assert_eq!((texts(place).len(), marked()), (4, [true, true, true, false]));
    assert_eq!(steps(&job.checkpoint(&[], HOUR)), []);

    // A restore does not bring back a partition that has expired.
    place.delete("out/hour=00");
    Job::start(place, &sink, "second").commit(&prepared);
    assert!(!exists(place, "out/hour=00"));
}

fn the_files_of_all_tasks_and_checkpoints_become_one_with_one_header(place: &Place) {
    let mut job = Job::start(place, &hourly(place, Csv::new()).merge_files(), "first");
    job.step(&[1, 2], 0);
    job.step(&[3, HOUR], 0);
    assert_eq!(texts(place), [""; 0]);
    job.step(&[], HOUR);
    assert_eq!(texts(place), ["n\n1\n2\n3\n"]);
    job.step(&[4], i64::MAX);
    assert_eq!(texts(place), ["n\n1\n2\n3\n", "n\n4\n", "n\n3600000\n"]);
    assert_eq!(hidden(place), []);
}

fn a_merge_is_finished_after_a_crash_at_any_point(place: &Place) {
    for done in 0..=6 {
        place.delete("out");
        let sink = hourly(place, Csv::new()).merge_files();
        let prepared = Job::start(place, &sink, "first").checkpoint(&[1, 2], HOUR);
        let Committable::Merge { parts, whole, .. } = &steps(&prepared)[0] else {
            panic!("{prepared:?}")
        };
        let draft = whole.hidden.name().replace("-m-0", "-m-1");
        for step in 0..done {
            match step {
                0 => drop(place.put(&format!("out/{draft}"), "n\n1")),
                1 => drop(place.put(place.relative(&whole.hidden), "n\n1\n2\n")),
                2 | 3 => place.delete(place.relative(&parts[step - 2].hidden)),
                4 => drop(place.put(place.relative(&whole.visible), "n\n1\n2\n")),
                _ => place.delete(place.relative(&whole.hidden)),
            }
        }
        let mut job = Job::start(place, &sink, "second");
        job.commit(&prepared);
        let next = job.checkpoint(&[], HOUR);
        assert_eq!(texts(place), ["n\n1\n2\n"], "{done}");

        // Nor is it repeated once a consumer has taken the file away.
        place.delete(place.relative(&whole.visible));
        Job::start(place, &sink, "third").commit(&prepared);
        job.commit(&next);
        assert_eq!((texts(place), hidden(place)), (vec![], vec![]), "{done}");
    }
}

fn waiting_files_survive_a_restart_and_later_ones_do_not(place: &Place) {
    let sink = hourly(place, Csv::new()).merge_files();
    let mut job = Job::start(place, &sink, "first");
    job.step(&[1, 2], 0);
    let held = job.committer.held();
    job.checkpoint(&[3], 0);

    let mut job = Job::start(place, &sink, "second");
    job.receive(held);
    job.step(&[3], 0);
    assert_eq!(hidden(place).len(), 3);
    job.step(&[], HOUR);
    assert_eq!((texts(place), hidden(place)), (vec!["n\n1\n2\n3\n".into()], vec![]));
    assert!(exists(place, "out/hour=00/_SUCCESS"));
}

#[test]
#[ignore = "needs the testbed"]
fn output_gets_the_acls_that_hadoops_client_would_give_it() {
    let place = &Place::hdfs();
    let path = |name: &str| place.root.join(name).path().to_owned();
    let [root, own] = ["out", "out/hour=00"].map(path);
    place.put("out/hour=00/_keep", "");
    dfs(&["-setfacl", "-m", "default:user:bob:rwx", &root]);
    dfs(&["-setfacl", "-m", "default:user:eve:rwx", &own]);
    let sink = hourly(place, Csv::new()).partition_by("odd", |row: &Row| row.n % 2);
    Job::start(place, &sink.clone().merge_files(), "merging").step(&[0, 2], HOUR);
    Job::start(place, &sink, "plain").step(&[1, HOUR], 2 * HOUR);

    let by_java = ["out/hour=00/java", "out/java/java"].map(path);
    dfs(&["-mkdir", "-p", &by_java[0], &by_java[1]]);
    dfs(&["-touchz", &format!("{}/part", by_java[0]), &format!("{}/part", by_java[1])]);
    let listing = dfs(&["-getfacl", "-R", &root]);
    let acls = |start: &str| {
        let entries = listing.split("# file: ").filter_map(|entry| entry.split_once('\n'));
        let entries = entries.filter(|(name, _)| name.starts_with(&path(start)));
        BTreeSet::from_iter(entries.filter(|(name, _)| !name.contains("/.")).map(|(_, acl)| acl))
    };
    assert!(listing.contains("user:eve:rwx\t#effective:rw-"), "{listing}");
    assert_eq!(acls("out/hour=00/odd"), acls("out/hour=00/java"));
    assert_eq!(acls("out/hour=01"), acls("out/java"));
}

#[test]
fn compressed_files_are_merged_under_one_header() {
    for compression in CODECS {
        let place = &Place::local();
        let sink = hourly(place, Csv::new()).compress(compression).merge_files();
        Job::start(place, &sink, "first").step(&[1, 2, 3, 4], HOUR);
        let [file] = &place.files("out")[..] else { panic!("{compression:?}") };
        assert!(file.path.name().ends_with(&format!(".csv{}", compression.extension())));
        assert_eq!(place.read("out", Utf8).unwrap(), ["n", "1", "3", "2", "4"]);
    }
}

#[test]
fn another_submission_publishes_waiting_files_as_they_are_and_does_their_job_no_harm() {
    let place = &Place::local();
    let [mut old, mut new] = ["old", "new"]
        .map(|attempt| Job::start(place, &hourly(place, Csv::new()).merge_files(), attempt));
    old.step(&[1, 2], 0);
    new.receive(old.committer.held());
    new.step(&[], 0);
    old.step(&[3], HOUR);
    assert_eq!(texts(place), ["n\n1\n", "n\n2\n", "n\n3\n"]);
}

#[test]
fn a_job_that_takes_over_by_key_discards_what_its_predecessor_left() {
    let place = &Place::local();
    let mut old = Job::start(place, &hourly(place, Csv::new()), "old");
    old.checkpoint(&[1], 0);
    let mut new = Job::start(place, &hourly(place, Csv::new()), "new");
    new.commit(&[old.committer.recovery().unwrap()]);
    assert_eq!(hidden(place).len(), 1);
    new.step(&[], 0);
    assert_eq!(hidden(place), []);
}

#[test]
fn a_waiting_file_that_was_deleted_fails_the_merge() {
    let place = &Place::local();
    let mut job = Job::start(place, &hourly(place, Csv::new()).merge_files(), "first");
    let merge = job.checkpoint(&[1, 2], HOUR).pop().unwrap();
    place.delete(place.relative(&hidden(place)[0]));
    assert!(job.committer.commit(merge).unwrap_err().to_string().contains("records are lost"));
}

#[test]
fn a_waiting_file_that_was_deleted_fails_the_restore() {
    let place = &Place::local();
    let sink = hourly(place, Csv::new()).merge_files();
    let mut job = Job::start(place, &sink, "first");
    job.step(&[1], 0);
    place.delete(place.relative(&hidden(place)[0]));
    let held = job.committer.held().remove(0);
    let error = Job::start(place, &sink, "second").committer.write(held, None).unwrap_err();
    assert!(error.to_string().contains("records are lost"), "{error}");
}

#[test]
fn files_that_fill_a_block_do_not_wait_for_the_watermark() {
    let place = &Place::local();
    let mut job = Job::start(place, &hourly(place, Csv::new()).merge_files(), "first");
    job.step(&[1, 2], 0);
    let mut held = job.committer.held();
    if let Committable::Publish { small: Some(small), .. } = &mut held[0] {
        small.length = MERGED_BYTES - 2 * small.length;
    }
    job.receive(held[..1].to_vec());
    assert!(matches!(steps(&job.checkpoint(&[], 0)), [Committable::Merge { .. }]));
}

#[cfg(feature = "parquet")]
#[test]
fn merged_parquet_files_have_their_rows_in_one_file() {
    use crate::format::Parquet;
    let place = &Place::local();
    let mut job = Job::start(place, &hourly(place, Parquet::new()).merge_files(), "first");
    job.step(&[1, 2], 0);
    job.step(&[3], HOUR);
    assert_eq!(place.files("out").len(), 1);
    assert_eq!(place.read("out", Parquet::<Row>::new()).unwrap(), [1, 2, 3].map(|n| Row { n }));
}

#[test]
fn stored_committables_still_restore() {
    let path = |name: &str| format!("hdfs://host:8020/out/{name}").parse::<StoragePath>().unwrap();
    let names = Names { hidden: path(".a"), visible: path("k=v/a") };
    let Names { hidden, visible } = names.clone();
    let (due, joint) = (Timestamp::from_millis(HOUR - 1), Joint::Rows { header_bytes: 2 });
    let small = Some(Small { length: 10, due, joint, must_exist: false });
    let committables = vec![
        Committable::Publish { hidden: hidden.clone(), visible: visible.clone(), small: None },
        Committable::Publish { hidden: hidden.clone(), visible, small },
        Committable::Merge { parts: vec![names.clone()], whole: names, joint: Joint::Parquet },
        Committable::Mark { marker: path("k=v/_SUCCESS"), due },
        Committable::Discard { hidden },
        Committable::Succeed { owner: u64::MAX },
    ];
    check_golden("v1.committables", &committables);
}

#[test]
fn a_savepoint_holds_no_file_back_and_restores_after_its_merge() {
    let place = &Place::local();
    let sink = || hourly(place, Csv::new()).merge_files();
    let mut job = Job::start(place, &sink(), "first");
    job.step(&[1, 2], 0);
    job.committer
        .begin_checkpoint(Checkpoint::new(CheckpointId::default(), BarrierKind::Savepoint));
    let savepoint = job.checkpoint(&[3], 0);
    assert!(job.committer.held().iter().all(|it| matches!(it, Committable::Mark { .. })));
    job.commit(&savepoint);
    assert_eq!(texts(place), ["n\n1\n2\n3\n"]);

    drop(job);
    place.delete("out/hour=00");
    Job::start(place, &sink(), "resumed").commit(&savepoint);
    assert_eq!(texts(place), [""; 0]);
}

#[test]
fn a_missing_file_that_was_held_back_is_lost_unless_version_1_held_it() {
    let place = &Place::local();
    let mut job = Job::start(place, &hourly(place, Csv::new()).merge_files(), "first");
    let mut restore = |must_exist| {
        let small = Some(Small { length: 1, due: 0.into(), joint: Joint::Parquet, must_exist });
        let [hidden, visible] = ["out/.part-1-2-0-0", "out/part"].map(|it| place.root.join(it));
        job.committer.write(Committable::Publish { hidden, visible, small }, None)
    };
    restore(false).unwrap();
    assert!(restore(true).unwrap_err().to_string().contains("records are lost"));
}

#[test]
fn a_day_in_a_zone_is_marked_at_its_own_midnight() {
    let place = &Place::local();
    let sink = FileSink::new(place.url("out"), Csv::new()).partition_by_time("dt=%F");
    let mut sink = sink.time_zone("Asia/Shanghai".parse().unwrap());
    sink.plan(&Environment::detached()).unwrap();
    let mut job = Job::start(place, &sink, "first");
    job.step(&[16 * HOUR - 1, 16 * HOUR], 16 * HOUR - 2);
    let marked =
        || ["01", "02"].map(|day| exists(place, &format!("out/dt=1970-01-{day}/_SUCCESS")));
    assert_eq!((texts(place).len(), marked()), (2, [false, false]));
    job.step(&[], 16 * HOUR - 1);
    assert_eq!(marked(), [true, false]);
}

#[test]
fn stored_batches_and_claims_still_restore() {
    let path = |name: &str| format!("hdfs://host:8020/out/{name}").parse::<StoragePath>().unwrap();
    let small = Small { length: 10, due: HOUR.into(), joint: Joint::Parquet, must_exist: true };
    let steps =
        vec![Committable::Publish { hidden: path(".a"), visible: path("a"), small: Some(small) }];
    let task = path(".committed-1-2-0");
    let batch = Committable::Batch { task, number: Some(3), is_final: false, steps };
    check_golden(
        "v2.committables",
        &vec![Committable::Claim { lineage: 1, owner: 2, attempt: 3 }, batch],
    );
}
