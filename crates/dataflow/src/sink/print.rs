//! The sink behind [`Stream::print`](crate::Stream::print).

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use yarnflow_core::{Failure, FailureKind};

use crate::{Context, Error, Result, Sink, SinkWriter, Timestamp};

/// Writes to a pipe are atomic up to 4 KiB, so lines of several workers do not run into each other.
const CHUNK_BYTES: usize = 2048;

#[derive(Clone)]
pub(crate) struct Print;

impl<T: Display> Sink<T> for Print {
    type Writer = Lines;

    fn name(&self) -> &str {
        "print"
    }

    fn open(&self, _: &Context) -> Result<Lines> {
        Ok(Lines(Vec::new()))
    }
}

/// Whole lines that are not yet printed.
pub(crate) struct Lines(Vec<u8>);

impl Lines {
    fn print(&mut self) -> Result<()> {
        if !self.0.is_empty() {
            io::stdout().write_all(&self.0).map_err(|error| {
                let message = format!("cannot print: {error}");
                match error.kind() {
                    // A restarted task would inherit the same pipe.
                    ErrorKind::BrokenPipe => {
                        Failure::new(FailureKind::Unrecoverable, message).into()
                    }
                    _ => Error::from(message),
                }
            })?;
            self.0.clear();
        }
        Ok(())
    }
}

impl<T: Display> SinkWriter<T> for Lines {
    type Committable = ();

    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result<()> {
        writeln!(self.0, "{record}")?;
        if self.0.len() < CHUNK_BYTES { Ok(()) } else { self.print() }
    }

    fn flush(&mut self) -> Result<()> {
        self.print()
    }

    fn prepare(&mut self) -> Result<Vec<()>> {
        self.print().map(|()| Vec::new())
    }

    fn commit(&mut self, (): ()) -> Result<()> {
        Ok(())
    }
}
