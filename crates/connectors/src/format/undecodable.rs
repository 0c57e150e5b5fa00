//! Input that is no record.

use std::fmt::{self, Display};

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use yarnflow_core::{Failure, FailureKind, describe};
use yarnflow_dataflow::{Either, Error, Progress, Result};
use yarnflow_storage::Storage;

use super::{Decode, Extent, FileReader, Format, ReadFormat};
use crate::input::FileSplit;

/// A reason may quote the input, which can be far too long for a log.
const MAX_REASON_BYTES: usize = 1000;

/// Input that a format could not turn into a record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Undecodable {
    /// Where it is: a file and a line or row, or a topic, partition and offset.
    pub origin: String,
    /// What is wrong with it.
    pub reason: String,
    /// The input itself. A row of a Parquet file is given as JSON.
    pub bytes: Vec<u8>,
    /// The input as text, to be read and searched. U+FFFD stands for bytes that are no text.
    #[serde(default)]
    pub text: String,
}

impl Undecodable {
    /// Describes the `bytes` at `origin`, which a format refused with `error`.
    pub fn new(
        origin: impl Display,
        error: &(dyn std::error::Error + 'static),
        bytes: &[u8],
    ) -> Self {
        let mut reason = describe(error);
        if reason.len() > MAX_REASON_BYTES {
            reason.replace_range(reason.floor_char_boundary(MAX_REASON_BYTES).., "...");
        }
        let text = String::from_utf8_lossy(bytes).into();
        Self { origin: origin.to_string(), reason, bytes: bytes.to_vec(), text }
    }

    /// The error that fails a job without a restart, which would only meet the same input again.
    pub fn into_failure(self) -> Error {
        Failure::new(FailureKind::Unrecoverable, format!("cannot decode {self}")).into()
    }
}

impl Display for Undecodable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.reason)
    }
}

/// A format whose undecodable input is a side output. See [`Format::or_undecodable`].
#[derive(Debug, Clone)]
pub struct OrUndecodable<F>(pub(super) F);

impl<F: Format> Format for OrUndecodable<F> {
    type Record = Either<F::Record, Undecodable>;

    fn undecodable(&self, input: Undecodable) -> Result<Self::Record> {
        Ok(Either::Right(input))
    }
}

impl<F: Decode> Decode for OrUndecodable<F> {
    fn decode(&mut self, bytes: &[u8]) -> Result<Self::Record> {
        self.0.decode(bytes).map(Either::Left)
    }
}

impl<F: ReadFormat> ReadFormat for OrUndecodable<F> {
    const SOURCE_NAME: &'static str = F::SOURCE_NAME;
    const MAX_PIECES: u32 = F::MAX_PIECES;
    type Reader = MainOutput<F::Reader>;

    fn plan_reading(&self, encoding: &'static Encoding) -> Result<()> {
        self.0.plan_reading(encoding)
    }

    fn open(
        &self,
        storage: &Storage,
        split: FileSplit,
        encoding: &'static Encoding,
    ) -> Result<Self::Reader> {
        self.0.open(storage, split, encoding).map(MainOutput)
    }
}

/// Marks a reader's records as those of the main output.
pub struct MainOutput<R>(R);

impl<R: FileReader> FileReader for MainOutput<R> {
    type Record = Either<R::Record, Undecodable>;

    fn read(
        &mut self,
        limit: usize,
        mut take: impl FnMut(Result<Self::Record, Undecodable>) -> Result<()>,
    ) -> Result<Progress> {
        self.0.read(limit, |decoded| take(decoded.map(Either::Left)))
    }

    fn remainder(&self) -> FileSplit {
        self.0.remainder()
    }

    fn measure(self) -> Result<Option<Extent>> {
        self.0.measure()
    }
}
