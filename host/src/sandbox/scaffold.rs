//! Writes a new plugin, and the copy of the SDK that it builds against.

use std::fs;
use std::path::Path;

use super::FOLDER;
use crate::model::{Error, IoContext, Result};

/// The SDK's files, each with its path.
const SDK: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const SDK_FOLDER: &str = ".sdk";

/// Creates `plugins/NAME/`, with one routine and its test.
pub fn scaffold(root: &Path, name: &str) -> Result<()> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name
            .chars()
            .all(|character| character.is_ascii_lowercase() || character.is_ascii_digit() || character == '_');
    if !is_plain {
        return Err(Error::invalid(format!("`{name}` cannot be the name of a plugin"))
            .help("use small letters, digits and underscores"));
    }
    let folder = root.join(FOLDER).join(name);
    if folder.exists() {
        return Err(Error::invalid(format!("{FOLDER}/{name} is already there")));
    }
    write(&folder.join("Cargo.toml"), &include_str!("template/manifest.toml").replace("PLUGIN", name))?;
    write(&folder.join("src/lib.rs"), &include_str!("template/lib.rs").replace("PLUGIN", name))?;
    write(&folder.join(".gitignore"), "/target\n")?;
    refresh_sdk(root, &folder)
}

/// Brings the project's copy of the SDK up to this version, if the crate in `folder` uses it.
pub(super) fn refresh_sdk(root: &Path, folder: &Path) -> Result<()> {
    let manifest = folder.join("Cargo.toml");
    if !fs::read_to_string(&manifest).doing("read", &manifest)?.contains(&format!("../{SDK_FOLDER}")) {
        return Ok(());
    }
    SDK.iter().try_for_each(|(path, text)| write(&root.join(FOLDER).join(SDK_FOLDER).join(path), text))
}

/// Leaves a file that is already right untouched, so that cargo does not build it again.
fn write(path: &Path, text: &str) -> Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text)).doing("write", path)
}
