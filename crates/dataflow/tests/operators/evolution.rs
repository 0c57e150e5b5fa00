//! Which changes to a job keep its state, and which are refused.

use serde::{Deserialize, Serialize};
use yarnflow_dataflow::testing::{TestJob, TestSavepoint};
use yarnflow_dataflow::window::Windows;
use yarnflow_dataflow::{Aggregations, Data, Result, Stream, aggregate};

use crate::ms;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
struct Account {
    visits: u32,
    verdict: Option<Option<u8>>,
}

fn keep<V: Data + Default>(users: Stream<u8>, visit: fn(&mut V)) -> Stream<V> {
    let values = users.key_by(|user| user).running().fold(V::default(), move |v, _| visit(v));
    values.name("accounts").map(|(_, value)| value)
}

fn savepoint() -> Result<TestSavepoint> {
    let visit = |account: &mut Account| *account = Account { visits: 1, verdict: Some(None) };
    let mut job = TestJob::with_parallelism(2, move |users| keep(users, visit))?;
    (0..10).try_for_each(|user| job.send(user))?;
    job.savepoint()
}

#[track_caller]
fn assert_refused<O: Data>(pipeline: fn(Stream<u8>) -> Stream<O>, reason: &str) {
    let message = TestJob::resume(&savepoint().unwrap(), 3, pipeline).unwrap_err().to_string();
    assert!(message.contains("`accounts`") && message.contains(reason), "{message}");
}

#[test]
fn state_survives_new_stateless_operators_a_defaulted_field_and_more_tasks() -> Result<()> {
    #[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
    struct Later {
        #[serde(default)]
        note: String,
        verdict: Option<Option<u8>>,
        visits: u64,
    }
    let mut job = TestJob::resume(&savepoint()?, 3, |users: Stream<u8>| {
        keep(users.filter(|_| true).rebalance().map(|user| user), |later: &mut Later| {
            later.visits += 1
        })
    })?;
    (0..10).try_for_each(|user| job.send(user))?;
    assert_eq!(job.output(), vec![Later { visits: 2, verdict: Some(None), note: "".into() }; 10]);
    Ok(())
}

#[test]
fn a_changed_type_or_key_is_refused_naming_the_operator() {
    #[derive(Default, Clone, Serialize, Deserialize)]
    struct Smaller {
        visits: u32,
    }
    assert_refused(|users| keep(users, |_: &mut String| {}), "its type has changed");
    assert_refused(|users| keep(users, |_: &mut Smaller| {}), "the field `verdict`");
    let by_name = |users: Stream<u8>| {
        let accounts = users.key_by_value(u8::to_string).running();
        accounts.fold(Account::default(), |_, _| {}).name("accounts")
    };
    assert_refused(by_name, "its type has changed");
}

#[test]
fn state_that_no_operator_claims_is_refused() {
    assert_refused(|users| users, "no operator of the job claims");
}

#[test]
fn a_uid_keeps_state_when_a_stateful_operator_is_added_before_it() -> Result<()> {
    let count = |users: Stream<u8>| users.key_by(|user| user).running().count().uid("visits");
    let mut job = TestJob::new(count)?;
    job.send(7)?;
    let mut job = TestJob::resume(&job.savepoint()?, 2, move |users: Stream<u8>| {
        let again = users.key_by(|user| user).running().count().map(|(user, _)| user);
        count(again)
    })?;
    job.send(7)?;
    assert_eq!(job.output(), [(7, 2)]);
    Ok(())
}

#[test]
fn windows_that_the_stored_ones_do_not_fit_are_refused() -> Result<()> {
    let of = |size| move |users: Stream<u8>| users.window_all(Windows::tumbling(ms(size))).count();
    let mut job = TestJob::new(of(10))?;
    job.send_at(1, 7)?;
    let message = TestJob::resume(&job.savepoint()?, 1, of(20)).unwrap_err().to_string();
    assert!(message.contains("size, slide or offset has changed"), "{message}");
    Ok(())
}

#[test]
fn a_longer_sliding_window_or_another_count_is_refused() -> Result<()> {
    let sliding = |size| {
        move |users: Stream<u8>| users.window_all(Windows::sliding(ms(size), ms(10))).count()
    };
    let stored = TestJob::new(sliding(60))?.savepoint()?;
    let message = TestJob::resume(&stored, 1, sliding(120)).unwrap_err().to_string();
    assert!(message.contains("from [60, 10, 0] to [120, 10, 0]"), "{message}");

    let counted = |size| move |users: Stream<u8>| users.count_window_all(size).count();
    let stored = TestJob::new(counted(100))?.savepoint()?;
    let message = TestJob::resume(&stored, 1, counted(10)).unwrap_err().to_string();
    assert!(message.contains("from [100, 100, 0] to [10, 10, 0]"), "{message}");
    Ok(())
}

/// Counts of the same input, side by side. Each is `NAME` or `NAME:UID`, and emits its name.
fn twins(names: &'static str) -> impl Fn(Stream<u8>) -> Stream<(String, u64)> {
    move |users| {
        let twin = |twin: &'static str| {
            let counts = users.clone().key_by(|user| user).running().count();
            let (name, counts) = match twin.split_once(':') {
                Some((name, uid)) => (name, counts.uid(uid)),
                None => (twin, counts),
            };
            counts.name(name).map(move |(_, count)| (name.to_owned(), count))
        };
        names.split(' ').map(twin).reduce(Stream::union).expect("there is a name")
    }
}

/// What the job `after` counts for a second record, if the job `before` has seen the first.
fn second_counts(before: &'static str, after: &'static str) -> Result<String> {
    let mut job = TestJob::new(twins(before))?;
    job.send(7)?;
    let mut job = TestJob::resume(&job.savepoint()?, 1, twins(after))?;
    job.send(7)?;
    let mut rows: Vec<_> = job.output().iter().map(|(name, n)| format!("{name}={n}")).collect();
    rows.sort();
    Ok(rows.join(" "))
}

#[test]
fn operators_without_a_uid_keep_their_state_where_it_is_clear_who_is_who() -> Result<()> {
    assert_eq!(second_counts("a a", "a a")?, "a=2 a=2");
    assert_eq!(second_counts("a a", "a b")?, "a=2 b=2");
    assert_eq!(second_counts("a", "a new")?, "a=2 new=1");
    assert_eq!(second_counts("a", "new:uid a")?, "a=2 new=1");
    Ok(())
}

#[test]
fn state_that_could_reach_a_twin_is_refused() {
    let changes = [
        ("a", "new a"),
        ("a", "a a"),
        ("a b", "b a"),
        ("a b", "b"),
        ("a a", "a"),
        ("a b", "a:1 b"),
    ];
    for (before, after) in changes {
        let message = second_counts(before, after).unwrap_err().to_string();
        assert!(message.contains("could reach another operator"), "{after}: {message}");
    }
}

#[test]
fn an_operator_that_is_added_upstream_of_its_like_does_not_take_its_state() {
    let longer = |users: Stream<u8>| {
        let visits = users.key_by(|user| user).running().fold(Account::default(), |_, _| {});
        keep(visits.map(|(user, _)| user), |_: &mut Account| {})
    };
    assert_refused(longer, "could reach another operator");
}

#[test]
fn the_state_of_one_aggregate_is_refused_by_another_of_the_same_type() -> Result<()> {
    fn check<G: Aggregations<u64> + 'static>(group: fn(Stream<u64>) -> G) -> Result<()> {
        let count = move |numbers| group(numbers).count().uid("total").map(drop);
        let sum = move |numbers| group(numbers).sum(|n| *n).uid("total").map(drop);
        let mut job = TestJob::new(count)?;
        job.send_at(1, 7)?;
        let savepoint = job.savepoint()?;
        TestJob::resume(&savepoint, 2, count)?;
        let message = TestJob::resume(&savepoint, 2, sum).unwrap_err().to_string();
        assert!(message.contains("changed from `count` to `sum`"), "{message}");
        Ok(())
    }
    check(|numbers| numbers.key_by(|n| n).running())?;
    check(|numbers| numbers.key_by(|n| n).count_window(5))?;
    check(|numbers| numbers.window_all(Windows::tumbling(ms(10))))?;
    check(|numbers| numbers.window_all(Windows::session(ms(10))))
}

#[test]
fn the_parts_of_a_tuple_cannot_change_places_but_may_become_the_jobs_own() -> Result<()> {
    let running = |numbers: Stream<u64>| numbers.key_by_value(|_| ()).running();
    let (min, max) = (|| aggregate::min(u64::clone), || aggregate::max(u64::clone));
    let mut job = TestJob::new(move |numbers| running(numbers).aggregate((min(), max())))?;
    [3, 8].into_iter().try_for_each(|n| job.send(n))?;
    let savepoint = job.savepoint()?;
    let swapped = TestJob::resume(&savepoint, 1, move |n| running(n).aggregate((max(), min())));
    assert!(swapped.unwrap_err().to_string().contains("from `min, max` to `max, min`"));
    let mut own = TestJob::resume(&savepoint, 1, move |n| running(n).fold((0, 0), |_, _| {}))?;
    own.send(0)?;
    assert_eq!(own.output(), [((), (3, 8))]);
    Ok(())
}

/// Two sums that have no uid and the same input. It gives the deposits as negative numbers.
fn two_sums(amounts: Stream<i64>, swapped: bool, names: [&str; 2]) -> Stream<i64> {
    let keyed = amounts.key_by_value(|_| ());
    let deposits = || keyed.clone().running().sum(|amount| -amount).name(names[0]);
    let visits = || keyed.clone().running().sum(|_| 1).name(names[1]);
    let both = if swapped { visits().union(deposits()) } else { deposits().union(visits()) };
    both.map(|(_, total)| total)
}

#[test]
fn twins_that_change_places_are_refused_and_can_be_named_afterwards() -> Result<()> {
    let mut job = TestJob::new(|amounts| two_sums(amounts, false, ["sum"; 2]))?;
    job.send(100)?;
    job.restart(2)?;
    let unnamed = job.savepoint()?;
    let swapped = TestJob::resume(&unnamed, 1, |amounts| two_sums(amounts, true, ["sum"; 2]));
    let message = swapped.unwrap_err().to_string();
    assert!(message.contains("give each a different `name`"), "{message}");

    const NAMES: [&str; 2] = ["deposits", "visits"];
    let mut job = TestJob::resume(&unnamed, 1, |amounts| two_sums(amounts, false, NAMES))?;
    job.send(100)?;
    assert_eq!(crate::sorted(job.output()), [-200, 2]);
    assert!(
        TestJob::resume(&job.savepoint()?, 1, |amounts| two_sums(amounts, true, NAMES)).is_err()
    );
    Ok(())
}
