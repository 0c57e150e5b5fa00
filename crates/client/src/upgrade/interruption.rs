//! Ends an upgrade together with its job, so that the job does not come back.

use std::time::Duration;

use async_recursion::async_recursion as boxed;
use tokio::time::timeout;
use yarnflow_core::TriggerId;
use yarnflow_storage::UpgradeRecord;

use super::builds::{self, directory_of, evict, successor_in};
use super::machine::{self, Input};
use super::record::{self, Side, UNREADABLE};
use crate::error::{ErrorKind, Result, in_storage};
use crate::job_client::JobClient;

/// A job must be able to end while HDFS is away, and no upgrade gets on without HDFS.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

/// What ending a job has given.
pub(crate) struct Ended<T> {
    pub(crate) value: T,
    /// The upgrade that has ended with it.
    pub(crate) interrupted: Option<Interrupted>,
}

pub(crate) struct Interrupted {
    /// Where the upgrade had ended the old job.
    pub(crate) savepoint: Option<String>,
}

/// Whether an upgrade that replaces `job`, or has started it, is open.
pub(crate) async fn is_open(job: &JobClient) -> Result<bool> {
    match record::find(job).await {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        found => Ok(found?.is_some_and(|(_, _, record)| record.phase.is_open())),
    }
}

/// Ends `job` by `end`, or the job that its upgrade has started in its place.
pub(crate) async fn end_job<T, F>(job: &JobClient, end: impl Fn(JobClient) -> F) -> Result<Ended<T>>
where
    F: Future<Output = Result<T>>,
{
    let (mut seen_open, mut interrupted) = (None, None);
    let mut is_storage_away = false;
    let successor =
        match timeout(LOOKUP_TIMEOUT, interrupt(job, &mut seen_open, &mut interrupted)).await {
            Ok(Ok(successor)) => successor,
            Ok(Err(error)) if interrupted.is_some() => return Err(error),
            _ if job.result().await.is_ok_and(|result| result.is_none()) => {
                is_storage_away = true;
                None
            }
            _ => interrupt(job, &mut seen_open, &mut interrupted).await?,
        };
    let first = successor.unwrap_or_else(|| job.clone());
    let mut outcome = end(first.clone()).await;
    // An upgrade may have gone on record meanwhile. It would take this end for its own.
    let second_look = interrupt(job, &mut seen_open, &mut interrupted);
    let successor = if is_storage_away {
        timeout(LOOKUP_TIMEOUT, second_look).await.ok().and_then(Result::ok).unwrap_or_else(|| {
            tracing::warn!(
                "HDFS does not answer, so an upgrade of the job, if it has one, goes on"
            );
            None
        })
    } else {
        second_look.await?
    };
    if let Some(successor) = successor
        && successor.cluster.application_id() != first.cluster.application_id()
    {
        outcome = end(successor).await;
    }
    outcome.map(|value| Ended { value, interrupted })
}

/// Abandons the job's upgrade, and returns the job that the upgrade has running.
///
/// An upgrade that was `seen_open` may complete before it can be abandoned. Its job is then meant too,
/// as is that of any completed upgrade when the caller has named the job by its key.
#[boxed]
async fn interrupt(
    job: &JobClient,
    seen_open: &mut Option<TriggerId>,
    interrupted: &mut Option<Interrupted>,
) -> Result<Option<JobClient>> {
    loop {
        let mut found = record::find_by_key(job).await;
        let follows_key = matches!(found, Ok(Some(_)));
        if matches!(found, Ok(None)) {
            found = record::find(job).await;
        }
        let found = match found {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
            found => found?,
        };
        let Some((log, version, record)) = found else { return Ok(None) };
        let cause = match record.phase.savepoint() {
            Some(path) => format!("the old job has stopped at {path}, and is not started again"),
            None => "no new job was started".into(),
        };
        match machine::next(
            &record,
            Input::Abandon(ErrorKind::Ended, cause + ", because the job was cancelled or stopped"),
        ) {
            Some(next) => {
                *seen_open = Some(record.id);
                if log.append(version, &next).await.map_err(in_storage(UNREADABLE))? {
                    *interrupted =
                        Some(Interrupted { savepoint: record.phase.savepoint().map(String::from) });
                    builds::remove(&job.backend, &record).await;
                }
            }
            None if record.phase.savepoint().is_some()
                && *seen_open != Some(record.id)
                && !follows_key =>
            {
                return Ok(None);
            }
            None => return successor(job, &record).await,
        }
    }
}

/// A deployment stores its request id, and then reads the upgrade's record once more. So one that
/// has missed the abandonment has its request on record, and loses its claim unless YARN has it.
async fn successor(job: &JobClient, record: &UpgradeRecord) -> Result<Option<JobClient>> {
    for side in [Side::Previous, Side::Next] {
        let directory = directory_of(&job.backend, record, side).await?;
        while let Some(records) =
            successor_in(&directory, record).await?.filter(|it| !it.is_withdrawn)
        {
            if records.answer_to(&side.request_id(record.old, record.id)) != Some(records.holder())
            {
                break;
            }
            match job.backend.report(records.holder()).await? {
                Some(report) if !report.state.is_terminal() => {
                    return JobClient::attach(&*job.backend, &report).await.map(Some);
                }
                None if !records.had_master() => {
                    _ = evict(&job.backend, &directory, &records).await?
                }
                _ => break,
            }
        }
    }
    Ok(None)
}
