//! Inner and outer joins, against nested loops.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::{Data, Either, Stream};

use crate::sorted;

/// A key, and a number that no other record has.
type Record = (u8, usize);

fn joined<U: Data + Ord>(
    records: &[Either<Record, Record>],
    join: fn(Stream<Record>, Stream<Record>) -> Stream<U>,
) -> Vec<U> {
    let mut job = TestJob::with_parallelism(2, move |both: Stream<Either<_, _>>| {
        let (left, right) = both.split();
        join(left, right)
    })
    .unwrap();
    for (index, record) in records.iter().enumerate() {
        if index == records.len() / 2 {
            job.restart(3).unwrap();
        }
        job.send(*record).unwrap();
    }
    sorted(job.finish().unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn each_join_gives_the_rows_of_nested_loops_across_a_rescale(
        keys in prop::collection::vec((any::<bool>(), 0..6u8), 0..16),
    ) {
        let (mut lefts, mut rights, mut records) = (Vec::new(), Vec::new(), Vec::new());
        for (number, (is_left, key)) in keys.into_iter().enumerate() {
            if is_left { &mut lefts } else { &mut rights }.push((key, number));
            records.push(if is_left { Either::Left } else { Either::Right }((key, number)));
        }
        let mut full = Vec::new();
        for &left in &lefts {
            full.extend(rights.iter().filter(|it| it.0 == left.0).map(|it| (Some(left), Some(*it))));
        }
        let lacks = |others: &[Record], record: &Record| others.iter().all(|it| it.0 != record.0);
        full.extend(lefts.iter().filter(|it| lacks(&rights, it)).map(|it| (Some(*it), None)));
        full.extend(rights.iter().filter(|it| lacks(&lefts, it)).map(|it| (None, Some(*it))));
        let full = sorted(full);

        prop_assert_eq!(
            joined(&records, |l, r| l.key_by(|it| &it.0).join(r.key_by(|it| &it.0))),
            Vec::from_iter(full.iter().filter_map(|&(l, r)| l.zip(r)))
        );
        prop_assert_eq!(
            joined(&records, |l, r| l.key_by(|it| &it.0).left_join(r.key_by(|it| &it.0))),
            Vec::from_iter(full.iter().filter_map(|&(l, r)| Some((l?, r))))
        );
        prop_assert_eq!(
            joined(&records, |l, r| l.key_by(|it| &it.0).right_join(r.key_by(|it| &it.0))),
            Vec::from_iter(full.iter().filter_map(|&(l, r)| Some((l, r?))))
        );
        prop_assert_eq!(
            joined(&records, |l, r| l.key_by(|it| &it.0).full_join(r.key_by(|it| &it.0))),
            full
        );
    }
}
