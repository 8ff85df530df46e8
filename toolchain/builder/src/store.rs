//! The cache of all that is made from kernels: descriptions, PTX modules and shared libraries.
//!
//! An entry is one file, named after its key: a line with a checksum, and then the value. It appears
//! by a rename, so processes need no lock, and a damaged one is a miss.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use crate::cache::{Cache, digest};

const FOLDER: &str = "kernels";

/// The built-in kernels take 50 MB, and a file of generic kernels can take 20 MB with its libraries.
const MOST_BYTES: u64 = 1 << 30;

/// Room for the line with an entry's checksum.
const CHECKSUM_BYTES: u64 = 64;

pub fn get(cache: &Cache, key: &str) -> Option<Vec<u8>> {
    let path = cache.path(FOLDER).join(key);
    let entry = fs::read(&path).ok()?;
    let (_, value) =
        split_line(&entry).filter(|(checksum, value)| *checksum == digest([value]).as_bytes())?;
    // The entries that were used longest ago are evicted first. A read-only cache still serves.
    let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
    Some(value.into())
}

/// Stores each value under its key. The values are good even if they cannot be stored, so a failure
/// here is no error. Making room lists the whole folder, which is why entries come in batches.
pub fn put(cache: &Cache, entries: &[(&str, &[u8])]) {
    let bytes = entries.iter().map(|(_, value)| value.len() as u64 + CHECKSUM_BYTES).sum();
    if let Ok(folder) = cache.bounded(FOLDER, MOST_BYTES, bytes) {
        let _ = entries.iter().try_for_each(|(key, value)| write(&folder, key, value));
    }
}

fn write(folder: &Path, key: &str, value: &[u8]) -> io::Result<()> {
    // The usual permissions, so that the cache can be handed to another user.
    let permissions = Permissions::from_mode(0o666);
    let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    writeln!(draft, "{}", digest([value]))?;
    draft.write_all(value)?;
    draft.persist(folder.join(key))?;
    Ok(())
}

/// The first line without its end, and all that follows it.
pub fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    bytes.iter().position(|&byte| byte == b'\n').map(|end| (&bytes[..end], &bytes[end + 1..]))
}
