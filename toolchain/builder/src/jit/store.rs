//! The cache of compiled kernels.
//!
//! An entry is one file: a line with the checksum of the rest, a line of JSON that lists the files
//! and environment variables that were read with the digest of each, and the code.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use super::Sources;
use crate::cache::{Cache, digest};
use crate::process;

const FOLDER: &str = "kernels";

/// Names with their digests: those of files, and those of variables.
type Listing = [Vec<(String, String)>; 2];

pub struct Store<'a> {
    cache: &'a Cache,
    key: String,
}

fn digest_of_variable(name: &str) -> String {
    digest(std::env::var_os(name).iter().map(|value| value.as_encoded_bytes()))
}

fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    bytes.iter().position(|&byte| byte == b'\n').map(|end| (&bytes[..end], &bytes[end + 1..]))
}

impl<'a> Store<'a> {
    pub fn new(cache: &'a Cache, key: String) -> Self {
        Self { cache, key }
    }

    /// The code, if the entry is whole and all that it read is unchanged. `sources` gains those files.
    pub fn find(&self, sources: &mut Sources) -> Option<Vec<u8>> {
        let path = self.cache.path(FOLDER).join(&self.key);
        let entry = fs::read(&path).ok()?;
        let (_, rest) =
            split_line(&entry).filter(|(checksum, rest)| *checksum == digest([rest]).as_bytes())?;
        let (listing, code) = split_line(rest)?;
        let [files, variables]: Listing = serde_json::from_slice(listing).ok()?;
        if variables.iter().any(|(name, then)| digest_of_variable(name) != *then) {
            return None;
        }
        let unchanged = |(name, then): (String, String)| {
            sources
                .contents(Path::new(&name))
                .filter(|text| digest([text]) == then)
                .map(|text| (name, text))
        };
        for (name, text) in files.into_iter().map(unchanged).collect::<Option<Vec<_>>>()? {
            sources.add(name.into(), text);
        }
        process::watch_variables(variables.iter().map(|(name, _)| name));
        // Entries that were used longest ago go first. A read-only cache still serves.
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(code.into())
    }

    /// The code is good even if it cannot be kept, so a failure here is no error.
    pub fn keep(&self, sources: &Sources, variables: &[String], code: &[u8]) -> Option<()> {
        let files = sources
            .files()
            .iter()
            .map(|(path, text)| (path.to_string_lossy().into(), digest([text])));
        let variables = variables.iter().map(|name| (name.clone(), digest_of_variable(name)));
        let listing: Listing = [files.collect(), variables.collect()];
        let rest = [&serde_json::to_vec(&listing).ok()?, &b"\n"[..], code].concat();

        let folder = self.cache.bounded(FOLDER, rest.len() as u64 + 64).ok()?;
        // The usual permissions, so that the cache can be handed to another user.
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut draft =
            tempfile::Builder::new().permissions(permissions).tempfile_in(&folder).ok()?;
        draft.write_all(&[digest([&rest]).as_bytes(), b"\n", &rest].concat()).ok()?;
        draft.persist(folder.join(&self.key)).ok().map(drop)
    }
}
