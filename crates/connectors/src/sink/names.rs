//! The names of a sink's hidden files: `.<kind>-<owner>-<attempt>-<rest>`.

use yarnflow_storage::StoragePath;

/// Records that are not yet committed.
pub(super) const PART: &str = ".part-";
/// See [`receipts`](super::receipts).
pub(super) const RECEIPT: &str = ".committed-";
/// See [`lease`](super::lease).
pub(super) const LEASE: &str = ".running-";
/// Ends the name of a receipt that a savepoint needs.
pub(super) const KEPT: &str = ".kept";

/// One attempt of one sink.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Author {
    /// Drawn for each sink of each submission.
    pub(super) owner: u64,
    pub(super) attempt: u64,
}

impl Author {
    pub(super) fn of(hidden: &StoragePath) -> Option<Self> {
        let name = hidden.name();
        let mut fields =
            [PART, RECEIPT, LEASE].iter().find_map(|it| name.strip_prefix(it))?.split('-');
        let mut next = || u64::from_str_radix(fields.next()?, 16).ok();
        Some(Self { owner: next()?, attempt: next()? })
    }

    pub(super) fn name(self, kind: &str, rest: impl std::fmt::Display) -> String {
        format!("{kind}{:016x}-{:016x}-{rest}", self.owner, self.attempt)
    }
}

/// The file with which a user accepts that files of the sink that wrote `hidden` are lost.
pub(super) fn waiver(hidden: &StoragePath) -> StoragePath {
    let owner = Author::of(hidden).map_or(0, |author| author.owner);
    hidden.parent().unwrap_or_else(|| hidden.root()).join(&format!(".accept-loss-{owner:016x}"))
}
