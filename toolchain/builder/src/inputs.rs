//! What a build reads, and how to read it again without a compiler.
//!
//! Inputs are compared by their contents. A modification time proves nothing, because `mv`, `rsync`
//! and `tar` can replace a newer file with an older one.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::cache::{Cache, digest};
use crate::cargo::Config;

/// A file in a folder or package that is larger than this becomes an [`Input::LargeFile`].
const LARGE_FILE_BYTES: u64 = 16 << 20;

/// Something that the compiled code depends on. A relative path is relative to the sources' folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    /// A file's contents.
    File(PathBuf),
    /// The digest of a file that a build script might read, and that is too large to keep in memory.
    LargeFile(PathBuf),
    /// The names of the files below a folder that a build script has named.
    Folder(PathBuf),
    /// The names of the files of a package whose build script does not say what it reads.
    Package(PathBuf),
    /// An environment variable.
    Variable(String),
    /// What Cargo's configuration sets an environment variable to.
    ConfiguredVariable(String),
    /// The other parts of Cargo's configuration that change the code.
    Settings,
}

/// An input's value. `None` is a file that is not there, or a variable that is not set.
pub type Value = Option<Vec<u8>>;

impl Input {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::LargeFile(path) | Self::Folder(path) | Self::Package(path) => {
                Some(path)
            }
            _ => None,
        }
    }

    pub fn is_configuration(&self) -> bool {
        matches!(self, Self::ConfiguredVariable(_) | Self::Settings)
    }

    /// The same input, with its path changed by `change`.
    pub fn with_path(&self, change: impl FnOnce(&Path) -> PathBuf) -> Self {
        match self {
            Self::File(path) => Self::File(change(path)),
            Self::LargeFile(path) => Self::LargeFile(change(path)),
            Self::Folder(path) => Self::Folder(change(path)),
            Self::Package(path) => Self::Package(change(path)),
            other => other.clone(),
        }
    }

    /// Its name in a cache entry or a pickle. Every later release must read these names.
    pub fn name(&self) -> String {
        match self {
            Self::File(path) => format!("file:{}", path.display()),
            Self::LargeFile(path) => format!("large-file:{}", path.display()),
            Self::Folder(path) => format!("folder:{}", path.display()),
            Self::Package(path) => format!("package:{}", path.display()),
            Self::Variable(name) => format!("variable:{name}"),
            Self::ConfiguredVariable(name) => format!("configured-variable:{name}"),
            Self::Settings => "settings:".into(),
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let (kind, rest) = name.split_once(':')?;
        Some(match kind {
            "file" => Self::File(rest.into()),
            "large-file" => Self::LargeFile(rest.into()),
            "folder" => Self::Folder(rest.into()),
            "package" => Self::Package(rest.into()),
            "variable" => Self::Variable(rest.into()),
            "configured-variable" => Self::ConfiguredVariable(rest.into()),
            "settings" => Self::Settings,
            _ => return None,
        })
    }

    /// Returns this input, which is a folder or a package with an absolute path, together with an
    /// input for each file in it.
    pub fn with_its_files(self) -> Vec<Self> {
        let folder = self.path().unwrap_or(Path::new(""));
        let files = files_below(folder, matches!(self, Self::Package(_))).into_iter().map(|name| {
            let path = folder.join(name);
            let is_large = path.metadata().is_ok_and(|metadata| metadata.len() > LARGE_FILE_BYTES);
            if is_large { Self::LargeFile(path) } else { Self::File(path) }
        });
        files.chain([self.clone()]).collect()
    }
}

/// Everything that one build read.
#[derive(Default)]
pub struct Inputs {
    pub read: BTreeSet<Input>,
    /// Paths that the build names but that do not exist. Cargo reruns a build script that names
    /// such a path every time, and some scripts rely on that.
    pub missing: BTreeSet<PathBuf>,
}

impl Inputs {
    /// Adds the file or the folder at the absolute `path`.
    pub fn add_path(&mut self, path: PathBuf) {
        if path.is_dir() {
            self.read.extend(Input::Folder(path).with_its_files());
            return;
        }
        if !path.exists() {
            self.missing.insert(path.clone());
        }
        self.read.insert(Input::File(path));
    }
}

/// The digest of each input's value, by the input's name.
pub type Listing = BTreeMap<String, Option<String>>;

pub fn digest_of_value(value: &Value) -> Option<String> {
    value.as_ref().map(|bytes| digest([bytes]))
}

/// Reads the values that a compiler would see now for each input.
pub struct Reader<'a> {
    folder: Option<&'a Path>,
    config: OnceCell<Config>,
}

impl<'a> Reader<'a> {
    /// Without the sources' `folder`, only variables have values.
    pub fn new(folder: Option<&'a Path>) -> Self {
        Self { folder, config: OnceCell::new() }
    }

    /// Cargo's configuration, which is read only once.
    pub fn config(&self) -> &Config {
        self.config.get_or_init(|| Config::read(self.folder))
    }

    pub fn read(&self, input: &Input) -> Value {
        let names = |folder: &Path, is_package| {
            let names = files_below(folder, is_package).into_iter();
            folder.is_dir().then(|| digest(names.map(|name| name.into_os_string().into_vec())))
        };
        let text = match input {
            Input::File(path) => return fs::read(self.folder?.join(path)).ok(),
            Input::Variable(name) => return std::env::var_os(name).map(OsString::into_vec),
            Input::LargeFile(path) => digest_of_file(&self.folder?.join(path)),
            Input::Folder(path) => names(&self.folder?.join(path), false),
            Input::Package(path) => names(&self.folder?.join(path), true),
            Input::ConfiguredVariable(name) => self.config().variable(name),
            Input::Settings => self.config().settings(),
        };
        text.map(String::into_bytes)
    }

    /// Whether `input` was written, moved into place or given a new file between `start` and now.
    pub fn has_changed_since(&self, input: &Input, start: SystemTime) -> bool {
        let metadata =
            self.folder.zip(input.path()).map(|(folder, path)| folder.join(path).metadata());
        metadata.and_then(Result::ok).is_some_and(|metadata| {
            let changed = Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
            (start..SystemTime::now()).contains(&(SystemTime::UNIX_EPOCH + changed))
        })
    }
}

fn digest_of_file(path: &Path) -> Option<String> {
    let mut file = File::open(path).ok()?;
    let mut so_far = String::new();
    loop {
        let mut part = Vec::new();
        if file.by_ref().take(1 << 20).read_to_end(&mut part).ok()? == 0 {
            return Some(so_far);
        }
        so_far = digest([so_far.as_bytes(), &part]);
    }
}

/// The sorted relative paths of the files below `root`, without the folders that tools generate. As
/// in Cargo, a package excludes hidden files and nested packages.
fn files_below(root: &Path, is_package: bool) -> Vec<PathBuf> {
    let cache = Cache::locate().ok().and_then(|cache| cache.root().canonicalize().ok());
    let is_left_out = |folder: &Path| {
        // Cargo marks its target folder with the first of these, and Python's venv has the second.
        ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| folder.join(mark).exists())
            || [".git", "__pycache__"].iter().any(|name| folder.ends_with(name))
            || is_package && (folder.join("Cargo.toml").exists() || folder == root.join("target"))
    };
    // Each pending folder comes with the canonical paths of its ancestors, so that a symbolic link
    // cannot cause a loop. The cache is excluded in the same way.
    let mut files = Vec::new();
    let mut pending = vec![(PathBuf::new(), Vec::from_iter(cache))];
    while let Some((folder, mut excluded)) = pending.pop() {
        match root.join(&folder).canonicalize() {
            Ok(real) if !excluded.contains(&real) => excluded.push(real),
            _ => continue,
        }
        for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            if is_package && name.as_encoded_bytes().starts_with(b".") {
                continue;
            }
            if path.is_file() {
                files.push(folder.join(name));
            } else if path.is_dir() && !is_left_out(&path) {
                pending.push((folder.join(name), excluded.clone()));
            }
        }
    }
    files.sort();
    files
}

/// The relative path from `folder` to `path`. Both must be absolute.
pub fn relative(path: &Path, folder: &Path) -> PathBuf {
    let common = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(common).map(|_| Component::ParentDir);
    up.chain(path.components().skip(common)).collect()
}
