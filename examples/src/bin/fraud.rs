//! Raises an alert when a card spends more within some time than a rule allows. Analysts change
//! the rules while the job runs, by adding files.
//!
//! Payments are judged by timers, in the order of their own time and by the rules of that time. So
//! the alerts are the same whatever the order of arrival, the parallelism or the failures.
//!
//! With `--watch`, time moves to the newest line of either input whenever no file is being read. So
//! a line must not be older than that, and a rule must not be dated ahead.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use yarnflow::files::{LineFiles, TextFiles};
use yarnflow::prelude::*;
use yarnflow::process::{
    BroadcastContext, BroadcastProcess, BroadcastState, KeyContext, MapState, Process, Timer,
};
use yarnflow::{Result, parse_duration};

/// How far back a rule may look, and so how long payments are remembered.
const LONGEST_PERIOD: Duration = Duration::from_secs(24 * 3600);
/// How much older a line may be than the newest one before it.
const DISORDER: Duration = Duration::from_secs(60);

/// Writes `time_ms<TAB>card<TAB>rule<TAB>cents spent` for each payment that breaks a rule.
#[derive(Parser)]
struct Args {
    /// Files of `time_ms,card,cents` lines.
    #[arg(long, value_name = "PATH")]
    payments: String,
    /// Files of `time_ms,rule,period,max_cents` lines, such as `0,burst,10min,50000`. From its
    /// time on, a line replaces the rule of its name.
    #[arg(long, value_name = "PATH")]
    rules: String,
    /// The directory for the alerts, which has one for each day.
    #[arg(long, value_name = "DIR")]
    output: String,
    /// Never ends, and looks for new files this often.
    #[arg(long, value_parser = parse_duration, value_name = "INTERVAL")]
    watch: Option<Duration>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    time: Timestamp,
    card: Text,
    cents: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Rule {
    since: Timestamp,
    name: String,
    period: Duration,
    max_cents: i64,
}

impl Payment {
    fn from_fields([time, card, cents]: [&str; 3]) -> Result<Self> {
        Ok(Self { time: time.parse::<i64>()?.into(), card: card.into(), cents: cents.parse()? })
    }
}

impl Rule {
    fn from_fields([since, name, period, max_cents]: [&str; 4]) -> Result<Self> {
        let (since, period) = (since.parse::<i64>()?.into(), parse_duration(period)?);
        if period > LONGEST_PERIOD {
            return Err("a period may be 24h at most".into());
        }
        Ok(Self { since, name: name.into(), period, max_cents: max_cents.parse()? })
    }
}

/// Reads a line of `N` fields. An empty one holds nothing.
fn parse<T, const N: usize>(line: &str, make: fn([&str; N]) -> Result<T>) -> Result<Option<T>> {
    let fields = Vec::from_iter(line.split(',').map(str::trim));
    if fields.iter().all(|field| field.is_empty()) {
        return Ok(None);
    }
    let made = fields.try_into().map_err(|_| format!("expected {N} fields").into()).and_then(make);
    made.map(Some).map_err(|error| format!("cannot read `{line}`: {error}").into())
}

struct Detector {
    /// What the card has spent in each millisecond.
    spent: MapState<Timestamp, i128>,
    /// The versions of each rule, by the time from which they hold.
    rules: BroadcastState<BTreeMap<String, BTreeMap<Timestamp, Rule>>>,
}

impl Process<Text, Payment> for Detector {
    type Out = String;

    fn process(
        &mut self,
        payment: Payment,
        cx: &mut KeyContext<Text>,
        _: &mut Collector<String>,
    ) -> Result<()> {
        self.spent.update(cx, payment.time, |cents| *cents += i128::from(payment.cents));
        cx.set_timer(Timer::EventTime(payment.time));
        cx.set_timer(Timer::EventTime(payment.time + LONGEST_PERIOD));
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        cx: &mut KeyContext<Text>,
        out: &mut Collector<String>,
    ) -> Result<()> {
        let Timer::EventTime(now) = timer else { return Ok(()) };
        self.spent.remove(cx, &(now - LONGEST_PERIOD));
        if self.spent.get(cx, &now).is_none() {
            return Ok(());
        }
        for versions in self.rules.get(cx).values() {
            let Some((_, rule)) = versions.range(..=now).next_back() else { continue };
            let recent =
                self.spent.iter(cx).filter(|(time, _)| now - rule.period < **time && **time <= now);
            let cents: i128 = recent.map(|(_, cents)| cents).sum();
            if cents > rule.max_cents.into() {
                out.emit(format!("{now}\t{}\t{}\t{cents}", cx.key(), rule.name));
            }
        }
        Ok(())
    }
}

impl BroadcastProcess<Text, Payment, Rule> for Detector {
    fn on_broadcast(&mut self, rule: Rule, cx: &mut BroadcastContext<Text>) -> Result<()> {
        self.rules.get_mut(cx).entry(rule.name.clone()).or_default().insert(rule.since, rule);
        Ok(())
    }
}

fn alerts(payments: Stream<String>, rules: Stream<String>) -> Stream<String> {
    let rules = rules
        .try_flat_map(|line| parse(&line, Rule::from_fields))
        .event_time(|rule| rule.since, Watermarks::bounded(DISORDER));
    payments
        .try_flat_map(|line| parse(&line, Payment::from_fields))
        .event_time(|payment| payment.time, Watermarks::bounded(DISORDER))
        .key_by(|payment| &payment.card)
        .process_with_broadcast(rules, |states| {
            Ok(Detector { spent: states.map("spent")?, rules: states.broadcast("rules")? })
        })
        .name("detector")
        .uid("detector")
}

fn main() -> ExitCode {
    yarnflow::main(|env, args: Args| {
        let read = |path: &str, uid: &str| {
            let files = args.watch.into_iter().fold(TextFiles::new(path), TextFiles::watch);
            env.source(files).name(uid).uid(uid)
        };
        alerts(read(&args.payments, "payments"), read(&args.rules, "rules"))
            .sink(LineFiles::new(&args.output).bucket_by_time("day=%Y-%m-%d"))
            .uid("alerts");
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use yarnflow::testing::TestJob;

    use super::*;

    #[test]
    fn a_payment_is_judged_once_both_inputs_have_passed_its_time() -> Result<()> {
        let mut job = TestJob::new(|both: Stream<Either<String, String>>| {
            let (payments, rules) = both.split();
            alerts(payments, rules)
        })?;
        for payment in ["2000,a,60", "1000,a,50", "6000,a,1", "100000,b,1"] {
            job.send(Either::Left(payment.into()))?;
        }
        job.send(Either::Right("0,burst,5s,100".into()))?;
        assert_eq!(job.output(), [""; 0]);
        job.send(Either::Right("100000,burst,5s,0".into()))?;
        assert_eq!(job.output(), ["2000\ta\tburst\t110"]);
        job.restart(3)?;
        assert_eq!(job.finish()?, ["100000\tb\tburst\t1"]);
        Ok(())
    }

    #[test]
    fn a_bad_rule_is_refused_with_its_line() {
        for line in ["0,a,5s", "0,a,25h,1", "0,a,soon,1", "0,a,5s,1.50"] {
            let message = parse(line, Rule::from_fields).err().unwrap().to_string();
            assert!(message.starts_with(&format!("cannot read `{line}`: ")), "{message}");
        }
    }
}
