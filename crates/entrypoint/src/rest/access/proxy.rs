//! Tells YARN's proxy from those who only copy its cookie.

use std::net::IpAddr;
use std::time::Duration;

use axum::http::{HeaderMap, header};
use tokio::net::lookup_host;
use tokio::sync::Mutex;
use tokio::time::Instant;
use yarnflow_hadoop::WebProxy;
use yarnflow_yarn::WebTerms;

use super::Peer;

/// How long the addresses of the proxy's hosts are believed, and so how often an unauthenticated peer can make
/// us look them up.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Proxy {
    url: String,
    hosts: Vec<String>,
    shows_certificate: bool,
    addresses: Mutex<Option<(Instant, Vec<IpAddr>)>>,
}

impl Proxy {
    pub(super) fn new(terms: &WebTerms) -> Self {
        Self {
            url: terms.proxy_url.clone(),
            hosts: terms.proxy.hosts().map(str::to_owned).collect(),
            shows_certificate: terms.stores.is_some(),
            addresses: Mutex::default(),
        }
    }

    /// Where the proxy shows our `path`.
    pub(super) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    /// Where the proxy has no certificate this goes by its address, as Hadoop's `AmIpFilter` does.
    pub(super) async fn is_at(&self, peer: Peer) -> bool {
        if self.shows_certificate {
            return peer.has_proxy_certificate;
        }
        let mut known = self.addresses.lock().await;
        known.take_if(|(looked_up, _)| looked_up.elapsed() > LOOKUP_INTERVAL);
        let (_, addresses) = match &mut *known {
            Some(known) => known,
            unknown => unknown.insert((Instant::now(), self.look_up().await)),
        };
        addresses.contains(&peer.address)
    }

    async fn look_up(&self) -> Vec<IpAddr> {
        let mut addresses = Vec::new();
        for host in &self.hosts {
            match lookup_host((host.as_str(), 0)).await {
                Ok(found) => addresses.extend(found.map(|address| address.ip())),
                Err(error) => tracing::warn!("cannot resolve YARN's proxy `{host}`: {error}"),
            }
        }
        addresses
    }
}

/// The user for whom a request says that the proxy has made it.
pub(super) fn user(headers: &HeaderMap) -> Option<String> {
    let cookies = headers.get(header::COOKIE)?.to_str().ok()?.split(';');
    let mut pairs = cookies.flat_map(|cookie| form_urlencoded::parse(cookie.trim().as_bytes()));
    pairs.find(|(name, _)| name == WebProxy::USER_COOKIE).map(|(_, user)| user.into_owned())
}
