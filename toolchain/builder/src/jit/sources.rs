//! The files that kernels are made from, and all else that their code depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use super::record::Hit;
use crate::cache::digest;
use crate::cargo::{config, single_file};
use crate::error::At;
use crate::inputs::{Input, Listing, Reader, Value, digest_of_value, relative};
use crate::{Error, Result};

const MANIFEST: &str = "Cargo.toml";

/// The name under which the inputs that are not files travel among the files, as JSON.
const OTHER_INPUTS: &str = ".ferrokern-inputs.json";

/// A snapshot of a file with its modules, or of a crate, and of the variables and settings that it
/// was compiled with. Once an input is in it, later changes to that input do not matter. So the code
/// for the CPU, which is compiled later and perhaps elsewhere, is that of the PTX.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sources {
    /// The folder that they were read from. Files that a build finds it needs are read there too.
    folder: Option<PathBuf>,
    /// Relative paths and contents. The first is the entry: a `.rs` file or a manifest.
    files: Vec<(PathBuf, Vec<u8>)>,
    /// The inputs that are not files, and the files that were not there.
    others: BTreeMap<Input, Value>,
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
            others: BTreeMap::new(),
        };
        if sources.is_crate() {
            // Many crates have the same manifest, so the cache key includes `src/lib.rs` too.
            sources.files.extend(
                fs::read(folder.join("src/lib.rs")).map(|root| ("src/lib.rs".into(), root)),
            );
        }
        Ok(sources)
    }

    /// The text of one Rust file, which errors call `name`. `dependencies` are the crates that it uses,
    /// as the JSON of that table in a manifest.
    pub fn from_text(name: &str, text: &str, dependencies: Option<&str>) -> Result<Self> {
        let manifest = dependencies.map(|it| single_file::manifest(name, it)).transpose()?;
        let manifest = manifest.map(|manifest| (MANIFEST.into(), manifest.into()));
        Self::from_files(manifest.into_iter().chain([(name.into(), text.into())]).collect())
    }

    /// Files that are not on disk, as [`files`](Self::files) gives them.
    pub fn from_files(files: Vec<(PathBuf, Vec<u8>)>) -> Result<Self> {
        if files.first().is_none_or(|(entry, _)| entry.file_name() != Some(entry.as_os_str())) {
            let why = "the first of the source files must be a plain file name";
            return Err(Error::Invalid(why.into()));
        }
        let mut others = BTreeMap::new();
        if let Some((_, text)) = files.iter().find(|(path, _)| path == Path::new(OTHER_INPUTS)) {
            let damaged = || Error::Invalid(format!("the source file {OTHER_INPUTS} is damaged"));
            let named: Vec<(String, Value)> =
                serde_json::from_slice(text).map_err(|_| damaged())?;
            for (name, value) in named {
                others.insert(Input::from_name(&name).ok_or_else(damaged)?, value);
            }
        }
        Ok(Self { folder: None, files, others })
    }

    /// Each file's path, relative to the first one's folder, and its contents. If the code depends on
    /// more than files, the last one holds the rest.
    pub fn files(&self) -> &[(PathBuf, Vec<u8>)] {
        &self.files
    }

    /// The entry file's folder, if the sources were read from disk.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub(super) fn entry(&self) -> &Path {
        &self.files[0].0
    }

    /// Whether they are a crate, rather than a single file and its modules.
    pub fn is_crate(&self) -> bool {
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

    /// A hash of the Rust files alone, which is the same in any checkout. It leaves out their names and
    /// their white space, line ends included.
    pub(super) fn portable_digest(&self) -> String {
        let is_rust =
            |path: &Path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("rs"));
        let texts = self.files.iter().filter(|(path, _)| is_rust(path)).map(|(_, text)| text);
        let packed = |text: &[u8]| Vec::from_iter(text.split(u8::is_ascii_whitespace)).concat();
        digest(BTreeSet::from_iter(texts.map(|text| digest([packed(text)]))))
    }

    fn real_files(&self) -> impl Iterator<Item = &(PathBuf, Vec<u8>)> {
        self.files.iter().filter(|(path, _)| path != Path::new(OTHER_INPUTS))
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = Input> {
        let files = self.real_files().map(|(path, _)| Input::File(path.clone()));
        files.chain(self.others.keys().cloned())
    }

    pub(super) fn listing(&self) -> Listing {
        let files = self.real_files();
        let files =
            files.map(|(path, text)| (Input::File(path.clone()).name(), Some(digest([text]))));
        let others =
            self.others.iter().map(|(input, value)| (input.name(), digest_of_value(value)));
        files.chain(others).collect()
    }

    /// The value of `input`, if it is in the snapshot.
    pub(super) fn value(&self, input: &Input) -> Option<Value> {
        let is_it = |path: &PathBuf| matches!(input, Input::File(wanted) if wanted == path);
        let file = self.real_files().find(|(path, _)| is_it(path));
        file.map(|(_, text)| Some(text.clone())).or_else(|| self.others.get(input).cloned())
    }

    /// The environment variables in the snapshot, for a compiler.
    pub(super) fn variables(&self) -> Vec<(String, Option<OsString>)> {
        let variables = self.others.iter().filter_map(|(input, value)| match input {
            Input::Variable(name) => Some((name.clone(), value.clone().map(OsString::from_vec))),
            _ => None,
        });
        variables.collect()
    }

    /// Adds those of `inputs` that are new. The order in which they come does not matter.
    fn extend(&mut self, mut inputs: Vec<(Input, Value)>) {
        inputs.sort();
        self.files.retain(|(path, _)| path != Path::new(OTHER_INPUTS));
        let mut known: BTreeSet<_> = self.inputs().collect();
        for (input, value) in inputs.into_iter().filter(|(input, _)| known.insert(input.clone())) {
            match (input, value) {
                (Input::File(path), Some(text)) => self.files.push((path, text)),
                (input, value) => drop(self.others.insert(input, value)),
            }
        }
        if !self.others.is_empty() {
            let named: Vec<_> =
                self.others.iter().map(|(input, value)| (input.name(), value)).collect();
            self.files.push((OTHER_INPUTS.into(), serde_json::json!(named).to_string().into()));
        }
    }

    /// Adds the inputs of a cache entry. Returns its code, and the paths that were missing.
    pub(super) fn accept(&mut self, hit: Hit) -> (Vec<u8>, Vec<PathBuf>) {
        self.extend(hit.inputs);
        (hit.code, hit.missing)
    }

    /// A folder in which a compiler finds this snapshot. It is the original folder if nothing there
    /// has changed, and otherwise a copy that is written below `spare`.
    pub(super) fn on_disk(&self, spare: &Path) -> Result<PathBuf> {
        if let Some(folder) = self.folder.as_ref().filter(|folder| self.matches(folder)) {
            return Ok(folder.clone());
        }
        // The copy is nested so deeply that no `..` in an input's path leads out of `spare`.
        let ups = |input: Input| {
            let parts = input.path().into_iter().flat_map(Path::components);
            parts.filter(|part| *part == Component::ParentDir).count()
        };
        let depth = self.inputs().map(ups).max().unwrap_or(0);
        let folder = (0..depth).fold(spare.to_owned(), |folder, _| folder.join("folder"));
        let write = |path: &Path, text: &[u8]| {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(&folder))
                .and_then(|()| fs::write(&path, text))
                .at(&path)
        };
        for (path, text) in self.real_files().filter(|(path, _)| path.is_relative()) {
            write(path, text)?;
        }
        for (input, value) in &self.others {
            if let (Input::Folder(path), Some(_)) = (input, value) {
                fs::create_dir_all(folder.join(path)).at(folder.join(path))?;
            }
        }
        let settings = self.others.iter().filter(|(input, _)| input.is_configuration());
        let settings = config::joined(settings.filter_map(|(_, text)| text.as_deref()));
        if !settings.is_empty() {
            write(Path::new(".cargo/config.toml"), settings.as_bytes())?;
        }
        Ok(folder)
    }

    /// Whether a compiler would find these sources in `folder`. Environment variables do not count,
    /// because the compiler is given those of the snapshot.
    fn matches(&self, folder: &Path) -> bool {
        let reader = Reader::new(Some(folder));
        let mut others =
            self.others.iter().filter(|(input, _)| !matches!(input, Input::Variable(_)));
        self.real_files()
            .all(|(path, text)| fs::read(folder.join(path)).is_ok_and(|it| it == *text))
            && others.all(|(input, value)| reader.read(input) == *value)
    }

    /// Adds the `inputs` of a build in `folder`, and says whether all are as they were at its `start`.
    /// `spare` is what [`on_disk`](Self::on_disk) was given, and `reader` is for `folder`.
    pub(super) fn adopt(
        &mut self,
        inputs: &BTreeSet<Input>,
        folder: &Path,
        spare: &Path,
        reader: &Reader<'_>,
        start: SystemTime,
    ) -> Result<bool> {
        let is_copy = folder.starts_with(spare);
        let (mut is_settled, mut new) = (is_copy || self.matches(folder), Vec::new());
        for input in inputs {
            // An absolute path in the sources still names the original file, even in a copy.
            let is_original =
                is_copy && input.path().is_some_and(|path| !folder.join(path).starts_with(spare));
            let origin = self.folder.as_deref().filter(|_| is_original).unwrap_or(folder);
            let name = match self.is_crate() {
                true => input.with_path(|path| relative(path, origin)),
                false => input.clone(),
            };
            match self.value(&name) {
                Some(known) if is_original && known != reader.read(input) => {
                    return Err(Error::Invalid(format!(
                        "{} has changed since these kernels were loaded; load them again",
                        input.path().unwrap_or(folder).display()
                    )));
                }
                Some(_) => {}
                None => {
                    new.push((name, reader.read(input)));
                    is_settled &= !reader.has_changed_since(input, start);
                }
            }
        }
        self.extend(new);
        Ok(is_settled)
    }
}
