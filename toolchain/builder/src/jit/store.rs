//! The cache of compiled kernels.
//!
//! An entry is one file: a line with the checksum of the rest, a line of JSON that lists what was
//! read with the digest of each, and the code.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Sources;
use crate::cache::{Cache, digest};
use crate::inputs::{Input, Listing, Reader, Value, digest_of_value};

const FOLDER: &str = "kernels";

/// The folder that the sources were in, the paths that were missing, and the inputs.
type Header = (Option<String>, Vec<String>, Listing);

pub struct Store<'a> {
    cache: &'a Cache,
    key: String,
}

/// An entry that is whole, and whose inputs are unchanged.
pub struct Hit {
    pub code: Vec<u8>,
    pub inputs: Vec<(Input, Value)>,
    pub missing: Vec<PathBuf>,
    /// False if a build might yet read something else. Then the code serves only where there is no
    /// compiler to ask.
    pub is_certain: bool,
}

fn split_line(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    bytes.iter().position(|&byte| byte == b'\n').map(|end| (&bytes[..end], &bytes[end + 1..]))
}

impl<'a> Store<'a> {
    pub fn new(cache: &'a Cache, key: String) -> Self {
        Self { cache, key }
    }

    pub fn find(&self, sources: &Sources) -> Option<Hit> {
        let path = self.cache.path(FOLDER).join(&self.key);
        let entry = fs::read(&path).ok()?;
        let (_, rest) =
            split_line(&entry).filter(|(checksum, rest)| *checksum == digest([rest]).as_bytes())?;
        let (header, code) = split_line(rest)?;
        let (origin, missing, listing): Header = serde_json::from_slice(header).ok()?;
        let reader = Reader::new(sources.folder());
        let unchanged = |(name, then): (String, Option<String>)| {
            let input = Input::from_name(&name)?;
            let value = sources.value(&input).unwrap_or_else(|| reader.read(&input));
            (digest_of_value(&value) == then).then_some((input, value))
        };
        let inputs = listing.into_iter().map(unchanged).collect::<Option<Vec<_>>>()?;

        // A copy of a crate may name a file of the original by its absolute path.
        let is_copy = |origin: &&Path| sources.folder().is_some_and(|folder| folder != *origin);
        let original = Reader::new(origin.as_deref().map(Path::new).filter(is_copy));
        let original_has_changed = inputs.iter().any(|(input, value)| {
            input.path().is_some() && original.read(input).is_some_and(|now| Some(now) != *value)
        });
        // Entries that were used longest ago go first. A read-only cache still serves.
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(Hit {
            code: code.into(),
            inputs,
            is_certain: missing.is_empty() && !original_has_changed,
            missing: missing.into_iter().map(PathBuf::from).collect(),
        })
    }

    /// The code is good even if it cannot be kept, so a failure here is no error.
    pub fn keep(&self, sources: &Sources, missing: &[PathBuf], code: &[u8]) -> Option<()> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let header: Header = (
            sources.folder().filter(|_| sources.is_crate()).map(text),
            missing.iter().map(|path| text(path)).collect(),
            sources.listing(),
        );
        let rest = [&serde_json::to_vec(&header).ok()?, &b"\n"[..], code].concat();

        let folder = self.cache.bounded(FOLDER, rest.len() as u64 + 64).ok()?;
        // The usual permissions, so that the cache can be handed to another user.
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut draft =
            tempfile::Builder::new().permissions(permissions).tempfile_in(&folder).ok()?;
        draft.write_all(&[digest([&rest]).as_bytes(), b"\n", &rest].concat()).ok()?;
        draft.persist(folder.join(&self.key)).ok().map(drop)
    }
}
