//! Writes results into files, which appear whole or not at all.

use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::formats::{Export, Exported};
use crate::model::{Error, IoContext, Result, stop};
use crate::sql::Answer;

/// The format goes by the file's extension.
pub fn to_file(answer: Answer, path: &Path, verbatim: bool) -> Result<Exported> {
    let (format, schema) = (Export::of(path)?, answer.schema());
    // A query can compute for long before its first batch, so it runs where it can be left behind.
    let (sender, receiver) = mpsc::sync_channel(1);
    let query = std::thread::spawn(move || answer.into_iter().try_for_each(|batch| sender.send(batch).ok()));
    let mut query = Some(query);
    let batches = std::iter::from_fn(|| {
        loop {
            return match (stop::check(), receiver.recv_timeout(Duration::from_millis(50))) {
                (Err(error), _) => Some(Err(error)),
                (_, Ok(batch)) => Some(batch.map_err(Error::from)),
                (_, Err(RecvTimeoutError::Timeout)) => continue,
                (_, Err(RecvTimeoutError::Disconnected)) => {
                    query.take()?.join().err().map(|_| Err(Error::bug("a query broke off")))
                }
            };
        }
    });
    replace(path, |write| format.write(schema, batches, verbatim, &mut |bytes| write(bytes).map(|()| true)))
}

/// `fill` gets a function that appends to the new file.
pub fn replace<T>(path: &Path, fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<T>) -> Result<T> {
    let folder = crate::warehouse::parent(path);
    std::fs::create_dir_all(folder).doing("create", folder)?;
    // Hidden, so that no pattern takes it for a delivery, and with the permissions of any other new file.
    let file = tempfile::Builder::new().prefix(".export-").make_in(folder, |path| std::fs::File::create_new(path));
    let mut file = file.doing("write in", folder)?;
    let made = fill(&mut |bytes| file.write_all(bytes).doing("write", path))?;
    file.as_file().sync_all().doing("write", path)?;
    file.persist(path).doing("write", path)?;
    Ok(made)
}
