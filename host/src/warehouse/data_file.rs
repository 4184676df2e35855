//! Reads chosen rows and fields of a table's Parquet file.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::file::metadata::PageIndexPolicy;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::disk::{self, Pages};
use super::encoding::PAGE_ROWS;
use super::index::{self, Index};
use crate::model::{Error, Field, Result};

pub const DATA: &str = "parquet";
pub const INDEX: &str = "index";

/// What the catalog knows of a file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Facts {
    pub rows: u32,
    pub bytes: u64,
    /// XXH3 of the data file and of the index.
    pub checksums: [u64; 2],
    /// The columns that have any value.
    pub filled: Vec<String>,
}

/// A data file and its index, each opened when it is first needed.
pub struct DataFile {
    pub name: String,
    pub facts: Facts,
    stem: PathBuf,
    metadata: OnceLock<Result<ArrowReaderMetadata>>,
    index: OnceLock<Result<Index>>,
}

impl DataFile {
    pub(super) fn new(stem: PathBuf, name: String, facts: Facts) -> Self {
        Self { name, facts, stem, metadata: OnceLock::new(), index: OnceLock::new() }
    }

    /// The request that wrote it.
    pub fn request(&self) -> u64 {
        self.name.trim_end_matches(super::merge::MERGED).parse().unwrap_or(0)
    }

    pub fn all_rows(&self) -> RoaringBitmap {
        let mut rows = RoaringBitmap::new();
        rows.insert_range(0..self.facts.rows);
        rows
    }

    pub fn check_sums(&self) -> Result<()> {
        let mut files = [DATA, INDEX].into_iter().zip(self.facts.checksums);
        files.try_for_each(|(extension, checksum)| disk::check_sum(&self.stem.with_extension(extension), checksum))
    }

    pub(super) fn index(&self) -> Result<&Index> {
        let rows = self.facts.rows;
        let open = || Ok(Index::new(disk::map(&self.stem.with_extension(INDEX), index::size(rows))?, rows));
        self.index.get_or_init(open).as_ref().map_err(Error::clone)
    }

    /// The fingerprints of a row.
    pub fn entry(&self, position: u32) -> Result<(u128, u64)> {
        self.index()?.entry(position).ok_or_else(|| self.damaged(format!("it has no row {position}")))
    }

    /// The position of the last row with a key.
    pub fn find(&self, key: u128) -> Result<Option<u32>> {
        Ok(self.index()?.find(key).map(|(position, _)| position))
    }

    fn pages(&self) -> Result<Pages> {
        Pages::open(&self.stem.with_extension(DATA), self.facts.bytes)
    }

    fn metadata(&self) -> Result<&ArrowReaderMetadata> {
        let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Required);
        let load = || ArrowReaderMetadata::load(&self.pages()?, options).map_err(|cause| self.damaged(cause));
        self.metadata.get_or_init(load).as_ref().map_err(Error::clone)
    }

    pub(super) fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        disk::damaged(&self.stem.with_extension(DATA), cause)
    }

    /// Divides `rows` by row group.
    pub fn parts(self: &Arc<Self>, rows: &RoaringBitmap) -> Result<Vec<Part>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let (mut parts, mut start) = (Vec::new(), 0);
        for (group, metadata) in self.metadata()?.metadata().row_groups().iter().enumerate() {
            let range = start..start + metadata.num_rows() as u32;
            let mut wanted = RoaringBitmap::new();
            wanted.insert_range(range.clone());
            wanted &= rows;
            start = range.end;
            if !wanted.is_empty() {
                parts.push(Part { file: Arc::clone(self), rows: wanted, group, range });
            }
        }
        if start == self.facts.rows { Ok(parts) } else { Err(self.damaged("it has the wrong number of rows")) }
    }
}

/// Some rows of one row group: what one task reads.
pub struct Part {
    pub file: Arc<DataFile>,
    /// Positions in the file.
    pub rows: RoaringBitmap,
    group: usize,
    range: Range<u32>,
}

impl Part {
    /// All rows at once, as one column for each field.
    pub fn read(&self, fields: &[Field]) -> Result<Vec<ArrayRef>> {
        let batch = self.batches(fields, self.rows.len() as usize)?.next();
        batch.unwrap_or_else(|| Err(self.file.damaged("rows are missing")))
    }

    /// All rows of a text field as dictionary arrays, if that is how they are stored.
    pub fn read_dictionary(&self, field: &Field) -> Result<Option<Vec<ArrayRef>>> {
        let plain = self.file.metadata()?;
        let mut columns = plain.metadata().row_group(self.group).columns().iter();
        if !columns
            .any(|column| field.is_named(column.column_descr().name()) && column.dictionary_page_offset().is_some())
        {
            return Ok(None);
        }
        let kind = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
        let fields = plain.schema().fields().iter().map(|stored| match stored.as_ref().clone() {
            stored if field.is_named(stored.name()) => stored.with_data_type(kind.clone()),
            other => other,
        });
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
        let metadata = ArrowReaderMetadata::try_new(Arc::clone(plain.metadata()), options)
            .map_err(|cause| self.file.damaged(cause))?;
        // The reader grows its buffer page by page, which small batches spare it.
        let batches = self.batches_as(&metadata, std::slice::from_ref(field), 2 * PAGE_ROWS)?;
        Ok(Some(batches.collect::<Result<Vec<_>>>()?.concat()))
    }

    /// The rows in batches of `size`. A field that the file lacks is NULL.
    pub fn batches(
        &self,
        fields: &[Field],
        size: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<ArrayRef>>> + use<>> {
        self.batches_as(self.file.metadata()?, fields, size)
    }

    fn batches_as(
        &self,
        metadata: &ArrowReaderMetadata,
        fields: &[Field],
        size: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<ArrayRef>>> + use<>> {
        let names: Vec<String> = metadata.schema().fields().iter().map(|stored| stored.name().to_lowercase()).collect();
        let position = |field: &Field| {
            let name = field.name.to_lowercase();
            names.iter().position(|stored| *stored == name)
        };
        let positions: Vec<Option<usize>> = fields.iter().map(position).collect();
        let mut read: Vec<usize> = positions.iter().flatten().copied().collect();
        read.sort_unstable();
        read.dedup();

        let mut pages = self.file.pages()?;
        // With about a row on every page, one read of each column beats one of each page.
        if self.rows.len() as usize * PAGE_ROWS >= self.range.len() {
            let columns = read.iter().map(|&at| metadata.metadata().row_group(self.group).column(at).byte_range());
            pages.fetch(columns).map_err(|cause| self.file.damaged(cause))?;
        }
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(pages, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), read.iter().copied()))
            .with_row_groups(vec![self.group])
            .with_batch_size(size);
        if self.rows.len() < self.range.len() as u64 {
            let (mut rows, offset) = (self.rows.iter(), |position: u32| (position - self.range.start) as usize);
            let runs = std::iter::from_fn(|| rows.next_range()).map(|run| offset(*run.start())..offset(*run.end()) + 1);
            builder = builder.with_row_selection(RowSelection::from_consecutive_ranges(runs, self.range.len()));
        }
        let mut reader = builder.build().map_err(|cause| self.file.damaged(cause))?;

        let (file, fields, total) = (Arc::clone(&self.file), fields.to_vec(), self.rows.len() as usize);
        Ok((0..total).step_by(size).map(move |done| {
            let rows = size.min(total - done);
            let batch = reader.next().transpose().map_err(|cause| file.damaged(cause))?;
            let batch =
                batch.filter(|batch| batch.num_rows() == rows).ok_or_else(|| file.damaged("rows are missing"))?;
            let column = |(field, position): (&Field, &Option<usize>)| match position
                .and_then(|at| read.binary_search(&at).ok())
            {
                Some(at) if matches!(batch.column(at).data_type(), DataType::Dictionary(..)) => {
                    Ok(batch.column(at).clone())
                }
                Some(at) => Ok(cast(batch.column(at), &field.kind.arrow())?),
                None => Ok(new_null_array(&field.kind.arrow(), rows)),
            };
            fields.iter().zip(&positions).map(column).collect()
        }))
    }
}
