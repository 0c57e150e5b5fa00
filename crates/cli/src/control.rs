//! `cancel`, `stop` and `savepoint`.

use serde_json::{Value, json};
use yarnflow_client::{JobHandle, JobResult, JobStatus};

use crate::console::Console;
use crate::failure::Failure;
use crate::options::{Cancel, Id, Savepoint, Selection, Stop, Target};

/// Attaches to the job that a command names.
pub(crate) async fn find(
    selection: &Selection,
    console: &mut Console,
) -> Result<JobHandle, Failure> {
    let refuse = |message: &str| Err(Failure::Message(message.to_owned()));
    let client = selection.settings.client()?;
    let names_application = matches!(selection.id, Some(Id::Application(_)))
        || selection.job_key.is_some()
        || selection.settings.application()?.is_some();
    if names_application && selection.settings.target() == Some(Target::Local) {
        return refuse(
            "an application or a job key names a job on YARN, so `-t local` cannot apply",
        );
    }
    if let Some(key) = &selection.job_key {
        if selection.settings.application()?.is_some() {
            return refuse("name a job by its key or by its application, not by both");
        }
        let job = client.attach_key(key).await?;
        job.application_id().into_iter().for_each(|application| console.own(application));
        return Ok(job);
    }
    let on_yarn = selection.settings.target() == Some(Target::YarnPerJob);
    let (application, job_id) = match (selection.id, selection.settings.application()?) {
        (Some(Id::Application(one)), Some(other)) if one != other => {
            return refuse("two different applications are named");
        }
        (Some(Id::Application(application)), _) | (None, Some(application)) => (application, None),
        (Some(Id::Job(job_id)), Some(application)) => (application, Some(job_id)),
        (Some(Id::Job(job_id)), None) if !on_yarn => {
            return Ok(client.attach_local(job_id).await?);
        }
        (Some(Id::Job(_)), None) => {
            return refuse("a job on YARN needs `-Dyarn.application.id=ID`");
        }
        (None, None) => {
            return refuse("name a job by its application id, its job id or `--job-key`");
        }
    };
    console.own(application);
    let job = client.attach(application).await?;
    match (job_id, job.job_id()) {
        (Some(named), Some(found)) if named != found => {
            refuse(&format!("{application} runs job {found}, not {named}"))
        }
        _ => Ok(job),
    }
}

/// The job's id, or where that has been lost, its application's.
pub(crate) fn name(job: &JobHandle) -> String {
    let application = || job.application_id().map(|id| id.to_string());
    job.job_id().map(|id| id.to_string()).or_else(application).unwrap_or_default()
}

/// The JSON object of `fields` and the job's ids.
pub(crate) fn about(job: &JobHandle, mut fields: Value) -> Value {
    fields["application_id"] = json!(job.application_id().map(|id| id.to_string()));
    fields["job_id"] = json!(job.job_id().map(|id| id.to_string()));
    fields
}

/// Says what a job that has ended has lost, and how to resume it.
///
/// The job's own command line is not repeated, since it may hold secrets.
pub(crate) fn show_epilogue(job: &JobHandle, result: &JobResult, console: &Console) {
    if let dropped @ 1.. = result.dropped_records() {
        console.note(format_args!("warning: the job dropped {dropped} late record(s)"));
    }
    if let Some(Ok(path)) = result.checkpoint().map(shlex::try_quote) {
        let target = if job.application_id().is_some() { " -t yarn-per-job" } else { "" };
        // A job that resumed without its key could run beside the key's next one.
        let (kept, origin) = match job.key() {
            Some(key) => (format!(" in {path}"), format!("--job-key {key} --resume")),
            None => (String::new(), format!("-s {path}")),
        };
        console.note(format_args!(
            "The job's last checkpoint is kept{kept}. To resume from it:\n    \
             yarnflow run{target} {origin} OPTIONS EXECUTABLE ARGUMENTS"
        ));
    }
}

/// Reports the end of a job that this command has ended.
fn report_end(job: &JobHandle, result: &JobResult, savepoint: Option<&str>, console: &Console) {
    show_epilogue(job, result, console);
    let (checkpoint, dropped) = (result.checkpoint(), result.dropped_records());
    let end = json!({"savepoint": savepoint, "checkpoint": checkpoint, "dropped_records": dropped});
    console.json(about(job, end));
}

pub(crate) async fn cancel(mut cancel: Cancel, console: &mut Console) -> Result<(), Failure> {
    // In `cancel -s ID`, what was read as the directory is the job.
    if let (None, Some(directory)) = (cancel.job.id, &mut cancel.with_savepoint)
        && let Some(Ok(id)) = directory.as_deref().map(str::parse)
    {
        (cancel.job.id, *directory) = (Some(id), None);
    }
    let job = find(&cancel.job, console).await?;
    let name = name(&job);
    console.line(format_args!("Cancelling job {name}."));
    let Some(directory) = cancel.with_savepoint else {
        let result = job.cancel().await?;
        if result.status() != JobStatus::Canceled {
            return Err(Failure::Ended(format!("job {name} had already ended: it {result}")));
        }
        console.line(format_args!("Cancelled job {name}."));
        report_end(&job, &result, None, console);
        return Ok(());
    };
    let path = job.cancel_with_savepoint(directory.as_deref()).await?;
    console.line(format_args!("Cancelled job {name}. Savepoint stored in {path}."));
    report_end(&job, &job.wait().await?, Some(&path), console);
    Ok(())
}

pub(crate) async fn stop(stop: Stop, console: &mut Console) -> Result<(), Failure> {
    let job = find(&stop.job, console).await?;
    let (name, directory) = (name(&job), stop.directory.as_deref());
    let verb = if stop.drain { "Draining" } else { "Suspending" };
    console.line(format_args!("{verb} job \"{name}\" with a CANONICAL savepoint."));
    if stop.detached {
        return trigger_stop(&job, &stop, console).await;
    }
    let path = if stop.drain { job.drain(directory).await? } else { job.stop(directory).await? };
    match &path {
        Some(path) => console.line(format_args!("Savepoint completed. Path: {path}")),
        None => console.line(format_args!("Job {name} has already finished.")),
    }
    report_end(&job, &job.wait().await?, path.as_deref(), console);
    Ok(())
}

async fn trigger_stop(job: &JobHandle, stop: &Stop, console: &Console) -> Result<(), Failure> {
    let (name, directory) = (name(job), stop.directory.as_deref());
    console.line(format_args!("Triggering stop-with-savepoint in detached mode for job {name}."));
    let id = if stop.drain {
        job.trigger_drain(directory).await?
    } else {
        job.trigger_stop(directory).await?
    };
    console.json(about(job, json!({"trigger_id": id.map(|id| id.to_string())})));
    match id {
        Some(id) => console.line(format_args!(
            "Successfully trigger stop-with-savepoint in detached mode, triggerId: {id}"
        )),
        None => console.line(format_args!("Job {name} has already finished.")),
    }
    Ok(())
}

pub(crate) async fn savepoint(savepoint: Savepoint, console: &mut Console) -> Result<(), Failure> {
    if let Some(path) = savepoint.dispose {
        let client = savepoint.job.settings.client()?;
        console.line(format_args!("Disposing savepoint '{path}'."));
        client.dispose_savepoint(&path).await?;
        console.line(format_args!("Savepoint '{path}' disposed."));
        console.json(json!({"disposed": path}));
        return Ok(());
    }
    let job = find(&savepoint.job, console).await?;
    let (name, directory) = (name(&job), savepoint.directory.or(savepoint.path));
    let directory = directory.as_deref();
    if savepoint.detached {
        console.line(format_args!("Triggering savepoint in detached mode for job {name}."));
        let id = job.trigger_savepoint(directory).await?;
        console.line(format_args!("Successfully trigger manual savepoint, triggerId: {id}"));
        console.json(about(&job, json!({"trigger_id": id.to_string()})));
        return Ok(());
    }
    console.line(format_args!("Triggering savepoint for job {name}."));
    console.line("Waiting for response...");
    let path = job.savepoint(directory).await?;
    console.line(format_args!("Savepoint completed. Path: {path}"));
    console.line("`yarnflow run -s PATH` resumes from it.");
    console.json(about(&job, json!({"savepoint": path})));
    Ok(())
}
