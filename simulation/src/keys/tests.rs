use std::iter;
use std::time::Duration;

use futures::future::join3;
use tokio::task::yield_now;
use tokio::time::sleep;
use yarnflow_client::testing::FakeCluster;
use yarnflow_client::{ErrorKind, Job, JobHandle, JobStatus, Start, Target, Upgrade};

use super::action::{Action, Outcome};
use super::{Play, Turn, in_virtual_time, story};
use crate::{Invariant, Subject, run, trace};

const MARKS: [&str; 15] = [
    "a client crashed after taking over",
    "a client crashed in a deployment",
    "a client crashed in a request",
    "a client crashed in an upgrade",
    "a client crashed while it ended the job",
    "a deployment was dropped",
    "a key kept its state from a new job",
    "a rollback came too late",
    "an upgrade completed",
    "an upgrade met the job's end",
    "an upgrade was rolled back",
    "another client finished an upgrade",
    "another client rolled an upgrade back",
    "the cluster failed a call",
    "two upgrades met",
];

#[test]
fn racing_and_crashing_clients_break_no_invariant() {
    let tally = run(Subject::Clients, 0..400).unwrap_or_else(|failed| panic!("{failed}"));
    let missed = Vec::from_iter(MARKS.into_iter().filter(|mark| !tally.contains_key(mark)));
    assert!(missed.is_empty(), "under no seed did this happen: {missed:?}");
}

#[test]
fn a_rollback_that_stalls_while_the_new_job_commits_leaves_a_job_running() {
    let mut came_too_late = false;
    // The new job starts `lag` operations after the rollback, which reads its records at about step 45.
    let steps = (30..60).step_by(2);
    for (lag, step) in (0..24).step_by(3).flat_map(|lag| iter::repeat(lag).zip(steps.clone())) {
        let played = in_virtual_time(async {
            let mut play = Play::new(FakeCluster::new());
            play.act(Action::Deploy(Start::New)).await?;
            let cluster = &play.cluster;
            cluster.set_queue_full(true);
            let start_of_new_job = async {
                sleep(Duration::from_secs(5)).await;
                for _ in 0..lag {
                    yield_now().await;
                }
                cluster.set_queue_full(false);
            };
            let rollback = async {
                sleep(Duration::from_secs(5)).await;
                cluster.stall_next_client(step, Duration::from_secs(30));
                Action::RollBack.perform(cluster, None).await
            };
            let upgrade = Action::Upgrade { is_broken: false }.perform(cluster, None);
            let (_, outcome, ()) = join3(upgrade, rollback, start_of_new_job).await;
            came_too_late |= matches!(outcome, Outcome::Failed(ErrorKind::Conflict, _));
            play.race(Vec::new()).await?;
            play.expect_running(1, Invariant::UpgradeKeepsTheJob).await
        });
        played.unwrap_or_else(|violation| panic!("a stall at step {step}, lag {lag}, {violation}"));
    }
    assert!(came_too_late);
}

#[test]
fn a_resumed_final_commit_and_a_crash_loop_in_a_trial_period_break_no_invariant() {
    for seed in [7110, 8126] {
        run(Subject::Clients, seed..seed + 1).unwrap_or_else(|failed| panic!("{failed}"));
    }
}

#[test]
fn a_cancellation_that_an_upgrade_overtakes_ends_the_new_job() {
    for seed in [27_069, 58_485] {
        run(Subject::Clients, seed..seed + 1).unwrap_or_else(|failed| panic!("{failed}"));
    }
}

#[test]
fn a_handle_that_was_attached_by_key_ends_the_successors_of_its_job_and_no_other() {
    in_virtual_time(async {
        let client = FakeCluster::new().client();
        let deploy = || {
            client.deploy(
                Job::new("job").target(Target::YarnPerJob).key("orders").start(Start::Discard),
            )
        };
        let upgrade = async |job: JobHandle| {
            job.upgrade(Upgrade::new().savepoint_directory("hdfs:///savepoints")).await.unwrap().job
        };

        let first = deploy().await.unwrap();
        let by_key = client.attach_key("orders").await.unwrap();
        let third = upgrade(upgrade(first.clone()).await).await;
        assert!(first.cancel().await.unwrap().is_success());
        assert!(!third.status().await.unwrap().is_terminal());
        assert_eq!(by_key.cancel().await.unwrap().status(), JobStatus::Canceled);
        assert_eq!(third.status().await.unwrap(), JobStatus::Canceled);

        let ended = client.attach_key("orders").await.unwrap();
        let unrelated = upgrade(deploy().await.unwrap()).await;
        assert_eq!(ended.cancel().await.unwrap().status(), JobStatus::Canceled);
        assert!(!unrelated.status().await.unwrap().is_terminal());
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_seed_of_clients_replays_exactly() {
    let story = |seed| {
        let mut story = Vec::new();
        trace(Subject::Clients, seed, &mut story).unwrap();
        let story = String::from_utf8(story).unwrap();
        // Job ids are random, and decide nothing.
        let is_id = |word: &&str| word.len() == 32;
        Vec::from_iter(story.split('/').filter(|word| !is_id(word))).concat()
    };
    (0..10).for_each(|seed| assert_eq!(story(seed), story(seed), "seed {seed}"));
}

#[test]
fn an_upgrade_that_crashes_at_any_step_is_finished_or_rolled_back_by_another_client() {
    let takeovers = [Action::FinishUpgrade, Action::RollBack, Action::Deploy(Start::New)];
    for is_broken in [false, true] {
        let mut has_crashed = true;
        for crash in 0.. {
            let played = in_virtual_time(async {
                let mut play = Play::new(FakeCluster::new());
                play.act(Action::Deploy(Start::New)).await?;
                let turn = Turn {
                    pause: Duration::ZERO,
                    action: Action::Upgrade { is_broken },
                    crash: Some(crash),
                };
                has_crashed = play.race(vec![turn]).await? == [Outcome::Crashed];
                play.act(takeovers[crash as usize % takeovers.len()]).await?;
                play.expect_running(1, Invariant::UpgradeKeepsTheJob).await?;
                story::resumes(&mut play).await
            });
            played.unwrap_or_else(|violation| panic!("a crash at step {crash} {violation}"));
            if !has_crashed {
                assert!(crash > 50, "{crash}");
                break;
            }
        }
    }
}
