//! Runs the real client against its fake cluster: several clients race for one job key, and crash.

mod action;
mod story;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{sleep, timeout};
use yarnflow_client::JobStatus;
use yarnflow_client::testing::{Behavior, FakeCluster};

use self::action::{Action, BATCH, BROKEN, Outcome};
use self::story::Story;
use crate::{Invariant, Violation};

/// Far longer than any client waits.
const STUCK: Duration = Duration::from_secs(3600);
/// By then, what dropped and crashed clients have set going is over.
const SETTLED: Duration = Duration::from_secs(60);

/// One seed's cluster, and what has happened in it.
struct Play {
    cluster: FakeCluster,
    outcomes: Vec<(Action, Outcome)>,
}

/// Plays one seed, and returns what has happened under it.
pub(crate) fn play(
    seed: u64,
    trace: Option<&mut dyn Write>,
) -> Result<BTreeSet<&'static str>, Violation> {
    let mut random = fastrand::Rng::with_seed(seed);
    let story = Story::random(&mut random);
    let mut play = Play::new(FakeCluster::with_delays(seed));
    let verdict = in_virtual_time(story.play(&mut play, &mut random));
    if let Some(out) = trace {
        // A reader who has seen enough closes the pipe, which changes nothing.
        drop(writeln!(out, "{story:?}"));
        play.outcomes
            .iter()
            .for_each(|(action, outcome)| drop(writeln!(out, "{action:?}: {outcome:?}")));
        play.cluster.commits().iter().for_each(|commit| drop(writeln!(out, "{commit:?}")));
    }
    verdict.map(|()| play.outcomes.iter().map(|(action, outcome)| outcome.mark(*action)).collect())
}

fn in_virtual_time(story: impl Future<Output = Result<(), Violation>>) -> Result<(), Violation> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let ended =
        runtime.expect("a runtime without I/O").block_on(async { timeout(STUCK, story).await });
    ended.unwrap_or_else(|_| {
        Err(Violation::new(Invariant::KeyIsNeverStuck, "a client never returned".into()))
    })
}

/// What one client does, after a pause, and after how many operations it crashes.
#[derive(Debug, Clone, Copy)]
struct Turn {
    pause: Duration,
    action: Action,
    crash: Option<u32>,
}

impl Play {
    fn new(cluster: FakeCluster) -> Self {
        cluster.set_behavior(BROKEN, Behavior::Fails("this build is broken".into()));
        cluster.set_behavior(BATCH, Behavior::Finishes);
        Self { cluster, outcomes: Vec::new() }
    }

    /// Has clients take their turns at once, and lets all that they have begun come to rest.
    async fn race(&mut self, turns: Vec<Turn>) -> Result<Vec<Outcome>, Violation> {
        let cluster = &self.cluster;
        let outcomes = join_all(turns.iter().map(async |turn| {
            sleep(turn.pause).await;
            turn.action.perform(cluster, turn.crash).await
        }))
        .await;
        sleep(SETTLED).await;
        self.outcomes.extend(turns.iter().map(|turn| turn.action).zip(outcomes.clone()));
        self.check_commits().map(|()| outcomes)
    }

    /// Has one client act alone, and not crash.
    async fn act(&mut self, action: Action) -> Result<Outcome, Violation> {
        let turn = Turn { pause: Duration::ZERO, action, crash: None };
        Ok(self.race(vec![turn]).await?.remove(0))
    }

    /// Two copies would commit from the same state, and a job that has lost state from an older one.
    fn check_commits(&self) -> Result<(), Violation> {
        let (mut state, mut earlier) = (None, BTreeSet::new());
        for commit in self.cluster.commits() {
            // A job that was withdrawn as it finished is resumed from its final checkpoint, which no
            // commit names, and only ends again.
            let repeats_end = earlier.contains(&None)
                && state.is_none()
                && commit.to.is_none()
                && !earlier.contains(&commit.from);
            if commit.from != state && !repeats_end {
                let message = format!("{commit:?} does not follow {state:?}");
                return Err(Violation::new(Invariant::OneCopyGoesOn, message));
            }
            earlier.insert(commit.to.clone());
            state = commit.to;
        }
        Ok(())
    }

    /// Fails unless so many applications have not ended.
    async fn expect_running(&self, expected: usize, invariant: Invariant) -> Result<(), Violation> {
        let listed = loop {
            // A failure that was meant for another client may be left.
            if let Ok(listed) = self.cluster.client().list().await {
                break listed;
            }
        };
        let ids = Vec::from_iter(
            listed
                .iter()
                .filter(|job| job.status != JobStatus::Upgrading)
                .map(|job| job.application_id),
        );
        let wrong = || Violation::new(invariant, format!("{ids:?} run, and not {expected}"));
        (ids.len() == expected).then_some(()).ok_or_else(wrong)
    }
}
