//! Lookup tables.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::{
    Context, Discovery, LookupTable, Progress, Result, Sequence, Source, SplitReader, Stream,
};

use crate::ms;

/// Rows that a test can change. Each discovery finds one row, as a split of its own.
#[derive(Clone)]
struct Names(Arc<Mutex<Vec<&'static str>>>);

struct Row(String);

impl Source for Names {
    type Record = String;
    type Split = String;
    type Discovered = usize;
    type Reader = Row;

    fn name(&self) -> &str {
        "names"
    }

    fn is_bounded(&self) -> bool {
        true
    }

    fn discover(&mut self, _: &Context, _: u32, found: &mut usize) -> Result<Discovery<String>> {
        *found += 1;
        Ok(match self.0.lock().unwrap().get(*found - 1) {
            Some(name) => Discovery::again_after(vec![name.to_string()], Duration::ZERO),
            None => Discovery::last(Vec::new()),
        })
    }

    fn open(&mut self, _: &Context, name: String) -> Result<Row> {
        if name.is_empty() { Err("a file has gone".into()) } else { Ok(Row(name)) }
    }
}

impl SplitReader for Row {
    type Record = String;
    type Split = String;

    fn read(&mut self, records: &mut Vec<String>) -> Result<Progress> {
        records.push(self.0.clone());
        Ok(Progress::End)
    }

    fn remainder(&self) -> String {
        self.0.clone()
    }
}

impl Names {
    fn of(names: &[&'static str]) -> Self {
        Self(Arc::new(Mutex::new(names.into())))
    }

    /// A job that finds a name by its first letter.
    fn job(&self) -> Result<TestJob<char, Option<String>>> {
        let initial = |name: &String| name.chars().next().unwrap();
        let table = LookupTable::new(self.clone(), initial).refresh_every(ms(1000));
        TestJob::new(move |letters: Stream<char>| {
            letters.lookup(table.clone(), |letter| *letter, |_, name| name.cloned())
        })
    }
}

fn find(job: &mut TestJob<char, Option<String>>, letters: &str) -> String {
    letters.chars().for_each(|letter| job.send(letter).unwrap());
    Vec::from_iter(job.output().into_iter().map(|name| name.unwrap_or("-".into()))).join(" ")
}

#[test]
fn the_first_record_finds_the_whole_table_and_a_refresh_replaces_it() -> Result<()> {
    let names = Names::of(&["ash", "birch", "birch"]);
    let mut job = names.job()?;
    assert_eq!(find(&mut job, "bac"), "birch ash -");
    *names.0.lock().unwrap() = vec!["beech", "cedar"];
    job.advance_clock(ms(999))?;
    assert_eq!(find(&mut job, "abc"), "ash birch -");
    job.advance_clock(ms(1))?;
    assert_eq!(find(&mut job, "abc"), "- beech cedar");
    Ok(())
}

#[test]
fn a_refresh_that_fails_keeps_the_old_table_and_is_tried_again() -> Result<()> {
    let names = Names::of(&["ash"]);
    let mut job = names.job()?;
    *names.0.lock().unwrap() = vec!["alder", ""];
    job.advance_clock(ms(1000))?;
    assert_eq!((find(&mut job, "a"), job.counter("failed_refreshes")), ("ash".into(), 1));
    names.0.lock().unwrap().pop();
    job.advance_clock(ms(1000))?;
    assert_eq!(find(&mut job, "a"), "alder");
    Ok(())
}

#[test]
fn a_first_load_that_fails_or_is_ambiguous_fails_the_job() {
    for (names, cause) in
        [(["ash", ""], "a file has gone"), (["ash", "alder"], "different rows for the key 'a'")]
    {
        let message = Names::of(&names).job().unwrap_err().to_string();
        assert!(message.contains("`lookup`") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_table_without_an_end_is_refused() {
    let job = TestJob::new(|numbers: Stream<u64>| {
        numbers.lookup(LookupTable::new(Sequence::endless(), |it| *it), |it| *it, |it, _| it)
    });
    assert!(job.unwrap_err().to_string().contains("the source of a lookup table must end"));
}
