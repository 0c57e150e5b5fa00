//! An operator and an exchange of another crate's own, with batches that are not lists of records.

use std::any::Any;
use std::mem;
use std::sync::Arc;

use yarnflow_core::graph::Partitioning;
use yarnflow_dataflow::Stream;
use yarnflow_dataflow::extension::{
    Activity, AnyBatch, Batch, Control, Event, Halt, Link, NodeSetup, Outlet, Signal, Stage, Step,
    add_step, into_links, output_of,
};
use yarnflow_dataflow::testing::TestJob;

#[derive(Default)]
struct Column(Vec<u8>);

impl AnyBatch for Column {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Halt> {
        out.extend(&self.0);
        Ok(())
    }

    fn decode(&mut self, bytes: &[u8]) -> Result<(), Halt> {
        self.0 = bytes.to_vec();
        Ok(())
    }

    fn clear(&mut self) {
        self.0.clear();
    }

    fn count(&self) -> usize {
        self.0.len()
    }

    fn bytes(&self) -> usize {
        self.0.len()
    }
}

/// Sends each batch of records to the first consumer, as a column.
struct ToColumn {
    outlet: Box<dyn Outlet>,
    activity: Activity,
}

impl Stage for ToColumn {
    fn push(&mut self, _: usize, batch: &mut dyn AnyBatch) -> Result<(), Halt> {
        let values = Batch::<u8>::downcast(batch).drain().map(|(value, _)| value);
        self.outlet.send(0, Box::new(Column(values.collect()))).map(drop)
    }

    fn signal(&mut self, _: Signal) -> Result<(), Halt> {
        Ok(())
    }

    fn control(&mut self, control: &mut Control<'_>) -> Result<(), Halt> {
        let Control::Forward(barrier) = control else { return Ok(()) };
        self.outlet.broadcast(&Event::Barrier(barrier.clone()))
    }

    fn poll(&mut self) -> Result<Activity, Halt> {
        if self.activity == Activity::Busy {
            self.activity = Activity::Exhausted;
            self.outlet.broadcast(&Event::EndOfData)?;
        }
        Ok(self.activity)
    }

    fn end_input(&mut self) {
        self.activity = Activity::Busy;
    }
}

/// Emits each value of a column with the position of its input.
struct TagInput(Box<dyn Stage>);

impl Stage for TagInput {
    fn push(&mut self, input: usize, batch: &mut dyn AnyBatch) -> Result<(), Halt> {
        let Column(values) = mem::take((batch as &mut dyn Any).downcast_mut().unwrap());
        let mut rows = Batch::default();
        values.into_iter().for_each(|value| rows.push((input, value), None));
        self.0.push(0, &mut rows)
    }

    fn signal(&mut self, signal: Signal) -> Result<(), Halt> {
        self.0.signal(signal)
    }

    fn control(&mut self, control: &mut Control<'_>) -> Result<(), Halt> {
        self.0.control(control)
    }

    fn poll(&mut self) -> Result<Activity, Halt> {
        self.0.poll()
    }

    fn end_input(&mut self) {
        self.0.end_input();
    }
}

fn tag_inputs(both: Stream<u8>) -> Stream<(usize, u8)> {
    let (env, links) = into_links(both);
    let mut step = Step::of_stage::<TagInput>(
        "tag_input".into(),
        || Box::new(Column::default()),
        Box::new(|mut setup: NodeSetup| Ok(Box::new(TagInput(setup.targets.remove(0))))),
    );
    step.inputs = Vec::from_iter(links.into_iter().map(|link| Link {
        from: link.from,
        partitioning: Some(Partitioning::Rebalance),
        open: Arc::new(|setup| {
            Box::new(ToColumn { outlet: setup.outlet, activity: Activity::Idle })
        }),
    }));
    output_of(&env, add_step(&env, step))
}

#[test]
fn a_stage_gets_batches_of_its_own_type_and_knows_the_input_of_each() {
    let mut job = TestJob::with_parallelism(3, |values: Stream<u8>| {
        let (small, large) = (values.clone().filter(|it| *it < 10), values.filter(|it| *it >= 10));
        tag_inputs(small.union(large))
    })
    .unwrap();
    [1, 20, 30].into_iter().for_each(|value| job.send(value).unwrap());
    job.restart(2).unwrap();
    [4, 5, 60].into_iter().for_each(|value| job.send(value).unwrap());
    assert_eq!(job.finish().unwrap(), [(0, 1), (1, 20), (1, 30), (0, 4), (0, 5), (1, 60)]);
}
