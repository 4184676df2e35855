//! Writes a request's data file and its index. Threads encode row groups; one at a time appends them.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::{concat, take_arrays};
use arrow::datatypes::{Schema, SchemaRef};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;

use super::data_file::{DATA, DataFile, Facts, INDEX};
use super::disk::{self, Output};
use super::encoding;
use super::index::{self, Index};
use crate::model::fingerprint::{Content, Key};
use crate::model::{Error, Field, IoContext, Result, Table};

/// Fewer rows than this wait for others instead of making a row group of their own.
const GROUP_ROWS: usize = 8192;

/// Where a new file goes.
pub struct Target {
    pub(super) folder: PathBuf,
    pub(super) name: String,
    pub(super) durable: bool,
}

/// Rows to store: a column for each field of the file, and their fingerprints.
pub struct Rows {
    pub columns: Vec<ArrayRef>,
    pub keys: Vec<Key>,
    pub contents: Vec<Content>,
}

impl Rows {
    /// `columns` has one column for each field of `table`.
    pub fn of(table: &Table, columns: Vec<ArrayRef>, rows: usize) -> Self {
        Self { keys: table.keys(&columns, rows), contents: table.contents(&columns, rows), columns }
    }

    /// Keeps the rows at the given rising positions.
    pub fn only(self, rows: Vec<u32>) -> Result<Self> {
        if rows.len() == self.keys.len() {
            return Ok(self);
        }
        let (keys, contents) = rows.iter().map(|&row| (self.keys[row as usize], self.contents[row as usize])).unzip();
        Ok(Self { columns: take_arrays(&self.columns, &UInt32Array::from(rows), None)?, keys, contents })
    }
}

/// Turns rows into row groups, on any thread.
pub struct Encoder {
    fields: Vec<Field>,
    schema: SchemaRef,
    /// Settled by the first rows.
    factory: OnceLock<ArrowRowGroupWriterFactory>,
}

/// Rows on their way into a file.
#[derive(Default)]
pub struct Chunk {
    rows: usize,
    loose: Vec<Rows>,
    open: Vec<ArrowColumnWriter>,
    closed: Vec<ArrowColumnChunk>,
    entries: Vec<u8>,
    filled: Vec<bool>,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.rows
    }
}

impl Encoder {
    /// A sealed chunk of just these rows.
    pub fn chunk(&self, rows: Rows) -> Result<Chunk> {
        let mut chunk = Chunk::default();
        self.push(&mut chunk, rows)?;
        self.seal(&mut chunk)?;
        Ok(chunk)
    }

    pub fn push(&self, chunk: &mut Chunk, rows: Rows) -> Result<()> {
        if !rows.keys.is_empty() {
            chunk.rows += rows.keys.len();
            chunk.loose.push(rows);
        }
        if chunk.rows >= GROUP_ROWS { self.encode(chunk).map_err(Error::bug) } else { Ok(()) }
    }

    /// Does the rest of the work on a chunk that takes no more rows.
    pub fn seal(&self, chunk: &mut Chunk) -> Result<()> {
        let closed = chunk.open.drain(..).map(ArrowColumnWriter::close).collect::<Result<Vec<_>, _>>();
        chunk.closed.extend(closed.map_err(Error::bug)?);
        Ok(())
    }

    fn encode(&self, chunk: &mut Chunk) -> Result<(), ParquetError> {
        let factory = match self.factory.get() {
            _ if chunk.loose.is_empty() => return Ok(()),
            Some(factory) => factory,
            None => {
                let sample = |at: usize| concat(&chunk.loose.iter().map(|rows| &*rows.columns[at]).collect::<Vec<_>>());
                let sample = (0..self.fields.len()).map(sample).collect::<Result<Vec<_>, _>>().unwrap_or_default();
                let (_, factory) = encoding::writer(std::io::sink(), &self.fields, &sample)?;
                self.factory.get_or_init(|| factory)
            }
        };
        for rows in chunk.loose.drain(..) {
            if chunk.open.is_empty() {
                // The row group's number matters only for encryption.
                chunk.open = factory.create_column_writers(0)?;
                chunk.filled = vec![false; chunk.open.len()];
            }
            index::append_entries(&mut chunk.entries, &rows.keys, &rows.contents);
            for (at, (field, column)) in self.schema.fields().iter().zip(&rows.columns).enumerate() {
                chunk.filled[at] |= column.null_count() < column.len();
                compute_leaves(field, column)?.iter().try_for_each(|leaf| chunk.open[at].write(leaf))?;
            }
        }
        Ok(())
    }
}

/// A file that is complete on disk, but that no commit names yet.
pub struct NewFile {
    pub data: Arc<DataFile>,
    /// The rows whose key comes again later in the file, in order.
    pub repeated: Vec<u32>,
}

pub struct FileWriter {
    target: Target,
    encoder: Arc<Encoder>,
    data: SerializedFileWriter<BufWriter<Output>>,
    index: Output,
    waiting: Chunk,
    rows: u32,
    filled: Vec<bool>,
}

impl FileWriter {
    pub fn create(target: Target, fields: &[Field]) -> Result<Self> {
        disk::create_folder(&target.folder)?;
        let schema = Arc::new(Schema::new(fields.iter().map(Field::arrow).collect::<Vec<_>>()));
        let output = BufWriter::with_capacity(1 << 20, Output::create(&target.path(DATA), target.durable)?);
        let (data, _) = encoding::writer(output, fields, &[]).map_err(Error::bug)?;
        let (index, encoder) = (
            Output::create(&target.path(INDEX), target.durable)?,
            Arc::new(Encoder { fields: fields.to_vec(), schema, factory: OnceLock::new() }),
        );
        Ok(Self { target, encoder, data, index, waiting: Chunk::default(), rows: 0, filled: vec![false; fields.len()] })
    }

    pub fn encoder(&self) -> Arc<Encoder> {
        Arc::clone(&self.encoder)
    }

    /// Returns the position that the chunk's first row gets.
    pub fn append(&mut self, chunk: Chunk) -> Result<u32> {
        let first = self.rows;
        let total =
            u32::try_from(chunk.rows).ok().and_then(|rows| first.checked_add(rows)).filter(|&total| total < 1 << 31);
        self.rows = total.ok_or_else(|| Error::failed("one request can write 2,147,483,647 rows at most"))?;
        if chunk.rows < GROUP_ROWS {
            chunk.loose.into_iter().try_for_each(|rows| self.encoder.push(&mut self.waiting, rows))?;
            if self.waiting.rows >= 4 * GROUP_ROWS {
                self.write_waiting()?;
            }
        } else {
            self.write_waiting()?;
            self.write(chunk)?;
        }
        Ok(first)
    }

    fn write_waiting(&mut self) -> Result<()> {
        let mut waiting = std::mem::take(&mut self.waiting);
        self.encoder.encode(&mut waiting).map_err(Error::bug)?;
        if waiting.rows == 0 { Ok(()) } else { self.write(waiting) }
    }

    fn write(&mut self, mut chunk: Chunk) -> Result<()> {
        self.encoder.seal(&mut chunk)?;
        self.filled.iter_mut().zip(chunk.filled).for_each(|(filled, more)| *filled |= more);
        let group = self.data.next_row_group().and_then(|mut group| {
            chunk.closed.into_iter().try_for_each(|column| column.append_to_row_group(&mut group))?;
            group.close()
        });
        group.map_err(cause).doing("write", &self.target.path(DATA))?;
        self.index.write_all(&chunk.entries).doing("write", &self.target.path(INDEX))
    }

    /// Completes and syncs both files, or removes them if there are no rows.
    pub fn finish(mut self, threads: usize) -> Result<Option<NewFile>> {
        self.write_waiting()?;
        let Self { target, encoder, data, mut index, rows, filled, .. } = self;
        let (data_path, index_path) = (target.path(DATA), target.path(INDEX));
        if rows == 0 {
            drop((data, index));
            return [data_path, index_path]
                .iter()
                .try_for_each(|path| fs::remove_file(path).doing("remove", path))
                .map(|()| None);
        }
        let data = data.into_inner().map_err(cause).doing("write", &data_path)?;
        let mut data = data.into_inner().doing("write", &data_path)?;
        data.start_sync().doing("sync", &data_path)?;

        let (slots, repeated) =
            Index::new(disk::map(&index_path, index::entries_size(rows))?, rows).build_slots(threads)?;
        let written = bytemuck::cast_slice(&slots).chunks(4 << 20).try_for_each(|bytes| index.write_all(bytes));
        let (_, index_checksum) = written.and_then(|()| index.close()).doing("write", &index_path)?;
        let (bytes, data_checksum) = data.close().doing("write", &data_path)?;
        if target.durable {
            disk::sync_folder(&target.folder)?;
        }
        let filled = encoder
            .schema
            .fields()
            .iter()
            .zip(filled)
            .filter(|(_, filled)| *filled)
            .map(|(field, _)| field.name().clone());
        let facts = Facts { rows, bytes, checksums: [data_checksum, index_checksum], filled: filled.collect() };
        Ok(Some(NewFile {
            data: Arc::new(DataFile::new(target.folder.join(&target.name), target.name, facts)),
            repeated,
        }))
    }
}

impl Target {
    fn path(&self, extension: &str) -> PathBuf {
        self.folder.join(&self.name).with_extension(extension)
    }
}

/// The operating system's own words, such as that the disk is full.
fn cause(error: ParquetError) -> String {
    match error {
        ParquetError::External(cause) => cause.to_string(),
        other => other.to_string(),
    }
}
