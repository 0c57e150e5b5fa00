//! Where a job's streams start.

use std::cell::{RefCell, RefMut};
use std::fmt;
use std::rc::Rc;

use yarnflow_state::{from_stored, to_stored};

use crate::plan::Draft;
use crate::{Data, Error, Result};

/// The job that is being described.
///
/// The function that describes a job runs once where the job is submitted, and again in every
/// worker. It must describe the same job each time, so it takes whatever can differ between those
/// places through [`planned`](Self::planned).
pub struct Environment {
    draft: Rc<RefCell<Draft>>,
}

impl Environment {
    /// Reads something from outside, such as the clock, a variable or a local file.
    ///
    /// `read` runs only where the job is submitted. Its value is stored in the job's plan, and
    /// workers get it from there.
    ///
    /// ```
    /// # use yarnflow_dataflow::{Environment, Result, Timestamp};
    /// # fn job(env: &Environment) -> Result<()> {
    /// let submitted = env.planned(|| Ok(Timestamp::now()))?;
    /// # Ok(()) }
    /// ```
    pub fn planned<T: Data>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(bytes) = self.replayed()? {
            return from_stored(&bytes);
        }
        let position = self.draft().planned.len();
        let value = read()?;
        let bytes = to_stored(&value)?;
        // Workers do not run `read`, so they will not ask for the values that it asked for.
        let mut draft = self.draft();
        draft.random_ids.retain(|index| *index < position);
        draft.planned.truncate(position);
        draft.planned.push(bytes);
        Ok(value)
    }

    /// A number that is new at each submission, and the same in all of its workers.
    ///
    /// Unlike a [`planned`](Self::planned) value, it is new also when a stored plan is deployed again.
    pub fn random_id(&self) -> Result<u64> {
        // The plan holds its plain bytes, which a client replaces without decoding anything.
        if let Some(bytes) = self.replayed()? {
            let bytes =
                bytes.try_into().map_err(|_| "the plan holds no id where the job reads one")?;
            return Ok(u64::from_le_bytes(bytes));
        }
        let (id, draft) = (yarnflow_core::JobId::random().to_bits() as u64, &mut *self.draft());
        draft.random_ids.push(draft.planned.len());
        draft.planned.push(id.to_le_bytes().into());
        Ok(id)
    }

    /// In a worker, the next planned value.
    fn replayed(&self) -> Result<Option<Vec<u8>>> {
        let Some(stored) = &mut self.draft().replay else { return Ok(None) };
        Ok(Some(stored.next().ok_or("the job reads more planned values than it stored")?))
    }

    /// Records what the job needs of the path at `url`, for a client to check.
    #[doc(hidden)]
    pub fn note_path(&self, url: String, usage: yarnflow_core::graph::PathUse) {
        self.draft().paths.push((url, usage));
    }

    /// Records that the sink which has noted `url` deletes all else there.
    #[doc(hidden)]
    pub fn note_overwritten_path(&self, url: String) {
        self.draft().overwritten.push(url);
    }

    /// Records that the job uses a path of the submitter's own file system.
    #[doc(hidden)]
    pub fn note_local_path(&self, path: impl Into<String>) {
        self.draft().local_paths.push(path.into());
    }

    /// Shows a warning to whoever submits the job.
    pub fn warn(&self, warning: String) {
        self.draft().warnings.push(warning);
    }

    /// Makes planning fail unless all of the job's sources end. `who` needs that, and is named in the
    /// error: "a sink that overwrites", say.
    pub fn require_bounded(&self, who: &str) {
        self.draft().needs_end.get_or_insert_with(|| who.to_owned());
    }

    /// An environment that belongs to no job, for testing a source or sink alone.
    #[doc(hidden)]
    pub fn detached() -> Self {
        Self::new(Draft::default())
    }

    pub(crate) fn new(draft: Draft) -> Self {
        Self { draft: Rc::new(RefCell::new(draft)) }
    }

    pub(crate) fn share(&self) -> Self {
        Self { draft: self.draft.clone() }
    }

    pub(crate) fn draft(&self) -> RefMut<'_, Draft> {
        self.draft.borrow_mut()
    }

    /// Makes planning fail, so that the methods of streams need not return a `Result`.
    pub(crate) fn refuse(&self, error: impl Into<Error>) {
        self.draft().refusal.get_or_insert(error.into());
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}
