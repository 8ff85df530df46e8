//! The folder that keeps what is built once per machine.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::At;
use crate::{Error, Result};

/// Relative paths and their contents.
pub type Files = [(&'static str, &'static str)];

/// The most bytes in each folder of things that can be made again.
const BOUND: u64 = 256 << 20;

pub struct Cache(PathBuf);

impl Cache {
    /// `FERROKERN_CACHE_DIR`, or `ferrokern` in the user's cache folder.
    pub fn locate() -> Result<Self> {
        let folder = |name| std::env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
        let root = folder("FERROKERN_CACHE_DIR")
            .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("ferrokern")))
            .or_else(|| Some(std::env::home_dir()?.join(".cache/ferrokern")))
            .ok_or(Error::NoCache)?;
        Ok(Self(std::path::absolute(&root).at(&root)?))
    }

    /// The folder `name`, which `fill` makes if it is not there.
    ///
    /// It appears by a rename, so it is whole or absent even if a build is killed. The lock only
    /// saves work when several processes start together.
    pub fn entry(&self, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let shelf = self.0.join("toolchain");
        let entry = shelf.join(name);
        if entry.is_dir() {
            return Ok(entry);
        }
        fs::create_dir_all(&shelf).at(&shelf)?;
        let _lock = lock(&shelf.join(format!("{name}.lock")))?;
        if !entry.is_dir() {
            let draft = tempfile::Builder::new().prefix("draft-").tempdir_in(&shelf).at(&shelf)?;
            fill(draft.path())?;
            fs::rename(draft.path(), &entry).at(&entry)?;
        }
        Ok(entry)
    }

    /// The folder `name`, for files that can be made again. Those that were used longest ago are
    /// removed first, to keep it under [`BOUND`].
    pub fn bounded(&self, name: &str) -> Result<PathBuf> {
        let folder = self.0.join(name);
        fs::create_dir_all(&folder).at(&folder)?;
        let files = fs::read_dir(&folder).at(&folder)?.flatten().filter_map(|file| {
            let data = file.metadata().ok()?;
            Some((data.modified().ok()?, data.len(), file.path()))
        });
        let mut files: Vec<_> = files.collect();
        files.sort();
        let mut kept = 0;
        for (_, size, path) in files.into_iter().rev() {
            kept += size;
            if kept > BOUND {
                // Another process may have been faster.
                let _ = fs::remove_file(path);
            }
        }
        Ok(folder)
    }

    /// A folder that holds `files`, named after their contents.
    pub fn unpacked(&self, name: &str, files: &Files) -> Result<PathBuf> {
        self.entry(&format!("{name}-{}", digest_of(files)), |folder| unpack(files, folder))
    }
}

/// Waits until no other process holds the file, and holds it until the result is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let file = File::create(path).at(path)?;
    file.lock().at(path)?;
    Ok(file)
}

pub fn unpack(files: &Files, folder: &Path) -> Result<()> {
    files.iter().try_for_each(|(name, contents)| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder)).at(&path)?;
        fs::write(&path, contents).at(&path)
    })
}

pub fn digest_of(files: &Files) -> String {
    digest(files.iter().flat_map(|(name, contents)| [name, contents]))
}

/// A short name that changes whenever one of `parts` does.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}
