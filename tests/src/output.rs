//! What a reader of a job's output directory sees.

use std::fs;
use std::path::Path;

use yarnflow_testbed::Testbed;

/// The sorted lines of the visible files under a local directory, which need not exist yet.
pub fn local_lines(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| is_visible(&entry.file_name().to_string_lossy()));
    sorted(visible.map(|entry| entry.path()).flat_map(|path| {
        if path.is_dir() {
            local_lines(path)
        } else {
            lines(fs::read(path).expect("a visible file stays"))
        }
    }))
}

/// As [`local_lines`], for a path such as `/a/b` on the testbed's HDFS.
pub fn hdfs_lines(bed: &Testbed, directory: &str) -> Vec<String> {
    let hdfs = bed.hdfs();
    let entries = if hdfs.exists(directory) { hdfs.list(directory) } else { Vec::new() };
    sorted(entries.into_iter().filter(|entry| is_visible(entry.name())).flat_map(|entry| {
        if entry.is_dir { hdfs_lines(bed, &entry.path) } else { lines(hdfs.read(&entry.path)) }
    }))
}

fn is_visible(name: &str) -> bool {
    !name.starts_with(['.', '_'])
}

fn lines(file: Vec<u8>) -> Vec<String> {
    let text = String::from_utf8(file).expect("the output is UTF-8");
    assert!(text.is_empty() || text.ends_with('\n'), "a visible file ends in mid-line");
    text.split_terminator('\n').map(String::from).collect()
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}
