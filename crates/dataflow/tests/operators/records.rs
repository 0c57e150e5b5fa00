//! Records and keys that serde would change give one result, or one refusal, on every layout.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Deserializer, Serialize};
use yarnflow_dataflow::runtime::size_of_record;
use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::{Aggregations, Data, Either, Result, Stream};

fn exchanged<T: Data>(records: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut job = TestJob::new(|records: Stream<T>| records.rebalance())?;
    records.into_iter().try_for_each(|record| job.send(record))?;
    job.finish()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: [&str; 2]) {
    let message = outcome.err().expect("it was accepted").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

fn cents<'de, D: Deserializer<'de>>(euros: D) -> Result<i64, D::Error> {
    f64::deserialize(euros).map(|euros| (euros * 100.0).round() as i64)
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
struct Sale {
    #[serde(deserialize_with = "cents")]
    amount: i64,
}

#[test]
fn a_record_that_reads_back_otherwise_is_refused_by_name() {
    let sales = [0, 0, 1250].map(|amount| Sale { amount });
    assert_refused(exchanged(sales), ["records::Sale`", "serialize_with"]);
}

#[test]
fn such_a_record_is_also_noticed_long_after_the_first() {
    let amounts = (0..60_000).map(|n| Sale { amount: n / 40_000 });
    assert_refused(exchanged(amounts), ["records::Sale`", "reads back otherwise"]);
}

#[test]
fn state_that_would_restore_otherwise_is_refused_when_it_is_stored() -> Result<()> {
    let mut job = TestJob::new(|amounts: Stream<i64>| {
        let total = amounts.key_by_value(|_| ()).running();
        total.fold(Sale::default(), |sale, amount| sale.amount += amount).map(|(_, s)| s.amount)
    })?;
    job.send(7)?;
    assert_refused(job.savepoint(), ["records::Sale", "could not be restored"]);
    Ok(())
}

/// A struct with a skipped field of the type `H`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Hiding<H: Default> {
    id: u64,
    shop: u32,
    #[serde(skip)]
    hidden: H,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Outer<T> {
    inner: T,
}

#[test]
fn a_skipped_field_is_reset_within_a_process_as_between_workers() -> Result<()> {
    let hiding = |hidden: u8| Hiding { id: 1, shop: 2, hidden };
    assert_eq!(size_of_record(&hiding(0)), size_of::<(u64, u32)>(), "it hides in the padding");
    assert_eq!(exchanged([hiding(9)])?, [hiding(0)]);
    assert_eq!(exchanged([(1, Outer { inner: hiding(9) })])?, [(1, Outer { inner: hiding(0) })]);
    assert_eq!(exchanged([vec![], vec![hiding(9)]])?, [vec![], vec![hiding(0)]]);
    assert_eq!(exchanged([None, Some(hiding(9))])?, [None, Some(hiding(0))]);
    let sides = |hidden| [Either::Left(Outer { inner: 1_u64 }), Either::Right(hiding(hidden))];
    assert_eq!(exchanged(sides(9))?, sides(0));
    let named = Hiding { id: 1, shop: 2, hidden: "x".to_owned() };
    assert_eq!(exchanged([named])?[0].hidden, "");
    Ok(())
}

#[test]
fn a_struct_without_a_gap_moves_by_pointer() -> Result<()> {
    let mut job = TestJob::new(|records: Stream<(u8, Outer<String>)>| {
        records.rebalance().map(|(_, outer)| outer.inner.as_ptr().addr())
    })?;
    let inner = "text".to_owned();
    let address = inner.as_ptr().addr();
    job.send((1, Outer { inner }))?;
    assert_eq!(job.output(), [address]);
    Ok(())
}

#[test]
fn a_side_without_a_gap_moves_by_pointer() -> Result<()> {
    let mut job = TestJob::new(|records: Stream<Either<Outer<String>, Hiding<u8>>>| {
        records.rebalance().map(|record| match record {
            Either::Left(outer) => outer.inner.as_ptr().addr(),
            Either::Right(_) => 0,
        })
    })?;
    let inner = "text".to_owned();
    let address = inner.as_ptr().addr();
    job.send(Either::Left(Outer { inner }))?;
    assert_eq!(job.output(), [address]);
    Ok(())
}

#[test]
fn padding_and_the_order_of_hash_tables_are_no_reason_to_refuse() -> Result<()> {
    let tables: (HashSet<u32>, HashMap<u8, u64>) =
        ((0..300).collect(), (0..99).map(|n| (n, n.into())).collect());
    let record = Outer { inner: (Hiding { id: 1, shop: 2, hidden: () }, tables) };
    assert_eq!(exchanged([record.clone()])?, [record]);
    Ok(())
}

#[test]
fn a_key_from_a_skipped_field_is_refused() -> Result<()> {
    let mut job = TestJob::new(|records: Stream<Hiding<u8>>| {
        records.key_by(|record| &record.hidden).running().count()
    })?;
    assert_refused(job.send(Hiding { id: 1, shop: 2, hidden: 3 }), ["`u8`", "serde(skip)"]);
    Ok(())
}

/// A name that ignores case, or else the spaces around it.
#[derive(Clone, Eq, Serialize, Deserialize)]
struct Name<const IGNORES_CASE: bool>(String);

impl<const IGNORES_CASE: bool> Name<IGNORES_CASE> {
    fn normal(&self) -> String {
        if IGNORES_CASE { self.0.to_ascii_lowercase() } else { self.0.trim().into() }
    }
}

impl<const IGNORES_CASE: bool> PartialEq for Name<IGNORES_CASE> {
    fn eq(&self, other: &Self) -> bool {
        self.normal() == other.normal()
    }
}

impl<const IGNORES_CASE: bool> Hash for Name<IGNORES_CASE> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.normal().hash(hasher);
    }
}

#[test]
fn a_key_that_ignores_case_is_refused_before_a_task_has_seen_two_spellings() -> Result<()> {
    let mut job = TestJob::new(|names: Stream<String>| {
        names.key_by_value(|name| Name::<true>(name.clone())).running().count()
    })?;
    assert_refused(job.send("Oslo".into()), ["records::Name<true>`", "normal form"]);
    Ok(())
}

#[test]
fn equal_keys_that_are_serialised_differently_are_refused_at_any_parallelism() -> Result<()> {
    for parallelism in [1, 4] {
        let mut job = TestJob::with_parallelism(parallelism, |names: Stream<String>| {
            names.key_by_value(|name| Name::<false>(name.clone())).running().count()
        })?;
        ["Oslo", "Bern", "Oslo"].into_iter().try_for_each(|name| job.send(name.into()))?;
        assert_refused(job.send("Oslo ".into()), ["records::Name<false>`", "normal form"]);
    }
    Ok(())
}
