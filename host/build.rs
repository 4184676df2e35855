//! Embeds the SDK's source, so that an installed binary can start a plugin with nothing else at hand.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let sdk = Path::new("../sdk").canonicalize()?;
    println!("cargo::rerun-if-changed=../sdk");
    let (mut folders, mut entries) = (vec![sdk.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.is_dir() && !path.ends_with("target") {
                folders.push(path);
            } else if path
                .extension()
                .is_some_and(|extension| ["rs", "toml", "wit"].iter().any(|known| extension == *known))
            {
                entries.push(format!(
                    "({:?}, {:?})",
                    path.strip_prefix(&sdk).unwrap_or(&path),
                    fs::read_to_string(&path)?
                ));
            }
        }
    }
    entries.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join("sdk.rs"), format!("&[{}]", entries.join(",\n")))
}
