//! Decides whether an application is undone, when several deployments wait for it.
//!
//! Each of them has a file in `holds-<application>`. A rename to `closed-<application>` ends that
//! list, since no file can be added afterwards. The application is given up if the closed list is
//! empty, and is kept permanently otherwise. A client that crashes leaves its file, and so the job.

use async_recursion::async_recursion as boxed;
use yarnflow_hadoop::ApplicationId;

use crate::fence::{PRIVATE, found};
use crate::{CreateOptions, Error, JobDirectory, StoragePath, unique_name};

const OPEN_PREFIX: &str = "holds-";
const CLOSED_PREFIX: &str = "closed-";

/// One deployment's interest in an application. Dropping it changes nothing.
#[derive(Debug, Clone)]
pub struct Hold {
    directory: JobDirectory,
    application: ApplicationId,
    name: String,
}

impl JobDirectory {
    /// A hold on `application`, which has not been taken yet.
    pub fn hold_on(&self, application: ApplicationId) -> Hold {
        Hold { directory: self.clone(), application, name: unique_name("client") }
    }

    pub(super) async fn is_given_up(&self, application: ApplicationId) -> Result<bool, Error> {
        let holds = self.storage.list(&self.list_of(CLOSED_PREFIX, application)).await;
        Ok(found(holds)?.is_some_and(|holds| holds.is_empty()))
    }

    fn list_of(&self, prefix: &str, application: ApplicationId) -> StoragePath {
        self.path().join(&format!("{prefix}{application}"))
    }
}

impl Hold {
    /// The application that is held.
    pub fn application(&self) -> ApplicationId {
        self.application
    }

    /// The directory of the application's key.
    pub fn directory(&self) -> &JobDirectory {
        &self.directory
    }

    /// Takes the first hold, before the application is submitted.
    #[boxed]
    pub async fn take_first(&self) -> Result<(), Error> {
        self.directory.storage.create_dir(&self.open_list(), PRIVATE).await?;
        self.take().await.map(drop)
    }

    /// Takes the hold. It returns false if the application has been given up.
    #[boxed]
    pub async fn take(&self) -> Result<bool, Error> {
        let options = CreateOptions { parents: false, ..CreateOptions::default() };
        let file = self.open_list().join(&self.name);
        match found(self.directory.storage.write(&file, Vec::new(), options).await)? {
            Some(()) => Ok(true),
            None => Ok(!self.directory.is_given_up(self.application).await?),
        }
    }

    /// Keeps the application permanently, and removes the lists of the key's earlier ones.
    #[boxed]
    pub async fn keep(&self) -> Result<(), Error> {
        if !self.close().await? {
            return Ok(());
        }
        for entry in self.directory.storage.list(self.directory.path()).await? {
            let name = entry.path.name();
            let listed = name.strip_prefix(OPEN_PREFIX).or(name.strip_prefix(CLOSED_PREFIX));
            if listed
                .and_then(|it| it.parse().ok())
                .is_some_and(|it: ApplicationId| it < self.application)
            {
                self.directory.storage.delete(&entry.path).await?;
            }
        }
        Ok(())
    }

    /// Gives the hold up. It returns whether the application is now given up.
    #[boxed]
    pub async fn release(&self) -> Result<bool, Error> {
        let storage = &self.directory.storage;
        storage.delete(&self.open_list().join(&self.name)).await?;
        if found(storage.list(&self.open_list()).await)?.is_some_and(|holds| holds.is_empty()) {
            self.close().await?;
        }
        self.directory.is_given_up(self.application).await
    }

    /// Returns false if the list was closed already.
    async fn close(&self) -> Result<bool, Error> {
        let closed = self.directory.list_of(CLOSED_PREFIX, self.application);
        Ok(found(self.directory.storage.rename(&self.open_list(), &closed).await)?.is_some())
    }

    fn open_list(&self) -> StoragePath {
        self.directory.list_of(OPEN_PREFIX, self.application)
    }
}
