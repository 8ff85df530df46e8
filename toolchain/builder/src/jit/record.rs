//! A compilation's entry in the store, with the record of all that it read.
//!
//! The entry is a line of JSON that lists each input with its digest, and then the code.

use std::path::{Path, PathBuf};

use super::Sources;
use crate::cache::Cache;
use crate::inputs::{Input, Listing, Reader, Value, digest_of_value};
use crate::store::{self, split_line};

/// The folder that the sources were in, the paths that were missing, and the inputs.
type Header = (Option<String>, Vec<String>, Listing);

pub struct Record<'a> {
    cache: &'a Cache,
    key: String,
}

/// An entry whose inputs are unchanged.
pub struct Hit {
    pub code: Vec<u8>,
    pub inputs: Vec<(Input, Value)>,
    pub missing: Vec<PathBuf>,
    /// False if a new build might read other inputs, as when a build script names a missing file.
    /// The code is then used only where there is no compiler.
    pub is_certain: bool,
}

impl<'a> Record<'a> {
    pub fn new(cache: &'a Cache, key: String) -> Self {
        Self { cache, key }
    }

    pub fn find(&self, sources: &Sources) -> Option<Hit> {
        let entry = store::get(self.cache, &self.key)?;
        let (header, code) = split_line(&entry)?;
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
        Some(Hit {
            code: code.into(),
            inputs,
            is_certain: missing.is_empty() && !original_has_changed,
            missing: missing.into_iter().map(PathBuf::from).collect(),
        })
    }

    pub fn keep(&self, sources: &Sources, missing: &[PathBuf], code: &[u8]) {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let header: Header = (
            sources.folder().filter(|_| sources.is_crate()).map(text),
            missing.iter().map(|path| text(path)).collect(),
            sources.listing(),
        );
        let header = serde_json::json!(header).to_string();
        store::put(self.cache, &[(&self.key, &[header.as_bytes(), b"\n", code].concat())]);
    }
}
