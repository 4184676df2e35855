//! Releases: the files that define a project, with a manifest of their hashes.

mod effects;
mod install;
mod package;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use effects::{Effect, effects};
pub use install::{Change, Installation, reading};

use crate::model::{Error, IoContext, Place, Result, sha256, text};
use crate::project::{MAIN_FILE, Project};
use crate::sandbox;

const MANIFEST: &str = "release.json";
const FORMAT: u32 = 1;

/// Files by their paths from the project's folder.
pub struct Release {
    pub files: BTreeMap<String, Vec<u8>>,
    pub manifest: Manifest,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    /// The version that made it.
    afterimage: String,
    /// A hash of `files`.
    pub release: String,
    /// The SHA-256 of each.
    pub files: BTreeMap<String, String>,
}

/// The files that say what a project does.
fn defining(root: &Path, project: Option<&Project>) -> BTreeSet<String> {
    let plugins = sandbox::built(root).into_iter().map(|name| format!("{}/{name}.wasm", sandbox::FOLDER));
    project.iter().flat_map(|project| project.files.clone()).chain(plugins).collect()
}

impl Release {
    pub fn of(project: &Project) -> Result<Self> {
        let help = "a release has only files within the project's folder, and those of objects end in .toml";
        if let Some(pattern) = project.includes.iter().find(|pattern| Path::new(pattern).has_root()) {
            let error = Error::invalid(format!("`include` has the absolute path {}", text::quoted(pattern)));
            return Err(error.at(&Place::file(MAIN_FILE)).help("write it from the project's folder"));
        }
        let read = |path: String| {
            package::require_inside(&path).map_err(|error| error.help(help))?;
            std::fs::read(project.root.join(&path)).doing("read", Path::new(&path)).map(|bytes| (path, bytes))
        };
        Ok(Self::new(defining(&project.root, Some(project)).into_iter().map(read).collect::<Result<_>>()?))
    }

    fn new(files: BTreeMap<String, Vec<u8>>) -> Self {
        let hashes: BTreeMap<String, String> =
            files.iter().map(|(path, bytes)| (path.clone(), sha256(bytes))).collect();
        let (afterimage, release) = (env!("CARGO_PKG_VERSION").into(), hash_of(&hashes));
        Self { files, manifest: Manifest { format: FORMAT, afterimage, release, files: hashes } }
    }
}

/// That of a listing as `sha256sum` writes it.
fn hash_of(hashes: &BTreeMap<String, String>) -> String {
    sha256(hashes.iter().map(|(path, hash)| format!("{hash}  {path}\n")).collect::<String>().as_bytes())
}

impl Manifest {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let unreadable = |cause| Error::invalid(format!("{MANIFEST} cannot be read: {cause}"));
        match serde_json::from_slice::<serde_json::Value>(bytes).map_err(unreadable)? {
            json if json["format"].as_u64().is_some_and(|format| format != u64::from(FORMAT)) => Err(Error::invalid(
                format!("the release has format {}, and this Afterimage reads format {FORMAT}", json["format"]),
            )),
            json => serde_json::from_value(json).map_err(unreadable),
        }
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        serde_json::to_string_pretty(self).map(|text| (text + "\n").into()).map_err(Error::bug)
    }

    /// That of the release that has been deployed into a folder, if one has.
    fn installed(root: &Path) -> Result<Option<Self>> {
        let path = root.join(MANIFEST);
        let read = || {
            Self::parse(&std::fs::read(&path).doing("read", &path)?).map_err(|error| {
                error.at(&Place::file(MANIFEST)).help("`deploy` writes this file; deploy again, or move it away")
            })
        };
        path.exists().then(read).transpose()
    }
}

/// The release that a project is, with `+changed` if its files are no longer those; and which of them differ.
pub fn running(project: &Project) -> Result<Option<(String, Vec<String>)>> {
    let Some(Manifest { release, files, .. }) = Manifest::installed(&project.root)? else { return Ok(None) };
    let mut paths = defining(&project.root, Some(project));
    paths.extend(files.keys().cloned());
    paths.retain(|path| {
        files
            .get(path)
            .is_none_or(|hash| std::fs::read(project.root.join(path)).map_or(true, |bytes| sha256(&bytes) != *hash))
    });
    if release != hash_of(&files) {
        paths.insert(MANIFEST.into());
    }
    Ok(Some((release + if paths.is_empty() { "" } else { "+changed" }, paths.into_iter().collect())))
}
