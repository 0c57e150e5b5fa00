//! Calls to a master's REST endpoint.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use yarnflow_core::rest::{
    Checkpoints, Diagnosis, ExecutionResultReply, JobOverview, JobStatusReply, LogChunk, Logs,
    OperationReply, OperationResult, Triggered,
};
use yarnflow_core::{JobId, JobResult, JobStatus, TriggerId};

use crate::access::{Call, decode};
use crate::backend::Cluster;
use crate::error::Result;

/// A master answers from memory, so one that takes longer is better looked for anew.
const DEADLINE: Duration = Duration::from_secs(5);
/// For what it must ask its workers, one of which may be silent.
const RELAYED_DEADLINE: Duration = Duration::from_secs(20);

/// One master of a job.
pub(crate) struct Master {
    pub(crate) cluster: Arc<dyn Cluster>,
    pub(crate) job: JobId,
    pub(crate) address: String,
}

impl Master {
    pub(crate) async fn status(&self) -> Result<JobStatus> {
        let reply: JobStatusReply = self.send(self.get("/status", Duration::ZERO)).await?;
        Ok(reply.status)
    }

    pub(crate) async fn overview(&self) -> Result<JobOverview> {
        self.send(self.get("", Duration::ZERO)).await
    }

    pub(crate) async fn checkpoints(&self) -> Result<Checkpoints> {
        self.send(self.get("/checkpoints", Duration::ZERO)).await
    }

    pub(crate) async fn diagnosis(&self) -> Result<Diagnosis> {
        self.observe("/diagnosis").await
    }

    /// Reads a route for which the master may ask its workers.
    pub(crate) async fn observe<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.send(Call { timeout: RELAYED_DEADLINE, ..self.get(route, Duration::ZERO) }).await
    }

    pub(crate) async fn logs(&self) -> Result<Logs> {
        self.read_logs("").await
    }

    pub(crate) async fn log(&self, container: &str, name: &str, offset: u64) -> Result<LogChunk> {
        let [container, name] =
            [container, name].map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
        self.read_logs(&format!("/{container}/{name}?offset={offset}")).await
    }

    async fn read_logs<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        let path = format!("/v1/logs{route}");
        self.send(Call { path, timeout: RELAYED_DEADLINE, ..self.call(Method::GET, "") }).await
    }

    /// Waits up to `wait` for the job to end.
    pub(crate) async fn result(&self, wait: Duration) -> Result<Option<JobResult>> {
        let reply: ExecutionResultReply = self.send(self.get("/execution-result", wait)).await?;
        Ok(reply.result.map(Into::into))
    }

    pub(crate) async fn cancel(&self) -> Result<()> {
        self.send(self.call(Method::PATCH, "?mode=cancel")).await.map(|IgnoredAny| ())
    }

    /// Starts a savepoint.
    pub(crate) async fn trigger(&self, route: &str, body: &impl Serialize) -> Result<Triggered> {
        let body = serde_json::to_vec(body).expect("a request has only strings as keys");
        self.send(Call { body, ..self.call(Method::POST, route) }).await
    }

    /// Waits up to `wait` for a savepoint to complete or fail.
    pub(crate) async fn savepoint(
        &self,
        trigger: TriggerId,
        wait: Duration,
    ) -> Result<Option<OperationResult>> {
        let request = self.get(&format!("/savepoints/{trigger}"), wait);
        self.send(request).await.map(|reply: OperationReply| reply.operation)
    }

    /// How far a savepoint has come, or `None` if this master has never heard of it.
    pub(crate) async fn operation(&self, trigger: TriggerId) -> Result<Option<OperationReply>> {
        let request = self.get(&format!("/savepoints/{trigger}"), Duration::ZERO);
        match self.cluster.send(&self.address, request).await? {
            // Unless this is the job's master after all, that says nothing.
            (StatusCode::NOT_FOUND, _) => self.status().await.map(|_| None),
            reply => decode(&self.address, reply).map(Some),
        }
    }

    fn call(&self, method: Method, route: &str) -> Call {
        let path = format!("/v1/jobs/{}{route}", self.job);
        Call { method, path, body: Vec::new(), timeout: DEADLINE }
    }

    fn get(&self, route: &str, wait: Duration) -> Call {
        let route = match wait.as_millis() {
            0 => route.to_owned(),
            millis => format!("{route}?wait={millis}"),
        };
        Call { timeout: wait + DEADLINE, ..self.call(Method::GET, &route) }
    }

    async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        decode(&self.address, self.cluster.send(&self.address, call).await?)
    }
}
