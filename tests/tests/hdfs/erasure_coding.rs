//! Directories with an erasure coding policy, on five DataNodes and in blocks of 8 MiB.

use std::thread;
use std::time::Duration;

use yarnflow_core::describe;
use yarnflow_testbed::{Signal, Testbed};

use crate::hdfs::support::{Files, MIB, noise, url};

const DIRECTORY: &str = "/tmp/striped";
/// Empty, within a cell, within a stripe, whole stripes, and past a block group.
const LENGTHS: [usize; 5] = [0, 100, MIB + 1, 6 * MIB, 25 * MIB + 513];

pub(crate) fn set_policy(bed: &Testbed, directory: &str, policy: &str) {
    bed.hdfs().create_dir(directory);
    bed.administer("ec", &["-enablePolicy", "-policy", policy]);
    bed.administer("ec", &["-setPolicy", "-path", directory, "-policy", policy]);
}

pub(crate) fn files_of_any_length_are_striped(files: &Files) {
    let hdfs = files.bed.hdfs();
    set_policy(files.bed, DIRECTORY, "RS-3-2-1024k");
    for length in LENGTHS {
        let (ours, bytes) = (format!("{DIRECTORY}/ours-{length}"), noise(length));
        files.put(&ours, &bytes);
        assert!(hdfs.read(&ours) == bytes, "{ours} differs");
        files.assert_read(&ours, &bytes);
    }
    hdfs.put(&format!("{DIRECTORY}/hadoops"), noise(4 * MIB + 5));
    assert!(!files.replicas("datanode", "finalized").is_empty());
}

/// The DataNodes hang up after 15 s of silence, and the second stripe takes 24 s to fill.
pub(crate) fn a_slow_and_steady_write_keeps_its_nodes(files: &Files) {
    set_policy(files.bed, DIRECTORY, "RS-3-2-1024k");
    let (path, bytes) = (format!("{DIRECTORY}/slow"), noise(6 * MIB));
    let mut writer = files.create(&path);
    files.append(&mut writer, &bytes[..3 * MIB]);
    for piece in bytes[3 * MIB..].chunks(MIB / 8) {
        thread::sleep(Duration::from_secs(1));
        files.append(&mut writer, piece);
    }
    files.run(writer.close()).unwrap();
    assert!(files.bed.hdfs().read(&path) == bytes);
}

pub(crate) fn other_parity_is_refused(files: &Files) {
    let (hdfs, bytes) = (files.bed.hdfs(), noise(3 * MIB));
    set_policy(files.bed, "/tmp/xor", "XOR-2-1-1024k");
    let path = url("/tmp/xor/ours");
    let refusal = files.run(files.storage.write(&path, "text", Default::default())).unwrap_err();
    assert!(describe(&refusal).contains("codec `xor`"), "{}", describe(&refusal));
    assert!(hdfs.list("/tmp/xor").is_empty());

    hdfs.put("/tmp/xor/hadoops", &bytes);
    files.assert_read("/tmp/xor/hadoops", &bytes);
}

/// The cluster has no node to spare, and the writer has just seen one fail.
pub(crate) fn a_node_that_has_recovered_gets_its_block(files: &Files) {
    let (bed, bytes) = (files.bed, noise(3 * MIB));
    set_policy(bed, "/tmp/recovered", "RS-3-2-1024k");
    let nodes_of_new_file = |name: &str| {
        let path = format!("/tmp/recovered/{name}");
        files.put(&path, &bytes);
        let log = bed.daemon_log("namenode");
        let line = log.lines().find(|it| it.contains("BLOCK* allocate") && it.ends_with(&path));
        line.unwrap().split_once("replicas=").unwrap().1.split(", ").count()
    };
    bed.signal_daemon("datanode3", Signal::STOP).unwrap();
    files.put("/tmp/recovered/meets-it", &bytes);
    assert_eq!(nodes_of_new_file("avoids-it"), 4);
    bed.signal_daemon("datanode3", Signal::CONT).unwrap();
    assert_eq!(nodes_of_new_file("takes-it"), 5);
}

/// Leaves two nodes dead. Whatever is read after that needs its parity, and proves the other side's.
pub(crate) fn two_of_five_nodes_may_die(files: &Files) {
    let (bed, bytes) = (files.bed, noise(20 * MIB + 9));
    let (midway, later) = (format!("{DIRECTORY}/midway"), format!("{DIRECTORY}/later"));
    let mut writer = files.create(&midway);
    files.append(&mut writer, &bytes[..9 * MIB]);
    bed.stop_daemon("datanode4").unwrap();
    files.append(&mut writer, &bytes[9 * MIB..]);
    files.run(writer.close()).unwrap();
    files.put(&later, &bytes);
    bed.stop_daemon("datanode5").unwrap();

    let mut expected = Vec::new();
    for (name, length) in [("hadoops".into(), 4 * MIB + 5), ("later".into(), bytes.len())]
        .into_iter()
        .chain([("midway".into(), bytes.len())])
        .chain(LENGTHS.map(|length| (format!("ours-{length}"), length)))
        .collect::<std::collections::BTreeMap<String, usize>>()
    {
        files.assert_read(&format!("{DIRECTORY}/{name}"), &noise(length));
        expected.extend(noise(length));
    }
    files.assert_hadoop_reads(&format!("{DIRECTORY}/*"), &expected);
}
