//! What one task commits for each checkpoint, and the checks that a restore makes of it.

use yarnflow_core::describe;
use yarnflow_dataflow::{Checkpoint, Result};
use yarnflow_storage::{StoragePath, Transient};

use super::committable::{Committable, Names};
use super::directory::Directory;
use super::lease::{self, Lease};
use super::names::{Author, RECEIPT};
use super::receipts::{self, Receipt};

/// The commits of one task.
pub(super) struct Transactions {
    pub(super) directory: Directory,
    /// Whether this is the one task that holds the lease, and clears away what earlier attempts left.
    leads: bool,
    lineage: u64,
    lease: Option<Lease>,
    receipt: Receipt,
    /// The newest checkpoint.
    checkpoint: Option<Checkpoint>,
}

impl Transactions {
    pub(super) fn open(mut directory: Directory, leads: bool) -> Result<Self> {
        let owner = directory.author.owner;
        if leads {
            directory.find_orphans(owner)?;
        }
        let receipt = Receipt::default();
        Ok(Self { directory, leads, lineage: owner, lease: None, receipt, checkpoint: None })
    }

    pub(super) fn begin_checkpoint(&mut self, checkpoint: Checkpoint) {
        self.checkpoint = Some(checkpoint);
    }

    /// Whether the checkpoint that is being taken is a periodic one.
    pub(super) fn is_periodic(&self) -> bool {
        self.checkpoint.is_none_or(Checkpoint::is_periodic)
    }

    /// Whether the checkpoint that is being taken follows the end of the input.
    pub(super) fn is_final(&self) -> bool {
        self.checkpoint.is_some_and(Checkpoint::is_final)
    }

    /// What the checkpoint must store for `steps` to be taken.
    pub(super) fn prepare(&mut self, steps: Vec<Committable>) -> Result<Vec<Committable>> {
        let ends_job = self.checkpoint.is_some_and(Checkpoint::ends_job);
        let is_final = self.is_final();
        let mut prepared = Vec::new();
        if self.leads && !is_final {
            if !ends_job {
                self.hold_lease()?;
            }
            // It comes first, so that the first task restores it at any parallelism.
            let Author { owner, attempt } = self.directory.author;
            prepared.push(Committable::Claim { lineage: self.lineage, owner, attempt });
        }
        if !steps.is_empty() {
            let has_files = steps.iter().any(|step| !files_of(step).is_empty());
            // A job reports its end only once this is committed, which leaves no receipt behind.
            let number = (has_files && !ends_job).then(|| self.receipt.next_number());
            prepared.push(Committable::Batch {
                task: self.directory.task_path(RECEIPT),
                number,
                is_final,
                steps,
            });
        }
        if !self.is_periodic() {
            self.receipt.keep_if_pending();
        }
        Ok(prepared)
    }

    /// What lets another job that resumes from a checkpoint remove this one's orphans.
    pub(super) fn recovery(&self) -> Option<Committable> {
        self.leads.then_some(Committable::Succeed { owner: self.directory.author.owner })
    }

    pub(super) fn commit(&mut self, committable: Committable) -> Result<()> {
        let directory = &mut self.directory;
        match committable {
            Committable::Publish { hidden, visible, .. } => {
                directory.publish(&Names { hidden, visible })
            }
            Committable::Merge { parts, whole, joint } => directory.merge(&parts, &whole, joint),
            Committable::Mark { marker, .. } => directory.mark(&marker),
            Committable::Discard { hidden } => directory.delete(&hidden),
            // Its own were found when the task started.
            Committable::Succeed { owner }
                if owner != directory.author.owner && directory.predecessor_has_ended =>
            {
                directory.find_orphans(owner)
            }
            Committable::Succeed { .. } | Committable::Overwrite { .. } => Ok(()),
            Committable::Batch { task, number, is_final, steps } => {
                self.commit_batch(&task, number, is_final, steps)
            }
            Committable::Claim { lineage, owner, attempt } => {
                self.claim(lineage, Author { owner, attempt })
            }
        }
    }

    pub(super) fn completed(&mut self, id: u64) -> Result<()> {
        if self.checkpoint.is_some_and(|newest| newest.id() == id && newest.ends_job()) {
            self.lease = None;
            self.receipt.retire(&self.directory)?;
        }
        Ok(())
    }

    fn claim(&mut self, lineage: u64, author: Author) -> Result<()> {
        if author == self.directory.author {
            return Ok(());
        }
        let ended = self.directory.predecessor_has_ended.then_some(author.owner);
        if self.leads && self.lease.is_none() {
            self.lineage = lineage;
            self.lease = Some(Lease::take(&self.directory, lineage, ended)?);
            return Ok(());
        }
        lease::check_others(&self.directory, lineage, ended)
    }

    fn hold_lease(&mut self) -> Result<()> {
        if self.lease.as_ref().is_none_or(Lease::is_lost) {
            self.lease = None;
            self.lease = Some(Lease::take(&self.directory, self.lineage, None)?);
        }
        Ok(())
    }

    fn commit_batch(
        &mut self,
        task: &StoragePath,
        number: Option<u64>,
        is_final: bool,
        steps: Vec<Committable>,
    ) -> Result<()> {
        let failure = receipts::failure(task, number);
        let is_restored = Author::of(task) != Some(self.directory.author);
        let has_failed = is_restored && self.directory.status(&failure)?.is_some();
        if has_failed || (is_restored && is_final) {
            check_files(&self.directory, &steps)?;
        }
        self.acknowledge(task, number, &steps)?;
        if let Err(error) = steps.into_iter().try_for_each(|step| self.commit(step)) {
            let is_passing =
                error.downcast_ref().is_some_and(yarnflow_storage::Error::is_transient);
            if !is_passing && let Err(error) = self.directory.create_empty(&failure) {
                tracing::warn!("{}", describe(&*error));
            }
            return Err(error);
        }
        if has_failed { self.directory.delete(&failure) } else { Ok(()) }
    }

    /// Fails if a file of a batch is lost, and otherwise leaves the batch's receipt.
    fn acknowledge(
        &mut self,
        task: &StoragePath,
        number: Option<u64>,
        steps: &[Committable],
    ) -> Result<()> {
        let (directory, author) = (&mut self.directory, Author::of(task));
        if author == Some(directory.author) {
            check_files(directory, steps)?;
            return number.map_or(Ok(()), |number| self.receipt.advance(directory, task, number));
        }
        let is_own = author.is_some_and(|it| it.owner == directory.author.owner);
        let Some(number) = number else {
            // Another job resumes after the end was reported, when consumers may have moved files.
            return if is_own { check_files(directory, steps) } else { Ok(()) };
        };
        if receipts::exists(directory, task, number)? {
            return Ok(());
        }
        check_files(directory, steps)?;
        // What somebody has given this job to start from can be given to another.
        let is_kept = !is_own && !directory.predecessor_has_ended;
        let receipt = receipts::name(task, number..=number, is_kept);
        directory.create_empty(&receipt)?;
        directory.orphans.extend((!is_kept).then_some(receipt));
        Ok(())
    }
}

/// The files whose records `step` makes visible.
fn files_of(step: &Committable) -> Vec<Names> {
    match step.clone() {
        Committable::Publish { hidden, visible, .. } => vec![Names { hidden, visible }],
        Committable::Merge { parts, .. } => parts,
        _ => Vec::new(),
    }
}

fn check_files(directory: &Directory, steps: &[Committable]) -> Result<()> {
    for step in steps {
        let is_merged = match step {
            Committable::Merge { whole, .. } => directory.exists(whole)?,
            _ => false,
        };
        if !is_merged {
            files_of(step).iter().try_for_each(|file| directory.require(file).map(drop))?;
        }
    }
    Ok(())
}
