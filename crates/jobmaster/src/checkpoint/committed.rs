//! What a job has published for its sinks to commit, under this master and earlier ones.

use yarnflow_core::CheckpointId;

use super::Checkpoint;

#[derive(Debug, Default)]
pub(crate) struct Committed {
    newest: Newest,
    /// The late records that the job had dropped by the recovery point.
    pub(crate) dropped_records: u64,
    /// Whether a later checkpoint may have been published as well.
    pub(crate) in_doubt: bool,
    /// The newest id that an earlier master published.
    inherited: Option<CheckpointId>,
}

#[derive(Debug, Default)]
enum Newest {
    #[default]
    Nothing,
    /// The job goes on from this.
    RecoveryPoint(Checkpoint),
    /// This ends the job. Every further attempt restores it, and heads straight for the same end.
    Conclusion(Checkpoint),
}

impl Committed {
    /// For a job that was started from `restore`, and of which earlier masters last `published` this.
    pub(super) fn new(
        restore: Option<Checkpoint>,
        published: Option<Checkpoint>,
        dropped_records: u64,
    ) -> Self {
        let mut this = Self {
            newest: restore.map_or(Newest::Nothing, Newest::RecoveryPoint),
            dropped_records,
            in_doubt: false,
            inherited: published.as_ref().map(|it| it.id),
        };
        if let Some(checkpoint) = published {
            this.advance(checkpoint);
        }
        this
    }

    /// Notes a published checkpoint that commits. Returns a stop's savepoint that it makes needless.
    pub(super) fn advance(&mut self, checkpoint: Checkpoint) -> Option<Checkpoint> {
        let newest = match checkpoint.kind.ends_job() {
            true => Newest::Conclusion(checkpoint),
            false => Newest::RecoveryPoint(checkpoint),
        };
        let Newest::Conclusion(earlier) = std::mem::replace(&mut self.newest, newest) else {
            return None;
        };
        // An earlier master may have told a user of its savepoint.
        Some(earlier).filter(|it| it.is_savepoint() && Some(it.id) != self.inherited)
    }

    /// What the next attempt restores.
    pub(crate) fn recovery_point(&self) -> Option<&Checkpoint> {
        match &self.newest {
            Newest::Nothing => None,
            Newest::RecoveryPoint(checkpoint) | Newest::Conclusion(checkpoint) => Some(checkpoint),
        }
    }

    /// The published checkpoint that ends the job.
    pub(crate) fn conclusion(&self) -> Option<&Checkpoint> {
        self.recovery_point().filter(|_| matches!(self.newest, Newest::Conclusion(_)))
    }
}
