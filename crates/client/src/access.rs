//! How requests reach a job's master: directly, or else through YARN's proxy.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request, StatusCode};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use yarnflow_core::rest::Errors;
use yarnflow_core::{Certificate, JobId, Secret, describe};
use yarnflow_hadoop::WebClient;
use yarnflow_yarn::YarnApplication;
use yarnflow_yarn::relay::ProxyClient;

use crate::error::{Error, ErrorKind, Explain, Result};

/// What it takes to talk to a job, wherever its master is.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) job: JobId,
    pub(crate) secret: Secret,
    /// Accepts only the job's certificate, so the secret reaches nobody who lacks it.
    web: WebClient,
    proxy: Option<Arc<ProxyClient>>,
    /// The one that worked. A master that falls silent is no reason to try the proxy, but a proxy
    /// that fails is one to try the master again.
    route: Arc<Mutex<Option<Route>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Direct,
    Proxy,
}

/// One request.
pub(crate) struct Call {
    pub(crate) method: Method,
    /// With its query.
    pub(crate) path: String,
    pub(crate) body: Vec<u8>,
    pub(crate) timeout: Duration,
}

impl Access {
    pub(crate) fn new(job: JobId, secret: Secret) -> Self {
        let mut roots = RootCertStore::empty();
        let certificate = Certificate::of(&secret);
        roots.add_parsable_certificates(CertificateDer::from_pem_slice(
            certificate.public().as_ref(),
        ));
        let web = WebClient::trusting(roots, Certificate::NAME.try_into().ok());
        Self { job, secret, web, proxy: None, route: Arc::default() }
    }

    /// Lets requests go through the proxy of the job's application.
    pub(crate) fn on_yarn(self, application: &YarnApplication) -> Self {
        let proxy = ProxyClient::new(application.clone(), self.secret.clone());
        Self { proxy: Some(Arc::new(proxy)), ..self }
    }

    /// The status and the body with which the master at `address` answers.
    pub(crate) async fn send(&self, address: &str, call: Call) -> Result<(StatusCode, Bytes)> {
        let (timeout, silent) = (call.timeout, silence(address));
        let request = self.request(address, call).context(ErrorKind::Unreachable, &silent)?;
        let mut through_proxy = format!("{silent} through YARN's proxy");
        let route = *self.route.lock();
        if route != Some(Route::Proxy) {
            match self.web.send(request.clone(), timeout).await {
                Ok(reply) => {
                    *self.route.lock() = Some(Route::Direct);
                    return Ok((reply.status(), reply.into_body()));
                }
                Err(cause) if route.is_none() && self.proxy.is_some() => {
                    let cause = describe(&cause);
                    through_proxy = format!("{silent} ({cause}), nor through YARN's proxy");
                }
                Err(cause) => return Err(Error::new(ErrorKind::Unreachable, silent).because(cause)),
            }
        }
        let proxy =
            self.proxy.as_ref().ok_or_else(|| Error::new(ErrorKind::Unreachable, silent))?;
        let reply = proxy.send(&request, timeout).await;
        *self.route.lock() = reply.is_ok().then_some(Route::Proxy);
        reply.context(ErrorKind::Unreachable, through_proxy)
    }

    fn request(&self, address: &str, call: Call) -> http::Result<Request<Vec<u8>>> {
        Request::builder()
            .method(call.method)
            .uri(format!("https://{address}{}", call.path))
            .header(CONTENT_TYPE, "application/json")
            .header(AUTHORIZATION, format!("Bearer {}", self.secret.expose()))
            .body(call.body)
    }
}

/// Reads a master's reply. It fails as [`ErrorKind::Unreachable`] if the master is no longer there,
/// and as [`ErrorKind::Ended`] if the request came too late.
pub(crate) fn decode<T: DeserializeOwned>(
    address: &str,
    (status, body): (StatusCode, Bytes),
) -> Result<T> {
    if status.is_success() {
        return serde_json::from_slice(&body).context(ErrorKind::Unreachable, silence(address));
    }
    let errors = serde_json::from_slice::<Errors>(&body);
    let reason = errors.map_or_else(|_| status.to_string(), |body| body.errors.join("; "));
    let kind = match status {
        StatusCode::CONFLICT => ErrorKind::Ended,
        StatusCode::TOO_MANY_REQUESTS => ErrorKind::Busy,
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ErrorKind::PermissionDenied,
        // Another process may have taken over the port of a master that is gone.
        StatusCode::NOT_FOUND => ErrorKind::Unreachable,
        status if status.is_server_error() => ErrorKind::Unreachable,
        _ => ErrorKind::Refused,
    };
    Err(Error::new(kind, format!("the job's master at {address} refused: {reason}")))
}

/// What to say of a master that gives no usable answer.
fn silence(address: &str) -> String {
    format!("the job's master does not answer at {address}")
}
