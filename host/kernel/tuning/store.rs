//! Keeps the results of one module: those that were shipped with it, and those in the cache.
//!
//! Each result in the cache is a file of its own, which appears by a rename. So processes need no lock,
//! and lose none of each other's results. A damaged file is a miss.

use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ferrokern_abi::tuning::{Identity, Tuned};

use crate::base::fork::ForkSafeMutex;
use crate::base::settings;
use crate::kernel::launch::{GpuCode, Program};

/// The cache keeps the results of this many builds. Each edit to a tuned kernel makes another.
const MOST_BUILDS: usize = 1000;

/// The results that are not on disk, each with its build. They serve the same kernels if this process
/// loads them again, as a Dask worker does for each task.
static UNSAVED: ForkSafeMutex<Vec<(String, Tuned)>> = ForkSafeMutex::new(Vec::new());

#[derive(Default)]
pub struct Store {
    identity: Identity,
    shipped: Vec<Tuned>,
    /// This build's folder in the cache, if there is a cache.
    folder: Option<PathBuf>,
}

impl Store {
    pub fn of(program: &Program) -> Self {
        if !program.signatures.iter().any(|signature| signature.is_tuned()) {
            return Self::default();
        }
        let (identity, shipped) = match &program.gpu_code {
            GpuCode::Ptx(ptx) => {
                // `CudaBuilder` writes no identity, so the whole text stands for one.
                let whole = || Identity { source: hash(ptx), build: hash(ptx) };
                let shipped = Tuned::distinct(ptx.lines().filter_map(Tuned::from_comment));
                (Identity::find_in(ptx).unwrap_or_else(whole), shipped)
            }
            #[cfg(feature = "jit")]
            GpuCode::Compiled(it) => (it.identity().cloned().unwrap_or_default(), Vec::new()),
        };
        let folder = settings::cache_folder().map(|it| it.join("tuning").join(&identity.build));
        // The builds that were loaded longest ago are evicted first. A read-only cache still serves.
        let _ = folder.as_ref().map(|it| File::open(it)?.set_modified(SystemTime::now()));
        Self { identity, shipped, folder }
    }

    pub fn source(&self) -> &str {
        &self.identity.source
    }

    pub fn shipped(&self) -> &[Tuned] {
        &self.shipped
    }

    /// Adds `results` to the shipped ones, and prefers them to those.
    pub fn ship(&mut self, mut results: Vec<Tuned>) {
        results.append(&mut self.shipped);
        self.shipped = Tuned::distinct(results);
    }

    /// The results with this key, the one to prefer first.
    pub fn find(&self, key: [&str; 3]) -> impl Iterator<Item = Tuned> {
        let known = self.shipped.iter().cloned().chain(self.unsaved());
        let on_disk = self.folder.iter().filter_map(move |folder| read(&folder.join(hash(key))));
        known.chain(on_disk).filter(move |result| result.key() == key)
    }

    pub fn all(&self) -> Vec<Tuned> {
        let files = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        let on_disk = files.filter_map(|file| read(&file.path()));
        Tuned::distinct(self.shipped.iter().cloned().chain(self.unsaved()).chain(on_disk))
    }

    /// Keeps `result` on disk, or else for this process. If another process has stored one that `is_usable`
    /// in the meantime, that stays, so that both run the same candidate.
    pub fn save(&self, result: Tuned, is_usable: impl Fn(&Tuned) -> bool) {
        if self.folder.as_ref().is_none_or(|folder| write(folder, &result, is_usable).is_err()) {
            self.remember(result);
        }
    }

    /// Keeps `result` for this process only.
    pub fn remember(&self, result: Tuned) {
        UNSAVED.with(|all| all.insert(0, (self.identity.build.clone(), result)));
    }

    fn unsaved(&self) -> Vec<Tuned> {
        let is_own = |(build, _): &&(String, Tuned)| *build == self.identity.build;
        UNSAVED.with(|all| all.iter().filter(is_own).map(|(_, it)| it.clone()).collect())
    }
}

/// A file has a line with a checksum, and then the result.
fn read(path: &Path) -> Option<Tuned> {
    let text = fs::read_to_string(path).ok()?;
    let (_, line) = text.split_once('\n').filter(|(checksum, line)| *checksum == hash(line))?;
    let result = Tuned::from_comment(line.trim_end_matches('\n'))?;
    // A process that was killed may have left a whole draft, which no look-up would find.
    path.ends_with(hash(result.key())).then_some(result)
}

fn write(folder: &Path, result: &Tuned, is_usable: impl Fn(&Tuned) -> bool) -> io::Result<()> {
    let (path, line) = (folder.join(hash(result.key())), result.to_comment());
    if !folder.is_dir() {
        folder.parent().into_iter().for_each(make_room);
        fs::create_dir_all(folder)?;
    }
    // The usual permissions, so that the cache can be handed to another user.
    let mut builder = tempfile::Builder::new();
    let mut draft = builder.permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    write!(draft, "{}\n{line}", hash(&line))?;
    match draft.persist_noclobber(&path) {
        Err(lost) if !read(&path).is_some_and(|other| is_usable(&other)) => {
            Ok(lost.file.persist(&path).map(drop)?)
        }
        _ => Ok(()),
    }
}

/// Evicts the least recently used of the builds in `parent`, so that one more fits.
fn make_room(parent: &Path) {
    let builds = fs::read_dir(parent).into_iter().flatten().flatten();
    let builds = builds.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path())));
    let mut builds: Vec<_> = builds.collect();
    builds.sort();
    for (_, folder) in builds.iter().rev().skip(MOST_BUILDS - 1) {
        // Another process may have been faster.
        let _ = fs::remove_dir_all(folder);
    }
}

/// It may change with the version of Rust, which only makes the cache miss.
fn hash(value: impl Hash) -> String {
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(value))
}
