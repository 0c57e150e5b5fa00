//! The client's side: through the proxy's HTTPS and SPNEGO to the master.

use std::io;
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use bytes::Bytes;
use http::header::{AUTHORIZATION, COOKIE};
use http::{Request, Response, StatusCode, Uri};
use tokio::sync::OnceCell;
use yarnflow_core::{Secret, TriggerId};
use yarnflow_hadoop::{Error as Hadoop, Proof, WebClient, negotiate};

use super::{CHALLENGED, Call, ROUTE, Reply};
use crate::{Error, YarnApplication};

/// Another client of the job may use up a challenge first.
const MAX_CHALLENGES: usize = 4;

/// Calls an application's current master through YARN's proxy.
#[derive(Debug)]
pub struct ProxyClient {
    application: YarnApplication,
    secret: Secret,
    /// Most clients never need it, and making it reads every trusted certificate.
    web: OnceCell<WebClient>,
}

impl ProxyClient {
    /// Contacts nothing.
    pub fn new(application: YarnApplication, secret: Secret) -> Self {
        Self { application, secret, web: OnceCell::new() }
    }

    /// The master's status and body in reply to `request`, whose host counts for nothing.
    #[boxed]
    pub async fn send(
        &self,
        request: &Request<Vec<u8>>,
        timeout: Duration,
    ) -> Result<(StatusCode, Bytes), Error> {
        let url = self.url().await?;
        let path = request.uri().path_and_query().map(ToString::to_string).unwrap_or_default();
        let mut challenge = None;
        for _ in 0..MAX_CHALLENGES {
            let (id, method) = (TriggerId::random(), request.method().to_string());
            let call = Call { id, method, path: path.clone(), challenge };
            let sealed = super::seal(&self.secret, &call, request.body());
            let response = self.put(&url, sealed, timeout).await?;
            let opened = super::open::<Reply>(&self.secret, response.body());
            let Some((reply, body)) = opened.filter(|(reply, _)| reply.call == id) else {
                return Err(refusal(&url, response.status()).into());
            };
            if reply.status != CHALLENGED {
                return Ok((reply.status.try_into().map_err(unanswered)?, body.into()));
            }
            challenge = Some(reply.challenge);
        }
        Err(unanswered("other clients keep the master busy").into())
    }

    /// At the ResourceManager that is active now, unless the proxy runs apart.
    async fn url(&self) -> Result<Uri, Error> {
        let page = self.application.report().await?.tracking_url;
        // Without SPNEGO, Hadoop's web services take the user's name from this parameter.
        let user = form_urlencoded::byte_serialize(self.application.user.as_bytes());
        let (page, user) = (page.trim_end_matches('/'), user.collect::<String>());
        Ok(format!("{page}{ROUTE}?user.name={user}").parse().map_err(unanswered)?)
    }

    async fn put(
        &self,
        url: &Uri,
        body: String,
        timeout: Duration,
    ) -> Result<Response<Bytes>, Hadoop> {
        // Without this, the proxy shows a service that acts for the owner a warning.
        let approval = format!("checked_{}=true", self.application.id);
        let request = Request::put(url).header(COOKIE, approval).body(body.into_bytes());
        let (web, mut request) = (self.web().await?, request.map_err(unanswered)?);
        let response = web.send(request.clone(), timeout).await?;
        match self.application.account.login.proof() {
            Proof::Kerberos(client) | Proof::Proxy(client)
                if response.status() == StatusCode::UNAUTHORIZED =>
            {
                let ticket = negotiate(client, url.host().unwrap_or_default()).await?;
                request.headers_mut().insert(AUTHORIZATION, ticket);
                web.send(request, timeout).await
            }
            _ => Ok(response),
        }
    }

    async fn web(&self) -> Result<&WebClient, Hadoop> {
        let account = self.application.account.clone();
        let make = async || {
            let made = tokio::task::spawn_blocking(move || WebClient::new(&account.site)).await;
            made.map_err(unanswered)?
        };
        self.web.get_or_try_init(make).await
    }
}

/// For an answer that is not the master's.
fn refusal(url: &Uri, status: StatusCode) -> Hadoop {
    let proxy = url.authority().map(ToString::to_string).unwrap_or_default();
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Hadoop::Authentication(format!(
            "YARN's proxy at {proxy} answered {status}; it takes a Kerberos ticket or a keytab"
        )),
        _ => unanswered(format!("YARN's proxy at {proxy} answered {status} in the master's place")),
    }
}

fn unanswered(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Hadoop {
    io::Error::other(cause).into()
}
