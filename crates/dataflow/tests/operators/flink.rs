//! The cases in which Flink's documentation leaves a doubt, with the rows that Flink gave.

use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::{Either, Stream};

use crate::joins::interval_join;
use crate::script::Event;
use crate::sorted;
use crate::windows::{Shape, counted, rows};

/// The operator that a case names, with its rows written as `Answers.java` writes them.
fn operator(words: &str, events: Stream<Event>) -> Stream<String> {
    let mut words = words.split(' ');
    let kind = words.next().unwrap();
    let numbers: Vec<i64> = words.map(|word| word.parse().unwrap()).collect();
    let windows = match (kind, &numbers[..]) {
        ("sliding", &[size, slide, offset, lateness]) => {
            Shape::Sliding { size, slide, offset }.windows(lateness)
        }
        ("session", &[gap, lateness]) => Shape::Session { gap }.windows(lateness),
        ("count", &[size, slide]) => {
            return counted(events, size as u64, slide as u64).map(|(_, events)| {
                Vec::from_iter(events.iter().map(|event| event.time.to_string())).join("+")
            });
        }
        ("join", &[lower, upper]) => {
            let pairs = interval_join(events, lower..=upper);
            return pairs.map(|(left, right)| format!("{}+r{}@", left.time, right.time));
        }
        _ => panic!("`{kind} {numbers:?}` is no operator"),
    };
    rows(events, windows).map(|row| match row {
        Either::Left(((_, start, end), events)) => format!("{start}..{end}:{}", events.len()),
        Either::Right(late) => format!("late:{}", late.time),
    })
}

fn answer(words: &'static str, input: &str) -> String {
    let mut job = TestJob::new(move |events| operator(words, events)).unwrap();
    for (id, step) in input.split(' ').enumerate() {
        let time = step.trim_start_matches(['r', 'w']).parse().unwrap();
        let event = Event { id, key: 0, time, choice: step.starts_with('r').into() };
        if step.starts_with('w') { job.watermark(time) } else { job.send_at(time, event) }.unwrap();
    }
    job.watermark(i64::MAX).unwrap();
    let rows = job.timed_output().into_iter().map(|(time, row)| match time {
        Some(time) if row.ends_with('@') => format!("{row}{time}"),
        _ => row,
    });
    sorted(rows.collect()).join(" ")
}

#[test]
fn doubtful_cases_give_the_rows_that_flink_gave() {
    let cases = include_str!("flink/answers.txt").lines().filter(|line| !line.starts_with('#'));
    for case in cases {
        let [words, input, expected] = Vec::from_iter(case.split(" | "))[..] else {
            panic!("`{case}` has no answer");
        };
        assert_eq!(answer(words, input), expected, "{words} | {input}");
    }
}
