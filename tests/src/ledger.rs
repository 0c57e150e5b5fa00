//! The promise of the `ledger` example: no record lost, none repeated, no state out of step.

use std::collections::{BTreeMap, BTreeSet};

const KEYS: u64 = 1000;

/// Asserts that `lines` are the whole output of `ledger --count COUNT`.
#[track_caller]
pub fn assert_ledger_is_exact(lines: &[String], count: u64) {
    let numbers = assert_ledger_so_far(lines);
    assert_eq!((0..count).find(|n| !numbers.contains(n)), None, "a number is missing");
    assert_eq!(numbers.len() as u64, count, "there are numbers that were never emitted");
}

/// Asserts that each number appears at most once, and that each key's counts are 1, 2, 3 and so on.
/// That holds for a job that was stopped early, too. Gives the numbers.
#[track_caller]
pub fn assert_ledger_so_far(lines: &[String]) -> BTreeSet<u64> {
    let mut numbers = BTreeSet::new();
    let mut counts = BTreeMap::<u64, Vec<u64>>::new();
    for line in lines {
        let Some((n, count)) = parse(line) else { panic!("`{line}` is no line of the ledger") };
        assert!(numbers.insert(n), "{n} appears twice");
        counts.entry(n % KEYS).or_default().push(count);
    }
    for (key, mut counts) in counts {
        counts.sort_unstable();
        assert!(counts.iter().copied().eq(1..=counts.len() as u64), "key {key} has {counts:?}");
    }
    numbers
}

fn parse(line: &str) -> Option<(u64, u64)> {
    let (n, count) = line.split_once('\t')?;
    Some((n.parse().ok()?, count.parse().ok()?))
}
