//! `ApplicationClientProtocol`: what a submitter asks of the ResourceManager.

use std::fmt;
use std::time::{Duration, SystemTime};

use async_recursion::async_recursion as boxed;

use super::addresses;
use super::records::decode_node;
use crate::credentials::time_of;
use crate::ipc::{Channel, Protection, Protocol};
use crate::kerberos::names;
use crate::proto::application_report::State;
use crate::{
    Address, ApplicationId, AttemptId, Configuration, Credentials, Error, FinalStatus,
    LaunchContext, Login, Resource, Token, proto,
};

const PROTOCOL: Protocol = Protocol {
    name: "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB",
    service: "YARN ResourceManager",
};

const PRINCIPAL_KEY: &str = "yarn.resourcemanager.principal";

/// Long enough for a failover, and short enough for a person to wait for.
const MAX_RETRY_TIMEOUT: Duration = Duration::from_secs(20);

/// Submits, watches and kills applications, at whichever ResourceManager is active.
#[derive(Debug)]
pub struct ResourceManagerClient {
    pub(super) channel: Channel,
}

/// A fresh id. It costs YARN nothing if it is never submitted.
#[derive(Clone, Copy, Debug)]
pub struct NewApplication {
    /// The id to submit with.
    pub id: ApplicationId,
    /// The largest container that the scheduler grants.
    pub maximum: Resource,
}

/// An application to run.
#[derive(Clone, Debug)]
pub struct Submission {
    /// From [`ResourceManagerClient::new_application`].
    pub id: ApplicationId,
    /// Shown in listings.
    pub name: String,
    /// Groups applications in listings. YARN keeps 20 characters.
    pub application_type: String,
    /// Placement rules may choose another.
    pub queue: Option<String>,
    /// Higher goes first within a queue.
    pub priority: Option<i32>,
    /// YARN turns them to lower case.
    pub tags: Vec<String>,
    /// Which nodes may run the master.
    pub node_label: Option<String>,
    /// How to start the master.
    pub master: LaunchContext,
    /// The size of the master's container.
    pub resource: Resource,
    /// How often the master may be started. The cluster caps it.
    pub max_attempts: u32,
    /// Failures older than this do not count against `max_attempts`.
    pub attempt_failures_validity: Option<Duration>,
    /// Whether running containers outlive a failed master, for the next to adopt.
    pub keep_containers: bool,
    /// Whether YARN cancels the master's tokens at the end. Borrowed ones must stay valid.
    pub cancel_tokens: bool,
    /// Whether YARN only places it in a queue, and starts no master for it.
    pub is_unmanaged: bool,
}

/// Which applications to list.
#[derive(Clone, Debug)]
pub struct ApplicationFilter {
    /// Who submitted them. `None` takes everyone's.
    pub user: Option<String>,
    /// Their type.
    pub application_type: Option<String>,
    /// One of their tags, in lower case.
    pub tag: Option<String>,
    /// Whether to list the ended ones that YARN still remembers.
    pub with_ended: bool,
}

/// What YARN knows of an application.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApplicationReport {
    /// The application's id.
    pub id: ApplicationId,
    /// Who submitted it.
    pub user: String,
    /// The queue that it was really placed in.
    pub queue: String,
    /// The name that the submitter gave the application.
    pub name: String,
    /// The type that the submitter gave the application, which names its framework.
    pub application_type: String,
    /// The tags that the submitter gave the application.
    pub tags: Vec<String>,
    /// Where it is in its life.
    pub state: ApplicationState,
    /// How the application ended.
    pub final_status: FinalStatus,
    /// When it was submitted.
    pub started: SystemTime,
    /// From its submission to its end, and zero before that.
    pub runtime: Duration,
    /// How many containers it holds. It is 0 for those who may not view the application.
    pub containers: u32,
    /// What those containers come to.
    pub resources: Resource,
    /// Why it waits, or why it ended.
    pub diagnostics: String,
    /// The latest attempt. An application that was rejected has none.
    pub attempt: Option<AttemptId>,
    /// What the master registered, while the application is running.
    pub master: Option<Address>,
    /// The master's page, by way of YARN's proxy.
    pub tracking_url: String,
}

/// Where an application is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApplicationState {
    /// The scheduler has not yet accepted it.
    Submitted,
    /// It waits for its master to start and register.
    Accepted,
    /// Its master has registered.
    Running,
    /// Its master has unregistered, with any final status.
    Finished,
    /// It was rejected, or has used up its attempts.
    Failed,
    /// Someone killed it.
    Killed,
}

/// A running NodeManager.
#[derive(Clone, Debug)]
pub struct Node {
    /// The address at which the NodeManager starts containers.
    pub address: Address,
    /// All that it offers, used or not.
    pub capability: Resource,
}

impl ResourceManagerClient {
    /// Finds the ResourceManagers in `site`. The first call connects.
    pub fn new(site: &Configuration, login: &Login) -> Result<Self, Error> {
        let addresses = addresses::CLIENT.addresses(site)?;
        let retry_timeout = addresses::retry_timeout(site)?.min(MAX_RETRY_TIMEOUT);
        let identity = login.identity(site, PRINCIPAL_KEY, |file| {
            let services: Vec<_> = addresses.iter().flat_map(Address::token_services).collect();
            Credentials::select(file, Token::RESOURCE_MANAGER_KIND, &services)
        })?;
        let protections = Protection::accepted_by(site)?;
        Ok(Self {
            channel: Channel::new(PROTOCOL, addresses, identity, protections, retry_timeout),
        })
    }

    /// The renewer that an application's tokens must name, or YARN rejects it.
    pub fn renewer(&self, site: &Configuration) -> Result<String, Error> {
        Ok(names::with_host(&site.require(PRINCIPAL_KEY)?, &self.addresses()[0].host))
    }

    /// A token with which a process that has no ticket can submit as our user.
    #[boxed]
    pub async fn delegation_token(&self, site: &Configuration) -> Result<Token, Error> {
        self.delegation_token_for(site, &self.renewer(site)?).await
    }

    /// Such a token, which only `renewer` may prolong. YARN leaves alone one that names nobody.
    #[boxed]
    pub async fn delegation_token_for(
        &self,
        site: &Configuration,
        renewer: &str,
    ) -> Result<Token, Error> {
        let mut services = Vec::new();
        for address in self.addresses() {
            services.push(address.token_service(site).await?);
        }
        self.channel.delegation_token(renewer, services.join(",")).await
    }

    /// Prolongs a token whose renewer we are, and tells until when it is now valid.
    #[boxed]
    pub async fn renew(&self, Token(token): &Token) -> Result<SystemTime, Error> {
        let request = proto::RenewRequest { token: token.clone() };
        let proto::RenewResponse { expires_ms } =
            self.channel.call("renewDelegationToken", &request).await?;
        Ok(time_of(expires_ms))
    }

    /// The addresses of all ResourceManagers, active or not.
    pub fn addresses(&self) -> &[Address] {
        self.channel.addresses()
    }

    /// The addresses of the ResourceManagers that `site` names.
    pub fn addresses_in(site: &Configuration) -> Result<Vec<Address>, Error> {
        Ok(addresses::CLIENT.addresses(site)?)
    }

    /// Draws an application id.
    #[boxed]
    pub async fn new_application(&self) -> Result<NewApplication, Error> {
        let proto::NewApplicationResponse { id, maximum } =
            self.channel.call("getNewApplication", &proto::Empty {}).await?;
        Ok(NewApplication { id: ApplicationId::decode(id), maximum: Resource::decode(maximum) })
    }

    /// Hands the application over; repeating this is harmless. The scheduler may still reject it,
    /// which only a report shows.
    #[boxed]
    pub async fn submit(&self, submission: &Submission) -> Result<(), Error> {
        let request = proto::SubmitRequest { context: submission.encode() };
        let proto::Empty {} = self.channel.call("submitApplication", &request).await?;
        Ok(())
    }

    /// The application's present state.
    #[boxed]
    pub async fn report(&self, id: ApplicationId) -> Result<ApplicationReport, Error> {
        let request = proto::ReportRequest { id: id.encode() };
        let proto::ReportResponse { report } =
            self.channel.call("getApplicationReport", &request).await?;
        Ok(ApplicationReport::decode(report))
    }

    /// The applications that match, oldest first.
    #[boxed]
    pub async fn applications(
        &self,
        filter: ApplicationFilter,
    ) -> Result<Vec<ApplicationReport>, Error> {
        let live =
            [State::New, State::NewSaving, State::Submitted, State::Accepted, State::Running];
        let request = proto::ApplicationsRequest {
            types: Vec::from_iter(filter.application_type),
            states: if filter.with_ended { Vec::new() } else { live.map(Into::into).into() },
            users: Vec::from_iter(filter.user),
            tags: Vec::from_iter(filter.tag),
        };
        let proto::ApplicationsResponse { reports } =
            self.channel.call("getApplications", &request).await?;
        let mut reports: Vec<_> = reports.into_iter().map(ApplicationReport::decode).collect();
        reports.sort_by_key(|report| report.id);
        Ok(reports)
    }

    /// YARN's account of one attempt, which says how its master ended.
    #[boxed]
    pub async fn attempt_diagnostics(&self, id: AttemptId) -> Result<String, Error> {
        let request = proto::AttemptReportRequest { id: id.encode() };
        let proto::AttemptReportResponse { report } =
            self.channel.call("getApplicationAttemptReport", &request).await?;
        Ok(report.diagnostics)
    }

    /// Starts to kill the application. Repeat it until it returns true.
    #[boxed]
    pub async fn kill(&self, id: ApplicationId, reason: &str) -> Result<bool, Error> {
        let request = proto::KillRequest { id: id.encode(), diagnostics: reason.to_owned() };
        let proto::KillResponse { completed } =
            self.channel.call("forceKillApplication", &request).await?;
        Ok(completed)
    }

    /// The nodes that take containers now.
    #[boxed]
    pub async fn running_nodes(&self) -> Result<Vec<Node>, Error> {
        let request =
            proto::NodesRequest { states: vec![proto::nodes_request::State::Running.into()] };
        let proto::NodesResponse { nodes } = self.channel.call("getClusterNodes", &request).await?;
        let decode = |node: proto::nodes_response::Node| Node {
            address: decode_node(node.id),
            capability: Resource::decode(node.capability),
        };
        Ok(nodes.into_iter().map(decode).collect())
    }
}

impl Submission {
    fn encode(&self) -> proto::submit_request::Context {
        let millis = |interval: Duration| interval.as_millis().try_into().unwrap_or(i64::MAX);
        proto::submit_request::Context {
            id: self.id.encode(),
            name: self.name.clone(),
            queue: self.queue.clone(),
            priority: self.priority.map(|priority| proto::Priority { priority }),
            master: self.master.encode(),
            max_attempts: self.max_attempts.try_into().unwrap_or(i32::MAX),
            resource: self.resource.encode(),
            r#type: self.application_type.clone(),
            keep_containers: self.keep_containers,
            cancel_tokens: self.cancel_tokens,
            unmanaged: self.is_unmanaged,
            tags: self.tags.clone(),
            attempt_failures_validity_ms: self.attempt_failures_validity.map(millis),
            node_label: self.node_label.clone(),
        }
    }
}

impl ApplicationReport {
    fn decode(report: proto::ApplicationReport) -> Self {
        let state = ApplicationState::decode(report.state());
        let port = u16::try_from(report.port).ok().filter(|_| state == ApplicationState::Running);
        let runtime_ms = report.finished_ms.saturating_sub(report.started_ms);
        // YARN reports -1 for what it does not know or tell.
        let usage = report.usage.unwrap_or_default();
        let used = usage.used.unwrap_or_default();
        Self {
            id: ApplicationId::decode(report.id),
            containers: usage.containers.try_into().unwrap_or(0),
            resources: Resource {
                memory_mb: used.memory_mb.try_into().unwrap_or(0),
                vcores: used.vcores.try_into().unwrap_or(0),
            },
            started: time_of(report.started_ms.try_into().unwrap_or(0)),
            runtime: Duration::from_millis(runtime_ms.try_into().unwrap_or(0)),
            state,
            final_status: FinalStatus::decode(report.final_status()),
            // Before the first attempt, YARN reports attempt -1.
            attempt: report.attempt.filter(|id| id.attempt > 0).map(AttemptId::decode),
            master: port.map(|port| Address { host: report.host, port }),
            user: report.user,
            queue: report.queue,
            name: report.name,
            application_type: report.r#type,
            tags: report.tags,
            diagnostics: report.diagnostics,
            tracking_url: report.tracking_url,
        }
    }
}

impl ApplicationState {
    /// Whether the application will never run again.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Killed)
    }

    fn decode(state: State) -> Self {
        match state {
            State::New | State::NewSaving | State::Submitted => Self::Submitted,
            State::Accepted => Self::Accepted,
            State::Running => Self::Running,
            State::Finished => Self::Finished,
            State::Failed => Self::Failed,
            State::Killed => Self::Killed,
        }
    }
}

impl fmt::Display for ApplicationState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Submitted => "SUBMITTED",
            Self::Accepted => "ACCEPTED",
            Self::Running => "RUNNING",
            Self::Finished => "FINISHED",
            Self::Failed => "FAILED",
            Self::Killed => "KILLED",
        })
    }
}
