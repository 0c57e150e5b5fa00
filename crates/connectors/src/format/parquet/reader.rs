//! Reads the row groups that start within a split.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use yarnflow_dataflow::{Data, Progress, Result};
use yarnflow_storage::Storage;

use super::column::{Column, Group, Values};
use super::footer;
use super::ranges::{Ranges, range_of};
use super::value::Value;
use crate::error::FileError;
use crate::format::shape::Field;
use crate::format::value::ValueError;
use crate::format::{FileReader, Undecodable};
use crate::input::{Compression, FileSplit};

const MAX_BATCH_ROWS: i64 = 1024;
/// Fewer rows are decoded at once if they would be larger than this.
const BATCH_BYTES: i64 = 1 << 20;

/// Reads the rows of a [`FileSplit`].
pub struct ParquetReader<T> {
    /// What remains to be returned.
    split: FileSplit,
    file: Ranges,
    metadata: ArrowReaderMetadata,
    columns: ProjectionMask,
    /// The fields that the file lacks and its directories give.
    partitions: Vec<(Field, Option<String>)>,
    groups: VecDeque<RowGroup>,
    /// Those of the first group.
    batches: Option<ParquetRecordBatchReader>,
    /// The rows of a batch that were past the limit of the last read.
    left_over: Option<RecordBatch>,
    records: PhantomData<fn() -> T>,
}

struct RowGroup {
    index: usize,
    offset: u64,
    rows_before: u64,
}

impl<T: Data> ParquetReader<T> {
    pub(super) fn open(storage: &Storage, split: FileSplit) -> Result<Self> {
        let refuse =
            |reason| FileError::Unreadable { path: split.path.clone(), reason }.unrecoverable();
        let file = Ranges::new(storage, &split.path, split.file_length);
        let metadata = footer::load(&file).map_err(|error| match Compression::of(&split.path) {
            Some(_) => file.unreadable("Parquet that is compressed as a whole cannot be read"),
            None => match footer::foreign_kind(&file) {
                Ok(Some(kind)) => file.unreadable(kind),
                _ => file.unreadable(error),
            },
        })?;

        let names: Vec<_> = metadata.schema().fields().iter().map(|f| f.name().as_str()).collect();
        let wanted = Field::all_of::<T>();
        let found = Field::for_columns(&wanted, &names);
        let mut partitions = Field::partitions::<T>(&split.path);
        partitions
            .retain(|(field, _)| !found.contains(&Some(*field)) && !names.contains(&field.name));
        // Otherwise a file of another table would give rows of nothing but `None`.
        if found.iter().all(Option::is_none) && partitions.len() < wanted.len() {
            let (wanted, names) = (Field::list(&wanted), names.join(","));
            return Err(refuse(format!("it has none of the columns `{wanted}`, but `{names}`")));
        }
        let indexes = (0..names.len()).filter(|index| wanted.is_empty() || found[*index].is_some());
        let columns = ProjectionMask::roots(metadata.parquet_schema(), indexes);

        let (mut groups, mut rows_before) = (Vec::new(), 0_u64);
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            let offset = group.columns().first().map_or(0, |chunk| range_of(chunk).start);
            if group.num_rows() > 0 && offset >= split.file_length {
                return Err(refuse("a row group starts past its end".into()));
            }
            if group.num_rows() > 0 && (split.start..split.end).contains(&offset) {
                groups.push(RowGroup { index, offset, rows_before });
            }
            rows_before = rows_before.saturating_add(group.num_rows().cast_unsigned());
        }
        groups.sort_by_key(|group| group.offset);
        let groups = groups.into();
        Ok(Self {
            split,
            file,
            metadata,
            columns,
            partitions,
            groups,
            batches: None,
            left_over: None,
            records: PhantomData,
        })
    }

    fn open_group(&self, index: usize) -> Result<ParquetRecordBatchReader, ParquetError> {
        let group = self.metadata.metadata().row_group(index);
        let file = self.file.of_chunks(group.columns());
        ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone())
            .with_row_groups(vec![index])
            .with_projection(self.columns.clone())
            .with_batch_size(batch_rows(group))
            .with_offset(self.split.rows_taken as usize)
            .build()
    }

    /// Only the record's type knows whether a column is a partition's field under another name.
    fn drop_aliased_partitions(&mut self, batch: &RecordBatch) {
        while !self.partitions.is_empty() && batch.num_rows() > 0 {
            let mismatch =
                T::deserialize(Value { column: &rows_of(batch, &self.partitions), row: 0 }).err();
            let repeated = mismatch.as_ref().and_then(ValueError::repeated);
            match self.partitions.iter().position(|(field, _)| Some(field.name) == repeated) {
                Some(index) => self.partitions.remove(index),
                None => return,
            };
        }
    }
}

fn rows_of<'a>(batch: &'a RecordBatch, partitions: &'a [(Field, Option<String>)]) -> Column<'a> {
    let mut group = Group::new(batch.schema_ref().fields(), batch.columns());
    for (field, value) in partitions {
        group.add_partition(field.name, value.as_deref());
    }
    Values::Struct(group).into()
}

/// How many rows of `group` to decode at once.
pub(super) fn batch_rows(group: &RowGroupMetaData) -> usize {
    // A dictionary makes strings far smaller in the file than they are once decoded.
    let strings =
        group.columns().iter().filter_map(|chunk| chunk.unencoded_byte_array_data_bytes());
    let bytes = strings.fold(0, i64::saturating_add).max(group.total_byte_size());
    (BATCH_BYTES / (bytes / group.num_rows().max(1)).max(1)).clamp(1, MAX_BATCH_ROWS) as usize
}

impl<T: Data> FileReader for ParquetReader<T> {
    type Record = T;

    fn read(
        &mut self,
        limit: usize,
        mut take: impl FnMut(Result<T, Undecodable>) -> Result<()>,
    ) -> Result<Progress> {
        let Some(&RowGroup { index, offset, rows_before }) = self.groups.front() else {
            self.split.start = self.split.end;
            return Ok(Progress::End);
        };
        let mut batches = match self.batches.take() {
            Some(batches) => batches,
            None => self.open_group(index).map_err(|error| self.file.unreadable(error))?,
        };
        // The `parquet` crate panics at some kinds of damage, and does not know the file's name.
        let next = || self.left_over.take().map(Ok).or_else(|| batches.next());
        let next = catch_unwind(AssertUnwindSafe(next));
        let Some(batch) = next.map_err(|_| self.file.unreadable("it is damaged"))? else {
            self.groups.pop_front();
            (self.split.start, self.split.rows_taken) = (offset + 1, 0);
            return Ok(Progress::More);
        };
        self.batches = Some(batches);

        let batch = batch.map_err(|error| self.file.unreadable(error))?;
        self.drop_aliased_partitions(&batch);
        let (rows, taken) = (batch.num_rows(), batch.num_rows().min(limit));
        self.left_over = (taken < rows).then(|| batch.slice(taken, rows - taken));
        let column = &rows_of(&batch, &self.partitions);
        for row in (0..taken).map(|row| Value { column, row }) {
            self.split.rows_taken += 1;
            take(T::deserialize(row).map_err(|error| {
                let number = rows_before.saturating_add(self.split.rows_taken);
                let origin = format_args!("row {number} of {}", self.split.path);
                Undecodable::new(origin, &error, row.to_string().as_bytes())
            }))?;
        }
        Ok(Progress::More)
    }

    fn remainder(&self) -> FileSplit {
        self.split.clone()
    }
}
