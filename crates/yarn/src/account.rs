//! Who acts, and at which cluster.

use yarnflow_hadoop::{Configuration, Login};

/// A user at a cluster.
#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) site: Configuration,
    pub(crate) login: Login,
}
