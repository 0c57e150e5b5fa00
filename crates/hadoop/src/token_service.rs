//! The names under which the tokens for a server are filed.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use crate::{Address, Configuration, Error};

impl Address {
    /// The service under which Java files a token for this address.
    pub(crate) async fn token_service(&self, site: &Configuration) -> Result<String, Error> {
        if site.flag("hadoop.security.token.service.use_ip")? == Some(false) {
            return Ok(self.to_string().to_ascii_lowercase());
        }
        let found = tokio::net::lookup_host((self.host.as_str(), self.port)).await;
        let first = found.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        let unknown = || io::Error::other(format!("the host {} is unknown", self.host));
        Ok(first.ok_or_else(unknown)?.to_string())
    }

    /// Every service that a token for this address may have. This blocks.
    pub(crate) fn token_services(&self) -> Vec<String> {
        let found = (self.host.as_str(), self.port).to_socket_addrs().into_iter().flatten();
        let name = self.to_string().to_ascii_lowercase();
        [name].into_iter().chain(found.map(|address| address.to_string())).collect()
    }
}
