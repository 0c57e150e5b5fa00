//! The certificate that a job's processes show each other.

use std::fmt;

/// A self-signed certificate with its private key. It is made for one job, whose processes trust
/// no other. Its `Debug` hides it.
#[derive(Clone)]
pub struct Certificate(String);

impl Certificate {
    /// The name in every job's certificate. A host's name would prove nothing more.
    pub const NAME: &str = "yarnflow";

    /// A new ECDSA P-256 key, and a certificate for it that never expires.
    pub fn generate() -> Self {
        let made = rcgen::generate_simple_self_signed([Self::NAME.to_owned()]);
        let made = made.expect("the name is valid, and the system supplies random bytes");
        Self(made.cert.pem() + &made.signing_key.serialize_pem())
    }

    /// Takes what [`Certificate::expose`] gave. It is checked when it is put to use.
    pub fn from_pem(pem: String) -> Self {
        Self(pem)
    }

    /// The certificate and the key as PEM, for their private file.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Certificate(hidden)")
    }
}
