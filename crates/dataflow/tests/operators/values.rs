//! Dates and decimals as keys, in sums, between tasks and in state.

use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::{Aggregations, Date, Decimal, Result, Stream};

use crate::sorted;

type Price = Decimal<4, 2>;

#[test]
fn equal_values_are_one_key_in_any_spelling_and_across_a_rescale() -> Result<()> {
    let totals = |sales: Stream<((Date, Price), Price)>| {
        sales.rebalance().key_by(|(key, _)| key).at_end().sum(|(_, price)| *price)
    };
    let mut job = TestJob::with_parallelism(3, totals)?;
    for (date, rate, tasks) in
        [("2026-03-01", "1", 2), ("2026/3/1", "1.0", 5), ("20260301", "1.000", 4)]
    {
        job.send(((date.parse()?, rate.parse()?), Price::MAX))?;
        job.send(((date.parse()?, -rate.parse::<Price>()?), "-0.10".parse()?))?;
        job.restart(tasks)?;
    }
    let rows = format!("{:?}", sorted(job.finish()?));
    assert_eq!(rows, "[((2026-03-01, -1.00), -0.30), ((2026-03-01, 1.00), 299.97)]");
    Ok(())
}

#[test]
fn a_stored_sum_restores_at_another_scale_only_if_that_holds_it() -> Result<()> {
    fn total<const SCALE: u8>(prices: Stream<Decimal<9, SCALE>>) -> Stream<String> {
        let totals = prices.key_by_value(|_| ()).at_end().sum(|price| *price);
        totals.map(|((), total)| total.to_string())
    }
    let mut job = TestJob::new(total::<2>)?;
    job.send("1.25".parse()?)?;
    let savepoint = job.savepoint()?;
    assert_eq!(TestJob::resume(&savepoint, 1, total::<4>)?.finish()?, ["1.2500"]);
    let refusal = TestJob::resume(&savepoint, 1, total::<1>).unwrap_err().to_string();
    assert!(refusal.contains("its type has changed"), "{refusal}");
    Ok(())
}

#[test]
fn a_job_goes_on_after_a_savepoint_whose_state_cannot_be_encoded() -> Result<()> {
    #[derive(Clone, serde::Serialize, serde::Deserialize)]
    struct Total(#[serde(serialize_with = "all_but_three")] u64);

    fn all_but_three<S: serde::Serializer>(total: &u64, to: S) -> Result<S::Ok, S::Error> {
        match total {
            3 => Err(serde::ser::Error::custom("three cannot be stored")),
            _ => to.serialize_u64(*total),
        }
    }

    let mut job = TestJob::new(|numbers: Stream<u64>| {
        let all = numbers.key_by_value(|_| ()).at_end();
        all.fold(Total(0), |total, number| total.0 += number).map(|((), total)| total.0)
    })?;
    job.send(1)?;
    job.send(2)?;
    let refusal = job.savepoint().unwrap_err().to_string();
    assert!(refusal.contains("three cannot be stored"), "{refusal}");
    job.send(4)?;
    job.restart(2)?;
    job.send(1)?;
    assert_eq!(job.finish()?, [8]);
    Ok(())
}
