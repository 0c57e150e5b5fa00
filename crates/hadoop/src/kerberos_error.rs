//! Why Kerberos fails, with the constants that its messages name.

use std::time::Duration;

pub(crate) const LIBRARY_NAME: &str = "libgssapi_krb5.so.2";

/// The library gives a silent KDC ten seconds before it asks the realm's next.
pub(crate) const KDC_TIMEOUT: Duration = Duration::from_secs(15);

/// Why Kerberos could not vouch for us.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum KerberosError {
    #[error(
        "cannot log in {login}: Kerberos needs MIT's {LIBRARY_NAME}, which the package \
         libgssapi-krb5-2 or krb5-libs installs ({reason})"
    )]
    NoLibrary { login: String, reason: String },
    #[error("there is no Kerberos ticket in the cache {cache}; run `kinit`, or use a keytab")]
    NoTicket { cache: String },
    #[error("the Kerberos ticket of {principal} in the cache {cache} has expired; run `kinit`")]
    Expired { principal: String, cache: String },
    #[error("cannot log in {login}: {reason}")]
    Login { login: String, reason: String },
    #[error("cannot authenticate to {server} {login}: {reason}")]
    Service { login: String, server: String, reason: String },
    #[error(
        "cannot get a ticket {login}: no KDC answered in {KDC_TIMEOUT:?}; check those that \
         krb5.conf names"
    )]
    SilentKdc { login: String },
}
