//! `list`.

use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;
use yarnflow_client::{JobFilter, JobId, JobStatus, JobSummary};

use crate::console::Console;
use crate::failure::Failure;
use crate::options::{Settings, Target};

#[derive(Debug, Args)]
pub(crate) struct List {
    /// Show only running jobs
    #[arg(short, long)]
    running: bool,
    /// Show only jobs that wait to run
    #[arg(short, long)]
    scheduled: bool,
    /// Show ended jobs too
    #[arg(short, long)]
    all: bool,
    /// Show this user's jobs, in place of yours
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Show every user's jobs
    #[arg(long, conflicts_with = "user")]
    all_users: bool,
    /// Show only jobs with this tag. May be repeated
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    /// Show only the jobs in this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Show only the jobs of this key
    #[arg(long, value_name = "NAME")]
    job_key: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

impl List {
    fn filter(&self) -> JobFilter {
        let mut filter = JobFilter::new().with_ended(self.all);
        if self.all_users {
            filter = filter.all_users();
        }
        filter = self.user.iter().fold(filter, JobFilter::user);
        filter = self.tag.iter().fold(filter, JobFilter::tag);
        filter = self.queue.iter().fold(filter, JobFilter::queue);
        self.job_key.iter().fold(filter, JobFilter::key)
    }
}

/// The parts of Flink's listing.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Running,
    Scheduled,
    Terminated,
}

impl Section {
    fn of(status: JobStatus) -> Self {
        match status {
            JobStatus::Initializing | JobStatus::Created => Self::Scheduled,
            status if status.is_terminal() => Self::Terminated,
            _ => Self::Running,
        }
    }

    /// Its title, and what stands in for it when it is empty.
    fn texts(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Running => (" Running/Restarting Jobs ", Some("No running jobs.")),
            Self::Scheduled => (" Scheduled Jobs ", Some("No scheduled jobs.")),
            Self::Terminated => (" Terminated Jobs ", None),
        }
    }
}

pub(crate) async fn list(list: List, console: &mut Console) -> Result<(), Failure> {
    if list.settings.target() == Some(Target::Local) {
        return Err(Failure::Message("`list` shows jobs on YARN, and no local ones".into()));
    }
    let client = list.settings.client()?;
    console.line("Waiting for response...");
    let (jobs, job_id) = match list.settings.application()? {
        Some(application) => {
            console.own(application);
            let job = client.attach(application).await?;
            (vec![job.summary().await?], job.job_id())
        }
        None => (client.list_with(&list.filter()).await?, None),
    };
    let sections = [
        (Section::Running, list.all || list.running || !list.scheduled),
        (Section::Scheduled, list.all || list.scheduled || !list.running),
        (Section::Terminated, list.all),
    ];
    for (section, _) in sections.into_iter().filter(|(_, is_wanted)| *is_wanted) {
        let (title, none) = section.texts();
        let jobs: Vec<_> = jobs.iter().filter(|job| Section::of(job.status) == section).collect();
        if jobs.is_empty() {
            none.into_iter().for_each(|text| console.line(text));
            continue;
        }
        console.line(format_args!("{title:-^62}"));
        jobs.into_iter().for_each(|job| show(job, job_id, console));
        console.line(format_args!("{:-^62}", ""));
    }
    Ok(())
}

fn show(job: &JobSummary, job_id: Option<JobId>, console: &Console) {
    let JobSummary { application_id, name, status, .. } = job;
    let started = Timestamp::try_from(job.started).unwrap_or_default();
    let date = started.to_zoned_datetime(TimeZone::system()).strftime("%d.%m.%Y %H:%M:%S");
    let id = job_id.map_or_else(|| application_id.to_string(), |id| id.to_string());
    let name_on_a_line = name.replace(char::is_control, " ");
    console.line(format_args!("{date} : {id} : {name_on_a_line} ({status})"));
    console.json(json!({
        "application_id": application_id.to_string(),
        "job_id": job_id.map(|id| id.to_string()),
        "name": name,
        "key": job.key,
        "queue": job.queue,
        "status": status.to_string(),
        "started_ms": started.as_millisecond(),
        "ended_ms": job.ended.map(|ended| Timestamp::try_from(ended).unwrap_or_default().as_millisecond()),
        "tracking_url": job.tracking_url,
        "user": job.user,
        "tags": job.tags,
        "containers": job.containers,
        "memory_mb": job.memory_mb,
        "vcores": job.vcores,
    }));
}
