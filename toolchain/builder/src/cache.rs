//! The cache's folder: where it is, the tools that are built into it once, and its size limit.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::At;
use crate::{Error, Result, process};

#[derive(Debug)]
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
    /// It appears by a rename, so it is whole or absent even if a build is killed. Of several
    /// processes that start together, one fills it.
    pub fn entry(&self, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let tools = self.0.join("toolchain");
        let entry = tools.join(name);
        if entry.is_dir() {
            return Ok(entry);
        }
        fs::create_dir_all(&tools).at(&tools)?;
        let _lock = lock(&tools.join(format!("{name}.lock")))?;
        if !entry.is_dir() {
            // Whoever holds the lock owns the draft, so one that a killed build left can go.
            let draft = tools.join(format!("{name}.draft"));
            let _ = fs::remove_dir_all(&draft);
            let outcome = fs::create_dir(&draft).at(&draft).and_then(|()| fill(&draft));
            outcome
                .and_then(|()| fs::rename(&draft, &entry).at(&entry))
                .inspect_err(|_| drop(fs::remove_dir_all(&draft)))?;
        }
        Ok(entry)
    }

    /// The folder `name`, for files that can be made again. It evicts the least recently used ones,
    /// so that the folder stays under `limit` bytes when `coming` more are added.
    pub fn bounded(&self, name: &str, limit: u64, coming: u64) -> Result<PathBuf> {
        let folder = self.folder(name)?;
        let files = fs::read_dir(&folder).at(&folder)?.flatten().filter_map(|file| {
            let data = file.metadata().ok()?;
            Some((data.modified().ok()?, data.len(), file.path()))
        });
        let mut files: Vec<_> = files.collect();
        files.sort();
        let mut kept = coming;
        for (_, size, path) in files.into_iter().rev() {
            kept += size;
            if kept > limit {
                // Another process may have been faster.
                let _ = fs::remove_file(path);
            }
        }
        Ok(folder)
    }

    /// Where the folder `name` is, or would be.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The folder `name`, which is made if it is not there.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.path(name);
        fs::create_dir_all(&folder).at(&folder).map(|()| folder)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn has_entry(&self, name: &str) -> bool {
        self.path("toolchain").join(name).is_dir()
    }

    /// Whether `path` is in one of the entries.
    pub fn holds_tool(&self, path: &Path) -> bool {
        let tools = self.path("toolchain");
        path.starts_with(&tools)
            || fs::canonicalize(tools).is_ok_and(|tools| path.starts_with(tools))
    }
}

/// An exclusive lock on a file, which is released on drop.
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing it is not enough: a child that was forked meanwhile has the file open too.
        let _ = self.0.unlock();
    }
}

/// Waits until no other process has locked the file at `path`, and locks it.
pub fn lock(path: &Path) -> Result<Lock> {
    let file = File::create(path).at(path)?;
    process::wait_until(|| match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        outcome => outcome.map(Some).map_err(std::io::Error::from).at(path),
    })?;
    Ok(Lock(file))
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
