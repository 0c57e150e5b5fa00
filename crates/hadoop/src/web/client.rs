//! Requests over HTTP and HTTPS.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter};

use async_recursion::async_recursion as boxed;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, crypto};

use super::trust;
use crate::{Configuration, Error, Kerberos};

const MAX_REPLY_BYTES: usize = 16 << 20;
/// Shorter than servers keep an idle connection, so that no request races with its closing.
const MAX_IDLE: Duration = Duration::from_secs(5);

/// Sends requests straight to the host that they name. It uses no proxy and follows no redirect,
/// since either would take credentials elsewhere. Clones share their connections.
#[derive(Clone, Debug)]
pub struct WebClient(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl WebClient {
    /// Trusts the system's authorities, and the store that `ssl-client.xml` names. This blocks.
    pub fn new(site: &Configuration) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(trust::certificates(site)?);
        Ok(Self::trusting(roots, None))
    }

    /// Trusts only `roots`. With a `name`, servers must prove that one in place of their host's.
    pub fn trusting(roots: RootCertStore, name: Option<ServerName<'static>>) -> Self {
        #[allow(deprecated, reason = "it has no post-quantum exchange, but builds without CMake")]
        let provider = Arc::new(crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has ciphers for the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = name {
            connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let mut client = Client::builder(TokioExecutor::new());
        client.pool_timer(TokioTimer::new()).pool_idle_timeout(MAX_IDLE);
        Self(client.build(connector.enable_http1().wrap_connector(tcp)))
    }

    /// Copies the trust store's certificates into `site`, so that a process on another machine
    /// needs neither `ssl-client.xml` nor the store. This blocks.
    pub fn embed_trust_store(site: &mut Configuration) -> Result<(), Error> {
        trust::embed(site)
    }

    /// Gives the whole reply, whatever its status. A server that we cannot trust is an
    /// [`Error::Authentication`], and any other failure an [`Error::Io`].
    #[boxed]
    pub async fn send(
        &self,
        request: Request<Vec<u8>>,
        timeout: Duration,
    ) -> Result<Response<Bytes>, Error> {
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let exchange = async {
            let (head, body) = self.0.request(request.map(Full::from)).await?.into_parts();
            let body = Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes();
            Ok::<_, Box<dyn StdError + Send + Sync>>(Response::from_parts(head, body))
        };
        let Ok(reply) = tokio::time::timeout(timeout, exchange).await else {
            let silence = format!("{server} did not answer in {timeout:.1?}");
            return Err(io::Error::new(io::ErrorKind::TimedOut, silence).into());
        };
        reply.map_err(|error| match certificate_fault(&*error) {
            Some(fault) => {
                Error::Authentication(format!("the certificate of {server} is refused: {fault}"))
            }
            None => io::Error::other(error).into(),
        })
    }
}

fn certificate_fault(error: &(dyn StdError + 'static)) -> Option<String> {
    // An `io::Error` leaves the error that it wraps out of its chain of sources.
    let mut causes =
        iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
            Some(error) => error.get_ref().map(|inner| inner as _),
            None => error.source(),
        });
    causes.find_map(|cause| match cause.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(fault)) => Some(fault.to_string()),
        _ => None,
    })
}

/// The `Authorization` header with which `client` proves itself to `HTTP/<host>`. A server takes
/// each one only once.
#[boxed]
pub async fn negotiate(client: &Kerberos, host: &str) -> Result<HeaderValue, Error> {
    let (client, host) = (client.clone(), host.to_owned());
    let initiate = tokio::task::spawn_blocking(move || client.initiate_at("HTTP", &host));
    let (_, token) = initiate.await.map_err(io::Error::other)??;
    let header = HeaderValue::try_from(format!("Negotiate {}", BASE64_STANDARD.encode(token)));
    let mut header = header.map_err(io::Error::other)?;
    header.set_sensitive(true);
    Ok(header)
}
