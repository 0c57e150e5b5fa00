//! Chooses the partitions of a table that are read.

use std::fmt;
use std::sync::Arc;

use yarnflow_storage::StoragePath;
use yarnflow_storage::listing::{Filter, ListingError};

use crate::hive::Partition;

type Predicate = dyn Fn(Option<&str>) -> bool + Send + Sync;

/// Conditions on `name=value` directories, all of which a file must meet.
#[derive(Clone, Default)]
pub(crate) struct PartitionFilter(Vec<(String, Arc<Predicate>)>);

impl PartitionFilter {
    pub(crate) fn add(&mut self, name: &str, keep: Arc<Predicate>) {
        self.0.push((name.into(), keep));
    }
}

impl Filter for PartitionFilter {
    fn enters(&self, directory: &StoragePath) -> bool {
        Partition::parse(directory.name()).is_none_or(|Partition { name, value }| {
            let mut conditions = self.0.iter().filter(|it| it.0.eq_ignore_ascii_case(&name));
            conditions.all(|(_, keep)| keep(value.as_deref()))
        })
    }

    fn keeps(&self, file: &StoragePath) -> Result<bool, ListingError> {
        for (name, keep) in &self.0 {
            let partition = Partition::above(file).find(|it| it.name.eq_ignore_ascii_case(name));
            let missing = || ListingError::NoPartition { path: file.clone(), name: name.clone() };
            if !keep(partition.ok_or_else(missing)?.value.as_deref()) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl fmt::Debug for PartitionFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}
