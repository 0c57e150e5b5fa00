//! What the file source and the file sink need of a format.

use std::io::Write;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::{Progress, Result};
use yarnflow_storage::{BlockingWriter, Storage};

use super::{Encode, Extent, Format, Undecodable};
use crate::input::FileSplit;

/// A format that a file source can read. Only Yarnflow's own formats implement this.
pub trait ReadFormat: Format {
    /// The source's default name, from which its state gets its identity.
    #[doc(hidden)]
    const SOURCE_NAME: &'static str;
    /// Into how many splits one file may be cut.
    #[doc(hidden)]
    const MAX_PIECES: u32 = u32::MAX;
    #[doc(hidden)]
    type Reader: FileReader<Record = Self::Record>;

    /// Refuses bad settings.
    #[doc(hidden)]
    fn plan_reading(&self, _encoding: &'static Encoding) -> Result<()> {
        Ok(())
    }

    #[doc(hidden)]
    fn open(
        &self,
        storage: &Storage,
        split: FileSplit,
        encoding: &'static Encoding,
    ) -> Result<Self::Reader>;
}

/// Reads one split, as a `SplitReader` does, and leaves it to the caller what becomes of
/// undecodable input.
pub trait FileReader: Sized + 'static {
    type Record;

    fn read(
        &mut self,
        limit: usize,
        take: impl FnMut(Result<Self::Record, Undecodable>) -> Result<()>,
    ) -> Result<Progress>;

    fn remainder(&self) -> FileSplit;

    /// Passes over the rest of the file, if it is one of rows.
    fn measure(self) -> Result<Option<Extent>> {
        Ok(None)
    }
}

/// A format that a file sink can write. Only Yarnflow's own formats implement this.
pub trait WriteFormat<T>: Clone + Send + Sync + 'static {
    /// The sink's default name, from which its state gets its identity.
    #[doc(hidden)]
    const SINK_NAME: &'static str;
    /// Records that wait in memory to be written to one file.
    #[doc(hidden)]
    type Buffer: Default;
    #[doc(hidden)]
    type File: OpenFile<Buffer = Self::Buffer>;

    /// Refuses bad settings, and records that the format cannot hold.
    #[doc(hidden)]
    fn plan_writing(&mut self) -> Result<()> {
        Ok(())
    }

    /// What to tell whoever submits the job, once the sink is planned.
    #[doc(hidden)]
    fn warning(&self) -> Option<String> {
        None
    }

    /// How the names of files end.
    #[doc(hidden)]
    fn extension(&self) -> &'static str;

    /// Writes records without the field `name`. It is called after `plan_writing`.
    #[doc(hidden)]
    fn leave_out(&mut self, name: &str) -> Result<()> {
        Err(format!("lines of text have no field `{name}` to leave out; use `partition_by`").into())
    }

    /// Adds a record to `buffer`, and returns about how many bytes it takes there.
    #[doc(hidden)]
    fn push(&mut self, record: T, buffer: &mut Self::Buffer) -> Result<usize>;

    /// Records as bytes, to wait on disk or to be compressed. Those of a text format are its rows.
    #[doc(hidden)]
    fn pack(&self, records: Self::Buffer) -> Result<Vec<u8>>;

    /// Starts a file. At least one record has been pushed by then.
    #[doc(hidden)]
    fn create(&self, output: BlockingWriter) -> Result<Self::File>;

    /// What [`create`](Self::create) starts a file of text with.
    #[doc(hidden)]
    fn header(&self) -> &[u8] {
        &[]
    }

    /// How the files that were created so far can be merged.
    #[doc(hidden)]
    fn joint(&self) -> Joint {
        Joint::Rows { header_bytes: 0 }
    }
}

/// How files are joined. It is stored, since the job that finishes a merge may write another format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Joint {
    /// One after the other, and all but the first without their header.
    Rows {
        header_bytes: u64,
    },
    Parquet,
}

/// A file that is being written.
pub trait OpenFile: Sized {
    type Buffer;

    fn append(&mut self, records: Self::Buffer) -> Result<()>;

    /// Appends what [`WriteFormat::pack`] gave.
    fn append_packed(&mut self, bytes: Vec<u8>) -> Result<()>;

    /// How many bytes of memory [`release`](Self::release) would free.
    fn held_bytes(&self) -> usize {
        0
    }

    fn release(&mut self) -> Result<()> {
        Ok(())
    }

    fn finish(self) -> Result<()>;
}

impl OpenFile for BlockingWriter {
    type Buffer = Vec<u8>;

    fn append(&mut self, rows: Vec<u8>) -> Result<()> {
        Ok(self.write_all(&rows)?)
    }

    fn append_packed(&mut self, rows: Vec<u8>) -> Result<()> {
        self.append(rows)
    }

    fn finish(self) -> Result<()> {
        Ok(self.close()?)
    }
}

/// [`WriteFormat::push`] for a format that ends each record with an LF.
#[inline]
pub(super) fn push_row<T>(
    format: &mut impl Encode<T>,
    record: &T,
    rows: &mut Vec<u8>,
) -> Result<usize> {
    let start = rows.len();
    format.encode(record, rows)?;
    rows.push(b'\n');
    Ok(rows.len() - start)
}
