//! The secret that a job's processes prove to each other.

use std::fmt;

use subtle::ConstantTimeEq;

use crate::ids::random_bytes;

/// A job's secret. It has no `Display`, its `Debug` hides it, and it compares in constant time.
#[derive(Clone)]
pub struct Secret([u8; 32]);

impl Secret {
    /// A new secret.
    pub fn random() -> Self {
        Self(random_bytes())
    }

    /// Reads what [`Secret::expose`] wrote.
    pub fn parse(text: impl AsRef<[u8]>) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.as_ref().trim_ascii(), &mut bytes).ok()?;
        Some(Self(bytes))
    }

    /// The secret as text, for its private file and for request headers.
    pub fn expose(&self) -> String {
        hex::encode(self.0)
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl Eq for Secret {}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(hidden)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_reads_back_and_stays_out_of_debug_output() {
        let secret = Secret::random();
        assert_eq!(Secret::parse(secret.expose() + "\n"), Some(secret.clone()));
        assert_ne!(secret, Secret::random());
        assert_eq!(format!("{secret:?}"), "Secret(hidden)");
    }
}
