//! A YARN application that does nothing: no staging, no gateways, no job. Its time is what YARN
//! alone takes to start and end so many containers. It runs on clusters without Kerberos.

use std::collections::HashMap;
use std::env;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use tokio::time::{sleep, timeout};
use yarnflow_hadoop::{
    Address, AllocateRequest, Ask, Configuration, Credentials, FinalStatus, LaunchContext,
    LocalResource, Login, LoginOptions, RequestId, Resource, ResourceKind, ResourceManagerClient,
    ResourceUrl, SchedulerClient, Submission, Token, Visibility,
};

const POLL: Duration = Duration::from_millis(20);
const WAIT_TIMEOUT: Duration = Duration::from_secs(300);
/// Yarnflow's default sizes.
const MASTER: Resource = Resource { memory_mb: 256, vcores: 1 };
const WORKER: Resource = Resource { memory_mb: 1024, vcores: 1 };
const SITE_VARIABLE: &str = "HADOOP_CONF_DIR";

#[derive(Parser)]
enum Role {
    /// Submits the application, prints its id, and waits for its end.
    Client(Application),
    /// Starts the workers, and waits for their end.
    Master(Application),
    /// Exits.
    Worker,
}

#[derive(clap::Args)]
struct Application {
    workers: u16,
    /// A copy of this executable, as `hdfs://HOST:PORT/PATH`.
    url: String,
    /// That file's length.
    size: u64,
    /// That file's modification time.
    modified_ms: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Role::parse() {
        Role::Client(application) => timeout(WAIT_TIMEOUT, application.submit()).await?,
        Role::Master(application) => timeout(WAIT_TIMEOUT, application.lead()).await?,
        Role::Worker => Ok(()),
    }
}

impl Application {
    async fn submit(&self) -> Result<()> {
        let site = Configuration::from_env()?;
        let yarn =
            ResourceManagerClient::new(&site, &Login::new(&site, &LoginOptions::default())?)?;
        let Self { workers, url, size, modified_ms } = self;
        let id = yarn.new_application().await?.id;
        let submission = Submission {
            id,
            name: "floor".into(),
            application_type: "Floor".into(),
            queue: None,
            priority: None,
            tags: Vec::new(),
            node_label: None,
            master: self.launch(&format!("master {workers} {url} {size} {modified_ms}"))?,
            resource: MASTER,
            max_attempts: 1,
            attempt_failures_validity: None,
            keep_containers: false,
            cancel_tokens: true,
            is_unmanaged: false,
        };
        yarn.submit(&submission).await?;
        println!("{id}");
        loop {
            let report = yarn.report(id).await?;
            if report.state.is_terminal() {
                ensure!(report.final_status == FinalStatus::Succeeded, "{}", report.diagnostics);
                return Ok(());
            }
            sleep(POLL).await;
        }
    }

    async fn lead(&self) -> Result<()> {
        let mut credentials = Credentials::read(Path::new(&env::var(Credentials::FILE_VARIABLE)?))?;
        let token = credentials.take(Token::MASTER_KIND).context("YARN gave no master's token")?;
        let mut yarn = SchedulerClient::new(&Configuration::from_env()?, token)?;
        yarn.register(&Address { host: env::var("NM_HOST")?, port: 0 }, "").await?;

        let ask =
            |n: u16| Ask { id: RequestId(n.into()), resource: WORKER, count: 1, node_label: None };
        let asks = (1..=self.workers).map(ask).collect();
        let mut request = AllocateRequest { asks, ..AllocateRequest::default() };
        let (mut node_tokens, mut ended) = (HashMap::new(), 0);
        while ended < self.workers {
            let reply = yarn.allocate(&request).await?;
            request = AllocateRequest { response_id: reply.response_id, ..Default::default() };
            node_tokens.extend(reply.node_tokens);
            for container in reply.allocated {
                let token = node_tokens.get(&container.node).context("a node has no token")?;
                let node = yarn.node_manager(container.node, token.clone());
                node.start(&container.token, &self.launch("worker")?).await?;
            }
            for status in reply.completed {
                ensure!(status.exit_status == 0, "a worker failed: {}", status.diagnostics);
                ended += 1;
            }
            if ended < self.workers {
                sleep(POLL).await;
            }
        }
        while !yarn.finish(FinalStatus::Succeeded, "").await? {
            sleep(POLL).await;
        }
        Ok(())
    }

    fn launch(&self, arguments: &str) -> Result<LaunchContext> {
        let executable = LocalResource {
            url: parse_url(&self.url).context("the URL is not `hdfs://HOST:PORT/PATH`")?,
            size: self.size,
            modified_ms: self.modified_ms,
            kind: ResourceKind::File,
            // As for Yarnflow's executables, nodes keep it for the next run.
            visibility: Visibility::Private,
        };
        Ok(LaunchContext {
            resources: [("floor".into(), executable)].into(),
            environment: [(SITE_VARIABLE.into(), env::var(SITE_VARIABLE)?)].into(),
            command: format!("exec ./floor {arguments} 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"),
            ..LaunchContext::default()
        })
    }
}

fn parse_url(url: &str) -> Option<ResourceUrl> {
    let (host, rest) = url.strip_prefix("hdfs://")?.split_once(':')?;
    let (port, path) = rest.split_at(rest.find('/')?);
    let (host, port) = (Some(host.into()), Some(port.parse().ok()?));
    Some(ResourceUrl { scheme: "hdfs".into(), host, port, path: path.into() })
}
