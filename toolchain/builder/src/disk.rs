//! Finds out whether a build failed for lack of disk space.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::cache::Cache;

/// A disk with less than this counts as full. It is not zero, because a compiler that fails removes
/// its unfinished files, which frees some space.
const LEAST_FREE_BYTES: u64 = 16 << 20;

/// The free bytes on the disk that holds `folder`, if they may be too few for a compiler. The
/// folder need not exist.
pub fn shortage(folder: &Path) -> Option<u64> {
    let existing = folder.ancestors().find(|folder| folder.exists())?;
    let name = CString::new(existing.as_os_str().as_encoded_bytes()).ok()?;
    let mut stats = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: `name` ends in a NUL, and `statvfs` has filled `stats` if it returns 0.
    let stats = unsafe {
        (libc::statvfs(name.as_ptr(), stats.as_mut_ptr()) == 0).then(|| stats.assume_init())?
    };
    // Some file systems report no totals, and then their zeros mean nothing.
    let has_no_inodes = stats.f_files > 0 && stats.f_favail < 16;
    let free = if has_no_inodes { 0 } else { stats.f_bavail.saturating_mul(stats.f_frsize) };
    (stats.f_blocks > 0 && free < LEAST_FREE_BYTES).then_some(free)
}

/// Adds to `error` that a folder which builds write to is full, if one is. A compiler that cannot
/// write often dies from a signal, with no message of its own.
pub fn explain(error: Error, target_dir: Option<&Path>) -> Error {
    if !matches!(error, Error::Compile { .. } | Error::Io { .. }) {
        return error;
    }
    let folders = [
        (Some(std::env::temp_dir()), "TMPDIR"),
        (Cache::locate().ok().map(|cache| cache.root().into()), "FERROKERN_CACHE_DIR"),
        (target_dir.map(PathBuf::from), "the builder's `target_dir`"),
    ];
    folders.into_iter().fold(error, |error, (folder, setting)| {
        match folder.and_then(|folder| Some((shortage(&folder)?, folder))) {
            Some((free, folder)) => Error::NoSpace { folder, free, setting, cause: error.into() },
            None => error,
        }
    })
}
