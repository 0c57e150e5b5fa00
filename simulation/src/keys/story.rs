//! The races that a seed chooses among, each with what must be true at its end.

use std::time::Duration;

use fastrand::Rng;
use yarnflow_client::testing::Operation;
use yarnflow_client::{ErrorKind, JobStatus, Start};

use super::action::{Action, Outcome};
use super::{Play, Turn};
use crate::{Invariant, Violation};

const RESUME: Action = Action::Deploy(Start::ResumeOrNew);

#[derive(Debug, Clone, Copy)]
pub(super) enum Story {
    /// Deployments are dropped, and perhaps one is not.
    Retries,
    /// A request is repeated.
    Requests,
    /// Clients upgrade a job, and others take over or cancel it.
    Upgrades,
    /// Clients and administrators do anything at all.
    Anything,
}

impl Story {
    pub(super) fn random(random: &mut Rng) -> Self {
        [
            Self::Retries,
            Self::Requests,
            Self::Upgrades,
            Self::Upgrades,
            Self::Anything,
            Self::Anything,
        ][random.usize(..6)]
    }

    pub(super) async fn play(self, play: &mut Play, random: &mut Rng) -> Result<(), Violation> {
        match self {
            Self::Retries => retries(play, random).await,
            Self::Requests => requests(play, random).await,
            Self::Upgrades => upgrades(play, random).await,
            Self::Anything => anything(play, random).await,
        }
    }
}

/// A turn that begins within `spread` milliseconds, and crashes once in `odds` times.
fn turn(action: Action, random: &mut Rng, spread: u64, odds: u32) -> Turn {
    let longest =
        if matches!(action, Action::Upgrade { .. } | Action::RollBack) { 300 } else { 100 };
    let crash = (random.u32(..odds) == 0).then(|| random.u32(..longest));
    Turn { pause: Duration::from_millis(random.u64(..spread)), action, crash }
}

fn ensure(holds: bool, invariant: Invariant, outcome: &Outcome) -> Result<(), Violation> {
    holds
        .then_some(())
        .ok_or_else(|| Violation::new(invariant, format!("a client got {outcome:?}")))
}

async fn retries(play: &mut Play, random: &mut Rng) -> Result<(), Violation> {
    let mut turns = Vec::new();
    for _ in 0..random.u32(1..4) {
        turns.push(turn(Action::Drop(Start::New, random.u64(..1500)), random, 1000, u32::MAX));
    }
    if random.u32(..4) > 0 {
        turns.push(turn(Action::Deploy(Start::New), random, 2000, u32::MAX));
    }
    let outcomes = play.race(turns).await?;
    for outcome in &outcomes {
        ensure(
            matches!(outcome, Outcome::Done | Outcome::Dropped),
            Invariant::RetryGetsItsJob,
            outcome,
        )?;
    }
    if outcomes.contains(&Outcome::Done) {
        return play.expect_running(1, Invariant::RetryGetsItsJob).await;
    }
    // A deployment that joins just as the last other one leaves keeps the application for good.
    match outcomes.len() {
        1 => play.expect_running(0, Invariant::RetryGetsItsJob).await,
        _ => Ok(()),
    }
}

async fn requests(play: &mut Play, random: &mut Rng) -> Result<(), Violation> {
    let (has_key, mut turns) = (random.bool(), Vec::new());
    for _ in 0..random.u32(1..5) {
        let drop_after = random.bool().then(|| random.u64(..1500));
        turns.push(turn(Action::Request { has_key, drop_after }, random, 2000, 2));
    }
    play.race(turns).await?;
    if random.bool() {
        play.cluster.forget_ended();
    }
    let outcome = play.act(Action::Request { has_key, drop_after: None }).await?;
    ensure(outcome == Outcome::Ended(JobStatus::Finished), Invariant::RequestRunsOnce, &outcome)?;
    // A job that was withdrawn as it finished is resumed only to finish its commit.
    let runs = play.cluster.commits().iter().filter(|commit| commit.from.is_none()).count();
    ensure(runs == 1, Invariant::RequestRunsOnce, &outcome)
}

async fn upgrades(play: &mut Play, random: &mut Rng) -> Result<(), Violation> {
    play.act(RESUME).await?;
    if random.u32(..4) == 0 {
        play.act(if random.bool() { Action::CrashLoop } else { Action::Fail }).await?;
    }
    let mut turns = vec![turn(Action::Upgrade { is_broken: random.bool() }, random, 1, 2)];
    for _ in 0..random.u32(..4) {
        let upgrade = Action::Upgrade { is_broken: random.bool() };
        let action =
            [upgrade, Action::FinishUpgrade, Action::RollBack, Action::Cancel][random.usize(..4)];
        turns.push(turn(action, random, 4000, 3));
    }
    let was_touched =
        turns.iter().any(|turn| turn.action == Action::Cancel) || play.outcomes.len() > 1;
    let outcomes = play.race(turns).await?;
    play.act(if random.bool() { Action::FinishUpgrade } else { Action::RollBack }).await?;
    let upgrades =
        play.outcomes.iter().filter(|(action, _)| matches!(action, Action::Upgrade { .. }));
    // A second upgrade may have started its job before the cancellation was asked for.
    if outcomes.contains(&Outcome::Ended(JobStatus::Canceled)) && upgrades.count() == 1 {
        play.expect_running(0, Invariant::CancelledJobStaysAway).await?;
    } else if !was_touched
        && !play.outcomes.iter().any(|(_, it)| {
            matches!(it, Outcome::Failed(ErrorKind::InDoubt | ErrorKind::NotStarted, _))
        })
    {
        play.expect_running(1, Invariant::UpgradeKeepsTheJob).await?;
    }
    resumes(play).await
}

async fn anything(play: &mut Play, random: &mut Rng) -> Result<(), Violation> {
    for _ in 0..random.u32(1..4) {
        let mut turns = Vec::new();
        for _ in 0..random.u32(2..7) {
            let operations =
                [Operation::Storage, Operation::Submit, Operation::Kill, Operation::Report];
            let actions = [
                RESUME,
                RESUME,
                Action::Deploy(Start::New),
                Action::Drop(Start::ResumeOrNew, random.u64(..1500)),
                Action::Cancel,
                Action::Stop,
                Action::Upgrade { is_broken: false },
                Action::Upgrade { is_broken: true },
                Action::FinishUpgrade,
                Action::RollBack,
                Action::Kill,
                Action::Fail,
                Action::CrashLoop,
                Action::Disturb(operations[random.usize(..operations.len())]),
            ];
            turns.push(turn(actions[random.usize(..actions.len())], random, 5000, 3));
        }
        for outcome in play.race(turns).await? {
            let is_lost = matches!(outcome, Outcome::Failed(ErrorKind::StateLost, _));
            ensure(!is_lost, Invariant::OneCopyGoesOn, &outcome)?;
        }
    }
    resumes(play).await
}

/// Whatever has happened, the key's job can be ended and resumed, and then commits on.
pub(super) async fn resumes(play: &mut Play) -> Result<(), Violation> {
    play.cluster.clear_failures();
    play.act(RESUME).await?;
    play.act(Action::Cancel).await?;
    play.expect_running(0, Invariant::KeyIsNeverStuck).await?;
    let (before, outcome) = (play.cluster.commits().len(), play.act(RESUME).await?);
    ensure(
        outcome == Outcome::Done && play.cluster.commits().len() > before,
        Invariant::KeyIsNeverStuck,
        &outcome,
    )?;
    play.expect_running(1, Invariant::KeyIsNeverStuck).await
}
