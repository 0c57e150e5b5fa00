//! Calls to a master's REST endpoint.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use yarnflow_core::rest::{
    Checkpoints, Diagnosis, Errors, ExecutionResultReply, JobOverview, JobStatusReply, LogChunk,
    Logs, OperationReply, OperationResult, Triggered,
};
use yarnflow_core::{JobId, JobResult, JobStatus, Secret, TriggerId};

use crate::error::{Context, Error, ErrorKind, Result};

/// A master answers from memory, so one that takes longer is better looked for anew.
const DEADLINE: Duration = Duration::from_secs(5);
/// For what it must ask its workers, one of which may be silent.
const RELAYED_DEADLINE: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 4 << 20;

pub(crate) fn http_client() -> Result<reqwest::Client> {
    // A proxy or a redirect would take cluster traffic, and the job's secret, elsewhere.
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    builder.build().context(ErrorKind::Io, "cannot set up an HTTP client")
}

/// What it takes to talk to a job, wherever its master is.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) http: reqwest::Client,
    pub(crate) job: JobId,
    pub(crate) secret: Secret,
}

impl Access {
    pub(crate) fn at(&self, address: &str) -> Master {
        Master { access: self.clone(), address: address.to_owned() }
    }
}

/// One master of a job. Calls fail as [`ErrorKind::Unreachable`] if it is no longer there, and as
/// [`ErrorKind::Ended`] if they came too late.
pub(crate) struct Master {
    access: Access,
    address: String,
}

impl Master {
    pub(crate) async fn status(&self) -> Result<JobStatus> {
        let reply: JobStatusReply = self.send(self.get("/status", Duration::ZERO)).await?;
        Ok(reply.status)
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    pub(crate) async fn overview(&self) -> Result<JobOverview> {
        self.send(self.get("", Duration::ZERO)).await
    }

    pub(crate) async fn checkpoints(&self) -> Result<Checkpoints> {
        self.send(self.get("/checkpoints", Duration::ZERO)).await
    }

    pub(crate) async fn diagnosis(&self) -> Result<Diagnosis> {
        self.send(self.get("/diagnosis", Duration::ZERO).timeout(RELAYED_DEADLINE)).await
    }

    pub(crate) async fn logs(&self) -> Result<Logs> {
        self.read_logs(&[], None).await
    }

    pub(crate) async fn log(&self, container: &str, name: &str, offset: u64) -> Result<LogChunk> {
        self.read_logs(&[container, name], Some(&format!("offset={offset}"))).await
    }

    async fn read_logs<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: Option<&str>,
    ) -> Result<T> {
        let url = reqwest::Url::parse(&format!("http://{}/v1/logs", self.address));
        let mut url =
            url.context(ErrorKind::Unreachable, "the job's master has no usable address")?;
        url.path_segments_mut().expect("an HTTP URL has a path").extend(path);
        url.set_query(query);
        let request = self.access.http.get(url).bearer_auth(self.access.secret.expose());
        self.send(request.timeout(RELAYED_DEADLINE)).await
    }

    /// Waits up to `wait` for the job to end.
    pub(crate) async fn result(&self, wait: Duration) -> Result<Option<JobResult>> {
        let reply: ExecutionResultReply = self.send(self.get("/execution-result", wait)).await?;
        Ok(reply.result.map(Into::into))
    }

    pub(crate) async fn cancel(&self) -> Result<()> {
        self.send(self.change(Method::PATCH, "?mode=cancel")).await.map(|IgnoredAny| ())
    }

    pub(crate) async fn push_tokens(&self, sealed: Vec<u8>) -> Result<()> {
        // The master answers only when it has put them on HDFS.
        let request = self.access.http.put(self.url("/tokens")).timeout(12 * DEADLINE);
        self.send(request.body(sealed)).await.map(|IgnoredAny| ())
    }

    /// Starts a savepoint.
    pub(crate) async fn trigger(&self, route: &str, body: &impl Serialize) -> Result<Triggered> {
        self.send(self.change(Method::POST, route).json(body)).await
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

    fn url(&self, route: &str) -> String {
        format!("http://{}/v1/jobs/{}{route}", self.address, self.access.job)
    }

    fn get(&self, route: &str, wait: Duration) -> RequestBuilder {
        let url = match wait.as_millis() {
            0 => self.url(route),
            millis => format!("{}?wait={millis}", self.url(route)),
        };
        self.access.http.get(url).timeout(wait + DEADLINE)
    }

    fn change(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.access.http.request(method, self.url(route));
        request.bearer_auth(self.access.secret.expose()).timeout(DEADLINE)
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let silent = format!("the job's master does not answer at {}", self.address);
        let mut response = request.send().await.context(ErrorKind::Unreachable, &silent)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.context(ErrorKind::Unreachable, &silent)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(Error::new(ErrorKind::Unreachable, silent));
            }
        }
        match response.status() {
            status if status.is_success() => {
                serde_json::from_slice(&body).context(ErrorKind::Unreachable, &silent)
            }
            status => Err(self.refusal(status, &body)),
        }
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> Error {
        let errors = serde_json::from_slice::<Errors>(body);
        let reason = errors.map_or_else(|_| status.to_string(), |body| body.errors.join("; "));
        let kind = match status {
            StatusCode::CONFLICT => ErrorKind::Ended,
            // Another process may have taken over the port of a master that is gone.
            StatusCode::NOT_FOUND => ErrorKind::Unreachable,
            status if status.is_server_error() => ErrorKind::Unreachable,
            _ => ErrorKind::Refused,
        };
        Error::new(kind, format!("the job's master at {} refused: {reason}", self.address))
    }
}
