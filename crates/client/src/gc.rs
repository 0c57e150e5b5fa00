//! What dead applications have left.

use yarnflow_core::describe;
use yarnflow_yarn::{Leftover, LeftoverKind, YarnClusterDescriptor};

use crate::{Client, Result, yarn};

/// A file or directory that no job needs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Garbage {
    /// Its URL.
    pub path: String,
    /// What it is.
    pub kind: GarbageKind,
    /// Why it could not be removed.
    pub failure: Option<String>,
}

/// What a piece of [`Garbage`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GarbageKind {
    /// The files of an application that has ended, or was never submitted.
    Staging,
    /// An uploaded executable that no application uses.
    Executable,
    /// The records of a [job key](crate::Job::key) that has nothing to resume from.
    Key,
    /// The checkpoints that a job left in the default directory, once they are older than
    /// `yarnflow.gc.checkpoint-age`.
    Checkpoints,
}

impl Client {
    /// Removes what the user's dead applications left under this client's `yarn.staging-directory`,
    /// and returns it. One [failure](Garbage::failure) does not keep the rest from going.
    ///
    /// Jobs may run and be deployed meanwhile. What YARN cannot vouch for goes only once it is older
    /// than `yarnflow.gc.min-age`, and nothing goes unless YARN answers. Savepoints stay, and so do
    /// checkpoints in a configured directory or of a job key.
    pub async fn gc(&self) -> Result<Vec<Garbage>> {
        let (descriptor, leftovers) = survey(self).await?;
        let mut garbage = Vec::new();
        for leftover in &leftovers {
            match descriptor.remove(leftover).await {
                Ok(true) => garbage.push(Garbage::of(leftover, None)),
                Ok(false) => {}
                Err(error) => garbage.push(Garbage::of(leftover, Some(describe(&error)))),
            }
        }
        Ok(garbage)
    }

    /// What [`gc`](Self::gc) would remove now. It changes nothing.
    pub async fn gc_dry_run(&self) -> Result<Vec<Garbage>> {
        let (_, leftovers) = survey(self).await?;
        Ok(leftovers.iter().map(|leftover| Garbage::of(leftover, None)).collect())
    }
}

async fn survey(client: &Client) -> Result<(YarnClusterDescriptor, Vec<Leftover>)> {
    let descriptor = yarn::descriptor(client, client.config().clone()).await?;
    let leftovers = descriptor.leftovers().await;
    Ok((descriptor, leftovers.map_err(yarn::in_yarn("cannot tell which files are in use"))?))
}

impl Garbage {
    fn of(leftover: &Leftover, failure: Option<String>) -> Self {
        let kind = match leftover.kind {
            LeftoverKind::Staging(_) => GarbageKind::Staging,
            LeftoverKind::Executable => GarbageKind::Executable,
            LeftoverKind::Key => GarbageKind::Key,
            LeftoverKind::Checkpoints => GarbageKind::Checkpoints,
        };
        Self { path: leftover.path.to_string(), kind, failure }
    }
}
