//! Compiles kernels while a program runs, and remembers the results.

mod rustc;
mod sources;
mod store;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use sources::Sources;
use store::Store;

use crate::cache::{self, Cache, digest};
use crate::cargo::{Built, Project};
use crate::embedded::{Files, digest_of};
use crate::error::At;
use crate::inputs::{Inputs, Reader, relative};
use crate::layouts::{self, Scope};
use crate::linker::{Linker, Output};
use crate::process::{self, Supervision};
use crate::scratch::Scratch;
use crate::toolchain::{Toolchain, VERSION};
use crate::{DebugInfo, Error, Result, Target, build_script, disk, embedded};

/// Cargo's folder starts afresh once it is larger than this.
const MOST_BUILD_BYTES: u64 = 2 << 30;

/// A crate that a single file may use besides the device library, given as source.
#[derive(Debug, PartialEq)]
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
    /// `sources` gains all else that the code depends on.
    pub fn compile(&self, sources: &mut Sources) -> Result<Vec<u8>> {
        let cache = Cache::locate()?;
        let store = Store::new(&cache, self.key(sources));
        let (code, missing) = match store.find(sources) {
            Some(hit) if hit.is_certain => sources.accept(hit),
            hit => process::supervised(Supervision::new(self.interrupted)?, || {
                match (Toolchain::find(), hit) {
                    (Err(Error::NoToolchain), Some(hit)) => Ok(sources.accept(hit)),
                    (toolchain, _) => {
                        let toolchain = toolchain?;
                        Scratch::with(|scratch| {
                            self.build(&toolchain, &cache, &store, sources, scratch)
                        })
                        .map_err(|error| disk::explain(error, None))
                    }
                }
            })?,
        };
        if let Some(folder) = sources.folder().filter(|_| build_script::is_running()) {
            let inputs =
                Inputs { read: sources.inputs().collect(), missing: missing.into_iter().collect() };
            let reader = Reader::new(Some(folder));
            let configuration = if sources.is_crate() { &reader.config().files[..] } else { &[] };
            build_script::watch(folder, &inputs, configuration, &[]);
        }
        Ok(code)
    }

    /// Compiles, and keeps the result. Returns the code, and the paths that were named but missing.
    fn build(
        &self,
        toolchain: &Toolchain,
        cache: &Cache,
        store: &Store<'_>,
        sources: &mut Sources,
        scratch: &Path,
    ) -> Result<(Vec<u8>, Vec<PathBuf>)> {
        let start = SystemTime::now();
        let spare = scratch.canonicalize().at(scratch)?.join("sources");
        let folder = sources.on_disk(&spare)?;
        let reader = Reader::new(Some(&folder));
        let (code, inputs) = if sources.is_crate() {
            self.compile_crate(toolchain, cache, sources, &folder, &reader)?
        } else {
            let (product, inputs) =
                rustc::compile(self, toolchain, cache, sources, &folder, scratch)?;
            let types = |_| rustc::emit_types(self, toolchain, cache, sources, &folder, scratch);
            (self.finish(toolchain, cache, &product, types)?, inputs)
        };
        let missing: Vec<_> =
            inputs.missing.iter().map(|path| relative(&folder.join(path), &folder)).collect();
        // If a file was saved meanwhile, nobody knows which version the code is for.
        if sources.adopt(&inputs.read, &folder, &spare, &reader, start)? {
            store.keep(sources, &missing, &code);
        }
        Ok((code, missing))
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
        sources: &Sources,
        source: &Path,
        reader: &Reader<'_>,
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
            reader,
            variables: &sources.variables(),
            work,
            target_dir: &builds.join("target"),
        };
        let Built { product, inputs } = project.compile()?;
        Ok((self.finish(toolchain, cache, &product, |scope| project.emit_types(scope))?, inputs))
    }

    /// The code, given what rustc made. `emit_types` is as for [`layouts::describe`].
    fn finish(
        &self,
        toolchain: &Toolchain,
        cache: &Cache,
        product: &Path,
        emit_types: impl Fn(Scope) -> Result<PathBuf>,
    ) -> Result<Vec<u8>> {
        let Target::Gpu(arch) = self.target else { return fs::read(product).at(product) };
        let ptx = product.with_extension("ptx");
        Linker::get(toolchain, cache)?.link(product, arch, Output::Whole, &ptx)?;
        // The host has the very same types as a library's kernels, so it needs no description.
        layouts::describe([&*ptx], |_| self.library.is_none(), emit_types)?;
        fs::read(&ptx).at(&ptx)
    }
}

/// A folder where a compiled library can be written and then loaded. The system's temporary folder
/// may forbid running code, so it comes second.
pub fn loadable_folder() -> PathBuf {
    let in_cache = Cache::locate().and_then(|cache| cache.bounded("loading", 0)).ok();
    in_cache
        .filter(|folder| disk::shortage(folder).is_none() && tempfile::tempfile_in(folder).is_ok())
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
