//! What a job's processes know each other by: its secret and, with TLS, its certificate.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig, crypto};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tonic::transport::{self, ClientTlsConfig, Identity, ServerTlsConfig};
use yarnflow_core::{Certificate, Secret};

/// How long a caller of the gateways may take to show the certificate.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

type Cause = Box<dyn Error + Send + Sync>;

/// The terms of every connection within one job. A bare secret converts into terms without TLS.
#[derive(Clone)]
pub struct Trust {
    secret: Secret,
    tls: Option<Tls>,
}

/// Both ends show the job's certificate, and accept no other.
#[derive(Clone)]
struct Tls {
    certificate: Certificate,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

/// A connection, encrypted or not. What is written to it must be flushed.
pub type Stream = Box<dyn Duplex>;

/// What a [`Stream`] can do.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// The job's certificate file holds something else.
#[derive(Debug, thiserror::Error)]
#[error("the job's TLS certificate is unusable")]
pub struct CertificateError(#[source] Cause);

impl Trust {
    /// With a certificate, every connection uses TLS.
    pub fn new(secret: Secret, certificate: Option<Certificate>) -> Result<Self, CertificateError> {
        Ok(Self { secret, tls: certificate.map(Tls::new).transpose().map_err(CertificateError)? })
    }

    /// What each caller proves, inside TLS too.
    pub fn secret(&self) -> &Secret {
        &self.secret
    }

    /// Secures a connection that we have accepted. The caller sets the deadline.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<Stream> {
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.acceptor.accept(stream).await?),
            None => Box::new(stream),
        })
    }

    /// Secures a connection that we have opened. The caller sets the deadline.
    pub async fn connect(&self, stream: TcpStream) -> io::Result<Stream> {
        let name = ServerName::try_from(Certificate::NAME).map_err(io::Error::other)?;
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.connector.connect(name, stream).await?),
            None => Box::new(stream),
        })
    }

    /// A server of gateways on these terms.
    pub(crate) fn server(&self) -> transport::Server {
        let server = transport::Server::builder();
        let Some((identity, root)) = self.tls.as_ref().map(Tls::for_tonic) else { return server };
        let tls = ServerTlsConfig::new().identity(identity).client_ca_root(root);
        server
            .tls_config(tls.timeout(HANDSHAKE_TIMEOUT))
            .expect("rustls has taken this certificate")
    }

    /// The gateways at `address`, on these terms.
    pub(crate) fn endpoint(&self, address: &str) -> Result<transport::Endpoint, transport::Error> {
        let Some((identity, root)) = self.tls.as_ref().map(Tls::for_tonic) else {
            return transport::Endpoint::from_shared(format!("http://{address}"));
        };
        let tls = ClientTlsConfig::new().identity(identity).ca_certificate(root);
        transport::Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(tls.domain_name(Certificate::NAME))
    }
}

impl Tls {
    fn new(certificate: Certificate) -> Result<Self, Cause> {
        let pem = certificate.expose().as_bytes();
        // The parser's complaint could quote a line of the key.
        let (Ok(chain), Ok(key)) = (
            CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>(),
            PrivateKeyDer::from_pem_slice(pem),
        ) else {
            return Err("it is not a certificate and a key in PEM".into());
        };
        let mut roots = RootCertStore::empty();
        chain.iter().try_for_each(|root| roots.add(root.clone()))?;
        #[allow(
            deprecated,
            reason = "it has no post-quantum exchange, but it builds without CMake"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let roots = Arc::new(roots);

        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.build()?)
            .with_single_cert(chain.clone(), key.clone_key())?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        Ok(Self {
            certificate,
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client).into(),
        })
    }

    fn for_tonic(&self) -> (Identity, transport::Certificate) {
        let pem = self.certificate.expose();
        (Identity::from_pem(pem, pem), transport::Certificate::from_pem(pem))
    }
}

impl From<Secret> for Trust {
    fn from(secret: Secret) -> Self {
        Self { secret, tls: None }
    }
}

impl From<&Secret> for Trust {
    fn from(secret: &Secret) -> Self {
        secret.clone().into()
    }
}

impl fmt::Debug for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trust").field("tls", &self.tls.is_some()).finish_non_exhaustive()
    }
}
