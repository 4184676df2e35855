//! Notes in a built plugin which source it is of. Times of files would not do, since copies and checkouts change them.

use std::fs;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3Default;

use super::FOLDER;
use crate::model::{Error, IoContext, Result};

/// How the last section of a built plugin starts: custom, 34 bytes long, and its name. 16 bytes of hash follow.
const SECTION: &[u8] = b"\x00\x22\x11afterimage-source";

/// The code, and the hash of its source if it has one.
pub(super) fn split(plugin: &[u8]) -> (&[u8], Option<&[u8; 16]>) {
    let noted = plugin.split_last_chunk().and_then(|(rest, hash)| Some((rest.strip_suffix(SECTION)?, Some(hash))));
    noted.unwrap_or((plugin, None))
}

/// The section to append to the code that a crate has given.
pub(super) fn section(folder: &Path) -> Result<Vec<u8>> {
    let mut hasher = Xxh3Default::new();
    for file in sources(folder)? {
        let (name, content) =
            (file.strip_prefix(folder).unwrap_or(&file).to_string_lossy(), fs::read(&file).doing("read", &file)?);
        hasher.update(format!("{} {}\n", name.replace(std::path::MAIN_SEPARATOR, "/"), content.len()).as_bytes());
        hasher.update(&content);
    }
    Ok([SECTION, &hasher.digest128().to_le_bytes()].concat())
}

fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut folders, mut files) = (vec![folder.to_owned()], Vec::new());
    while let Some(within) = folders.pop() {
        // Links are followed, as the compiler follows them, but not in a circle.
        let real = within.canonicalize().doing("list", &within)?;
        let mut above = within.ancestors().skip(1).take_while(|above| above.starts_with(folder));
        if above.any(|above| above.canonicalize().is_ok_and(|above| above == real)) {
            continue;
        }
        for entry in within.read_dir().doing("list", &within)?.flatten() {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if name.starts_with('.') || name.ends_with('~') || (within == folder && name == "target") {
                continue;
            }
            if path.is_dir() {
                folders.push(path);
            } else if path.is_file() {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Fails unless a plugin has been built from its crate as that is now. Of one that was built otherwise, only times tell.
pub fn require_fresh(root: &Path, name: &str) -> Result<()> {
    let (folder, path) = (root.join(FOLDER).join(name), root.join(FOLDER).join(format!("{name}.wasm")));
    let changed = |path: &PathBuf| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let fault = match fs::read(&path) {
        Err(_) => "is not built",
        Ok(plugin) if plugin.ends_with(&section(&folder)?) => return Ok(()),
        Ok(plugin)
            if split(&plugin).1.is_none() && sources(&folder)?.iter().all(|file| changed(file) <= changed(&path)) =>
        {
            return Ok(());
        }
        Ok(_) => "is older than its source",
    };
    Err(Error::invalid(format!("the plugin `{name}` {fault}")).help("run `afterimage plugin build`"))
}
