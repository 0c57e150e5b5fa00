//! Declares the order of floats in the form that older readers know.
//!
//! The `parquet` crate always declares IEEE 754's total order. Hive 3.1 takes such a column for one of
//! another type than it has asked for, and refuses the file.

use std::io::{self, Write};

use yarnflow_dataflow::Result;
use yarnflow_storage::BlockingWriter;

/// Two members of the union `ColumnOrder`, in Thrift's compact protocol.
const TYPE_DEFINED: [u8; 3] = [0x1c, 0, 0];
const TOTAL: [u8; 3] = [0x2c, 0, 0];
/// The columns' orders are the footer's last field. Its end, its length and the magic follow.
const TRAILING_BYTES: usize = 1 + 4 + 4;

/// A file whose footer can be amended before it is written.
pub(super) struct Output {
    file: BlockingWriter,
    footer: Option<Vec<u8>>,
}

impl Output {
    pub(super) fn new(file: BlockingWriter) -> Self {
        Self { file, footer: None }
    }

    /// Holds back all that is written from now on.
    pub(super) fn begin_footer(&mut self) {
        self.footer = Some(Vec::new());
    }

    /// Writes the footer of a file with so many columns, and closes the file.
    pub(super) fn close(mut self, columns: usize) -> Result<()> {
        let mut footer = self.footer.unwrap_or_default();
        let end = footer.len().saturating_sub(TRAILING_BYTES);
        let (_, orders) = footer[..end].as_rchunks_mut();
        for order in orders.iter_mut().rev().take(columns).filter(|order| **order == TOTAL) {
            *order = TYPE_DEFINED;
        }
        self.file.write_all(&footer)?;
        Ok(self.file.close()?)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.footer {
            Some(footer) => footer.write(bytes),
            None => self.file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
