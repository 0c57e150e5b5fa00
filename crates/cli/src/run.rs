//! `run` and `attach`.

use serde_json::json;
use yarnflow_client::{Deployment, Event, JobHandle, JobResult};

use crate::arguments::{self, Attach, AttachWith, Program, Run};
use crate::console::Console;
use crate::control::{self, about, name};
use crate::failure::Failure;
use crate::options::{STAGING_KEY, Settings};
use crate::signals::Signals;

pub(crate) async fn run(
    run: Run,
    attach_with: &AttachWith,
    console: &mut Console,
) -> Result<(), Failure> {
    let job = run.job()?;
    let Run { options, program, args, .. } = run;
    let client = options.job.settings.client()?;
    let asks_for_help = args.iter().any(|arg| arg == "--help" || arg == "-h");

    let mut signals = Signals::install()?;
    let job = match deploy(client.deploy(job), &mut signals, console).await {
        Err(Failure::Explained(0)) if program == Program::Current && asks_for_help => {
            console.line(format_args!("\n{}", arguments::help_of_job().trim_end()));
            return Ok(());
        }
        deployed => deployed?,
    };
    console.line(format_args!("Job has been submitted with JobID {}", name(&job)));
    console.json(about(&job, json!({"event": "started"})));

    // A job that has already failed is reported as an attached one would be.
    if options.detached && !matches!(job.status().await, Ok(yarnflow_client::JobStatus::Failed)) {
        if let Some(log) = job.log_file() {
            console.note(format_args!("The job's output goes to {}", log.display()));
        }
        return Ok(());
    }
    let cancel = options.cancel_on_signal || job.application_id().is_none();
    let hint = (!cancel).then(|| hint(attach_with, &job, &options.job.settings, console));
    follow(&job, hint, &mut signals, console).await
}

pub(crate) async fn attach(
    attach: Attach,
    attach_with: &AttachWith,
    console: &mut Console,
) -> Result<(), Failure> {
    let job = control::find(&attach.job, console).await?;
    let mut signals = Signals::install()?;
    console.line(format_args!("Attached to job {}.", name(&job)));
    let hint = hint(attach_with, &job, &attach.job.settings, console);
    follow(&job, Some(hint).filter(|_| !attach.cancel_on_signal), &mut signals, console).await
}

async fn deploy(
    mut deployment: Deployment,
    signals: &mut Signals,
    console: &mut Console,
) -> Result<JobHandle, Failure> {
    let mut watcher = Watcher::default();
    let watch = async {
        while let Some(event) = deployment.next_event().await {
            watcher.show(event, console);
        }
    };
    if let Err(signal) = signals.interrupt(watch).await {
        console.progress("Interrupted: withdrawing the job");
        signals.wind_down(deployment.abort(), console).await??;
        return Err(Failure::Interrupted(signal));
    }
    console.clear_progress();
    deployment.await.map_err(|error| match error.exit_code().map(u8::try_from) {
        Some(Ok(code)) if watcher.job_has_printed => Failure::Explained(code),
        _ => error.into(),
    })
}

/// Prints a deployment's events.
#[derive(Default)]
pub(crate) struct Watcher {
    application: Option<yarnflow_client::ApplicationId>,
    job_has_printed: bool,
}

impl Watcher {
    pub(crate) fn show(&mut self, event: Event, console: &mut Console) {
        match event {
            Event::Printed { stdout, stderr, .. } => {
                self.job_has_printed = true;
                console.relay(&stdout, &stderr);
            }
            Event::Warning { message, .. } => console.note(format_args!("warning: {message}")),
            Event::Created { application_id, .. } => {
                self.application = Some(application_id);
                console.own(application_id);
                console.line(format_args!("Submitting application master {application_id}"));
                let id = application_id.to_string();
                console.json(json!({"event": "created", "application_id": id}));
            }
            Event::Attached { key, is_request_id, .. } => {
                self.application = None;
                let (name, field) =
                    if is_request_id { ("request id", "request_id") } else { ("key", "key") };
                console.line(format_args!("Attaching to the job that runs under the {name} {key}"));
                console.json(json!({"event": "attached", field: key}));
                console.join();
            }
            Event::Resuming { checkpoint, .. } => {
                console.line(format_args!("Resuming from {checkpoint}"));
                console.json(json!({"event": "resuming", "checkpoint": checkpoint}));
            }
            Event::Uploading { sent, total, .. } => console.upload(sent, total),
            Event::Submitted { application_id, .. } => {
                console.line(format_args!("Submitted application {application_id}"));
            }
            Event::Queued { queue, .. } => {
                console.note(format_args!("Queue: {queue}"));
                console.progress("Waiting for YARN to start the master");
            }
            Event::Waiting { reason, .. } => console.progress(format_args!("YARN: {reason}")),
            Event::Started { address, .. } => {
                if let Some(id) = self.application {
                    console.line("YARN application has been deployed successfully.");
                    console
                        .line(format_args!("Found Web Interface {address} of application '{id}'."));
                }
            }
            _ => {}
        }
    }
}

/// Waits for the job's end. A signal prints `hint` and leaves the job running, or with no hint
/// cancels it.
async fn follow(
    job: &JobHandle,
    hint: Option<String>,
    signals: &mut Signals,
    console: &mut Console,
) -> Result<(), Failure> {
    if job.application_id().is_some() {
        console.progress("Waiting for the job to end");
    }
    let signal = match signals.interrupt(job.wait()).await {
        Ok(result) => return conclude(job, &result?, console),
        Err(signal) => signal,
    };
    console.clear_progress();
    if let Some(hint) = hint {
        console.note(format_args!("The job runs on. To reattach:\n    {hint}"));
        return Err(Failure::Interrupted(signal));
    }
    console.line(format_args!("Cancelling job {}.", name(job)));
    let result = signals.wind_down(job.cancel(), console).await??;
    if result.status() != yarnflow_client::JobStatus::Canceled {
        return conclude(job, &result, console);
    }
    console.line(format_args!("Cancelled job {}.", name(job)));
    report_end(job, &result, console);
    Err(Failure::Interrupted(signal))
}

fn conclude(job: &JobHandle, result: &JobResult, console: &mut Console) -> Result<(), Failure> {
    console.clear_progress();
    report_end(job, result, console);
    if !result.is_success() {
        return Err(Failure::Job(format!("job {} {result}", name(job))));
    }
    console.line("Program execution finished");
    match job.job_id() {
        Some(id) => console.line(format_args!("Job with JobID {id} has finished.")),
        None => console.line(format_args!("The job of {} has finished.", name(job))),
    }
    if let Some(runtime) = result.runtime() {
        console.line(format_args!("Job Runtime: {} ms", runtime.as_millis()));
    }
    Ok(())
}

fn report_end(job: &JobHandle, result: &JobResult, console: &Console) {
    control::show_epilogue(job, result, console);
    let end = json!({
        "event": "ended",
        "status": result.status().to_string(),
        "runtime_ms": result.runtime().map(|runtime| runtime.as_millis()),
        "diagnostics": result.diagnostics().map(|text| console.disguised(text)),
        "checkpoint": result.checkpoint(),
        "dropped_records": result.dropped_records(),
    });
    console.json(about(job, end));
}

/// A shell command that attaches to `job`.
fn hint(
    AttachWith([program, verb]): &AttachWith,
    job: &JobHandle,
    settings: &Settings,
    console: &Console,
) -> String {
    let id = job.application_id().map_or_else(|| name(job), |id| id.to_string());
    let command = match (console.has_joined(), job.key()) {
        (true, Some(key)) => ["yarnflow".into(), "attach".into(), format!("--job-key={key}")],
        (true, None) => return "repeat this command, with the same request id".into(),
        (false, _) => [program.clone(), verb.clone(), id],
    };
    let staging = settings.get(STAGING_KEY).map(|directory| format!("-D{STAGING_KEY}={directory}"));
    let config = settings.config.as_ref().map(|path| format!("--config={}", path.display()));
    let words = command.iter().chain(&config).chain(&staging).map(String::as_str);
    shlex::try_join(words).expect("a command line holds no NUL")
}
