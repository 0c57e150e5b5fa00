//! Jobs in a YARN application of their own.

use tokio::time::Instant;
use yarnflow_core::config::keys;
use yarnflow_core::launch::JOB_GRAPH_FILE;
use yarnflow_core::rest::STOPPED_AT;
use yarnflow_core::{Config, Epilogue, JobGraph, describe};
use yarnflow_yarn::{
    ApplicationReport, ApplicationState, FinalStatus, JobFiles, QueueCheck, UploadProgress,
    YarnApplication, YarnClusterDescriptor,
};

use crate::access::Access;
use crate::error::{Context, Error, ErrorKind, Result, hadoop_kind, in_storage, storage_kind};
use crate::event::{Event, Events};
use crate::handle::{Cluster, PATIENCE, Whereabouts};
use crate::key::{self, Course};
use crate::pace::Pace;
use crate::submission::Submission;
use crate::{ApplicationId, Client, JobHandle, JobResult, JobStatus};

pub(crate) async fn deploy(
    client: &Client,
    submission: Submission,
    resume: bool,
    events: &Events,
    started: &mut Option<Cluster>,
) -> Result<JobHandle> {
    let descriptor = descriptor(client, submission.config.clone()).await?;
    let deployed = deploy_with(&descriptor, client, submission, resume, events, started);
    events.with_waits_of(descriptor.storage(), deployed).await
}

async fn deploy_with(
    descriptor: &YarnClusterDescriptor,
    client: &Client,
    mut submission: Submission,
    resume: bool,
    events: &Events,
    started: &mut Option<Cluster>,
) -> Result<JobHandle> {
    let config = submission.config.clone();
    let succession = match key::course(descriptor, &mut submission, resume, events).await? {
        Course::Join(running) => return join(client, descriptor, running, &config, events).await,
        Course::Start(succession, _) => succession,
    };
    let access = submission.access();
    let Submission { graph, secret, entrypoint, taskexecutor, .. } = submission;
    let prepared = descriptor.prepare(JobFiles { graph, secret, entrypoint, taskexecutor }).await;
    let prepared = prepared.map_err(in_yarn("cannot deploy the job"))?.following(succession);
    prepared.token_warning().into_iter().for_each(|warning| events.warn(warning.to_owned()));

    let application = prepared.application().clone();
    let (application_id, access) = (ApplicationId(application.id()), access.on_yarn(&application));
    *started = Some(Cluster::Yarn(application.clone()));
    events.emit(Event::Created { application_id });

    let progress = |UploadProgress { sent, total }| events.emit(Event::Uploading { sent, total });
    let report = match descriptor.deploy_job_cluster(prepared, progress).await {
        Err(yarnflow_yarn::Error::KeyTaken(winner)) => {
            return join(client, descriptor, ApplicationId(winner), &config, events).await;
        }
        report => report.map_err(in_yarn("cannot deploy the job"))?,
    };
    events.emit(Event::Submitted { application_id });
    events.emit(Event::Queued { queue: report.queue });

    let address = await_master(&application, &access, &config, events).await?;
    let handle = JobHandle::new(client, Cluster::Yarn(application), Some(access));
    handle.seen_at(address);
    Ok(handle)
}

/// Makes the tests of a deployment, and starts nothing. Returns what the job would lose when its
/// tokens end.
pub(crate) async fn check(
    client: &Client,
    submission: &Submission,
    queue_check: QueueCheck,
    events: &Events,
) -> Result<Option<String>> {
    let Submission { config, graph, secret, entrypoint, taskexecutor, .. } = submission.clone();
    let asked = config.get(&keys::YARN_QUEUE).unwrap_or_else(|| "default".into());
    let descriptor = descriptor(client, config).await?;
    let rehearsal = async {
        let files = JobFiles { graph, secret, entrypoint, taskexecutor };
        let prepared = descriptor.prepare(files).await?;
        descriptor.rehearse(&prepared, queue_check).await.map(|queues| (queues, prepared))
    };
    let rehearsal = events.with_waits_of(descriptor.storage(), rehearsal);
    let (queues, prepared) = rehearsal.await.map_err(in_yarn("the job could not be deployed"))?;
    if !queues.is_empty() && queue_check == QueueCheck::WhenInDoubt {
        events.warn(format!(
            "YARN has no queue `{asked}`, so only a placement rule could accept the job; it has {}",
            queues.join(", ")
        ));
    }
    Ok(prepared.token_warning().map(str::to_owned))
}

/// Follows another client's deployment as if it were ours.
async fn join(
    client: &Client,
    descriptor: &YarnClusterDescriptor,
    id: ApplicationId,
    config: &Config,
    events: &Events,
) -> Result<JobHandle> {
    let key = config.get(&keys::JOB_KEY).map(|key| key.to_string()).unwrap_or_default();
    events.emit(Event::Attached { application_id: id, key });
    let application = descriptor.application(id.0);
    let access = read_access(descriptor, &application).await?;
    let address = match &access {
        Some(access) => await_master(&application, access, config, events).await?,
        None => None,
    };
    let handle = JobHandle::new(client, Cluster::Yarn(application), access);
    handle.seen_at(address);
    Ok(handle)
}

/// Returns the address at which the master answered, or `None` if the job has already ended.
async fn await_master(
    application: &YarnApplication,
    access: &Access,
    config: &Config,
    events: &Events,
) -> Result<Option<String>> {
    let (pace, timeout) = (Pace::remote(), config.get(&keys::CLIENT_TIMEOUT));
    let mut reason = String::new();
    let mut silent_since = None;
    loop {
        let report = patient_report(application).await?;
        match (report.state, &report.master) {
            (ApplicationState::Finished, _) => return Ok(None),
            (ApplicationState::Failed | ApplicationState::Killed, _) => {
                let message = format!("{} {}", report.id, result(&report));
                return Err(Error::new(ErrorKind::NotStarted, message));
            }
            (_, Some(address)) => match access.at(&address.to_string()).status().await {
                Ok(_) => {
                    events.emit(Event::Started { address: address.to_string() });
                    return Ok(Some(address.to_string()));
                }
                Err(error) if silent_since.get_or_insert_with(Instant::now).elapsed() > timeout => {
                    let message = format!(
                        "{} is withdrawn, because its REST endpoint cannot be reached from here; \
                         `rest.bind-port` can name ports that a firewall lets through",
                        report.id
                    );
                    return Err(Error::new(ErrorKind::InDoubt, message).because(error));
                }
                Err(_) => {}
            },
            (_, None) => {
                silent_since = None;
                if !report.diagnostics.trim().is_empty() && report.diagnostics != reason {
                    reason = report.diagnostics;
                    events.emit(Event::Waiting { reason: reason.trim().to_owned() });
                }
            }
        }
        pace.sleep().await;
    }
}

/// The report of a submitted application, outlasting a ResourceManager's restart.
pub(crate) async fn patient_report(application: &YarnApplication) -> Result<ApplicationReport> {
    let pace = Pace::remote();
    loop {
        match application.report().await {
            Err(error) if kind(&error) == ErrorKind::Unreachable && pace.waited() < PATIENCE => {
                pace.sleep().await;
            }
            report => {
                let lost = format!("lost track of {}", application.id());
                return report.context(ErrorKind::InDoubt, lost);
            }
        }
    }
}

pub(crate) async fn attach(client: &Client, id: ApplicationId) -> Result<JobHandle> {
    let descriptor = descriptor(client, client.config().clone()).await?;
    let application = descriptor.application(id.0);
    let access = read_access(&descriptor, &application).await?;
    Ok(JobHandle::new(client, Cluster::Yarn(application), access))
}

/// Gives `None` for an application that has ended.
async fn read_access(
    descriptor: &YarnClusterDescriptor,
    application: &YarnApplication,
) -> Result<Option<Access>> {
    let id = application.id();
    let unreadable = format!(
        "cannot read the private files of {id}; attaching needs the user and the `{}` that \
         deployed it",
        keys::YARN_STAGING_DIRECTORY.name()
    );
    let read = async {
        let path = application.staging_directory().join(JOB_GRAPH_FILE);
        let graph = descriptor.storage().read_record::<JobGraph>(&path).await;
        let job = graph.map_err(in_storage(&unreadable))?.id;
        let secret = application.read_secret().await.map_err(in_yarn(&unreadable))?;
        Ok(Access::new(job, secret).on_yarn(application))
    };
    match read.await {
        // The files end with the job.
        Err(_) if report(application).await?.state.is_terminal() => Ok(None),
        access => access.map(Some),
    }
}

/// Also removes the staging directory of an application that has ended: a master that crashed or
/// was killed has not, and one that ended well may not have yet.
pub(crate) async fn locate(application: &YarnApplication) -> Result<Whereabouts> {
    let mut report = report(application).await?;
    if !report.state.is_terminal() {
        return Ok(report
            .master
            .map_or(Whereabouts::Starting, |at| Whereabouts::At(at.to_string())));
    }
    // YARN tells only of the last master that crashed.
    if report.state == ApplicationState::Failed
        && let Ok(Some(first)) = application.first_failure().await
        && !report.diagnostics.contains(&format!("The job's first failure was: {first}"))
    {
        report.diagnostics += &format!("\nThe job's first failure was: {first}");
    }
    let mut result = result(&report);
    // A master that was killed or has crashed could not name its checkpoint.
    if report.state != ApplicationState::Finished
        && let Ok(Some(checkpoint)) = application.last_checkpoint().await
    {
        result.epilogue.checkpoint = Some(checkpoint.to_string());
    }
    if let Err(error) = application.delete_staging().await {
        tracing::warn!("the files of {} remain: {}", report.id, describe(&error));
    }
    Ok(Whereabouts::Ended(result))
}

pub(crate) async fn kill(application: &YarnApplication, reason: &str) -> Result<()> {
    application.kill(reason).await.map_err(in_yarn(format!("cannot kill {}", application.id())))
}

pub(crate) async fn abort(application: &YarnApplication) -> Result<()> {
    let id = application.id();
    let killed = application.kill("Its client gave up the deployment").await;
    // Without its files, even an application that escaped the kill cannot start a new container.
    let deleted = application.delete_staging().await;
    killed.context(
        ErrorKind::InDoubt,
        format_args!("{id} could not be killed, and may be running"),
    )?;
    deleted.map_err(in_yarn(format!("cannot remove the staging directory of {id}")))
}

pub(crate) async fn descriptor(client: &Client, config: Config) -> Result<YarnClusterDescriptor> {
    let (hadoop, user) = client.hadoop(&config).await?;
    let descriptor = YarnClusterDescriptor::new(config, hadoop, user);
    descriptor.map_err(|error| match kind(&error) {
        ErrorKind::Authentication => in_yarn("cannot use YARN")(error),
        _ => Error::new(ErrorKind::Configuration, "cannot use YARN").because(error),
    })
}

pub(crate) async fn report(application: &YarnApplication) -> Result<ApplicationReport> {
    let unknown = format!("the state of {} is unknown", application.id());
    application.report().await.map_err(in_yarn(unknown))
}

/// The result of an application that has ended.
pub(crate) fn result(report: &ApplicationReport) -> JobResult {
    let (runtime, mut diagnostics) = (Some(report.runtime), report.diagnostics.as_str());
    let epilogue = Epilogue::split_off(&mut diagnostics);
    let result = match report.final_status {
        FinalStatus::Succeeded => JobResult {
            savepoint: diagnostics.split_once(STOPPED_AT).map(|(_, path)| path.to_owned()),
            ..JobResult::new(JobStatus::Finished, runtime, "")
        },
        FinalStatus::Killed => JobResult::new(JobStatus::Canceled, runtime, diagnostics),
        _ => JobResult::new(JobStatus::Failed, runtime, diagnostics),
    };
    JobResult { epilogue, ..result }
}

pub(crate) fn in_yarn(what: impl Into<String>) -> impl FnOnce(yarnflow_yarn::Error) -> Error {
    |cause| Error::new(kind(&cause), what).because(cause)
}

fn kind(error: &yarnflow_yarn::Error) -> ErrorKind {
    use yarnflow_yarn::Error as Yarn;
    match error {
        Yarn::Hadoop(error) => hadoop_kind(error),
        Yarn::Token { source, .. } | Yarn::KmsToken { source, .. } => hadoop_kind(source),
        Yarn::Stalled(_) => ErrorKind::Unreachable,
        Yarn::Setting { .. } | Yarn::Read { .. } => ErrorKind::Configuration,
        Yarn::Storage(error) | Yarn::Fence(yarnflow_storage::FenceError::Storage(error)) => {
            storage_kind(error)
        }
        Yarn::Staging { source, .. } => storage_kind(source),
        Yarn::Changed(_) => ErrorKind::Executable,
        Yarn::UnknownApplication(_) | Yarn::NoCheckpoint(_) => ErrorKind::NotFound,
        _ => ErrorKind::Refused,
    }
}
