//! The logs of a running job's containers.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures::{Stream, stream};
use serde::{Deserialize, Serialize};
use yarnflow_core::rest::{LogChunk, LogFile, MASTER_CONTAINER};

use crate::error::{Error, Result};
use crate::handle::JobHandle;
use crate::job_client::{Answer, JobClient};
use crate::rest::Master;
use crate::status::JobStatus;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A line that is longer is given in pieces.
const MAX_LINE_BYTES: usize = 1 << 20;

/// Some lines of one log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogLines {
    /// `master`, or a worker's id.
    pub container: String,
    /// The log's name within that container.
    pub name: String,
    /// How many bytes before these lines were rolled away unread.
    pub skipped: u64,
    /// The lines, without their line ends.
    pub lines: Vec<String>,
}

impl JobHandle {
    /// What the job's containers have logged so far. A job without a master gives nothing: after its
    /// end, YARN has the logs. If a log cannot be read, the error follows all the others.
    pub fn logs(&self) -> impl Stream<Item = Result<LogLines>> + Send + Unpin + use<> {
        Reader::stream(self.0.clone(), false)
    }

    /// Like [`logs`](Self::logs), but goes on until the job ends, through new workers and masters.
    /// What a container writes in its last half second may be missing. An error is the last item.
    ///
    /// ```no_run
    /// # async fn example(job: yarnflow_client::JobHandle) -> yarnflow_client::Result<()> {
    /// use futures::TryStreamExt;
    ///
    /// let mut logs = job.follow_logs();
    /// while let Some(log) = logs.try_next().await? {
    ///     log.lines.iter().for_each(|line| println!("{}: {line}", log.container));
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn follow_logs(&self) -> impl Stream<Item = Result<LogLines>> + Send + Unpin + use<> {
        Reader::stream(self.0.clone(), true)
    }
}

/// Reads in rounds: it lists the logs, and then reads each up to the size that was listed.
struct Reader {
    job: JobClient,
    follows: bool,
    master: Option<Master>,
    has_listed: bool,
    unread: VecDeque<LogFile>,
    cursors: BTreeMap<(String, String), Cursor>,
    /// Why a log could not be read. It is told last, so that it hides none of the others.
    missed: Option<Error>,
}

/// How far one log has been read.
#[derive(Default)]
struct Cursor {
    offset: u64,
    /// What came after the last line end.
    partial: String,
}

impl Reader {
    fn stream(job: JobClient, follows: bool) -> impl Stream<Item = Result<LogLines>> + Unpin {
        let (master, has_listed, unread, cursors) = Default::default();
        let reader = Self { job, follows, master, has_listed, unread, cursors, missed: None };
        Box::pin(stream::try_unfold(reader, |mut reader| async move {
            let next = reader.next().await;
            next.map(|next| next.map(|lines| (lines, reader)))
        }))
    }

    async fn next(&mut self) -> Result<Option<LogLines>> {
        loop {
            match self.unread.pop_front() {
                Some(file) => match self.read(file).await? {
                    Some(lines) => return Ok(Some(lines)),
                    None => continue,
                },
                None if self.list().await? => {}
                None => match self.next_unfinished_line() {
                    Some(line) => return Ok(Some(line)),
                    None => return self.missed.take().map_or(Ok(None), Err),
                },
            }
        }
    }

    /// Starts a round, unless the last is over.
    async fn list(&mut self) -> Result<bool> {
        if std::mem::replace(&mut self.has_listed, true) {
            if !self.follows {
                return Ok(false);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        // YARN may take any time to start a master.
        if self.job.status().await? == JobStatus::Initializing && self.job.master().is_none() {
            return Ok(true);
        }
        let list = |master: Master| async move {
            let listing = master.logs().await;
            listing.map(|listing| (listing, master))
        };
        let Answer::Reply((listing, master)) = self.job.ask(list).await? else {
            self.follows = false;
            return Ok(false);
        };
        if self.master.as_ref().is_some_and(|last| last.address != master.address) {
            self.cursors.retain(|(container, _), _| container != MASTER_CONTAINER);
        }
        (self.master, self.unread) = (Some(master), listing.logs.into());
        Ok(true)
    }

    async fn read(&mut self, file: LogFile) -> Result<Option<LogLines>> {
        let LogFile { container, name, size } = file.clone();
        let cursor = self.cursors.entry((container.clone(), name.clone())).or_default();
        if size < cursor.offset && container == MASTER_CONTAINER && self.follows {
            // A new master may listen where the last one did.
            *cursor = Cursor::default();
        }
        let Some(master) = self.master.as_ref().filter(|_| cursor.offset < size) else {
            return Ok(None);
        };
        let chunk = match master.log(&container, &name, cursor.offset).await {
            Err(error) if error.is_retryable() => {
                // A follower's next round finds the container again, unless it has ended.
                self.missed = Some(error).filter(|_| !self.follows);
                return Ok(None);
            }
            chunk => chunk?,
        };
        if chunk.next_offset > cursor.offset {
            self.unread.push_front(file);
        }
        let (skipped, lines) = cursor.advance(chunk);
        let is_news = skipped > 0 || !lines.is_empty();
        Ok(is_news.then_some(LogLines { container, name, skipped, lines }))
    }

    fn next_unfinished_line(&mut self) -> Option<LogLines> {
        let mut cursors = std::iter::from_fn(|| self.cursors.pop_first());
        let ((container, name), cursor) = cursors.find(|(_, cursor)| !cursor.partial.is_empty())?;
        Some(LogLines { container, name, skipped: 0, lines: vec![cursor.partial] })
    }
}

impl Cursor {
    /// Returns the bytes that were skipped, and the lines that `chunk` completes.
    fn advance(&mut self, chunk: LogChunk) -> (u64, Vec<String>) {
        let mut skipped = chunk.offset.saturating_sub(self.offset);
        if skipped > 0 {
            skipped += std::mem::take(&mut self.partial).len() as u64;
        }
        self.offset = chunk.next_offset;
        self.partial += &chunk.text;
        let complete = match self.partial.rfind('\n') {
            Some(last) => last + 1,
            None if self.partial.len() > MAX_LINE_BYTES => self.partial.len(),
            None => 0,
        };
        (skipped, self.partial.drain(..complete).as_str().lines().map(String::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chunk(offset: u64, text: &str) -> LogChunk {
        LogChunk { offset, next_offset: offset + text.len() as u64, text: text.into() }
    }

    #[test]
    fn a_line_is_held_back_until_it_is_whole_and_never_joined_across_a_gap() {
        let mut cursor = Cursor::default();
        assert_eq!(cursor.advance(chunk(0, "a\nb")), (0, vec!["a".to_owned()]));
        assert_eq!(cursor.advance(chunk(3, "c\n\nd")), (0, vec!["bc".to_owned(), String::new()]));
        assert_eq!(cursor.advance(chunk(100, "e\n")), (94, vec!["e".to_owned()]));
    }

    #[test]
    fn a_line_without_end_does_not_pile_up() {
        let text = "x".repeat(MAX_LINE_BYTES + 1);
        assert_eq!(Cursor::default().advance(chunk(0, &text)), (0, vec![text]));
    }
}
