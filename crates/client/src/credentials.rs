//! What other programs need in order to call a job's REST endpoint as its owner.

use std::fmt;

use yarnflow_core::{Certificate, Secret};

use crate::handle::JobHandle;

/// A job's secret, and the certificate by which its master is known. `Debug` hides both.
#[derive(Clone)]
pub struct RestCredentials(Secret);

impl RestCredentials {
    /// The token for `Authorization: Bearer`. Send it only over HTTPS, to a server that has shown
    /// the [certificate](Self::certificate).
    pub fn secret(&self) -> String {
        self.0.expose()
    }

    /// The certificate that the master shows under the name `yarnflow`, as PEM. Anyone may see it.
    pub fn certificate(&self) -> String {
        Certificate::of(&self.0).public().to_owned()
    }
}

impl fmt::Debug for RestCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestCredentials").finish_non_exhaustive()
    }
}

impl JobHandle {
    /// The job's credentials for REST, unless it had ended before it was attached to.
    pub fn rest_credentials(&self) -> Option<RestCredentials> {
        self.0.cluster.secret().map(RestCredentials)
    }
}
