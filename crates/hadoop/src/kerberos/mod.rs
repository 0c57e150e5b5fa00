//! Kerberos credentials that belong to one client, not to the process.

mod auth_to_local;
mod gssapi;
pub(crate) mod names;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use md5::{Digest, Md5};

use self::gssapi::{Library, NameType, Owned};
use crate::kerberos_error::{KDC_TIMEOUT, KerberosError};

pub use self::auth_to_local::AuthToLocal;
pub use self::gssapi::Context;

/// A principal, and where its tickets come from. They are looked up anew for each connection, so
/// a later `kinit` takes effect, and a keytab never runs out.
#[derive(Clone, Debug)]
pub struct Kerberos {
    principal: String,
    cache: String,
    keytab: Option<PathBuf>,
}

impl Kerberos {
    /// Logs in with a keytab. `_HOST` in the principal stands for this machine. This blocks.
    pub fn from_keytab(principal: &str, keytab: &Path) -> Result<Self, KerberosError> {
        let principal = names::with_host(principal, &whoami::hostname().unwrap_or_default());
        let keytab = std::path::absolute(keytab).unwrap_or_else(|_| keytab.to_owned());
        // The library frees a cache in memory only with the process, so equal logins share one.
        let name = hex::encode(Md5::digest(format!("{principal} {}", keytab.display())));
        let cache = format!("MEMORY:{name}");
        let mut kerberos = Self { principal, cache, keytab: Some(keytab.clone()) };
        let library = kerberos.library()?;
        File::open(keytab).map_err(|error| kerberos.refused(error.to_string()))?;
        kerberos.principal =
            library.qualify(&kerberos.principal).map_err(|reason| kerberos.refused(reason))?;
        kerberos.ask_kdc(|kerberos| kerberos.acquire().map(drop))?;
        Ok(kerberos)
    }

    /// Logs in with the ticket that `kinit` left in the default cache. This blocks.
    pub fn from_ticket_cache() -> Result<Self, KerberosError> {
        let login = || "with the ticket cache".to_owned();
        let library =
            Library::get().map_err(|reason| KerberosError::NoLibrary { login: login(), reason })?;
        let found = library.default_cache();
        match found.map_err(|reason| KerberosError::Login { login: login(), reason })? {
            (cache, None) => Err(KerberosError::NoTicket { cache }),
            (cache, Some(principal)) => {
                let kerberos = Self { principal, cache, keytab: None };
                kerberos.acquire()?;
                Ok(kerberos)
            }
        }
    }

    /// The principal, with its realm.
    pub fn principal(&self) -> &str {
        &self.principal
    }

    /// The name of the cache that holds its tickets.
    pub fn cache(&self) -> &str {
        &self.cache
    }

    /// The keytab that fills that cache, as an absolute path.
    pub fn keytab(&self) -> Option<&Path> {
        self.keytab.as_deref()
    }

    /// Gets a ticket for the principal `server`. Gives the context and its first token. This blocks.
    pub fn initiate(&self, server: String) -> Result<(Context, Vec<u8>), KerberosError> {
        self.initiate_with(server, NameType::Principal)
    }

    /// As [`initiate`](Self::initiate), for `service/host` in the realm that krb5.conf gives `host`.
    pub fn initiate_at(
        &self,
        service: &str,
        host: &str,
    ) -> Result<(Context, Vec<u8>), KerberosError> {
        self.initiate_with(format!("{service}@{host}"), NameType::ServiceAtHost)
    }

    fn initiate_with(
        &self,
        server: String,
        kind: NameType,
    ) -> Result<(Context, Vec<u8>), KerberosError> {
        self.ask_kdc(move |client| {
            let failed = |reason| KerberosError::Service {
                login: client.login(),
                server: server.clone(),
                reason,
            };
            let library = client.library()?;
            let mut context = library.context(client.acquire()?, &server, kind).map_err(failed)?;
            let token = context.step(&[]).map_err(failed)?;
            Ok((context, token))
        })
    }

    /// The library's calls take no deadline and cannot be interrupted, so they get a thread that
    /// nobody has to wait for.
    fn ask_kdc<T: Send + 'static>(
        &self,
        calls: impl FnOnce(&Self) -> Result<T, KerberosError> + Send + 'static,
    ) -> Result<T, KerberosError> {
        let (client, (answer, answered)) = (self.clone(), mpsc::channel());
        let asking = thread::Builder::new().spawn(move || drop(answer.send(calls(&client))));
        asking.map_err(|error| self.refused(error.to_string()))?;
        let silent = |_| KerberosError::SilentKdc { login: self.login() };
        answered.recv_timeout(KDC_TIMEOUT).map_err(silent)?
    }

    fn acquire(&self) -> Result<Owned, KerberosError> {
        let keytab = self.keytab.as_ref().map(|file| format!("FILE:{}", file.display()));
        let acquired = self.library()?.acquire(&self.principal, &self.cache, keytab.as_deref());
        let (credential, lifetime) = acquired.map_err(|reason| {
            // The library passes over a keytab that lacks the principal, and blames the empty cache.
            let lacks_key = keytab.is_some() && reason.contains("credentials cache");
            self.refused(if lacks_key {
                "it holds no key of that principal".into()
            } else {
                reason
            })
        })?;
        if lifetime.is_zero() && keytab.is_none() {
            let Self { principal, cache, .. } = self.clone();
            return Err(KerberosError::Expired { principal, cache });
        }
        Ok(credential)
    }

    fn library(&self) -> Result<&'static Library, KerberosError> {
        Library::get().map_err(|reason| KerberosError::NoLibrary { login: self.login(), reason })
    }

    fn refused(&self, reason: String) -> KerberosError {
        KerberosError::Login { login: self.login(), reason }
    }

    fn login(&self) -> String {
        match &self.keytab {
            Some(keytab) => format!("as {} with the keytab {}", self.principal, keytab.display()),
            None => format!("as {} with the ticket cache {}", self.principal, self.cache),
        }
    }
}
