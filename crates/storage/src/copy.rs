//! Copies between file systems.

use async_recursion::async_recursion as boxed;
use futures::TryStreamExt;

use crate::{CreateOptions, Error, Storage, StoragePath};

impl Storage {
    /// Copies a file, or the files under a directory, to the free name `to`. They get `mode`.
    #[boxed]
    pub async fn copy(&self, from: &StoragePath, to: &StoragePath, mode: u32) -> Result<(), Error> {
        let options = CreateOptions { mode, replication: None, parents: true };
        let mut pending = vec![(self.status(from).await?, to.clone())];
        while let Some((source, to)) = pending.pop() {
            if source.is_dir {
                let children = self.list(&source.path).await?.into_iter();
                pending.extend(children.map(|child| {
                    let to = to.join(child.path.name());
                    (child, to)
                }));
                continue;
            }
            let mut reader = self.open(&source.path, 0..source.length).await?;
            let mut writer = self.create(&to, options).await?;
            while let Some(chunk) = reader.try_next().await? {
                writer.write(chunk).await?;
            }
            writer.close().await?;
        }
        Ok(())
    }
}
