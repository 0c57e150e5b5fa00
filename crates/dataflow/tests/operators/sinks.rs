//! The sink API, as a sink outside Yarnflow uses it.

use std::mem;
use std::sync::mpsc::{Sender, channel};

use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::{
    Checkpoint, Context, GlobalCommitter, Result, Sink, SinkWriter, Stream, Timestamp,
};

/// Prepares the sum of its records, and tells of each call that commits.
#[derive(Clone)]
struct Sums {
    log: Sender<String>,
    has_committer: bool,
    sum: u64,
}

impl Sink<u64> for Sums {
    type Writer = Self;

    fn name(&self) -> &str {
        "sums"
    }

    fn open(&self, _: &Context) -> Result<Self> {
        Ok(self.clone())
    }

    fn global_committer(&self) -> Option<GlobalCommitter<u64>> {
        self.has_committer
            .then(|| GlobalCommitter::new(Self { has_committer: false, ..self.clone() }))
    }
}

impl SinkWriter<u64> for Sums {
    type Committable = u64;

    fn write(&mut self, record: u64, _: Option<Timestamp>) -> Result<()> {
        self.sum += record;
        Ok(())
    }

    fn begin_checkpoint(&mut self, checkpoint: Checkpoint) {
        self.log
            .send(format!("begin {}, ends {}", checkpoint.id(), checkpoint.ends_job()))
            .unwrap();
    }

    fn prepare(&mut self) -> Result<Vec<u64>> {
        Ok(vec![mem::take(&mut self.sum)])
    }

    fn commit(&mut self, sum: u64) -> Result<()> {
        Ok(self.log.send(format!("commit {sum}"))?)
    }

    fn checkpoint_completed(&mut self, id: u64) -> Result<()> {
        if !self.has_committer {
            self.log.send(format!("completed {id}"))?;
        }
        Ok(())
    }
}

#[test]
fn a_global_committer_commits_what_all_writers_prepared_for_a_checkpoint_at_once() {
    let (log, logged) = channel();
    let mut job = TestJob::with_parallelism(3, move |numbers: Stream<u64>| {
        numbers.clone().sink(Sums { log: log.clone(), has_committer: true, sum: 0 });
        numbers
    })
    .unwrap();
    (1..=4).for_each(|number| job.send(number).unwrap());
    job.savepoint().unwrap();
    assert_eq!(
        Vec::from_iter(logged.try_iter()),
        ["begin 1, ends true", "commit 10", "completed 1"]
    );
    job.send(5).unwrap();
    job.finish().unwrap();
    assert_eq!(
        Vec::from_iter(logged.try_iter()),
        ["begin 2, ends true", "commit 5", "completed 2"]
    );
}
