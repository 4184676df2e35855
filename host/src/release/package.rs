//! A release as one ZIP file, whose bytes depend on nothing but its files.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipArchive, ZipWriter};

use super::{MANIFEST, Manifest, Release};
use crate::model::{Error, IoContext, Place, Result, sha256, text};
use crate::project::MAIN_FILE;

const MAX_BYTES: u64 = 512 << 20;
/// The archive's comment, and so the end of the file, is the SHA-256 of all before it.
const SEAL: usize = 64;

/// Refuses a path that would leave the project, or touch anything but its definition.
pub fn require_inside(path: &str) -> Result<()> {
    let is_plain = |part: &str| {
        !part.is_empty() && !part.starts_with('.') && !part.contains(['\\', ':']) && !part.contains(char::is_control)
    };
    if !path.split('/').all(is_plain) {
        return Err(Error::invalid(format!("the path {} leaves the project, or is hidden", text::quoted(path))));
    }
    match path.split('/').collect::<Vec<_>>()[..] {
        ["customizing", name] if name.ends_with(".csv") => Ok(()),
        ["plugins", name] if name.ends_with(".wasm") => Ok(()),
        [first, ..] if path.ends_with(".toml") && !first.eq_ignore_ascii_case("warehouse") => Ok(()),
        _ => Err(Error::invalid(format!("{} is no file of objects, customizing or a plugin", text::quoted(path)))),
    }
}

impl Release {
    pub fn pack(&self) -> Result<Vec<u8>> {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::DEFAULT);
        let (mut archive, manifest) = (ZipWriter::new(Cursor::new(Vec::new())), self.manifest.bytes()?);
        for (path, bytes) in
            [(MANIFEST, &manifest)].into_iter().chain(self.files.iter().map(|(path, bytes)| (path.as_str(), bytes)))
        {
            archive.start_file(path, options.system(System::Unix).unix_permissions(0o644)).map_err(Error::bug)?;
            archive.write_all(bytes).map_err(Error::bug)?;
        }
        archive.set_comment("0".repeat(SEAL)).map_err(Error::bug)?;
        let mut bytes = archive.finish().map_err(Error::bug)?.into_inner();
        if bytes.len() as u64 > MAX_BYTES {
            return Err(too_large());
        }
        bytes.truncate(bytes.len() - SEAL);
        bytes.extend(sha256(&bytes).into_bytes());
        Ok(bytes)
    }

    /// Refuses a path at which writing a package would destroy a file of another kind.
    pub fn require_room(path: &Path) -> Result<()> {
        let mut start = Vec::new();
        let is_read =
            path.is_file() && std::fs::File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok();
        // The name of a ZIP file's first entry starts at byte 30.
        let is_package = start.get(30..).is_some_and(|name| name.starts_with(MANIFEST.as_bytes()));
        if !path.exists() || (is_read && (start.is_empty() || is_package)) {
            return Ok(());
        }
        Err(Error::invalid(format!("{} is there already, and is no package", path.display())).help("name another file"))
    }

    pub fn unpack(path: &Path) -> Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            std::fs::File::open(path)
                .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
                .doing("read", path)?;
            if bytes.len() as u64 > MAX_BYTES { Err(too_large()) } else { Self::verified(&bytes) }
        };
        read().map_err(|error| {
            let refusal = Error::invalid(format!("the package is refused: {}", error.message))
                .at(&Place::file(path.display().to_string()));
            refusal.help("deploy it as `afterimage release` wrote it")
        })
    }

    fn verified(bytes: &[u8]) -> Result<Self> {
        let malformed =
            |cause: &dyn std::fmt::Display| Error::invalid(format!("it is cut off, damaged or no package ({cause})"));
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|cause| malformed(&cause))?;
        let (mut files, mut room) = (BTreeMap::new(), MAX_BYTES);
        for at in 0..archive.len() {
            let mut entry = archive.by_index(at).map_err(|cause| malformed(&cause))?;
            let (path, mut content) = (String::from_utf8_lossy(entry.name_raw()).into_owned(), Vec::new());
            if path != MANIFEST {
                require_inside(&path)?;
            }
            let size = entry
                .by_ref()
                .take(room + 1)
                .read_to_end(&mut content)
                .map_err(|_| Error::invalid(format!("{path} has been changed")))?;
            room = room.checked_sub(size as u64).ok_or_else(too_large)?;
            files.insert(path, content);
        }
        let manifest =
            Manifest::parse(&files.remove(MANIFEST).ok_or_else(|| Error::invalid(format!("it has no {MANIFEST}")))?)?;
        let release = Self::new(files);
        let (listed, there) = (&manifest.files, &release.manifest.files);
        if let Some(path) = listed.keys().chain(there.keys()).find(|path| listed.get(*path) != there.get(*path)) {
            return Err(Error::invalid(format!("{} has been changed, added or removed", text::printable(path))));
        }
        let (sealed, seal) = bytes.split_at(bytes.len().saturating_sub(SEAL));
        if manifest.release != release.manifest.release
            || sha256(sealed).as_bytes() != seal
            || !there.contains_key(MAIN_FILE)
        {
            return Err(Error::invalid("it has been changed since it was released"));
        }
        Ok(Self { manifest, ..release })
    }
}

fn too_large() -> Error {
    Error::invalid("the release is larger than 512 MiB, which is the limit")
}
