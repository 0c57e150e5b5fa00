//! Hadoop's key management server, which decrypts the key of each file in an encryption zone.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use async_recursion::async_recursion as boxed;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio_rustls::rustls::RootCertStore;

use crate::credentials::time_of;
use crate::failover::{Failover, RetryTimeouts};
use crate::proto::hdfs::Encryption;
use crate::{
    Address, ConfigError, Configuration, Credentials, Error, Login, Proof, RemoteError, Token,
    WebClient, negotiate,
};

const PROVIDER_KEY: &str = "hadoop.security.key.provider.path";
const TOKEN_HEADER: &str = "X-Hadoop-Delegation-Token";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// One user's client of a KMS, which may have several hosts.
pub struct Kms {
    provider: Provider,
    failover: Failover,
    web: WebClient,
    login: Login,
}

/// What `kms://https@one;two:9600/kms` says.
#[derive(Debug, PartialEq)]
struct Provider {
    /// As it was written, which is the service of the KMS's tokens.
    uri: String,
    is_secure: bool,
    addresses: Vec<Address>,
    path: String,
}

impl Provider {
    fn parse(uri: &str) -> Option<Self> {
        let (scheme, rest) = uri.strip_prefix("kms://")?.split_once('@')?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (is_secure, default_port) = match scheme {
            "http" => (false, 80),
            "https" => (true, 443),
            _ => return None,
        };
        // The hosts share the port that follows the last.
        let port = Address::parse(authority.rsplit(';').next()?, default_port)?.port;
        let addresses = authority.split(';').map(|host| Address::parse(host, port));
        let (addresses, path) = (addresses.collect::<Option<_>>()?, path.trim_end_matches('/'));
        Some(Self { uri: uri.into(), is_secure, addresses, path: path.into() })
    }
}

impl Kms {
    /// As in Java, the provider that the NameNode has `advertised` goes before the site's. This
    /// blocks.
    pub(super) fn find(
        site: &Configuration,
        login: &Login,
        advertised: &str,
        retry_timeouts: RetryTimeouts,
    ) -> Result<Option<Self>, Error> {
        let ignores = site.flag("dfs.client.ignore.namenode.default.kms.uri")? == Some(true);
        let advertised =
            Some(advertised.trim().to_owned()).filter(|uri| !ignores && !uri.is_empty());
        let Some(uri) = advertised.or(site.get_trimmed(PROVIDER_KEY)?) else { return Ok(None) };
        let expected = "expected a KMS, as in kms://https@HOST:9600/kms";
        let provider = Provider::parse(&uri);
        let provider = provider.ok_or_else(|| ConfigError::invalid(PROVIDER_KEY, uri, expected))?;
        let web = match provider.is_secure {
            true => WebClient::new(site)?,
            false => WebClient::trusting(RootCertStore::empty(), None),
        };
        let failover = Failover::new("KMS", provider.addresses.clone(), retry_timeouts);
        Ok(Some(Self { provider, failover, web, login: login.clone() }))
    }

    /// This KMS's token in `file`. This may look up hosts, and so blocks.
    pub fn token_in(&self, file: &Path) -> Result<Token, Error> {
        // Hadoop 2 files a token under the address of the host that issued it.
        let hosts = self.provider.addresses.iter().flat_map(Address::token_services);
        let find = |services: &[String]| Credentials::select(file, Token::KMS_KIND, services);
        find(std::slice::from_ref(&self.provider.uri))
            .or_else(|error| find(&Vec::from_iter(hosts)).map_err(|_| error))
    }

    /// A new token, which only `renewer` may prolong.
    #[boxed]
    pub async fn delegation_token(&self, renewer: &str) -> Result<Token, Error> {
        let resource = format!("?op=GETDELEGATIONTOKEN&renewer={}", escape(renewer));
        let reply = self.call(Method::GET, &resource, None).await?;
        let token =
            Token::from_url_string(reply["Token"]["urlString"].as_str().ok_or_else(malformed)?);
        Ok(token?.for_service(self.provider.uri.clone()))
    }

    /// Prolongs a token whose renewer we are, and tells until when it is now valid.
    #[boxed]
    pub async fn renew(&self, token: &Token) -> Result<SystemTime, Error> {
        let resource = format!("?op=RENEWDELEGATIONTOKEN&token={}", token.to_url_string());
        let reply = self.call(Method::PUT, &resource, None).await?;
        reply["long"].as_u64().map(time_of).ok_or_else(malformed)
    }

    /// The key of one file.
    pub(super) async fn decrypt(&self, file: &Encryption) -> Result<Vec<u8>, Error> {
        let resource = format!("keyversion/{}/_eek?eek_op=decrypt", escape(&file.key_version));
        let [iv, key] = [&file.iv, &file.encrypted_key].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
        let request = json!({ "name": file.key_name, "iv": iv, "material": key });
        let reply = self.call(Method::POST, &resource, Some(request)).await?;
        let material = reply["material"].as_str().ok_or_else(malformed)?;
        BASE64_URL_SAFE_NO_PAD.decode(material.trim_end_matches('=')).map_err(|_| malformed())
    }

    /// `resource` has a query. No error repeats it, since it may hold a token.
    #[boxed]
    async fn call(
        &self,
        method: Method,
        resource: &str,
        body: Option<Value>,
    ) -> Result<Value, Error> {
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let (method, body) = (&method, &body);
        let attempt = |server: usize| async move {
            let address = &self.provider.addresses[server];
            let request = self.request(address, resource).await?.method(method);
            let request = request.body(body.clone()).map_err(io::Error::other)?;
            let reply = self.web.send(request, REQUEST_TIMEOUT).await?;
            let json: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
            match reply.status() {
                status if status.is_success() => Ok(json),
                status => Err(self.refusal(address, status, &json["RemoteException"])),
            }
        };
        self.failover.run(attempt).await
    }

    async fn request(
        &self,
        address: &Address,
        resource: &str,
    ) -> Result<http::request::Builder, Error> {
        let scheme = if self.provider.is_secure { "https" } else { "http" };
        let url = format!("{scheme}://{address}{}/v1/{resource}", self.provider.path);
        let (request, user) =
            (Request::builder().header(CONTENT_TYPE, "application/json"), self.login.user());
        Ok(match self.login.proof() {
            Proof::None => request.uri(format!("{url}&user.name={}", escape(user))),
            Proof::Kerberos(client) => {
                request.uri(url).header(AUTHORIZATION, negotiate(client, &address.host).await?)
            }
            Proof::Proxy(client) => request
                .uri(format!("{url}&doAs={}", escape(user)))
                .header(AUTHORIZATION, negotiate(client, &address.host).await?),
            Proof::Tokens(file) => {
                let token = HeaderValue::try_from(self.token_in(file)?.to_url_string());
                let mut token = token.map_err(io::Error::other)?;
                token.set_sensitive(true);
                request.uri(url).header(TOKEN_HEADER, token)
            }
        })
    }

    fn refusal(&self, address: &Address, status: StatusCode, exception: &Value) -> Error {
        let answer = format!("the KMS at {address} answered {status}");
        match (exception["javaClassName"].as_str(), exception["message"].as_str()) {
            (Some(class), Some(message)) => {
                RemoteError::new(class.into(), &format!("{answer}: {message}")).into()
            }
            // It is starting, or a balancer in front of it has found no server.
            _ if status.is_server_error() => io::Error::other(answer).into(),
            _ => Error::Authentication(format!("{answer} to {}", self.login.user())),
        }
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// The reply is left out, since it may hold a key.
fn malformed() -> Error {
    Error::Unsupported("the KMS's reply lacks what Hadoop's KMS sends".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_names_its_hosts_with_one_port() {
        let parse = |uri| {
            let Provider { is_secure, addresses, path, .. } = Provider::parse(uri)?;
            let addresses = Vec::from_iter(addresses.iter().map(Address::to_string));
            Some(format!("{is_secure} {} {path}", addresses.join(" ")))
        };
        assert_eq!(parse("kms://https@a;b:9494/kms/").unwrap(), "true a:9494 b:9494 /kms");
        assert_eq!(parse("kms://http@a").unwrap(), "false a:80 ");
        for uri in ["jceks://file/keys", "kms://a:1/kms", "kms://ftp@a/kms", "kms://http@;/kms"] {
            assert_eq!(parse(uri), None, "{uri}");
        }
    }
}
