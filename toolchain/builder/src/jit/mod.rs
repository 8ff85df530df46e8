//! Compiles kernels while a program runs, and remembers the results.

mod rustc;
mod sources;
mod store;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use sources::Sources;
use store::Store;

use crate::cache::{self, Cache, Files, digest, digest_of};
use crate::cargo::{Built, Project};
use crate::dep_info::Inputs;
use crate::error::At;
use crate::linker::{Linker, Output};
use crate::process::{self, Supervision};
use crate::toolchain::{Toolchain, VERSION};
use crate::{DebugInfo, Result, Target, embedded};

/// Cargo's folder starts afresh once it is larger than this.
const MOST_BUILD_BYTES: u64 = 2 << 30;

/// A crate that a single file may use besides the device library, given as source.
#[derive(Debug, PartialEq, Eq)]
pub struct Library {
    /// The name by which the file knows it.
    pub name: &'static str,
    /// Its files, with the root in `lib.rs`.
    pub files: &'static Files,
}

/// One compilation.
#[derive(Clone, Copy, Debug)]
pub struct Jit {
    /// What to compile for.
    pub target: Target,
    /// What to tell debuggers and profilers.
    pub debug: DebugInfo,
    /// A further dependency.
    pub library: Option<&'static Library>,
    /// Asked many times a second while a compiler runs. If it says yes, the compiler is stopped.
    pub interrupted: fn() -> bool,
}

impl Jit {
    /// The PTX or the shared library: from the cache, which needs no compiler, or else compiled.
    /// `sources` gains the files that its entry refers to.
    pub fn compile(&self, sources: &mut Sources) -> Result<Vec<u8>> {
        let cache = Cache::locate()?;
        let store = Store::new(&cache, self.key(sources));
        if let Some(code) = store.find(sources) {
            return Ok(code);
        }
        process::supervised(Supervision::new(self.interrupted)?, || {
            let (start, toolchain) = (SystemTime::now(), Toolchain::find()?);
            let scratch =
                tempfile::Builder::new().prefix("ferrokern-").tempdir().at(std::env::temp_dir())?;
            let folder = sources.on_disk(&scratch.path().join("sources"))?;
            let (code, inputs) = match sources.is_crate() {
                true => self.compile_crate(&toolchain, &cache, &folder)?,
                false => {
                    let (product, inputs) =
                        rustc::compile(self, &toolchain, &cache, sources, &folder, scratch.path())?;
                    (self.finish(&toolchain, &cache, &product)?, inputs)
                }
            };
            process::watch_variables(&inputs.variables);
            // If a file was saved meanwhile, nobody knows which version the code is for.
            if sources.adopt(&folder, &inputs.files, start) {
                store.keep(sources, &inputs.variables, &code);
            }
            Ok(code)
        })
    }

    fn key(&self, sources: &Sources) -> String {
        let tools = [
            embedded::DEVICE_LIBRARY,
            embedded::LINKER,
            self.library.map_or(&[], |library| library.files),
        ];
        let flags = self.target.root_flags(self.debug).join(" ");
        // Only full debug information says where the sources are.
        let folder = sources.folder().filter(|_| self.debug == DebugInfo::Full);
        let folder = folder.map(Path::to_string_lossy).unwrap_or_default();
        let settings = match self.target {
            Target::Gpu(arch) => format!("{arch}"),
            Target::Cpu { .. } => std::env::consts::ARCH.into(),
        };
        let versions =
            [env!("CARGO_PKG_VERSION"), VERSION, &settings, &flags, &folder, &sources.digest()];
        digest(versions.map(str::to_owned).into_iter().chain(tools.map(digest_of)))
    }

    fn compile_crate(
        &self,
        toolchain: &Toolchain,
        cache: &Cache,
        source: &Path,
    ) -> Result<(Vec<u8>, Inputs)> {
        // Crates share one folder, so that their common dependencies are compiled once.
        let builds = cache.folder("builds")?;
        let _turn = cache::lock(&builds.with_extension("lock"))?;
        if size_of_tree(&builds) > MOST_BUILD_BYTES {
            fs::remove_dir_all(&builds).at(&builds)?;
        }
        let work = &builds.join(digest([source.as_os_str().as_encoded_bytes()]));
        fs::create_dir_all(work).at(work)?;
        let project = Project {
            toolchain,
            cache,
            target: self.target,
            debug: self.debug,
            source,
            work,
            target_dir: &builds.join("target"),
        };
        let Built { product, inputs } = project.compile()?;
        Ok((self.finish(toolchain, cache, &product)?, inputs))
    }

    /// The code, given what rustc made.
    fn finish(&self, toolchain: &Toolchain, cache: &Cache, product: &Path) -> Result<Vec<u8>> {
        let Target::Gpu(arch) = self.target else { return fs::read(product).at(product) };
        let ptx = product.with_extension("ptx");
        Linker::get(toolchain, cache)?.link(product, arch, Output::Whole, &ptx)?;
        fs::read(&ptx).at(&ptx)
    }
}

/// A folder where a compiled library can be written and then loaded. The system's temporary folder
/// may forbid running code.
pub fn loadable_folder() -> PathBuf {
    let in_cache = Cache::locate().and_then(|cache| cache.bounded("loading", 0)).ok();
    in_cache
        .filter(|folder| tempfile::tempfile_in(folder).is_ok())
        .unwrap_or_else(std::env::temp_dir)
}

fn size_of_tree(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(data) if data.is_dir() => size_of_tree(&entry.path()),
        data => data.map_or(0, |data| data.len()),
    };
    entries.map(size).sum()
}
