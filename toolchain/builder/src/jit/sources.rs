//! The files that kernels are made from.

use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use crate::cache::digest;
use crate::error::At;
use crate::{Error, Result};

const MANIFEST: &str = "Cargo.toml";

/// A snapshot of a file with its modules, or of a crate. Once a file is in it, later changes on
/// disk do not matter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sources {
    /// Where they were read, and where files that are not yet known can be.
    folder: Option<PathBuf>,
    /// Relative paths and contents. The first is the entry: a `.rs` file or a manifest.
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Sources {
    /// The Rust file at `path`, or the crate in the folder `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let path = fs::canonicalize(path).at(path)?;
        let entry = if path.is_dir() { path.join(MANIFEST) } else { path };
        let (folder, name) =
            (entry.parent().unwrap_or(Path::new("/")), entry.file_name().unwrap_or_default());
        let mut sources = Self {
            folder: Some(folder.into()),
            files: vec![(name.into(), fs::read(&entry).at(&entry)?)],
        };
        if sources.is_crate() {
            // Many crates have the same manifest, so the root is part of their identity too.
            sources.files.extend(
                fs::read(folder.join("src/lib.rs")).map(|root| ("src/lib.rs".into(), root)),
            );
        }
        Ok(sources)
    }

    /// Files that are not on disk, as [`files`](Self::files) gives them.
    pub fn from_files(files: Vec<(PathBuf, Vec<u8>)>) -> Result<Self> {
        match files.first() {
            Some((entry, _)) if entry.file_name() == Some(entry.as_os_str()) => {
                Ok(Self { folder: None, files })
            }
            _ => Err(Error::Invalid(
                "the first of the source files must be a plain file name".into(),
            )),
        }
    }

    /// Each file's path, relative to the first one's folder, and its contents.
    pub fn files(&self) -> &[(PathBuf, Vec<u8>)] {
        &self.files
    }

    /// The first file's folder, if they were read from disk.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub(super) fn entry(&self) -> &Path {
        &self.files[0].0
    }

    pub(super) fn is_crate(&self) -> bool {
        self.entry() == Path::new(MANIFEST)
    }

    pub(super) fn describe(&self) -> String {
        self.folder.clone().unwrap_or_default().join(self.entry()).display().to_string()
    }

    pub(super) fn digest(&self) -> String {
        digest(
            self.files.iter().flat_map(|(path, text)| [path.as_os_str().as_encoded_bytes(), text]),
        )
    }

    /// A file's contents: from the snapshot, or else from disk.
    pub(super) fn contents(&self, path: &Path) -> Option<Vec<u8>> {
        let known =
            self.files.iter().find(|(known, _)| known == path).map(|(_, text)| text.clone());
        known.or_else(|| fs::read(self.folder.as_ref()?.join(path)).ok())
    }

    pub(super) fn add(&mut self, path: PathBuf, text: Vec<u8>) {
        if self.files.iter().all(|(known, _)| *known != path) {
            self.files.push((path, text));
        }
    }

    /// A folder with these files: their own if it still has them, or else a new one below `spare`.
    pub(super) fn on_disk(&self, spare: &Path) -> Result<PathBuf> {
        if let Some(folder) = self.folder.as_ref().filter(|folder| self.matches(folder)) {
            return Ok(folder.clone());
        }
        // Deep enough that no `..` leads out of `spare`.
        let ups =
            |path: &Path| path.components().filter(|part| *part == Component::ParentDir).count();
        let depth = self.files.iter().map(|(path, _)| ups(path)).max().unwrap_or(0);
        let folder = spare.join("folder/".repeat(depth));
        for (path, text) in self.files.iter().filter(|(path, _)| path.is_relative()) {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(&folder))
                .and_then(|()| fs::write(&path, text))
                .at(&path)?;
        }
        Ok(folder)
    }

    fn matches(&self, folder: &Path) -> bool {
        self.files
            .iter()
            .all(|(path, text)| fs::read(folder.join(path)).is_ok_and(|found| found == *text))
    }

    /// Adds the `inputs` of a build in `folder`, and says whether all are as they were at its `start`.
    pub(super) fn adopt(&mut self, folder: &Path, inputs: &[PathBuf], start: SystemTime) -> bool {
        let (mut is_settled, during) = (self.matches(folder), start..SystemTime::now());
        for input in inputs {
            let path = folder.join(input);
            let Ok(text) = fs::read(&path) else { continue };
            let (name, known) = (
                if self.is_crate() { relative(&path, folder) } else { input.clone() },
                self.files.len(),
            );
            self.add(name, text);
            let was_saved = || {
                fs::metadata(&path)
                    .and_then(|data| data.modified())
                    .is_ok_and(|time| during.contains(&time))
            };
            is_settled &= self.files.len() == known || !was_saved();
        }
        is_settled
    }
}

/// The way from `folder` to `path`. Both are absolute.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    let common = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(common).map(|_| Component::ParentDir);
    up.chain(path.components().skip(common)).collect()
}
