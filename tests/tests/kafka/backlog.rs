//! A backlog in many partitions.

use crate::kafka::scene::{INTERVAL, Scene};

#[test]
#[ignore = "needs a broker"]
fn no_partition_waits_until_another_has_been_read_to_its_end() {
    const EACH: i64 = 90_000;
    let scene = Scene::new();
    let topic = scene.topic(4);
    let producer = topic.producer(&[]);
    (0..4).for_each(|index| {
        topic.put_by(&producer, index, (0..EACH).map(|n| n + EACH * i64::from(index)))
    });
    // A fetch then holds one batch of one partition, which fills the queue.
    let job = scene.job("copy", &topic.name).set("taskmanager.memory.process.size", "64m");
    let stdout = job.args(["--end", "latest"]).run().succeeded().stdout();

    let read =
        Vec::from_iter(stdout.lines().filter_map(|it| it.rsplit_once('=')?.1.parse::<i64>().ok()));
    for index in 0..4 {
        let own = read.iter().copied().filter(|number| number / EACH == index);
        assert!(own.eq(index * EACH..(index + 1) * EACH), "partition {index}");
    }
    let last_start = read.iter().rposition(|number| number % EACH == 0);
    let first_end = read.iter().position(|number| number % EACH == EACH - 1);
    assert!(last_start < first_end, "{last_start:?} {first_end:?}");
}

mod full {
    use yarnflow_testbed::Testbed;

    use super::*;

    #[test]
    #[ignore = "needs the testbed and a broker"]
    fn relay_fits_a_default_worker_on_a_backlog_in_2560_partitions() {
        const EACH: i64 = 600;
        let (scene, bed) = (Scene::new(), Testbed::from_env());
        let (from, to) = (scene.topic(2560), scene.topic(1));
        let producer = from.producer(&[("linger.ms", "1")]);
        (0..2560).for_each(|index| from.put_wide(&producer, index, 0..EACH, 1000));

        let relay = scene.relay(&from, &to, "").on_yarn(&bed).set(INTERVAL, "1s");
        relay.set("taskmanager.memory.process.size", "1024m").arg("--once").run().succeeded();
        let follower = to.follower(&[]);
        let copied = (0..).map_while(|_| follower.poll(std::time::Duration::from_secs(5)));
        assert_eq!(copied.map(Result::unwrap).count() as i64, 2560 * EACH);
        [from, to].iter().for_each(yarnflow_tests::Topic::delete);
    }
}
